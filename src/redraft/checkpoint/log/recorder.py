"""Writing the log: the engine's checkpoints and tasks to rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import floor
from typing import TYPE_CHECKING, Any, Final

from msgspec import structs

from redraft.channels.base import MISSING
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.call_writer import CallWriter
from redraft.checkpoint.log.calls import CallRow, StoredCall
from redraft.checkpoint.log.chain import NOTHING, Fields, Stored, StoredTask
from redraft.checkpoint.log.message_parts import MessageParts
from redraft.checkpoint.log.packing import Patch, diff, pack, parts_of
from redraft.checkpoint.log.rows import AMEND, CALL, DIFF, SNAPSHOT, TASK, StepRow, TaskRow
from redraft.checkpoint.log.tracker import Changes, Tracker, refusal, storable_error
from redraft.constants import TASKS
from redraft.engine.model.addresses import is_call, task_id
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
    """The engine's `Recorder` for one namespace of the log."""

    def __init__(self, journal: LogJournal, ns: str, plan: Plan, head: Checkpoint | None) -> None:
        self.journal, self.ns, self.fields = journal, ns, plan.fields
        self.tracker = Tracker(plan.fields, head)
        self._calls = CallWriter(self.tracker)
        self.stored: Stored | None = None
        """The current checkpoint, as a reader would find it."""
        self.parent = head.id if head is not None else None
        self.notes: Any = None
        self.budget = _CHAIN_SLACK
        """The weight at which to ask again whether a snapshot is due."""
        self.skipped = False
        """Whether steps between checkpoints go unrecorded, so that they cannot be corrected."""
        if head is not None and isinstance(head.stored, Stored):
            self.stored, self.notes = head.stored.copy(), head.notes

    def task(self, record: Record) -> None:
        """Gather a row for a task of the current checkpoint."""
        with self.journal.lock:
            if (stored := self.stored) is not None:
                stored.tasks[record.key] = task = self._pack_task(stored, record)
                self._add(stored, TASK, task.row)

    def call(self, row: CallRow) -> None:
        """Gather a row for a call, from any thread. Its request is a list of encoded parts."""
        with self.journal.lock:
            if (stored := self.stored) is not None:
                self._add(stored, CALL, self._calls.add(stored, row))

    def calls(self, step: str) -> dict[str, list[StoredCall]]:
        """Return the calls of a task of the current step, by their `within`."""
        with self.journal.lock:
            return self._calls.of(self.stored or NOTHING, step)

    def is_unchanged_since(self, call: StoredCall) -> bool:
        """Say whether the state is as it was when one of `calls` was made."""
        return self.stored is not None and self.stored.fields == call.fields

    def encode_messages(self, messages: Sequence[Any]) -> list[bytes]:
        """Return the parts of a model's request."""
        with self.journal.lock:
            return self._calls.parts(self.stored or NOTHING, messages)

    def _add(self, stored: Stored, kind: int, row: Any) -> None:
        stored.weight += self.journal.add(self.ns, stored.id, kind, row)
        stored.siblings += 1

    def _pack_task(self, stored: Stored, record: Record) -> StoredTask:
        sends: list[Any] = []
        goto = _without_sends(record.goto, sends) if record.goto else ()
        routes = _without_sends(record.routes, sends) if record.routes else ()
        writes = []
        for name, value in record.writes:
            if name in self.fields.untracked:
                record.untracked = True
            else:
                writes.append((name, self.tracker.write(record, name, value)))
        if sends:
            writes.append((TASKS, self.tracker.write(record, TASKS, self.tracker.storable(sends))))
        microseconds = floor(record.seconds * 1e6)
        name = "" if record.name == record.key else record.name
        patches = stored.patches(writes)
        if stored.calls:
            step = task_id(stored.row.extra.get("anchor", stored.id), self.ns, record.key)
            patches = self._calls.share(stored, step, patches, is_call=is_call(record.key))
        extra = _extras(record) if record.__dict__ else b""
        row = TaskRow(
            record.key, record.status, patches, record.fingerprint, microseconds, routes, name, goto, extra
        )
        return StoredTask(row, writes, stored.fields)

    def _apply(self, changes: Changes, base: Stored | None) -> tuple[Fields, dict[str, Patch]]:
        """Take in packed changes. Return all the fields, and the patches against `base` or nothing."""
        old = {} if self.stored is None else self.stored.fields
        fields, live = old.copy(), self.tracker.live
        patches: dict[str, Patch] = {}
        written = None
        for name, change in changes.items():
            if change is None:
                live.pop(name, None)
                if fields.pop(name, None) is not None:
                    patches[name] = None
            elif isinstance(change, bytes):
                live.pop(name, None)
                fields[name] = patches[name] = change
            else:
                live[name], fields[name] = change, change.packed
                if base is not None:
                    if written is None:
                        written = base.written()
                    before = parts_of(old.get(name))
                    patches[name] = diff(change.packed, before, written.get(name, ()), change.grew)
        if base is None:
            patches = {name: diff(packed, []) for name, packed in fields.items()}
        return fields, patches

    def checkpoint(self, head: Checkpoint, changed: Iterable[str], finished: Sequence[Record] = ()) -> None:
        """Give `head` an id, and gather its row, which also holds the `finished` tasks of its parent."""
        with self.journal.lock:
            base, tasks = self.stored, []
            if base is None:
                changed = head.values
            else:
                for record in finished:
                    tasks.append(self._pack_task(base, record))
            changes = self.tracker.changes(head, changed)
            input = None if head.input is MISSING else self._pack_input(head.input)
            notes = _notes(head) if base is None or head.notes is not self.notes else base.notes
            # Nothing below can fail, so a refused value leaves the recorder as it was.
            self._add_step(head, tasks, changes, input, notes)
            for record in head.tasks.values():
                self.task(record)

    def _add_step(
        self, head: Checkpoint, tasks: list[StoredTask], changes: Changes, input: Fields | None, notes: bytes
    ) -> None:
        base = parent = self.stored
        finished = []
        if base is not None:
            for task in tasks:
                base.tasks[task.row.key] = task
                finished.append(task.row)
            base = self._base_for_diff(base, finished)
        fields, patches = self._apply(changes, base)
        self.tracker.writes = {}
        head.parent = self.parent
        self.parent = self.journal.last[self.ns] = id = head.stamp()
        row = self._row(head, patches, finished)
        if input is not None:
            row.input = dict((base or NOTHING).patches(input.items()))
            if "" in input and not _is_keyed(head.input):
                row.extra["bare"] = True
        if base is None:
            row.notes, weight = notes, 0
            self.journal.add(self.ns, id, SNAPSHOT, row)
        else:
            row.siblings = base.siblings
            if notes != base.notes:
                row.notes = notes
            weight = base.weight + self.journal.add(self.ns, id, DIFF, row)
        self.stored, self.notes = Stored(id, row, fields, input, notes, weight, {}), head.notes
        if base is not None:
            self.stored.follow(base)
        elif parent is not None and self.stored.is_carried:
            for call in parent.calls:
                self.call(_restated(call.standing_alone(), call.fields == fields))

    def _base_for_diff(self, base: Stored, rows: list[TaskRow]) -> Stored | None:
        """Return None where a snapshot is due. A fork's parent lies further back, and keeps its own tasks."""
        if self.journal.last.get(self.ns) != base.id:
            while rows:
                self._add(base, TASK, rows.pop(0))
            return None
        if base.weight > self.budget:
            self.budget = _CHAIN_PER_SNAPSHOT * (base.size() + len(base.notes)) + _CHAIN_SLACK
        return None if base.weight > self.budget else base

    def _row(self, head: Checkpoint, patches: dict[str, Patch], finished: list[TaskRow]) -> StepRow:
        extra = head.frontier.extras()
        if head.anchor:
            extra["anchor"] = head.anchor
        if head.mutated:
            extra["mutated"] = list(head.mutated)
        if self.skipped:
            extra["skipped"] = True
        due = head.frontier.due
        row = StepRow(head.parent, head.step, head.source, head.at, patches, due, head.ran, finished)
        row.extra = extra
        return row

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
        """Gather a row that changes the current checkpoint."""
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
        stored.row = self._row(head, patches, [])
        stored.row.extra = stored.row.extra | kept
        self._add(stored, AMEND, stored.row)

    def settle(self, head: Checkpoint, *, undo: bool = False) -> None:
        """Find the fields that were changed in place, and keep or `undo` those changes."""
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
        self._calls: dict[str, dict[str, list[StoredCall]]] = {}
        """Those of the current step, if that is not stored."""
        self._messages = MessageParts()
        self._effects: list[CallRow] = []
        """Those of the steps that were never stored."""

    def call(self, row: CallRow) -> None:
        if self.has_moved:
            self._calls.setdefault(row.step, {}).setdefault(row.within, []).append(
                StoredCall(row, "", {}, ())
            )
        else:
            self.inner.call(row)

    def calls(self, step: str) -> dict[str, list[StoredCall]]:
        return self._calls.get(step, {}) if self.has_moved else self.inner.calls(step)

    def _held(self) -> list[CallRow]:
        return [call.row for step in self._calls.values() for own in step.values() for call in own]

    def is_unchanged_since(self, call: StoredCall) -> bool:
        return self.has_moved or self.inner.is_unchanged_since(call)

    def encode_messages(self, messages: Sequence[Any]) -> list[bytes]:
        return self._messages.of(messages, {})

    def task(self, record: Record) -> None:
        if not self.has_moved:
            self.inner.task(record)

    def checkpoint(self, head: Checkpoint, changed: Iterable[str], finished: Sequence[Record] = ()) -> None:
        if head.source == "update" and head.anchor and not self.has_moved:
            self.inner.checkpoint(head, changed, finished)  # It carries along a step that is stored.
            return
        self.inner.skipped = self.has_moved or head.source == "loop"
        self.has_moved, head.parent = True, self.inner.parent
        if not head.anchor:
            self._effects += [row for row in self._held() if row.acts]
            self._calls = {}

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
            for row in (*self._effects, *self._held()):
                self.inner.call(row)
            self._effects, self._calls = [], {}


def _restated(row: CallRow, is_state_unchanged: bool) -> CallRow:
    """Without its code, a call no longer counts as made on the state that it is stored with."""
    return row if is_state_unchanged else structs.replace(row, code=b"")


def _without_sends(targets: Sequence[Any], sends: list[Any]) -> list[str | None]:
    """Return the targets with None in the place of each Send, and add those to `sends`."""
    names: list[str | None] = []
    for target in targets:
        if type(target) is str:
            names.append(target)
        else:
            names.append(None)
            sends.append(target)
    return names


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
        extras["caught"] = storable_error(extras["caught"])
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
