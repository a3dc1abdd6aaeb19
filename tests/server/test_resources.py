"""Assistants, threads and the store, through LangGraph's own client."""

from uuid import uuid4

import httpx
import pytest

from redraft.checkpoint.urls import open_saver
from redraft.graph import START, StateGraph


def test_each_graph_has_an_assistant_with_schemas_and_a_drawing(client):
    [found] = client.assistants.search(graph_id="refund", metadata={"created_by": "system"})
    assert found["description"] == "Drafts a refund, and asks for approval"
    assert client.assistants.get("refund") == client.assistants.get(found["assistant_id"]) == found
    assert (
        client.assistants.get_schemas("refund")["state_schema"]["properties"]["amount"]["type"] == "integer"
    )
    assert "model" in client.assistants.get_schemas("settings")["context_schema"]["properties"]
    assert "inner:write" in [node["id"] for node in client.assistants.get_graph("nested", xray=True)["nodes"]]
    assert list(client.assistants.get_subgraphs("nested", recurse=True)) == ["inner"]
    order = {"sort_by": "name", "sort_order": "asc", "select": ["name"], "response_format": "object"}
    page = client.assistants.search(metadata={"created_by": "system"}, limit=2, **order)
    assert page == {"assistants": [{"name": "beside"}, {"name": "chat"}], "next": "2"}


def test_an_assistant_gives_its_settings_to_its_runs(client, thread):
    made = client.assistants.create("settings", {"configurable": {"tone": "dry"}}, context={"model": "big"})
    id = made["assistant_id"]
    seen = {"model": "big", "tone": "dry", "user": None, "greeting": "hello"}
    assert client.runs.wait(thread, id, input={})["seen"] == seen
    assert client.store.get_item(["seen"], "model")["value"] == {"model": "big"}
    assert client.assistants.update(id, context={"model": "huge"}, name="Mine")["version"] == 2
    forged = {
        "configurable": {"langgraph_auth_user": {"identity": "boss"}, "thread_id": "other", "model": "x"}
    }
    assert client.runs.wait(thread, id, input={}, config=forged)["seen"] == {**seen, "model": "x"}
    assert client.runs.wait(thread, id, input={}, context={"tone": "wry", "theme": "dark"})["seen"] == {
        **seen,
        "model": "huge",
        "tone": "wry",
    }
    assert client.assistants.count(name="mine") == 1
    client.assistants.delete(id, delete_threads=True)
    assert client.assistants.count(name="mine") == client.threads.count(metadata={"assistant_id": id}) == 0


def test_threads_are_found_by_metadata_status_and_values(client):
    tag = {"team": f"100%_é\x00{uuid4()}"}
    ids = [client.threads.create(metadata={**tag, "n": n})["thread_id"] for n in range(3)]
    client.runs.wait(ids[1], "refund", input={"topic": "tea"})

    def found(**filters):
        return [thread["thread_id"] for thread in client.threads.search(**{"metadata": tag, **filters})]

    assert found() == ids[::-1]
    assert found(sort_by="updated_at", limit=1) == found(sort_order="asc", limit=1, offset=1) == [ids[1]]
    assert found(status="interrupted") == found(values={"topic": "tea"}) == [ids[1]]
    assert found(metadata={**tag, "n": 2}) == found(metadata=None, ids=ids[2:]) == [ids[2]]
    assert client.threads.count(metadata=tag, status="idle") == 2
    assert client.threads.update(ids[0], metadata={"n": 9})["metadata"] == {**tag, "n": 9}
    assert client.threads.update(ids[0], metadata={}, return_minimal=True) is None


def test_a_thread_id_is_taken_once(client, thread):
    assert client.threads.create(thread_id=thread, if_exists="do_nothing")["thread_id"] == thread
    with pytest.raises(httpx.HTTPStatusError, match="exists already"):
        client.threads.create(thread_id=thread)
    assert (client.threads.get_state(thread)["values"], client.threads.get_history(thread)) == ({}, [])


def test_history_pages_and_names_past_states(client, paused):
    history = client.threads.get_history(paused)
    assert [state["next"] for state in history] == [
        ["approve"],
        ["write"],
        ["price"],
        ["research"],
        ["__start__"],
    ]
    past = history[1]["checkpoint"]
    assert client.threads.get_history(paused, limit=2, before=past) == history[2:4]
    assert client.threads.get_history(paused, metadata={"source": "input"}) == history[-1:]
    by_id = client.threads.get_state(paused, checkpoint_id=past["checkpoint_id"])
    assert by_id == client.threads.get_state(paused, past) == history[1]


def test_a_copy_goes_its_own_way(client, paused):
    twin = client.threads.copy(paused)["thread_id"]
    assert client.runs.wait(twin, "refund", command={"resume": "yes"})["verdict"] == "yes"
    assert client.threads.get(paused)["status"] == "interrupted"


def test_an_update_as_the_end_resolves_a_thread(client, paused):
    moved = client.threads.update_state(paused, None, as_node="__end__")
    state = client.threads.get_state(paused)
    assert (state["checkpoint"], state["next"]) == (moved["checkpoint"], [])


def test_a_thread_can_start_with_given_steps(client):
    steps = [{"updates": [{"values": {"log": ["made up"]}, "as_node": "second"}]}]
    thread = client.threads.create(graph_id="gated", supersteps=steps)["thread_id"]
    assert client.runs.wait(thread, "gated")["log"] == ["made up", "third"]


def test_a_thread_that_a_program_wrote_is_served_too(server, client):
    id, builder = (
        f"local {uuid4()} é",
        StateGraph(dict).add_node("a", lambda state: state).add_edge(START, "a"),
    )
    with open_saver(server.db) as saver:
        builder.compile(saver, interrupt_before=["a"]).invoke({}, {"configurable": {"thread_id": id}})
    assert [t["status"] for t in client.threads.search(ids=[id])] == ["interrupted"]
    client.threads.delete(id)
    assert client.runs.wait(id, "double", input=4, if_not_exists="create") == 8


def test_the_store_keeps_finds_and_deletes_items(client):
    top = str(uuid4())
    for key in "ab":
        client.store.put_item([top, "notes"], key, {"name": key})
    assert client.store.get_item([top, "notes"], "a")["value"] == {"name": "a"}
    assert [item["key"] for item in client.store.search_items([top], filter={"name": "b"})["items"]] == ["b"]
    assert client.store.list_namespaces(prefix=[top]) == {"namespaces": [[top, "notes"]]}
    client.store.delete_item([top, "notes"], "a")
    assert client.store.get_item([top, "notes"], "a") is None
