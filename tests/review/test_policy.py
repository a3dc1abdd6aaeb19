import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel, model_validator

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import ConflictError, EditDeniedError, InvalidEditError, ThreadNotFoundError
from redraft.graph import START
from redraft.review import Editable
from redraft.types import Command, StateUpdate, interrupt
from tests.review.threads import THREAD, State, build, go_on, head, started, stored


def never_higher(old, new):
    if new > old:
        raise ValueError("it may only go down")


POLICY = {"note": Editable(), "log": Editable(), "amount": Editable(roles={"finance"}, check=never_higher)}


def price(state):
    return {"amount": 10, "final": "priced", "log": ["priced"]}


def approve(state):
    return {"picture": interrupt("Send it?")}


def paused(editable=POLICY):
    return started(build(price, approve), editable=editable)


WAYS = {
    "edit_state": lambda g, values, **who: g.edit_state(THREAD, values, by="ana", **who),
    "correct_step": lambda g, values, **who: g.correct_step(THREAD, "price", values, by="ana", **who),
    "update_state": lambda g, values, **who: g.update_state(THREAD, values, **who),
    "as_node": lambda g, values, **who: g.update_state(THREAD, values, as_node="price", **who),
    "as_start": lambda g, values, **who: g.update_state(THREAD, values, as_node=START, **who),
    "as_input": lambda g, values, **who: g.update_state(THREAD, values, as_node="__input__", **who),
    "update_by_command": lambda g, values, **who: g.update_state(THREAD, Command(update=values), **who),
    "bulk": lambda g, values, **who: g.bulk_update_state(
        THREAD, [[StateUpdate({"note": "first"}, "price")], [StateUpdate(values, "price")]], **who
    ),
    "command": lambda g, values, **who: g.invoke(Command(update=values), THREAD, **who),
    "answer": lambda g, values, **who: list(g.stream(Command(update=values, resume="yes"), THREAD, **who)),
}


@pytest.fixture(params=WAYS)
def change(request):
    return WAYS[request.param]


@pytest.mark.parametrize(
    ("values", "who", "error", "message"),
    [
        ({"note": "fine", "final": "x"}, {}, EditDeniedError, "'final'.* is not editable"),
        ({"note": "fine", "amount": 5}, {"roles": ["legal"]}, EditDeniedError, "roles: finance"),
        ({"amount": 11}, {"roles": ["finance"]}, InvalidEditError, "may only go down"),
        ({"amount": "5"}, {"roles": ["finance"]}, InvalidEditError, "'amount' is not valid"),
        ({"log": [3]}, {}, InvalidEditError, "'log' is not valid"),
        ({"log": "text"}, {}, InvalidEditError, "'log'"),
        ({"notes": "x"}, {}, InvalidEditError, "Did you mean 'note'"),
        ({"note": "x"}, {"expect": "an old head"}, ConflictError, "has moved on"),
    ],
)
def test_every_way_in_refuses_and_stores_nothing(change, values, who, error, message):
    graph = paused()
    before = stored(graph)
    with pytest.raises(error, match=message):
        change(graph, values, **who)
    assert stored(graph) == before
    assert graph.checkpointer.list_threads()[0].status == "interrupted"


def test_every_way_in_takes_a_permitted_change(change):
    graph = paused()
    change(graph, {"amount": 5}, roles=["finance"], expect=head(graph))
    go_on(graph)
    assert 5 in [state.values.get("amount") for state in graph.get_state_history(THREAD)]
    assert (10, 5) in [entry.changes.get("amount") for entry in graph.get_audit(THREAD)]


def test_without_editable_any_field_may_change(change):
    graph = paused(editable=None)
    change(graph, {"final": "mine"})
    assert "mine" in [entry.changes.get("final", ((), ()))[1] for entry in graph.get_audit(THREAD)]


def test_nodes_and_ordinary_input_are_not_restricted():
    graph = paused(editable=[])
    assert graph.invoke({"topic": "new"}, THREAD)["topic"] == "new"
    assert go_on(graph, "yes")["picture"] == "yes"


def test_a_command_that_starts_a_thread_obeys_the_policy():
    graph = build(price).compile(InMemorySaver(), editable=["note"])
    with pytest.raises(EditDeniedError):
        graph.invoke(Command(update={"topic": "x"}), THREAD)
    assert graph.checkpointer.list_threads() == []


def test_an_unknown_name_in_editable_fails_at_compile_time():
    with pytest.raises(ValueError, match="Did you mean 'draft'"):
        build(price).compile(editable=["drafts"])


@pytest.mark.parametrize("way", ["update_state", "as_node", "command"])
def test_check_and_the_audit_see_the_value_after_the_reducer(way):
    seen = []
    graph = paused({"log": Editable(check=lambda old, new: seen.append((old, new)))})
    WAYS[way](graph, {"log": ["mine"]})
    assert seen == [graph.get_audit(THREAD)[0].changes["log"]] == [(["priced"], ["priced", "mine"])]


def test_an_annotation_that_cannot_be_checked_accepts_any_value():
    class Client:
        pass

    class Loose(TypedDict):
        client: Client

    graph = started(build(("idle", lambda state: None), schema=Loose), {"client": 1})
    graph.edit_state(THREAD, {"client": "anything"}, by="ana")
    assert graph.get_state(THREAD).values == {"client": "anything"}


def test_a_models_validators_have_their_say():
    class Range(BaseModel):
        low: int = 0
        high: int = 5

        @model_validator(mode="after")
        def ordered(self):
            if self.low > self.high:
                raise ValueError("low is above high")
            return self

    graph = started(build(("idle", lambda state: None), schema=Range), {"low": 1})
    with pytest.raises(InvalidEditError, match="low is above high"):
        graph.edit_state(THREAD, {"low": 9}, by="ana")


def test_plain_data_becomes_the_class_that_the_schema_names():
    @dataclass
    class Price:
        cents: int

    class Priced(TypedDict):
        price: Price

    graph = started(build(("idle", lambda state: None), schema=Priced), {"price": Price(1)})
    graph.edit_state(THREAD, {"price": {"cents": 2}}, by="ana")
    assert graph.get_state(THREAD).values == {"price": Price(2)}


def test_a_write_need_not_have_the_type_of_its_field():
    class Tally(TypedDict):
        lengths: Annotated[list[int], lambda old, word: operator.add(old, [len(word)])]

    graph = started(build(("count", lambda state: {"lengths": "ab"}), schema=Tally), {"lengths": "a"})
    graph.correct_step(THREAD, "count", {"lengths": "abc"}, by="ana")
    assert go_on(graph) == {"lengths": [1, 3]}


class Inner(State):
    private: str


@pytest.mark.parametrize("method", ["edit_state", "update_state", "correct_step"])
@pytest.mark.parametrize(
    ("outer", "inner", "permitted"),
    [
        (["note"], None, {"note"}),
        (None, ["note", "private"], {"note", "private"}),
        (["note"], ["final", "note", "private"], {"note", "private"}),
        (["note", "final"], ["final"], {"final"}),
    ],
)
def test_the_policy_holds_in_subgraphs(method, outer, inner, permitted):
    for name in ("note", "final", "private"):
        child = build(price, approve, schema=Inner).compile(editable=inner)
        graph = started(build(("child", child)), editable=outer)
        where = (THREAD, "price") if method == "correct_step" else (graph.get_state(THREAD).tasks[0].state,)
        if name in permitted:
            getattr(graph, method)(*where, {name: "mine"}, by="ana")
            go_on(graph)
            assert graph.get_state(THREAD, subgraphs=True).tasks[0].state.values[name] == "mine"
        else:
            with pytest.raises(EditDeniedError):
                getattr(graph, method)(*where, {name: "mine"}, by="ana")


def test_only_an_update_or_a_run_creates_a_thread():
    graph = build(price).compile(InMemorySaver())
    for attempt in (
        lambda: graph.edit_state(THREAD, {"note": "x"}, by="ana"),
        lambda: graph.correct_step(THREAD, "price", {"note": "x"}, by="ana"),
        lambda: graph.preview_correction(THREAD, "price", {"note": "x"}),
        lambda: graph.get_steps(THREAD),
        lambda: graph.get_audit(THREAD),
    ):
        with pytest.raises(ThreadNotFoundError):
            attempt()
    assert graph.checkpointer.list_threads() == []
    graph.update_state(THREAD, {"note": "x"})
    assert graph.get_state(THREAD).values["note"] == "x"


def test_a_change_needs_a_name_and_known_keywords():
    graph = paused()
    with pytest.raises(TypeError, match="by"):
        graph.edit_state(THREAD, {"note": "x"})
    with pytest.raises(InvalidEditError, match="`by` must be a name"):
        graph.correct_step(THREAD, "price", {"note": "x"}, by=" ")
    with pytest.raises(TypeError, match="expects"):
        graph.edit_state(THREAD, {"note": "x"}, by="ana", expects="id")
