"""What the command line, the server and the inbox read of a thread."""

import pytest

from redraft.errors import InvalidEditError
from redraft.graph import START, StateGraph
from redraft.review import Editable, Step
from redraft.review.thread import Outcome, ThreadView, question_kind, role_of, step_name
from redraft.types import Send
from tests.review.threads import THREAD, State, build, go_on, started


def research(state):
    return {"research": state["topic"]}


def illustrate(state):
    return {"picture": "a boat"}


def finish(state):
    return {"final": state["research"]}


def names(steps):
    return [step_name(step) for step in steps]


def test_paused_subgraphs_are_named_and_bound_by_the_rules_around_them():
    policy = {"note": Editable(), "amount": Editable(roles={"finance", "boss"})}
    innermost = build(research, finish).compile(interrupt_before=["finish"])
    outer = StateGraph(State).add_node("worker", build(("desk", innermost)).compile())
    outer.add_conditional_edges(START, lambda state: [Send("worker", {"topic": t}) for t in "ab"])
    view = ThreadView(started(outer, editable=policy), "t")
    assert [each.name for each in view.graphs] == [
        "",
        "worker#1",
        "worker#1|desk",
        "worker#2",
        "worker#2|desk",
    ]
    assert view.due == [("worker", "desk", "finish")]
    last = view.graphs[-1]
    assert (last.path, last.values["research"]) == (("worker", "desk"), "b")
    assert last.fields.editable(()) == ["note"]
    assert last.fields.editable(["boss"]) == ["amount", "note"]
    assert last.fields.missing_roles("amount", ()) == ["boss", "finance"]
    assert view.fields_at(view.steps[0]).editable(()) == ["note"]


def test_a_thread_is_read_without_its_graph():
    graph = started(build(research, finish), interrupt_before=["finish"])
    view = ThreadView(None, "t", saver=graph.checkpointer)
    assert (view.values["research"], view.state.next) == ("tides", ("finish",))
    assert view.steps == graph.get_steps(THREAD)
    assert [each.id for each in view.history()] == [
        state.config["configurable"]["checkpoint_id"] for state in graph.get_state_history(THREAD)
    ]
    assert view.graphs[0].fields.editable(()) == []


def test_a_view_stays_at_its_checkpoint():
    graph = started(build(research, finish), interrupt_before=["finish"])
    view = ThreadView(graph, "t")
    head = view.head
    go_on(graph)
    assert "final" not in view.values and "final" not in ThreadView(graph, "t").at(head).values
    assert (ThreadView(graph, "other").head, view.at("unknown").head) == ("", "")


def test_a_step_is_found_as_a_correction_finds_it():
    graph = started(build(research, finish))
    graph.invoke({"topic": "waves"}, THREAD, interrupt_before=["finish"])
    view = ThreadView(graph, "t")
    assert view.find_step("research") == view.steps[2]
    assert view.runs_since(view.find_step(view.steps[1].id[:8])) == 1
    with pytest.raises(InvalidEditError, match="only in an earlier run"):
        view.find_step("finish")


@pytest.mark.parametrize(("later_runs", "ran"), [("drop", ["finish"]), ("replay", ["finish", "finish"])])
def test_an_outcome_lasts_until_new_input(later_runs, ran):
    graph = started(build(research, illustrate, finish))
    graph.invoke({"topic": "waves"}, THREAD)
    old = ThreadView(graph, "t")
    assert old.outcome is None
    graph.correct_step(THREAD, old.steps[0], {"research": "moons"}, by="ana", later_runs=later_runs)
    go_on(graph)
    view = ThreadView(graph, "t")
    assert (view.outcome.before, view.outcome.correction.by) == (old.head, "ana")
    assert names(view.outcome.ran) == ran and "illustrate" in names(view.outcome.reused)
    assert [version.id for version in view.versions] == [old.head, view.head]
    graph.invoke({"topic": "winds"}, THREAD)
    assert ThreadView(graph, "t").outcome is None


def test_a_rejection_stands_through_edits_until_the_next_run():
    graph = started(build(research, finish), interrupt_before=["finish"])
    graph.reject(THREAD, by="ana")
    graph.edit_state(THREAD, {"note": "closed"}, by="bo")
    assert ThreadView(graph, "t").rejection.by == "ana"
    graph.invoke({"topic": "waves"}, THREAD)
    go_on(graph)
    graph.edit_state(THREAD, {"note": "done"}, by="bo")
    assert ThreadView(graph, "t").rejection is None


def test_savings_count_a_step_inside_another_once():
    def step(path, origin, tokens):
        return Step("", "node", path, {}, origin, tokens=tokens)

    whole = [step(("a",), "reused", 1), step(("a",), "reused", 2), step((), "reused", 3)]
    part = [step(("b",), "reused", 10), step(("b",), "ran", 200), step((), "ran", 200)]
    assert Outcome(None, "", [*whole, *part, step((), "corrected", 500)]).tokens_saved == 13


def test_messages_and_questions_are_known_by_their_shape():
    assert role_of({"role": "user", "content": "Hi"}) == "user"
    assert role_of({"type": "ai", "content": [], "response_metadata": {}, "usage_metadata": None}) == "ai"
    assert role_of({"role": "user", "content": "Hi", "amount": 5000}) is None
    values = [{"kind": "effect"}, [{"action_request": {}}], {"kind": ["effect"]}, [], "effect"]
    assert [*map(question_kind, values)] == ["effect", "older_tool_calls", *["general"] * 3]
