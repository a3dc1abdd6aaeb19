"""Packed checkpoints as the engine's, with values that are nobody else's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from redraft.channels.base import MISSING
from redraft.checkpoint.codec import decode, find_opaque, opaque_count
from redraft.checkpoint.log.chain import Fields, Stored, StoredTask
from redraft.checkpoint.log.packing import unpack
from redraft.constants import TASKS
from redraft.engine.lazy import lazy
from redraft.engine.model.frontier import Frontier
from redraft.engine.model.notes import NO_NOTES, Notes
from redraft.engine.model.records import EMPTY, Checkpoint, Record


class Opened(Checkpoint):
    """A checkpoint of the log, whose parts are decoded when first used."""

    def __init__(self, stored: Stored) -> None:
        row = stored.row
        self.stored, self.id, self.parent, self.at = stored, stored.id, row.parent, row.at
        self.step, self.source, self.ran = row.step, row.source, row.ran
        self.anchor, self.mutated, self.opaque = None, (), EMPTY
        if not stored.notes:
            self.notes = NO_NOTES
        if stored.input is None:
            self.input = MISSING
        if row.extra:
            self.anchor, self.mutated = row.extra.get("anchor"), row.extra.get("mutated", ())

    @lazy
    def values(self) -> dict[str, Any]:
        return values_of(self.stored.fields)

    @lazy
    def notes(self) -> Notes:
        return decode(self.stored.notes) if self.stored.notes else NO_NOTES

    @lazy
    def input(self) -> Any:
        given = values_of(self.stored.input or {})
        return given[""] if self.stored.row.extra.get("bare") else given

    @lazy
    def frontier(self) -> Frontier:
        row, fields = self.stored.row, self.stored.fields
        frontier = Frontier(row.due)
        if TASKS in fields:
            frontier.sends = unpack(fields[TASKS])
        if row.extra:
            frontier.take_extras(row.extra)
        return frontier

    @lazy
    def tasks(self) -> dict[str, Record]:
        return {key: record_of(task) for key, task in self.stored.tasks.items()}


def in_full(stored: Stored) -> Checkpoint:
    """Decode all of a checkpoint, and find the values whose classes are not loaded."""
    stored.unshare()
    head, made = Opened(stored), opaque_count()
    _ = head.values, head.frontier, head.tasks, head.input, head.notes
    if opaque_count() != made:
        head.opaque = opaque_in(head)
    return head


def opaque_in(head: Checkpoint) -> dict[str, str]:
    """Return, by field, the name of a class that its value needs and this process has not loaded."""
    own_inputs = [head.input, *(send.arg for send in head.frontier.sends)]
    holders = [*head.values.items(), *(w for r in head.tasks.values() for w in r.writes), ("", own_inputs)]
    found = ((name, find_opaque(value)) for name, value in holders)
    return {name: opaque.class_name for name, opaque in found if opaque is not None}


def values_of(fields: Fields) -> dict[str, Any]:
    """Decode the fields, leaving out the Sends."""
    values = {}
    for name, packed in fields.items():
        if name != TASKS:
            values[name] = unpack(packed)
    return values


def record_of(task: StoredTask) -> Record:
    """Decode a task."""
    row = task.row
    record = Record(row.key, row.name or row.key)
    record.status, record.fingerprint, record.seconds = row.status, row.fingerprint, row.microseconds / 1e6
    writes = record.writes
    for name, packed in task.writes:
        writes.append((name, unpack(packed)))
    if not writes or writes[-1][0] != TASKS:
        record.goto, record.routes = row.goto, row.routes
    else:
        sends = iter(writes.pop()[1])
        record.goto, record.routes = _with_sends(row.goto, sends), _with_sends(row.routes, sends)
    if row.extra:
        record.take_extras(decode(row.extra))
    return record


def _with_sends(targets: Iterable[str | None], sends: Iterator[Any]) -> list[Any]:
    return [next(sends) if target is None else target for target in targets]
