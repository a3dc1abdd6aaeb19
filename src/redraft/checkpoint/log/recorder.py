"""Writing the log: the engine's checkpoints and tasks to rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import floor
from typing import TYPE_CHECKING, Any, Final

from redraft.channels.base import MISSING
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.chain import NOTHING, Fields, Stored, StoredTask
from redraft.checkpoint.log.packing import Patch, diff, pack, parts_of
from redraft.checkpoint.log.rows import AMEND, DIFF, SNAPSHOT, TASK, StepRow, TaskRow
from redraft.checkpoint.log.tracker import SMALL, Changes, Tracker, refusal
from redraft.constants import TASKS
from redraft.engine.model.fields import Writes
from redraft.engine.model.plan import Plan
from redraft.engine.model.records import Checkpoint, Record
from redraft.errors import UnstorableValueError

if TYPE_CHECKING:
    from redraft.checkpoint.log.journal import LogJournal

_CHAIN_PER_SNAPSHOT: Final = 4
_CHAIN_SLACK: Final = 16_384
"""A snapshot is due when the rows since the last outweigh so many of it, and this many bytes more."""
_TEXT: Final = frozenset((str,))


class LogRecorder:
    def __init__(self, journal: LogJournal, ns: str, plan: Plan, head: Checkpoint | None) -> None:
        self.journal, self.ns, self.fields = journal, ns, plan.fields
        self.tracker = Tracker(plan.fields, head)
        self.stored: Stored | None = None
        self.parent = head.id if head is not None else None
        self.notes: Any = None
        self.budget = _CHAIN_SLACK
        self.skipped = False
        if head is not None and isinstance(head.stored, Stored):
            self.stored, self.notes = head.stored.copy(), head.notes

    def task(self, record: Record) -> None:
        with self.journal.lock:
            if (stored := self.stored) is not None:
                stored.tasks[record.key] = task = self._pack_task(stored, record)
                self._add(stored, TASK, task.row)

    def _add(self, stored: Stored, kind: int, row: Any) -> None:
        stored.weight += self.journal.add(self.ns, stored.id, kind, row)
        stored.siblings += 1

    def _pack_task(self, stored: Stored, record: Record) -> StoredTask:
        tracker, writes, routes = self.tracker, record.writes, record.routes
        packed: list[tuple[str, Any]] = []
        row = TaskRow(
            record.key, record.status, packed, record.fingerprint, floor(record.seconds * 1e6), routes
        )
        if record.name != record.key:
            row.name = record.name
        if record.goto or (routes and (len(routes) > 1 or type(routes[0]) is not str)):
            writes = self._with_sends(record, row)
        may_share = False
        for name, value in writes:
            if name in tracker.untracked:
                record.untracked = True
            elif type(value) in SMALL:
                packed.append((name, encode(value)))
            else:
                packed.append((name, tracker.write(record, name, value)))
                may_share = True
        if record.__dict__:
            row.extra = _extras(record)
        if may_share:
            row.writes = stored.patches(packed)
        return StoredTask(row, packed, stored.fields)

    def _with_sends(self, record: Record, row: TaskRow) -> Writes:
        """Return a task's writes with its Sends as one more, and leave None for each in its row."""
        parts = record.goto, record.routes
        row.goto, row.routes = ([t if type(t) is str else None for t in part] for part in parts)
        sends: list[Any] = [target for part in parts for target in part if type(target) is not str]
        return [*record.writes, (TASKS, self.tracker.storable(sends))] if sends else record.writes

    def _apply(
        self, changes: Changes, base: Stored | None, finished: Sequence[StoredTask] = ()
    ) -> tuple[Fields, dict[str, Any]]:
        """Take in packed changes. Return all the fields, and the patches against `base` or nothing."""
        old, live = self.stored.fields if self.stored is not None else {}, self.tracker.live
        if base is not None:
            for task in finished:
                base.tasks[task.row.key] = task
        fields, written = old.copy(), None
        patches: dict[str, Patch] = {}
        for name, change in changes.items():
            if change is None or isinstance(change, bytes):
                live.pop(name, None)
                if change is not None:
                    fields[name] = patches[name] = change
                elif fields.pop(name, None) is not None:
                    patches[name] = None
                continue
            live[name], fields[name] = change, change.packed
            if base is not None:
                written = base.written() if written is None else written
                patches[name] = diff(
                    change.packed, parts_of(old.get(name)), written.get(name, ()), change.grew
                )
        return fields, patches if base is not None else {name: diff(p, []) for name, p in fields.items()}

    def checkpoint(self, head: Checkpoint, changed: Iterable[str], finished: Sequence[Record] = ()) -> None:
        journal, base, frontier = self.journal, self.stored, head.frontier
        with journal.lock:
            tasks, rows = [], []
            if base is None:
                changed = head.values
            else:
                for record in finished:
                    tasks.append(task := self._pack_task(base, record))
                    rows.append(task.row)
            patches = self.tracker.changes(head, changed)
            input = None if head.input is MISSING else self._pack_input(head.input)
            notes = _notes(head) if base is None or head.notes is not self.notes else base.notes
            # Nothing below can fail, so a refused value leaves the recorder as it was.
            if base is not None and (journal.last.get(self.ns) != base.id or base.weight > self.budget):
                base = self._base_for_diff(base, rows)
            if base is not None and self.tracker.are_small:
                fields = base.fields | patches
            else:
                fields, patches = self._apply(patches, base, tasks)
                self.tracker.writes = {}
            head.parent = parent = self.parent
            self.parent = id = head.stamp()
            due, siblings = frontier.due, 0 if base is None else base.siblings
            row = StepRow(parent, head.step, head.source, head.at, patches, due, head.ran, rows, siblings)
            is_intricate = frontier.sends or frontier.joins or frontier.deferred
            if is_intricate or input is not None or self.skipped or head.anchor or head.mutated:
                self._complete(row, head, input, base)
            if base is None:
                row.notes, weight = notes, 0
                journal.add_latest(self.ns, id, SNAPSHOT, row)
            else:
                if notes != base.notes:
                    row.notes = notes
                weight = base.weight + journal.add_latest(self.ns, id, DIFF, row)
            self.stored, self.notes = Stored(id, row, fields, input, notes, weight, {}), head.notes
            if head.tasks:
                for record in head.tasks.values():
                    self.task(record)

    def _base_for_diff(self, base: Stored, rows: list[TaskRow]) -> Stored | None:
        """Return None where a snapshot is due. A fork's parent lies further back, and keeps its own tasks."""
        if self.journal.last.get(self.ns) != base.id:
            while rows:
                self._add(base, TASK, rows.pop(0))
            return None
        self.budget = _CHAIN_PER_SNAPSHOT * (base.size() + len(base.notes)) + _CHAIN_SLACK
        return None if base.weight > self.budget else base

    def _complete(self, row: StepRow, head: Checkpoint, input: Fields | None, base: Stored | None) -> None:
        """Add to a row what most checkpoints do not have."""
        if input is not None:
            row.input = dict((base or NOTHING).patches(input.items()))
        extra = {
            **head.frontier.extras(),
            "anchor": head.anchor,
            "mutated": head.mutated and list(head.mutated),
            "skipped": self.skipped,
            "bare": input is not None and "" in input and not _is_keyed(head.input),
        }
        if any(extra.values()):
            row.extra = {name: value for name, value in extra.items() if value}

    def _pack_input(self, input: Any) -> Fields:
        name = ""
        try:
            if not _is_keyed(input):
                return {"": pack(input).packed}
            fields = {}
            for name, value in input.items():
                if name not in self.fields.untracked:
                    fields[name] = pack(value).packed
            return fields
        except UnstorableValueError as error:
            raise UnstorableValueError(f"Cannot store the input{name and f' {name!r}'}. {error}") from None

    def amend(self, head: Checkpoint, changed: Iterable[str]) -> None:
        with self.journal.lock:
            self._amend(head, self.tracker.changes(head, changed), ())

    def _amend(self, head: Checkpoint, changes: Changes, mutated: Sequence[str]) -> None:
        stored = self.stored
        if stored is None:
            return
        without_tasks = Stored(stored.id, stored.row, stored.fields, None, b"", 0, {})
        stored.fields, patches = self._apply(changes, without_tasks)
        head.mutated = sorted({*head.mutated, *mutated})
        kept = {name: stored.row.extra[name] for name in ("bare", "skipped") if name in stored.row.extra}
        due = head.frontier.due
        stored.row = StepRow(head.parent, head.step, head.source, head.at, patches, due, head.ran, [])
        self._complete(stored.row, head, None, None)
        stored.row.extra = stored.row.extra | kept
        self._add(stored, AMEND, stored.row)

    def settle(self, head: Checkpoint, *, undo: bool = False) -> None:
        if not self.tracker.live:
            return
        changes = self.tracker.drifted(head.values)
        if undo:
            self.tracker.restore(head.values, changes)
        elif changes:
            with self.journal.lock:
                self._amend(head, changes, list(changes))

    def flush(self, head: Checkpoint) -> None:
        """Nothing is held back."""


class ExitRecorder:
    """Keeps only the checkpoint at which the run pauses or ends."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        self.has_moved = False

    def task(self, record: Record) -> None:
        if not self.has_moved:
            self.inner.task(record)

    def checkpoint(self, head: Checkpoint, changed: Iterable[str], finished: Sequence[Record] = ()) -> None:
        self.inner.skipped = self.has_moved or head.source == "loop"
        self.has_moved, head.parent = True, self.inner.parent

    def amend(self, head: Checkpoint, changed: Iterable[str]) -> None:
        if not self.has_moved:
            self.inner.amend(head, changed)

    def settle(self, head: Checkpoint, *, undo: bool = False) -> None:
        if not self.has_moved:
            self.inner.settle(head, undo=undo)

    def flush(self, head: Checkpoint) -> None:
        if self.has_moved:
            self.has_moved = False
            self.inner.checkpoint(head, self.inner.fields.names)


def _is_keyed(input: Any) -> bool:
    return type(input) is dict and TASKS not in input and _TEXT.issuperset(map(type, input))


def _notes(head: Checkpoint) -> bytes:
    return encode(dict(head.notes)) if head.notes else b""


def _extras(record: Record) -> bytes:
    if not (extras := record.extras()):
        return b""
    if isinstance(extras.get("error"), BaseException):
        extras["error"] = repr(extras["error"])
    if "caught" in extras:
        try:
            encode(extras["caught"])
        except UnstorableValueError:
            extras["caught"] = RuntimeError(repr(extras["caught"]))
    try:
        return encode(extras)
    except UnstorableValueError as error:
        raise _culprit(record) or refusal(record, "asked or was answered", error) from None


def _culprit(record: Record) -> UnstorableValueError | None:
    """Return the error for the question or answer that cannot be stored by itself."""
    suspects = [("asked", question.value) for question in record.interrupts]
    for question, answer in record.answers.values():
        suspects += ("asked", question.value), ("was answered", answer)
    for what, value in suspects:
        try:
            encode(value)
        except UnstorableValueError as error:
            return refusal(record, what, error)
    return None
