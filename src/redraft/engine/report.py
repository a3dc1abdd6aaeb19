"""The chunks of the streams that tell of tasks and steps."""

from __future__ import annotations

from collections.abc import Sequence
from time import time_ns
from typing import Any

from redraft._secrets import without_credentials
from redraft.constants import INTERRUPT, RETURN
from redraft.engine import snapshot
from redraft.engine.clock import timestamp
from redraft.engine.model.addresses import PULL
from redraft.engine.model.fields import Keys, Values, Writes
from redraft.engine.model.notes import RESERVED
from redraft.engine.model.records import DONE, PAUSED
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.errors import GraphBubbleUp
from redraft.types import Interrupt


def wants_details(run: Run, mode: str) -> bool:
    return mode in run.listeners.modes or "debug" in run.listeners.modes


def _detail(run: Run, mode: str, kind: str, step: int, payload: dict[str, Any]) -> None:
    asks = bool(payload.get("interrupts"))
    run.emit(mode, payload, asks=asks)
    if "debug" in run.listeners.modes:
        now = timestamp(time_ns() // 1000)
        run.emit("debug", {"step": step, "timestamp": now, "type": kind, "payload": payload}, asks=asks)


def started(task: Task) -> None:
    run = task.run
    if task.node.hidden or not wants_details(run, "tasks"):
        return
    try:
        argument = task.input()
    except Exception:  # The task itself is about to fail with this.
        argument = None
    payload = {"id": task.id, "name": task.name, "input": argument, "triggers": task.triggers}
    given = {**without_credentials(run.options.config.get("metadata", {})), **(task.node.metadata or {})}
    metadata = {k: v for k, v in given.items() if k not in RESERVED}
    if tags := [*run.options.config.get("tags", ()), *task.node.tags]:
        metadata["tags"] = tags
    if metadata:
        payload["metadata"] = metadata
    _detail(run, "tasks", "task", task.head.step + 1, payload)


def ended(task: Task) -> None:
    run, record = task.run, task.record
    if task.node.hidden or not run.listeners.modes or isinstance(record.error, GraphBubbleUp):
        return
    if record.status == PAUSED and (task.caller is not None or not record.interrupts):
        return  # Its caller tells of the question, or its subgraph is at a breakpoint.
    writes = record.writes
    if task.shown is not None and record.status == DONE:
        pairs = zip(task.shown, writes, strict=False)
        writes = [(name, _keeping_dicts(given, prepared)) for (name, given), (_, prepared) in pairs]
    if record.status == DONE and "updates" in run.listeners.modes:
        chunk = {task.node.name: update_of(writes, RETURN if task.caller else run.options.shown_keys)}
        if task.cached:
            chunk["__metadata__"] = {"cached": True}
        elif record.origin != "ran":
            chunk["__metadata__"] = {record.origin: True}
        run.emit("updates", chunk)
    if wants_details(run, "tasks") and not (task.cached and task.attempt == 0):
        payload = {
            "id": task.id,
            "name": task.node.name,
            "error": record.error,
            "result": snapshot.result_of(
                writes, (RETURN,) if task.caller else _names(run.options.stream_keys)
            ),
            "interrupts": _as_dicts(record.interrupts if record.status == PAUSED else ()),
        }
        if record.origin != "ran":
            payload["origin"] = record.origin
        _detail(run, "tasks", "task_result", task.head.step + 1, payload)


def _keeping_dicts(given: Any, prepared: Any) -> Any:
    """Return a write as it was prepared for its reducer. A message given as a dict stays one, with its id."""
    if given is prepared:
        return given
    if isinstance(given, list) and isinstance(prepared, list) and len(given) == len(prepared):
        return list(map(_keeping_dicts, given, prepared))
    if isinstance(given, dict) and hasattr(prepared, "id"):
        return {**given, "id": prepared.id}
    return prepared


def _names(keys: Keys) -> Sequence[str]:
    return (keys,) if isinstance(keys, str) else keys


def update_of(writes: Writes, keys: Keys) -> Any:
    """Return a task's writes to these fields in the form of the `updates` stream."""
    if isinstance(keys, str):
        own = [value for name, value in writes if name == keys]
        return own[0] if len(own) == 1 else own or None
    shown = [write for write in writes if write[0] in keys]
    update = dict(shown)
    return update or None if len(update) == len(shown) else [dict([write]) for write in shown]


def _as_dicts(interrupts: Sequence[Interrupt]) -> list[dict[str, Any]]:
    return [{"value": i.value, "id": i.id, "response_schema": i.response_schema} for i in interrupts]


def values(run: Run, current: Values, written: Any = None) -> None:
    """Tell of the state, unless the fields just `written` are none of those streamed."""
    if "values" in run.listeners.modes and (
        written is None or any(name in written for name in _names(run.options.shown_keys))
    ):
        run.emit("values", run.plan.fields.select(current, run.options.shown_keys))


def paused(run: Run, interrupts: Sequence[Interrupt]) -> None:
    run.emit("updates", {INTERRUPT: tuple(interrupts)}, asks=True)
    if interrupts and "values" in run.listeners.modes:
        state = run.plan.fields.select(run.head.values, run.options.shown_keys)
        shown = state if isinstance(state, dict) else {}
        run.emit("values", {**shown, INTERRUPT: tuple(interrupts)}, asks=True)


def checkpoint(run: Run) -> None:
    if run.writer.recorder is None or not wants_details(run, "checkpoints"):
        return
    state = snapshot.Reader(run.graph, run.writer.thread_id, run.ns).snapshot(run.head, latest=False)
    tasks = []
    by_name = run.head.source != "update"  # LangGraph's order in this stream.
    for task in sorted(state.tasks, key=lambda t: t.name if by_name and t.path[0] == PULL else ""):
        entry: dict[str, Any] = {"id": task.id, "name": task.name}
        if task.error:
            entry["error"] = task.error
        else:
            entry |= {"result": task.result} if task.result else {}
            entry["interrupts"] = tuple(_as_dicts(task.interrupts))
        tasks.append(entry | {"state": task.state})
    metadata: dict[str, Any] = dict(state.metadata or {})
    if (
        run.resumed is not run.head
    ):  # As in LangGraph, only a checkpoint that was loaded shows the caller's own.
        metadata = {name: metadata[name] for name in ("source", "step", "parents")}
    payload = {
        "config": state.config,
        "parent_config": state.parent_config,
        "values": state.values,
        "metadata": metadata,
        "next": [task["name"] for task in tasks],
        "tasks": tasks,
    }
    _detail(run, "checkpoints", "checkpoint", run.head.step, payload)
