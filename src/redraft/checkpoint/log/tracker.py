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
    """Knows each field as it was last packed, and packs what a step made of it."""

    def __init__(self, fields: Fields, head: Checkpoint | None) -> None:
        self.fields, self.untracked = fields, fields.untracked
        self.live: dict[str, Live] = {}
        """By field: the value that was packed last, unless that is `SMALL`."""
        self.writes: dict[str, list[Live]] = {}
        """What the tasks of this step wrote."""
        self.latest: Changes | None = None
        """What the step before this one changed; None before the first."""
        if head is not None and isinstance(head.stored, Stored):
            for name, packed in head.stored.fields.items():
                value = head.frontier.sends if name == TASKS else head.values.get(name, MISSING)
                if value is not MISSING and type(value) not in SMALL:
                    self.live[name] = Live(value, packed, items_of(value))

    def write(self, record: Record, name: str, value: Any) -> Packed:
        """Pack what a task wrote to a field, and remember it until the step ends."""
        if type(value) in SMALL:
            return encode(value)
        try:
            live = pack(value, self.live.get(name))
        except UnstorableValueError as error:
            what = "sent" if name == TASKS else f"wrote to the field {name!r}"
            raise refusal(record, what, error) from None
        self.writes.setdefault(name, []).append(live)
        return live.packed

    def storable(self, sends: Iterable[Send]) -> list[Send]:
        """Return the Sends without the values that are never stored."""
        kept = []
        for send in sends:
            if self.untracked and type(send.arg) is dict and not self.untracked.isdisjoint(send.arg):
                arg = {name: value for name, value in send.arg.items() if name not in self.untracked}
                send = Send(send.node, arg, timeout=send.timeout)
            kept.append(send)
        return kept

    def changes(self, head: Checkpoint, changed: Iterable[str]) -> Changes:
        """Pack the changed fields. Those whose old value was changed in place are added to `head.mutated`."""
        changes: Changes = {}
        for name in changed:
            if name not in self.untracked:
                changes[name] = self._change(head, name, head.values.get(name, MISSING))
        if head.frontier.sends:
            changes[TASKS] = self._field(TASKS, self.storable(head.frontier.sends))
        elif TASKS in self.live:
            changes[TASKS] = None
        self.latest = changes
        return changes

    def _change(self, head: Checkpoint, name: str, value: Any) -> Live | bytes | None:
        is_small = type(value) in SMALL
        before = self.live.get(name)
        if before is None and is_small:
            return encode(value)
        if before is None:
            return None if value is MISSING else self._field(name, value)
        if (grown := self._appended(name, value, before)) is not None:
            return grown
        after = None if is_small or value is MISSING else self._field(name, value)
        if before.value is value:
            is_mutated = self._came_back_changed(head, name, after)
        else:
            is_mutated = _was_changed(before, after)
        if is_mutated:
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
        """Put these fields back as they were packed."""
        for name in names:
            packed = self.live[name].packed
            values[name] = value = unpack(packed)
            self.live[name] = Live(value, packed, items_of(value))


def refusal(record: Record, what: str, error: UnstorableValueError) -> UnstorableValueError:
    """Return the error for a value of a task that cannot be stored."""
    return UnstorableValueError(f"Cannot store what node {record.name!r} {what}. {error}")


def storable_error(error: Any) -> Any:
    """Return an error or, if it cannot be stored, a `RuntimeError` that describes it."""
    try:
        encode(error)
    except UnstorableValueError:
        return RuntimeError(repr(error))
    return error


def _was_changed(before: Live, after: Live | None) -> bool:
    try:
        return type(before.value) not in IMMUTABLE and was_changed(before, after)
    except UnstorableValueError:
        return True
