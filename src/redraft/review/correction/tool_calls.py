"""Finding the tool calls that a `ToolNode` is about to make a second time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from redraft.engine.model.fields import Values
from redraft.engine.model.plan import Node
from redraft.engine.task import Task
from redraft.review.branch import Entry
from redraft.review.fingerprints import form


def tools_of(node: Node) -> Any:
    """Return the `ToolNode` that a node is, under any retries, fallbacks or bound config; or None."""
    source = node.action.source if node.action else None
    while source is not None and not hasattr(type(source), "planned_calls"):
        parts = getattr(source, "__dict__", {}) if hasattr(type(source), "invoke") else {}
        source = parts.get("runnable", parts.get("bound"))
    return source


def repeated_calls(task: Task, earlier: Iterable[Entry]) -> dict[str, Any]:
    """Return, by call id, what the tool would have to return to give its recorded result again."""
    tools = tools_of(task.node)
    recorded: dict[Any, list[tuple[Any, Entry]]] = {}
    for entry in earlier:
        if not entry.record.handled:
            for call in _calls_of(task.node, entry):
                recorded.setdefault(_identity(call), []).append((call, entry))
    results, seen = {}, set()
    for call in tools.planned_calls(task.input()) if recorded else ():
        if matches := recorded.get(_identity(call)):
            old, entry = matches.pop(0)
            # Which call wrote to the other fields is not recorded, so they go with the first.
            record, is_first = entry.record, entry not in seen
            seen.add(entry)
            if (result := tools.result_of(old, call, record.writes, record.goto, whole=is_first)) is not None:
                results[call["id"]] = result
    return results


def why_new(node: Node, entry: Entry, state: Values, earlier: Iterable[Entry]) -> str:
    """Describe the calls that a task would make in this state, if it has some and none is a repeat."""
    assert node.view is not None
    try:
        calls = tools_of(node).planned_calls(node.view.fields.select(state, node.view.keys))
        made = [call for other in earlier if not other.record.handled for call in _calls_of(node, other)]
        own = {call["id"] for call in _calls_of(node, entry)} if entry.is_sent else set()
    except ValueError:  # The state holds no message that could ask for a tool.
        return ""
    calls = [call for call in calls if call["id"] in own] or calls
    if not set(map(_identity, made)).isdisjoint(map(_identity, calls)):
        return ""
    known = {call["name"] for call in made}
    return ", and ".join(
        f"calls {name} with new arguments" if name in known else f"makes a new call to {name}"
        for name in dict.fromkeys(call["name"] for call in calls)
    )


def _calls_of(node: Node, entry: Entry) -> Any:
    view = node.view
    assert view is not None
    given = entry.arg if entry.is_sent else view.fields.select(entry.values, view.keys)
    return tools_of(node).planned_calls(given)


def _identity(call: Any) -> Any:
    return call["name"], form(_sorted(call["args"]))


def _sorted(arguments: Any) -> Any:
    if type(arguments) is list:
        return [_sorted(item) for item in arguments]
    if type(arguments) is dict:
        return {key: _sorted(arguments[key]) for key in sorted(arguments, key=str)}
    return arguments
