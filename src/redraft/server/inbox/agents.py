"""Reading a tool-calling agent by its tools, where its graph knows only nodes and fields."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, get_args

from redraft.review.thread import ThreadView
from redraft.server.inbox import words
from redraft.server.inbox.widgets import Schema, schema_of


class OpenTool(NamedTuple):
    """A tool call that has begun or is due, and has no result."""

    name: str
    args: Mapping[str, Any]
    id: str | None


def is_private(annotation: Any) -> bool:
    """Say whether a field is one that LangChain's middleware keeps for itself."""
    if type(annotation).__name__ == "OmitFromSchema":
        return bool(annotation.input and annotation.output)
    return any(map(is_private, get_args(annotation)))


def open_tools(view: ThreadView) -> dict[str, OpenTool]:
    """Return, by the id of its step, each unfinished tool call that has a step to itself."""
    found = {}
    for graph in view.graphs:
        for send in view.pending_sends(graph):
            call = send.arg[0] if isinstance(send.arg, list) and len(send.arg) == 1 else send.arg
            call = call.get("tool_call", call) if isinstance(call, dict) else None
            if isinstance(call, dict) and call.get("type") == "tool_call" and "name" in call:
                found[send.step] = OpenTool(call["name"], call.get("args", {}), call.get("id"))
    return found


def subagents_asking(view: ThreadView) -> dict[str, str]:
    """Return, by question id, the name of the tool inside which a subagent asks."""
    tools = open_tools(view)
    tasks = [task for graph in view.graphs for task in graph.state.tasks if task.id in tools]
    outer = {step.parent for step in view.steps} if tasks else set()
    return {asked.id: tools[task.id].name for task in tasks if task.id in outer for asked in task.interrupts}


def tool_schemas(view: ThreadView, question_id: str) -> dict[str, Schema]:
    """Return the JSON Schema of each tool's arguments, if an agent's own middleware asks this question."""
    for graph in view.graphs:
        askers = (task for task in graph.state.tasks if words.is_middleware(task.name))
        if graph.graphs and any(asked.id == question_id for task in askers for asked in task.interrupts):
            node = graph.graphs[-1].plan.nodes.get("tools")
            tools = getattr(node.action.source, "tools_by_name", {}) if node and node.action else {}
            asked = {call["name"] for call in _last_calls(graph.values)}
            return {name: _arguments_of(tool) for name, tool in tools.items() if name in asked}
    return {}


def _last_calls(values: Mapping[str, Any]) -> list[Any]:
    said = (getattr(message, "tool_calls", None) for message in reversed(values.get("messages", ())))
    return next(filter(None, said), [])


def _arguments_of(tool: Any) -> Schema:
    declared = tool.tool_call_schema
    return {**(declared if isinstance(declared, dict) else schema_of(declared)), "description": None}
