"""Values to bytes.

msgspec would flatten tuples, subclasses and much else without a word, so it is only ever handed exact
builtins. Everything else becomes an extension record first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any, TypeAlias

from msgspec import Raw
from msgspec.msgpack import Encoder, Ext

from redraft.checkpoint.codec import _format as codes
from redraft.checkpoint.codec import _messages as messages
from redraft.checkpoint.codec import _records as records
from redraft.checkpoint.codec import _values as values
from redraft.checkpoint.codec._classes import known, reference
from redraft.checkpoint.codec._format import MAX_BYTES, MAX_DEPTH, TOO_DEEP, TOO_LARGE, OverLimit, Refused
from redraft.checkpoint.codec._opaque import Opaque
from redraft.errors import UnstorableValueError
from redraft.types import Interrupt

_pack = Encoder().encode
_FIXED: frozenset[type] = frozenset((float, bool, type(None)))
_MIN_INT, _MAX_INT = -(2**63), 2**64 - 1
_WORTH_REMEMBERING = 256
_MAX_PLANS = 4096

Plan: TypeAlias = Callable[["_Walk", Any, int], Any]


def encode(value: Any) -> bytes:
    """Return the canonical bytes of a value, or raise `UnstorableValueError`."""
    return encode_all((value,))[0]


def encode_all(values: Iterable[Any]) -> list[bytes]:
    """Return one blob for each value."""
    walk, blobs = _Walk(), []
    for value in values:
        walk.size, walk.seen = 0, None
        cls = type(value)
        try:
            ready = (_plans.get(cls) or plan(cls))(walk, value, 1)
            if walk.size > MAX_BYTES or len(blob := _pack(ready)) > MAX_BYTES:
                raise OverLimit(TOO_LARGE)
        except (Refused, OverLimit, RecursionError, AttributeError, TypeError, ValueError) as error:
            raise _unstorable(cls, error) from None
        blobs.append(blob)
    return blobs


def _unstorable(cls: type, error: Exception) -> UnstorableValueError:
    if isinstance(error, Refused):
        return UnstorableValueError(
            f"A value of type {error} cannot be stored. "
            "Use plain data, a dataclass or a pydantic model, or keep the object out of the state."
        )
    if isinstance(error, OverLimit):
        problem = str(error)
    elif isinstance(error, RecursionError):
        problem = TOO_DEEP
    else:
        problem = f"holds an object that cannot be read ({type(error).__name__}: {error})."
    return UnstorableValueError(f"A value of type {cls.__qualname__} cannot be stored: it {problem}")


class _Lowered:
    """A part that has been through the walk already."""

    __slots__ = ("ready",)

    def __init__(self, ready: Any) -> None:
        self.ready = ready


class _Walk:
    """Lowers one value to what msgspec writes exactly, counting at most as many bytes as that will take."""

    __slots__ = ("seen", "size")

    size: int
    seen: dict[tuple[int, int], tuple[Any, int, Any]] | None

    def lower(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise OverLimit(TOO_DEEP)
        before = self.size
        # Large parts are remembered, so that a value such as [[0] * n] * n is refused without a full walk.
        if self.seen is not None and (found := self.seen.get((id(value), depth))) is not None:
            ready = found[0]
            self.size += found[1]
        else:
            cls = type(value)
            ready = (_plans.get(cls) or plan(cls))(self, value, depth + 1)
            if self.size - before < _WORTH_REMEMBERING:
                return ready
            if self.seen is None:
                self.seen = {}
            self.seen[id(value), depth] = ready, self.size - before, value
        if self.size > MAX_BYTES:
            raise OverLimit(TOO_LARGE)
        return ready

    def items(self, items: Iterable[Any], depth: int) -> list[Any]:
        ready = list(items)
        size = len(ready)
        for index, item in enumerate(ready):
            cls = type(item)
            if cls is str and item.isascii():
                size += len(item)
            elif not (cls in _FIXED or (cls is int and _MIN_INT <= item <= _MAX_INT)):
                ready[index] = self.lower(item, depth)
        self.size += size
        return ready

    def mapping(self, mapping: dict[Any, Any], depth: int) -> Any:
        size = len(mapping)
        if not size:
            return {}
        ready = mapping.copy()
        for key in ready:
            if type(key) is not str or not (key.isascii() or _is_utf8(key)):
                return self.record(codes.DICT, [part for pair in ready.items() for part in pair], depth)
            size += len(key)
        for key, item in ready.items():
            cls = type(item)
            if cls is str and item.isascii():
                size += len(item)
            elif not (cls in _FIXED or (cls is int and _MIN_INT <= item <= _MAX_INT)):
                ready[key] = self.lower(item, depth)
        self.size += size
        return ready

    def record(self, code: int, parts: Iterable[Any], depth: int) -> Ext:
        ready = self.items(parts, depth)
        if self.size > MAX_BYTES:
            raise OverLimit(TOO_LARGE)
        return Ext(code, _pack(ready))

    def members(self, members: Any, depth: int) -> Ext:
        ready = self.items(members, depth)
        if self.size > MAX_BYTES:
            raise OverLimit(TOO_LARGE)
        code = codes.SET if type(members) is set else codes.FROZENSET
        return Ext(code, _pack(list(map(Raw, sorted(map(_pack, ready))))))

    def text(self, text: str, depth: int) -> Any:
        if not (text.isascii() or _is_utf8(text)):
            return self.record(codes.VALUE, ("str", *values.FORMS["str"].split(text)), 0)
        self.size += len(text)
        return text

    def integer(self, number: int, depth: int) -> Any:
        if _MIN_INT <= number <= _MAX_INT:
            return number
        return self.record(codes.VALUE, ("int", *values.FORMS["int"].split(number)), 0)

    def binary(self, data: bytes, depth: int) -> bytes:
        self.size += len(data)
        return data

    def opaque(self, value: Opaque, depth: int) -> Ext:
        self.size += len(value._payload)
        return Ext(value._code, value._payload)

    def attempt(self, value: Any, depth: int) -> _Lowered | None:
        before = self.size
        try:
            return _Lowered(self.lower(value, depth))
        except Refused:
            self.size = before
            return None


def _is_utf8(text: str) -> bool:
    try:
        _pack(text)
    except UnicodeEncodeError:
        return False
    return True


_BUILTIN_PLANS: dict[type, Plan] = {
    **dict.fromkeys(_FIXED, lambda _walk, value, _depth: value),
    str: _Walk.text,
    int: _Walk.integer,
    bytes: _Walk.binary,
    list: _Walk.items,
    dict: _Walk.mapping,
    set: _Walk.members,
    frozenset: _Walk.members,
    tuple: lambda walk, value, depth: walk.record(codes.TUPLE, value, depth),
    Interrupt: lambda walk, q, depth: walk.record(codes.INTERRUPT, (q.value, q.id, q.response_schema), depth),
    Opaque: _Walk.opaque,
    _Lowered: lambda _walk, value, _depth: value.ready,
}
_plans = dict(_BUILTIN_PLANS)


def plan(cls: type) -> Plan:
    """Choose, once for each class, how its instances are stored."""
    if len(_plans) > _MAX_PLANS:  # Classes made on the fly must not pile up.
        _plans.clear()
    if cls in _BUILTIN_PLANS:
        plan = _BUILTIN_PLANS[cls]
    elif type in cls.__mro__:
        plan = _lower_class
    elif (name := values.name_of(cls)) is not None:
        plan = _value_plan(name)
    elif (code := records.kind_of(cls)) is None:
        raise Refused(cls)
    elif code == codes.EXCEPTION and (builtin := records.substitute_error(cls)) is not None:
        plan = lambda walk, error, depth: walk.lower(builtin(str(error)), depth - 1)  # noqa: E731
    elif (compact := messages.code_of(cls)) is not None:
        plan = _message_plan(cls, compact)
    else:
        plan = _record_plan(cls, code)
    _plans[cls] = plan
    return plan


def _value_plan(name: str) -> Plan:
    split = values.FORMS[name].split
    return lambda walk, value, depth: walk.record(codes.VALUE, (name, *split(value)), depth)


def _record_plan(cls: type, code: int) -> Plan:
    ref, split = reference(cls), records.KINDS[code].split

    def lower(walk: _Walk, value: Any, depth: int) -> Any:
        known[ref] = cls
        return walk.record(code, (ref, *split(value, lambda part: walk.attempt(part, depth + 1))), depth)

    return lower


def _message_plan(cls: type, code: int) -> Plan:
    """Store a message in the compact form, or in that of any model if it has more or less than its fields.

    Every run compares its whole conversation at its end, so this makes no call for a usual field.
    """
    general, numbers = _record_plan(cls, codes.MODEL), messages.numbers_of(code)
    _, _, defaults, positional = messages.LAYOUTS[code]
    others = [(name, usual, type(usual)) for name, usual in defaults.items() if name not in positional]
    get_positional, count = itemgetter(*positional), len(defaults)

    def lower(walk: _Walk, message: Any, depth: int) -> Any:
        fields = message.__dict__
        given = numbers.get(frozenset(message.__pydantic_fields_set__))
        if given is None or len(fields) != count or message.__pydantic_extra__:
            return general(walk, message, depth)
        rest = {}
        try:
            leading = get_positional(fields)
            for name, usual, kind in others:
                value = fields[name]
                if value is not usual and (type(value) is not kind or value != usual):
                    rest[name] = value
        except KeyError:
            return general(walk, message, depth)
        parts = [given]
        for value in leading:
            if type(value) is str and value.isascii():
                walk.size += len(value)
            elif value is not None and (type(value) is not list or value):
                value = walk.lower(value, depth)
            parts.append(value)
        if rest:
            parts.append(walk.lower(rest, depth))
        return Ext(code, _pack(parts))

    return lower


def _lower_class(walk: _Walk, cls: type, depth: int) -> Any:
    """A class of storable values may itself be a value, as the schema of an answer is."""
    if records.kind_of(cls) is None:
        raise Refused(type, f"the class {cls.__qualname__} itself")
    known[ref := reference(cls)] = cls
    return walk.record(codes.CLASS, (ref,), depth)
