"""The numbers by which a task tells its questions, graphs and task functions apart, where calls take them.

A call keeps its numbers from one attempt to the next. Otherwise a replayed call, which takes none, would
shift those of the next, and that one's question would get an earlier one's answer.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from redraft.calls.earlier import Earlier
from redraft.calls.lanes import position
from redraft.calls.values import extra_of

if TYPE_CHECKING:
    from redraft.calls.open_call import OpenCall


class Numbers:
    """The counters of one attempt. Its ledger's lock guards it."""

    def __init__(self, earlier: Earlier) -> None:
        self._reserved = {
            tuple(extra_of(n.row)["numbers"]) for notes in earlier.numbers.values() for n in notes
        }
        self._unclaimed = {
            id: notes
            for id, notes in earlier.numbers.items()
            if id not in earlier.calls
            or id in earlier.void
            or extra_of(earlier.calls[id].row).get("runs_again")
        }
        """Those of the calls that will be made again."""
        self._left: dict[OpenCall, list[tuple[str, int]]] = {}
        self._given: set[tuple[str, int]] = set()

    def take(self, kind: str, counter: Iterator[int], call: OpenCall | None) -> int:
        """Return the next number, for a call or for the task's own code."""
        if call is not None and call not in self._left:
            self._left[call] = self._claim(call)
        for own in self._left[call] if call is not None else ():
            if own[0] == kind and own not in self._given:
                self._given.add(own)
                return own[1]
        return next(number for number in counter if (kind, number) not in self._reserved)

    def _claim(self, call: OpenCall) -> list[tuple[str, int]]:
        """Return the numbers of the earlier call with the same arguments or, failing that, position."""
        ranks = {
            id: (not call.key or notes[-1].row.key != call.key, position(notes[-1].row.lane) != call.position)
            for id, notes in reversed(self._unclaimed.items())
        }
        best = min(ranks, key=ranks.__getitem__, default=None)
        if best is None or all(ranks[best]):
            return []
        numbers = (extra_of(note.row)["numbers"] for note in self._unclaimed.pop(best))
        return [(kind, number) for kind, number in numbers]
