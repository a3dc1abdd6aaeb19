"""Giving the calls of one task their records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from threading import Lock
from typing import TYPE_CHECKING, Any, Final

from redraft.calls.open_call import OpenCall
from redraft.calls.values import arguments_from, result_of
from redraft.channels.base import MISSING
from redraft.checkpoint.codec import decode_all, encode
from redraft.checkpoint.log.calls import CallRow
from redraft.checkpoint.log.packing import parts_of
from redraft.engine.effects import Steps
from redraft.errors import GraphInterrupt
from redraft.replay import live
from redraft.replay.capture_tasks import place_of
from redraft.replay.case import Call, Task
from redraft.replay.comparing import are_alike
from redraft.replay.findings import Where

if TYPE_CHECKING:
    from redraft.replay.replayer import Replayer

_NOUNS: Final = {"model": "the model", "tool": "the tool", "task": "the task", "store": "the store's"}
_ITEM: Final = ("namespace", "key", "value")
"""What counts of a write to the store. The rest comes from the store's own settings."""


def request_of(call: OpenCall) -> Any:
    """Return what a call asks, as its record would have it."""
    if call.request is None:
        return None
    return _counted(call, decode_all(call.request) if call.kind == "model" else arguments_from(call.request))


def _recorded_request(record: Call) -> Any:
    return None if record.request is None else _counted(record, record.request.get())


def _counted(call: OpenCall | Call, request: Any) -> Any:
    is_write = call.kind == "store" and call.name in ("put", "delete")
    return {name: request.get(name) for name in _ITEM} if is_write else request


def _named(call: OpenCall | Call) -> str:
    return f"{_NOUNS.get(call.kind, 'the node')} {call.name}"


class Records:
    """The recorded calls of one task. Each is given once."""

    def __init__(self, replayer: Replayer, task: Task | None, where: Where) -> None:
        self._replayer, self._findings, self._task, self._where = replayer, replayer.findings, task, where
        self._lock = Lock()
        self._unused: dict[Call | None, dict[Call, None]] = {None: dict.fromkeys(task.calls if task else ())}
        """By the call that they were made in, for those that the replay has entered."""
        self._by_place: dict[tuple[Call | None, str], Call] = {}
        self._entered: dict[OpenCall, Call] = {}
        self._views: dict[Call, Any] = {}
        self._index(None)

    def _index(self, outer: Call | None) -> None:
        self._by_place |= {(outer, call.place): call for call in reversed(self._unused[outer])}

    def where(self, call: OpenCall) -> Where:
        """Return where a call is made, which may be inside a graph that keeps no checkpoints."""
        return self._where._replace(nodes=tuple(call.ledger.node.split("|")))

    def decide(self, call: OpenCall) -> Steps[CallRow | None]:
        """Return the row that stands for a call, or None to enter it."""
        record = self.take(call)
        if record is None:
            return (yield from self._miss(call))
        if self._enters(call, record):
            with self._lock:
                self._entered[call], self._unused[record] = record, dict.fromkeys(record.inside)
                self._index(record)
            return None
        if record.fix is not None:
            self._findings.reach(record.fix, record.fix.original.get())
        return self._row(call, record)

    def _enters(self, call: OpenCall, record: Call) -> bool:
        """A task function also runs if its code has changed. One that ran before an edit never does."""
        if call.kind != "task" or record.fix is not None:
            return record.is_entered
        if record.request is None or parts_of(record.request.packed) != call.request:
            return record.is_entered and self._first_equal(call, [record]) is not None
        return record.is_entered or (bool(call.key and record.key) and call.key.hex() != record.key)

    def _row(self, call: OpenCall, record: Call) -> CallRow:
        row, extra = call.new_row(), record.extra.get() if record.extra else {}
        row.result = record.result.whole() if record.result else None
        row.origin = "corrected" if record.fix or record.is_declined else "reused"
        if record.is_declined:
            extra["declined"] = True
        if extra or call.extra:
            row.extra = encode(extra | call.extra)
        if "error" not in extra and _is_lost(row):
            self._findings.stop(
                f"The result of {_named(call)} in {'|'.join(self.where(call).nodes)} was not stored, "
                "or is of a class that is not loaded."
            )
        return row

    # --- Matching ---

    def take(self, call: OpenCall) -> Call | None:
        """Return the record with a call's request, and use it up. That of its own place comes first."""
        with self._lock:
            outer = self._outer(call)
            unused = self._unused[outer]
            here = self._by_place.get((outer, place_of(call.ledger.within, call.lane.path)))
            found = self._first_equal(call, [here]) if here in unused and here is not None else None
            found = found or self._first_equal(call, unused) or self._stand_in(call, unused, here)
            if found is not None:
                del unused[found]
                return found
        if self._task is None:  # A node that is new here may make a call that another made before.
            return self._first_equal(call, (each for each in self._replayer.all_calls if not each.is_entered))
        return None

    def _outer(self, call: OpenCall) -> Call | None:
        return None if call.outer is None else self._entered.get(call.outer)

    def _first_equal(self, call: OpenCall, records: Iterable[Call]) -> Call | None:
        alike = [record for record in _of(call, records) if _has_same_settings(call, record)]
        for record in alike:
            if (None if record.request is None else parts_of(record.request.packed)) == call.request:
                return record
        view = self._findings.comparer.view(request_of(call)) if alike else None
        return next((record for record in alike if are_alike(self._view(record), view)), None)

    def _view(self, record: Call) -> Any:
        if record not in self._views:
            self._views[record] = self._findings.comparer.view(_recorded_request(record))
        return self._views[record]

    def _stand_in(self, call: OpenCall, unused: Iterable[Call], here: Call | None) -> Call | None:
        """Return the record of a call whose arguments were not stored, or were from before an edit."""
        is_edited = call.kind == "task" and self._task is not None and self._task.is_edited
        fitting = [
            record
            for record in _of(call, unused)
            if (record.is_entered and record.request is None) or (is_edited and record is here)
        ]
        return here if here in fitting else next(iter(fitting), None)

    def _counterpart(self, call: OpenCall) -> Call | None:
        """Return the record that a call without one has taken the place of, and use it up."""
        with self._lock:
            outer = self._outer(call)
            unused = self._unused[outer]
            here = self._by_place.get((outer, place_of(call.ledger.within, call.lane.path)))
            of_its_kind = (record for record in unused if record.kind == call.kind)
            found = here if here in unused else next(_of(call, unused), None)
            if found is None and call.kind == "model":
                found = next(of_its_kind, None)
            if found is not None:
                del unused[found]
            return found

    # --- Calls without a record ---

    def _miss(self, call: OpenCall) -> Steps[CallRow]:
        record, task = self._counterpart(call), self._task
        if task is not None and self._is_past_its_end(task, record):
            raise GraphInterrupt
        if record is None and task is not None and task.is_handled:
            raise TimeoutError(f"The thread has no result of {_named(call)}")
        if call.kind != "model" or self._replayer.budget is None:
            self._differ(call, record)
            self._findings.stop()
        row = yield from live.ask(call, self._replayer.budget, self._findings)
        if record is None or record.fix is None:
            return row
        self._findings.reach(record.fix, result_of(row))
        return self._row(call, record)

    def _is_past_its_end(self, task: Task, counterpart: Call | None) -> bool:
        """Say whether a task may have got no further. An edited one holds the calls of several attempts."""
        return task.status != "done" and (counterpart is None or task.is_edited)

    def note_other(self, call: OpenCall) -> None:
        """Note an operation on the store that has no record, unless the thread got no further."""
        record = self._counterpart(call)
        if self._task is None or not self._is_past_its_end(self._task, record):
            self._differ(call, record)

    def _differ(self, call: OpenCall, record: Call | None) -> None:
        """Note that a call is not the recorded one."""
        expected, got = None if record is None else _recorded_request(record), request_of(call)
        if record is None:
            summary = f"calls {_named(call)}, which has no record"
        elif record.name != call.name:
            summary = f"calls {_named(call)} in place of {record.name}"
        elif call.kind != "model":
            summary = f"calls {_named(call)} with other arguments"
        elif self._findings.comparer.same(expected, got):
            summary = f"calls {_named(call)} with other settings, tools or output schema{_offered(call)}"
        else:
            summary = f"sends {_named(call)} other messages"
        is_write = call.kind == "store" and call.name in ("put", "delete")
        kind: Any = "write" if is_write else "request"
        self._findings.differ(self.where(call), kind, summary, expected, got, name=call.name)

    def note_unused(self) -> None:
        """Note the calls that the task no longer makes."""
        for record in (record for unused in self._unused.values() for record in unused):
            summary = f"no longer calls {_named(record)}"
            self._findings.differ(
                self._where, "request", summary, _recorded_request(record), name=record.name
            )


def _of(call: OpenCall, records: Iterable[Call]) -> Iterator[Call]:
    return (record for record in records if record.name == call.name and record.kind == call.kind)


def _has_same_settings(call: OpenCall, record: Call) -> bool:
    """A scripted model, which changes with each call, has no key."""
    return call.kind != "model" or not record.key or record.key == call.key.hex()


def _is_lost(row: CallRow) -> bool:
    return row.result is None or (row.kind != "model" and result_of(row) is MISSING)


def _offered(call: Any) -> str:
    """Name the tools that a model is offered. Of the recorded ones, only a digest is stored."""
    tools = [tool for tool in call.arguments[2].get("tools") or () if isinstance(tool, dict)]
    names = [str(tool.get("function", tool).get("name")) for tool in tools]
    return f" (it offers the tools {', '.join(names)})" if names else ""
