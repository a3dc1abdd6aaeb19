"""Assistants: a graph with settings. They are few, so each is one JSON document."""

from __future__ import annotations

import json
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from redraft.server.storage.database import Transaction, dump

Assistant = dict[str, Any]


def default_id(graph_id: str) -> str:
    """Return the id of a graph's own assistant."""
    return str(uuid5(NAMESPACE_URL, f"redraft:graph:{graph_id}"))


def insert(tx: Transaction, assistant: Assistant) -> bool:
    statement = "INSERT INTO redraft_assistants VALUES (?, ?) ON CONFLICT DO NOTHING"
    return bool(tx.change(statement, assistant["assistant_id"], dump(assistant)))


def get(tx: Transaction, assistant_id: str) -> Assistant | None:
    rows = tx.rows("SELECT body FROM redraft_assistants WHERE assistant_id = ?", assistant_id)
    return json.loads(rows[0][0]) if rows else None


def every(tx: Transaction) -> list[Assistant]:
    return [json.loads(body) for (body,) in tx.rows("SELECT body FROM redraft_assistants")]


def save(tx: Transaction, assistant: Assistant) -> None:
    statement = "UPDATE redraft_assistants SET body = ? WHERE assistant_id = ?"
    tx.change(statement, dump(assistant), assistant["assistant_id"])


def delete(tx: Transaction, assistant_id: str) -> None:
    tx.change("DELETE FROM redraft_crons WHERE assistant_id = ?", assistant_id)
    tx.change("DELETE FROM redraft_assistants WHERE assistant_id = ?", assistant_id)
