"""Records that name a class: which kind a class is, and how each kind is split and rebuilt."""

from __future__ import annotations

import datetime as dt
import enum
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from redraft.checkpoint.codec import _format as codes
from redraft.checkpoint.codec import _models as models
from redraft.checkpoint.codec._attributes import assign, attributes, by_name, instance_dict, slots
from redraft.checkpoint.codec._classes import candidates, known
from redraft.checkpoint.codec._format import Attempt, Refused, Unresolved

_PLAIN_OBJECTS = frozenset(
    (
        *(("collections", name) for name in ("ChainMap", "UserDict", "UserList", "UserString")),
        *(("pydantic", name) for name in ("_SecretBase", "SecretField", "NameEmail", "Color", "RGBA")),
        *(("pydantic", name) for name in ("_BaseUrl", "_BaseMultiHostUrl")),
        *(("redraft", name) for name in ("Send", "Item")),
        ("types", "SimpleNamespace"),
        ("uuid", "UUID"),
    )
)
"""Library classes that are nothing but their attributes."""


def _clock(value: Any) -> tuple[Any, ...]:
    return value.hour, value.minute, value.second, value.microsecond, value.tzinfo


def _new_datetime(cls: Any, v: Any) -> Any:
    return dt.datetime.__new__(cls, v.year, v.month, v.day, *_clock(v), fold=v.fold)


def _filled(base: Any, fill: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def new(cls: Any, plain: Any) -> Any:
        instance = base.__new__(cls)
        fill(instance, plain)
        return instance

    return new


def _fill_ordered(instance: Any, plain: Any) -> None:
    for key, item in plain.items():
        OrderedDict.__setitem__(instance, key, item)


_BASES: dict[type, tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]] = {
    OrderedDict: (lambda v: OrderedDict(OrderedDict.items(v)), _filled(OrderedDict, _fill_ordered)),
    defaultdict: (
        lambda v: defaultdict(v.default_factory, dict.items(v)),
        _filled(defaultdict, lambda new, v: defaultdict.__init__(new, v.default_factory, v)),
    ),
    dict: (lambda v: dict(dict.items(v)), _filled(dict, dict.update)),
    deque: (
        lambda v: deque(deque.__iter__(v), v.maxlen),
        _filled(deque, lambda new, v: deque.__init__(new, v, v.maxlen)),
    ),
    list: (list.copy, _filled(list, list.extend)),
    set: (set, _filled(set, set.update)),
    bytearray: (bytearray, _filled(bytearray, bytearray.extend)),
    tuple: (lambda v: tuple(tuple.__iter__(v)), tuple.__new__),
    frozenset: (frozenset, frozenset.__new__),
    str: (str.__str__, str.__new__),
    bytes: (lambda v: bytes(memoryview(v)), bytes.__new__),
    int: (int.__int__, int.__new__),
    float: (float.__float__, float.__new__),
    complex: (complex.__complex__, complex.__new__),
    Decimal: (Decimal, Decimal.__new__),
    dt.datetime: (lambda v: _new_datetime(dt.datetime, v), _new_datetime),
    dt.date: (
        lambda v: dt.date(v.year, v.month, v.day),
        lambda cls, v: dt.date.__new__(cls, v.year, v.month, v.day),
    ),
    dt.time: (
        lambda v: dt.time(*_clock(v), fold=v.fold),
        lambda cls, v: dt.time.__new__(cls, *_clock(v), fold=v.fold),
    ),
    dt.timedelta: (
        dt.timedelta.__pos__,
        lambda cls, v: dt.timedelta.__new__(cls, v.days, v.seconds, v.microseconds),
    ),
}
"""For each base: how to copy an instance of a subclass to the base, and back, passing its methods by."""


def _base(cls: type) -> type:
    return next(base for base in cls.__mro__ if base in _BASES)


def plain_copy(value: Any) -> Any:
    """Return the content of a subclass's instance as an instance of the base."""
    return _BASES[_base(type(value))][0](value)


def _split_subclass(value: Any, _attempt: Attempt) -> list[Any]:
    cls: type = type(value)
    base = _base(cls)
    plain = plain_copy(value)
    try:
        _BASES[base][1](cls, base(1, 1, 1) if issubclass(base, dt.date) else base())
    except TypeError:
        raise Refused(cls, f"an extension type; convert it to {base.__name__}") from None
    if cls.__dictoffset__ and vars(value) is value:  # The idiom that makes a dict's keys its attributes.
        return [plain, None]
    inherited = slots(base)
    return [plain, by_name({name: item for name, item in attributes(value).items() if name not in inherited})]


def _build_subclass(cls: type, plain: Any, found: dict[str, Any] | None) -> Any:
    base = _base(cls)
    if type(plain) is not base:
        raise Unresolved
    instance = _BASES[base][1](cls, plain)
    if found is None:
        object.__setattr__(instance, "__dict__", instance)
        return instance
    return assign(instance, found)


def _split_named_tuple(value: Any, _attempt: Attempt) -> list[Any]:
    return [dict(zip(value._fields, tuple.__iter__(value), strict=True)), by_name(instance_dict(value))]


def _build_named_tuple(cls: Any, stored: dict[str, Any], found: dict[str, Any]) -> Any:
    fields = {**getattr(cls, "_field_defaults", {}), **stored}
    if not fields.keys() >= set(cls._fields):
        raise Unresolved
    return assign(tuple.__new__(cls, [fields[name] for name in cls._fields]), found)


def _split_enum(value: Any, attempt: Attempt) -> list[Any]:
    return [value._name_, attempt(value._value_)]


def _build_enum(cls: Any, name: str | None, value: Any) -> Any:
    if name in cls.__members__:
        return cls.__members__[name]
    for member in cls.__members__.values():  # It may have been renamed.
        if value is not None and member._value_ == value:
            return member
    try:
        return cls(value)  # Combined flags, and members that the class makes on demand.
    except (ValueError, TypeError):
        raise Unresolved from None


def _split_exception(error: Any, attempt: Attempt) -> list[Any]:
    """Keep what can be kept: refusing to record a failure would hide it behind another."""
    cls: type = type(error)
    members = slots(_first_builtin(cls))
    found = {
        name: stand_in
        for name, item in by_name(attributes(error)).items()
        if (item is not None or name not in members) and (stand_in := attempt(item)) is not None
    }
    args = error.args
    if isinstance(error, BaseExceptionGroup):
        args = (error.message, list(error.exceptions))
        found = {name: item for name, item in found.items() if name not in members}
    return [[attempt(arg) or repr(arg) for arg in args], found]


def _build_exception(cls: type, args: list[Any], found: dict[str, Any]) -> Any:
    if issubclass(cls, BaseExceptionGroup):
        if not all(isinstance(error, BaseException) for error in args[1]):
            raise Unresolved
        error: Any = BaseExceptionGroup.__new__(cls, *args)
    else:
        try:
            error = _blank_error(cls)
        except TypeError:
            raise Unresolved from None
    BaseException.args.__set__(error, tuple(args))  # type: ignore[attr-defined]
    return assign(error, found)


def _blank_error(cls: Any) -> Any:
    return _first_builtin(cls).__new__(cls)


def _first_builtin(cls: Any) -> Any:
    """Follow the bases that decide an instance's layout, which with several bases is not the MRO."""
    while cls.__module__ != "builtins":
        cls = cls.__base__
    return cls


def substitute_error(cls: type) -> type | None:
    """Return the builtin to store in place of an extension's error, which only the extension can make."""
    if issubclass(cls, BaseExceptionGroup):
        return None
    try:
        _blank_error(cls)
    except TypeError:
        return _first_builtin(cls)  # type: ignore[no-any-return]
    return None


def _build_object(cls: Any, found: dict[str, Any]) -> Any:
    native = next(base for base in cls.__mro__ if base is object or base.__module__ == "types")
    return assign(native.__new__(cls), found)


class Kind(NamedTuple):
    """How the instances of one kind of class are taken apart, rebuilt, and shown without their class."""

    split: Callable[[Any, Attempt], list[Any]]
    build: Callable[..., Any]
    describe: Callable[..., dict[str, Any]]


KINDS: dict[int, Kind] = {
    codes.OBJECT: Kind(lambda value, _: [by_name(attributes(value))], _build_object, dict),
    codes.DATACLASS: Kind(models.split_dataclass, models.build_dataclass, lambda fields, _: {**fields}),
    codes.MODEL: Kind(
        models.split_model, models.build_model, lambda fields, _, extra, _p, _r: {**fields, **(extra or {})}
    ),
    codes.MODEL_V1: Kind(
        models.split_model_v1, models.build_model_v1, lambda fields, _, extra, _p: {**fields, **extra}
    ),
    codes.ENUM: Kind(_split_enum, _build_enum, lambda name, value: {"name": name, "value": value}),
    codes.NAMED_TUPLE: Kind(_split_named_tuple, _build_named_tuple, lambda fields, _: {**fields}),
    codes.SUBCLASS: Kind(
        _split_subclass, _build_subclass, lambda plain, found: {"value": plain, **(found or {})}
    ),
    codes.EXCEPTION: Kind(_split_exception, _build_exception, lambda args, found: {"args": args, **found}),
    codes.CLASS: Kind(lambda *_: [], lambda cls: cls, dict),
}


@lru_cache(maxsize=4096)
def kind_of(cls: type) -> int | None:
    """Return the code of the record that stores instances of a class, if there is one."""
    if issubclass(cls, enum.Enum):
        return codes.ENUM
    if issubclass(cls, BaseException):
        return codes.EXCEPTION
    bases = {(str(base.__module__), base.__name__) for base in cls.__mro__}
    if ("pydantic.main", "BaseModel") in bases:
        return codes.MODEL
    if ("pydantic.v1.main", "BaseModel") in bases:
        return codes.MODEL_V1
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and hasattr(cls, "_make"):
        return codes.NAMED_TUPLE
    if issubclass(cls, tuple(_BASES)):
        return codes.SUBCLASS
    if hasattr(cls, "__dataclass_fields__"):
        return codes.DATACLASS
    if any((module.partition(".")[0], name) in _PLAIN_OBJECTS for module, name in bases):
        return codes.OBJECT
    return None


def build(code: int, ref: str, *parts: Any) -> Any:
    """Rebuild an instance of the class named `ref`, or raise `Unresolved` if no loaded class fits."""
    cls = known.get(ref)
    if cls is None or kind_of(cls) != code:
        fitting = (c for c in candidates(ref) if kind_of(c) == code or (code == codes.CLASS and kind_of(c)))
        if (cls := next(fitting, None)) is None:
            raise Unresolved
    return KINDS[code].build(cls, *parts)
