"""Writing the log: the engine's checkpoints and tasks to rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Final

from redraft.channels.base import MISSING
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.chain import Fields, Stored, StoredTask
from redraft.checkpoint.log.packing import (
    IMMUTABLE,
    Live,
    Packed,
    Patch,
    diff,
    items_of,
    pack,
    parts_of,
    repack,
    size_of,
    unpack,
    was_changed,
)
from redraft.checkpoint.log.rows import AMEND, DIFF, SNAPSHOT, TASK, StepRow, TaskRow
from redraft.constants import TASKS
from redraft.engine.plan import Plan
from redraft.engine.records import Checkpoint, Record
from redraft.errors import UnstorableValueError
from redraft.types import Send

if TYPE_CHECKING:
    from redraft.checkpoint.log.journal import LogJournal

_CHAIN_PER_SNAPSHOT: Final = 4
_CHAIN_SLACK: Final = 16_384
"""A snapshot is due when the rows since the last outweigh so many of it, and this many bytes more."""
_IN_COLUMNS: Final = ("status", "writes", "goto", "routes", "fingerprint", "seconds")
_EXTRAS: Final = frozenset(Record.__annotations__).difference(_IN_COLUMNS)


class LogRecorder:
    def __init__(self, journal: LogJournal, ns: str, plan: Plan, head: Checkpoint | None) -> None:
        self.journal, self.ns, self.fields = journal, ns, plan.fields
        self.stored: Stored | None = None
        self.parent = head.id if head is not None else None
        self.live: dict[str, Live] = {}
        self.writes: dict[str, list[Live]] = {}
        """What the tasks of this step wrote, so that nothing is encoded twice."""
        self.notes: Any = None
        self.budget = _CHAIN_SLACK
        self.skipped = False
        if head is not None and isinstance(head.stored, Stored):
            self.stored, self.notes = head.stored.copy(), head.notes
            for name, packed in self.stored.fields.items():
                value = head.frontier.sends if name == TASKS else head.values.get(name, MISSING)
                if value is not MISSING:
                    self.live[name] = Live(value, packed, items_of(value))

    def task(self, record: Record) -> None:
        with self.journal.lock:
            if (stored := self.stored) is not None:
                stored.tasks[record.key] = task = self._pack_task(stored, record)
                self._add(stored, TASK, task.row)

    def _add(self, stored: Stored, kind: int, row: Any) -> None:
        stored.weight += self.journal.add(self.ns, stored.id, kind, row)
        stored.siblings += 1

    def _pack_task(self, stored: Stored, record: Record) -> StoredTask:
        writes, goto, routes = record.writes, record.goto, record.routes
        names: list[Any] = []
        if goto or routes:
            names = [target if type(target) is str else None for target in (*goto, *routes)]
            if None in names:
                writes = [
                    *writes,
                    (TASKS, [self._tracked(t) for t in (*goto, *routes) if type(t) is not str]),
                ]
        packed: list[tuple[str, Packed]] = []
        patches: list[tuple[str, Patch]] = []
        name = ""
        try:
            for name, value in writes:
                if name in self.fields.untracked:
                    record.untracked = True
                else:
                    live = pack(value, self.live.get(name))
                    self.writes.setdefault(name, []).append(live)
                    packed.append((name, live.packed))
                    patches.append(
                        (name, diff(live.packed, parts_of(stored.fields.get(name)), stored.given(name)))
                    )
            name = ""
            row = TaskRow(record.key, record.status, patches, record.fingerprint, int(record.seconds * 1e6))
            if not _EXTRAS.isdisjoint(vars(record)):
                row.extra = _extras(record)
        except UnstorableValueError as error:
            what = {"": "asked or was answered", TASKS: "sent"}.get(name, f"wrote to the field {name!r}")
            raise UnstorableValueError(f"Cannot store what node {record.name!r} {what}. {error}") from None
        if names:
            row.goto, row.routes = names[: len(goto)], names[len(goto) :]
        if record.name != record.key:
            row.name = record.name
        return StoredTask(row, packed, stored.fields)

    def _tracked(self, send: Any) -> Any:
        untracked = self.fields.untracked
        if not untracked or type(send.arg) is not dict or untracked.isdisjoint(send.arg):
            return send
        return Send(
            send.node, {k: v for k, v in send.arg.items() if k not in untracked}, timeout=send.timeout
        )

    def _pack_field(self, name: str, value: Any) -> Live:
        before, writes = self.live.get(name), self.writes.get(name, ())
        for write in writes:
            if write.value is value:
                return write
        try:
            if before is None and type(value) is list and writes:
                before = pack([])
            if before is None or before.items is None or not writes:
                return pack(value, before)
            written: dict[int, bytes] = {}
            for write in writes:
                written.update(
                    zip(map(id, write.items or (write.value,)), parts_of(write.packed), strict=False)
                )
            return repack(value, before, written, name == TASKS or self.fields.by_name[name].pure)
        except UnstorableValueError as error:
            raise UnstorableValueError(f"Cannot store the field {name!r}. {error}") from None

    def _changes(self, head: Checkpoint, changed: Iterable[str]) -> tuple[dict[str, Live | None], list[str]]:
        """Pack the changed fields. Also return those whose old value had been changed in place."""
        changes: dict[str, Live | None] = {}
        mutated = []
        for name in changed:
            value, before = head.values.get(name, MISSING), self.live.get(name)
            if name in self.fields.untracked:
                continue
            after = changes[name] = None if value is MISSING else self._pack_field(name, value)
            if before is not None and type(before.value) not in IMMUTABLE and before.value is not value:
                try:
                    if was_changed(before, after):
                        mutated.append(name)
                except UnstorableValueError:
                    mutated.append(name)
        if sends := head.frontier.sends:
            changes[TASKS] = self._pack_field(TASKS, [self._tracked(send) for send in sends])
        elif TASKS in self.live:
            changes[TASKS] = None
        return changes, mutated

    def _apply(self, changes: dict[str, Live | None], base: Stored | None) -> tuple[Fields, dict[str, Patch]]:
        """Take in packed changes. Return all the fields, and the patches against `base` or nothing."""
        old = self.stored.fields if self.stored is not None else {}
        fields, written = old.copy(), None
        patches: dict[str, Patch] = {}
        for name, live in changes.items():
            if live is None:
                self.live.pop(name, None)
                if fields.pop(name, None) is not None:
                    patches[name] = None
                continue
            self.live[name] = live
            packed = fields[name] = live.packed
            if type(packed) is bytes and len(packed) < 16:
                patches[name] = packed
            elif base is not None:
                written = base.written() if written is None else written
                patches[name] = diff(packed, parts_of(old.get(name)), written.get(name, ()))
        return fields, patches if base is not None else {name: diff(p, []) for name, p in fields.items()}

    def checkpoint(self, head: Checkpoint, changed: Iterable[str], finished: Sequence[Record] = ()) -> None:
        journal = self.journal
        with journal.lock:
            parent = self.stored
            tasks = [self._pack_task(parent, record) for record in finished] if parent is not None else []
            changes, mutated = self._changes(head, changed if parent is not None else head.values)
            input = None if head.input is MISSING else self._pack_input(head.input)
            notes = parent.notes if parent is not None and head.notes is self.notes else _notes(head)
            # Nothing below can fail, so a refused value leaves the recorder as it was.
            follows = parent is not None and journal.last.get(self.ns) == parent.id
            if parent is not None:
                for task in tasks:
                    parent.tasks[task.row.key] = task
                    if not follows:
                        self._add(parent, TASK, task.row)
            base = parent if follows and parent is not None and not self._outweighs(parent) else None
            fields, patches = self._apply(changes, base)
            head.parent, head.mutated = self.parent, mutated
            head.stamp()
            row = self._row(head, patches, input, base)
            if follows:
                row.finished = [task.row for task in tasks]
            if base is None or notes != base.notes:
                row.notes = notes
            size = journal.add(self.ns, head.id, SNAPSHOT if base is None else DIFF, row)
            self.stored = Stored(
                head.id, row, fields, input, notes, 0 if base is None else base.weight + size
            )
            journal.last[self.ns] = self.parent = head.id
            self.notes, self.writes = head.notes, {}
            for record in head.tasks.values():
                self.task(record)

    def _row(
        self, head: Checkpoint, patches: dict[str, Patch], input: Fields | None, base: Stored | None
    ) -> StepRow:
        frontier = head.frontier
        row = StepRow(head.parent, head.step, head.source, head.at, patches, frontier.due, head.ran, [])  # type: ignore[arg-type]
        if base is not None:
            row.siblings = base.siblings
        if input is not None:
            row.input = {
                name: diff(packed, parts_of(base.fields.get(name)), base.given(name))
                if base
                else diff(packed, [])
                for name, packed in input.items()
            }
        if input is not None or head.anchor or head.mutated or self.skipped or len(vars(frontier)) > 1:
            extra = {
                "commanded": list(frontier.commanded),
                "joins": dict(frontier.joins),
                "deferred": dict(frontier.deferred),
                "anchor": head.anchor,
                "mutated": head.mutated,
                "skipped": self.skipped,
                "bare": input is not None and not _is_keyed(head.input),
            }
            row.extra = {name: value for name, value in extra.items() if value}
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

    def _outweighs(self, parent: Stored) -> bool:
        if parent.weight > self.budget:
            size = sum(map(size_of, parent.fields.values())) + len(parent.notes)
            self.budget = _CHAIN_PER_SNAPSHOT * size + _CHAIN_SLACK
        return parent.weight > self.budget

    def amend(self, head: Checkpoint, changed: Iterable[str]) -> None:
        with self.journal.lock:
            self._amend(head, *self._changes(head, changed))

    def _amend(self, head: Checkpoint, changes: dict[str, Live | None], mutated: list[str]) -> None:
        stored = self.stored
        if stored is None:
            return
        bare = Stored(stored.id, stored.row, stored.fields, None, b"", 0)
        stored.fields, patches = self._apply(changes, bare)
        head.mutated = list({*head.mutated, *mutated})
        kept = {name: stored.row.extra[name] for name in ("bare", "skipped") if name in stored.row.extra}
        stored.row = self._row(head, patches, None, None)
        stored.row.extra = stored.row.extra | kept
        self._add(stored, AMEND, stored.row)

    def settle(self, head: Checkpoint, *, undo: bool = False) -> None:
        changes: dict[str, Live | None] = {}
        for name, value in head.values.items():
            live = self.live.get(name)
            if live is None or (type(value) in IMMUTABLE and value is live.value):
                continue
            try:
                now = pack(value)
            except UnstorableValueError as error:
                raise UnstorableValueError(f"The field {name!r} was changed in place. {error}") from None
            if now.packed != live.packed:
                changes[name] = now
        if not changes:
            return
        if not undo:
            with self.journal.lock:
                self._amend(head, changes, list(changes))
            return
        for name in changes:
            packed = self.live[name].packed
            head.values[name] = value = unpack(packed)
            self.live[name] = Live(value, packed, items_of(value))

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
            self.has_moved, self.inner.writes = False, {}
            self.inner.checkpoint(head, self.inner.fields.names)


def _is_keyed(input: Any) -> bool:
    return type(input) is dict and TASKS not in input and all(type(key) is str for key in input)


def _notes(head: Checkpoint) -> bytes:
    return encode(dict(head.notes)) if head.notes else b""


def _extras(record: Record) -> bytes:
    own = vars(record)
    extras = {
        name: own[name]
        for name in own
        if name in _EXTRAS and own[name] and own[name] != getattr(Record, name)
    }
    if isinstance(extras.get("error"), BaseException):
        extras["error"] = repr(extras["error"])
    if "caught" in extras:
        try:
            encode(extras["caught"])
        except UnstorableValueError:
            extras["caught"] = RuntimeError(repr(extras["caught"]))
    return encode(extras) if extras else b""
