"""Whole checkpoints among the rows of the log: their bodies, reading them, and going on from one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Final

from msgspec.msgpack import Decoder

from redraft.channels.base import MISSING
from redraft.checkpoint import base
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.chain import Stored, replay
from redraft.checkpoint.log.opened import Opened
from redraft.checkpoint.log.packing import diff, pack
from redraft.checkpoint.log.rows import SNAPSHOT, WHOLE, WRITES, Row, StepRow
from redraft.checkpoint.serde.base import SerializerProtocol
from redraft.checkpoint.whole.channels import Whole, config_of, is_state, tuple_of
from redraft.constants import TASKS
from redraft.engine.lazy import lazy
from redraft.engine.model.records import Checkpoint
from redraft.engine.ports import Recorder
from redraft.errors import UnstorableValueError

if TYPE_CHECKING:
    from redraft.checkpoint.log.history import Log
    from redraft.checkpoint.log.journal import LogJournal

Typed = tuple[str, bytes]
_WHOLE: Final = Decoder(tuple[str | None, Typed, Typed, dict[str, Typed]])
"""The parent's id, the metadata, the checkpoint without its values, and those."""
_WRITES: Final = Decoder(tuple[str, str, list[tuple[str, Typed]]])
"""The task's id, its path, and its writes."""


def _serde(log: Log) -> SerializerProtocol:
    return log.value_serde or base.BaseCheckpointSaver.serde


def _dumped(log: Log, channels: Iterable[tuple[str, Any]]) -> list[tuple[str, Typed]]:
    dumped = []
    for name, value in channels:
        try:
            dumped.append((name, _serde(log).dumps_typed(value)))
        except UnstorableValueError as error:
            raise UnstorableValueError(f"Cannot store the field {name!r}. {error}") from None
    return dumped


def whole_row(log: Log, ns: str, saved: base.CheckpointTuple) -> Row:
    id, dump = saved.checkpoint["id"], _serde(log).dumps_typed
    parent = base.get_checkpoint_id(saved.parent_config) if saved.parent_config else None
    values = dict(_dumped(log, saved.checkpoint.get("channel_values", {}).items()))
    content = [parent, dump(saved.metadata), dump({**saved.checkpoint, "channel_values": {}}), values]
    return ns, id, WHOLE, log.sealer.seal(id, content)


def writes_row(log: Log, ns: str, id: str, writes: Iterable[tuple[str, Any]], task_id: str, path: str) -> Row:
    return ns, id, WRITES, log.sealer.seal(id, [task_id, path, _dumped(log, writes)])


def read(log: Log, thread_id: str, rows: Sequence[Row]) -> list[Checkpoint]:
    """Do what `Log.read` does, for rows of which some came from `put` or `put_writes`."""
    groups = [list(group) for _, group in groupby(rows, itemgetter(1))]
    # Of two forms of one checkpoint the later counts, and what the earlier builds on may not be here.
    native = (row for row in rows[_last(groups[0], SNAPSHOT, WHOLE) :] if row[2] not in (WHOLE, WRITES))
    opened = {stored.id: Opened(stored) for stored in replay(native, log.sealer)}
    found: list[Checkpoint] = []
    for group in groups:
        ns, id, kind, body = group[_last(group, SNAPSHOT, WHOLE)]
        writes = _live_writes(group)
        if kind == WHOLE:
            saved = _tuple(log, thread_id, ns, id, body)
        elif id in opened and writes:
            saved = tuple_of(opened[id], thread_id, ns)
        else:
            found += [opened[id]] if id in opened else []
            continue
        pending = _pending(log, saved.pending_writes or [], writes)
        found.append(Put(saved._replace(pending_writes=pending), ns))
    return found


def _last(group: list[Row], *kinds: int) -> int:
    return max((index for index, row in enumerate(group) if row[2] in kinds), default=0)


def _live_writes(group: list[Row]) -> list[Row]:
    """A snapshot has taken in the writes before it. `put` has not: they may even come first."""
    return [row for row in group[_last(group, SNAPSHOT) :] if row[2] == WRITES]


def _tuple(log: Log, thread_id: str, ns: str, id: str, body: bytes) -> base.CheckpointTuple:
    parent, metadata, checkpoint, values = log.sealer.open(id, body, _WHOLE)
    load = _serde(log).loads_typed
    whole = load(checkpoint)
    whole["channel_values"] = {name: load(value) for name, value in values.items()}
    above = config_of(thread_id, ns, parent) if parent else None
    return base.CheckpointTuple(config_of(thread_id, ns, id), whole, load(metadata), above, [])


def _pending(log: Log, own: list[base.PendingWrite], rows: list[Row]) -> list[base.PendingWrite]:
    kept: dict[tuple[str, int], base.PendingWrite] = {}
    for task_id, writes in groupby(own, itemgetter(0)):
        for index, write in enumerate(writes):
            kept[task_id, base.WRITES_IDX_MAP.get(write[1], index)] = write
    for _, id, _, body in rows:
        task_id, _, dumped = log.sealer.open(id, body, _WRITES)
        for index, (channel, value) in enumerate(dumped):
            place = task_id, base.WRITES_IDX_MAP.get(channel, index)
            if place[1] < 0 or place not in kept:
                kept[place] = task_id, channel, _serde(log).loads_typed(value)
    return list(kept.values())


class Put(Whole):
    """A whole checkpoint that the log holds."""

    @lazy
    def stored(self) -> Stored:
        """Its form as a snapshot. The steps that led to it were not recorded, so cannot be corrected."""
        frontier = self.frontier
        # Not `values`, from which a graph has dropped the fields that it lacks.
        fields = {name: pack(value).packed for name, value in self.channels.items() if is_state(name)}
        if frontier.sends:
            fields[TASKS] = pack(list(frontier.sends)).packed
        input = None if self.input is MISSING else {"": pack(self.input).packed}
        patches = {name: diff(packed, []) for name, packed in fields.items()}
        row = StepRow(self.parent, self.step, self.source, self.at, patches, frontier.due, list(self.ran), [])
        row.input = None if input is None else {"": diff(input[""], [])}
        row.notes = notes = encode(dict(self.notes)) if self.notes else b""
        row.extra = frontier.extras() | {"anchor": self.anchor, "skipped": True, "bare": input is not None}
        return Stored(self.id, row, fields, input, notes, 0)

    def restate(self, journal: LogJournal, ns: str, recorder: Recorder) -> None:
        """Store it again as a snapshot, on which the rows of a run can build."""
        with journal.lock:
            journal.add(ns, self.id, SNAPSHOT, self.stored.row)
        for record in self.tasks.values():
            recorder.task(record)
