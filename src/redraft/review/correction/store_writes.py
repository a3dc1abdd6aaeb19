"""What the old branch wrote to the store: hiding it from earlier steps, and taking it back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from redraft._context import outside_tasks
from redraft.calls.ledger import ledger_of
from redraft.calls.open_call import OpenCall
from redraft.calls.values import arguments_from, extra_of
from redraft.checkpoint.log.calls import StoredCall
from redraft.engine.effects import IO, Steps
from redraft.engine.task import Task
from redraft.review.calls import LEFT, TAKEN_BACK, settled_writes
from redraft.review.correction.old_calls import OldCalls

_Place = tuple[tuple[str, ...], str]


class Write:
    """One write to the store. A value of None stands for no item."""

    def __init__(self, call: StoredCall) -> None:
        given = arguments_from(call.request() or ())
        self.id, self.at = call.row.id, call.row.at
        self.place: _Place = tuple(given["namespace"]), given["key"]
        self.value, self.before = given["value"], extra_of(call.row).get("before")


class StoreWrites:
    """The writes of a thread, given all its calls."""

    def __init__(self, old: OldCalls, calls: Sequence[StoredCall]) -> None:
        self._old = old
        self._undone, self._left = settled_writes(calls, TAKEN_BACK), settled_writes(calls, LEFT)
        self._by_id = {
            call.row.id: Write(call) for call in calls if call.row.kind == "store" and call.row.acts
        }
        self._due: set[str] = set()
        """Those that a person has had taken back, whichever branch they are on."""
        self._by_place: dict[_Place, list[Write]] = {}
        """The latest first."""
        for write in reversed(self._by_id.values()):
            self._by_place.setdefault(write.place, []).append(write)

    def among(self, calls: Iterable[StoredCall]) -> list[Write]:
        return [self._by_id[call.row.id] for call in calls if call.row.id in self._by_id]

    def is_undone(self, call: StoredCall) -> bool:
        return call.row.id in self._undone

    def _lies_ahead(self, write: Write) -> bool:
        """Say whether a write is of a step on the old branch that the recompute has yet to come to."""
        old = self._old.by_id.get(write.id)
        is_unused = old is not None and bool(old.steps) and self._old.is_unused(old)
        return write.id in self._due or (is_unused and write.id not in self._left)

    def _unwound(self, place: _Place, value: Any, since: int = 0) -> tuple[Any, list[Write]]:
        """Follow an item back through the writes that lie ahead. Return its value before those, and them."""
        passed: list[Write] = []
        for write in self._by_place.get(place, ()):
            if write.id in self._undone:
                counts = bool(passed)  # What a later write replaced may itself have been taken back.
            else:
                counts = write.at >= since and self._lies_ahead(write)
            if counts and write.value == value:
                value = write.before
                passed.append(write)
        return value, passed

    def as_of_now(self, namespace: Sequence[str], key: str, value: Any) -> Any:
        """Return an item's value without what later steps of the old branch have written to it."""
        return self._unwound((tuple(namespace), key), value)[0]

    def items(self, writes: Sequence[Write]) -> list[dict[str, Any]]:
        """Return what a question names: these writes, and the later ones that are taken back with them."""
        ahead = [
            other
            for write in writes
            for other in self._by_place[write.place]
            if other.at > write.at and self._lies_ahead(other) and other.id not in self._undone
        ]
        return [
            {"namespace": list(write.place[0]), "key": write.place[1], "value": write.value}
            | ({"taken_back": True} if write.id in self._undone else {})
            for write in sorted({*writes, *ahead}, key=lambda write: write.at)
        ]

    def take_back(self, task: Task, writes: Sequence[Write]) -> Steps[None]:
        """Give each item the value that it had before, unless someone else has changed it since.

        A later write of the old branch to the same item rests on the earlier one, and goes with it.
        """
        store, todo = task.run.services.store, [write for write in writes if write.id not in self._undone]
        undone: list[Write] = []
        self._due.update(write.id for write in todo)
        for place in dict.fromkeys(write.place for write in todo) if store is not None else ():
            own = [write for write in todo if write.place == place]
            found = yield from _call(store, "get", *place, refresh_ttl=False)
            before, passed = self._unwound(place, found and found.value, min(write.at for write in own))
            if not set(own).isdisjoint(passed):
                yield from (
                    _call(store, "delete", *place) if before is None else _call(store, "put", *place, before)
                )
                undone += passed
        self._due.difference_update(write.id for write in todo)
        self._undone.update(write.id for write in undone)
        yield from _note(task, TAKEN_BACK, undone)
        yield from self.leave(task, [write for write in todo if write not in undone])

    def leave(self, task: Task, writes: Sequence[Write]) -> Steps[None]:
        """Note that writes stay in the store, though the new branch does not rest on them."""
        self._left.update(write.id for write in writes)
        return _note(task, LEFT, writes)


def _note(task: Task, name: str, writes: Sequence[Write]) -> Steps[None]:
    if writes and (ledger := ledger_of(task)) is not None:
        note = OpenCall(ledger.first_lane()[0], "store", name, None, b"")
        note.extra["ids"] = [write.id for write in writes]
        note.keep(None)
        yield from ledger.commit()


def _call(store: Any, method: str, *args: Any, **kwargs: Any) -> Steps[Any]:
    def call() -> Any:
        with outside_tasks():
            return getattr(store, method)(*args, **kwargs)

    async def acall() -> Any:
        with outside_tasks():
            return await getattr(store, f"a{method}")(*args, **kwargs)

    return (yield (IO, call, acall, ()))
