"""Values as lists of encoded parts, and the patches that build one such list from others."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, repeat
from operator import is_
from typing import Any, Final, TypeAlias

from msgspec import Struct

from redraft.checkpoint.codec import decode, decode_all, encode, encode_all
from redraft.engine.model.fields import are_equal

LIST: Final = 0
DICT: Final = 1
"""The parts are keys and values by turns."""
TEXT: Final = 2
"""The parts are pieces of a string that grew at its end."""


class Prefix:
    """The start of a list that is only appended to. The checkpoints of a growing field share that list."""

    __slots__ = ("whole", "size")

    def __init__(self, whole: list[bytes]) -> None:
        self.whole, self.size = whole, len(whole)

    def __len__(self) -> int:
        return self.size

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Prefix) and other.whole is self.whole:
            return other.size == self.size
        return isinstance(other, Prefix | list) and len(other) == self.size and self.copy() == other.copy()

    __hash__ = None  # type: ignore[assignment]

    def copy(self) -> list[bytes]:
        return self.whole[: self.size]


Packed: TypeAlias = bytes | tuple[int, list[bytes] | Prefix]
"""An encoded value, or a kind and parts. Only what was read from the log has a `Prefix`."""
Patch: TypeAlias = bytes | int | list[Any] | dict[int, Any] | None
"""An encoded value; or its place in the pool; or a kind, then parts and `[start, count]` runs of the pool.

In a task's row, a dict may stand for an encoded value that one of its calls returned.
"""

IMMUTABLE: Final = frozenset((str, int, float, bool, bytes, type(None)))
WORTH_SHARING: Final = 16
"""A value of fewer bytes is stored again rather than referred to."""
_WORTH_EXTENDING: Final = 64


class Live(Struct):
    """A value as it was when it was packed. `items` are the objects that the parts stand for."""

    value: Any
    packed: Packed
    items: list[Any] | None
    grew: bool = False
    """Whether it is the field's last value, untouched, with written items appended."""


def items_of(value: Any) -> list[Any] | None:
    """Return a list's items, or a dict's keys and values by turns. Other values have none."""
    if type(value) is list:
        return value.copy()
    return list(chain.from_iterable(value.items())) if type(value) is dict else None


def pack(value: Any, before: Live | None = None) -> Live:
    """Encode all of a value, but for the start of a text that `before` holds."""
    kind = type(value)
    if kind is list or kind is dict:
        items = items_of(value)
        assert items is not None
        return Live(value, (LIST if kind is list else DICT, encode_all(items)), items)
    if (
        kind is str
        and before is not None
        and type(old := before.value) is str
        and len(old) >= _WORTH_EXTENDING
    ):
        if value == old:
            return before
        if value.startswith(old):
            return Live(value, (TEXT, [*parts_of(before.packed), encode(value[len(old) :])]), None)
    return Live(value, encode(value), None)


def merged_by_id(value: Any, before: Live, write: Live) -> Live | None:
    """Pack what `add_messages` made, if it appended all that was written, without reading older messages.

    That reducer never repeats a message. One that a node has replaced in place with an equal one is left
    to the comparison at the end of the run.
    """
    old, new = before.items, write.items or [write.value]
    if type(value) is not list or type(before.value) is not list or old is None:
        return None
    items = old + new
    if not are_equal(items, value) or not all(map(is_, value[len(old) :], new)):
        return None
    return Live(value, (LIST, parts_of(before.packed) + parts_of(write.packed)), items, True)


def repack(value: Any, before: Live, writes: Sequence[Live], pure: bool) -> Live:
    """Pack what a reducer made, encoding only the items that are neither as `before` nor in `writes`.

    An item that is still the same object is taken to be unchanged. That is safe after a `pure` reducer,
    and after one that only appended.
    """
    items, old = items_of(value), before.items
    if items is None or old is None or type(value) is not type(before.value):
        return pack(value, before)
    kind, parts = before.packed
    assert isinstance(parts, list)
    written: dict[int, bytes] = {}
    rewritable = []
    for write in writes:
        for item, part in zip(write.items or (write.value,), parts_of(write.packed), strict=False):
            written[id(item)] = part
            if type(item) not in IMMUTABLE:
                rewritable.append(item)
    if len(items) >= len(old) and all(map(is_, old, items)):
        added = [written.get(id(item)) for item in items[len(old) :]]
        if None not in added and (pure or added) and not _was_rewritten(old, rewritable):
            return Live(value, (kind, parts + added), items, True)  # type: ignore[operator]
    if not pure:
        return pack(value)
    known = {**dict(zip(map(id, old), parts, strict=True)), **written}
    return Live(value, (kind, [known.get(id(item)) or encode(item) for item in items]), items)


def _was_rewritten(old: list[Any], written: list[Any]) -> bool:
    """Say whether a write holds one of the old items, which its node may have changed."""
    if len(written) == 1:
        return any(map(is_, old, repeat(written[0])))
    return bool(written) and not set(map(id, written)).isdisjoint(map(id, old))


def was_changed(before: Live, after: Live | None) -> bool:
    """Say whether a value that is being replaced, or whatever `after` drops of it, was changed in place."""
    if after is not None and after.grew:
        return False
    if before.items is None:
        return type(before.value) not in IMMUTABLE and encode(before.value) != before.packed
    now = items_of(before.value)
    assert now is not None
    if len(now) != len(before.items) or not all(map(is_, now, before.items)):
        return True
    parts = parts_of(before.packed)
    if after is not None and parts_of(after.packed)[: len(parts)] == parts:
        return False
    kept = set(parts_of(after.packed)) if after is not None else ()
    pairs = zip(now, parts, strict=True)
    return any(
        type(item) not in IMMUTABLE and part not in kept and encode(item) != part for item, part in pairs
    )


def unpack(packed: Packed) -> Any:
    """Decode a value, into objects that nobody else has."""
    if type(packed) is bytes:
        return decode(packed)
    kind, items = packed[0], decode_all(parts_of(packed))
    if kind == LIST:
        return items
    return dict(zip(items[::2], items[1::2], strict=True)) if kind == DICT else "".join(items)


def canonical(packed: Packed | None) -> Any:
    """Return something hashable that is equal for values of the same types, contents and order."""
    if packed is None or isinstance(packed, bytes):
        return packed
    return encode(unpack(packed)) if packed[0] == TEXT else (packed[0], *parts_of(packed))


def parts_of(packed: Packed | None) -> list[bytes]:
    """Return the parts of a value, which must not be changed. A value that is not split is its own part."""
    if packed is None:
        return []
    if isinstance(packed, bytes):
        return [packed]
    return packed[1] if isinstance(packed[1], list) else packed[1].copy()


def unshared(packed: Packed) -> Packed:
    """Return a value whose parts are a list of their own."""
    return (
        packed if isinstance(packed, bytes) or isinstance(packed[1], list) else (packed[0], packed[1].copy())
    )


def hint_of(packed: Packed | None) -> Any:
    """Return something hashable that equal values share. Unlike `canonical`, it does not grow with a list."""
    if packed is None or isinstance(packed, bytes) or packed[0] == TEXT:
        return canonical(packed)
    whole, size = _whole_of(packed)
    return packed[0], size, *whole[: min(size, 2)], *whole[max(size - 2, 0) : size]


def _whole_of(packed: Packed | None) -> tuple[list[bytes], int]:
    """Return a list that begins with a value's parts, and their number. Nothing is copied."""
    if isinstance(packed, tuple) and isinstance(packed[1], Prefix):
        return packed[1].whole, packed[1].size
    parts = parts_of(packed)
    return parts, len(parts)


def size_of(packed: Packed) -> int:
    """Return the bytes in a value's parts."""
    return len(packed) if isinstance(packed, bytes) else sum(map(len, parts_of(packed)))


def diff(packed: Packed, old: list[bytes], new: Sequence[bytes] = (), grew: bool = False) -> Patch:
    """Return the patch that builds a value from the pool `old + new`. If it `grew`, it starts with `old`."""
    if isinstance(packed, bytes):
        if len(packed) >= WORTH_SHARING and packed in (pool := [*old, *new]):
            return pool.index(packed)
        return packed
    kind, parts, size = packed[0], parts_of(packed), len(old)
    if grew and old and new and parts[size:] == new:
        return [kind, [0, size], [size, len(new)]]
    if old and (grew or (len(parts) >= size and parts[:size] == old)):
        return _runs([kind, [0, size]], parts[size:], list(new), size)
    if size > 64 * len(parts):  # Searching a long list for each of many small writes would not pay.
        return _runs([kind], parts, list(new), size)
    return _runs([kind], parts, [*old, *new], 0)


def _runs(patch: list[Any], parts: list[bytes], pool: list[bytes], offset: int) -> list[Any]:
    if not pool or not parts:
        return patch + parts
    if len(parts) == 1:
        return [*patch, [offset + pool.index(parts[0]), 1] if parts[0] in pool else parts[0]]
    if parts == pool:
        return [*patch, [offset, len(parts)]]
    places = dict(zip(reversed(pool), range(len(pool) - 1, -1, -1), strict=True))
    run: list[int] | None = None
    end = 0
    for part in parts:
        if run is not None and end < len(pool) and pool[end] == part:
            run[1] += 1
            end += 1
        elif (place := places.get(part)) is not None:
            run, end = [offset + place, 1], place + 1
            patch.append(run)
        else:
            run = None
            patch.append(part)
    return patch


def patched(patch: Patch, before: Packed | None, new: Sequence[bytes] = (), *, grows: bool = False) -> Packed:
    """Build a value from the pool of the parts of `before`, and then `new`.

    If it `grows` out of that value, as a field does, it shares that one's list where it only appends.
    """
    if isinstance(patch, bytes):
        return patch
    old, size = _whole_of(before)
    if isinstance(patch, int):
        return old[patch] if patch < size else new[patch - size]
    assert isinstance(patch, list)
    extends = grows and patch[1:2] == [[0, size]]
    parts: list[bytes] = []
    for piece in patch[1 + extends :]:
        if isinstance(piece, bytes):
            parts.append(piece)
            continue
        start, end = piece[0], piece[0] + piece[1]
        if end > size + len(new):
            raise IndexError("a patch reaches past its pool")
        parts += old[start : min(end, size)]
        parts += new[max(start - size, 0) : max(end - size, 0)]
    if not extends:
        return patch[0], parts
    is_last = isinstance(before, tuple) and isinstance(before[1], Prefix) and len(old) == size
    whole = old if is_last else old[:size]
    whole += parts
    return patch[0], Prefix(whole)
