"""What the server knows of a thread beyond its log. The status is the log's, so the CLI's changes count."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from redraft._time import now
from redraft.server import credentials
from redraft.server.storage.database import Transaction, dump

_FROM: Final = "FROM redraft_served_threads t LEFT JOIN redraft_threads log ON log.thread_id = t.thread_id"
_NOTED_OR: Final = "CASE WHEN t.state_version > coalesce(log.updated_at, 0) THEN t.{} ELSE log.{} END"
"""Of a thread in the project's own saver, the server notes the status itself, and the time as a version."""
_STORED: Final = _NOTED_OR.format("state_status", "status")
_VERSION: Final = _NOTED_OR.format("state_version", "version")
_STATE_UPDATED: Final = f"coalesce({_NOTED_OR.format('state_version', 'updated_at')}, t.created_at)"
_HAS_RUN: Final = """EXISTS (SELECT 1 FROM redraft_runs r WHERE r.thread_id = t.thread_id
    AND r.status IN ('pending', 'running') AND r.not_before <= {now})"""
_HAS_FAILED: Final = (
    "EXISTS (SELECT 1 FROM redraft_runs r WHERE r.thread_id = t.thread_id AND r.status = 'error')"
)
_AT_REST: Final = f"coalesce({_STORED}, CASE WHEN {_HAS_FAILED} THEN 'error' ELSE 'idle' END)"
"""A run can fail before it has written anything to the log."""
_STATUS: Final = f"CASE WHEN {_HAS_RUN} THEN 'busy' ELSE {_AT_REST} END"
_UPDATED: Final = "CASE WHEN log.updated_at > t.updated_at THEN log.updated_at ELSE t.updated_at END"
_SELECT: Final = f"""SELECT t.thread_id, t.graph_id, t.metadata, t.settings, t.temporary, t.created_at,
    {_UPDATED}, {_STATUS}, {_HAS_RUN}, {_VERSION}, {_STATE_UPDATED}, t.expires_at, t.ttl {_FROM}"""
_ORDERS: Final = {
    "thread_id": "t.thread_id",
    "status": _STATUS,
    "created_at": "t.created_at",
    "updated_at": _UPDATED,
    "state_updated_at": _STATE_UPDATED,
}
_NOW: Final = {
    False: "(julianday('now') - 2440587.5) * 86400e6",
    True: "(extract(epoch FROM statement_timestamp()) * 1e6)::bigint",
}
"""By whether it is PostgreSQL. A time written into the statement would have it parsed anew on each call."""
_LONGEST_HINT: Final = 500
_IS_DONE: Final = f"""(t.temporary = 1 OR coalesce({_STORED}, 'idle') = 'idle') AND NOT EXISTS (
    SELECT 1 FROM redraft_runs r WHERE r.thread_id = t.thread_id AND r.status IN ('pending', 'running'))"""


@dataclass
class Thread:
    thread_id: str
    graph_id: str | None = None
    """Whose field policy applies. It is kept apart from the metadata, which callers write."""
    metadata: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """The assistant, config, context and breakpoints of the latest run, for those that continue it."""
    temporary: bool = False
    """It is not listed, and goes once its run has ended."""
    created_at: int = field(default_factory=now)
    updated_at: int = field(default_factory=now)
    status: str = "idle"
    has_run: bool = False
    """A run of the server's is due or executing."""
    version: int | None = None
    """Changes whenever the log does. None while the log is empty."""
    state_updated_at: int | None = None
    expires_at: int | None = None
    ttl: dict[str, Any] | None = None
    """Its minutes as `ttl`, and the `strategy` to apply when they are over."""

    def expire_in(self, ttl: dict[str, Any]) -> None:
        """Give the thread a time to live, which counts from now."""
        self.ttl, self.expires_at = ttl, now() + int(ttl["ttl"] * 60e6)


def _ttl(stored: str | None) -> dict[str, Any]:
    return {"ttl": json.loads(stored)} if stored else {}


def _select(tx: Transaction, rest: str, *parameters: Any) -> list[Thread]:
    return [
        Thread(id, graph, json.loads(metadata), json.loads(settings), bool(temporary), *others, **_ttl(ttl))
        for id, graph, metadata, settings, temporary, *others, ttl in tx.rows(
            f"{_SELECT} {rest}".format(now=_NOW[tx.is_postgres]), *parameters
        )
    ]


def listed(tx: Transaction) -> str:
    """Return a query of the threads that are listed, for other queries to select from."""
    # For many threads, reading the unfinished runs once costs less than looking for each thread's.
    due = f"""SELECT thread_id FROM redraft_runs
        WHERE status IN ('pending', 'running') AND not_before <= {_NOW[tx.is_postgres]}"""
    return f"""SELECT t.thread_id, t.graph_id, t.metadata, t.updated_at AS described_at,
        {_VERSION} AS version, {_UPDATED} AS updated_at,
        CASE WHEN t.thread_id IN ({due}) THEN 'busy' ELSE {_AT_REST} END AS status
        {_FROM} WHERE t.temporary = 0"""


def get(tx: Transaction, thread_id: str) -> Thread | None:
    return next(iter(_select(tx, "WHERE t.thread_id = ?", thread_id)), None)


def latest_settings(tx: Transaction, thread_id: str) -> tuple[str | None, dict[str, Any]]:
    """Return a thread's graph and settings, from tables of any format."""
    rows = tx.rows("SELECT graph_id, settings FROM redraft_served_threads WHERE thread_id = ?", thread_id)
    return (rows[0][0], json.loads(rows[0][1])) if rows else (None, {})


def locked(tx: Transaction, thread_id: str) -> Thread | None:
    """Whoever changes a thread or its runs takes this lock first."""
    tx.lock(f"thread:{thread_id}")
    return get(tx, thread_id)


def insert(tx: Transaction, t: Thread) -> bool:
    row = (
        t.thread_id,
        t.graph_id,
        dump(t.metadata),
        dump(t.settings),
        int(t.temporary),
        t.created_at,
        t.updated_at,
        t.ttl and dump(t.ttl),
        t.expires_at,
    )
    statement = """INSERT INTO redraft_served_threads
        (thread_id, graph_id, metadata, settings, temporary, created_at, updated_at, ttl, expires_at)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"""
    return bool(tx.change(statement, *row))


def save(tx: Transaction, t: Thread) -> None:
    t.updated_at = now()
    tx.change(
        "UPDATE redraft_served_threads SET graph_id = ?, metadata = ?, settings = ?, updated_at = ? "
        "WHERE thread_id = ?",
        *(t.graph_id, dump(t.metadata), dump(t.settings), t.updated_at, t.thread_id),
    )


def save_ttl(tx: Transaction, t: Thread) -> None:
    """Store a thread's time to live."""
    statement = "UPDATE redraft_served_threads SET ttl = ?, expires_at = ? WHERE thread_id = ?"
    tx.change(statement, dump(t.ttl), t.expires_at, t.thread_id)


def expired(tx: Transaction, limit: int) -> list[Thread]:
    """Return threads whose time is up, but for those with a run that is due."""
    return _select(
        tx, f"WHERE t.expires_at <= ? AND NOT {_HAS_RUN} ORDER BY t.expires_at LIMIT ?", now(), limit
    )


def follow(tx: Transaction, thread: Thread, graph_id: str | None, settings: dict[str, Any]) -> None:
    """Make a run's graph and settings the thread's. Both UIs list threads by these keys of the metadata."""
    if (thread.graph_id, thread.settings) != (graph_id, settings):
        thread.graph_id, thread.settings = graph_id, settings
        thread.metadata |= {"graph_id": graph_id, "assistant_id": settings.get("assistant_id")}
        save(tx, thread)


def forget_credentials(tx: Transaction, thread_id: str) -> None:
    """Erase the credentials in a thread's `configurable`, unless something may still go on with them.

    A thread that is paused or has failed keeps them, since the reviewer who continues it has none to give.
    """
    tx.lock(f"thread:{thread_id}")
    for (stored,) in tx.rows(f"SELECT t.settings {_FROM} WHERE t.thread_id = ? AND {_IS_DONE}", thread_id):
        if credentials.has_configured(settings := json.loads(stored)):
            rest = dump(credentials.without_configured(settings))
            tx.change("UPDATE redraft_served_threads SET settings = ? WHERE thread_id = ?", rest, thread_id)


def done_with_credentials(tx: Transaction, since: int) -> list[str]:
    """Return the threads that have become idle since then, and still hold credentials."""
    query = f"SELECT t.thread_id, t.settings {_FROM} WHERE log.status = 'idle' AND log.updated_at >= ?"
    return [id for id, stored in tx.rows(query, since) if credentials.has_configured(json.loads(stored))]


def stored_status(tx: Transaction, thread_id: str) -> str | None:
    """Return the status of a thread's state, whatever its runs do. None if it has no state."""
    rows = tx.rows(f"SELECT {_STORED} {_FROM} WHERE t.thread_id = ?", thread_id)
    return rows[0][0] if rows else None


def note_state(tx: Transaction, thread_id: str, status: str | None) -> None:
    """Note that a thread has changed in the project's own saver. None says that it has no state there."""
    tx.change(
        "UPDATE redraft_served_threads SET state_status = ?, state_version = ?, updated_at = ? "
        "WHERE thread_id = ?",
        *(status, status and now(), now(), thread_id),
    )


def keep(tx: Transaction, thread_id: str) -> None:
    """Make a temporary thread an ordinary one."""
    tx.change("UPDATE redraft_served_threads SET temporary = 0 WHERE thread_id = ?", thread_id)


def discard_if_done(tx: Transaction, thread_id: str, run_id: str) -> None:
    """Leave a thread to the sweep, unless it waits for a person or has another run or a cron."""
    if stored_status(tx, thread_id) != "idle":
        return
    tx.change(
        """UPDATE redraft_served_threads AS t SET temporary = 1 WHERE thread_id = ?
        AND NOT EXISTS (SELECT 1 FROM redraft_runs r WHERE r.thread_id = t.thread_id AND run_id <> ?)
        AND NOT EXISTS (SELECT 1 FROM redraft_crons c WHERE c.thread_id = t.thread_id)""",
        *(thread_id, run_id),
    )


def delete(tx: Transaction, thread_id: str) -> None:
    tx.change("DELETE FROM redraft_crons WHERE thread_id = ?", thread_id)
    tx.change("DELETE FROM redraft_runs WHERE thread_id = ?", thread_id)
    tx.change("DELETE FROM redraft_served_threads WHERE thread_id = ?", thread_id)


def unlisted(tx: Transaction, since: int) -> list[tuple[str, int]]:
    """Return the threads that something other than a server wrote to the log, and when."""
    return tx.rows(
        "SELECT thread_id, updated_at FROM redraft_threads log WHERE updated_at >= ? "
        "AND status IN ('idle', 'busy', 'interrupted', 'error') "  # For SQLite's index, which begins with it.
        "AND NOT EXISTS (SELECT 1 FROM redraft_served_threads t WHERE t.thread_id = log.thread_id)",
        since,
    )


def spent(tx: Transaction, before: int) -> list[str]:
    """Return the temporary threads whose run ended before then."""
    rows = tx.rows(
        "SELECT thread_id FROM redraft_served_threads t WHERE temporary = 1 AND created_at < ? "
        "AND NOT EXISTS (SELECT 1 FROM redraft_runs r WHERE r.thread_id = t.thread_id "
        "AND (r.status IN ('pending', 'running') OR r.updated_at >= ?))",
        *(before, before),
    )
    return [thread_id for (thread_id,) in rows]


class Query:
    """Narrows a search. Of filters on metadata it takes only hints, so check each row."""

    def __init__(
        self,
        status: str | None,
        ids: Sequence[str] | None,
        hints: Iterable[Mapping[str, Any]],
        is_in_log: bool = True,
    ) -> None:
        conditions: list[str] = ["t.temporary = 0"]
        self.parameters: list[Any] = []
        if status is not None:
            conditions.append(f"{_STATUS} = ?")
            self.parameters.append(status)
        if status == "interrupted" and is_in_log:  # Lets the database start from the log's index.
            conditions.append("log.status = ?")
            self.parameters.append(status)
        if ids is not None:  # An empty list matches nothing.
            conditions.append(f"t.thread_id IN ({', '.join('?' * len(ids)) or 'NULL'})")
            self.parameters += ids
        pairs = [dump({k: v})[1:-1] for hint in hints for k, v in hint.items() if isinstance(v, str)]
        for pair in pairs[:8]:
            conditions.append("t.metadata LIKE ? ESCAPE '!'")
            self.parameters.append("%" + re.sub("[!%_]", r"!\g<0>", pair[:_LONGEST_HINT]) + "%")
        self.where = "WHERE " + " AND ".join(conditions)

    def page(self, tx: Transaction, sort_by: str, descending: bool, limit: int, offset: int) -> list[Thread]:
        order = f"ORDER BY {_ORDERS[sort_by]} {'DESC' if descending else 'ASC'}, t.thread_id"
        return _select(tx, f"{self.where} {order} LIMIT ? OFFSET ?", *self.parameters, limit, offset)

    def count(self, tx: Transaction) -> int:
        return int(
            tx.rows(
                f"SELECT count(*) {_FROM} {self.where}".format(now=_NOW[tx.is_postgres]), *self.parameters
            )[0][0]
        )
