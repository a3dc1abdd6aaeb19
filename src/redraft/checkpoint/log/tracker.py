"""Following a run's values from step to step, so that only what is new gets encoded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Final

from msgspec import structs

from redraft.channels.base import MISSING
from redraft.checkpoint.codec import encode, encode_all
from redraft.checkpoint.log.chain import Stored
from redraft.checkpoint.log.packing import (
    IMMUTABLE,
    LIST,
    Live,
    Packed,
    items_of,
    merged_by_id,
    pack,
    parts_of,
    repack,
    unpack,
    was_changed,
)
from redraft.checkpoint.log.watch import SHORTEST, Unwatchable, Watch
from redraft.constants import TASKS
from redraft.engine.model.fields import Fields, Values
from redraft.engine.model.records import EMPTY, Checkpoint, Record
from redraft.errors import UnstorableValueError
from redraft.types import Send

SMALL: Final = frozenset((int, float, bool, type(None)))
"""Values of these types cannot change and are not worth sharing, so nothing needs to follow them."""

_WORTH_WATCHING: Final = 4
"""Beginning a watch costs several comparisons, and most runs make one or two. So only every fourth may."""

Changes = dict[str, Live | bytes | None]
"""By field: its new value, followed or merely encoded, or None where it has emptied."""


class Tracker:
    def __init__(self, fields: Fields, head: Checkpoint | None) -> None:
        self.fields, self.untracked = fields, fields.untracked
        self.live: dict[str, Live] = {}
        self.writes: dict[str, list[Live]] = {}
        """What the tasks of this step wrote."""
        self.borrowed: Mapping[str, Watch] = EMPTY if head is None else head.loans
        """By field: the items with which a long list began this run."""
        self.compared: dict[str, Watch] = {}
        """By field: the items after those, in a run that compares the list again and again."""
        self.comparisons = 0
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
            live = self._pack(name, value)
        except UnstorableValueError as error:
            what = "sent" if name == TASKS else f"wrote to the field {name!r}"
            raise refusal(record, what, error) from None
        self.writes.setdefault(name, []).append(live)
        return live.packed

    def _pack(self, name: str, value: Any) -> Live:
        """Encode a value, but for a start that is known to be as it was."""
        known = self.borrowed.get(name)
        if known is None or type(value) is not list or not known.vouches(value, known.parts, 0):
            return pack(value, self.live.get(name))
        return Live(value, (LIST, known.parts + encode_all(value[len(known.parts) :])), value.copy())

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
                return self._pack(name, value)
            field = self.fields.by_name.get(name)
            return repack(value, before, writes, field is None or field.pure)
        except UnstorableValueError as error:
            raise UnstorableValueError(f"Cannot store the field {name!r}. {error}") from None

    def drifted(self, values: Values) -> Changes:
        """Compare in full, and return the fields that have been changed in place."""
        changes: Changes = {}
        self.comparisons += 1
        for name, live in self.live.items():
            value = values.get(name, MISSING)
            if value is MISSING or (
                value is live.value and (type(value) in IMMUTABLE or self._confirm(name, live))
            ):
                continue
            try:
                now = pack(value)
            except UnstorableValueError as error:
                raise UnstorableValueError(f"The field {name!r} was changed in place. {error}") from None
            if now.packed != live.packed:
                changes[name] = now
        return changes

    def _confirm(self, name: str, live: Live) -> bool:
        """Say whether a long list is still what was packed. False leaves that question open."""
        items = live.value
        if type(items) is not list or len(items) < SHORTEST or live.packed[0] != LIST:
            return False
        parts, known = parts_of(live.packed), 0
        if (borrowed := self.borrowed.get(name)) is not None and borrowed.vouches(items, parts, 0):
            known = len(borrowed.items)
        own = self.compared.pop(name, None)
        if own is None or not own.vouches(items, parts, known):
            own = None if self.comparisons % _WORTH_WATCHING else Watch()
        known += 0 if own is None else len(own.items)
        try:
            if len(items) != len(parts) or encode_all(items[known:]) != parts[known:]:
                return False
            if own is not None:
                own.extend(items[known:], parts[known:])
                self.compared[name] = own
        except Unwatchable:
            return True
        except UnstorableValueError:
            return False
        return True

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
