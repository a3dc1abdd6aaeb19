"""The JSON in which clients see threads, states and runs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from redraft._secrets import scrubbed
from redraft._time import moment
from redraft.checkpoint.codec import to_jsonable
from redraft.constants import CONF, INTERRUPT
from redraft.server import credentials
from redraft.server.selecting import selected as selected
from redraft.server.settings import COORDINATES
from redraft.server.storage.runs import Run
from redraft.server.storage.threads import Thread
from redraft.types import Interrupt, PregelTask, StateSnapshot

Json = dict[str, Any]
_KWARGS = (
    "input",
    "command",
    "stream_mode",
    "subgraphs",
    "interrupt_before",
    "interrupt_after",
    "durability",
)


class Page(list[Json]):
    next_offset: int | None = None


def timestamp(microseconds: int) -> str:
    return moment(microseconds).isoformat(timespec="microseconds")


def contains(whole: Any, part: Any) -> bool:
    """Say whether a filter's objects and lists are all found in a value."""
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(k in whole and contains(whole[k], v) for k, v in part.items())
    if isinstance(part, list):
        return isinstance(whole, list) and all(any(contains(w, p) for w in whole) for p in part)
    return bool(whole == part) and isinstance(whole, bool) == isinstance(part, bool)


def interrupt(question: Interrupt) -> Json:
    shown = {"value": to_jsonable(question.value), "id": question.id}
    return (
        shown if question.response_schema is None else {**shown, "response_schema": question.response_schema}
    )


def values(chunk: Any) -> Any:
    """Show a state or an update, which may carry questions."""
    if isinstance(chunk, dict) and INTERRUPT in chunk:
        return {**to_jsonable(chunk), INTERRUPT: [interrupt(question) for question in chunk[INTERRUPT]]}
    return to_jsonable(chunk)


def output(snapshot: StateSnapshot, keys: str | Collection[str]) -> Any:
    """Show what `invoke` would have returned, for a graph whose output has these keys."""
    shown = snapshot.values
    if isinstance(shown, dict) and not isinstance(keys, str):
        shown = {name: value for name, value in shown.items() if name in keys}
    if not snapshot.interrupts:
        return to_jsonable(shown)
    return values({**(shown if isinstance(shown, dict) else {}), INTERRUPT: snapshot.interrupts})


def checkpoint(config: Mapping[str, Any] | None) -> Json | None:
    if config is None:
        return None
    return {name: config[CONF].get(name) for name in COORDINATES} | {
        "checkpoint_ns": config[CONF].get("checkpoint_ns") or ""
    }


def state(snapshot: StateSnapshot) -> Json:
    own, parent = checkpoint(snapshot.config), checkpoint(snapshot.parent_config)
    return {
        "values": to_jsonable(snapshot.values),
        "next": list(snapshot.next),
        "tasks": [_task(task) for task in snapshot.tasks],
        "interrupts": [interrupt(question) for question in snapshot.interrupts],
        "metadata": to_jsonable(snapshot.metadata or {}),
        "created_at": snapshot.created_at,
        "checkpoint": own,
        "parent_checkpoint": parent,
        "checkpoint_id": own and own["checkpoint_id"],
        "parent_checkpoint_id": parent and parent["checkpoint_id"],
    }


def _task(task: PregelTask) -> Json:
    inner: Any = task.state
    is_opened = isinstance(inner, StateSnapshot)
    return {
        "id": task.id,
        "name": task.name,
        "path": to_jsonable(task.path),
        "error": to_jsonable(task.error),
        "interrupts": [interrupt(question) for question in task.interrupts],
        "checkpoint": None if is_opened else checkpoint(inner),
        "state": state(inner) if is_opened else None,
        "result": to_jsonable(task.result),
    }


def thread(row: Thread, snapshot: StateSnapshot | None) -> Json:
    tasks = snapshot.tasks if snapshot else ()
    return {
        "thread_id": row.thread_id,
        "created_at": timestamp(row.created_at),
        "updated_at": timestamp(row.updated_at),
        "state_updated_at": timestamp(row.state_updated_at or row.created_at),
        "metadata": row.metadata,
        "status": row.status,
        "values": to_jsonable(snapshot.values) if snapshot else None,
        "interrupts": {t.id: [interrupt(q) for q in t.interrupts] for t in tasks if t.interrupts},
    }


def settings(stored: Mapping[str, Any], *, is_admin: bool) -> Json:
    """Show the `config` and the `context` of a thread or a run: to admins only, and without credentials."""
    shown = credentials.without_any(stored) if is_admin else {}
    return {name: shown.get(name) or {} for name in ("config", "context")}


def ttl(row: Thread) -> Json | None:
    """Show a thread's time to live, if it has one."""
    if row.ttl is None or row.expires_at is None:
        return None
    return {
        "strategy": row.ttl["strategy"],
        "ttl_minutes": row.ttl["ttl"],
        "expires_at": timestamp(row.expires_at),
    }


def run(row: Run) -> Json:
    return {
        "run_id": row.run_id,
        "thread_id": row.thread_id,
        "assistant_id": row.assistant_id,
        "created_at": timestamp(row.created_at),
        "updated_at": timestamp(row.updated_at),
        "status": row.status,
        "metadata": scrubbed(row.metadata),
        "multitask_strategy": row.strategy,
        "error": row.outcome.get("error"),
        "cancel_reason": row.cancel_reason,
        "kwargs": {name: row.request.get(name) for name in _KWARGS},
        "warning": row.request.get("warning"),
    }
