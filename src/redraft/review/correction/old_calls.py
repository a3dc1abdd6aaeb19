"""The calls that a recompute may draw on, and which of them the new branch has taken."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import structs

from redraft.calls.lanes import position
from redraft.calls.values import Extra, extra_of
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.calls import CallRow, StoredCall
from redraft.engine.effects import Steps
from redraft.engine.model.notes import Fix
from redraft.engine.model.records import Checkpoint
from redraft.review.branch import Archive, Branch
from redraft.review.calls import Call, Placed, calls_on, in_use
from redraft.review.correction.layers import Layer, layers_of


@dataclass(eq=False)
class OldCall:
    """The latest version of a call that once ran."""

    stored: StoredCall
    steps: Sequence[str] = ()
    """The ids of its step and those around it, from the inside out. None if it is on no old branch."""
    is_stale: bool = False
    """Only what a person did to it counts, or that it was an effect."""
    is_void: bool = False
    is_fixed: bool = False
    """It has a correction that the recompute has yet to apply."""
    is_outdated: bool = False
    """A call inside it has another result on a later branch."""
    outer: OldCall | None = None
    inner: list[OldCall] = field(default_factory=list)

    @property
    def row(self) -> CallRow:
        return self.stored.row

    @property
    def id(self) -> str:
        """That of the call which ran."""
        return self.row.source or self.row.id

    @cached_property
    def extra(self) -> Extra:
        return extra_of(self.row)

    @property
    def is_corrected(self) -> bool:
        return self.row.origin == "corrected" and "declined" not in self.extra

    def with_inner(self) -> Iterator[OldCall]:
        yield self
        for inner in self.inner:
            yield from inner.with_inner()


class OldCalls:
    """Every call of the thread that the new branch had no use for when the run began."""

    def __init__(self, taken: set[str]) -> None:
        self.taken = taken
        self.has_more_than_models = False
        """Whether those branches have a call that other branches' effects may bear on."""
        self.by_id: dict[str, OldCall] = {}
        self.by_name: dict[tuple[str, str], list[OldCall]] = {}
        """By kind and name: those of the old branches in order, then the others from the latest back."""
        self.by_key: dict[tuple[str, str, bytes], list[OldCall]] = {}
        self.corrected: dict[tuple[str, str], list[OldCall]] = {}
        """Those of the old branches that a person has corrected."""
        self.by_place: dict[tuple[str, str, tuple[str, ...]], list[OldCall]] = {}
        """By step, task within that, and position."""
        self.by_step: dict[str, list[OldCall]] = {}
        """By the id of a step: its own calls, and those of the steps inside it."""
        self.outdated: set[str] = set()
        """The ids of the steps with a call that a later branch has corrected, or has failed on."""
        self.overruled: set[str] = set()
        """The ids of the corrected calls whose results a person has kept for other calls."""
        self.own_steps: set[str] = set()
        """The ids of the steps with calls that the new branch had."""
        self.reserved: dict[str, str] = {}
        """By the id of a call: the step that is about to be reused with it."""

    @classmethod
    def load(
        cls,
        archive: Archive,
        layers: Sequence[Layer],
        own: Branch | None,
        fixes: Mapping[str, Fix],
    ) -> Steps[OldCalls]:
        """Read the calls of the old branches that a correction names, and of the new one."""
        placed = (yield from calls_on(archive, own)) if own else []
        # What a node has failed on is not tried again. But if it acted, it waits to be dealt with.
        failed_on = {p.call.ran_as for p in placed if not p.call.may_write or p.call.error}
        calls = cls((in_use(placed, own) if own else set()) | failed_on)
        calls.overruled = {id for each in placed for id in each.call.overrules}
        calls.own_steps = {entry.id for _, path in placed for entry in path}
        for layer in layers:
            calls._add_branch((yield from calls_on(archive, layer.branch)), layer.is_stale, fixes)
        kinds = {each.call.kind for each in placed} | {kind for kind, _ in calls.by_name}
        calls.has_more_than_models = bool(kinds - {"model"})
        return calls

    def _add_branch(self, placed: Iterable[Placed], is_stale: bool, fixes: Mapping[str, Fix]) -> None:
        listed: dict[str | None, OldCall] = {}
        for call, path in placed:
            steps = [entry.id for entry in reversed(path)]
            if (later := self.by_id.get(call.ran_as)) is not None:
                self._share(later, call, steps, listed.get(call.parent))
                continue
            old = OldCall(call.stored, steps, is_stale, call.superseded)
            if (fix := fixes.get(call.id)) is not None:
                old.stored, old.is_fixed, old.is_void = _fixed(call.stored, fix), True, False
            listed[call.id] = self.add(old, listed.get(call.parent))

    def _share(self, later: OldCall, call: Call, steps: Sequence[str], outer: OldCall | None) -> None:
        """Note that older steps rest on a call too. Only one of them gets it, and in its latest version."""
        if call.superseded:
            return
        is_changed = later.row.result != call.stored.row.result
        if outer is not None:
            outer.inner.append(later)
            outer.is_outdated |= is_changed
        for step in set(steps).difference(later.steps):
            self.by_step.setdefault(step, []).append(later)
            if is_changed or later.is_void:
                self.outdated.add(step)

    def add_others(self, made: Sequence[StoredCall], since: str) -> None:
        """Add the calls that are on none of those branches, given all of the thread's."""
        others = [call for call in made if not call.row.source and call.row.id not in self.by_id]
        found = {call.row.id: OldCall(call) for call in others}
        for old in reversed(found.values()):
            if old.extra.get("correction") != since:
                self.add(old, found.get(old.row.parent))

    def add(self, old: OldCall, outer: OldCall | None = None) -> OldCall:
        self.by_id[old.id], old.outer = old, outer
        self.by_name.setdefault((old.row.kind, old.row.name), []).append(old)
        row = old.row
        self.by_key.setdefault((row.kind, row.name, row.key), []).append(old)
        if old.steps:
            self.by_place.setdefault((old.steps[0], row.within, position(row.lane)), []).append(old)
            if old.is_corrected:
                self.corrected.setdefault((row.kind, row.name), []).append(old)
        for step in old.steps:
            self.by_step.setdefault(step, []).append(old)
        if outer is not None:
            outer.inner.append(old)
        return old

    def is_unused(self, old: OldCall) -> bool:
        return old.id not in self.taken and old.id not in self.reserved

    def are_left_to(self, step: str) -> bool:
        """Say whether an old step's calls are as they were, and no other step of the new branch has one."""
        return step not in self.outdated and all(
            old.is_void or (old.id not in self.taken and self.reserved.get(old.id, step) == step)
            for old in self.by_step.get(step, ())
        )

    def unused(self, kind: str, name: str) -> list[OldCall]:
        return [old for old in self.by_name.get((kind, name), ()) if self.is_unused(old)]

    def take(self, calls: Iterable[OldCall]) -> None:
        self.taken.update(
            old.id for old in calls if not (old.is_void and old.row.acts and "error" not in old.extra)
        )


def _fixed(call: StoredCall, fix: Fix) -> StoredCall:
    row, extra = call.row, extra_of(call.row)
    extra.setdefault("base", row.result)
    for name in ("error", "runs_again", "declined"):
        extra.pop(name, None)  # type: ignore[misc]
    fixed = structs.replace(row, result=encode(fix["result"]), origin="corrected", extra=encode(extra))
    return structs.replace(call, row=fixed)


def unapplied(archive: Archive, head: Checkpoint) -> Steps[list[Call]]:
    """Return the calls that people have corrected on the old branches, and that the new one has not made."""
    note, own = head.correction, (yield from archive.branch("", head.id))
    if note is None or own is None:
        return []
    old = yield from OldCalls.load(archive, (yield from layers_of(archive, note)), own, note["fixes"])
    calls = (each.call for each in (yield from calls_on(archive, own)) if not each.call.superseded)
    applied = {call.ran_as: call.stored.row.result for call in calls if call.origin == "corrected"}
    return [
        Call(each.stored, each.steps[0], "corrected", "", superseded=True)
        for each in old.by_id.values()
        if each.steps
        and each.is_corrected
        and not (each.is_void or each.id in old.overruled or applied.get(each.id) == each.row.result)
    ]
