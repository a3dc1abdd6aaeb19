"""Calls share no objects, and what a node changes in place is read back as the run returned it."""

import copy
import enum
from collections import OrderedDict
from typing import Annotated, Any, TypedDict

import numpy
import pytest
from langchain_core.messages import AIMessage, HumanMessage

from redraft.checkpoint.memory import InMemorySaver
from redraft.checkpoint.sqlite import SqliteSaver
from redraft.graph import END, START, MessagesState, StateGraph
from redraft.types import interrupt

THREAD = {"configurable": {"thread_id": "t"}}


def reply(state):
    call = {"name": "look", "args": {"page": 1}, "id": f"call {len(state['messages'])}"}
    return {"messages": [AIMessage("yes", tool_calls=[call])]}


@pytest.fixture
def chat(tmp_path):
    """Builds graphs on one file, whose thread is long and has been used often enough to be cached."""
    warm = SqliteSaver.from_conn_string(tmp_path / "db")

    def build(node=reply, fresh=False):
        saver = SqliteSaver.from_conn_string(tmp_path / "db") if fresh else warm
        return StateGraph(MessagesState).add_node("n", node).add_edge(START, "n").compile(saver)

    for turn in range(12):
        build().invoke({"messages": [HumanMessage(f"turn {turn}")]}, THREAD)
    return build


def dumped(state):
    return repr([(type(m), vars(m), m.model_extra, sorted(m.model_fields_set)) for m in state["messages"]])


class Answer(enum.StrEnum):
    YES = "yes"


def as_floats(message):
    return message.model_copy(update={"tool_calls": [{**message.tool_calls[0], "args": {"page": 1.0}}]})


def with_array(message):
    return message.model_copy(update={"content": numpy.arange(3)})


CHANGES = {
    "content": lambda messages: setattr(messages[0], "content", "other"),
    "nested": lambda messages: messages[1].tool_calls[0]["args"].update(page=2),
    "equal but of another type": lambda messages: messages[1].tool_calls[0]["args"].update(page=1.0),
    "a field that was None": lambda messages: setattr(messages[2], "name", "ann"),
    "a field that was empty": lambda messages: messages[2].response_metadata.update(seen=True),
    "equal text of another type": lambda messages: setattr(messages[1], "content", Answer.YES),
    "a key renamed": lambda messages: (args := messages[1].tool_calls[0]["args"]).update(p=args.pop("page")),
    "an empty field of another type": lambda messages: setattr(
        messages[0], "additional_kwargs", OrderedDict()
    ),
    "a default given": lambda messages: setattr(messages[0], "name", None),
    "the last message": lambda messages: messages[-1].tool_calls.clear(),
    "extra attribute": lambda messages: setattr(messages[0], "mood", "good"),
    "replaced by an equal one": lambda messages: messages.__setitem__(1, as_floats(messages[1])),
    "replaced by one that cannot be compared": lambda messages: messages.__setitem__(
        0, with_array(messages[0])
    ),
    "swapped": lambda messages: messages.reverse(),
    "bytearray": lambda messages: messages[0].additional_kwargs.update(data=bytearray(b"x")),
    "array": lambda messages: messages[0].additional_kwargs.update(data=numpy.arange(3)),
}


@pytest.mark.parametrize(
    "write", [dict, lambda: {"messages": [HumanMessage("also")]}], ids=["alone", "and add"]
)
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_in_place_reads_back_as_the_run_returned_it(chat, change, write):
    returned = chat(lambda state: change(state["messages"]) or write()).invoke({"messages": []}, THREAD)

    assert dumped(chat().get_state(THREAD).values) == dumped(returned)
    assert dumped(chat(fresh=True).get_state(THREAD).values) == dumped(returned)
    later = chat().invoke({"messages": []}, THREAD)
    assert dumped(chat().get_state(THREAD).values) == dumped(later)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_caller_who_changes_a_result_does_not_change_the_thread(chat, change):
    returned = chat().invoke({"messages": [HumanMessage("again")]}, THREAD)
    before = dumped(returned)

    change(returned["messages"])

    assert dumped(chat().get_state(THREAD).values) == before


def test_a_run_that_may_ask_at_each_step_keeps_a_change_to_an_old_message(saver):
    def grow(state):
        if not state["messages"]:
            interrupt("never")
        if len(state["messages"]) == 50:
            state["messages"][30].additional_kwargs["seen"] = True
        return reply(state)

    builder = StateGraph(MessagesState).add_node("n", grow).add_edge(START, "n")
    graph = builder.add_conditional_edges("n", lambda s: "n" if len(s["messages"]) < 100 else END).compile(
        saver
    )
    returned = graph.invoke({"messages": ["go"]}, THREAD)

    assert dumped(graph.get_state(THREAD).values) == dumped(returned)


def test_a_list_may_take_the_place_of_none(saver):
    class State(TypedDict):
        items: Annotated[Any, lambda old, new: None if new is None else (old or []) + new]

    nodes = [("clear", lambda state: {"items": None}), ("add", lambda state: {"items": ["a" * 40]})]
    graph = StateGraph(State).add_sequence(nodes).add_edge(START, "clear").compile(saver)
    graph.invoke({"items": ["first"]}, THREAD)

    assert [s.values["items"] for s in graph.get_state_history(THREAD, limit=3)] == [
        ["a" * 40],
        None,
        ["first"],
    ]


def test_a_result_that_is_kept_and_changed_later_does_not_reach_later_calls(chat):
    kept = chat().invoke({"messages": [HumanMessage("again")]}, THREAD)
    later = chat().invoke({"messages": []}, THREAD)
    before = dumped(later)

    kept["messages"][1].tool_calls[0]["args"]["page"] = 2

    assert dumped(later) == dumped(chat().get_state(THREAD).values) == before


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
def test_a_list_made_of_stored_items_is_stored_as_it_is(rewrite, durability):
    graph, rows = rewriting(rewrite), [{"n": n} for n in range(20)]
    graph.update_state(THREAD, {"rows": copy.deepcopy(rows)})
    for _ in range(3):
        graph.invoke({}, THREAD, durability=durability)
        rows = rewrite(rows)
        assert repr(next(graph.get_state_history(THREAD)).values["rows"]) == repr(rows)


@pytest.mark.parametrize("when", [2, 11])
def test_a_run_that_compares_at_every_step_keeps_a_change_and_undoes_that_of_its_pause(when):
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
    graph.invoke({"rows": [{"n": n} for n in range(20)], "n": 0}, THREAD)

    stored = next(graph.get_state_history(THREAD)).values["rows"]
    assert repr(stored[:2]) == "[{'n': 0.0}, {'n': 1}]"
