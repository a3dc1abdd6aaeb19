"""Following a run's values from step to step, so that only what is new gets encoded."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Final

from msgspec import structs

from redraft.channels.base import MISSING
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.chain import Stored
from redraft.checkpoint.log.packing import (
    IMMUTABLE,
    Live,
    Packed,
    items_of,
    merged_by_id,
    pack,
    repack,
    unpack,
    was_changed,
)
from redraft.constants import TASKS
from redraft.engine.model.fields import Fields, Values
from redraft.engine.model.records import Checkpoint, Record
from redraft.errors import UnstorableValueError
from redraft.types import Send

SMALL: Final = frozenset((int, float, bool, type(None)))
"""Values of these types cannot change and are not worth sharing, so nothing needs to follow them."""

Changes = dict[str, Live | bytes | None]
"""By field: its new value, followed or merely encoded, or None where it has emptied."""


class Tracker:
    def __init__(self, fields: Fields, head: Checkpoint | None) -> None:
        self.fields, self.untracked = fields, fields.untracked
        self.live: dict[str, Live] = {}
        self.writes: dict[str, list[Live]] = {}
        """What the tasks of this step wrote."""
        self.latest: Changes | None = None
        """What the step before this one changed; None before the first."""
        self.are_small = False
        """Whether all that it wrote and changed was and is `SMALL`."""
        if head is not None and isinstance(head.stored, Stored):
            for name, packed in head.stored.fields.items():
                value = head.frontier.sends if name == TASKS else head.values.get(name, MISSING)
                if value is not MISSING and type(value) not in SMALL:
                    self.live[name] = Live(value, packed, items_of(value))

    def write(self, record: Record, name: str, value: Any) -> Packed:
        try:
            live = pack(value, self.live.get(name))
        except UnstorableValueError as error:
            what = "sent" if name == TASKS else f"wrote to the field {name!r}"
            raise refusal(record, what, error) from None
        self.writes.setdefault(name, []).append(live)
        return live.packed

    def storable(self, sends: Iterable[Send]) -> list[Send]:
        """Return the Sends without the values that are never stored."""
        untracked = self.untracked
        return [
            Send(send.node, {k: v for k, v in send.arg.items() if k not in untracked}, timeout=send.timeout)
            if untracked and type(send.arg) is dict and not untracked.isdisjoint(send.arg)
            else send
            for send in sends
        ]

    def changes(self, head: Checkpoint, changed: Iterable[str]) -> dict[str, Any]:
        """Pack the changed fields, as `Changes`.

        Those whose old value had been changed in place are added to `head.mutated`.
        """
        changes: Changes = {}
        self.are_small = not self.writes
        for name in changed:
            if name not in self.untracked:
                value = head.values.get(name, MISSING)
                if type(value) in SMALL and name not in self.live:
                    changes[name] = encode(value)
                else:
                    changes[name], self.are_small = self._change(head, name, value), False
        if head.frontier.sends:
            changes[TASKS], self.are_small = self._field(TASKS, self.storable(head.frontier.sends)), False
        elif TASKS in self.live:
            changes[TASKS], self.are_small = None, False
        self.latest = changes
        return changes

    def _change(self, head: Checkpoint, name: str, value: Any) -> Live | bytes | None:
        is_small = type(value) in SMALL
        before = self.live.get(name)
        if before is not None and (grown := self._appended(name, value, before)) is not None:
            return grown
        after = None if is_small or value is MISSING else self._field(name, value)
        if before is not None and (
            _was_changed(before, value, after)
            if before.value is not value
            else self._came_back_changed(head, name, after)
        ):
            head.mutated = (*head.mutated, name)
        return encode(value) if is_small else after

    def _appended(self, name: str, value: Any, before: Live) -> Live | None:
        """Pack a list of messages to which a step's only write was appended."""
        writes = self.writes.get(name, ())
        if len(writes) == 1 and self.fields.by_name[name].merges_by_id and value is not before.value:
            return merged_by_id(value, before, writes[0])
        return None

    def _came_back_changed(self, head: Checkpoint, name: str, after: Live | None) -> bool:
        """Say whether a node returned a value that some other node may have changed in place."""
        is_own = len(head.ran) == 1 and (self.latest is None or name in self.latest)
        return not is_own and after is not None and after.packed != self.live[name].packed

    def _field(self, name: str, value: Any) -> Live:
        before, writes = self.live.get(name), self.writes.get(name, ())
        for write in writes:
            if write.value is value:
                return write
        try:
            if before is None and type(value) is list and writes:
                return structs.replace(repack(value, pack([]), writes, False), grew=False)
            if before is None or before.items is None or not writes:
                return pack(value, before)
            field = self.fields.by_name.get(name)
            return repack(value, before, writes, field is None or field.pure)
        except UnstorableValueError as error:
            raise UnstorableValueError(f"Cannot store the field {name!r}. {error}") from None

    def drifted(self, values: Values) -> Changes:
        """Compare in full, and return the fields that have been changed in place."""
        changes: Changes = {}
        for name, live in self.live.items():
            value = values.get(name, MISSING)
            if value is MISSING or (value is live.value and type(value) in IMMUTABLE):
                continue
            try:
                now = pack(value)
            except UnstorableValueError as error:
                raise UnstorableValueError(f"The field {name!r} was changed in place. {error}") from None
            if now.packed != live.packed:
                changes[name] = now
        return changes

    def restore(self, values: Values, names: Iterable[str]) -> None:
        for name in names:
            packed = self.live[name].packed
            values[name] = value = unpack(packed)
            self.live[name] = Live(value, packed, items_of(value))


def refusal(record: Record, what: str, error: UnstorableValueError) -> UnstorableValueError:
    return UnstorableValueError(f"Cannot store what node {record.name!r} {what}. {error}")


def _was_changed(before: Live, value: Any, after: Live | None) -> bool:
    try:
        return (
            before.value is not value and type(before.value) not in IMMUTABLE and was_changed(before, after)
        )
    except UnstorableValueError:
        return True
