"""The routes, parameters and stream modes that LangGraph's SDKs use beyond running a graph."""

import inspect
import json
from contextlib import closing

import pytest
from langgraph_sdk import errors

from tests.support.server import until


def say(text):
    return {"messages": [{"type": "human", "content": text}]}


def delegate(tool, **arguments):
    return say(f"delegate {json.dumps({'tool': tool, 'arguments': arguments})}")


def test_assistant_versions_are_listed_and_restored_with_the_present_credentials(client, server):
    id = client.assistants.create("settings", context={"model": "one", "api_key": "sk-old"})["assistant_id"]
    client.assistants.update(id, config={"configurable": {"model": "two"}}, metadata={"tag": "b"})
    assert client.runs.wait(None, id, input={})["seen"]["model"] == "two"
    assert client.assistants.set_latest(id, 1)["version"] == 1
    assert client.runs.wait(None, id, input={})["seen"]["model"] == "one"
    assert client.assistants.update(id, name="Third")["version"] == 3
    versions = client.assistants.get_versions(id)
    assert [one["version"] for one in versions] == [3, 2, 1] and "sk-old" not in str(versions)
    assert [one["version"] for one in client.assistants.get_versions(id, metadata={"tag": "b"})] == [2]
    assert server.http.post(f"/assistants/{id}/latest", json={"version": 4}).status_code == 404
    client.assistants.delete(id)
    client.assistants.create("settings", assistant_id=id)
    assert len(client.assistants.get_versions(id)) == 1
    client.assistants.delete(id)


def test_pruning_deletes_threads_or_their_history(client, paused):
    other = client.threads.create(ttl=90)["thread_id"]
    assert client.threads.get(other, include=["ttl"])["ttl"]["ttl_minutes"] == 90
    assert client.threads.prune([paused], strategy="keep_latest") == {"pruned_count": 1}
    assert len(client.threads.get_history(paused)) == 1
    assert "__interrupt__" not in client.runs.wait(paused, "refund", command={"resume": "yes"})
    assert client.threads.prune([paused, other, other, "absent"]) == {"pruned_count": 2}
    assert client.threads.search(ids=[paused, other]) == []


def test_parts_of_a_thread_are_selected_and_extracted(sqlite_server):
    client, http = sqlite_server.client(), sqlite_server.http
    thread = client.threads.create()["thread_id"]
    settings = {
        "config": {"configurable": {"db": {"host": "h", "password": "p"}}},
        "context": {"tone": "dry"},
    }
    client.runs.wait(thread, "gated", input={"log": ["input"]}, **settings)
    log = ["input", "first", "second", "third"]
    assert client.threads.get_state(thread, select=["values.log", "next"]) == {
        "values": {"log": log},
        "next": [],
    }
    assert client.threads.get_history(thread, limit=1, select=["values.absent"]) == [{"values": {}}]
    http.patch(f"/threads/{thread}/state", json={"metadata": {"title": "Tea"}}).raise_for_status()
    paths = {"last": "values.log[-1]", "title": "metadata.title", "none": "values.log[9].text"}
    search = {"ids": [thread], "select": ["config", "context"], "extract": paths}
    assert http.post("/threads/search", json=search).json() == [
        {
            "config": {"configurable": {"db": {"host": "h"}}},
            "context": {"tone": "dry"},
            "extracted": {"last": "third", "title": "Tea", "none": None},
        }
    ]
    reviewer = {"x-api-key": sqlite_server.token(f"ana-{thread[:8]}", "reviewer")}
    search["extract"] = {"tone": "context.tone"}
    hidden = {"config": {}, "context": {}, "extracted": {"tone": None}}
    assert http.post("/threads/search", json=search, headers=reviewer).json() == [hidden]
    [run] = http.get(f"/threads/{thread}/runs?select=kwargs", headers=reviewer).json()
    assert run["kwargs"]["input"] == {"log": ["input"]} and "dry" not in str(run)
    for wrong in ({"select": ["valeus"]}, {"extract": {"a": "state.log"}}, {"extract": {"a": "values[x"}}):
        assert http.post("/threads/search", json={"ids": [thread], **wrong}).status_code == 422


def test_a_queued_run_shows_its_request_its_inherited_metadata_and_why_it_was_cancelled(client, server):
    assistant = client.assistants.create("gated", metadata={"team": "a", "user": "x"})["assistant_id"]
    thread = client.threads.create(metadata={"user": "u", "access_token": "t"})["thread_id"]
    with pytest.warns(DeprecationWarning):
        options = {"after_seconds": 600, "checkpoint_during": False, "metadata": {"try": 1}}
        run = client.runs.create(thread, assistant, input={"log": []}, context={"tone": "dry"}, **options)
    assert run["metadata"] == {
        "team": "a",
        "user": "u",
        "try": 1,
        "graph_id": "gated",
        "assistant_id": assistant,
    }
    [listed] = client.runs.list(thread, status="pending", select=["kwargs"])
    assert {"input": {"log": []}, "durability": "exit", "context": {"tone": "dry"}}.items() <= listed[
        "kwargs"
    ].items()
    client.runs.cancel(thread, run["run_id"], params={"reason": "late"})
    assert client.runs.get(thread, run["run_id"])["cancel_reason"] == "late"
    ending = f'event: end\ndata: {{"run_id":"{run["run_id"]}","status":"interrupted"}}'
    assert ending in server.http.get(f"/runs/{run['run_id']}/stream").text
    client.assistants.delete(assistant)


def test_strict_resume_refuses_an_answer_that_is_otherwise_ignored(client, paused):
    answer = {"command": {"resume": {"0" * 32: "yes"}}}
    assert "__interrupt__" in client.runs.wait(paused, "refund", strict_resume=False, **answer)
    with pytest.raises(errors.ConflictError):
        client.runs.create(paused, "refund", strict_resume=True, **answer)


def test_no_parameter_of_the_sdks_runs_is_ignored_and_any_other_is_reported(sqlite_server):
    from redraft.server.bodies import RunCreate

    of_the_client = {"thread_id", "headers", "params", "on_run_created", "version", "raise_error"}
    with sqlite_server.client() as client:
        methods = client.runs.create, client.runs.stream, client.runs.wait
        sent = {name for method in methods for name in inspect.signature(method).parameters} - of_the_client
    assert sent - RunCreate.model_fields.keys() <= {"feedback_keys", "langsmith_tracing"}
    body = {"assistant_id": "double", "input": 1, "feedback_keys": ["a"], "priority\n": 1}
    reply = sqlite_server.http.post("/runs/wait?fast=1", json=body)
    assert (reply.json(), reply.headers["x-ignored-parameters"]) == (2, "fast, priority?")
    assert "priority?" in [line.get("name") for line in sqlite_server.logged()]


def test_a_waited_run_keeps_only_its_output_as_an_event(client, thread):
    made = []
    output = client.runs.wait(thread, "gated", input={"log": []}, on_run_created=made.append)
    parts = list(client.runs.join_stream(thread, made[0]["run_id"]))
    assert [part.event for part in parts] == ["metadata", "values", "end"] and parts[1].data == output


def read_until_done(parts):
    found = []
    while not found or found[-1].data.get("status") != "run_done":
        found.append(next(parts))
    return found


def test_a_threads_stream_outlives_its_runs_and_is_rejoined(client, paused, server):
    [question] = client.threads.get_state(paused)["interrupts"]
    modes = ["lifecycle", "state_update"]
    with closing(client.threads.join_stream(paused, stream_mode=modes, last_event_id="-")) as parts:
        first = read_until_done(parts)
        assert [part.event for part in first] == ["metadata", "metadata"]
        client.threads.update_state(paused, {"draft": "Changed."})
        assert next(parts).data["state"]["values"]["draft"] == "Changed."
    run = client.runs.create(paused, "refund", command={"resume": "yes"}, stream_mode="updates")["run_id"]
    with closing(
        client.threads.join_stream(paused, stream_mode="lifecycle", last_event_id=first[-1].id)
    ) as parts:
        assert [part.data for part in read_until_done(parts)] == [
            {"run_id": run, "thread_id": paused},
            {"run_id": run, "answered": [question["id"]]},
            {"run_id": run, "status": "run_done"},
        ]
    with closing(client.threads.join_stream(paused, last_event_id=first[-1].id)) as parts:
        whole = read_until_done(parts)
    assert [part.event for part in whole][:2] == ["metadata", "updates"]
    with closing(client.threads.join_stream(paused, last_event_id=whole[0].id)) as parts:
        assert read_until_done(parts) == whole[1:]


def test_a_threads_stream_ends_when_its_token_is_revoked(sqlite_server):
    from click.testing import CliRunner

    from redraft.cli import main

    http = sqlite_server.http
    thread = http.post("/threads").json()["thread_id"]
    headers = {"x-api-key": sqlite_server.token("watcher", "reviewer")}
    with http.stream(
        "GET", f"/threads/{thread}/stream?stream_modes=lifecycle,run_modes", headers=headers
    ) as reply:
        assert (
            CliRunner().invoke(main, ["token", "revoke", "watcher", "--db", sqlite_server.db]).exit_code == 0
        )
        http.post(f"/threads/{thread}/runs/wait", json={"assistant_id": "double", "input": 1})
        assert reply.read() == b"" and reply.status_code == 200


def test_the_tools_mode_names_the_tool_in_each_event(sdk):
    def events(by):
        parts = sdk.runs.stream(None, "agent", input=say(f'divide {{"by": {by}}}'), stream_mode="tools")
        return [part.data for part in parts if part.event == "tools"]

    start, end = events(2)
    assert start == {
        "event": "on_tool_start",
        "toolCallId": end["toolCallId"],
        "name": "divide",
        "input": {"by": 2},
    }
    assert (end["event"], end["name"], end["output"]["content"]) == ("on_tool_end", "divide", "0.5")
    assert {"event": "on_tool_error", "name": "divide", "error": "division by zero"}.items() <= events(0)[
        1
    ].items()


@pytest.mark.parametrize("subgraphs", [True, False])
@pytest.mark.parametrize(
    ("given", "ending"),
    [
        (delegate("divide", by=2), "completed"),
        (delegate("divide", by=0), "failed"),
        (delegate("send", text="hi"), "interrupted"),
    ],
)
def test_the_lifecycle_mode_tells_how_a_subagent_ends_and_which_call_started_it(
    sdk, given, ending, subgraphs
):
    modes = {"stream_mode": ["lifecycle", "values"], "stream_subgraphs": subgraphs}
    parts = list(sdk.runs.stream(None, "lead", input=given, **modes))
    started, ended = [part for part in parts if part.event.startswith("lifecycle")]
    call = [part for part in parts if part.event == "values"][1].data["messages"][-1]["tool_calls"][0]
    assert started.data == {
        "event": "started",
        "namespace": started.event.split("|")[1:],
        "tool_call_id": call["id"],
    }
    assert (ended.event, ended.data["event"]) == (started.event, ending)
    assert ended.data.get("error", {}).get("error") == ("ZeroDivisionError" if ending == "failed" else None)
    assert any(part.event.startswith("values|") for part in parts) == subgraphs


def test_a_joined_stream_is_filtered_by_namespace_and_shows_a_reviewer_no_prompt(project, sdk):
    thread, modes = sdk.threads.create()["thread_id"], ["lifecycle", "updates", "events"]
    run = sdk.runs.create(
        thread, "lead", input=delegate("divide", by=2), stream_mode=modes, stream_subgraphs=True
    )
    path = f"/threads/{thread}/runs/{run['run_id']}/stream"
    until(lambda: sdk.runs.get(thread, run["run_id"])["status"] == "success")

    def names(**params):
        lines = project.http.get(path, params=params).text.splitlines()
        return {line.removeprefix("event: ") for line in lines if line.startswith("event: ")} - {
            "metadata",
            "end",
        }

    [inner] = {name.partition("|")[2] for name in names()} - {""}
    assert names(namespace="") == {"updates", "events", f"lifecycle|{inner}"}
    assert names(namespace=inner) == {f"updates|{inner}"}
    assert names(namespace=["", inner]) == names()
    assert "A private prompt." in project.http.get(path).text
    assert "A private prompt." not in project.http.get(path, headers=project.reviewer).text


def test_only_the_last_steps_are_read(client, server, thread):
    client.runs.wait(thread, "gated", input={"log": []})
    second, third = server.http.get(f"/threads/{thread}/steps?last=2").json()
    assert (second["node"], third["node"]) == ("second", "third")
    assert server.http.get(f"/threads/{thread}/steps", params={"last": 1, "before": third["id"]}).json() == [
        second
    ]
    assert server.http.get(f"/threads/{thread}/calls?before=absent").status_code == 422


@pytest.mark.parametrize("more", [[], ["events"]])
def test_no_stream_shows_the_credentials_in_a_runs_metadata(sdk, more):
    modes = ["messages", "messages-tuple", "tasks", "checkpoints", "debug", "tools", "lifecycle", *more]
    parts = sdk.runs.stream(
        None,
        "lead",
        input={"messages": ['delegate {"tool": "divide", "arguments": {"by": 1}}']},
        metadata={"my_secret": "sk-hidden", "llm": {"api_key": "sk-hidden", "size": "big"}},
        config={"metadata": {"trace_token": "sk-hidden"}},
        stream_mode=modes,
        stream_subgraphs=True,
    )
    parts = list(parts)
    assert parts[-1].data["status"] == "success"
    assert {part.event for part in parts if "sk-hidden" in str(part.data)} == set()
    assert next(part.data[1] for part in parts if part.event == "messages")["llm"] == {"size": "big"}
