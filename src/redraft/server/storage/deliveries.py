"""Webhooks that are still to be delivered. Each is stored in the transaction that ends its run."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple
from uuid import uuid4

from redraft._time import moment, now
from redraft.server.storage import threads
from redraft.server.storage.database import Transaction, dump

if TYPE_CHECKING:
    from redraft.server.storage.runs import Run


class Delivery(NamedTuple):
    delivery_id: str
    body: str
    tries: int


def add(tx: Transaction, run: Run) -> None:
    """`request["webhooks"]` says which events each endpoint gets, by the endpoint's key."""
    is_paused = threads.stored_status(tx, run.thread_id) == "interrupted"
    event = (
        "needs_review"
        if is_paused and run.status == "success" and not run.request["temporary"]
        else "finished"
    )
    data = {
        name: getattr(run, name) for name in ("run_id", "thread_id", "assistant_id", "graph_id", "status")
    }
    data |= {"metadata": run.metadata, **{name: run.outcome.get(name) for name in ("checkpoint_id", "error")}}
    body = dump({"type": f"run.{event}", "timestamp": moment(run.updated_at).isoformat(), "data": data})
    for endpoint, events in run.request["webhooks"].items():
        if event in events:
            row = (f"msg_{uuid4().hex}", endpoint, body, now())
            tx.change("INSERT INTO redraft_deliveries VALUES (?, ?, ?, 0, ?)", *row)


def due(tx: Transaction, endpoint: str, limit: int) -> list[Delivery]:
    query = "SELECT delivery_id, body, tries FROM redraft_deliveries WHERE endpoint = ? AND due <= ?"
    return [Delivery(*row) for row in tx.rows(f"{query} ORDER BY due LIMIT ?", endpoint, now(), limit)]


def postpone(tx: Transaction, delivery: Delivery, tries: int, seconds: float) -> bool:
    """Return False if another server has tried it since it was read."""
    statement = "UPDATE redraft_deliveries SET tries = ?, due = ? WHERE delivery_id = ? AND tries = ?"
    return bool(tx.change(statement, tries, now() + int(seconds * 1e6), delivery.delivery_id, delivery.tries))


def delete(tx: Transaction, delivery_id: str) -> None:
    tx.change("DELETE FROM redraft_deliveries WHERE delivery_id = ?", delivery_id)


def forget_overdue(tx: Transaction, seconds: float) -> None:
    tx.change("DELETE FROM redraft_deliveries WHERE due < ?", now() - int(seconds * 1e6))
