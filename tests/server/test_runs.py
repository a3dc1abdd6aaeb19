"""Runs and their streams, through LangGraph's own client."""

import asyncio

import httpx
import pytest

from tests.support.server import until

ALL = ["input", "first", "second", "third"]
HELLO = {"messages": [{"role": "user", "content": "hi"}]}


def status_of(call, *args, **kwargs):
    with pytest.raises(httpx.HTTPStatusError) as refused:
        call(*args, **kwargs)
    return refused.value.response.status_code


def test_a_run_pauses_and_an_answer_finishes_it(client, thread):
    result = client.runs.wait(thread, "refund", input={"topic": "tea"})
    [question] = result["__interrupt__"]
    assert question == {"value": {"draft": "Draft: facts on tea"}, "id": question["id"]}
    shown = client.threads.get(thread)
    assert (shown["status"], list(shown["interrupts"].values())) == ("interrupted", [[question]])
    assert shown["metadata"]["graph_id"] == "refund"

    assert client.runs.wait(thread, "refund", command={"resume": "yes"})["verdict"] == "yes"
    assert client.threads.get(thread)["status"] == "idle"
    assert [run["status"] for run in client.runs.list(thread)] == ["success", "success"]


async def test_the_async_client_streams_pauses_and_resumes(server):
    async with server.async_client() as client:
        thread, created = (await client.threads.create())["thread_id"], []
        modes = ["updates", "custom"]
        stream = client.runs.stream(
            thread, "refund", input={"topic": "tea"}, stream_mode=modes, on_run_created=created.append
        )
        parts = [part async for part in stream]
        assert [p.event for p in parts] == ["metadata", *["updates"] * 2, "custom", *["updates"] * 2, "end"]
        assert parts[0].data["run_id"] == created[0]["run_id"]
        run = await client.runs.create(thread, "refund", command={"resume": "no"})
        assert (await client.runs.join(thread, run["run_id"]))["verdict"] == "no"
        assert (await client.threads.get_state(thread))["next"] == []
        assert await asyncio.gather(*(client.runs.wait(None, "double", input=n) for n in range(1, 9))) == [
            *range(2, 18, 2)
        ]


def test_a_failure_reaches_every_kind_of_caller(client, thread):
    error = {"error": "ValueError", "message": "no such topic"}
    assert client.runs.wait(thread, "refund", input={"topic": "fail"}, raise_error=False) == {
        "__error__": error
    }
    *_, last = client.runs.stream(thread, "refund", input={"topic": "fail"})
    assert (last.event, last.data) == ("error", error)
    assert client.threads.get(thread)["status"] == client.runs.list(thread)[0]["status"] == "error"


def test_tokens_stream_in_both_message_modes(client):
    parts = list(client.runs.stream(None, "chat", input=HELLO, stream_mode=["messages-tuple", "messages"]))
    tuples = [part.data for part in parts if part.event == "messages"]
    assert "".join(chunk["content"] for chunk, _ in tuples) == "one two three"
    assert {(chunk["type"], meta["langgraph_node"]) for chunk, meta in tuples} == {
        ("AIMessageChunk", "reply")
    }
    growing = [part for part in parts if part.event.startswith("messages/")]
    assert [growing[i].event for i in (0, 1, -1)] == [
        "messages/metadata",
        "messages/partial",
        "messages/complete",
    ]
    assert growing[-1].data[0]["content"] == "one two three"


def test_detailed_modes_stream_without_the_secrets_of_the_config(client, thread):
    modes = ["values", "tasks", "checkpoints", "debug", "events"]
    parts = list(client.runs.stream(thread, "chat", input=HELLO, stream_mode=modes))
    assert {part.event for part in parts} == {"metadata", "end", *modes}
    assert "on_chat_model_stream" in {part.data["event"] for part in parts if part.event == "events"}
    config = {"configurable": {"keys": {"model": "s3cret"}}}
    parts = list(client.runs.stream(thread, "chat", input=HELLO, stream_mode=modes, config=config))
    assert "s3cret" not in str(parts)


def test_events_of_subgraphs_carry_their_namespace(client):
    parts = client.runs.stream(
        None, "nested", input={"topic": "a"}, stream_mode="updates", stream_subgraphs=True
    )
    inner = [part for part in parts if part.event.startswith("updates|inner:")]
    assert inner[0].data == {"research": {"facts": "facts on a"}}


def test_a_stream_is_rejoined_after_its_last_event(client, thread, gate):
    gate.shut("second")
    stream = client.runs.stream(thread, "gated", input=gate.input, stream_mode=["updates", "values"])
    run = next(stream).data["run_id"]
    seen = next(part for part in stream if part.event == "updates")
    stream.close()
    gate.open("second")
    rest = list(client.runs.join_stream(thread, run, last_event_id=seen.id, stream_mode="updates"))
    assert [part.data for part in rest] == [
        {"second": {"log": ["second"]}},
        {"third": {"log": ["third"]}},
        {"run_id": rest[-1].data["run_id"], "status": "success"},
    ]
    unknown = next(client.runs.join_stream(thread, run, last_event_id="9-9"))
    assert (unknown.event, unknown.data) == ("gap", {"reason": "unknown_id"})


@pytest.mark.parametrize("route", ["stream", "wait"])
def test_a_client_that_leaves_cancels_its_run_if_it_asked_to(server, client, thread, gate, route):
    gate.shut("second")
    body = {"assistant_id": "gated", "input": gate.input, "on_disconnect": "cancel"}
    with server.http.stream("POST", f"/threads/{thread}/runs/{route}", json=body):
        gate.reached("second")
    until(lambda: client.runs.list(thread)[0]["status"] == "interrupted")
    assert client.threads.get_state(thread)["next"] == ["second"]


@pytest.fixture
def held(client, thread, gate):
    """A run that is in its second node."""
    gate.shut("second")
    run = client.runs.create(thread, "gated", input=gate.input)
    gate.reached("second")
    return run["run_id"]


def test_reject_refuses_a_second_run(client, thread, held):
    assert client.threads.get(thread)["status"] == "busy"
    assert status_of(client.runs.create, thread, "gated", input={}, multitask_strategy="reject") == 409
    assert status_of(client.threads.update_state, thread, {"log": ["x"]}) == 409


def test_enqueued_runs_go_in_order_up_to_the_limit(client, thread, gate, held):
    queued = [client.runs.create(thread, "gated", input={"log": [n]}) for n in range(3)]
    assert status_of(client.runs.create, thread, "gated", input={}) == 429
    gate.open("second")
    assert client.runs.join(thread, queued[-1]["run_id"])["log"] == [
        *ALL,
        *(entry for n in range(3) for entry in (n, *ALL[1:])),
    ]
    assert client.runs.join(thread, held)["log"] == ALL


def test_interrupt_keeps_what_the_first_run_did(client, thread, held):
    result = client.runs.wait(
        thread, "gated", input={"gate": "", "log": ["new"]}, multitask_strategy="interrupt"
    )
    assert result["log"] == ["input", "first", "new", *ALL[1:]]
    assert client.runs.get(thread, held)["status"] == "interrupted"


def test_rollback_leaves_no_trace_of_the_first_run(client, thread, held):
    result = client.runs.wait(thread, "gated", input={"log": ["new"]}, multitask_strategy="rollback")
    assert result == {"log": ["new", *ALL[1:]]}
    assert status_of(client.runs.get, thread, held) == 404


def test_rollback_brings_back_an_open_question(client, thread, gate):
    client.runs.wait(thread, "twice", input={})
    before = client.threads.get_history(thread)
    gate.shut("second")
    run = client.runs.create(thread, "gated", input=gate.input)
    gate.reached("second")
    client.runs.cancel(thread, run["run_id"], wait=True, action="rollback")
    assert client.threads.get_history(thread) == before
    assert client.threads.get(thread)["status"] == "interrupted"
    assert client.runs.wait(thread, "twice", command={"resume": "a"})["__interrupt__"][0]["value"] == "two?"


def test_a_cancelled_run_can_be_continued(client, thread, gate, held):
    waiting = client.runs.create(thread, "gated", input={})
    client.runs.cancel_many(thread_id=thread, run_ids=[waiting["run_id"]])
    assert status_of(client.runs.delete, thread, held) == 409
    client.runs.cancel(thread, held, wait=True)
    assert [run["status"] for run in client.runs.list(thread)] == ["interrupted"] * 2
    gate.open("second")
    assert client.runs.wait(thread, "gated")["log"] == ALL
    client.runs.delete(thread, held)
    assert len(client.runs.list(thread, status="interrupted")) == 1


def test_deleting_a_thread_ends_its_run(client, thread, held):
    client.threads.delete(thread)
    assert status_of(client.threads.get, thread) == status_of(client.runs.get, thread, held) == 404


@pytest.mark.parametrize("node", ["second", "third"])
def test_a_blocking_node_stalls_no_request(client, thread, gate, node):
    gate.shut(node)
    run = client.runs.create(thread, "gated", input=gate.input)
    gate.reached(node)
    assert client.threads.get_state(thread)["next"] == [node]
    gate.open(node)
    assert client.runs.join(thread, run["run_id"])["log"] == ALL


def test_a_delayed_run_lets_later_ones_pass(client, thread):
    delayed = client.runs.create(thread, "gated", input={"log": ["late"]}, after_seconds=3600)
    assert client.runs.wait(thread, "gated", input={"log": ["input"]})["log"] == ALL
    assert client.runs.get(thread, delayed["run_id"])["status"] == "pending"
    client.runs.cancel(thread, delayed["run_id"])
    assert client.runs.wait(None, "double", input=2, after_seconds=0.05) == 4


def test_a_run_without_a_thread_keeps_it_when_it_pauses(client):
    made = []
    assert "__interrupt__" in client.runs.wait(
        None, "refund", input={"topic": "tea"}, on_run_created=made.append
    )
    thread = made[0]["thread_id"]
    assert client.threads.search(ids=[thread])[0]["status"] == "interrupted"
    assert "__interrupt__" not in client.runs.wait(thread, "refund", command={"resume": "yes"})
    assert client.threads.get(thread)["status"] == "idle"


def test_runs_without_a_thread_leave_none_unless_asked(client):
    bodies = [
        {"assistant_id": "double", "input": 2},
        {"assistant_id": "double", "input": 3, "on_completion": "keep"},
    ]
    gone, kept = client.runs.create_batch(bodies)
    assert [client.runs.join(run["thread_id"], run["run_id"]) for run in (gone, kept)] == [4, 6]
    assert status_of(client.threads.get, gone["thread_id"]) == 404
    assert client.threads.get(kept["thread_id"])["values"] == 6


def test_breakpoints_goto_and_forks(client, thread):
    client.runs.wait(thread, "gated", input={"log": []}, interrupt_before=["second"])
    stop = client.threads.get_state(thread)
    command = {"update": {"log": ["note"]}, "goto": {"node": "third", "input": {}}}
    assert client.runs.wait(thread, "gated", command=command)["log"] == [
        "first",
        "note",
        "second",
        "third",
        "third",
    ]
    forked = client.runs.wait(thread, "gated", checkpoint=stop["parent_checkpoint"])
    assert forked["log"] == ALL[1:]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"assistant_id": "absent"}, 404),
        ({"input": None}, 409),
        ({"input": {"log": []}, "command": {"resume": 1}}, 422),
        ({"interrupt_before": ["secnod"]}, 422),
        ({"stream_mode": "everything"}, 422),
        ({"checkpoint_id": "absent"}, 404),
        ({"webhook": "/done"}, 422),
    ],
)
def test_a_run_that_cannot_work_is_refused_and_not_stored(sqlite_server, body, status):
    http = sqlite_server.http
    path = f"/threads/{http.post('/threads').json()['thread_id']}/runs"
    assert http.post(path, json={"assistant_id": "gated", "input": {}, **body}).status_code == status
    assert http.get(path).json() == []
