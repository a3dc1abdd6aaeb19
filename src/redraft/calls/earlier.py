"""What a task's earlier attempts recorded: its calls, and the notes that say which of them still stand."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

from redraft.calls.lanes import Path
from redraft.calls.values import extra_of
from redraft.checkpoint.log.calls import StoredCall

NOTE: Final = "note"
"""The kind of a row that is no call, but says something of others. Its name is one of the following."""
VOID: Final = "void"
"""They are not used again: the node failed on them, or has finished without them."""
SEEN: Final = "seen"
"""They came before a question."""
MOVED: Final = "moved"
"""It was used in the note's lane, and belongs there from now on."""
NUMBER: Final = "number"
"""The note's parent took a number for a question, a graph or a task function."""


class Earlier:
    """The rows of one task, with their notes applied."""

    def __init__(self, rows: Iterable[StoredCall]) -> None:
        self.calls: dict[str, StoredCall] = {}
        self.void: set[str] = set()
        self.settled: set[str] = set()
        """The calls before a question that no code ran beside. All their siblings had finished too."""
        self.seen: set[str] = set()
        self.last_seen: StoredCall | None = None
        self.moved: dict[str, Path] = {}
        self.numbers: dict[str, list[StoredCall]] = {}
        """By the id of a call, finished or not."""
        for stored in rows:
            if stored.row.kind == NOTE:
                self._apply(stored)
            else:
                self.calls[stored.row.id] = stored

    def _apply(self, note: StoredCall) -> None:
        row, extra = note.row, extra_of(note.row)
        if row.name == VOID:
            self.void.update(extra["ids"])
        elif row.name == SEEN:
            self.seen.update(extra["ids"])
            self.settled.update(extra["ids"] if extra.get("is_settled") else ())
            self.last_seen = note
        elif row.name == MOVED:
            self.moved[extra["ids"][0]] = row.lane
        else:
            self.numbers.setdefault(row.parent, []).append(note)

    def lane_of(self, call: StoredCall) -> Path:
        return self.moved.get(call.row.id, call.row.lane)

    def standing(self) -> list[StoredCall]:
        """Return the calls that may be used again, in the order in which they began."""
        found = (call for id, call in self.calls.items() if id not in self.void)
        return sorted(found, key=lambda call: call.row.at)
