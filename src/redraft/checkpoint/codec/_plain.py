"""Small values of a few exact types, which are most of what is stored and need no full walk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final, TypeAlias

from msgspec.msgpack import Encoder, Ext

from redraft.checkpoint.codec._format import INTERRUPT, TUPLE
from redraft.types import Interrupt

_pack: Final = Encoder().encode
_SCALARS: Final = frozenset((int, float, bool, type(None)))
_BARE: Final = frozenset((list, dict))
_FEW: Final = 24
_LEVELS: Final = 4
_SMALL: Final = 1 << 20
_Lower: TypeAlias = Callable[..., Any]


class NeedsWalk(Exception):
    """The value is too large for `LOWER`, or holds another type."""


def _list(value: Sequence[Any], room: int = _SMALL) -> list[Any]:
    if (count := len(value)) > _FEW or not (room := room // (count + 1)):
        raise NeedsWalk
    ready = []
    for item in value:
        if (kind := type(item)) is str:
            if len(item) > room:
                raise NeedsWalk
        elif kind not in _SCALARS:
            item = LOWER.get(kind, _other)(item, room)
        ready.append(item)
    return ready


def _dict(value: dict[Any, Any], room: int = _SMALL) -> dict[Any, Any]:
    if (count := len(value)) > _FEW or not (room := room // (count + 1)):
        raise NeedsWalk
    ready = value.copy()
    for key, item in ready.items():
        if type(key) is not str or len(key) > room:
            raise NeedsWalk
        if (kind := type(item)) is str:
            if len(item) > room:
                raise NeedsWalk
        elif kind not in _SCALARS and (kind not in _BARE or item):
            ready[key] = LOWER.get(kind, _other)(item, room)
    return ready


def _tuple(value: tuple[Any, ...], room: int = _SMALL) -> Ext:
    return Ext(TUPLE, _pack(_list(value, room)))


def _question(question: Interrupt, room: int = _SMALL) -> Ext:
    text, id, schema = parts = question.value, question.id, question.response_schema
    is_text = type(text) is type(id) is str and schema is None and len(text) + len(id) < room
    return Ext(INTERRUPT, _pack(parts if is_text else _list(parts, room)))


def _other(value: Any, room: int) -> Any:
    raise NeedsWalk


LOWER: Final[dict[type, _Lower]] = {list: _list, dict: _dict, tuple: _tuple, Interrupt: _question}
"""By type: returns what the walk would make of a value.

A container divides its `room` among its items, which bounds both the size and the depth.
"""


def is_plain(data: list[Any] | dict[Any, Any]) -> bool:
    """Say whether msgspec writes it as it is. That may still fail, for a big integer or a lone surrogate."""
    return _text_in(data, _LEVELS) < _SMALL


def _text_in(data: Any, levels: int) -> int:
    """Count the characters. Anything that is not plain counts as too many."""
    if len(data) > _FEW or not levels:
        return _SMALL
    size = 0
    if type(data) is dict:
        for key in data:
            if type(key) is not str:
                return _SMALL
            size += len(key)
        data = data.values()
    for item in data:
        cls = type(item)
        if cls is str:
            size += len(item)
        elif cls is dict or cls is list:
            if item and (size := size + _text_in(item, levels - 1)) >= _SMALL:
                return size
        elif cls not in _SCALARS:
            return _SMALL
    return size
