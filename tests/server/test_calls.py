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


def test_a_result_is_found_forecast_and_corrected_and_the_second_refund_waits(outbox, ana):
    origin = ana.post("origin", text="120 euros").json()
    call = f"calls/{origin['call']['id']}"
    fix = {"value": "It costs 180 euros.", "expect": origin["checkpoint_id"], "reason": "old price list"}
    preview = ana.post(f"{call}/preview", **fix).json()
    assert (preview["call"]["name"], preview["tools"]) == ("look_up_price", ["refund", "send_email"])
    assert preview["changes"]["result"] == {"before": origin["call"]["result"], "after": fix["value"]}
    assert (ana.head, ana.get("outcome")["outcome"]) == (origin["checkpoint_id"], None)

    ana.post(f"{call}/correct", **fix, allow=["send_email"]).raise_for_status()
    assert ana.post(f"{call}/correct", **fix).status_code == 409
    assert ana.answer()["__interrupt__"][0]["value"]["args"] == {"order": "A-17", "amount": 180}
    assert (outbox(), ana.get("outcome")["outcome"]["finished"]) == ([], False)

    assert "__interrupt__" not in ana.answer(resume="rerun")
    assert [(line["action"], "180" in str(line)) for line in outbox()] == [("refund", True), ("email", True)]
    outcome = ana.get("outcome")["outcome"]
    assert outcome["finished"] and outcome["tokens_saved"] > 0
    assert outcome["superseded"] == ana.get("effects")[:2]
    assert ana.get("audit")[0].items() >= {"by": "ana", "reason": "old price list"}.items()


def test_correcting_a_model_shows_a_reviewer_nothing_of_its_request(outbox, ana):
    origin = ana.post("origin", text="was told").json()
    call = f"calls/{origin['call']['id']}"
    replies = [origin, *(ana.post(f"{call}/{verb}", value="Done.").json() for verb in ("preview", "correct"))]
    assert ana.answer()["messages"][-1]["content"] == "Done."
    assert AGENT[:30] not in json.dumps([*replies, ana.get("outcome"), ana.get("audit"), ana.get("state")])
    assert ana.post("origin", text=AGENT[:30]).json()["call"] is None


def test_a_bad_correction_of_a_call_changes_nothing(outbox, ana):
    head, model = ana.head, ana.get("calls")[0]["id"]
    for verb in ("preview", "correct"):
        for call, body, status in (
            ("0" * 16, {"value": "x"}, 404),
            (model, {}, 422),
            (model, {"value": 7}, 422),
            (model, {"value": "x", "allow": "refund"}, 422),
            (model, {"value": "x", "later_runs": "drop"}, 403),
            (model, {"value": "x", "expect": "earlier"}, 409),
        ):
            assert ana.post(f"calls/{call}/{verb}", **body).status_code == status, (verb, body)
        assert ana.post(verb, step=model, values={"content": "x"}).status_code == 422
    assert [ana.post("origin", text=text).status_code for text in ("", " ")] == [422, 422]
    assert (ana.head, ana.get("audit")) == (head, [])
