"""Appends to a long list of messages without looking at each of them again.

Reading 400 ids costs ten times as much as copying the list, and a reducer is nearly always handed the list
that it returned last. So the ids of the latest results are remembered.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeAlias

from redraft.engine.model.fields import are_equal

_LISTS_KEPT = 4
_SHORT = 8
_id_of = attrgetter("id")


_Known: TypeAlias = tuple[list[Any], list[Any], dict[Any, int]]
"""A list, held so that no other can take its `id()`; a private copy, which shows whether it was changed in
place since; and where each message id and each object was first appended, which lists that grew from one
list share."""

_known: OrderedDict[int, _Known] = OrderedDict()


def appended(left: list[Any], new: list[Any], accepts: Callable[[type], bool]) -> list[Any] | None:
    """Return `left + new`, or None unless all of `left` has an accepted type and an id that `new` lacks."""
    known = _known.get(id(left))
    if known is None or not are_equal(known[1], left):
        if not all(map(accepts, set(map(type, left)))):
            return None
        known = left, left.copy(), dict.fromkeys([*map(_id_of, left), *map(id, left)], -1)
        if None in known[2]:
            return None
        _remember(known)  # A router's trial fold is followed by the real one, from the same list.
    places = known[2]
    for place, message in enumerate(new, len(left)):
        # Whatever is in `left` has an earlier place. The object counts too: it may have been given a new id.
        if places.setdefault(message.id, place) != place or places.setdefault(id(message), place) != place:
            return None
    result = left + new
    _remember((result, result.copy(), places))
    return result


def _remember(known: _Known) -> None:
    if len(known[0]) > _SHORT:
        _known[id(known[0])] = known
        if len(_known) > _LISTS_KEPT:
            _known.popitem(last=False)


def release(messages: Any) -> None:
    """Let go of a list and of those that it grew from, so that a conversation does not outlive its run."""
    if (last := _known.get(id(messages))) is not None:
        for key in list(_known):  # Other threads may change it meanwhile.
            if (known := _known.get(key)) is not None and known[2] is last[2]:
                _known.pop(key, None)
