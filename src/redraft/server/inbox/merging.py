"""Putting two people's changes to one value together, member by member and item by item."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from redraft.channels.base import MISSING
from redraft.checkpoint.codec import to_jsonable
from redraft.server.inbox import words
from redraft.server.inbox.widgets import members, with_members

_MOST_COMPARED, _COMPARED_TEXT, _ALIKE = 400, 400, 0.6
"""How many pairs of changed items are compared, by how much of their text, and when two count as one."""


@dataclass
class Merge:
    """A three-way merge. Where both changed the same thing, mine wins, and the place is noted."""

    contested: list[str] = field(default_factory=list)
    """Such as “Customer → Name”."""

    def of(self, base: Any, mine: Any, theirs: Any, place: str) -> Any:
        """Return `theirs` with the changes from `base` to `mine`. `MISSING` stands for no value."""
        if _same(base, mine):
            return theirs
        if _same(base, theirs) or _same(mine, theirs):
            return mine
        if type(mine) is type(theirs):
            if base is MISSING or base is None:
                base = type(mine)() if type(mine) in (list, dict, set) else base
            if type(base) is type(mine) and (merged := self._parts(base, mine, theirs, place)) is not MISSING:
                return merged
        self.contested.append(place)
        return mine

    def _parts(self, base: Any, mine: Any, theirs: Any, place: str) -> Any:
        if isinstance(mine, set | frozenset):
            return (theirs - (base - mine)) | (mine - base)
        if type(mine) in (list, tuple):
            return type(mine)(self._items(base, mine, theirs, place))
        old, own, other = members(base), members(mine), members(theirs)
        if old is None or own is None or other is None:
            return MISSING
        merged = {}
        for name in {**other, **own}:
            was, given, other_given = (side.get(name, MISSING) for side in (old, own, other))
            if (value := self.of(was, given, other_given, f"{place} → {words.label(name)}")) is not MISSING:
                merged[name] = value
        if isinstance(mine, dict):
            return merged
        try:
            return with_members(theirs, {k: v for k, v in merged.items() if v is not other.get(k, MISSING)})
        except (ValueError, TypeError):  # Each change passes the class's own checks, but not both.
            return MISSING

    def _items(
        self, base: Sequence[Any], mine: Sequence[Any], theirs: Sequence[Any], place: str
    ) -> list[Any]:
        """Keep their order. What I added, or changed though they removed it, comes last."""
        in_mine, in_theirs = _positions(base, mine), _positions(base, theirs)

        def merged(origin: int) -> Any:
            own = mine[in_mine[origin]] if origin in in_mine else MISSING
            other = theirs[in_theirs[origin]] if origin in in_theirs else MISSING
            return self.of(base[origin], own, other, f"{place} → item {origin + 1}")

        origins = {position: origin for origin, position in in_theirs.items()}
        items = [merged(origins[i]) if i in origins else item for i, item in enumerate(theirs)]
        items += [merged(origin) for origin in sorted(in_mine.keys() - in_theirs.keys())]
        added = {words.prose(item) for i, item in enumerate(theirs) if i not in origins}
        kept = set(in_mine.values())
        items += [item for i, item in enumerate(mine) if i not in kept and words.prose(item) not in added]
        return [item for item in items if item is not MISSING]


def _same(one: Any, other: Any) -> bool:
    try:
        return one is other or (type(one) is type(other) and bool(one == other))
    except Exception:  # Arrays, for one, do not compare to a single truth.
        return False


def _positions(base: Sequence[Any], side: Sequence[Any]) -> dict[int, int]:
    """Return where each item of `base` is now, changed or not. One that was removed is left out."""
    old, new = list(map(_identity, base)), list(map(_identity, side))
    found = {i: i for i in range(len(old)) if len(old) == len(new) and old[i] == new[i]}
    free: dict[str, list[int]] = defaultdict(list)
    for position in reversed(range(len(new))):
        if position not in found:
            free[new[position]].append(position)
    for origin, identity in enumerate(old):
        if origin not in found and free[identity]:
            found[origin] = free[identity].pop()
    origins = [origin for origin in range(len(old)) if origin not in found]
    positions = {position for left in free.values() for position in left}
    pairs = [(origin, origin) for origin in origins if len(old) == len(new)]
    if len(origins) * len(positions) <= _MOST_COMPARED:
        scored = [(-_likeness(base[o], side[p]), o, p) for o in origins for p in positions]
        pairs = [(o, p) for score, o, p in sorted(scored) if -score >= _ALIKE] + pairs
    for origin, position in pairs:
        if origin not in found and position in positions:
            found[origin] = position
            positions.remove(position)
    return found


def _identity(item: Any) -> str:
    """Return what tells an item from the others: its id if it has one, as messages do."""
    id = (members(item) or {}).get("id")
    return json.dumps(to_jsonable([item] if id is None else {"id": id}))


def _likeness(one: Any, other: Any) -> float:
    if None not in ((members(one) or {}).get("id"), (members(other) or {}).get("id")):
        return 0
    first, second = (words.prose(item)[:_COMPARED_TEXT] for item in (one, other))
    return SequenceMatcher(None, first, second, autojunk=False).ratio()
