"""Taking checkpoints out of a thread, so that the others read as they did."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter

from msgspec.structs import replace

from redraft.checkpoint.log.calls import CALLS
from redraft.checkpoint.log.chain import Stored, replay
from redraft.checkpoint.log.history import Log
from redraft.checkpoint.log.packing import diff
from redraft.checkpoint.log.pool import places_in
from redraft.checkpoint.log.rows import (
    ANY,
    AUDIT_NS,
    CALL,
    DIFF,
    LAST,
    SNAPSHOT,
    STEPS,
    TASK,
    WHOLE,
    WRITES,
    Row,
    ThreadRow,
)
from redraft.checkpoint.log.rows import TASKS as TASK_ROWS
from redraft.checkpoint.log.tail_counts import missing_rows
from redraft.engine import snapshot
from redraft.engine.model.addresses import remembers
from redraft.engine.model.records import Checkpoint

Line = dict[str, Checkpoint]
"""The checkpoints of one namespace by id, oldest first."""
Kept = dict[str, set[str]]
"""Checkpoint ids, by namespace."""


class Contents:
    """All the rows of one thread, and the checkpoints that they hold."""

    def __init__(self, log: Log, thread: ThreadRow) -> None:
        self.log, self.thread, self.sealer = log, thread, log.sealer
        rows = log.backend.rows(thread.thread_id)
        self.rows = {ns: list(own) for ns, own in groupby(rows, itemgetter(0))}
        self.audit = self.rows.pop(AUDIT_NS, [])
        self.lines: dict[str, Line] = {}
        for ns, own in self.rows.items():
            self.lines[ns] = {checkpoint.id: checkpoint for checkpoint in log.read(thread.thread_id, own)}
        self.head = self._last("")

    def _last(self, ns: str) -> Checkpoint | None:
        return next(reversed(self.lines.get(ns, {}).values()), None)

    def all_rows(self) -> list[Row]:
        """Return the rows of every namespace, then those of the audit."""
        return [*chain.from_iterable(self.rows.values()), *self.audit]

    def require_whole(self) -> None:
        """Raise `DamagedRecordError` if rows are missing at the end of the audit or of a namespace."""
        log, thread = self.log, self.thread
        counts = log.tail_counts(thread)
        log.confirm(thread, missing_rows(counts, AUDIT_NS, "", len(self.audit)))
        for ns in counts.keys() - {AUDIT_NS}:
            log.confirm(thread, log.missing_after(thread, ns, self._last(ns)))

    def is_correcting(self) -> bool:
        """Say whether a correction is unfinished. It reads the branches that it replaces, in full."""
        return self.head is not None and self.head.is_correcting

    def latest(self, count: int) -> Kept:
        """Return the last checkpoints on the head's branch, and what they need of the subgraphs."""
        roots = _ancestry(self.lines.get("", {}), count)
        since = min((root.anchor or root.id for root in roots), default=LAST)
        gaps = self.head.notes.get("gaps", ()) if self.head else ()
        kept: Kept = {"": {root.id for root in roots}}
        for ns, line in self.lines.items():
            if not ns or not line:
                continue
            if not next(iter(line.values())).notes.get("parents"):  # No run made it.
                kept[ns] = {checkpoint.id for checkpoint in _ancestry(line, count)}
            elif remembers(ns):
                earlier = [id for id in line if id <= since and not any(a < id < b for a, b in gaps)]
                kept[ns] = {*earlier[-1:], *(id for id in line if id > since)}
            elif max(line) > since:
                kept[ns] = set(line)
        self._add_borrowed(kept)
        return kept

    def _add_borrowed(self, kept: Kept) -> None:
        """A task that a correction reused whole still names the subgraphs that it called the first time."""
        todo = [self.lines[ns][id] for ns, ids in kept.items() for id in ids]
        while todo:
            for record in todo.pop().tasks.values():
                for ns in record.children:
                    if ns not in kept and ns in self.lines:
                        kept[ns] = set(self.lines[ns])
                        todo += self.lines[ns].values()

    def only(self, kept: Kept) -> list[Row]:
        """Return the rows of these checkpoints, and the audit."""
        rows = [row for ns in self.rows if kept.get(ns) for row in self._trim(ns, kept[ns])]
        return [*rows, *self.audit]

    def _trim(self, ns: str, kept: Collection[str]) -> Iterator[Row]:
        rows, line = self.rows[ns], self.lines[ns]
        base, last = 0, ""
        for place, row in enumerate(rows):
            _, id, kind, body = row
            if kind == SNAPSHOT:
                base = place
            if kind in (SNAPSHOT, DIFF):
                if id not in kept and line[id].parent == last and last in kept:
                    # A checkpoint carries the last tasks of the one before it.
                    for task in self.sealer.open(id, body, STEPS).finished:
                        yield ns, last, TASK, self.sealer.seal(last, task)
                last = id
            if id not in kept:
                continue
            parent = line[id].parent
            if kind in (TASK, CALL, WRITES) or parent not in line or parent in kept:
                yield row
            else:
                heir = next((c.id for c in _ancestors(line, line[id]) if c.id in kept), None)
                yield self._adopted(
                    rows[base : place + 1] if kind == DIFF else [row], heir, rows[place + 1 :], kept
                )

    def _adopted(self, rows: list[Row], parent: str | None, later: list[Row], kept: Collection[str]) -> Row:
        """Return the last of these rows, standing alone and with another parent.

        It keeps as much of the pool as the `later` rows of the `kept` checkpoints refer to.
        """
        ns, id, kind, body = rows[-1]
        if kind == WHOLE:
            return ns, id, kind, self.sealer.seal(id, [parent, *self.sealer.open(id, body, ANY)[1:]])
        step = replace(self.sealer.open(id, body, STEPS), parent=parent, finished=[], siblings=0)
        if parent is not None:
            step.extra = step.extra | {"skipped": True}
        if kind == DIFF:
            native = (row for row in rows if row[2] not in (WHOLE, WRITES))
            stored, kind = replay(native, self.sealer)[-1], SNAPSHOT
            step.fields = {name: diff(packed, []) for name, packed in stored.fields.items()}
            step.notes = stored.notes
            if stored.pool:
                needed = set(self._places(later, kept))
                pool = [part if place in needed else b"" for place, part in enumerate(stored.pool)]
                step.extra = step.extra | {"pool": pool}
            if stored.input is not None:
                step.input = {name: diff(packed, []) for name, packed in stored.input.items()}
        return ns, id, kind, self.sealer.seal(id, step)

    def _places(self, rows: list[Row], kept: Collection[str]) -> Iterator[int]:
        """Yield the places in the pool that rows refer to, up to a snapshot or a dropped checkpoint."""
        for _, id, kind, body in rows:
            if kind in (SNAPSHOT, DIFF):
                tasks = self.sealer.open(id, body, STEPS).finished
            else:
                tasks = [self.sealer.open(id, body, TASK_ROWS)] if kind == TASK else []
            yield from places_in([patch for task in tasks for _, patch in task.writes])
            if kind == CALL:
                yield from places_in(self.sealer.open(id, body, CALLS).request)
            if kind == SNAPSHOT or id not in kept:
                return


def _ancestors(line: Line, checkpoint: Checkpoint | None) -> Iterable[Checkpoint]:
    for _ in line:  # Parents given to `put` may form a circle.
        if checkpoint is None or (checkpoint := line.get(checkpoint.parent or "")) is None:
            return
        yield checkpoint


def _has_begun(checkpoint: Checkpoint) -> bool:
    """Tasks and calls that finished before an edit are of the checkpoint before it, which must then stay."""
    stored = checkpoint.stored
    return bool(snapshot.finished(checkpoint) or (isinstance(stored, Stored) and stored.calls))


def _ancestry(line: Line, count: int) -> list[Checkpoint]:
    found = list(line.values())[-1:]
    for ancestor in _ancestors(line, found[0] if found else None):
        if len(found) >= count and not (found[-1].anchor and _has_begun(found[-1])):
            break
        found.append(ancestor)
    return found
