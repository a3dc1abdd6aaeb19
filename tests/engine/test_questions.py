import pytest
from pydantic import BaseModel, ValidationError

from redraft.errors import EmptyInputError, UnstorableValueError
from redraft.types import Command, RetryPolicy, Send, interrupt
from tests.support.building import (
    THREAD,
    Counted,
    answers,
    ask,
    asked,
    both_drivers,
    chain,
    checkpoint_before,
    fan,
    saved,
)


@both_drivers
def test_a_node_restarts_and_takes_its_answers_by_position_with_no_checkpoint_between(via):
    start = Counted("start")
    graph = via(saved(chain(form=lambda state: start(state) and ask("same", "same")(state))))
    graph.invoke({}, THREAD)
    paused = graph.get_state(THREAD).config

    assert asked(graph.invoke(Command(resume=1), THREAD)) == ["same"]
    assert graph.get_state(THREAD).config == paused
    assert graph.invoke(Command(resume=2), THREAD) == {"trail": [1, 2]}
    assert start.calls == 3


@pytest.mark.parametrize("answer", [False, 0, "", [], {"approved": True}, {1: 2}, ("a", 1)])
def test_any_value_but_none_is_an_answer(answer):
    graph = saved(chain(a=ask("?")))
    graph.invoke({}, THREAD)

    assert graph.invoke(Command(resume=answer), THREAD) == {"trail": [answer]}


@both_drivers
def test_parallel_questions_are_answered_by_id_in_any_order(via):
    graph = via(saved(fan(a=ask("a"), b=ask("b"))))
    paused = graph.invoke({}, THREAD)

    with pytest.raises(RuntimeError, match="multiple pending interrupts"):
        graph.invoke(Command(resume="which?"), THREAD)
    assert asked(graph.invoke(answers(paused, b="B"), THREAD)) == ["a"]
    assert graph.invoke(Command(resume="A"), THREAD) == {"trail": ["A", "B"]}


def test_sends_that_ask_the_same_thing_each_get_their_own_answer():
    builder = chain(spread=lambda state: Command(goto=[Send("check", n) for n in range(3)]))
    graph = saved(builder.add_node("check", lambda n: {"trail": [(n, interrupt("ok?"))]}))
    graph.invoke({}, THREAD)
    by_id = {task.interrupts[0].id: n for n, task in enumerate(graph.get_state(THREAD).tasks)}

    assert graph.invoke(Command(resume=by_id), THREAD)["trail"] == [(0, 0), (1, 1), (2, 2)]


@pytest.mark.parametrize("builder", [chain(a=ask("book", "pay")), chain(a=ask("book"), b=ask("pay"))])
@pytest.mark.filterwarnings("ignore:The answer for thread")
def test_nothing_but_its_own_answer_closes_a_question(builder):
    graph = saved(builder)
    again = answers(graph.invoke({}, THREAD), book="yes")
    graph.invoke(again, THREAD)

    for nothing in (None, again, Command(resume={}), Command(resume={"0" * 32: "stray"})):
        assert asked(graph.invoke(nothing, THREAD)) == ["pay"]
    assert graph.invoke(Command(resume="no"), THREAD) == {"trail": ["yes", "no"]}


def test_a_bare_answer_does_not_reach_a_later_question_of_the_step_or_of_the_next_run():
    child = fan(x=ask("x"), y=ask("y")).compile()
    graph = saved(chain(a=lambda state: child.invoke(ask("first")(state))))
    graph.invoke({}, THREAD)
    paused = graph.invoke(Command(resume="bare"), THREAD)

    assert asked(paused) == ["x", "y"]
    assert asked(graph.invoke(answers(paused, x="X"), THREAD)) == ["y"]
    assert asked(graph.invoke({}, THREAD)) == ["first"]


def test_a_loop_asks_again_on_each_round():
    graph = saved(chain(a=ask("more?")).add_edge("a", "a"))
    first = graph.invoke({}, THREAD)
    second = graph.invoke(Command(resume="yes"), THREAD)

    assert second["trail"] == ["yes"]
    assert second["__interrupt__"][0].id != first["__interrupt__"][0].id


@pytest.mark.parametrize("retries", [None, RetryPolicy(initial_interval=0, jitter=False)])
def test_an_answer_outlives_a_failure_of_its_node(retries):
    flaky = Counted("", ConnectionError())

    def node(state):
        update = ask("?")(state)
        return flaky(state) and update

    graph = saved(chain(a=(node, {"retry_policy": retries})))
    graph.invoke({}, THREAD)
    if retries is None:
        with pytest.raises(ConnectionError):
            graph.invoke(Command(resume="yes"), THREAD)

    assert graph.invoke(retries and Command(resume="yes"), THREAD) == {"trail": ["yes"]}


@pytest.mark.parametrize("schema", [None, list])
def test_a_node_that_changes_its_answer_gets_the_same_one_when_it_starts_again(schema):
    def node(state):
        [order] = interrupt("What?", response_schema=schema)
        order["items"].append("receipt")
        interrupt("Sure?")
        return {"trail": order["items"]}

    graph, given = saved(chain(a=node)), [{"items": ["tea"]}]
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume=given), THREAD)

    assert graph.invoke(Command(resume="yes"), THREAD) == {"trail": ["tea", "receipt"]}
    assert given == [{"items": ["tea"]}]


class Verdict(BaseModel):
    amount: int


@both_drivers
def test_an_answer_that_misses_its_schema_is_refused_and_the_question_stays_open(via):
    graph = via(saved(chain(a=lambda state: {"value": interrupt("how much?", response_schema=Verdict)})))
    (question,) = graph.invoke({}, THREAD)["__interrupt__"]

    with pytest.raises(ValidationError):
        graph.invoke(Command(resume={"amount": "lots"}), THREAD)

    assert question.response_schema == Verdict.model_json_schema()
    assert graph.get_state(THREAD).interrupts == (question,)
    assert graph.invoke(Command(resume={"amount": "3"}), THREAD)["value"] == Verdict(amount=3)


def test_a_command_may_update_and_answer_at_once():
    graph = saved(chain(a=lambda state: {"trail": [(interrupt("?"), state["value"])]}))
    graph.invoke({"value": "old"}, THREAD)

    assert graph.invoke(Command(resume="yes", update={"value": "new"}), THREAD)["trail"] == [("yes", "new")]


def test_a_replay_forks_and_asks_again():
    graph = saved(chain("a", b=ask("?")))
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume="first"), THREAD)

    assert asked(graph.invoke(None, checkpoint_before(graph, "b"))) == ["?"]
    assert graph.get_state(THREAD).metadata["source"] == "fork"
    assert graph.invoke(Command(resume="second"), THREAD) == {"trail": ["a", "second"]}


def test_a_question_or_answer_that_cannot_be_stored_is_named_with_its_own_type():
    loop = []
    loop.append(loop)
    with pytest.raises(UnstorableValueError, match=r"node 'a' asked\. A value of type list"):
        saved(chain(a=lambda state: interrupt(loop))).invoke({}, THREAD)

    graph = saved(chain(a=lambda state: {"value": interrupt("which?")}))
    graph.invoke({}, THREAD)
    with pytest.raises(UnstorableValueError, match=r"node 'a' was answered\. A value of type list"):
        graph.invoke(Command(resume=loop), THREAD)
    assert graph.invoke(Command(resume=[1]), THREAD)["value"] == [1]


@pytest.mark.parametrize("answer", [None, {}])
def test_an_empty_answer_is_given_by_id(answer):
    graph = saved(chain(a=lambda state: {"trail": [interrupt("which?")]}))
    (question,) = graph.invoke({}, THREAD)["__interrupt__"]
    with pytest.raises(EmptyInputError, match="To answer with None"):
        graph.invoke(Command(resume=None), THREAD)

    assert graph.invoke(Command(resume={question.id: answer}), THREAD)["trail"] == [answer]
