"""Limits on what is stored, and damaged bytes."""

import collections
import dataclasses
import datetime as dt
import random
import re
from decimal import Decimal

import msgspec
import pydantic
import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from redraft.checkpoint.codec import MAX_BYTES, MAX_DEPTH, decode, decode_all, encode, to_jsonable
from redraft.errors import DamagedRecordError, UnstorableValueError


@dataclasses.dataclass
class Link:
    next: object


class Chain(pydantic.BaseModel):
    next: object


def nest(wrap, times):
    value = 1
    for _ in range(times):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("wrap", "levels"),
    [
        (lambda v: [v], 1),
        (lambda v: (v,), 1),
        (lambda v: {"a": v}, 1),
        (lambda v: {1: v}, 1),
        (lambda v: frozenset([v]), 1),
        (Link, 2),
        (lambda v: Chain(next=v), 2),
    ],
)
def test_nesting_is_stored_up_to_the_limit_and_refused_past_it(wrap, levels):
    blob = encode(nest(wrap, MAX_DEPTH // levels))
    assert encode(decode(blob)) == blob
    with pytest.raises(UnstorableValueError, match="nested deeper"):
        encode(nest(wrap, MAX_DEPTH // levels + 2))


def test_a_cycle_is_refused():
    link, error = Link(None), ValueError()
    link.next, error.again = [link, link], error
    for value in (link, error):
        with pytest.raises(UnstorableValueError, match="contains itself"):
            encode(value)


@pytest.mark.parametrize(
    "make",
    [
        lambda: bytes(MAX_BYTES + 1),
        lambda: ["x" * 2**20] * 100_000,
        lambda: [[("x" * 2**19,) * 20] * 20] * 20,
        lambda: [[0] * 100_000] * 100_000,
        lambda: nest(lambda v: [v, v], 100),
        lambda: AIMessage("", response_metadata=nest(lambda v: {"a": v, "b": v}, 100)),
    ],
)
def test_a_value_past_the_size_limit_is_refused(make):
    encode(AIMessage(""))
    with pytest.raises(UnstorableValueError, match="256 MiB"):
        encode(make())


def record(code, *parts):
    return msgspec.msgpack.encode(msgspec.msgpack.Ext(code, msgspec.msgpack.encode(parts)))


@pytest.mark.parametrize(
    "blob",
    [
        b"",
        b"\x01\x01",
        b"\xdd\xff\xff\xff\xff",
        b"\x91" * 100_000,
        record(120),
        record(68, "bytearray", 10**12),
        record(68, "eval", "1"),
        record(68, "defaultdict", {}, "print"),
        record(68, "ZoneInfo", "../../zone"),
        record(73, "gone:Class", 1),
        record(96, 0),
    ],
    ids=lambda blob: blob[:12].hex(),
)
def test_malformed_bytes_are_reported_as_damage(blob):
    with pytest.raises(DamagedRecordError):
        decode(blob)


def test_a_blob_cut_short_does_not_borrow_from_the_next():
    with pytest.raises(DamagedRecordError):
        decode_all([b"\x92\x01", b"\x02\x03"])


@pytest.mark.filterwarnings("ignore")
def test_corrupted_bytes_give_a_value_or_a_damage_error():
    samples = [
        HumanMessage("hi", id="1"),
        AIMessage("", id="2", tool_calls=[{"name": "f", "args": {"a": (1,)}, "id": "c"}]),
        ToolMessage("r", id="3", tool_call_id="c", status="error"),
        Chain(next=Link({1: {2, 3}})),
        [dt.datetime(2020, 1, 1, tzinfo=dt.UTC), Decimal(1), re.compile("a+"), 2**70, range(3)],
        [collections.defaultdict(list), collections.deque([1], 2), bytearray(2), OSError(2, "x"), re.I],
    ]
    blobs, chance = [encode(sample) for sample in samples], random.Random(0)
    outcomes = collections.Counter()
    for _ in range(8000):
        blob = bytearray(chance.choice(blobs))
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(blob))
            blob[at : at + chance.choice((1, 1, 1, 1, 0, 2))] = chance.randbytes(1)
        try:
            to_jsonable(decode(bytes(blob)))
            outcomes["read"] += 1
        except DamagedRecordError:
            outcomes["damaged"] += 1
    assert min(outcomes["read"], outcomes["damaged"]) > 100
