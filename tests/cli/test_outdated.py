"""An approval means what the person saw, also after an edit."""

import pytest

from redraft.checkpoint.sqlite import SqliteSaver
from redraft.types import Command
from tests.cli.graphs import paying
from tests.support.commands import converse, finish

MENU = "[l]eave: "
FIFTY = ("--input", '{"count": 50}')


@pytest.mark.parametrize(
    ("graph", "inside"), [("paying", []), ("paying_inside", ["--subgraph", "outer|inner"])]
)
def test_a_question_from_before_an_edit_is_marked_everywhere_and_takes_no_answer(
    redraft, tmp_path, graph, inside
):
    (question,) = redraft.start(graph, *FIFTY)["interrupts"]
    assert not question["outdated"] and "outdated" not in redraft("threads")
    saved = redraft("edit", "t", "count=5000", "--by", "bo", "--reason", "a typo", *inside)

    shown = redraft("show", "t")
    assert "has an outdated question" in shown and "asks:" not in shown
    assert "edit by bo: a typo" in shown and "-50\n" in shown and "+5000\n" in shown
    assert redraft("history", "t", "--limit", "1").endswith("edit by bo\n")
    assert "(outdated) Pay 50?" in redraft("threads")
    for report in (redraft.json("show", "t"), *redraft.json("threads")):
        (marked,) = report["interrupts"]
        assert marked["outdated"] and [edit["by"] for edit in marked["edits"]] == ["bo"]
    for answer in (["--answer", "true"], ["--answer-to", question["id"], "true"], []):
        refusal = redraft.refused("resume", "t", *answer)
        assert "edit by bo of count" in refusal and "--ask-again" in refusal
    assert [entry["kind"] for entry in redraft.json("audit", "t")] == ["edit"]

    assert "asks: Pay 5000?" in redraft(*redraft.printed(saved))
    assert not (tmp_path / "calls.txt").exists()
    assert "asked again by ana" in redraft("audit", "t") and "asked again by ana" in redraft("history", "t")
    assert "no open question" in redraft.refused("resume", "t", "--answer-to", question["id"], "true")
    redraft("resume", "t", "--answer", "true")
    assert redraft.calls() == ["paid-5000"]


def test_a_node_that_no_longer_asks_goes_on_only_when_asked_again(redraft, tmp_path):
    redraft.start("paying", *FIFTY)
    redraft("edit", "t", "count=5")
    redraft("show", "t")
    assert not (tmp_path / "calls.txt").exists()
    assert redraft.json("resume", "t", "--ask-again")["status"] == "idle"
    assert redraft.calls() == ["paid-5"]


def test_asking_again_is_no_way_past_a_breakpoint(redraft):
    redraft.start("review")
    redraft("edit", "t", "text=new")
    assert "no outdated question" in redraft.refused("resume", "t", "--ask-again")
    assert redraft.calls() == ["write"]


def test_the_prompt_does_not_pay_what_another_reviewer_saved_meanwhile(redraft, tmp_path):
    redraft.start("paying", *FIFTY)
    child = redraft.terminal("resume", "t")
    assert "asks: Pay 50?" in converse(child, (MENU, "a"))
    child.expect_exact("Answer")
    redraft("edit", "t", "count=5000", "--by", "bo")
    child.sendline("true")
    shown = converse(child, (MENU, "a"), (MENU, "u"))
    assert "Outdated question" in shown and "edit by bo" in shown and "[a]" not in shown
    assert "Type one of: update," in shown and "invoke(" not in shown
    assert "asks: Pay 5000?" in converse(child, (MENU, "a"))
    assert not (tmp_path / "calls.txt").exists()
    converse(child, ("Answer", "true"))
    finish(child)
    assert redraft.calls() == ["paid-5000"]


def test_the_prompt_shows_a_question_that_a_program_has_changed_meanwhile(redraft):
    redraft.start("paying", *FIFTY)
    child = redraft.terminal("resume", "t")
    converse(child, (MENU, "r"))
    child.expect_exact("what is due?")
    with SqliteSaver.from_conn_string("redraft.db") as saver:
        graph = paying.copy({"checkpointer": saver})
        graph.invoke(Command(update={"count": 5000}), {"configurable": {"thread_id": "t"}})
    child.sendline("n")
    assert "asks: Pay 5000?" in converse(child, (MENU, "l"))
    finish(child)


@pytest.mark.parametrize(
    ("graph", "inside", "node"),
    [("handing", [], "pay"), ("handing_inside", ["--subgraph", "inner"], "inner|pay")],
)
def test_an_argument_that_no_edit_reaches_is_shown_as_handed_over(redraft, graph, inside, node):
    redraft.start(graph, *FIFTY)
    for output in (redraft("edit", "t", "count=5", *inside), redraft("show", "t")):
        assert f'Already handed over, so no edit reaches it:\n  to {node}: {{"count": 50}}' in output
    assert redraft.json("show", "t")["handed_over"] == [{"node": node, "arg": {"count": 50}}]
    assert redraft.json("resume", "t")["handed_over"] == []
    assert redraft.calls() == ["paid-50"]


def test_an_edit_reaches_a_routers_send_with_the_runs_context(redraft):
    context = ("--context", '{"rate": 3}')
    assert redraft.start("converting", *context)["handed_over"] == []
    assert "was run with --context" in redraft.refused("edit", "t", "count=30")
    redraft("edit", "t", "count=30", *context)
    redraft("resume", "t", *context)
    assert redraft.calls() == ["write", "paid-90"]


@pytest.mark.parametrize(("graph", "inside"), [("review", []), ("nested", ["--subgraph", "inner"])])
def test_a_corrections_own_question_is_outdated_by_an_edit_too(redraft, graph, inside):
    redraft.start(graph)
    redraft("edit", "t", "text=by hand", *inside)
    redraft("resume", "t")
    (question,) = redraft.json("correct", "t", "write", "text=corrected", "--yes")["interrupts"]
    assert question["value"]["current"] == "corrected"
    redraft("edit", "t", "text=edited since", "--by", "bo", *inside)
    assert "outdated" in redraft.refused("resume", "t", "--answer", "discard")
    (question,) = redraft.json("resume", "t", "--ask-again")["interrupts"]
    assert (question["value"]["current"], question["outdated"]) == ("edited since", False)
    assert redraft.json("resume", "t", "--answer", "discard")["status"] == "interrupted"
    assert redraft.json("resume", "t")["values"]["notes"] == ["edited since"]
