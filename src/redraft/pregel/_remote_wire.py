"""Between the server's JSON and the values that a local graph takes and gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from redraft.constants import CONF, INTERRUPT
from redraft.types import Command, Interrupt, PregelTask, Send, StateSnapshot

_COORDINATES = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")
_LEFT_OUT: Any = object()


def sendable(config: Mapping[str, Any]) -> dict[str, Any]:
    """Keep what JSON can hold, and leave out what only means something in this process."""

    def is_local(key: Any) -> bool:
        return key in _COORDINATES or str(key).startswith(("__", "langgraph_"))

    sent = {key: config[key] for key in ("recursion_limit", "tags") if key in config}
    for part in (CONF, "metadata"):
        sent[part] = _plain({key: value for key, value in config.get(part, {}).items() if not is_local(key)})
    return sent


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        pairs = ((key, _plain(item)) for key, item in value.items() if isinstance(key, str))
        return {key: item for key, item in pairs if item is not _LEFT_OUT}
    if isinstance(value, list | tuple):
        items = [_plain(item) for item in value]
        return _LEFT_OUT if any(item is _LEFT_OUT for item in items) else items
    if isinstance(value, UUID):
        return str(value)
    return value if isinstance(value, str | int | float | None) else _LEFT_OUT


def checkpoint_of(config: Mapping[str, Any] | None) -> dict[str, Any] | None:
    given = (config or {}).get(CONF, {})
    place = {key: given[key] for key in _COORDINATES[1:] if given.get(key)}
    return place or None


def command_json(command: Command[Any]) -> dict[str, Any]:
    goto = [command.goto] if isinstance(command.goto, str | Send) else list(command.goto)
    targets = [{"node": to.node, "input": to.arg} if isinstance(to, Send) else to for to in goto]
    return {"resume": command.resume, "update": command.update, "goto": targets or None}


def parent_command(data: Mapping[str, Any], parent_ns: str) -> Command[Any]:
    goto = data.get("goto") or []
    targets = [
        to if isinstance(to, str) else Send(to["node"], to.get("arg", to.get("input")))
        for to in (goto if isinstance(goto, list) else [goto])
    ]
    return Command(graph=parent_ns, update=data.get("update"), goto=targets)


def interrupts_of(items: Any) -> tuple[Interrupt, ...]:
    return tuple(
        Interrupt(i["value"], i["id"], response_schema=i.get("response_schema")) for i in items or ()
    )


def with_interrupts(data: Any) -> Any:
    if isinstance(data, dict) and INTERRUPT in data:
        return {**data, INTERRUPT: interrupts_of(data[INTERRUPT])}
    return data


def config_of(checkpoint: Mapping[str, Any] | None) -> Any:
    if not checkpoint:
        return None
    return {CONF: {key: checkpoint[key] for key in _COORDINATES if checkpoint.get(key) is not None}}


def snapshot_of(state: Mapping[str, Any]) -> StateSnapshot:
    tasks = tuple(
        PregelTask(
            task["id"],
            task["name"],
            tuple(task.get("path") or ()),
            task.get("error"),
            interrupts_of(task.get("interrupts")),
            snapshot_of(task["state"]) if task.get("state") else config_of(task.get("checkpoint")),
            task.get("result"),
        )
        for task in state["tasks"]
    )
    return StateSnapshot(
        state["values"],
        tuple(state["next"] or ()),
        config_of(state["checkpoint"]),
        state["metadata"],
        state["created_at"],
        config_of(state.get("parent_checkpoint")),
        tasks,
        tuple(question for task in tasks for question in task.interrupts),
    )


def drawing_of(data: Mapping[str, Any]) -> Any:
    from langchain_core.runnables.graph import Edge, Node

    from redraft.integrations.drawing import Drawing

    nodes = {str(n["id"]): Node(str(n["id"]), str(n["id"]), None, n.get("metadata")) for n in data["nodes"]}
    edges = [
        Edge(str(e["source"]), str(e["target"]), e.get("data"), e.get("conditional", False))
        for e in data["edges"]
    ]
    return Drawing(nodes, edges)


def split_interrupts(values: Any) -> tuple[Any, tuple[Interrupt, ...]]:
    if not isinstance(values, dict):
        return values, ()
    return {key: value for key, value in values.items() if key != INTERRUPT}, values.get(INTERRUPT, ())
