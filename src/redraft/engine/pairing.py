"""Pairing new values with the old ones that they are versions of."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

Leaves = dict[tuple[Any, ...], Hashable]
"""The plain values inside a value, by their paths."""

_DEEPEST = 12


def pair(old: Sequence[Any], new: Sequence[Any]) -> dict[int, int]:
    """Return, by position in `new`, the position of its counterpart in `old`.

    Tool calls and messages pair by their ids. Other values pair with the closest, best pairs first.
    """
    old_ids, new_ids = [_id_of(value) for value in old], [_id_of(value) for value in new]
    pairs = _pair_equal(dict(_present(old_ids)), dict(_present(new_ids)))
    taken = set(pairs.values())
    olds = {at: _leaves_of(value) for at, value in enumerate(old) if at not in taken}
    news = {at: _leaves_of(value) for at, value in enumerate(new) if at not in pairs}
    pairs |= _pair_equal(
        *({at: frozenset(each.items()) for at, each in side.items()} for side in (olds, news))
    )
    taken = set(pairs.values())
    olds = {at: leaves for at, leaves in olds.items() if at not in taken}
    news = {at: leaves for at, leaves in news.items() if at not in pairs}
    for at, other in _closest_first(olds, news):
        if at not in pairs and other not in taken and None in (new_ids[at], old_ids[other]):
            pairs[at] = other
            taken.add(other)
    return pairs


def by_closeness(value: Any, others: Sequence[Any]) -> list[int]:
    """Return the positions of `others`, the closest to a value first. Ties keep their order."""
    own = _leaves_of(value)
    return sorted(range(len(others)), key=lambda at: -_likeness(own, _leaves_of(others[at])))


def _present(ids: Sequence[Hashable]) -> Iterator[tuple[int, Hashable]]:
    return ((at, id) for at, id in enumerate(ids) if id is not None)


def _pair_equal(old: Mapping[int, Hashable], new: Mapping[int, Hashable]) -> dict[int, int]:
    waiting: dict[Hashable, list[int]] = {}
    for at, key in reversed([*old.items()]):
        waiting.setdefault(key, []).append(at)
    return {at: waiting[key].pop() for at, key in new.items() if waiting.get(key)}


def _closest_first(old: Mapping[int, Leaves], new: Mapping[int, Leaves]) -> list[tuple[int, int]]:
    """Return every pair of positions, new and old. What all the values share counts for nothing."""
    if not old or not new:
        return []
    shared = set.intersection(*(set(leaves.items()) for leaves in (*old.values(), *new.values())))
    old, new = ({at: dict(leaves.items() - shared) for at, leaves in side.items()} for side in (old, new))
    scored = [(-_likeness(new[at], old[other]), abs(at - other), at, other) for at in new for other in old]
    return [(at, other) for _, _, at, other in sorted(scored)]


def _likeness(one: Leaves, other: Leaves) -> float:
    total = sum(_leaf_likeness(one[path], other[path]) for path in one.keys() & other.keys())
    return total / max(len(one), len(other), 1)


def _leaf_likeness(one: Hashable, other: Hashable) -> float:
    """Return 1 for equal values. Others get at most a half, so that one match outweighs two near misses."""
    if one == other:
        return 1
    if isinstance(one, int | float) and isinstance(other, int | float):
        return (1 - abs(one - other) / (abs(one) + abs(other))) / 2
    if isinstance(one, str) and isinstance(other, str):
        mine, theirs = _letter_pairs(one), _letter_pairs(other)
        return len(mine & theirs) / len(mine | theirs) / 2
    return 0


def _letter_pairs(text: str) -> set[str]:
    text = f" {text[:500]} "
    return {text[at : at + 2] for at in range(len(text) - 1)}


def _leaves_of(value: Any, path: tuple[Any, ...] = ()) -> Leaves:
    if value is None or isinstance(value, str | int | float | bytes):
        return {path: value}
    parts: Any = value if isinstance(value, Mapping) else getattr(value, "__dict__", None)
    if isinstance(value, list | tuple):
        parts = dict(enumerate(value))
    if parts is None or len(path) >= _DEEPEST:
        return {path: str(value)}
    leaves: Leaves = {}
    for name, part in parts.items():
        leaves |= _leaves_of(part, (*path, name))
    return leaves


def _id_of(value: Any) -> Hashable:
    """Return the id of a message or a tool call, in any of the shapes that a Send gives one; else None."""
    if isinstance(value, list) and value:
        ids = tuple(map(_id_of, value))
        return None if None in ids else ids
    if isinstance(value, Mapping):
        call = value.get("tool_call", value)
        is_call = isinstance(call, Mapping) and {"id", "name", "args"} <= call.keys()
        return str(call["id"]) if is_call and call["id"] is not None else None
    id = getattr(value, "id", None)
    return id if isinstance(id, str) and hasattr(value, "content") else None
