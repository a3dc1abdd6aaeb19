"""A long list's items are used again by a later call, but never so that a program could tell."""

import asyncio
import copy
import gc
import itertools
import random
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypedDict

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic import BaseModel, ConfigDict, PrivateAttr, RootModel

from redraft.checkpoint.codec import encode, encode_all
from redraft.checkpoint.log import loans, packing, tracker
from redraft.checkpoint.log.loans import Lender
from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import START, MessagesState, StateGraph
from redraft.types import interrupt

KEY = "thread", "field"
THREAD = {"configurable": {"thread_id": "t"}}


class Note(BaseModel):
    model_config = ConfigDict(extra="allow", validate_assignment=True)
    text: str = ""
    data: dict = {}


def notes(count=20):
    return [Note(text=f"note {i}", data={"tags": ["a"], "pair": (1, []), "set": {i}}) for i in range(count)]


@pytest.fixture
def decoded(monkeypatch):
    """How many items each borrowing decoded. The collector is off, so a reference cycle shows."""
    sizes, decode_all = [], loans.decode_all
    monkeypatch.setattr(loans, "decode_all", lambda parts: sizes.append(len(parts)) or decode_all(parts))
    gc.disable()
    yield sizes
    gc.enable()


def test_items_that_were_dropped_are_lent_again_with_those_that_followed(decoded):
    lender = Lender()
    lender.lend(KEY, encode_all(notes(20)))

    assert lender.lend(KEY, encode_all(notes(23)))[0] == notes(23)
    assert decoded == [20, 3]


HOLDS = {
    "the list": lambda items: items,
    "an item": lambda items: items[3],
    "its fields": lambda items: vars(items[3]),
    "its given fields": lambda items: items[3].model_fields_set,
    "its extras": lambda items: items[3].model_extra,
    "a dict": lambda items: items[3].data,
    "a view of a dict": lambda items: items[3].data.values(),
    "a list": lambda items: items[3].data["tags"],
    "a tuple around a list": lambda items: items[3].data["pair"],
    "an empty list": lambda items: items[3].data["pair"][1],
    "a set": lambda items: items[3].data["set"],
    "a bound method": lambda items: items[3].data["tags"].append,
    "a shallow copy": lambda items: copy.copy(items[3]),
    "a weak reference": lambda items: weakref.ref(items[3]),
}


@pytest.mark.parametrize("hold", HOLDS.values(), ids=HOLDS)
def test_nothing_is_lent_again_while_a_part_of_it_is_held(decoded, hold):
    lender, parts = Lender(), encode_all(notes())
    held = hold(lender.lend(KEY, parts)[0])
    second = lender.lend(KEY, parts)[0]
    del held
    third = lender.lend(KEY, parts)[0]

    assert decoded == [20, 20, 0]
    assert second == third == notes()


def containers_in(value):
    inner = vars(value) if isinstance(value, BaseModel) else value
    if isinstance(inner, dict | list | tuple | set):
        yield value
        for item in inner.values() if isinstance(inner, dict) else inner:
            yield from containers_in(item)


def change_something(items, rng):
    target, other = rng.choices([part for item in items for part in containers_in(item)], k=2)
    new = rng.choice([0, 1, 1.0, True, "a", None, [], {}])
    if isinstance(target, Note):
        setattr(target, *rng.choice([("text", target.text), ("text", "new"), ("extra", new)]))
    elif isinstance(target, dict) and target:
        key = rng.choice(list(target))
        target[rng.choice([key, "renamed"])] = rng.choice([target.pop(key), new])
    elif isinstance(target, list):
        target.append(other.pop() if isinstance(other, list) and other else new)
    elif isinstance(target, set):
        target.symmetric_difference_update({rng.randrange(3), rng.randrange(3)})


@pytest.mark.parametrize("seed", range(5))
def test_borrowers_who_change_and_keep_things_at_random_never_meet(seed, monkeypatch):
    monkeypatch.setattr(loans, "_PRICE", 0)
    rng, lender, kept = random.Random(seed), Lender(), []
    for _ in range(150):
        parts = encode_all(notes(rng.choice([3, 3, 3, 4])))
        items, loan = lender.lend(KEY, parts)
        assert encode_all(items) == parts
        if rng.random() < 0.5:
            change_something(items, rng)
        assert not loan.vouches(items, parts, 0) or encode_all(items) == parts
        assert all(encode(part) == was for part, was in kept)
        if rng.random() < 0.3:
            kept.append((part := rng.choice(list(containers_in(items))), encode(part)))
            del part
        kept = [entry for entry in kept if rng.random() < 0.6]
        del items


def test_threads_never_hold_the_same_items_at_once():
    lender, parts = Lender(), encode_all(notes())

    def borrow(number):
        items = lender.lend(KEY, parts)[0]
        items[0].data["tags"].append(number)
        seen = encode_all(items[1:]), items[0].data["tags"].copy()
        items[0].data["tags"].pop()
        return seen == (parts[1:], ["a", number])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(borrow, range(400)))


@dataclass
class Point:
    x: int


class Secretive(BaseModel):
    _seen: list = PrivateAttr(default_factory=list)


@pytest.mark.parametrize("odd", [Point(1), Secretive(), RootModel[list]([1]), bytearray(b"x")], ids=repr)
def test_a_list_with_an_item_that_cannot_be_watched_is_decoded_each_time(decoded, odd):
    lender, items = Lender(), [*notes(), odd]
    for _ in range(2):
        assert lender.lend(KEY, encode_all(items)) == (items, None)
    assert decoded == [21, 21]


def test_items_take_the_class_that_has_replaced_theirs():
    def define():
        class Local(BaseModel):
            pass

        return Local

    lender = Lender()
    lender.lend(KEY, encode_all([define()()]))
    later = define()

    assert type(lender.lend(KEY, encode_all([later()]))[0][0]) is later


def test_the_lists_used_longest_ago_are_let_go_at_the_limit(monkeypatch):
    monkeypatch.setattr(loans, "_MOST_BYTES", 100_000)
    lender = Lender()
    firsts = [weakref.ref(lender.lend((str(n), "field"), encode_all(notes()))[0][0]) for n in range(10)]
    too_large = weakref.ref(lender.lend(KEY, encode_all(notes(200)))[0][0])

    assert [first() is not None for first in firsts] == [False] * 8 + [True] * 2
    assert too_large() is None


def test_few_loans_are_made_while_none_comes_back_and_lending_recovers_afterwards(decoded):
    lender, parts = Lender(), encode_all(notes())
    kept = [lender.lend(KEY, parts) for _ in range(200)]
    assert all(items == notes() for items, _ in kept)
    assert sum(loan is not None for _, loan in kept[100:]) <= 6

    for _ in range(20):
        lender.lend(KEY, parts)
    assert decoded[-3:] == [0, 0, 0]


def answer(state):
    return {"messages": [AIMessage("yes")]}


def call_model(state):
    model = GenericFakeChatModel(messages=itertools.repeat("a reply"))
    return {"messages": [model.invoke(state["messages"])]}


def use_runtime(state, runtime):
    return answer(state)


def ask(state):
    return interrupt("go on?")


async def drain(chunks):
    return [chunk async for chunk in chunks]


CALLS = {
    "invoke": lambda graph, input: graph.invoke(input, THREAD),
    "stream": lambda graph, input: list(graph.stream(input, THREAD, stream_mode=["messages", "values"])),
    "ainvoke": lambda graph, input: asyncio.run(graph.ainvoke(input, THREAD)),
    "astream": lambda graph, input: asyncio.run(drain(graph.astream(input, THREAD))),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("node", [answer, call_model, use_runtime, ask])
def test_a_turn_leaves_nothing_that_holds_the_conversation(decoded, node, call):
    graph = StateGraph(MessagesState).add_node("n", node).add_edge(START, "n").compile(InMemorySaver())
    last = call(graph, {"messages": ["hello"] * 20})
    for _ in range(10):
        last = call(graph, {"messages": ["again"]})

    assert last
    assert sum(size >= 20 for size in decoded) <= 3  # A worker thread may let go a moment late.


def test_a_node_that_changes_an_old_item_does_not_change_an_earlier_result():
    class State(TypedDict):
        rows: list
        mark: bool

    def mark(state):
        state["rows"][0]["marked"] = state["mark"]

    graph = StateGraph(State).add_node("n", mark).add_edge(START, "n").compile(InMemorySaver())
    graph.invoke({"rows": [{"n": n} for n in range(20)], "mark": False}, THREAD)
    earlier = graph.invoke({"mark": False}, THREAD)["rows"][0]

    assert graph.invoke({"mark": True}, THREAD)["rows"][0] == {"n": 0, "marked": True}
    assert earlier == {"n": 0, "marked": False}


def extend(rows):
    return [*rows, {"n": len(rows)}]


def change_and_extend(rows):
    rows[1]["n"] = float(rows[1]["n"])
    return extend(rows)


REWRITES = extend, change_and_extend, lambda rows: rows[:-1], lambda rows: rows[::-1], lambda rows: rows


class Table(TypedDict):
    rows: list


def rewriting(rewrite):
    builder = StateGraph(Table).add_node("n", lambda state: {"rows": rewrite(state["rows"])})
    return builder.add_edge(START, "n").compile(InMemorySaver())


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_list_made_of_lent_items_is_stored_as_it_is(rewrite, durability):
    graph, rows = rewriting(rewrite), [{"n": n} for n in range(20)]
    graph.update_state(THREAD, {"rows": copy.deepcopy(rows)})
    for _ in range(3):
        graph.invoke({}, THREAD, durability=durability)
        rows = rewrite(rows)
        assert repr(next(graph.get_state_history(THREAD)).values["rows"]) == repr(rows)


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_lent_items_are_not_encoded_again(monkeypatch, durability):
    graph, sizes = rewriting(extend), []
    graph.invoke({"rows": [{"n": n} for n in range(20)]}, THREAD)
    for module in (packing, tracker):
        monkeypatch.setattr(module, "encode_all", lambda items: sizes.append(len(items)) or encode_all(items))
    graph.invoke({}, THREAD, durability=durability)

    assert max(sizes) == 1


@pytest.mark.parametrize("last", [{}, Point(1)], ids=["watched", "unwatchable"])
@pytest.mark.parametrize("when", [2, 4, 5, 9, 11])
def test_a_run_that_compares_at_every_step_keeps_a_change_and_undoes_that_of_its_pause(when, last):
    class State(TypedDict):
        rows: list
        n: int

    def step(state):
        if state["n"] == when:
            state["rows"][0]["n"] = 0.0
        if state["n"] == 12:
            state["rows"][1]["n"] = "undone"
            interrupt("go on?")
        return {"n": state["n"] + 1}

    graph = StateGraph(State).add_node(step).add_edge(START, "step").add_edge("step", "step")
    graph = graph.compile(InMemorySaver())
    graph.invoke({"rows": [*({"n": n} for n in range(20)), last], "n": 0}, THREAD)

    stored = next(graph.get_state_history(THREAD)).values["rows"]
    assert repr(stored[:2]) == "[{'n': 0.0}, {'n': 1}]"
