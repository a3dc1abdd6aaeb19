"""Recognising small lists and dicts that msgspec writes exactly as they are, and that need no walk."""

from __future__ import annotations

from typing import Any, Final

_SCALARS: Final = frozenset((int, float, bool, type(None)))
_FEW: Final = 24
_LEVELS: Final = 4
_SMALL: Final = 1 << 20


def is_plain(data: list[Any] | dict[Any, Any]) -> bool:
    """Packing it may still fail, for a big integer or a lone surrogate."""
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
