"""`redraft calls` and `redraft effects`."""

import re

import pytest

from examples.support.graph import CLERK
from tests.support.commands import GRAPHS, ROOT

AGENTS = GRAPHS.with_name("agents.py")


@pytest.fixture
def refunded(redraft):
    target = f"{ROOT / 'examples' / 'support' / 'graph.py'}:graph"
    redraft("run", target, "--thread", "t", "--input", '{"messages": "A-17 is broken"}')
    return redraft.json("calls", "t")


def test_calls_stand_under_their_steps_and_a_subagents_under_its_tool(redraft, refunded):
    _, *rows, _, total = redraft("calls", "t").splitlines()
    assert [re.match(r" *\w+( \w+)?", row)[0] for row in rows[:8]] == [
        "agent",
        "  model scripted",
        "tools",
        "  tool ask_clerk",
        "    clerk",
        "      model scripted",
        "    tools",
        "      tool find_order",
    ]
    first = refunded[0]
    assert rows[1].split()[2:6] == [first["id"][:8], "ran", f"{first['seconds']:.3f}", str(first["tokens"])]
    assert len(rows) == len(refunded) + len(redraft.json("steps", "t"))
    spent = sum(step["tokens"] for step in redraft.json("steps", "t") if not step["path"])
    assert total == f"Made: 14, for {spent} model tokens."


def test_one_call_is_shown_in_full(redraft, refunded):
    call = next(call for call in refunded if call["node"] == "clerk")
    assert f"- system: {CLERK}\n" in redraft("calls", "t", call["id"][:8])
    assert redraft.json("calls", "t", call["id"])["request"][1]["content"] == "Look up order A-17."
    assert "has no call 'ab'" in redraft.refused("calls", "t", "ab")


def test_effects_are_the_calls_that_may_write(redraft, refunded):
    assert [effect["name"] for effect in redraft.json("effects", "t")] == ["refund", "send_email"]
    assert 'in use  tool refund(order="A-17", amount=120)' in redraft("effects", "t")


def test_the_calls_of_a_failed_step_are_listed_and_their_text_stays_text(redraft):
    redraft.refused("run", f"{AGENTS}:stumbling", "--thread", "t")
    paid = redraft.json("calls", "t")[0]["id"]
    assert redraft("calls", "t").splitlines()[1] == "stumble"
    for arguments in (["calls", "t"], ["calls", "t", paid], ["effects", "t"]):
        assert "Paid \\x1b[2J5" in redraft(*arguments)


def test_a_thread_without_calls_says_so(redraft):
    redraft.start("straight")
    assert "No model, tool or task call" in redraft("calls", "t")
    assert "no recorded effect" in redraft("effects", "t")
    assert redraft.json("calls", "t") == redraft.json("effects", "t") == []
    assert "no thread 'other'" in redraft.refused("calls", "other")


def test_a_result_is_shown_though_its_class_is_not_loaded(redraft):
    redraft("run", f"{AGENTS}:settling", "--thread", "t")
    assert '"amount": 120' in redraft.process("calls", "t").stdout


def test_content_blocks_are_shown_as_text_and_each_tool_call_once(redraft):
    redraft("run", f"{AGENTS}:blocking", "--thread", "t")
    said = 'ai: [reasoning] I will \\x1b[2Jpay. {"type": "image", "url": "receipt.png"} pay({"amount": 5})'
    assert said in redraft("show", "t")


def test_a_call_that_timed_out_may_have_acted_and_a_declined_one_is_listed(redraft):
    redraft("run", f"{AGENTS}:wiring", "--thread", "t")
    effects = redraft("effects", "t")
    assert "failed  tool wire(amount=120)" in effects and "may have acted" in effects

    asked = redraft("correct", "t", "--replace", "120", "180", "--yes")
    assert "earlier error: the bank did not answer" in asked and "may have acted" in asked
    ending = redraft("resume", "t", "--answer", "keep")
    assert re.search(r"Declined calls.*\n  \w{8}  tool wire\(amount=180\)", ending)
    assert re.search(r"wire\(amount=180\) +\w{8} +declined", redraft("calls", "t"))


def test_a_write_that_was_taken_back_needs_no_undoing(redraft):
    redraft("run", f"{AGENTS}:learning", "--thread", "t")
    redraft("correct", "t", "--replace", "tea", "coffee", "--yes", "--allow", "remember")
    assert re.search(r"taken back +store put facts/Bo likes tea", redraft("effects", "t"))


def test_a_question_says_that_keeping_a_call_drops_the_correction_inside_it(redraft):
    redraft("run", f"{AGENTS}:buying", "--thread", "t")
    assert "so keep drops it" in redraft("correct", "t", "--replace", "120", "180", "--yes")
