"""Slips that new users make get a message that names them."""

from typing import TypedDict

import pytest

from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import START, StateGraph
from redraft.types import Command


class State(TypedDict, total=False):
    text: str


def builder():
    return StateGraph(State).add_node("first", lambda state: {"text": "done"}).add_edge(START, "first")


def test_a_saver_class_is_refused_at_compile_time():
    with pytest.raises(TypeError, match="the class InMemorySaver, not an instance"):
        builder().compile(checkpointer=InMemorySaver)


@pytest.mark.parametrize(
    "call",
    [
        lambda graph: graph.invoke({}, "1"),
        lambda graph: graph.get_state("1"),
        lambda graph: graph.get_steps("1"),
        lambda graph: graph.get_audit("1"),
        lambda graph: graph.edit_state("1", {"text": "x"}, by="ana"),
        lambda graph: graph.correct_step("1", "first", {"text": "x"}, by="ana"),
    ],
)
def test_a_bare_thread_id_is_not_a_config(call):
    with pytest.raises(TypeError, match="Expected a config such as"):
        call(builder().compile(InMemorySaver()))


def test_an_answer_to_an_unknown_thread_is_warned_of():
    with pytest.warns(UserWarning, match="Thread 'typo' does not exist"):
        builder().compile(InMemorySaver()).invoke(
            Command(resume=True), {"configurable": {"thread_id": "typo"}}
        )


def test_a_mistyped_route_suggests_the_nearest_node(caplog):
    builder().add_conditional_edges("first", lambda state: "frist").compile().invoke({})

    assert "Did you mean 'first'?" in caplog.text
