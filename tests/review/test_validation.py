from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import TypedDict

import pytest
from pydantic import BaseModel

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import InvalidEditError
from redraft.graph import START, StateGraph
from redraft.types import Command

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


class Size(Enum):
    SMALL = "small"


@dataclass(frozen=True)
class Address:
    street: str
    since: date | None = None
    floor: int = None


class Customer(BaseModel):
    address: Address | None = None
    size: Size | None = None
    credit: Decimal | None = None
    lines: list[Line] = []


class Shop(TypedDict, total=False):
    customers: list[Customer]
    addresses: dict[date, list[Address]]


class ShopModel(BaseModel):
    customers: list[Customer] = []
    addresses: dict[date, list[Address]] = {}


def shop(schema=Shop, **options):
    graph = (
        StateGraph(schema)
        .add_node("n", lambda state: {})
        .add_edge(START, "n")
        .compile(InMemorySaver(), **options)
    )
    graph.invoke({"customers": []}, THREAD)
    return graph


def apply(graph, how, values):
    if how == "correct_step":
        graph.correct_step(THREAD, "n", values, by="ana")
        graph.invoke(None, THREAD)
    elif how == "command":
        graph.invoke(Command(update=values), THREAD)
    else:
        getattr(graph, how)(THREAD, values, by="ana")


@pytest.mark.parametrize("schema", [Shop, ShopModel])
@pytest.mark.parametrize("how", ["edit_state", "correct_step", "update_state", "command"])
def test_plain_data_for_a_member_at_any_depth_is_stored_as_its_class(how, schema):
    graph = shop(schema, editable=["customers", "addresses"])
    plain = {"size": "small", "credit": "1.50", "lines": [Line(product="Cups"), {"product": "Jugs"}]}
    given = Customer().model_copy(update={**plain, "address": Address("Quay", "2027-01-16")})
    addresses = {"2027-01-01": [Address("Quay"), {"street": "Pier", "since": "2027-01-16"}]}

    apply(graph, how, {"customers": [given, {"address": {"street": "Pier"}}], "addresses": addresses})

    first = Customer(**plain, address=Address("Quay", date(2027, 1, 16)))
    assert graph.get_state(THREAD).values == {
        "customers": [first, Customer(address=Address("Pier"))],
        "addresses": {date(2027, 1, 1): [Address("Quay"), Address("Pier", date(2027, 1, 16))]},
    }
    assert given.size == "small"


def test_a_member_that_cannot_be_its_class_is_refused_unless_it_was_so_before():
    graph = shop()
    wrong = Customer().model_copy(update={"address": Address("Quay", "last week")})
    with pytest.raises(InvalidEditError, match="'customers' is not valid at since"):
        graph.edit_state(THREAD, {"customers": [wrong]}, by="ana")
    graph.update_state(THREAD, {"customers": [wrong]})
    graph.edit_state(THREAD, {"customers": [wrong, Customer()]}, by="ana")
    assert len(graph.get_state(THREAD).values["customers"]) == 2


@pytest.mark.parametrize("wrong", [Line(product="Cups"), "9", {"size": "huge"}])
def test_a_wrong_item_beside_an_object_is_refused(wrong):
    with pytest.raises(InvalidEditError):
        shop().edit_state(THREAD, {"customers": [Customer(), wrong]}, by="ana")
