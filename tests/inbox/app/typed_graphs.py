"""Graphs whose next step crashes unless it gets the classes that their states name."""

from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, field_validator

from redraft.graph import START, StateGraph


def chain(state, *nodes, **options):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile(**options)


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Address(BaseModel):
    street: str
    since: date | None = None


class Customer(BaseModel):
    name: str
    street: str = "Quay 1"
    born: date | None = None
    size: Size | None = None
    credit: Decimal | None = Field(default=None, decimal_places=2)
    is_member: bool | None = None
    billing: Address | None = None
    shipping: Address | None = Address(street="Dock 2")

    @field_validator("name")
    @classmethod
    def is_capitalised(cls, name):
        if not name[:1].isupper():
            raise ValueError("a name begins with a capital")
        return name


@dataclass
class Stop:
    port: str
    day: date | None = None


@dataclass
class Voyage:
    first: date | None = None
    last: date | None = None
    stops: list[Stop] = field(default_factory=list)

    def __post_init__(self):
        if self.first and self.last and self.last < self.first:
            raise ValueError("the last day is before the first")


class Booking(TypedDict):
    subject: str
    customer: Customer
    voyage: Voyage
    leaves: datetime
    loose: Any
    seen: str


def fill(state: Booking):
    leaves = datetime(2027, 1, 15, 9, 30, tzinfo=ZoneInfo("Europe/Paris"))
    voyage = Voyage(stops=[Stop("Oban"), Stop("Mull")])
    return {"customer": Customer(name="Bo"), "voyage": voyage, "leaves": leaves, "loose": [Stop("Iona")]}


def use(state: Booking):
    return {"seen": repr([state[name] for name in ("customer", "voyage", "leaves", "loose")])}


EDITABLE = ["customer", "voyage", "leaves", "loose"]
booking = chain(Booking, fill, use, interrupt_before=["use"], editable=EDITABLE)
desk = StateGraph(Booking).add_node("desk", booking).add_edge(START, "desk")
nested_booking = desk.compile(editable=EDITABLE)


class Signup(BaseModel):
    name: str
    day: date
    seats: int = Field(default=1, le=9)
    seen: str = ""


def note(state: Signup):
    return {"seen": f"{state.name}, {state.day:%d %B %Y}"}


signup = chain(Signup, note)


class Reminder(TypedDict):
    name: str
    day: date
    tone: str
    seen: str


def address(state: Reminder):
    return {"seen": f"{state.get('tone', 'Dear')} {state['name']}"}


def remind(state: Reminder):
    return {"seen": f"{state['seen']}, {state['day']:%d %B %Y}"}


reminder = chain(Reminder, address, remind)


class Steps(TypedDict):
    subject: str
    done: str


def check(state: Steps):
    return {"done": "check"}


def sign(state: Steps):
    return {"done": "sign"}


def post(state: Steps):
    return {"done": "post"}


two_stops = chain(Steps, check, sign, post, interrupt_before=["sign", "post"])


class Quota(Exception):
    def __str__(self):
        return "The monthly quota is used up"


def spend(state: Steps):
    raise Quota


quota = chain(Steps, spend)


def unbuildable(config):
    if config["configurable"]["__is_for_execution__"]:
        raise Quota
    return quota


NAMES = [
    "HumanInTheLoopMiddleware.after_model",
    "WWWWWWWWWWWWWWWW",
    "確認して送信するまでの手順",
    "PIIFilter",
]
naming = StateGraph(Steps).add_sequence([(name, check) for name in NAMES]).add_edge(START, NAMES[0])
long_names = naming.compile(interrupt_before=NAMES[:1])
