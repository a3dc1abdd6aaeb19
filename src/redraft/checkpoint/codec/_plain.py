"""Small values of a few exact types, which are most of what is stored and need no full walk."""

from __future__ import annotations

from typing import Any, Final

from msgspec.msgpack import Encoder, Ext

from redraft.checkpoint.codec._format import INTERRUPT, TUPLE
from redraft.types import Interrupt

_pack: Final = Encoder().encode
_SCALARS: Final = frozenset((int, float, bool, type(None)))
_BARE: Final = frozenset((list, dict))
_FEW: Final = 24
_LEVELS: Final = 4
_SMALL: Final = 1 << 20


class NeedsWalk(Exception):
    """The value is too large for `lowered`, or holds another type."""


def lowered(value: Any, room: int = _SMALL) -> Any:
    """Return what the walk makes of a dict, list, tuple or question.

    A container divides its `room` among its items, which bounds both the size and the depth.
    """
    cls = type(value)
    if cls is Interrupt:
        text, id, schema = value = value.value, value.id, value.response_schema
        if type(text) is type(id) is str and schema is None and len(text) + len(id) < room:
            return Ext(INTERRUPT, _pack(value))
    elif cls is not dict and cls is not list and cls is not tuple:
        raise NeedsWalk
    if len(value) > _FEW or not (room := room // (len(value) + 1)):
        raise NeedsWalk
    if cls is dict:
        ready = value.copy()
        for key in ready:
            if type(key) is not str or len(key) > room:
                raise NeedsWalk
        places = ready.items()
    else:
        places = enumerate(ready := list(value))
    for place, item in places:
        if (kind := type(item)) is str:
            if len(item) > room:
                raise NeedsWalk
        elif kind not in _SCALARS and (kind not in _BARE or item):
            ready[place] = lowered(item, room)
    return ready if cls is dict or cls is list else Ext(TUPLE if cls is tuple else INTERRUPT, _pack(ready))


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
