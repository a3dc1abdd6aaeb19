"""Reading the log: rows to packed checkpoints."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping

from msgspec import Struct, structs

from redraft.checkpoint.log.calls import CALLS, CallRow, StoredCall, new_parts, without_references
from redraft.checkpoint.log.packing import (
    WORTH_SHARING,
    Packed,
    Patch,
    diff,
    parts_of,
    patched,
    size_of,
    unshared,
)
from redraft.checkpoint.log.rows import (
    AMEND,
    CALL,
    DIFF,
    LAST,
    SNAPSHOT,
    STEPS,
    TASK,
    Row,
    Sealer,
    StepRow,
    TaskRow,
    damaged,
)
from redraft.checkpoint.log.rows import TASKS as TASK_ROWS
from redraft.constants import TASKS

Fields = dict[str, Packed]


class StoredTask(Struct, gc=False):
    """A task's row, with its writes resolved but still encoded."""

    row: TaskRow
    writes: list[tuple[str, Packed]]
    fields: Fields
    """The checkpoint's fields when the task was stored, which is before any later amendment."""


class Stored(Struct, eq=False, gc=False):
    """A checkpoint with its values still encoded, which it shares with its neighbours and nobody else."""

    id: str
    row: StepRow
    fields: Fields
    input: Fields | None
    notes: bytes
    weight: int
    """The bytes that must be read to get here from the last snapshot."""
    tasks: dict[str, StoredTask] = {}
    siblings: int = 0
    unmutated: Fields | None = None
    """The fields that were changed in place during its step, as they were before."""
    calls: list[StoredCall] = []
    """Those of its step, which may have begun at a checkpoint that this one carries along."""
    pool: list[bytes] = []
    """Shared with its neighbours since the last snapshot, and only appended to."""

    def copy(self) -> Stored:
        """Return a copy to which tasks can be added."""
        return structs.replace(self, tasks=self.tasks.copy(), calls=self.calls.copy())

    def detached(self) -> Stored:
        """Return a copy that nothing which is added to this one can change."""
        copy = self.copy()
        copy.pool = self.pool.copy()
        return copy

    def follow(self, parent: Stored) -> None:
        """Take over what a DIFF has of its parent."""
        self.pool = parent.pool
        if self.is_carried:
            self.calls = parent.calls.copy()

    @property
    def is_carried(self) -> bool:
        """Whether it carries its parent's step along, as an edit does. A fork begins that step anew."""
        return self.row.source == "update" and "anchor" in self.row.extra

    def size(self) -> int:
        """Return the bytes in its fields."""
        size = 0
        for packed in self.fields.values():
            size += size_of(packed)
        return size

    def as_given(self, key: str, edited: Container[str]) -> Stored:
        """Return the checkpoint as a task found it: before later amendments, and before changes in place."""
        copy = self.copy()
        if key in self.tasks:
            sends = {TASKS: self.fields[TASKS]} if TASKS in self.fields else {}
            copy.fields = self.tasks[key].fields | sends
        if self.unmutated:
            copy.fields = copy.fields | {n: old for n, old in self.unmutated.items() if n not in edited}
        copy.unshare()
        return copy

    def unshare(self) -> None:
        """Give its fields lists of their own, as a run that goes on from it needs."""
        self.fields = {name: unshared(packed) for name, packed in self.fields.items()}

    def given(self, name: str) -> list[bytes]:
        """Return the parts of what the checkpoint's input holds for a field."""
        return parts_of(self.input.get(name)) if self.input else []

    def written(self) -> dict[str, list[bytes]]:
        """Return, by field, the parts of all that the tasks wrote."""
        parts: dict[str, list[bytes]] = {}
        for task in self.tasks.values():
            for name, packed in task.writes:
                parts.setdefault(name, []).extend(parts_of(packed))
        return parts

    def patches(self, values: Iterable[tuple[str, Packed]]) -> list[tuple[str, Patch]]:
        """Return what `resolve` turns back into these values."""
        patches = []
        for name, packed in values:
            patch: Patch
            if isinstance(packed, bytes) and len(packed) < WORTH_SHARING:
                patch = packed
            else:
                patch = diff(packed, parts_of(self.fields.get(name)), self.given(name))
            patches.append((name, patch))
        return patches

    def resolve(self, name: str, patch: Patch) -> Packed:
        """Return a task's write, or the next checkpoint's input."""
        return patched(patch, self.fields.get(name), self.given(name))

    def resolve_input(self, patches: Mapping[str, Patch]) -> Fields:
        """Return the next checkpoint's input."""
        return {name: self.resolve(name, patch) for name, patch in patches.items()}

    def add_task(self, row: TaskRow) -> None:
        """Take in a task's row. It replaces an earlier one of the same task."""
        writes = []
        for name, patch in row.writes:
            if self.pool:
                patch = without_references(patch, self.pool)
            writes.append((name, patch if type(patch) is bytes else self.resolve(name, patch)))
        self.tasks[row.key] = StoredTask(row, writes, self.fields)

    def add_call(self, row: CallRow) -> None:
        """Take in a call's row."""
        self.pool += new_parts(row, self.pool)
        self.calls.append(StoredCall(row, self.id, self.fields, self.pool))

    def apply(self, row: StepRow, written: Callable[[], dict[str, list[bytes]]]) -> Fields:
        """Return the fields after a row's patches."""
        fields, pools = self.fields.copy(), None
        for name, patch in row.fields.items():
            if type(patch) is bytes:
                fields[name] = patch
            elif patch is None:
                del fields[name]
            else:
                pools = written() if pools is None else pools
                fields[name] = patched(patch, fields.get(name), pools.get(name, ()), grows=True)
        return fields

    def amend(self, row: StepRow) -> None:
        """Take in an AMEND row."""
        if mutated := row.extra.get("mutated"):
            before = {name: self.fields[name] for name in mutated if name in self.fields}
            self.unmutated = before | (self.unmutated or {})
        self.fields, self.row = self.apply(row, dict), row


NOTHING = Stored("", StepRow(None, 0, "", 0, {}, {}, [], []), {}, None, b"", 0)


def replay(rows: Iterable[Row], sealer: Sealer, below: str = LAST, most: int | None = None) -> list[Stored]:
    """Return the checkpoints that consecutive rows of one namespace hold, oldest first.

    Only those whose ids are `below` a bound are returned, and at `most` the last so many of them.
    """
    chain: deque[Stored] = deque(maxlen=most)
    last = NOTHING
    for _, id, kind, body in rows:
        try:
            if kind in (DIFF, SNAPSHOT):
                last = _follow(last, id, kind, sealer.open(id, body, STEPS), len(body))
                if id < below:
                    chain.append(last)
            elif id != last.id or kind not in (TASK, CALL, AMEND):
                raise damaged(id, "the checkpoint that it belongs to is missing")
            else:
                if kind == TASK:
                    last.add_task(sealer.open(id, body, TASK_ROWS))
                elif kind == CALL:
                    last.add_call(sealer.open(id, body, CALLS))
                else:
                    last.amend(sealer.open(id, body, STEPS))
                last.siblings += 1
                last.weight += len(body)
        except (IndexError, KeyError, TypeError) as error:
            raise damaged(id, f"it does not fit the records before it ({error!r})") from error
    return list(chain)


def _follow(last: Stored, id: str, kind: int, row: StepRow, size: int) -> Stored:
    if kind == DIFF and (row.parent != last.id or row.siblings != last.siblings):
        raise damaged(id, "a record before it is missing")
    if row.parent == last.id:
        for task in row.finished:
            last.add_task(task)
    base = last if kind == DIFF else NOTHING
    input = None if row.input is None else base.resolve_input(row.input)
    notes = base.notes if row.notes is None else row.notes
    weight = last.weight + size if kind == DIFF else 0
    stored = Stored(id, row, base.apply(row, base.written), input, notes, weight)
    if kind == DIFF:
        stored.follow(last)
    elif "pool" in row.extra:
        stored.pool = list(row.extra["pool"])
    return stored
