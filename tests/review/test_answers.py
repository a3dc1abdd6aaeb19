"""The answer table: answers that are taken, repeated, late, early, or of the wrong shape."""

import warnings

import pytest
from pydantic import BaseModel, ValidationError, field_validator

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import ConflictError, EditDeniedError, InvalidAnswerError, InvalidUpdateError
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
        go_on(graph, "yes") if in_advance else go_on(graph, {id: "yes"}, by="ana")
    return graph, id


def failed_beside_a_question():
    graph = started(build(failing_once(), beside=[close]), {"amount": 80})
    ids = {question.value: question.id for question in graph.get_state(THREAD).interrupts}
    with pytest.raises(ConnectionError):
        go_on(graph, {ids["Pay?"]: "yes"})
    return graph, ids


def test_a_retried_answer_does_not_go_to_the_question_of_another_node():
    graph, _ = failed_beside_a_question()
    assert asked(go_on(graph, "yes")) == ["Close?"]
    assert acts(graph) == [("answer", None, ["yes"])]

    result = go_on(graph, "no")
    assert (result["final"], result["note"]) == ("yes to 80", "no")


def test_a_bare_answer_is_refused_while_several_questions_are_open():
    graph = started(build(failing_once(), beside=[close]), {"amount": 80})
    before = stored(graph)
    with pytest.raises(RuntimeError, match="must specify the interrupt id"):
        graph.invoke(Command(resume="yes", update={"amount": 1}), THREAD)
    assert stored(graph) == before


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


def test_another_answer_without_a_name_is_warned_of_and_does_nothing():
    graph, _ = failed_after_yes()
    before = stored(graph)
    with pytest.warns(UserWarning, match="someone has answered it otherwise"):
        assert "final" not in graph.invoke(Command(resume="no", update={"amount": 1}), THREAD)
    assert stored(graph) == before


@pytest.mark.parametrize("by", [None, "bo"])
@pytest.mark.parametrize("by_id", [False, True])
def test_the_same_answer_again_retries_the_node_without_its_update(by_id, by):
    graph, id = failed_after_yes()
    command = Command(resume={id: "yes"} if by_id else "yes", update={"amount": 500})
    with warnings.catch_warnings(action="error"):
        assert graph.invoke(command, THREAD, by=by)["final"] == "yes to 80"
    assert acts(graph) == [("answer", "ana", ["yes"])]


@pytest.mark.parametrize("form", ["in one node", "in a subgraph"])
def test_a_retry_does_not_answer_the_next_question_too(form):
    pay = failing_once()
    both = build(pay, close).compile() if form == "in a subgraph" else lambda s: pay(s) | close(s)
    graph = started(build(("both", both)), {"amount": 80})
    with pytest.raises(ConnectionError):
        go_on(graph, "yes")
    assert asked(go_on(graph, "yes")) == ["Close?"]
    assert acts(graph) == [("answer", None, ["yes"])]


@pytest.mark.parametrize("by", [None, "ana"])
def test_a_retry_does_not_answer_a_later_node_that_failed_before_it_asked(by):
    failures = [ConnectionError()]

    def confirm(state):
        if failures:
            raise failures.pop()
        return {"final": interrupt("Sure?")}

    graph = started(build(close, confirm))
    with pytest.raises(ConnectionError):
        graph.invoke(Command(resume="yes", update={"log": ["once"]}), THREAD, by=by)
    result = graph.invoke(Command(resume="yes", update={"log": ["once"]}), THREAD, by=by)
    assert (asked(result), result["log"]) == (["Sure?"], ["once"])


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


def answered_before_a_breakpoint(where, saver):
    stop = {"interrupt_before": ["draft"]}
    if where == "in a subgraph":
        graph = started(build(close, ("inner", build(draft).compile(**stop))), checkpointer=saver)
    elif where == "after the node":
        graph = started(build(close, draft), interrupt_after=["close"], checkpointer=saver)
    else:
        graph = started(build(close, draft), checkpointer=saver, **(stop if where == "compiled" else {}))
    id = graph.get_state(THREAD).interrupts[0].id
    go_on(graph, {id: "yes"}, by="ana", **(stop if where == "of the call" else {}))
    return graph, id


BREAKPOINTS = ["compiled", "of the call", "after the node", "in a subgraph"]


@pytest.mark.parametrize("where", BREAKPOINTS)
def test_no_late_answer_releases_a_breakpoint(where, saver):
    graph, id = answered_before_a_breakpoint(where, saver)
    before, update = stored(graph), {"amount": 1}
    for by in (None, "bo"):
        with warnings.catch_warnings(action="error"):
            graph.invoke(Command(resume={id: "yes"}, update=update), THREAD, by=by)
    for late in ({id: "no"}, {"0" * 32: "yes"}):
        with pytest.warns(UserWarning, match="reaches no question"):
            graph.invoke(Command(resume=late, update=update), THREAD)
        with pytest.raises(ConflictError, match="no open question"):
            graph.invoke(Command(resume=late, update=update), THREAD, by="bo")
    for bare, who in (
        ("no", {"by": "bo"}),
        ("yes", {"expect": head(graph)}),
        (False, {}),
        ({}, {"by": "bo"}),
    ):
        with pytest.raises(ConflictError, match=r"invoke\(None, config\).*reject"):
            graph.invoke(Command(resume=bare, update=update), THREAD, **who)
    assert stored(graph) == before
    assert "draft" not in CALLS

    go_on(graph, by="cy")
    assert CALLS[-1] == "draft"
    assert acts(graph) == [("answer", "ana", ["yes"]), ("answer", "cy", [])]


def test_a_resent_answer_streams_the_thread_as_it_stands():
    graph = started(build(close, ("again", close)))
    command = Command(resume={graph.get_state(THREAD).interrupts[0].id: "yes"})
    graph.invoke(command, THREAD)
    CALLS.clear()
    assert list(graph.stream(command, THREAD)) == [{"__interrupt__": graph.get_state(THREAD).interrupts}]
    assert CALLS == []


def test_a_resent_answer_does_not_retry_a_guarded_node_that_was_edited_since_it_failed():
    paid = []

    def pay(state):
        paid.append(state["amount"])
        raise ConnectionError

    graph = started(build(close, pay), {"amount": 50}, interrupt_before=["pay"])
    command = Command(resume={graph.get_state(THREAD).interrupts[0].id: "yes"})
    graph.invoke(command, THREAD)
    with pytest.raises(ConnectionError):
        go_on(graph, by="ana")
    graph.edit_state(THREAD, {"amount": 5000}, by="bo")
    graph.invoke(command, THREAD)
    assert paid == [50]


def test_a_reviewers_answer_does_not_release_the_breakpoint_of_a_sibling():
    graph = started(build(close, beside=[("inner", build(draft).compile(interrupt_before=["draft"]))]))
    go_on(graph, "yes", by="ana")
    assert (CALLS, graph.get_state(THREAD).next) == (["close"], ("inner",))
    go_on(graph, by="bo")
    assert CALLS == ["close", "draft"]
    assert acts(graph) == [("answer", "ana", ["yes"]), ("answer", "bo", [])]


def test_only_the_release_of_a_breakpoint_is_audited_as_an_approval():
    graph = started(build(failing_once()), {"amount": 80})
    go_on(graph, by="bo")
    with pytest.raises(ConnectionError):
        go_on(graph, "yes", by="ana")
    go_on(graph, by="bo")
    assert acts(graph) == [("answer", "ana", ["yes"])]


def test_a_subgraphs_question_can_be_answered_beside_a_sibling_that_failed():
    failures = [ConnectionError()]

    def mail(state):
        if failures:
            raise failures.pop()

    graph = build(("inner", build(close, beside=[mail]).compile())).compile(InMemorySaver())
    with pytest.raises(ConnectionError):
        graph.invoke({}, {**THREAD, "max_concurrency": 1})
    (question,) = graph.get_state(THREAD).interrupts
    assert go_on(graph, {question.id: "yes"}, by="ana")["note"] == "yes"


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


def test_answers_by_id_are_judged_singly():
    graph, ids = one_of_two_answered()
    answers, before = {"0" * 32: "no", ids["Close?"]: "ok"}, stored(graph)
    with pytest.raises(ConflictError, match=f"no open question with the id '{'0' * 32}'"):
        go_on(graph, answers, by="bo")
    assert stored(graph) == before
    with pytest.warns(UserWarning, match="reaches no question"):
        assert go_on(graph, answers)["note"] == "ok"


def test_a_repeated_answer_beside_an_open_question_changes_nothing():
    graph, ids = one_of_two_answered()
    before = stored(graph)
    with warnings.catch_warnings(action="error"):
        assert asked(go_on(graph, {ids["Pay?"]: "yes"}, by="bo")) == ["Close?"]
    assert stored(graph) == before


def test_a_late_answer_with_expect_is_refused_though_its_node_has_finished():
    def broken(state):
        raise ConnectionError

    graph = started(build(close, beside=[("mail", broken)]), interrupt_before=["close"])
    one_at_a_time = {**THREAD, "max_concurrency": 1}
    for input in (None, Command(resume="yes")):
        with pytest.raises(ConnectionError):
            graph.invoke(input, one_at_a_time)
    assert graph.get_state(THREAD).values["note"] == "yes"
    with pytest.raises(ConflictError, match="no open question"):
        go_on(graph, "no", expect=head(graph))


def test_an_unused_answer_at_a_breakpoint_is_warned_of_where_the_graph_has_reviewers():
    graph = started(build(draft), interrupt_before=["draft"], editable=["draft"])
    with pytest.warns(UserWarning, match="went on whatever the answer said"):
        go_on(graph, "no")
    assert (CALLS, acts(graph)) == (["draft"], [])


def test_a_program_without_reviewers_may_pass_a_breakpoint_with_any_answer():
    graph = started(build(draft), interrupt_before=["draft"])
    with warnings.catch_warnings(action="error"):
        go_on(graph, True)
    assert (CALLS, acts(graph)) == (["draft"], [])


def test_an_answer_in_advance_is_audited_when_it_is_taken():
    graph = started(build(close), interrupt_before=["close"])
    with warnings.catch_warnings(action="error"):
        assert go_on(graph, "yes")["note"] == "yes"
    assert acts(graph) == [("answer", None, ["yes"])]


@pytest.mark.parametrize("inside", [False, True])
def test_an_answer_in_advance_that_misses_its_schema_leaves_the_question_open(inside):
    def price(state):
        return {"amount": interrupt("How much?", response_schema=int)}

    graph = started(build(("price", build(price).compile() if inside else price)), interrupt_before=["price"])
    with pytest.raises(ValidationError):
        go_on(graph, "plenty")
    assert [question.value for question in graph.get_state(THREAD).interrupts] == ["How much?"]
    assert go_on(graph, 3, by="bo")["amount"] == 3


def test_an_answer_at_a_subgraphs_breakpoint_reaches_only_its_next_step():
    def paused(*nodes):
        inner = build(*nodes).compile(interrupt_before=[nodes[0].__name__])
        return started(build(("inner", inner)), editable=["draft"])

    assert go_on(paused(close, draft), "yes")["note"] == "yes"
    with pytest.warns(UserWarning, match="went on whatever the answer said"):
        assert asked(go_on(paused(draft, close), "yes")) == ["Close?"]


def test_a_late_answer_does_not_approve_what_was_corrected_in_a_subgraph():
    def pay(state):
        return {"final": interrupt(f"Pay {state['amount']}?")}

    graph = started(build(("inner", build(("price", lambda state: {"amount": 80}), pay).compile())))
    graph.correct_step(THREAD, "inner|price", {"amount": 8000}, by="ana")
    assert asked(go_on(graph, "yes")) == ["Pay 8000?"]


def test_an_update_as_the_end_says_that_it_takes_no_values():
    graph = started(build(close))
    with pytest.raises(InvalidUpdateError, match="takes None for its values"):
        graph.update_state(THREAD, {"amount": 1}, as_node=END)


def test_the_questions_of_a_past_checkpoint_are_open_again():
    graph = started(build(close))
    paused = graph.get_state(THREAD)
    go_on(graph, "yes", by="ana")
    for answer in ("no", {paused.interrupts[0].id: "never"}):
        assert graph.invoke(Command(resume=answer), paused.config, by="bo")["note"] in ("no", "never")
    assert [given for _, _, given in acts(graph)] == [["yes"], ["no"], ["never"]]


def test_a_bare_answer_at_a_past_checkpoint_goes_to_its_nodes_first_question():
    graph = started(build(("both", lambda state: {"note": interrupt("First?") + interrupt("Second?")})))
    paused = graph.get_state(THREAD).config
    go_on(graph, "a"), go_on(graph, "b")
    assert asked(graph.invoke(Command(resume="c"), paused)) == ["Second?"]
    assert go_on(graph, "d")["note"] == "cd"


class Even(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def is_even(cls, n):
        if n % 2:
            raise ValueError("odd")
        return n


def counting(name, seen, schema=Even):
    def count(state):
        interrupt(f"{name}?", response_schema=schema)
        seen.append((name, state["amount"]))

    return name, count


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("wrong", ["a", "b"])
def test_an_update_is_stored_only_once_every_answer_beside_it_is_accepted(wrong, inside, saver):
    seen = []
    builder = build(counting("a", seen), beside=[counting("b", seen), counting("c", seen, None)])
    graph = started(
        build(("inner", builder.compile())) if inside else builder, {"amount": 1}, checkpointer=saver
    )
    ids = {question.value[0]: question.id for question in graph.get_state(THREAD).interrupts}
    update, before = {"amount": 2, "log": ["noted"]}, graph.get_state(THREAD)

    with pytest.raises(ValidationError, match="odd"):
        answers = {id: {"n": 3 if name == wrong else 2} for name, id in ids.items()}
        graph.invoke(Command(resume=answers, update=update), THREAD, by="ana")
    after = graph.get_state(THREAD)
    assert (after.values, after.interrupts, after.config) == (before.values, before.interrupts, before.config)
    assert (seen, acts(graph)) == ([], [])

    result = graph.invoke(
        Command(resume={id: {"n": 2} for id in ids.values()}, update=update), THREAD, by="ana"
    )
    assert sorted(seen) == [(name, 1 if inside else 2) for name in "abc"]
    assert result["log"] == ["noted"]
    assert acts(graph) == [("update", "ana", []), ("answer", "ana", [{"n": 2}] * 3)]


def test_a_node_that_no_longer_asks_after_the_update_runs_once_and_the_update_is_stored():
    def pay(state):
        return {
            "final": f"{state['amount'] < 10 or interrupt('Pay?', response_schema=bool)} {state['amount']}"
        }

    graph = started(build(pay), {"amount": 80})
    result = graph.invoke(Command(resume=False, update={"amount": 5}), THREAD, by="ana")
    assert (result["final"], result["amount"], CALLS) == ("True 5", 5, ["pay"])


def test_a_json_schema_is_checked_for_reviewers_only():
    graph = started(build(("ask", lambda _: {"note": interrupt("?", response_schema={"type": "integer"})})))
    with pytest.raises(InvalidAnswerError, match="'many' is not of type 'integer'"):
        graph.invoke(Command(resume="many", update={"amount": 1}), THREAD, by="ana")
    assert (acts(graph), graph.get_state(THREAD).values.get("amount")) == ([], None)
    assert go_on(graph, "many")["note"] == "many"


def test_checking_an_input_raises_what_the_run_would_and_stores_nothing():
    graph = started(build(counting("a", [], int)), {"amount": 1}, editable=["note"])
    (question,), before = graph.get_state(THREAD).interrupts, stored(graph)
    assert graph.check_input(Command(resume=3, update={"note": "x"}), THREAD, by="ana").taken == {
        question.id: 3
    }
    with pytest.raises(InvalidAnswerError):
        graph.check_input(Command(resume="many"), THREAD, by="ana")
    with pytest.raises(EditDeniedError):
        graph.check_input(Command(update={"amount": 2}), THREAD)
    with pytest.raises(ConflictError):
        graph.check_input(None, THREAD, expect="older")
    assert (stored(graph), CALLS) == (before, [])


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        *[(name, "expect") for name in ("expected", "Expect", "expects", "expect_checkpoint", "exepct")],
        *[(name, "by") for name in ("By", "by_", "approved_by")],
        *[(name, "roles") for name in ("role", "user_roles")],
    ],
)
def test_a_near_miss_of_a_reviewers_keyword_is_refused(name, meant):
    graph = started(build(draft), interrupt_before=["draft"])
    with pytest.raises(TypeError, match=f"Did you mean '{meant}'"):
        go_on(graph, **{name: "x"})
    assert CALLS == []
    go_on(graph, stop=["\n"], order_by="x")
    assert CALLS == ["draft"]
