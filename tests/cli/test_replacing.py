from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel, Field, RootModel

from redraft.cli.replacing import replaced
from redraft.review.origins import holds


class Plan(BaseModel, frozen=True):
    title: str
    seats: int = Field(le=200)


@dataclass(frozen=True, slots=True)
class Trip:
    plan: Plan


class Pair(NamedTuple):
    price: float
    other: int


def paying(n):
    return AIMessage(
        [{"type": "tool_use", "id": "c120", "index": 120, "input": {"amount": n}}],
        id="m120",
        tool_calls=[{"name": "pay120", "id": "c120", "args": {"amount": n, "name": f"{n} seats"}}],
    )


@pytest.mark.parametrize(
    "make",
    [
        int,
        float,
        Decimal,
        paying,
        lambda n: {"content": paying(n).content, "tool_calls": paying(n).tool_calls},
        lambda n: [{"type": "text", "text": f"{n}", "id": "lc_a120b"}, {"type": "order", "id": f"A-{n}"}],
        lambda n: Trip(Plan(title=f"ferry {n}", seats=n)),
        lambda n: RootModel[list[int]]([n]),
        lambda n: {"120": [Pair(float(n), 1200), {f"{n}"}, True]},
    ],
)
def test_text_and_whole_numbers_are_replaced_in_a_copy_of_the_same_type(make):
    before = make(120)
    assert repr(replaced(before, "120", "180")) == repr(make(180))
    assert before == make(120)
    assert replaced(before, "77", "180") is before


def test_the_id_of_a_content_block_is_not_the_origin_of_a_number():
    blocks = [{"type": "text", "text": "3 kettles", "id": "lc_b7e"}]
    for result in (blocks, AIMessage(blocks)):
        assert holds(result, "3") and not holds(result, "7")
    assert holds({"type": "order", "id": "A-7"}, "7")


def test_a_model_still_checks_its_fields():
    with pytest.raises(ValueError, match="Plan refuses it: seats"):
        replaced(Plan(title="", seats=120), "120", "300")


def test_the_command_replaces_a_number_or_says_why_not(redraft):
    redraft.start("straight")
    redraft("edit", "t", "count=1200")
    assert "count=1800" in redraft.refused("edit", "t", "--replace", "120", "180")
    assert "'many' is not" in redraft.refused("edit", "t", "--replace", "1200", "many")
    redraft("edit", "t", "--replace", "1200", "180")
    assert redraft.values()["count"] == 180
