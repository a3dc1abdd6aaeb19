"""Saying no: `redraft reject`, and the refusals that point to it."""

import pytest

from tests.support.commands import GRAPHS, converse, finish

MENU = "[l]eave: "


@pytest.mark.parametrize("graph", ["review", "questions", "nested", "nested_parallel", "failing"])
def test_a_rejected_run_ends_without_running_what_was_due(redraft, tmp_path, graph):
    (tmp_path / "calls.txt").touch()
    redraft.attempt("run", f"{GRAPHS}:{graph}", "--thread", "t")
    calls, values = redraft.calls(), redraft.values()
    (tmp_path / "mended").touch()
    assert "was rejected by bo" in redraft("reject", "t", "--by", "bo", "--reason", "not ours")
    state = redraft.json("show", "t")
    assert (state["status"], state["next"], state["interrupts"]) == ("idle", [], [])
    assert "nothing to resume" in redraft.refused("resume", "t")
    assert "nothing to reject" in redraft.refused("reject", "t")
    assert (redraft.calls(), state["values"]) == (calls, values)
    assert "rejection by bo: not ours" in redraft("audit", "t")
    assert "rejection by bo" in redraft("history", "t").splitlines()[1]


def test_a_rejection_is_of_the_state_that_was_shown(redraft):
    seen = redraft.start("review")["checkpoint_id"]
    head = redraft.json("edit", "t", "text=new")["checkpoint_id"]
    assert "has moved on" in redraft.refused("reject", "t", "--expect", seen)
    assert redraft.json("reject", "t", "--expect", head)["rejection"]["by"] == "ana"
    assert redraft.start("review")["next"] == ["publish"]


def test_the_prompt_rejects_after_asking(redraft):
    child = redraft.terminal("run", f"{GRAPHS}:review", "--thread", "t")
    converse(
        child, (MENU, "r"), ("what is due?", "n"), (MENU, "r"), ("what is due?", "y"), ("Reason", "rude")
    )
    assert "was rejected by ana" in finish(child)
    assert redraft.calls() == ["write"]
    assert [(entry["kind"], entry["reason"]) for entry in redraft.json("audit", "t")] == [
        ("rejection", "rude")
    ]


@pytest.mark.parametrize("answer", ["no", "false", "true"])
def test_an_answer_at_a_breakpoint_is_refused_with_both_ways_on(redraft, answer):
    head = redraft.start("review")["checkpoint_id"]
    refusal = redraft.refused("resume", "t", "--answer", answer)
    assert f"redraft resume t --expect {head}\n" in refusal and f"redraft reject t --expect {head}" in refusal
    assert (redraft.calls(), redraft.json("audit", "t")) == (["write"], [])


def test_new_input_waits_until_a_correction_is_finished_or_rejected(redraft):
    redraft.start("effect")
    redraft("edit", "t", 'notes=["by hand"]', "--by", "bo")
    redraft("correct", "t", "write", "text=new", "--yes")
    refusal = redraft.refused("run", f"{GRAPHS}:effect", "--thread", "t")
    assert "redraft resume t" in refusal and "redraft reject t" in refusal and "leaves behind" not in refusal
    for output in (redraft("reject", "t"), redraft("audit", "t")):
        left = output.partition("Left behind")[2]
        assert "edit by bo" in left and "by hand" in left
    assert "(left behind: edit by bo)" in redraft("history", "t")
    (left,) = redraft.json("audit", "t")[-1]["left_behind"]
    assert left["changes"]["notes"]["after"] == ["by hand"]
    assert redraft.calls() == ["write", "publish"]
    assert redraft.start("effect")["status"] == "idle"
