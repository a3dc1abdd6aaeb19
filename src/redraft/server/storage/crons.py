"""Schedules of runs. They are few, so each is one JSON document beside what it is looked up by."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from typing import Any

from redraft._time import now
from redraft.server import credentials
from redraft.server.storage.database import Transaction, dump


@dataclass
class Cron:
    cron_id: str
    thread_id: str | None
    assistant_id: str
    schedule: str
    timezone: str | None
    end_time: str | None
    enabled: bool
    on_run_completed: str | None
    metadata: dict[str, Any]
    payload: dict[str, Any]
    """The body of each run."""
    caller: dict[str, Any]
    """Whoever last set it. Its runs are theirs."""
    next_at: int | None = None
    created_at: int = field(default_factory=now)
    updated_at: int = field(default_factory=now)


def _select(tx: Transaction, rest: str = "", *parameters: Any) -> list[Cron]:
    rows = tx.rows(f"SELECT body FROM redraft_crons {rest}", *parameters)
    return [Cron(**json.loads(body)) for (body,) in rows]


def save(tx: Transaction, cron: Cron) -> None:
    """Store a cron. One that is past its last time has no more use for its credentials, and loses them."""
    if cron.enabled and cron.next_at is None:
        cron = replace(
            cron, payload=credentials.without_any(cron.payload), caller={**cron.caller, "user": None}
        )
    tx.change(
        "INSERT INTO redraft_crons VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (cron_id) DO UPDATE SET next_at = excluded.next_at, body = excluded.body",
        *(cron.cron_id, cron.thread_id, cron.assistant_id, cron.next_at, dump(vars(cron))),
    )


def get(tx: Transaction, cron_id: str) -> Cron | None:
    return next(iter(_select(tx, "WHERE cron_id = ?", cron_id)), None)


def locked(tx: Transaction, cron_id: str) -> Cron | None:
    tx.lock(f"cron:{cron_id}")
    return get(tx, cron_id)


def every(tx: Transaction) -> list[Cron]:
    return _select(tx)


def due(tx: Transaction) -> list[Cron]:
    return _select(tx, "WHERE next_at <= ? ORDER BY next_at", now())


def count(tx: Transaction) -> int:
    return int(tx.rows("SELECT count(*) FROM redraft_crons")[0][0])


def delete(tx: Transaction, cron_id: str) -> None:
    tx.lock(f"cron:{cron_id}")
    tx.change("DELETE FROM redraft_crons WHERE cron_id = ?", cron_id)


def stop_those_of(tx: Transaction, token_name: str) -> list[str]:
    """Disable the crons that a token set, and return their ids. Whoever enables one makes it their own."""
    stopped = []
    for seen in every(tx):
        is_theirs = seen.caller["name"] == token_name and seen.caller["user"] is None
        if is_theirs and (cron := locked(tx, seen.cron_id)) is not None and cron.next_at is not None:
            save(tx, replace(cron, enabled=False, next_at=None, updated_at=now()))
            stopped.append(cron.cron_id)
    return stopped
