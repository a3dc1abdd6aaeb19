"""What a reviewer saw and approved on the server is what happens, and nothing else does."""

import httpx
import pytest

from tests.support.desk import Desk
from tests.support.server import until

YES = {"ok": True}


@pytest.fixture
def question(client, thread, gate):
    """A payment of 50 asks to be confirmed. It then has a breakpoint before it is made."""
    return client.runs.wait(thread, "payment", input=gate.input)["__interrupt__"][0]["id"]


def kinds(desk):
    return [(entry["kind"], entry["by"]) for entry in desk.get("audit")]


def test_a_resent_answer_updates_once_and_releases_no_breakpoint(client, thread, question, ana, gate):
    command = {"resume": {question: YES}, "update": {"note": "once"}}
    for _ in range(2):
        client.runs.wait(thread, "payment", command=command)
        ana.post("runs/wait", assistant_id="payment", command=command).raise_for_status()
    assert (ana.get("state")["next"], gate.calls) == (["pay"], [])
    assert kinds(ana) == [("update", "local"), ("answer", "local")]
    ana.answer()
    assert (gate.calls, kinds(ana)[2:]) == (["paid:50"], [("answer", "ana")])


def test_an_answer_that_reaches_no_question_is_refused_or_warned_of(
    server, client, thread, question, ana, gate
):
    ana.answer(resume=YES)
    boss, other = Desk(server, thread, "boss", "admin"), {question: {"ok": False}}
    for resume in (other, {"f" * 32: YES}, "no", False, {}):
        assert ana.post("runs", assistant_id="payment", command={"resume": resume}).status_code == 409, resume
        assert boss.post("answer", resume=resume, expect=boss.head).status_code == 409, resume
    with pytest.raises(httpx.HTTPStatusError, match="reject"):
        client.runs.wait(thread, "payment", command={"resume": False})

    run = client.runs.create(thread, "payment", command={"resume": other})
    assert "otherwise" in run["warning"]
    assert client.runs.join(thread, run["run_id"])["log"] == ["input", YES]
    assert (gate.calls, len(kinds(ana))) == ([], 1)

    client.runs.wait(thread, "payment", command={"resume": True})  # LangGraph's way past a breakpoint.
    assert (gate.calls, kinds(ana)[1:]) == (["paid:50"], [("answer", "local")])


def test_a_reviewers_answer_must_fit_the_stored_schema(question, ana):
    head = ana.head
    refused = ana.post("answer", resume={"ok": "yes"}, expect=head)
    assert (refused.status_code, "at ok" in refused.text) == (422, True)
    command = {"resume": {"ok": 1}, "update": {"note": "lost"}}
    assert ana.post("runs", assistant_id="payment", command=command).status_code == 422
    assert (ana.head, ana.get("audit"), len(ana.get("runs"))) == (head, [], 1)
    assert ana.answer(resume={})["log"] == ["input", {}]


def test_an_answer_without_expect_does_not_cover_anothers_edit(client, thread, question, ana, gate):
    seen = ana.post("edit", values={"amount": 5000}).json()["checkpoint"]
    paused = client.runs.wait(thread, "payment", command={"resume": YES}, checkpoint=seen)
    assert [asked["value"] for asked in paused["__interrupt__"]] == ["Pay 5000?"]
    assert (paused["log"], gate.calls) == (["input"], [])


def test_an_outdated_question_is_marked_and_asked_again(question, ana):
    [asked] = ana.get("questions")["questions"]
    assert (asked["id"], asked["outdated"], asked["edits"]) == (question, False, [])
    ana.post("edit", values={"amount": 5000}).raise_for_status()
    shown = ana.get("questions")
    [asked] = shown["questions"]
    assert (shown["checkpoint_id"], asked["value"], asked["outdated"]) == (ana.head, "Pay 50?", True)
    assert [edit["changes"] for edit in asked["edits"]] == [{"amount": {"before": 50, "after": 5000}}]

    ana.answer()
    [asked] = ana.get("questions")["questions"]
    assert (asked["value"], asked["outdated"], asked["id"] != question) == ("Pay 5000?", False, True)
    assert kinds(ana) == [("edit", "ana"), ("ask_again", "ana")]


@pytest.mark.parametrize("route", ["edit", "state"])
def test_an_edit_reaches_a_send_whose_router_reads_the_runs_settings(client, thread, ana, gate, route):
    settings = {"context": {"currency": "EUR"}, "config": {"configurable": {"bank": "@north"}}}
    client.runs.wait(thread, "transfer", input=gate.input, **settings)
    ana.post(route, values={"amount": 9}).raise_for_status()
    ana.answer()
    assert gate.calls == ["paid:9EUR@north"]


def test_a_rejection_ends_the_run_and_cancels_what_would_continue_it(client, thread, question, ana, gate):
    stale = ana.head
    ana.answer(resume=YES)
    going_on = client.runs.create(thread, "payment", after_seconds=600)["run_id"]
    anew = client.runs.create(thread, "payment", input={}, after_seconds=600)["run_id"]
    assert ana.post("reject", expect=stale).status_code == 409

    assert ana.post("reject", reason="too much", expect=ana.head).json()["checkpoint_id"] == ana.head
    assert (client.threads.get(thread)["status"], ana.get("state")["next"]) == ("idle", [])
    assert [client.runs.get(thread, run)["status"] for run in (going_on, anew)] == ["interrupted", "pending"]
    last = ana.get("audit")[-1]
    assert (last["kind"], last["by"], last["reason"], last["left_behind"]) == (
        "rejection",
        "ana",
        "too much",
        [],
    )
    assert ana.post("reject").status_code == 409
    client.runs.wait(thread, "payment")
    assert gate.calls == []


def test_a_running_thread_cannot_be_rejected(client, thread, ana, gate):
    gate.shut("second")
    client.runs.create(thread, "gated", input=gate.input)
    gate.reached("second")
    assert ana.post("reject").status_code == 409


@pytest.fixture
def corrected(client, paused, ana):
    """A refund that was edited and approved, and whose first step has been corrected since."""
    ana.post("edit", values={"draft": "Kinder"}).raise_for_status()
    ana.answer(resume="yes")
    ana.post("correct", step="research", values={"facts": "the truth"}).raise_for_status()
    return paused


def test_new_input_waits_for_a_rejected_correction_or_is_refused(client, corrected, ana):
    for strategy in ("reject", "interrupt", "rollback"):
        with pytest.raises(httpx.HTTPStatusError, match="unfinished correction"):
            client.runs.create(corrected, "refund", input={"topic": "no"}, multitask_strategy=strategy)
    held = [client.runs.create(corrected, "refund", input={"topic": topic}) for topic in ("rum", "gin")]
    assert client.threads.get(corrected)["status"] == "interrupted"

    ana.post("reject", expect=ana.head).raise_for_status()
    assert [client.runs.join(corrected, run["run_id"])["topic"] for run in held] == ["rum", "gin"]
    assert client.threads.get(corrected)["values"]["topic"] == "gin"
    left = ana.get("audit")[-1]["left_behind"]
    assert [(one["kind"], one["changes"]["draft"]["after"]) for one in left] == [("edit", "Kinder")]


def test_input_that_was_queued_before_a_correction_waits_for_its_end(client, thread, ana, gate):
    client.runs.wait(thread, "transfer", input=gate.input, context={"currency": "", "bank": ""})
    given = {"input": {"note": "next"}, "context": {"currency": "", "bank": ""}, "after_seconds": 1}
    queued = client.runs.create(thread, "transfer", **given)
    ana.post("correct", step="quote", values={"amount": 7}).raise_for_status()
    until(lambda: client.runs.get(thread, queued["run_id"])["updated_at"] != queued["updated_at"])
    assert client.runs.get(thread, queued["run_id"])["status"] == "pending"

    while not gate.calls:
        assert "note" not in ana.answer()
    assert client.runs.join(thread, queued["run_id"])["note"] == "next"
    assert gate.calls == ["paid:7"]
