"""The calls of a `ToolNode`, as its input and its writes tell them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from redraft.calls.keys import arguments_key, digest
from redraft.calls.values import Extra, argument_parts, stored
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.calls import CallRow, StoredCall
from redraft.engine.model.plan import Node
from redraft.engine.task import Task
from redraft.review.branch import Entry
from redraft.review.correction.old_calls import OldCall
from redraft.review.correction.permissions import Identity


def tools_of(node: Node) -> Any:
    """Return the `ToolNode` that a node is, under any retries, fallbacks or bound config; or None."""
    source = node.action.source if node.action else None
    while source is not None and not hasattr(type(source), "planned_calls"):
        parts = getattr(source, "__dict__", {}) if hasattr(type(source), "invoke") else {}
        source = parts.get("runnable", parts.get("bound"))
    return source


def planned(task: Task) -> set[Identity]:
    """Return the calls that a task is about to make, if it is a `ToolNode`."""
    if (tools := tools_of(task.node)) is not None:
        with suppress(Exception):  # The node will meet the same fault in its input.
            return {(call["name"], arguments_key(call["args"])) for call in tools.planned_calls(task.input())}
    return set()


def unrecorded_calls(node: Node, entry: Entry) -> Iterator[OldCall]:
    """Yield the calls that a `ToolNode` made without a record, so that none is repeated unasked."""
    tools, view, record = tools_of(node), node.view, entry.record
    if tools is None or view is None or record.handled:
        return
    given = entry.arg if entry.is_sent else view.fields.select(entry.values, view.keys)
    try:
        calls = tools.planned_calls(given)
    except ValueError:  # Its input held no message that could ask for a tool.
        return
    writes = record.writes if entry.is_finished else [(tools.messages_key, list(record.tool_results))]
    for place, call in enumerate(calls):
        # Which call wrote to the other fields is not known, so they go with the first.
        if (result := tools.result_of(call, writes, record.goto, whole=not place)) is None:
            continue
        extra = Extra(call_id=call["id"], read_state=True)
        if record.children:
            extra["children"] = list(record.children)
        row = CallRow(
            digest([entry.id, place])[:8].hex(),
            "tool",
            call["name"],
            entry.id,
            node.name,
            (),
            entry.checkpoint.at,
        )
        row.key, row.request = arguments_key(call["args"]), argument_parts(call["args"], hides=False)
        row.result, row.extra = stored(result), encode(extra)
        row.acts = len(calls) > 1 or not record.children
        yield OldCall(StoredCall(row, entry.checkpoint.id, {}, ()), [entry.id])
