"""Choosing how a graph talks to its saver."""

from __future__ import annotations

from typing import Any

from redraft.checkpoint.codec import register_types
from redraft.checkpoint.log.journal import LogJournal
from redraft.engine.plan import Plan
from redraft.engine.records import Journal


def journal_for(saver: Any, thread_id: str, config: dict[str, Any]) -> Journal:
    return LogJournal(saver._log, thread_id)


def register_schemas(plan: Plan) -> None:
    """Let stored values resolve to the classes that a graph's schemas name."""
    if not plan.registered:
        for schema in plan.schemas:
            register_types(schema)
        plan.registered = True
