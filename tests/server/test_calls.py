"""The routes for calls and effects, on the support example."""

import json

import pytest

from examples.support.graph import AGENT, CLERK
from examples.support.shop import REQUEST
from tests.support.commands import ROOT
from tests.support.desk import Desk
from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    target = f"{ROOT / 'examples' / 'support' / 'graph.py'}:graph"
    with Server(tmp_path_factory.mktemp("support"), target=target) as server:
        yield server


@pytest.fixture
def outbox(server, client, thread):
    """Runs the thread to its end, and returns a function that reads what the shop has done since."""
    client.runs.wait(thread, "graph", input={"messages": REQUEST})
    file = server.folder / "support-outbox.jsonl"
    file.write_text("")
    return lambda: [json.loads(line) for line in file.read_text().splitlines()]


def test_calls_are_listed_in_pages_with_their_steps_and_callers(outbox, ana):
    calls = ana.get("calls")
    tools = {call["name"]: call for call in calls if call["kind"] == "tool"}
    price = tools["look_up_price"]
    assert (price["request"], price["path"]) == ({"item": "copper kettle"}, ["tools"])
    assert (price["result"], price["parent"]) == (
        "The copper kettle costs 120 euros.",
        tools["ask_clerk"]["id"],
    )
    assert {call["step"] for call in calls} == {step["id"] for step in ana.get("steps")}
    assert ana.get("calls?limit=2&offset=1") == calls[1:3]
    assert ana.get(f"calls/{price['id'][:8]}") == price
    assert ana.get("effects") == [tools["refund"], tools["send_email"]]


def test_only_an_admin_is_shown_what_a_model_was_asked(server, thread, outbox, ana):
    boss, calls = Desk(server, thread, "boss", "admin"), ana.get("calls")
    assert boss.get(f"calls/{calls[0]['id']}")["request"][0]["content"] == AGENT
    paths = ["calls", "effects", "steps", "questions", "audit", *(f"calls/{call['id']}" for call in calls)]
    seen = json.dumps([ana.get(path) for path in paths])
    assert AGENT[:30] not in seen and CLERK[:30] not in seen


def test_a_call_that_is_not_there_is_not_found(server, client, outbox, ana):
    empty = Desk(server, client.threads.create()["thread_id"], "ana", "reviewer")
    assert (empty.get("calls"), empty.get("effects")) == ([], [])
    real = ana.get("calls")[0]["id"]
    for desk, wanted in ((ana, "0" * 16), (ana, real[:2]), (empty, real)):
        assert server.http.get(f"{desk.path}/calls/{wanted}", headers=desk.headers).status_code == 404
