"""Taking back what a step or a tool wrote to the store, before it runs again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Final

from redraft._context import outside_tasks
from redraft.calls.ledger import ledger_of
from redraft.calls.open_call import OpenCall
from redraft.calls.values import arguments_from, extra_of
from redraft.checkpoint.log.calls import StoredCall
from redraft.engine.effects import IO, Steps
from redraft.engine.task import Task

TAKE_BACK: Final = "take_back"
"""The name of the row that lists the writes which were taken back."""


def is_write(call: StoredCall) -> bool:
    return call.row.kind == "store" and call.row.acts


def items_of(writes: Iterable[StoredCall]) -> list[dict[str, Any]]:
    """Return the items that were written, as a question names them. A deleted one has the value None."""
    items = (arguments_from(write.request() or ()) for write in writes)
    return [
        {"namespace": list(item["namespace"]), "key": item["key"], "value": item["value"]} for item in items
    ]


class StoreWrites:
    """The writes of a thread that have been taken back."""

    def __init__(self, calls: Sequence[StoredCall]) -> None:
        rows = (call.row for call in calls if (call.row.kind, call.row.name) == ("store", TAKE_BACK))
        ids = {id for row in rows for id in extra_of(row)["ids"]}
        self._undone = {call.row.id: call for call in calls if call.row.id in ids}

    def is_undone(self, write: StoredCall) -> bool:
        return write.row.id in self._undone

    def take_back(self, task: Task, writes: Iterable[StoredCall]) -> Steps[None]:
        """Give each item the value that it had before, unless someone has changed it since."""
        store, ledger = task.run.services.store, ledger_of(task)
        todo = sorted(
            (write for write in writes if not self.is_undone(write)), key=lambda write: -write.row.at
        )
        if not todo or store is None or ledger is None:
            return
        for write, item in zip(todo, items_of(todo), strict=True):
            place = tuple(item["namespace"]), item["key"]
            found = yield from _call(store, "get", *place, refresh_ttl=False)
            if (found and found.value) == item["value"]:
                before = self._before(write, item)
                yield from (
                    _call(store, "delete", *place) if before is None else _call(store, "put", *place, before)
                )
            self._undone[write.row.id] = write
        note = OpenCall(ledger.first_lane()[0], "store", TAKE_BACK, None, b"")
        note.extra["ids"] = [write.row.id for write in todo]
        note.keep(None)
        yield from ledger.commit()

    def _before(self, write: StoredCall, item: dict[str, Any]) -> Any:
        """Return what a write replaced or, if that came from one that was taken back, what that replaced."""
        before = extra_of(write.row).get("before")
        earlier = sorted(
            (w for w in self._undone.values() if w.row.at < write.row.at), key=lambda w: -w.row.at
        )
        for other, written in zip(earlier, items_of(earlier), strict=True):
            if written == item | {"value": before}:
                before = extra_of(other.row).get("before")
        return before


def _call(store: Any, method: str, *args: Any, **kwargs: Any) -> Steps[Any]:
    def call() -> Any:
        with outside_tasks():
            return getattr(store, method)(*args, **kwargs)

    async def acall() -> Any:
        with outside_tasks():
            return await getattr(store, f"a{method}")(*args, **kwargs)

    return (yield (IO, call, acall, ()))
