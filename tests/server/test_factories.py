"""Graphs that a function builds for each use."""

import psutil
import pytest

from tests.support.server import until


def new_thread(client):
    return client.threads.create()["thread_id"]


def test_each_run_gets_the_graph_for_its_own_settings(sdk):
    assistant = sdk.assistants.create("priced", context={"rate": 2})["assistant_id"]
    for given, value in (({}, 20), ({"config": {"configurable": {"rate": 3}}}, 30)):
        sdk.runs.wait(thread := new_thread(sdk), assistant, input={}, **given)
        assert sdk.runs.wait(thread, assistant, command={"resume": "yes"})["value"] == value
    assert "times_2" in [node["id"] for node in sdk.assistants.get_graph(assistant)["nodes"]]


def test_a_reviewer_edits_and_corrects_with_the_graph_of_the_threads_settings(project, sdk):
    sdk.runs.wait(thread := new_thread(sdk), "priced", input={}, context={"rate": 5})

    def review(route, **body):
        body["expect"] = sdk.threads.get_state(thread)["checkpoint_id"]
        return project.http.post(f"/threads/{thread}/{route}", json=body, headers=project.reviewer)

    assert review("edit", values={"value": 1}).status_code == 403
    assert sdk.runs.join(thread, review("answer", resume="yes").json()["run_id"])["value"] == 50
    fix = {"step": "quote", "values": {"cost": 7}}
    assert "times_5" in review("preview", **fix).raise_for_status().text
    review("correct", **fix).raise_for_status()
    assert "__interrupt__" in sdk.runs.join(thread, review("answer").json()["run_id"])
    assert sdk.runs.join(thread, review("answer", resume="yes").json()["run_id"])["value"] == 35
    assert "times" in project.http.get(f"/inbox/{thread}").raise_for_status().text.lower()


def test_a_factory_is_told_why_it_is_called_and_runs_on_the_graphs_loop(project, sdk):
    project.http.post("/calls")
    result = sdk.runs.wait(
        thread := new_thread(sdk), "purpose", input={}, context={"currency": "NOK", "a": 1}
    )
    assert result["value"] == sdk.threads.search(ids=[thread])[0]["values"]["value"] == ["NOK", thread, True]
    sdk.threads.get_state(thread)
    sdk.threads.update_state(thread, {"cost": 1})
    sdk.assistants.get_schemas("purpose")
    purposes = ["threads.create_run", "threads.read", "threads.update", "assistants.read"]
    assert project.http.post("/calls").json() == purposes


def test_what_a_factory_opens_lasts_for_the_run_and_is_closed_even_if_that_fails(project, sdk):
    project.http.post("/calls")
    assert sdk.runs.wait(None, "held", input={"value": 2})["value"] == [True, 0.5]
    with pytest.raises(Exception, match=r"^ZeroDivisionError"):
        sdk.runs.wait(None, "held", input={"value": 0})
    assert project.http.post("/calls").json() == ["closed", "closed"]


def test_a_failing_factory_fails_only_its_run_or_request(project, sdk):
    with pytest.raises(Exception, match=r"^KeyError: 'model'"):
        sdk.runs.wait(None, "broken", input={})
    reply = project.http.get("/assistants/broken/schemas")
    assert (reply.status_code, "KeyError" in reply.json()["message"]) == (424, True)


def test_mcp_tools_run_in_a_process_that_ends_with_the_run(sdk):
    result = sdk.runs.wait(new_thread(sdk), "tools", input={"messages": ['add {"a": 2, "b": 3}']})
    *said, pid = result["messages"][-1]["content"].split()
    assert said == ["echo", "5", "from"]
    until(lambda: not psutil.pid_exists(int(pid)))
