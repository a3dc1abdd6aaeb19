"""A quick way to copy a long list in a thread's cached head, and to see that it has not changed.

Each turn of a conversation needs messages of its own, and ends by comparing them with what is stored.
`marshal` does both in C, keeps exact types and order, and takes plain data only. An image never leaves
the process that made it.
"""

from __future__ import annotations

import marshal
from collections import deque
from functools import lru_cache
from itertools import repeat
from operator import attrgetter, is_
from typing import Any, Final, NamedTuple

from redraft.checkpoint.codec import encode_all
from redraft.checkpoint.log.packing import LIST, Live, Packed

SHORTEST: Final = 16
_VERSION: Final = 2
"""The last without back references, which would make the bytes depend on reference counts."""
_HEADER: Final = 5
_SLOTS: Final = ("__dict__", "__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__")
_dict_of, _extra_of = map(attrgetter, _SLOTS[:2])


class Shape(NamedTuple):
    """What a pydantic model is, apart from the values of its fields."""

    cls: type
    template: dict[str, None]
    given: frozenset[str]
    has_extra: bool
    """Whether its `__pydantic_extra__` is an empty dict, rather than None."""


class Image(NamedTuple):
    packed: Packed
    """What it is an image of."""
    data: bytes
    shapes: list[Shape] | None
    """One for each item, where the items are models."""

    def copy(self) -> list[Any]:
        return _build(marshal.loads(self.data), self.shapes)


def _build(contents: list[Any], shapes: list[Shape] | None) -> list[Any]:
    if not shapes:
        return contents
    from pydantic import BaseModel

    classes, templates, given, has_extra = zip(*shapes, strict=True)
    models: list[Any] = list(map(object.__new__, classes))
    dicts = list(map(dict.copy, templates))
    deque(map(dict.update, dicts, map(zip, templates, contents)), 0)
    extras: list[Any] = [{} if flag else None for flag in has_extra]
    for slot, column in zip(_SLOTS, (dicts, extras, map(set, given), repeat(None)), strict=True):
        deque(map(vars(BaseModel)[slot].__set__, models, column), 0)
    return models


def _is_simple_model(cls: type) -> bool:
    return getattr(cls, "__private_attributes__", None) == {} and hasattr(cls, "__pydantic_fields__")


def _shape_of(model: Any) -> Shape:
    given, extra = frozenset(model.__pydantic_fields_set__), model.__pydantic_extra__
    cls: type = type(model)
    return _shared_shape(cls, tuple(model.__dict__), given, extra is not None)


@lru_cache(maxsize=256)
def _shared_shape(cls: type, names: tuple[str, ...], given: frozenset[str], has_extra: bool) -> Shape:
    return Shape(cls, dict.fromkeys(names), given, has_extra)


def confirm(live: Live, earlier: Image | None) -> Image | None:
    """Return an image of a list that is still what was packed. None leaves that question open."""
    items, (kind, parts) = live.value, live.packed
    assert isinstance(parts, list) and live.items is not None
    if kind != LIST or len(items) != len(parts) or not all(map(is_, items, live.items)):
        return None
    are_models = all(map(_is_simple_model, set(map(type, items))))
    if are_models and any(map(_extra_of, items)):
        return None
    contents = list(map(tuple, map(dict.values, map(_dict_of, items)))) if are_models else items
    try:
        data = marshal.dumps(contents, _VERSION)
        known = _known_length(earlier, data, parts)
        shapes = list(map(_shape_of, items[known:])) if are_models else None
        # The copies are what is checked, since marshal turns anything with a buffer into bytes.
        if (
            encode_all(_build(marshal.loads(marshal.dumps(contents[known:], _VERSION)), shapes))
            != parts[known:]
        ):
            return None
    except (ValueError, TypeError):
        return None
    if earlier is not None and known:
        if (shapes is None) != (earlier.shapes is None):
            return None
        shapes = earlier.shapes and earlier.shapes + (shapes or [])
    return Image(live.packed, data, shapes)


def _known_length(earlier: Image | None, data: bytes, parts: list[bytes]) -> int:
    """Count the leading items that are as an earlier image has them."""
    if earlier is None:
        return 0
    old = earlier.packed[1]
    assert isinstance(old, list)
    is_same = parts[: len(old)] == old and data.startswith(memoryview(earlier.data)[_HEADER:], _HEADER)
    return len(old) if is_same else 0
