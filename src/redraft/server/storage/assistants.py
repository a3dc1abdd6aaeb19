"""Assistants: a graph with settings. They are few, so each is one JSON document."""

from __future__ import annotations

import json
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from redraft.server import credentials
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


def replace(tx: Transaction, old: Assistant, new: Assistant) -> None:
    """Make `new` the version in force, and keep the old one, without its credentials."""
    tx.change(
        "INSERT INTO redraft_assistant_versions VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        *(old["assistant_id"], old["version"], dump(credentials.without_any(old))),
    )
    statement = "UPDATE redraft_assistants SET body = ? WHERE assistant_id = ?"
    tx.change(statement, dump(new), new["assistant_id"])


def versions(tx: Transaction, current: Assistant) -> dict[int, Assistant]:
    """Return all the versions of an assistant, by number."""
    query = "SELECT version, body FROM redraft_assistant_versions WHERE assistant_id = ?"
    earlier = {number: json.loads(body) for number, body in tx.rows(query, current["assistant_id"])}
    return {current["version"]: current, **earlier}


def delete(tx: Transaction, assistant_id: str) -> None:
    tx.change("DELETE FROM redraft_crons WHERE assistant_id = ?", assistant_id)
    tx.change("DELETE FROM redraft_assistant_versions WHERE assistant_id = ?", assistant_id)
    tx.change("DELETE FROM redraft_assistants WHERE assistant_id = ?", assistant_id)
