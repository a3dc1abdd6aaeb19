"""The numbers by which a task tells its questions, graphs and task functions apart.

A call, or a slot of a batch, keeps its numbers from one attempt to the next. Otherwise a replayed call, which
takes none, or a slot that comes first this time, would shift the others, and a question would get another's
answer.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from redraft.calls.earlier import Earlier
from redraft.calls.lanes import Lane, is_sure, position, races
from redraft.calls.values import extra_of


class Holder(NamedTuple):
    """What takes numbers of its own."""

    id: str
    key: bytes
    position: tuple[str, ...]


def holder_of(lane: Lane, kind: str) -> Holder | None:
    """Return the slot or the call that a lane is in. The task's own code just counts.

    A lane that races keeps only the numbers of its questions: should it get another name, they are still
    found by their values.
    """
    ledger, call, place = lane.ledger, lane.call, position(lane.path)
    is_slot = bool(lane.path) and lane.path[-1][1] != 0 and is_sure(lane.path[-1:])
    if not is_slot and call is not None and call.ledger is ledger:
        return Holder(call.id, call.key, call.position)
    if is_slot or (kind.startswith("ask") and races(lane.trail, len(ledger.trail), ledger.awaited)):
        return Holder("/".join(place), b"", place)
    return None


class Numbers:
    """The counters of one attempt. Its ledger's lock guards it."""

    def __init__(self, earlier: Earlier) -> None:
        self._reserved: set[tuple[str, int]] = set()
        self._unclaimed: dict[str, list[tuple[str, int]]] = {}
        """Those of the slots, and of the calls that will be made again."""
        self._ids: dict[tuple[bytes | None, tuple[str, ...]], list[str]] = {}
        """Their holders, by key and position, by key and lane, and by position alone."""
        taken = sorted(
            (note.row for notes in earlier.numbers.values() for note in notes), key=lambda row: row.at
        )
        # An equal call may have taken a number over, and used its answer. It stays with that one.
        holders = {tuple(extra_of(row)["numbers"]): row.parent for row in taken}
        for id, notes in earlier.numbers.items():
            noted = ((kind, number) for kind, number in (extra_of(note.row)["numbers"] for note in notes))
            numbers = [number for number in noted if holders[number] == id]
            self._reserved.update(numbers)
            if (
                id not in earlier.calls
                or id in earlier.void
                or extra_of(earlier.calls[id].row).get("runs_again")
            ):
                self._unclaimed[id] = numbers
                key, place = notes[-1].row.key, position(notes[-1].row.lane)
                for label in ((key, place), (key, _around(place)), (None, place)):
                    self._ids.setdefault(label, []).append(id)
        self._left: dict[str, list[tuple[str, int]]] = {}
        self._given: set[tuple[str, int]] = set()

    def take(self, kind: str, counter: Iterator[int], holder: Holder | None) -> int:
        """Return the next number, for a holder or for the task's own code."""
        if holder is not None and holder.id not in self._left:
            self._left[holder.id] = self._claim(holder)
        for own in self._left[holder.id] if holder is not None else ():
            if own[0] == kind and own not in self._given:
                self._given.add(own)
                return own[1]
        return next(number for number in counter if (kind, number) not in self._reserved)

    def _claim(self, holder: Holder) -> list[tuple[str, int]]:
        """Return the numbers of the earlier holder with the same arguments or, failing that, position."""
        key, place = holder.key, holder.position
        for label in (*(((key, place), (key, _around(place))) if key else ()), (None, place)):
            ids = self._ids.get(label, [])
            while ids:
                if (numbers := self._unclaimed.pop(ids.pop(), None)) is not None:
                    return numbers
        return []


def _around(place: tuple[str, ...]) -> tuple[str, ...]:
    """Return the lane of a position, with one name for all that race. A slot's numbers are its own."""
    return tuple(name if is_sure(((name, 0),)) else "" for name in place[:-1])
