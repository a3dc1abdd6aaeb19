from typing import TypedDict

from pydantic import BaseModel

from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import START, StateGraph

THREAD = {"configurable": {"thread_id": "t"}}


class Line(BaseModel):
    product: str


class Order(TypedDict, total=False):
    lines: list[Line]
    by_name: dict[str, Line | None]
    price: float


def test_a_dict_becomes_the_model_that_its_field_declares_and_all_else_stays_as_given():
    graph = StateGraph(Order).add_node("n", lambda state: {}).add_edge(START, "n").compile(InMemorySaver())
    graph.invoke({}, THREAD)
    cups = {"product": "Cups"}

    graph.edit_state(THREAD, {"lines": [cups], "by_name": {"a": cups, "b": None}, "price": 3}, by="ana")

    values = graph.get_state(THREAD).values
    assert values == {"lines": [Line(**cups)], "by_name": {"a": Line(**cups), "b": None}, "price": 3}
    assert type(values["price"]) is int
