"""The runs of nodes with `rerun="ask"`, which are effects as a whole."""

from __future__ import annotations

from typing import Any

from redraft.calls.failures import stored_error
from redraft.calls.keys import arguments_key
from redraft.calls.ledger import ledger_of
from redraft.calls.open_call import OpenCall
from redraft.calls.values import argument_parts
from redraft.channels.base import MISSING
from redraft.engine.task import Task


def begin(task: Task) -> OpenCall | None:
    """Return the call that stands for a task's run, where its calls are recorded."""
    if (ledger := ledger_of(task)) is None:
        return None
    given = {} if task.arg is MISSING else {"input": task.arg}
    lane, _ = ledger.first_lane()
    return OpenCall(lane, "node", task.name, argument_parts(given, hides=False), arguments_key(given))


def record(task: Task, seconds: float, error: Exception | None) -> None:
    """Record that a node has run. One that failed may have acted too."""
    if (call := begin(task)) is None:
        return
    call.began(seconds)
    result: Any = MISSING
    if error is None:
        untracked = task.run.plan.fields.untracked
        writes = [list(write) for write in task.record.writes if write[0] not in untracked]
        result = {"writes": writes, "goto": list(task.record.goto)}
    else:
        call.extra["error"] = stored_error(error)
    call.keep(result, acts=True)
