"""What an `Auth` handler leaves in `value` is the request that is carried out."""

import json
from contextlib import ExitStack
from datetime import datetime

import httpx
import pytest
from langgraph_sdk import get_sync_client

from tests.support.server import APP, Server

YEARLY = "0 0 1 1 *"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("rewriting"), target=APP / "with_rewriting.json") as server:
        yield server


@pytest.fixture
def user(server):
    """Make a client. Its handlers assign `changes`, which are given by action and then by dotted key."""
    with ExitStack() as stack:

        def make(name="plain", changes=None):
            headers = {"x-changes": json.dumps(changes or {})}
            return stack.enter_context(get_sync_client(url=server.url, api_key=name, headers=headers))

        yield make


def paused(client, topic):
    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "refund", input={"topic": topic})
    return thread


@pytest.mark.parametrize("style", ["mutating", "assigning"])
def test_a_stamped_owner_beats_the_callers_and_narrows_every_search(server, user, style):
    owner, forged = {"owner": f"{style} ana"}, {"owner": f"{style} bo"}
    ana, bo = user(owner["owner"]), user(forged["owner"])
    thread = ana.threads.create(metadata=forged)
    assistant = ana.assistants.create("refund", metadata=forged)
    cron = ana.crons.create("refund", schedule=YEARLY, input={}, metadata=forged)
    made = [
        thread,
        ana.threads.update(thread["thread_id"], metadata=forged),
        assistant,
        ana.assistants.update(assistant["assistant_id"], metadata=forged),
        cron,
        ana.crons.update(cron["cron_id"], metadata=forged),
        ana.runs.create(thread["thread_id"], "refund", input={"topic": "tea"}, metadata=forged),
    ]
    assert [one["metadata"]["owner"] for one in made] == [owner["owner"]] * 7
    ana.runs.join(thread["thread_id"], made[-1]["run_id"])

    for client, expected in ((ana, 1), (bo, 0)):
        for group in (client.threads, client.crons):
            assert (len(group.search()), group.count()) == (expected, expected)
        # Each of the two graphs has its own assistant, which all may see.
        assert (len(client.assistants.search()), client.assistants.count()) == (2 + expected, 2 + expected)
    assert bo.threads.search(metadata=owner) == []
    pages = [server.http.get("/inbox", headers={"x-api-key": one["owner"]}).text for one in (owner, forged)]
    assert [thread["thread_id"] in page for page in pages] == [True, False]


def test_a_search_is_narrowed_by_any_key(user):
    first, second = paused(user(), "first"), paused(user(), "second")
    for changes, expected in (
        ({"ids": [first]}, [first]),
        ({"ids": []}, []),
        ({"thread_id": second}, [second]),
        ({"values": {"topic": "first"}}, [first]),
        ({"status": "idle"}, []),
    ):
        threads = user(changes={"threads.search": changes}).threads
        assert [one["thread_id"] for one in threads.search(ids=[first, second])] == expected, changes
    assert len(user(changes={"threads.search": {"limit": 1}}).threads.search()) == 1
    assistants = user(changes={"assistants.search": {"graph_id": "settings"}}).assistants.search()
    assert {one["graph_id"] for one in assistants} == {"settings"}
    user().crons.create("refund", schedule=YEARLY, input={})
    assert user(changes={"crons.search": {"thread_id": first}}).crons.count() == 0


def test_a_run_gets_what_the_handler_assigned(user):
    changes = {
        "assistant_id": "settings",
        "kwargs.context": {"model": "big"},
        "kwargs.config.configurable.tone": "dry",
    }
    seen = user(changes={"threads.create_run": changes}).runs.wait(None, "refund", input={})["seen"]
    assert (seen["model"], seen["tone"]) == ("big", "dry")

    thread = user().threads.create()["thread_id"]
    delayed = user(changes={"threads.create_run": {"after_seconds": 600, "multitask_strategy": "reject"}})
    run = delayed.runs.create(thread, "refund", input={})
    with pytest.raises(httpx.HTTPStatusError, match="is busy"):
        delayed.runs.create(thread, "refund", input={})
    user(changes={"threads.update": {"action": "interrupt"}}).runs.cancel(
        thread, run["run_id"], action="rollback"
    )
    assert user().runs.get(thread, run["run_id"])["status"] == "interrupted"


def test_assistants_crons_and_items_get_what_the_handler_assigned(user):
    client = user(
        changes={
            "assistants.create": {"name": "Made", "config.configurable": {"tone": "dry"}},
            "assistants.update": {"context": {"model": "big"}},
            "crons.create": {"schedule": "0 0 2 2 *", "payload.input": {"topic": "made"}},
            "crons.update": {"schedule": "0 0 3 3 *", "payload.input": {"topic": "changed"}},
            "store.put": {"key": "fixed", "value.stamp": 1},
            "store.get": {"key": "fixed"},
            "store.delete": {"key": "fixed"},
            "store.search": {"filter": {"stamp": 2}},
            "store.list_namespaces": {"max_depth": 1, "namespace": ["notes"]},
        }
    )
    assistant = client.assistants.update(client.assistants.create("settings")["assistant_id"])
    assert (assistant["name"], assistant["config"]) == ("Made", {"configurable": {"tone": "dry"}})
    assert assistant["context"] == {"model": "big"}

    cron = client.crons.create("refund", schedule=YEARLY, input={}, end_time=datetime(2999, 1, 1))
    assert (cron["next_run_date"][5:10], cron["payload"]["input"]) == ("02-02", {"topic": "made"})
    cron = client.crons.update(cron["cron_id"], metadata={})
    assert (cron["next_run_date"][5:10], cron["payload"]["input"]) == ("03-03", {"topic": "changed"})
    assert cron["end_time"].startswith("2999")

    client.store.put_item(["notes", "old"], "k", {"a": 1})
    assert client.store.get_item(["notes", "old"], "other")["value"] == {"a": 1, "stamp": 1}
    assert client.store.search_items(["notes"])["items"] == []
    assert client.store.list_namespaces()["namespaces"] == [["notes"]]
    client.store.delete_item(["notes", "old"], "other")
    assert user().store.get_item(["notes", "old"], "fixed") is None


def test_a_reassigned_id_redirects_the_whole_request(server, user):
    named, own = paused(user(), "named"), paused(user(), "the own one")
    changes = {
        f"threads.{action}": {"thread_id": own} for action in ("read", "update", "delete", "create_run")
    }
    client = user(changes=changes)
    assert client.threads.get(named)["thread_id"] == own
    assert client.threads.get_state(named)["values"]["topic"] == "the own one"
    assert client.threads.get_history(named)[0]["values"]["topic"] == "the own one"
    assert client.runs.list(named)[0]["thread_id"] == own
    assert "named" not in str(client.http.get(f"/threads/{named}/steps"))
    page = server.http.get(
        f"/inbox/{named}", headers={"x-api-key": "plain", "x-changes": json.dumps(changes)}
    )
    assert "facts on the own one" in page.text and "facts on named" not in page.text
    client.http.post(f"/threads/{named}/edit", json={"values": {"draft": "Edited"}})
    assert client.runs.wait(named, "refund", command={"resume": "yes"})["draft"] == "Edited"
    client.threads.delete(named)
    assert [one["status"] for one in user().threads.search(ids=[named, own])] == ["interrupted"]
    assert user().http.get(f"/threads/{named}/audit") == []

    with pytest.raises(httpx.HTTPStatusError, match="exists already"):
        user(changes={"threads.create": {"thread_id": named}}).threads.copy(named)


def test_a_value_that_the_handler_spoils_is_refused_by_name(user):
    with pytest.raises(httpx.HTTPStatusError, match=r"threads\.search left an invalid metadata"):
        user(changes={"threads.search": {"metadata": "ana"}}).threads.search()
