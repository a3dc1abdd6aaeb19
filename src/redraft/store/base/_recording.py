"""Recording a task's reads and writes of a store, for a correction to take back or a replay to give."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy, deepcopy
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Final

from redraft._context import REPLAY, recording_task
from redraft._threads import carry
from redraft.engine.task import Task
from redraft.store.base._values import GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchOp

if TYPE_CHECKING:
    from redraft.calls.open_call import OpenCall

_NAMES: Final = {GetOp: "get", SearchOp: "search", ListNamespacesOp: "list_namespaces", PutOp: "put"}
_is_unrecorded: ContextVar[bool] = ContextVar("redraft_store_unrecorded", default=False)
carry(_is_unrecorded)


@contextmanager
def unrecorded() -> Iterator[None]:
    """Keep the operations within from being recorded, as those that serve a recorded one."""
    token = _is_unrecorded.set(True)
    try:
        yield
    finally:
        _is_unrecorded.reset(token)


def replayed(ops: Sequence[Op]) -> list[Result] | None:
    """During a replay, return the results of operations on any store, which is itself left alone."""
    replay = REPLAY.get()
    return None if replay is None or _is_unrecorded.get() else list(replay.store.serve(ops))


class Recording:
    """The calls that one batch of operations is."""

    def __init__(self, ops: Sequence[Op], calls: list[OpenCall]) -> None:
        self._ops, self.calls = ops, calls

    @classmethod
    def begin(cls, ops: Sequence[Op]) -> Recording | None:
        """Return None outside a task whose calls are recorded."""
        task = recording_task()
        if (
            not isinstance(task, Task)
            or _is_unrecorded.get()
            or not (task.run.is_recorded and task.run.options.records_calls)
        ):
            return None
        from redraft.calls.keys import arguments_key
        from redraft.calls.ledger import lane_here
        from redraft.calls.open_call import OpenCall
        from redraft.calls.values import argument_parts

        if (lane := lane_here()) is None or not all(type(op) in _NAMES for op in ops):
            return None
        calls = []
        for op in ops:
            name = "delete" if isinstance(op, PutOp) and op.value is None else _NAMES[type(op)]
            given = {part: value for part, value in op._asdict().items() if part != "refresh_ttl"}
            if isinstance(op, ListNamespacesOp):
                given["match_conditions"] = [list(each) for each in op.match_conditions or ()]
            calls.append(
                OpenCall(lane, "store", name, argument_parts(given, hides=False), arguments_key(given))
            )
        return cls(ops, calls)

    def looks(self) -> list[GetOp]:
        """Return the reads that find what the writes are about to replace."""
        return [GetOp(op.namespace, op.key, False) for op in self._ops if isinstance(op, PutOp)]

    def finish(self, replaced: Sequence[Any], results: Sequence[Result]) -> list[Result]:
        """Record the operations, and return their results as the task is to get them."""
        items, results = iter(replaced), list(results)
        if self._ops and (recompute := self.calls[0].ledger.recompute) is not None:
            results = [_as_of_now(recompute, *each) for each in zip(self._ops, results, strict=True)]
        for op, call, result in zip(self._ops, self.calls, results, strict=False):
            if isinstance(op, PutOp) and (item := next(items)) is not None:
                call.extra["before"] = item.value
            call.keep(_plain(result), acts=isinstance(op, PutOp))
        return results


def _as_of_now(recompute: Any, op: Op, result: Any) -> Any:
    """In a correction, hide what the old branch went on to write. A fresh run would not find it."""
    if isinstance(op, SearchOp):
        return [
            item
            for found in result
            if (item := _as_of_now(recompute, GetOp(found.namespace, found.key), found))
        ]
    if not isinstance(op, GetOp):
        return result
    now = None if result is None else result.value
    value = recompute.item_as_of_now(op.namespace, op.key, now)
    if value is now or value is None:
        return None if value is None else result
    moment = datetime.now(UTC)
    item = copy(result) or Item(
        value={}, key=op.key, namespace=op.namespace, created_at=moment, updated_at=moment
    )
    item.value = deepcopy(value)
    return item


def _plain(result: Any) -> Any:
    if isinstance(result, list):
        return [_plain(each) for each in result]
    return result.dict() if isinstance(result, Item) else result
