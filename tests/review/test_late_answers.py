"""Answers that find their question closed, or no question at all."""

import warnings

import pytest
from pydantic import ValidationError

from redraft.errors import ConflictError, InvalidUpdateError
from redraft.graph import END
from redraft.types import Command, interrupt
from tests.review.threads import CALLS, THREAD, asked, build, go_on, head, started, stored


def failing_once():
    failures = [ConnectionError()]

    def pay(state):
        answer = interrupt("Pay?")
        if failures:
            raise failures.pop()
        return {"final": f"{answer} to {state['amount']}"}

    return pay


def close(state):
    return {"note": interrupt("Close?")}


def draft(state):
    return {"draft": "Dear all"}


def acts(graph):
    return [
        (entry.kind, entry.by, [given for _, given in entry.answers]) for entry in graph.get_audit(THREAD)
    ]


def failed_after_yes(in_advance=False):
    graph = started(build(draft, failing_once()), {"amount": 80})
    id = graph.get_state(THREAD).interrupts[0].id
    if in_advance:
        graph.update_state(THREAD, {"amount": 80}, as_node="draft")
    with pytest.raises(ConnectionError):
        go_on(graph, "yes" if in_advance else {id: "yes"}, by="ana")
    return graph, id


def failed_beside_a_question():
    graph = started(build(failing_once(), beside=[close]), {"amount": 80})
    ids = {question.value: question.id for question in graph.get_state(THREAD).interrupts}
    with pytest.raises(ConnectionError):
        go_on(graph, {ids["Pay?"]: "yes"})
    return graph, ids


def test_a_retried_answer_does_not_go_to_the_question_of_another_node():
    graph, ids = failed_beside_a_question()
    before = stored(graph)
    with pytest.raises(RuntimeError, match=f"{ids['Close?']}.*must specify the interrupt id"):
        go_on(graph, "yes")
    assert stored(graph) == before

    assert asked(go_on(graph)) == ["Close?"]
    result = go_on(graph, "no")
    assert (result["final"], result["note"]) == ("yes to 80", "no")


def test_the_other_question_can_be_answered_by_id_while_the_node_is_retried():
    graph, ids = failed_beside_a_question()
    result = go_on(graph, {ids["Close?"]: "no"}, by="bo")
    assert (result["final"], result["note"]) == ("yes to 80", "no")


@pytest.mark.parametrize("form", ["bare", "by id", "after one in advance"])
def test_a_reviewer_who_answers_otherwise_does_not_set_the_earlier_answer_going(form):
    graph, id = failed_after_yes(in_advance=form == "after one in advance")
    before = stored(graph)
    command = Command(resume={id: "no"} if form == "by id" else "no", update={"amount": 500})
    with pytest.raises(ConflictError, match="someone has answered"):
        graph.invoke(command, THREAD, by="bo")
    assert stored(graph) == before


def test_another_answer_without_a_name_is_warned_of():
    graph, _ = failed_after_yes()
    with pytest.warns(UserWarning, match="goes on with an earlier answer"):
        assert go_on(graph, "no")["final"] == "yes to 80"


def test_the_same_answer_again_retries_the_node_and_is_audited():
    graph, _ = failed_after_yes()
    with warnings.catch_warnings(action="error"):
        assert go_on(graph, "yes", by="bo")["final"] == "yes to 80"
    assert acts(graph) == [("answer", "ana", ["yes"]), ("answer", "bo", [])]


def test_the_same_answer_again_by_id_retries_the_node_without_a_warning():
    graph, id = failed_after_yes()
    with warnings.catch_warnings(action="error"):
        assert go_on(graph, {id: "yes"}, by="bo")["final"] == "yes to 80"
    assert acts(graph) == [("answer", "ana", ["yes"]), ("answer", "bo", [])]


@pytest.mark.parametrize("again", ["yes", "no"])
@pytest.mark.parametrize("form", ["in one node", "in a subgraph"])
@pytest.mark.filterwarnings("ignore:.*goes on with an earlier answer")
def test_a_retry_does_not_answer_the_next_question_too(form, again):
    pay = failing_once()
    both = build(pay, close).compile() if form == "in a subgraph" else lambda s: pay(s) | close(s)
    graph = started(build(("both", both)), {"amount": 80})
    with pytest.raises(ConnectionError):
        go_on(graph, "yes")
    assert asked(go_on(graph, again)) == ["Close?"]
    assert acts(graph) == [("answer", None, ["yes"])]


def test_a_reviewers_retry_does_not_answer_a_later_node_that_failed_before_it_asked():
    failures = [ConnectionError()]

    def confirm(state):
        if failures:
            raise failures.pop()
        return {"final": interrupt("Sure?")}

    graph = started(build(close, confirm))
    with pytest.raises(ConnectionError):
        go_on(graph, "yes", by="ana")
    with pytest.warns(UserWarning, match="goes on without it"):
        assert asked(go_on(graph, "yes", by="ana")) == ["Sure?"]


@pytest.mark.parametrize("amount", [80, 50])
def test_the_calls_that_the_refusal_names_ask_again(amount):
    graph, _ = failed_after_yes()
    if amount != 80:
        graph.edit_state(THREAD, {"amount": amount}, by="bo")
    with pytest.raises(ConflictError, match=r'update_state\(config, None, "__copy__"\)'):
        go_on(graph, "no", by="bo")
    graph.update_state(THREAD, None, "__copy__")
    assert asked(go_on(graph)) == ["Pay?"]
    assert go_on(graph, "no", by="bo")["final"] == f"no to {amount}"


@pytest.mark.parametrize("inside", [False, True])
def test_a_reviewers_late_answer_by_id_does_not_release_a_breakpoint(inside):
    if inside:
        graph = started(build(close, ("inner", build(draft).compile(interrupt_before=["draft"]))))
    else:
        graph = started(build(close, draft), interrupt_before=["draft"])
    id = graph.get_state(THREAD).interrupts[0].id
    go_on(graph, {id: "yes"}, by="ana")
    before = stored(graph)
    with pytest.raises(ConflictError, match=f"no open question with the id '{id}'"):
        go_on(graph, {id: "no"}, by="bo")
    assert stored(graph) == before
    assert "draft" not in CALLS


def one_of_two_answered():
    graph = started(build(close, beside=[("pay", lambda state: {"final": interrupt("Pay?")})]))
    ids = {question.value: question.id for question in graph.get_state(THREAD).interrupts}
    go_on(graph, {ids["Pay?"]: "yes"}, by="ana")
    return graph, ids


def test_a_changed_answer_among_new_ones_is_refused_and_a_repeated_one_passes():
    graph, ids = one_of_two_answered()
    with pytest.raises(ConflictError, match="someone has answered"):
        go_on(graph, {ids["Pay?"]: "no", ids["Close?"]: "ok"}, by="bo")
    with warnings.catch_warnings(action="error"):
        result = go_on(graph, {ids["Pay?"]: "yes", ids["Close?"]: "ok"}, by="bo")
    assert (result["final"], result["note"]) == ("yes", "ok")


def test_a_reviewer_is_warned_of_an_unknown_id_among_open_ones():
    graph, ids = one_of_two_answered()
    with pytest.warns(UserWarning, match=f"none with the id '{'0' * 32}'"):
        assert go_on(graph, {"0" * 32: "no", ids["Close?"]: "ok"}, by="bo")["note"] == "ok"


@pytest.mark.parametrize("is_known", [False, True])
def test_an_answer_that_moves_nothing_is_no_approval(is_known):
    graph, ids = one_of_two_answered()
    with pytest.warns(UserWarning, match="reaches no question"):
        assert asked(go_on(graph, {ids["Pay?"] if is_known else "0" * 32: "yes"}, by="bo")) == ["Close?"]
    assert acts(graph) == [("answer", "ana", ["yes"])]


def test_a_late_answer_with_expect_is_refused_though_its_node_has_finished():
    def broken(state):
        raise ConnectionError

    graph = started(build(close, beside=[("mail", broken)]), interrupt_before=["close"])
    one_at_a_time = {**THREAD, "max_concurrency": 1}
    for input in (None, Command(resume="yes")):
        with pytest.raises(ConnectionError):
            graph.invoke(input, one_at_a_time)
    assert graph.get_state(THREAD).values["note"] == "yes"
    with pytest.raises(ConflictError, match="someone has answered"):
        go_on(graph, "no", expect=head(graph))


def test_an_answer_at_a_breakpoint_is_audited_as_an_approval_and_warned_of():
    graph = started(build(draft), interrupt_before=["draft"])
    with pytest.warns(UserWarning, match="went on whatever the answer said"):
        go_on(graph, "no", by="bo", expect=head(graph))
    assert (CALLS, acts(graph)) == (["draft"], [("answer", "bo", [])])


def test_a_program_without_reviewers_may_pass_a_breakpoint_with_any_answer():
    graph = started(build(draft), interrupt_before=["draft"])
    with warnings.catch_warnings(action="error"):
        go_on(graph, True)
    assert (CALLS, acts(graph)) == (["draft"], [])


def test_an_answer_in_advance_is_audited_when_it_is_given_and_when_it_is_taken():
    graph = started(build(close), interrupt_before=["close"])
    with warnings.catch_warnings(action="error"):
        assert go_on(graph, "yes", by="bo")["note"] == "yes"
    assert acts(graph) == [("answer", "bo", []), ("answer", "bo", ["yes"])]


@pytest.mark.parametrize("inside", [False, True])
def test_an_answer_in_advance_that_misses_its_schema_leaves_the_question_open(inside):
    def price(state):
        return {"amount": interrupt("How much?", response_schema=int)}

    graph = started(build(("price", build(price).compile() if inside else price)), interrupt_before=["price"])
    with pytest.raises(ValidationError):
        go_on(graph, "plenty", by="bo")
    assert [question.value for question in graph.get_state(THREAD).interrupts] == ["How much?"]
    assert go_on(graph, 3, by="bo")["amount"] == 3


def test_an_answer_at_a_subgraphs_breakpoint_reaches_only_its_next_step():
    def paused(*nodes):
        return started(build(("inner", build(*nodes).compile(interrupt_before=[nodes[0].__name__]))))

    assert go_on(paused(close, draft), "yes", by="bo")["note"] == "yes"
    with pytest.warns(UserWarning, match="went on whatever the answer said"):
        assert asked(go_on(paused(draft, close), "yes", by="bo")) == ["Close?"]


@pytest.mark.parametrize("by", [None, "bo"])
@pytest.mark.filterwarnings("ignore:.*reaches no question")
def test_a_late_answer_does_not_approve_what_was_corrected_in_a_subgraph(by):
    def pay(state):
        return {"final": interrupt(f"Pay {state['amount']}?")}

    graph = started(build(("inner", build(("price", lambda state: {"amount": 80}), pay).compile())))
    graph.correct_step(THREAD, "inner|price", {"amount": 8000}, by="ana")
    assert asked(go_on(graph, "yes", by=by)) == ["Pay 8000?"]


def test_an_update_as_the_end_says_that_it_takes_no_values():
    graph = started(build(close))
    with pytest.raises(InvalidUpdateError, match="takes None for its values"):
        graph.update_state(THREAD, {"amount": 1}, as_node=END)
