"""Values come back equal, of the same type, and with the same bytes."""

import array
import collections as c
import dataclasses
import datetime as dt
import enum
import functools
import http
import ipaddress
import json
import pathlib
import re
import threading
import time
import types
import typing
import uuid
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import msgspec
import pydantic
import pydantic.v1
import pytest
from dateutil import tz
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core import messages as m
from langchain_core.documents import Document

from redraft.checkpoint.codec import decode, decode_all, encode, encode_all, to_jsonable
from redraft.errors import NodeTimeoutError, UnstorableValueError
from redraft.types import Command, Interrupt, Overwrite, Send, TimeoutPolicy

T = typing.TypeVar("T")
Point = c.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", {"RED": (1, 0), "ODD": object()})
Level = enum.IntEnum("Level", "LOW HIGH")
Word = enum.StrEnum("Word", "YES NO")
Access = enum.Flag("Access", "READ WRITE")


def subclass(base, *args, **kwargs):
    value = type(f"My{base.__name__}", (base,), {})(*args, **kwargs)
    value.note = ("kept",)
    return value


class AttrDict(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    a: typing.Any
    b: int = dataclasses.field(init=False, default=3)


@dataclasses.dataclass
class Doubling:
    n: int

    def __post_init__(self):
        self.n *= 2
        self.derived = {self.n}

    @functools.cached_property
    def lock(self):
        return threading.Lock()


class Model(pydantic.BaseModel, extra="allow"):
    n: int = pydantic.Field(0, alias="N")
    anything: typing.Any = None
    _secret: tuple = ()

    @pydantic.field_validator("n")
    @classmethod
    def double(cls, n):
        return n * 2


class Box(pydantic.BaseModel, typing.Generic[T], frozen=True):
    item: T


class Old(pydantic.v1.BaseModel, extra="allow"):
    n: int
    s: pydantic.v1.SecretStr = pydantic.v1.SecretStr("x")
    _hidden: int = pydantic.v1.PrivateAttr(4)


@pydantic.dataclasses.dataclass
class Checked:
    n: int


class OwnMessage(m.AIMessage):
    mood: str = "calm"


def private_model():
    model = Model(N=2, anything={(1,): Box[int](item=1)}, more=(1, 2))
    model._secret = (Decimal(1),)
    return model


def parsed(annotation, value):
    return pydantic.TypeAdapter(annotation).validate_python(value)


CALL = {"name": "f", "args": {"q": "é", "n": [1, {"a": None}]}, "id": "c"}
USAGE = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
MESSAGES = [
    m.HumanMessage("hi"),
    m.HumanMessage("\ud800", name="ann", extra_field=(1,)),
    m.HumanMessage([{"type": "text", "text": "a"}], name="ann"),
    m.SystemMessage("be brief", additional_kwargs={"t": (1,)}),
    m.AIMessage("a", name="bot"),
    m.AIMessage("", tool_calls=[CALL]),
    m.AIMessage("", tool_calls=[{**CALL, "args": {"t": (1,), "big": 2**70}}]),
    m.AIMessage("", tool_calls=[{**CALL, "args": {"big": 2**70}}]),
    m.AIMessage("a", usage_metadata=USAGE, response_metadata={"m": "x"}, additional_kwargs={"r": None}),
    m.AIMessage(
        "a", response_metadata={1: Word.YES}, invalid_tool_calls=[{**CALL, "args": "{", "error": ""}]
    ),
    m.ToolMessage("r", tool_call_id="c", name="f"),
    m.ToolMessage("r", tool_call_id="c", status="error", artifact=Point(1, 2)),
    m.AIMessageChunk("a", tool_call_chunks=[{"name": "f", "args": '{"a', "id": "c", "index": 0}]),
    m.ChatMessage("a", role="judge"),
    m.RemoveMessage("1"),
    OwnMessage("a"),
]
VALUES = [
    *(None, True, 1, 1.0, -0.0, 2**64, -(2**63) - 1, 10**400, "é", "a\udfff", b"\0", ..., 1 + 2j),
    *((), (1, (2,)), {1, "a"}, frozenset({(1, 2), (3,)}), {1: 2, (1,): 3, None: 4}, {"\ud800": 1}),
    *(Point(1, (2,)), c.OrderedDict(b=1, a=2), c.defaultdict(list, a=[1]), c.Counter("aab"), AttrDict(a=1)),
    *(c.deque([1], maxlen=3), c.ChainMap({"a": 1}, {"a": 2}), types.MappingProxyType({"a": (1,)})),
    *(c.UserDict(a=1), c.UserList([1]), c.UserString("a"), types.SimpleNamespace(a=(1,))),
    *(bytearray(b"a"), array.array("d", [1.5]), range(1, 10**30, 2), slice(1, None), time.gmtime(0)),
    *(Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=5), re.compile("a", re.I), re.compile(b"a")),
    dt.datetime(2024, 11, 3, 1, 30, tzinfo=ZoneInfo("America/New_York"), fold=1),
    dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=-3), "BRT")),
    *(dt.datetime.max, dt.time(1, tzinfo=dt.UTC, fold=1), dt.date.min, dt.timedelta(-1, 2, 3)),
    *(pathlib.Path("/a"), pathlib.PureWindowsPath("C:/a"), ipaddress.ip_interface("10.0.0.1/8")),
    *(ipaddress.ip_address("fe80::1%eth0"), ipaddress.ip_network("10.0.0.0/8")),
    *(Colour.RED, Colour.ODD, Level.LOW, Word.NO, Access.READ | Access.WRITE, Access(0), re.I | re.M),
    *(subclass(dict, a=1), subclass(list, [1]), subclass(str, "a"), subclass(int, 2**80), subclass(set, {1})),
    *(subclass(float, 1.5), subclass(tuple, [1]), subclass(bytes, b"a"), subclass(c.OrderedDict, a=1)),
    *(subclass(c.defaultdict, int, a=1), subclass(c.Counter, "aa"), subclass(c.deque, [1], 2)),
    *(subclass(dt.datetime, 2020, 1, 2, 3), subclass(dt.date, 2020, 1, 2), subclass(Decimal, "1.0")),
    *(Frozen({1}), Doubling(1), Checked(1), private_model(), Box[int](item=1), Box(item=(1,))),
    *(pydantic.RootModel[list[int]]([1]), Old(n=1, more=(2,)), Model, http.HTTPStatus.OK),
    *(pydantic.SecretStr("s"), pydantic.SecretBytes(b"s"), pydantic.Secret[int](1)),
    *(pydantic.HttpUrl("https://example.com/a?b"), pydantic.PostgresDsn("postgres://u@a:1,b:2/db")),
    *(pydantic.NameEmail("A", "a@example.com"), parsed(pydantic.ByteSize, "1kb")),
    *(
        parsed(dt.datetime, "2020-01-01T00:00+02:00"),
        pydantic.v1.parse_obj_as(pydantic.v1.AnyUrl, "ab://c/d"),
    ),
    *(Send("n", (1,), timeout=2), Command(goto=[Send("n", 1)], update={"a": 1}), Overwrite([1])),
    *(Interrupt("?", "i", response_schema=Model), TimeoutPolicy(idle_timeout=dt.timedelta(1))),
    *(Document("text", metadata={"p": (1,)}), *MESSAGES),
]


def held(value):
    """An instance's attributes, less the note that `typing` leaves on one made as `Generic[int](...)`."""
    return {name: item for name, item in getattr(value, "__dict__", {}).items() if name != "__orig_class__"}


def assert_same(got, expected):
    assert type(got) is type(expected)
    assert got == expected
    assert encode(got) == encode(expected)


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_as_it_was(value):
    got = decode(encode(value))
    assert_same(got, value)
    if not isinstance(value, set | frozenset):
        assert repr(got) == repr(value)
    assert held(got) == held(value)
    assert encode([value]) == b"\x91" + encode(value)
    json.dumps(to_jsonable(value), allow_nan=False, ensure_ascii=False).encode()


hashable = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(st.characters(), max_size=5)
    | st.binary(max_size=5)
    | st.decimals(allow_nan=False)
    | st.uuids()
    | st.datetimes(timezones=st.sampled_from([None, dt.UTC]))
    | st.sampled_from([*Level, *Word, "\ud800", 2**64]),
    lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3),
    max_leaves=4,
)
anything = st.recursive(
    hashable,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.sets(hashable, max_size=3)
        | st.dictionaries(hashable | st.text(max_size=2), inner, max_size=3)
        | st.builds(Point, inner, inner)
        | st.builds(Frozen, inner)
        | inner.map(lambda item: Model(anything=item))
        | inner.map(lambda item: m.AIMessage("", id="1", response_metadata={"a": item}))
    ),
    max_leaves=8,
)


def shape(value):
    """Every type in a value, worked out without the codec."""
    if isinstance(value, dict):
        return type(value), [(shape(key), shape(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [shape(item) for item in value]
    if isinstance(value, set | frozenset):
        return type(value), sorted(repr(shape(item)) for item in value)
    if isinstance(value, pydantic.BaseModel):
        return type(value), shape(vars(value)), value.model_fields_set
    return type(value), shape(value.a) if isinstance(value, Frozen) else repr(value)


@settings(max_examples=120, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
@given(st.lists(anything, max_size=3))
def test_any_nesting_keeps_its_types_and_bytes(values):
    blobs = encode_all(values)
    got = decode_all(blobs)
    assert got == values
    assert shape(got) == shape(values)
    assert encode_all(got) == blobs
    assert encode(values)[1:] == b"".join(blobs)


def test_bytes_tell_apart_what_equality_does_not():
    values = [1, 1.0, True, Level.LOW, Decimal(1), {"a": 1, "b": 2}, {"b": 2, "a": 1}, [1], (1,), {1}]
    assert len(set(encode_all(values))) == len(values)
    assert list({0, 8}) != list({8, 0})
    assert encode({0, 8}) == encode({8, 0})


def test_plain_data_is_plain_msgpack():
    value = {"a": [1, "é", None, 2.5, b"x"]}
    assert encode(value) == msgspec.msgpack.encode(value)
    assert repr(decode(encode(float("nan")))) == "nan"


@pytest.mark.parametrize("message", MESSAGES)
def test_a_restored_message_behaves_normally(message):
    first, second = decode_all([encode(message)] * 2)
    assert first.model_dump() == message.model_dump()
    assert first.model_fields_set == message.model_fields_set
    assert first.model_copy(deep=True) == message
    first.name = "changed"
    first.additional_kwargs["k"] = 1
    getattr(first, "invalid_tool_calls", []).append(1)
    assert_same(second, message)
    assert encode(first) != encode(message)


def test_a_message_costs_few_bytes_beyond_its_text():
    for cls in (m.HumanMessage, m.AIMessage):
        assert len(encode(cls("x" * 500, id=str(uuid.UUID(int=1))))) < 550


def test_messages_are_shown_as_their_model_dump():
    for message in (m.AIMessage("", tool_calls=[CALL], usage_metadata=USAGE), m.HumanMessage("a", more=1)):
        assert to_jsonable(message) == message.model_dump()


@pytest.mark.parametrize(
    "error",
    [
        KeyError("a", (1,)),
        FileNotFoundError(2, "gone", "a.txt"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        json.JSONDecodeError("bad", "{", 1),
        NodeTimeoutError("n", 1.0, kind="run", run_timeout=0.5),
        ExceptionGroup("two", [ValueError(1), OSError(2, "b")]),
        StopIteration(4),
    ],
    ids=repr,
)
def test_an_exception_keeps_its_class_args_and_attributes(error):
    got = decode(encode(error))
    assert (type(got), str(got), repr(got), vars(got)) == (type(error), str(error), repr(error), vars(error))
    assert encode(got) == encode(error)


def test_an_exception_is_stored_even_if_parts_of_it_cannot_be():
    lock = threading.Lock()
    error = RuntimeError("failed", lock)
    error.lock, error.status = lock, 500
    got = decode(encode(error))
    assert (got.args, vars(got)) == (("failed", repr(lock)), {"status": 500})
    with pytest.raises(pydantic.ValidationError) as caught:
        Model(N="x")
    assert repr(decode(encode(caught.value))) == repr(ValueError(str(caught.value)))


def test_reading_a_cached_property_does_not_change_the_bytes():
    value = Doubling(1)
    before = encode(value)
    assert value.lock
    assert encode(value) == before


def test_a_private_attribute_that_the_class_makes_is_made_again_if_it_cannot_be_stored():
    class Guarded(pydantic.BaseModel):
        _lock = pydantic.PrivateAttr(default_factory=threading.Lock)
        _seen = pydantic.PrivateAttr(default_factory=list)

    value = Guarded()
    value._seen.append(1)
    got = decode(encode(value))
    assert got._seen == [1]
    assert got._lock.acquire(blocking=False)


def test_only_a_builtin_factory_of_a_defaultdict_is_kept():
    assert decode(encode(c.defaultdict(set)))["a"] == set()
    assert decode(encode(c.defaultdict(lambda: 1, a=2))).default_factory is None


def test_numpy_values_keep_dtype_and_shape():
    np = pytest.importorskip("numpy")
    arrays = [np.arange(6, dtype=">i2").reshape(2, 3).T, np.zeros((0, 2)), np.array(["a", "bc"]), np.array(1)]
    arrays += [np.array([(1, 2.0)], dtype="i4,f8"), np.array([{1}, None]), np.array(["2020"], "M8[D]")]
    for value in [*arrays, np.float64(1.5), np.bool_(True), np.str_("a"), np.datetime64("2020-01-01")]:
        got = decode(encode(value))
        assert (type(got), got.dtype, got.shape) == (type(value), value.dtype, value.shape)
        assert np.array_equal(got, value)
        assert encode(got) == encode(value)
        json.dumps(to_jsonable(value))
    assert decode(encode(arrays[0])).flags.writeable


@pytest.mark.parametrize(
    ("value", "name"),
    [(object(), "object"), ({"a": [Frozen(threading.Lock())]}, "_thread.lock"), (len, "builtin_function")],
)
def test_what_cannot_be_stored_is_refused_by_its_type(value, name):
    with pytest.raises(UnstorableValueError, match=name):
        encode(value)


def test_the_json_view_masks_secrets_and_survives_anything():
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    loop = []
    loop.append(loop)
    value = {
        "secret": Model(anything=[pydantic.SecretStr("s")]),
        "old": Old(n=1),
        "odd": (float("nan"), b"\xff", {2, 1}, Frozen(Level.LOW), loop),
        "keys": {1: "int", "1": "str"},
    }
    assert to_jsonable(value) == {
        "secret": {"n": 0, "anything": ["**********"]},
        "old": {"n": 1, "s": "**********"},
        "odd": ["NaN", "/w==", [1, 2], {"a": 1, "b": 3}, ["..."]],
        "keys": {"1'": "int", "1": "str"},
    }
    assert to_jsonable([Hostile()])[0].endswith("Hostile>")


@pytest.mark.parametrize("zone", [tz.gettz("Europe/Berlin"), tz.tzoffset("X", 3600), tz.tzutc()], ids=repr)
def test_a_time_in_a_zone_of_dateutil_goes_on_by_that_zones_rules(zone):
    winter, half_a_year = dt.datetime(2027, 1, 15, 9, tzinfo=zone), dt.timedelta(days=182)

    assert (decode(encode(winter)) + half_a_year).isoformat() == (winter + half_a_year).isoformat()
