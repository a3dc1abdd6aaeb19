"""Questions about tool calls: before a tool acts again, and where a person approves each call."""

import json

import click
import pytest

from redraft.cli.answers import ask_for_answer, parse_answer
from redraft.review.thread import question_kind, requested_calls
from redraft.types import Interrupt
from tests.support.commands import GRAPHS, converse, finish

AGENTS, REVIEWED = GRAPHS.with_name("agents.py"), GRAPHS.with_name("reviewed.py")
MENU = "[l]eave: "


@pytest.fixture
def asked(redraft):
    """The output of a run that has paid 120, and asks before it pays 180."""
    redraft("run", f"{AGENTS}:drifting", "--thread", "t")
    (redraft.folder / "dearer").touch()
    return redraft("resume", "t", "--answer", "yes")


def test_earlier_and_new_arguments_stand_side_by_side_and_whole(redraft, asked):
    lines = [line.split() for line in asked.splitlines()]
    assert ["ARGUMENT", "EARLIER", "NEW"] in lines and ["*", "amount", "120", "180"] in lines
    assert ["note", *["For", "the", "kettle."] * 2] in lines
    assert (asked.count("broken."), asked.count("end."), "\x1b" in asked) == (24, 2, False)
    assert all(f"  {answer}: " in asked for answer in ("earlier result", "rerun", "always", "keep"))
    assert "Call pay again?" in redraft("threads")
    redraft("resume", "t", "--answer", "keep")
    assert redraft.calls() == ["paid-120"]


def test_the_prompt_repeats_a_payment_only_for_the_whole_word(redraft, asked):
    child = redraft.terminal("resume", "t")
    converse(child, (MENU, "a"), ("(rerun, always, keep;", "a"), ("Type one of", ""), (MENU, "a"))
    assert redraft.calls() == ["paid-120"]
    converse(child, ("(rerun, always, keep;", "Rerun"))
    assert "has finished" in finish(child)
    assert redraft.calls() == ["paid-120", "paid-180"]


def test_a_tool_call_is_edited_at_the_prompt_and_stands_beside_the_one_after_a_correction(redraft):
    child = redraft.terminal("run", f"{REVIEWED}:graph", "--thread", "t", "--input", '{"messages": "Pay"}')
    shown = converse(child, (MENU, "a"), ("(approve, edit, reject, respond;", "edit"))
    assert "Allow this call of pay?" in shown and "amount: 120" in shown and "$defs" not in shown
    changes = [("when done): ", typed) for typed in ("amount=lots", "amount=90", "")]
    assert "not valid JSON" in converse(child, *changes, ("with these arguments?", "y"))
    assert "has finished" in finish(child)
    assert redraft.calls() == ["paid-90"]

    child = redraft.terminal("correct", "t", "--replace", "120", "180", "--yes")
    shown = converse(child, (MENU, "a"))
    assert "* amount    90       180" in shown and "earlier result: Paid 90" in shown
    (question,) = redraft.json("threads")[0]["interrupts"]
    assert [call["request"]["amount"] for call in question["earlier_calls"]] == [90]
    converse(child, ("Decision on pay", "approve"))
    assert "has finished" in finish(child)
    assert redraft.calls() == ["paid-90", "paid-180"]


def batch(*decisions):
    requests = [{"name": name, "args": {}} for name in "ab"]
    configs = [{"action_name": name, "allowed_decisions": decisions} for name in "ab"]
    return Interrupt({"action_requests": requests, "review_configs": configs})


def test_a_word_decides_on_every_call_that_allows_it():
    assert parse_answer("Approve", batch("approve")) == {"decisions": [{"type": "approve"}] * 2}
    with pytest.raises(click.ClickException, match="takes: approve or edit"):
        parse_answer("reject", batch("approve", "edit"))
    whole = {"decisions": [{"type": "approve"}, {"type": "reject"}]}
    assert parse_answer(json.dumps(whole), batch("approve", "reject")) == whole


def test_the_prompt_takes_a_decision_for_each_call_of_a_batch(monkeypatch):
    question, typed = batch("approve", "reject", "respond"), iter(["reject", "Too dear", "respond", "Done"])
    monkeypatch.setattr("click.prompt", lambda *args, **options: next(typed))
    decisions = [{"type": "reject", "message": "Too dear"}, {"type": "respond", "message": "Done"}]
    assert ask_for_answer(question) == {question.id: {"decisions": decisions}}


def test_a_value_that_only_resembles_an_approval_is_a_general_question():
    value = {"type": "tool_approval", "name": "pay", "args": {}}
    only = Interrupt(value, response_schema={"properties": {"type": {"const": "approve"}}})
    assert (question_kind(value), parse_answer("approve", only)) == ("tool_call", {"type": "approve"})
    for odd in (value, {**value, "args": 3}, {"action_requests": [1], "review_configs": None}):
        assert (requested_calls(Interrupt(odd)), parse_answer("approve", Interrupt(odd))) == ([], "approve")
