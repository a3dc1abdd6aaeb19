"""From a value to a form and back, without a browser."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from enum import Enum
from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel, Field, SecretStr

from redraft.checkpoint.codec import decode, encode
from redraft.integrations.schemas import field_jsonschema
from redraft.server.inbox.entries import FormInput, Invalid, read, read_fields
from redraft.server.inbox.questions import question_of
from redraft.server.inbox.widgets import build
from redraft.types import Interrupt


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Account(BaseModel):
    owner: str = Field(alias="ownerName", pattern="^[A-Z]")
    key: SecretStr


@dataclass(frozen=True)
class Trip:
    day: date
    colour: Colour
    stops: tuple[str, ...]


class Tree(BaseModel):
    name: str
    left: "Tree | None" = None
    children: "list[Tree]" = []


class Note(TypedDict):
    text: str


def entry_for(widget, typed, path=()):
    """What a page sends, with `typed` keyed by the positions that lead to a control."""
    children = [entry_for(child, typed, (*path, i)) for i, child in enumerate(widget.children)]
    return FormInput(text=typed.get(path), children=children, origin=path[-1] if path else None)


def edited(value, typed, annotation=None):
    widget = build("Field", value, field_jsonschema(annotation or type(value)))
    return read_fields({"f": widget}, {"f": entry_for(widget, typed)}, {"f": annotation or type(value)})["f"]


@pytest.mark.parametrize(
    "value",
    [1.0, 10**30, "a\r\nb", b"\x00", None, {1: {2}}, [float("nan")], object(), "x" * 50_000, Tree(name="t")],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_is_left_alone_comes_back_itself(value):
    widget = build("Field", value, field_jsonschema(type(value)))
    assert read(widget, entry_for(widget, {})) is value


def test_an_edit_inside_a_record_keeps_its_classes():
    trip = Trip(date(2031, 1, 2), Colour.RED, ("a", "b"))
    typed = {(0,): "2031-03-04", (1,): "1", (2, 1): "c"}
    assert edited(trip, typed) == Trip(date(2031, 3, 4), Colour.BLUE, ("a", "c"))
    with pytest.raises(Invalid, match="Enter a date that exists"):
        edited(trip, {(0,): "soon"})


def test_a_secret_is_neither_shown_nor_lost():
    account = Account(ownerName="Ana", key="hunter2")
    assert "hunter2" not in build("", account).children[1].text
    assert edited(account, {(0,): "Bo"}) == Account(ownerName="Bo", key="hunter2")
    with pytest.raises(Invalid, match="pattern"):
        edited(account, {(0,): "bo"})


def test_keys_that_the_schema_does_not_name_are_kept():
    assert edited([{"text": "a", "more": 1}], {(0, 0): "b"}, list[Note]) == [{"text": "b", "more": 1}]


def test_an_edited_message_keeps_its_id_and_its_other_blocks():
    blocks = [{"type": "image", "url": "u"}, {"type": "text", "text": "old"}]
    (message,) = edited([AIMessage(blocks, id="m")], {(0, 1): "new"})
    assert message == AIMessage([blocks[0], {"type": "text", "text": "new"}], id="m")


def test_a_record_that_only_resembles_a_message_shows_all_its_members():
    widget = build("Post", {"role": "editor", "content": "Hi", "stars": 3})
    assert [child.label for child in widget.children] == ["Role", "Content", "Stars"]


def test_line_endings_stay_as_they_were():
    assert edited("a\r\nb", {(): "a\nc"}) == "a\r\nc"


@pytest.mark.parametrize("text", ["x" * 100_001, "word " * 20_000, "line\r\n" * 20_000], ids=len)
def test_the_passages_of_a_long_text_make_up_all_of_it(text):
    passages = [child.value for child in build("Book", text).children]
    assert "".join(passages) == text
    assert max(map(len, passages)) < 13_000


def test_items_that_the_page_left_out_are_kept():
    entry = FormInput(hidden=2, children=[FormInput(origin=3), FormInput(text="9")])
    assert read(build("List", [0, 1, 2, 3]), entry) == [0, 1, 3, 9]


@pytest.mark.parametrize("text", ["", "nan", "inf", "1,5", "twelve"])
def test_only_a_number_passes_for_one(text):
    with pytest.raises(Invalid, match="Enter a number"):
        edited(1.5, {(): text})


@pytest.mark.parametrize(
    ("choice", "answer"), [("0", "keep"), ("1", "discard")], ids=["keep the edit", "use the new result"]
)
def test_a_conflict_has_plain_choices(choice, answer):
    value = {"kind": "conflict", "field": "draft", "base": "a", "edited": "b", "current": "c"}
    assert question_of(Interrupt(value)).answer(FormInput(children=[FormInput(text=choice)])) == answer


@pytest.mark.parametrize(
    "value", [[], 3, None, {"kind": "effect"}, {"action_requests": "x", "review_configs": []}, ["a"]], ids=str
)
def test_a_value_that_only_resembles_a_known_question_gets_the_general_form(value):
    written = FormInput(children=[FormInput(children=[FormInput(text="fine")])])
    assert question_of(Interrupt(value)).answer(written) == "fine"


class Plan(BaseModel):
    at: datetime | None = None
    lasts: timedelta | None = None
    days: dict[str, date] = {}
    colours: set[Colour] = set()
    trips: list[Trip] | None = None


def test_what_is_added_to_a_model_has_its_declared_class_and_can_be_stored():
    trip = {"children": [{"text": "2031-03-04"}, {"text": "1"}, {"children": [{"text": "Oban"}]}]}
    members = [
        {"text": "2031-03-04 10:00+02:00"},
        {"text": "01:30:00"},
        {"children": [{"children": [{"text": "off"}, {"text": "20310305"}]}]},
        {"children": [{"text": "0"}]},
        {"text": "some", "children": [trip]},
    ]
    widget = build("Plan", Plan(), field_jsonschema(Plan))
    plan = read_fields({"f": widget}, {"f": FormInput(children=members)}, {"f": Plan})["f"]
    assert dict(decode(encode(plan))) == {
        "at": datetime(2031, 3, 4, 8, tzinfo=UTC),
        "lasts": timedelta(minutes=90),
        "days": {"off": date(2031, 3, 5)},
        "colours": {Colour.RED},
        "trips": [Trip(date(2031, 3, 4), Colour.BLUE, ("Oban",))],
    }
