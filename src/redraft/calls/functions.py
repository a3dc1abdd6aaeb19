"""Task functions as calls."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from inspect import Signature, signature
from typing import Any

from redraft.calls.keys import arguments_key
from redraft.calls.lanes import current_lane
from redraft.calls.ledger import Entry, Ledger, ledger_of
from redraft.calls.open_call import OpenCall
from redraft.calls.values import argument_parts, stored
from redraft.engine.effects import Steps
from redraft.engine.model.records import DONE, PENDING, Record
from redraft.engine.task import Task


def begin(task: Task) -> FunctionCall | None:
    """Begin to record the call of a task function, where its caller's calls are recorded."""
    ledger = ledger_of(task.caller)
    return FunctionCall(ledger, task) if ledger is not None and task.run.options.records_calls else None


class FunctionCall:
    """The engine's `FunctionCall`. The task's own record, not this one, is what a resumed node goes by."""

    def __init__(self, ledger: Ledger, task: Task) -> None:
        node, self._has_ended = task.node, False
        assert node.action is not None
        arguments = _named(node.action.source, *task.arg)
        # One that was defined inside a node may read that node's variables.
        key = b"" if node.is_local else arguments_key([node.fingerprint, arguments])
        lane = current_lane(ledger).split(
            lambda: self._has_ended or task.record.status != PENDING, is_sure=True
        )
        self._call = OpenCall(lane, "task", node.name, argument_parts(arguments, hides=True), key, task.key)
        task.entry = Entry(self._call.lane, "")

    def replay(self) -> Steps[tuple[Any] | None]:
        call, ledger = self._call, self._call.ledger
        with ledger.lock:
            call.may_write = bool(ledger.unused) and any(each.row.acts for each in ledger.finder.here(call))
        found = yield from call.replay()
        self._has_ended = found is not None
        return None if found is None else (found.value(),)

    def keep(self, record: Record) -> bool:
        """Record how the function ended, and say whether its result can be stored.

        Its caller may survive an error. Without its result it cannot be replayed, so it counts as an effect,
        which is not repeated unasked.
        """
        if record.asked:  # One that makes no call has no ledger, which would have noted this.
            self._call.extra["asked"] = list(record.asked)
        if record.status == DONE:
            result = stored(record.writes[0][1])
            self._call.keep_stored(result, acts=result is None)
            return result is not None
        if isinstance(record.error, BaseException):
            self._call.fail(record.error)
        return True


def _named(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any]:
    with suppress(TypeError, ValueError):
        return dict(_signature(function).bind_partial(*args, **kwargs).arguments)
    return {"args": list(args), **kwargs}


@lru_cache(maxsize=256)
def _signature(function: Callable[..., Any]) -> Signature:
    return signature(function)
