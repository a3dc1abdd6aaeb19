"""In a recompute: which recorded call stands for one that a node makes, and when a person is asked first."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from threading import RLock
from typing import TYPE_CHECKING, Any, Final, Literal

from redraft.calls import effects
from redraft.calls.keys import MessageKeys
from redraft.calls.lanes import Path, are_parallel, is_sure
from redraft.calls.open_call import OpenCall
from redraft.calls.resuming import are_alike, can_replay
from redraft.calls.values import arguments_from, extra_of
from redraft.calls.volatile import without_fresh
from redraft.checkpoint.log.calls import CallRow, StoredCall
from redraft.engine.effects import Steps
from redraft.engine.model.notes import CorrectionNote
from redraft.errors import GraphInterrupt
from redraft.review.branch import Archive
from redraft.review.correction.conflicts import conflict
from redraft.review.correction.old_calls import OldCall, OldCalls
from redraft.review.correction.permissions import Permissions
from redraft.review.correction.store_writes import StoreWrites

if TYPE_CHECKING:
    from redraft.review.correction.revision import Revision

_CODE: Final = 8
"""The bytes of a call's `code` that stand for its node. The rest are the context's."""


class CallReuse:
    """The `Recompute` of a ledger. One serves all the graphs of a run, from any thread."""

    def __init__(
        self, archive: Archive, old: OldCalls, note: CorrectionNote, permissions: Permissions
    ) -> None:
        self.old, self.note, self.since, self._permissions = old, note, note["since"], permissions
        self.store_writes = StoreWrites(old, ())
        self._archive, self._has_read_all = archive, False
        self.lock, self._keys = RLock(), MessageKeys()
        self._requests: dict[tuple[str, bytes], dict[object, list[OldCall]]] = {}
        self._acted: list[Path] = []
        """The trails of the tools that may write, and of the nodes that ask, which have run anew."""
        self._stored: list[Path] = []
        """Those of the writes to the store."""
        self._in_between: list[CallRow] = []
        """The effects that earlier corrections made."""

    def read_other_branches(self) -> Steps[None]:
        """Learn what the whole thread has done to the world. Only that needs more than two branches."""
        if self._has_read_all:
            return
        made = yield from self._archive.all_calls()
        with self.lock:
            if not self._has_read_all:
                self._take_in(made)
                self._has_read_all = True

    def _take_in(self, made: Sequence[StoredCall]) -> None:
        self.old.add_others(made, self.since)
        self.store_writes = StoreWrites(self.old, made)
        for row in (call.row for call in made if call.row.acts and call.row.origin == "ran"):
            if (extra := extra_of(row)).get("correction") == self.since:
                self._note_effect(row, tuple((name, group) for name, group in extra["trail"]))
            elif "correction" in extra:
                self._in_between.append(row)

    def item_as_of_now(self, namespace: Sequence[str], key: str, value: Any) -> Any:
        with self.lock:
            return self.store_writes.as_of_now(namespace, key, value)

    def note_made(self, call: OpenCall, row: CallRow) -> None:
        if row.acts:
            with self.lock:
                self._note_effect(row, call.lane.trail)

    def _note_effect(self, row: CallRow, trail: Path) -> None:
        (self._stored if row.kind == "store" else self._acted).append(trail)
        self._permissions.spent[row.name, row.key] += 1

    # --- Whether the world may have moved on from a record ---

    def _holds(self, old: OldCall, trail: Path) -> bool:
        """Say whether a tool would do now what it did then, as far as this thread has changed the world."""
        if _any_before(self._acted, trail):
            return False
        if old.extra.get("read_store") and _any_before(self._stored, trail):
            return False
        if any(self.store_writes.is_undone(inner.stored) for inner in old.with_inner()):
            return False
        later = [
            row
            for row in self._in_between
            if row.at > old.row.at and extra_of(row)["correction"] != old.extra.get("correction")
        ]
        if old.row.acts:
            return not any(row.name == old.row.name and row.key != old.row.key for row in later)
        return bool(old.steps) or not later

    def may_reuse_step(self, trail: Path, step: str) -> bool:
        """Say whether an old step's calls allow it to be reused whole, by the code on this trail."""
        calls = [old for old in self.old.by_step.get(step, ()) if not old.is_void]
        with self.lock:
            return self.old.are_left_to(step) and all(
                old.row.kind != "tool" or old.is_corrected or self._holds(old, trail) for old in calls
            )

    # --- Deciding on a call ---

    def decide(self, call: OpenCall) -> Steps[CallRow | None]:
        revision = _revision_of(call)
        if call.kind == "tool":
            yield from self.read_other_branches()
        with self.lock:
            corrected, is_same = self._corrected(call, revision)
            found = corrected if is_same else None if corrected else self._record(call, revision)
            if found is not None:
                self.old.take(found.with_inner())
        if revision is not None and (found is None or found.is_fixed):
            revision.earlier_answers = ()  # Nobody has approved what follows from here.
        if found is not None:
            return call.reusing(found.row)
        if corrected is not None and self._keeps(call, corrected):
            self.old.overruled.add(corrected.id)
            return call.overruled(corrected.row)
        if call.kind == "tool" and call.may_write:
            return (yield from self._before_acting(call, revision))
        return None

    def _corrected(self, call: OpenCall, revision: Revision | None) -> tuple[OldCall | None, bool]:
        """Return the call that a person corrected, if this is it, and whether it is asked the same."""
        node, disputed = call.ledger.node, None
        for old in self.old.corrected.get((call.kind, call.name), ()):
            if not self.old.is_unused(old) or old.id in self.old.overruled or old.row.node != node:
                continue
            is_here = old in self._here(call, revision)
            if not is_here and self._has_twin_here(call, old, revision):
                continue
            is_same = self._is_equal(call, old, revision)
            if not is_same and revision is not None:
                is_here = self._is_in_place_of(call, old, revision, is_here=is_here)
            if is_same or (is_here and self._is_past(old, revision)):
                if old.row.acts and not old.is_fixed and not self._holds(old, call.lane.trail):
                    return None, False
                return old, not self._encloses_fix(old)
            disputed = disputed or (old if is_here else None)
        return disputed, False

    def _is_in_place_of(self, call: OpenCall, old: OldCall, revision: Revision, *, is_here: bool) -> bool:
        """Say whether a call with another request has taken a corrected call's place in its step.

        Calls change places when they race, or when the items of a loop do. So the position counts only if
        the request, without its times and ids, does not show which of the step's calls this one is.
        """
        may_have_raced = not is_sure(call.lane.path)
        if not (is_here or (may_have_raced and are_alike(call.request, old.stored.request(), without_fresh))):
            return False
        alike = [
            other
            for step in revision.steps
            for other in self.old.by_step.get(step, ())
            if (other.row.kind, other.row.name, other.row.node) == (call.kind, call.name, old.row.node)
            and self.old.is_unused(other)
            and are_alike(call.request, other.stored.request(), without_fresh)
        ]
        if not alike:
            return is_here
        if old not in alike or any(self._is_equal(call, other, revision) for other in alike):
            return False
        return len(alike) == 1 or is_here

    def _has_twin_here(self, call: OpenCall, old: OldCall, revision: Revision | None) -> bool:
        """Say whether a call has an equal record of its own, so that a corrected one is another call's."""
        return any(
            other is not old and self._is_equal(call, other, revision) for other in self._here(call, revision)
        )

    def _here(self, call: OpenCall, revision: Revision | None) -> list[OldCall]:
        """Return the calls that the earlier runs of a call's step made in its position."""
        places = ((step, call.ledger.within, call.position) for step in (revision.steps if revision else ()))
        return [
            old for place in places for old in self.old.by_place.get(place, ()) if old.row.kind == call.kind
        ]

    def _keeps(self, call: OpenCall, old: OldCall) -> bool:
        """Ask whether a person's result stands, though the call that they corrected is no longer the same."""
        base = effects.returned(old.row, old.extra.get("base"))
        question = conflict(call.name, base, effects.returned(old.row), None) | {"call": old.row.id}
        if self._encloses_fix(old):
            question["holds_correction"] = True
        if call.kind != "model":
            question["args"] = arguments_from(call.request or ())
        try:
            return bool(effects.ask_at(call, "conflict", question, Literal["keep", "discard"]) == "keep")
        except GraphInterrupt:
            call.ledger.home.disputes.append(lambda: old.id in self.old.taken)
            raise

    def _record(self, call: OpenCall, revision: Revision | None) -> OldCall | None:
        """Return the unused record with this call's key. That of its own place comes first."""
        if revision is not None and (revision.is_fresh or (call.may_write and revision.is_allowed)):
            return None
        here = self._here(call, revision)
        own = revision.steps if revision is not None else set()
        for old in (*here, *sorted(self._alike(call), key=lambda old: own.isdisjoint(old.steps[:1]))):
            is_equal = self.old.is_unused(old) and self._is_equal(call, old, revision)
            if (is_equal or (old in here and self.old.is_unused(old))) and self._encloses_fix(old):
                return None  # Only running it reaches the correction, whatever other record would do.
            if is_equal and self._is_usable(call, old):
                return old
        if call.may_write or not is_sure(call.lane.path):
            return None
        return next(
            (old for old in here if self._is_usable(call, old) and self._is_past(old, revision)), None
        )

    def _alike(self, call: OpenCall) -> Sequence[OldCall]:
        """Return the calls that may have this call's key."""
        alike = self.old.by_key.get((call.kind, call.name, call.key), ())
        if call.kind != "model":
            return alike
        if (index := self._requests.get((call.name, call.key))) is None:
            index = self._requests[call.name, call.key] = {}
            for old in alike:
                if old.steps and (request := old.stored.request()) is not None:
                    index.setdefault(self._keys.hint(request), []).append(old)
        return index.get(self._keys.hint(call.request or ()), ())

    def _is_usable(self, call: OpenCall, old: OldCall) -> bool:
        row = old.row
        if not self.old.is_unused(old) or row.origin == "corrected" or not can_replay(row):
            return False
        if "children" in old.extra or self._encloses_fix(old):
            return False
        if "error" in old.extra and old.is_void:
            return False
        if not row.acts and (old.is_stale or old.is_void or ("error" in old.extra and not old.steps)):
            return False
        if call.kind == "model":
            return row.node == call.ledger.node
        is_same_code = row.code[:_CODE] == call.ledger.code[:_CODE]
        if call.kind == "task":
            has_more = any(name in old.extra for name in ("asked", "read_store", "wrote_store", "read_state"))
            is_entered = has_more or any(inner.row.kind == "tool" for inner in old.with_inner())
            return bool(old.steps) and not is_entered and not _any_before(self._acted, call.lane.trail)
        return (row.acts or is_same_code) and self._holds(old, call.lane.trail)

    def _is_equal(self, call: OpenCall, old: OldCall, revision: Revision | None) -> bool:
        if call.kind == "model":
            theirs = old.stored.request() if old.row.key == call.key else None
            is_keyed = bool(call.key) or old.is_corrected
            return (
                is_keyed
                and None not in (theirs, call.request)
                and self._keys.are_equal(call.request or (), theirs or ())
            )
        reuse = call.ledger.home.task.run.reuse
        if old.row.code[_CODE:] != call.ledger.code[_CODE:] and not getattr(reuse, "is_earlier_run", False):
            return False
        has_same_state = (
            revision is not None
            and not set(old.steps[:1]).isdisjoint(revision.unchanged_steps)
            and old.extra.get("injected") == call.extra.get("injected")
        )
        return call.equals(old.stored, has_same_state=has_same_state)

    def _is_past(self, old: OldCall, revision: Revision | None) -> bool:
        """Say whether a call's step runs again only to reach a correction that this call came before."""
        step = old.steps[0]
        times = [fix.get("at", 0) for fix in self.note["fixes"].values() if step in fix["around"]]
        is_unchanged = revision is not None and step in revision.unchanged_steps and not revision.is_recoded
        return is_unchanged and bool(times) and old.row.at <= min(times)

    def _encloses_fix(self, old: OldCall) -> bool:
        children = set(filter(None, old.extra.get("children", ())))
        is_inside = (children.intersection(fix.get("namespaces", ())) for fix in self.note["fixes"].values())
        calls = old.with_inner()
        return any(is_inside) or any(
            each.is_outdated or (each.is_fixed and each is not old) for each in calls
        )

    def _before_acting(self, call: OpenCall, revision: Revision | None) -> Steps[CallRow | None]:
        """Let a tool that may write run, unless it has an unused earlier call and a person declines."""
        planned = revision.planned if revision is not None else ()
        with self.lock:
            earlier = [
                old
                for old in self.old.unused("tool", call.name)
                if old.row.acts and (old.row.key == call.key or (call.name, old.row.key) not in planned)
            ]
            is_permitted = self._permissions.covers(call.name, call.key) if earlier else False
        if not earlier:
            return None
        by_stored = {old.stored: old for old in earlier}
        own = [old.stored for old in earlier if revision and not revision.steps.isdisjoint(old.steps)]
        replaced = by_stored[effects.closest_first(call, own or list(by_stored))[0]]
        task, store = call.ledger.task, self.store_writes
        writes = store.among(inner.stored for inner in replaced.with_inner())
        if not (is_permitted or (revision is not None and revision.is_allowed)):
            holds_correction = any(self._encloses_fix(old) for old in earlier if old.row.key == call.key)
            answer = effects.ask(
                call, list(by_stored), items=store.items(writes), holds_correction=holds_correction
            )
            if answer == "keep":
                row = self._kept(call, earlier)
                yield from store.leave(task, () if row.source else writes)
                return row
        task.note_repeat()
        yield from store.take_back(task, writes)
        return None

    def _kept(self, call: OpenCall, earlier: Sequence[OldCall]) -> CallRow:
        with self.lock:
            standing = [
                old.stored
                for old in earlier
                if self.old.is_unused(old)
                and not any(self.store_writes.is_undone(inner.stored) for inner in old.with_inner())
            ]
            row = (
                effects.kept(call, standing)
                if standing
                else effects.declined(call, [old.stored for old in earlier])
            )
            self.old.take(self.old.by_id[row.source].with_inner() if row.source else ())
        return row


def _revision_of(call: OpenCall) -> Revision | None:
    return call.ledger.home.task.revision  # type: ignore[return-value]


def _any_before(trails: Iterable[Path], trail: Path) -> bool:
    return any(not are_parallel(other, trail) for other in trails)
