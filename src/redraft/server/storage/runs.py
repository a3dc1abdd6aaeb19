"""Accepted runs. A row holds all that it takes to execute one, in any process."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Final

from redraft._secrets import scrubbed
from redraft._time import now
from redraft.server import credentials
from redraft.server.settings import HEADERS
from redraft.server.storage import deliveries, threads
from redraft.server.storage.database import Transaction, dump

HELD: Final = 2**62
"""The `not_before` of a run that waits for a correction. Like any delay, it leaves the thread free."""
_UNFINISHED: Final = "status IN ('pending', 'running')"
_JSON: Final = ("metadata", "request", "caller", "progress", "outcome")
_CHANGING: Final = (
    "status",
    "not_before",
    "caller",
    "updated_at",
    "attempt",
    "crashes",
    "cancel",
    "cancel_reason",
    "progress",
    "outcome",
)


@dataclass
class Run:
    """A row of the table of runs."""

    run_id: str
    thread_id: str
    assistant_id: str
    graph_id: str
    strategy: str
    metadata: dict[str, Any]
    request: dict[str, Any]
    caller: dict[str, Any]
    not_before: int = 0
    status: str = "pending"
    created_at: int = field(default_factory=now)
    updated_at: int = field(default_factory=now)
    attempt: int = 0
    """Counts the starts. Only the latest may record how the run ended."""
    crashes: int = 0
    cancel: str | None = None
    """ "interrupt" or "rollback", once someone has asked."""
    cancel_reason: str | None = None
    progress: dict[str, Any] = field(default_factory=dict)
    """Where the thread stood, for telling after a crash how far the run got."""
    outcome: dict[str, Any] = field(default_factory=dict)
    """Its `error` or its last `checkpoint_id`; on a temporary thread, its `output`."""

    @property
    def is_finished(self) -> bool:
        return self.status not in ("pending", "running")

    @property
    def is_held(self) -> bool:
        """Whether it waits for a correction to be finished or rejected."""
        return self.not_before == HELD

    @property
    def settings(self) -> dict[str, Any]:
        """What the runs that continue this one inherit."""
        names = ("config", "context", "interrupt_before", "interrupt_after")
        kept = {name: self.request[name] for name in (*names, *HEADERS) if name in self.request}
        return {"assistant_id": self.assistant_id, **kept}

    def end(self, status: str, outcome: dict[str, Any]) -> None:
        """Mark the run as ended, and drop the secrets that only its execution needed."""
        self.status, self.outcome = status, outcome
        self.request, self.metadata = credentials.without_any(self.request), scrubbed(self.metadata)
        self.caller = {**self.caller, "user": None}
        self.progress = {}  # It may hold the settings of the run before.


_COLUMNS: Final = tuple(column.name for column in fields(Run))


def _values(run: Run, names: tuple[str, ...]) -> list[Any]:
    return [dump(getattr(run, name)) if name in _JSON else getattr(run, name) for name in names]


def _run_of(row: Sequence[Any]) -> Run:
    return Run(**{k: json.loads(v) if k in _JSON else v for k, v in zip(_COLUMNS, row, strict=True)})


def _select(tx: Transaction, rest: str, *parameters: Any) -> list[Run]:
    rows = tx.rows(f"SELECT {', '.join(_COLUMNS)} FROM redraft_runs {rest}", *parameters)
    return list(map(_run_of, rows))


def insert(tx: Transaction, run: Run) -> None:
    marks = ", ".join("?" * len(_COLUMNS))
    tx.change(f"INSERT INTO redraft_runs ({', '.join(_COLUMNS)}) VALUES ({marks})", *_values(run, _COLUMNS))


def save(tx: Transaction, run: Run, *, may_have_credentials: bool = True) -> None:
    """Store a run's changes. Its end also queues its webhooks, and lets its thread forget credentials."""
    run.updated_at = now()
    names = (*_CHANGING, "request", "metadata") if run.is_finished else _CHANGING
    columns = ", ".join(f"{name} = ?" for name in names)
    tx.change(f"UPDATE redraft_runs SET {columns} WHERE run_id = ?", *_values(run, names), run.run_id)
    if run.is_finished:
        if may_have_credentials:
            threads.forget_credentials(tx, run.thread_id)
        if run.request.get("webhooks"):
            deliveries.add(tx, run)


def get(tx: Transaction, run_id: str) -> Run | None:
    return next(iter(_select(tx, "WHERE run_id = ?", run_id)), None)


def locked(tx: Transaction, run: Run) -> Run | None:
    """Read a run again, under its thread's lock."""
    tx.lock(f"thread:{run.thread_id}")
    return get(tx, run.run_id)


def locked_and_is_last(tx: Transaction, run: Run) -> tuple[Run | None, bool]:
    """Like `locked`, and say whether its thread has no other unfinished run."""
    tx.lock(f"thread:{run.thread_id}")
    others = f"SELECT 1 FROM redraft_runs WHERE thread_id = ?1 AND {_UNFINISHED} AND run_id <> ?2"
    query = f"SELECT NOT EXISTS ({others}), {', '.join(_COLUMNS)} FROM redraft_runs WHERE run_id = ?2"
    for is_last, *row in tx.rows(query, run.thread_id, run.run_id):
        return _run_of(row), bool(is_last)
    return None, False


def delete(tx: Transaction, run: Run) -> None:
    tx.lock(f"thread:{run.thread_id}")
    tx.change("DELETE FROM redraft_runs WHERE run_id = ?", run.run_id)
    threads.forget_credentials(tx, run.thread_id)


def of_thread(tx: Transaction, thread_id: str, status: str | None, limit: int, offset: int) -> list[Run]:
    """Return the newest first."""
    rest = "WHERE thread_id = ? AND status = coalesce(?, status) ORDER BY seq DESC LIMIT ? OFFSET ?"
    return _select(tx, rest, thread_id, status, limit, offset)


def unfinished(tx: Transaction, thread_id: str) -> list[Run]:
    """Return the oldest first."""
    return _select(tx, f"WHERE thread_id = ? AND {_UNFINISHED} ORDER BY seq", thread_id)


def next_up(tx: Transaction, thread_id: str) -> Run | None:
    """Return the run that has begun, else the oldest that is due, else the one that is due soonest."""
    order = "attempt DESC, CASE WHEN not_before > ? THEN not_before ELSE 0 END, seq"
    rest = f"WHERE thread_id = ? AND {_UNFINISHED} ORDER BY {order} LIMIT 1"
    return next(iter(_select(tx, rest, thread_id, now())), None)


def begun_next(tx: Transaction, thread_id: str, since: int) -> Run | None:
    """Return the first of a thread's runs to end after a time, else the one that has begun."""
    rest = f"WHERE thread_id = ? AND attempt > 0 AND (updated_at > ? OR {_UNFINISHED})"
    return next(
        iter(_select(tx, f"{rest} ORDER BY {_UNFINISHED}, updated_at LIMIT 1", thread_id, since)), None
    )


def last_ended_at(tx: Transaction, thread_id: str) -> int:
    """Return when the last of a thread's runs ended, or 0."""
    query = f"SELECT max(updated_at) FROM redraft_runs WHERE thread_id = ? AND NOT {_UNFINISHED}"
    return tx.rows(query, thread_id)[0][0] or 0


def waiting_threads(tx: Transaction) -> list[str]:
    rows = tx.rows(f"SELECT thread_id FROM redraft_runs WHERE {_UNFINISHED} GROUP BY 1 ORDER BY min(seq)")
    return [thread_id for (thread_id,) in rows]


def holding_threads(tx: Transaction) -> list[str]:
    """Return the threads that have a held run."""
    rows = tx.rows(
        f"SELECT DISTINCT thread_id FROM redraft_runs WHERE {_UNFINISHED} AND not_before = ?", HELD
    )
    return [thread_id for (thread_id,) in rows]


def count_unfinished(tx: Transaction) -> int:
    return int(tx.rows(f"SELECT count(*) FROM redraft_runs WHERE {_UNFINISHED}")[0][0])


def count_unfinished_with(tx: Transaction, thread_id: str) -> tuple[int, int]:
    """Count all unfinished runs, and those of one thread."""
    query = f"SELECT count(*), count(*) FILTER (WHERE thread_id = ?) FROM redraft_runs WHERE {_UNFINISHED}"
    [(total, own)] = tx.rows(query, thread_id)
    return total, own


def count_due(tx: Transaction) -> int:
    """Count those that execute or could, which leaves out the ones delayed until later."""
    query = f"SELECT count(*) FROM redraft_runs WHERE {_UNFINISHED} AND not_before <= ?"
    return int(tx.rows(query, now())[0][0])


def begun_threads(tx: Transaction) -> set[str]:
    """Return the threads that have a run which a worker has taken."""
    rows = tx.rows(f"SELECT thread_id FROM redraft_runs WHERE {_UNFINISHED} AND status = 'running'")
    return {thread_id for (thread_id,) in rows}


def ask_to_stop(tx: Transaction, run: Run, action: str, reason: str | None = None) -> None:
    """Cancel a run. One that never began ends here, and any other is ended by whoever executes it."""
    run.cancel = "rollback" if run.cancel == "rollback" else action
    run.cancel_reason = reason or run.cancel_reason
    if run.attempt == 0:
        run.end("interrupted", {})
    if run.attempt == 0 and action == "rollback":
        delete(tx, run)
    else:
        save(tx, run)
