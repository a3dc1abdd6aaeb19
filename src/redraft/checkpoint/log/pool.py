"""The encoded values that calls have stored since the last snapshot, and the references to them.

A reference is a dict with one entry. `{place: count}` stands for so many values of the pool in a row.
`{place: [...]}` stands for one value that is spliced from bytes and from `[start, size]` slices of that one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Final

_PROBE: Final = 24
"""A shared run of fewer bytes is not worth a reference."""
_MOST_SOURCES: Final = 8


class Pool:
    """A writer's view of the pool. It owns `parts`, and only appends to it."""

    def __init__(self, parts: Iterable[bytes]) -> None:
        self.parts = list(parts)
        self.places = {part: place for place, part in enumerate(self.parts)}

    def add(self, part: bytes) -> None:
        self.places[part] = len(self.parts)
        self.parts.append(part)

    def refer(self, part: bytes, sources: Sequence[int]) -> Any:
        """Return a reference to a value, if it is in the pool or resembles a source. Else return it."""
        if len(part) < _PROBE:
            return part
        if (place := self.places.get(part)) is not None:
            return {place: 1}
        for place in nearest(sources):
            if len(pieces := _splice(part, self.parts[place])) > 1 or pieces[0] is not part:
                return {place: pieces}
        return part


def nearest(sources: Iterable[int]) -> Iterator[int]:
    """Yield the first few places, which are all that a value is compared with."""
    return islice(sources, _MOST_SOURCES)


def resolve(reference: dict[int, Any], pool: Sequence[bytes]) -> Sequence[bytes]:
    """Return the values that a reference stands for."""
    [(place, how)] = reference.items()
    if isinstance(how, int):
        if place + how > len(pool):
            raise IndexError("a reference reaches past the pool")
        return pool[place : place + how]
    source = pool[place]
    return [b"".join(p if isinstance(p, bytes) else source[p[0] : p[0] + p[1]] for p in how)]


def places_in(content: Any) -> Iterator[int]:
    """Yield the places that the references in a patch or a request name."""
    if isinstance(content, dict):
        [(place, how)] = content.items()
        yield from range(place, place + (how if isinstance(how, int) else 1))
    elif isinstance(content, list):
        for piece in content:
            yield from places_in(piece)


def _splice(part: bytes, source: bytes) -> list[Any]:
    """Take from `source` the run around the middle of `part`, and do the same on either side of that."""
    at = (len(part) - _PROBE) // 2
    found = source.find(part[at : at + _PROBE]) if at >= 0 else -1
    if found < 0:
        return [part] if part else []
    back = _agreement(part[:at], source[:found], at_end=True)
    size = back + _agreement(part[at:], source[found:], at_end=False)
    before, after = part[: at - back], part[at - back + size :]
    if size * 4 < len(part):  # A chance likeness. Going on would cut the value into crumbs.
        return [part]
    return [*_splice(before, source), [found - back, size], *_splice(after, source)]


def _agreement(one: bytes, other: bytes, *, at_end: bool) -> int:
    """Return for how many bytes two values agree, at their start or at their end."""
    size = min(len(one), len(other))
    if at_end:
        one, other = one[len(one) - size :][::-1], other[len(other) - size :][::-1]
    difference = int.from_bytes(one[:size]) ^ int.from_bytes(other[:size])
    return size - (difference.bit_length() + 7) // 8
