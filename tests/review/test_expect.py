"""An answer that names the head its author saw is refused once someone else has changed the thread."""

import pytest
from pydantic import ValidationError

from redraft.errors import ConflictError
from redraft.types import Command, interrupt
from tests.review.threads import THREAD, asked, build, go_on, head, started


def pay(state):
    return {"final": f"Paid {interrupt('Pay?', response_schema=bool) and state['amount']}"}


def ask_twice(state):
    return {"note": f"{interrupt('First?')} {interrupt('Second?')}"}


def ask(state):
    return {"note": interrupt("First?")}


def inner(graph):
    return graph.get_state(THREAD, subgraphs=True).tasks[0].state.config


def answer(graph, **who):
    go_on(graph, True, **who)


def update_by_command(graph, **who):
    graph.invoke(Command(update={"amount": 900}), THREAD, **who)


def update_inside(graph, **who):
    graph.update_state(inner(graph), {"amount": 900}, **who)


CHANGES = {
    "update": (pay, update_by_command),
    "update of a subgraph": (("desk", build(pay).compile()), update_inside),
    "second question": (ask_twice, answer),
    "next pause of a subgraph": (("desk", build(ask, pay).compile()), answer),
}


@pytest.mark.parametrize("sign", ["expect", "by", "editable"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_late_answer_is_refused_and_one_for_the_new_head_is_taken(change, sign):
    node, act = CHANGES[change]
    graph = started(build(node), {"amount": 9}, editable=["amount"] if sign == "editable" else None)
    seen = head(graph)
    act(graph, **{"expect": {"expect": seen}, "by": {"by": "bo"}, "editable": {}}[sign])
    state = graph.get_state(THREAD, subgraphs=True)

    with pytest.raises(ConflictError, match="moved on"):
        go_on(graph, True, by="ana", expect=seen)

    assert graph.get_state(THREAD, subgraphs=True) == state
    assert "__interrupt__" not in go_on(graph, True, by="ana", expect=head(graph))


@pytest.mark.parametrize("change", CHANGES)
def test_a_program_without_reviewers_gets_no_checkpoint_for_their_sake(change):
    node, act = CHANGES[change]
    graph = started(build(node), {"amount": 9})
    seen = head(graph)
    act(graph)
    assert head(graph) == seen


@pytest.mark.parametrize("update", [None, {"amount": 900}])
def test_a_refused_answer_leaves_the_head(update):
    graph = started(build(pay), {"amount": 9})
    seen = head(graph)
    with pytest.raises(ValidationError):
        graph.invoke(Command(resume="maybe", update=update), THREAD, by="ana", expect=seen)
    assert go_on(graph, True, by="ana", expect=seen)["final"] == "Paid 9"


def test_a_late_answer_does_not_go_to_the_question_after_one_whose_node_then_failed():
    failures = [ConnectionError()]

    def flaky(state):
        first = interrupt("First?")
        if failures:
            raise failures.pop()
        return {"note": f"{first} {interrupt('Second?')}"}

    graph = started(build(flaky))
    seen = head(graph)
    with pytest.raises(ConnectionError):
        go_on(graph, "yes", by="bo", expect=seen)
    with pytest.raises(ConflictError, match="someone has answered"):
        go_on(graph, "late", by="ana", expect=seen)
    assert asked(go_on(graph)) == ["Second?"]


def test_an_answer_at_a_later_breakpoint_of_a_subgraph_waits_for_its_question():
    desk = build(ask, pay).compile(interrupt_before=["pay"])
    graph = started(build(("desk", desk)), {"amount": 9})
    go_on(graph, "one")
    assert go_on(graph, True)["final"] == "Paid 9"


def test_the_config_of_an_edited_subgraph_goes_on_without_a_fork():
    graph = started(build(("desk", build(ask, ("check", ask), pay).compile())), {"amount": 9})
    go_on(graph, "one", by="bo")
    go_on(graph, "two", by="bo")
    edited = graph.edit_state(inner(graph), {"amount": 5}, by="ana")

    assert graph.invoke(Command(resume=True), edited, by="ana")["final"] == "Paid 5"
    assert "fork" not in [state.metadata["source"] for state in graph.get_state_history(THREAD)]


def test_an_answer_that_reaches_no_question_is_warned_of():
    graph = started(build(ask))
    with pytest.warns(UserWarning, match="no open question with the id 'a{32}'"):
        assert asked(go_on(graph, {"a" * 32: "yes"})) == ["First?"]
    go_on(graph, "yes")
    with pytest.warns(UserWarning, match="has ended its run"):
        assert go_on(graph, "late")["note"] == "yes"
