"""A quick way to copy a long list in a thread's cached head, and to see that it has not changed.

Each turn of a conversation needs messages of its own, and ends by comparing them with what is stored.
`marshal` does both in C, keeps exact types and order, and takes plain data only. An image never leaves
the process that made it.
"""

from __future__ import annotations

import marshal
from collections import deque
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import Any, Final, NamedTuple

from redraft.checkpoint.codec import encode_all
from redraft.checkpoint.log.packing import LIST, Live, Packed

SHORTEST: Final = 16
_VERSION: Final = 2
"""The last without back references, which would make the bytes depend on reference counts."""
_HEADER: Final = 5
_SLOTS: Final = ("__dict__", "__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__")
_contents = attrgetter(*_SLOTS[:2])


class Image(NamedTuple):
    packed: Packed
    """What it is an image of."""
    data: bytes
    classes: list[type] | None
    """Each item's class, where the items are pydantic models."""
    given: list[frozenset[str]]

    def copy(self) -> list[Any]:
        return _build(marshal.loads(self.data), self.classes, self.given)


def _build(contents: list[Any], classes: list[type] | None, given: list[frozenset[str]]) -> list[Any]:
    if classes is None:
        return contents
    from pydantic import BaseModel

    models: list[Any] = list(map(object.__new__, classes))
    columns = map(itemgetter(0), contents), map(itemgetter(1), contents), map(set, given), repeat(None)
    for slot, column in zip(_SLOTS, columns, strict=True):
        deque(map(vars(BaseModel)[slot].__set__, models, column), 0)
    return models


def _is_simple_model(cls: type) -> bool:
    return getattr(cls, "__private_attributes__", None) == {} and hasattr(cls, "__pydantic_fields__")


def confirm(live: Live, earlier: Image | None) -> Image | None:
    """Return an image of a list that is still what was packed. None leaves that question open."""
    items, (kind, parts) = live.value, live.packed
    assert isinstance(parts, list)
    if kind != LIST or len(items) != len(parts):
        return None
    classes: list[type] | None = list(map(type, items))
    if not all(map(_is_simple_model, set(classes or ()))):
        classes = None
    try:
        contents = items if classes is None else list(map(_contents, items))
        data = marshal.dumps(contents, _VERSION)
        known = _known_length(earlier, data, parts, classes)
        given = [] if classes is None else [frozenset(item.__pydantic_fields_set__) for item in items[known:]]
        # The copies are what is checked, since marshal turns anything with a buffer into bytes.
        copies = _build(
            marshal.loads(marshal.dumps(contents[known:], _VERSION)), classes and classes[known:], given
        )
        if encode_all(copies) != parts[known:]:
            return None
    except (ValueError, TypeError):
        return None
    return Image(live.packed, data, classes, earlier.given + given if earlier and known else given)


def _known_length(earlier: Image | None, data: bytes, parts: list[bytes], classes: list[type] | None) -> int:
    """Count the leading items that are as an earlier image has them."""
    if earlier is None:
        return 0
    old = earlier.packed[1]
    assert isinstance(old, list)
    is_same = parts[: len(old)] == old and (classes and classes[: len(old)]) == earlier.classes
    return len(old) if is_same and data.startswith(memoryview(earlier.data)[_HEADER:], _HEADER) else 0
