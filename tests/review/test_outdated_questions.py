"""An answer covers what the person saw."""

import pytest

from redraft.errors import ConflictError
from redraft.types import Command, interrupt
from tests.review.threads import CALLS, THREAD, asked, build, go_on, head, started
from tests.support.whole_savers import DictSaver


def pay(state):
    amount = state["amount"]
    answer = interrupt(f"Pay {amount}?")
    return {"final": f"{answer} to {amount}"}


def kinds(graph):
    return [(entry.kind, entry.by) for entry in graph.get_audit(THREAD)]


def inner(graph):
    return graph.get_state(THREAD, subgraphs=True).tasks[0].state.config


def paused(where="at the top", **options):
    """Return a graph that asks to pay 50, the question's id, and the config through which to edit."""
    nested = where == "in a subgraph"
    graph = started(build(("desk", build(pay).compile()) if nested else pay), {"amount": 50}, **options)
    return graph, graph.get_state(THREAD).interrupts[0].id, inner(graph) if nested else THREAD


@pytest.mark.parametrize("where", ["at the top", "in a subgraph"])
@pytest.mark.parametrize("how", ["edit_state", "update_state"])
@pytest.mark.parametrize(("editor", "answerer"), [("ana", "bo"), ("ana", None), (None, "bo")])
def test_an_answer_is_not_used_after_someone_elses_edit_changed_the_question(where, how, editor, answerer):
    graph, id, config = paused(where)
    if how == "edit_state":
        graph.edit_state(config, {"amount": 5000}, by=editor or "cy")
    else:
        graph.update_state(config, {"amount": 5000}, by=editor)

    (again,) = go_on(graph, {id: "yes"}, by=answerer)["__interrupt__"]

    assert (again.value, again.id == id) == ("Pay 5000?", False)
    assert "answer" not in [kind for kind, _ in kinds(graph)]
    with pytest.raises(ConflictError):
        go_on(graph, {id: "yes"}, by="bo")
    assert go_on(graph, {again.id: "no"}, by=answerer)["final"] == "no to 5000"


def test_this_holds_in_another_process(new_saver):
    _, id, _ = paused(checkpointer=new_saver())
    build(pay).compile(new_saver()).edit_state(THREAD, {"amount": 5000}, by="ana")
    assert asked(go_on(build(pay).compile(new_saver()), {id: "yes"}, by="bo")) == ["Pay 5000?"]
    assert go_on(build(pay).compile(new_saver()), "no", by="bo")["final"] == "no to 5000"


def test_this_holds_on_a_saver_that_keeps_whole_checkpoints():
    graph, id, _ = paused(checkpointer=DictSaver())
    graph.edit_state(THREAD, {"amount": 5000}, by="ana")
    assert asked(go_on(graph, {id: "yes"}, by="bo")) == ["Pay 5000?"]
    assert go_on(graph, "no", by="bo")["final"] == "no to 5000"


@pytest.mark.parametrize("by", ["ana", None])
def test_a_caller_who_edits_and_then_answers_is_not_asked_again(by):
    graph, id, _ = paused()
    graph.update_state(THREAD, {"amount": 40}, by=by)
    assert go_on(graph, {id: "yes"}, by=by)["final"] == "yes to 40"
    graph, id, _ = paused()
    assert graph.invoke(Command(resume="yes", update={"amount": 30}), THREAD, by=by)["final"] == "yes to 30"


def test_ones_own_edit_does_not_hide_someone_elses():
    graph, id, _ = paused()
    graph.edit_state(THREAD, {"amount": 5000}, by="ana")
    graph.edit_state(THREAD, {"note": "fine"}, by="bo")
    assert asked(go_on(graph, {id: "yes"}, by="bo")) == ["Pay 5000?"]


def test_an_expect_that_includes_the_edit_says_that_it_was_seen():
    graph, id, _ = paused()
    graph.edit_state(THREAD, {"amount": 60}, by="ana")
    assert go_on(graph, {id: "yes"}, by="bo", expect=head(graph))["final"] == "yes to 60"


def test_an_edit_that_leaves_the_question_as_it_was_needs_no_new_answer():
    graph, id, _ = paused()
    graph.edit_state(THREAD, {"note": "checked"}, by="ana")
    assert go_on(graph, {id: "yes"}, by="bo")["final"] == "yes to 50"
    assert kinds(graph) == [("edit", "ana"), ("answer", "bo")]


def test_an_update_beside_an_unused_answer_is_not_stored():
    graph, id, _ = paused()
    graph.edit_state(THREAD, {"amount": 5000}, by="ana")
    with pytest.warns(UserWarning, match="are not used"):
        result = graph.invoke(Command(resume={id: "yes"}, update={"note": "approved"}), THREAD, by="bo")
    assert (asked(result), result.get("note")) == (["Pay 5000?"], None)


@pytest.mark.parametrize("by", ["ana", None])
def test_a_question_that_is_asked_again_with_another_value_gets_a_new_id(by):
    graph, id, _ = paused()
    (again,) = graph.invoke(Command(update={"amount": 5000}), THREAD, by=by)["__interrupt__"]
    with pytest.warns(UserWarning, match="reaches no question"):
        assert go_on(graph, {id: "yes"})["__interrupt__"] == [again]


def test_a_question_keeps_its_id_while_the_state_is_unchanged():
    drafts = iter("abc")
    graph = started(build(("write", lambda state: {"note": interrupt(next(drafts))})))
    (first,) = graph.get_state(THREAD).interrupts
    assert go_on(graph)["__interrupt__"][0].id == first.id
    assert go_on(graph, {first.id: "yes"}, by="ana")["note"] == "yes"


def test_an_earlier_answer_of_the_node_does_not_cover_a_later_edit_by_someone_else():
    graph = started(build(("both", lambda state: pay(state) | {"note": interrupt("Mail?")})), {"amount": 50})
    go_on(graph, "yes", by="ana")
    graph.edit_state(THREAD, {"amount": 5000}, by="bo")
    assert asked(go_on(graph, "mail", by="bo")) == ["Pay 5000?"]
    result = go_on(graph, "no", by="ana")
    assert (result["final"], result["note"]) == ("no to 5000", "mail")


def test_a_retry_after_a_failure_asks_again_if_someone_else_changed_the_question():
    def failing(state):
        pay(state)
        raise ConnectionError

    graph = started(build(failing), {"amount": 50})
    with pytest.raises(ConnectionError):
        go_on(graph, "yes", by="ana")
    graph.edit_state(THREAD, {"amount": 5000}, by="bo")
    assert asked(go_on(graph)) == ["Pay 5000?"]


def test_having_an_outdated_question_asked_again_is_audited_and_releases_nothing():
    guarded = build(("mail", lambda state: CALLS.append("mail"))).compile(interrupt_before=["mail"])
    graph = started(build(pay, beside=[("desk", guarded)]), {"amount": 50})
    graph.edit_state(THREAD, {"amount": 60}, by="ana")
    assert asked(go_on(graph, by="bo", expect=head(graph))) == ["Pay 60?"]
    assert (kinds(graph), CALLS) == ([("edit", "ana"), ("ask_again", "bo")], ["pay"])


def test_a_reviewers_stored_answer_does_not_cover_their_own_later_edit():
    graph = started(
        build(("each", lambda s: {"log": [f"{n} {interrupt(n)}" for n in s["items"]]})), {"items": [1, 50]}
    )
    go_on(graph, "yes", by="ana")
    graph.edit_state(THREAD, {"items": [4000]}, by="ana")
    assert asked(go_on(graph, "no", by="ana")) == [4000]


def test_without_reviewers_a_stored_answer_covers_a_later_update_as_on_langgraph():
    graph = started(build(("both", lambda state: pay(state) | {"note": interrupt("Mail?")})), {"amount": 50})
    go_on(graph, "yes")
    assert graph.invoke(Command(resume="mail", update={"amount": 40}), THREAD)["final"] == "yes to 40"


@pytest.mark.parametrize("inside", [False, True])
def test_a_refusal_stops_the_run_though_someones_edit_took_the_question_away(inside):
    def check(state):
        return {"note": interrupt("Pay?") if state["amount"] > 100 else "small"}

    builder = build(check, ("send", lambda state: CALLS.append("send")))
    graph = started(build(("desk", builder.compile())) if inside else builder, {"amount": 500})
    graph.edit_state(THREAD, {"amount": 99}, by="bo")
    with pytest.warns(UserWarning, match="no longer asks"):
        go_on(graph, "no", by="ana")
    entry = graph.get_audit(THREAD)[-1]
    assert (CALLS, entry.kind, entry.by, entry.answers[0][1]) == (["check"], "ask_again", "ana", "no")
    go_on(graph, by="ana")
    assert CALLS == ["check", "send"]
