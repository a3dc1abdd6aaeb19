"""Checks what tools return, and turns it into a node's result."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage, convert_to_messages
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES

from redraft.graph.message import REMOVE_ALL_MESSAGES
from redraft.types import Command, Overwrite, Send


def msg_content_output(output: Any) -> str | list[Any]:
    """Return a tool's output as message content: text and content blocks as they are, all else as JSON."""
    if isinstance(output, str):
        return output
    if isinstance(output, list) and all(
        isinstance(block, dict) and block.get("type") in TOOL_MESSAGE_BLOCK_TYPES for block in output
    ):
        return output
    try:
        return json.dumps(output, ensure_ascii=False)
    except (TypeError, ValueError):
        return str(output)


def checked(result: Any, call: ToolCall, key: str | None) -> Any:
    """Return a tool's result, once it is known to answer its call.

    `key` is the field that holds the messages, or None where the state is the list of them.
    """
    if isinstance(result, list):
        parts = [_checked_part(part, call, key) for part in result]
        count = sum(_answers(message, call) for part in parts for message in _messages(part, key))
        if count != 1:
            raise ValueError(
                f"Tool {call['name']!r} returned a list with {count} messages for tool_call_id "
                f"{call['id']!r}. It must hold exactly one."
            )
        return parts
    result = _checked_part(result, call, key)
    if isinstance(result, Command) and result.graph is None and isinstance(result.update, dict | list):
        messages = _messages(result, key)
        if not any(_answers(message, call) or message.id == REMOVE_ALL_MESSAGES for message in messages):
            raise ValueError(
                f"Expected a matching ToolMessage in the Command.update of tool {call['name']!r}: models "
                f"refuse a call with no answer. Add ToolMessage(..., tool_call_id={call['id']!r}) to it."
            )
    return result


def _checked_part(part: Any, call: ToolCall, key: str | None) -> Any:
    if isinstance(part, ToolMessage):
        if not isinstance(part.content, str):
            part.content = msg_content_output(part.content)
        return part
    if not isinstance(part, Command):
        raise TypeError(
            f"Tool {call['name']!r} returned a {type(part).__name__} where a ToolMessage or Command is "
            "needed. Check that the call has an id."
        )
    update = part.update
    if isinstance(update, list if key else dict):
        shape = f"a dict with the key {key!r}" if key else "a list of messages"
        raise ValueError(f"The Command.update of tool {call['name']!r} must be {shape}, as the state is.")
    if isinstance(update, list):
        return replace(part, update=_named(update, call))
    if isinstance(update, dict) and isinstance(update.get(key), list):
        return replace(part, update={**update, key: _named(update[key], call)})
    return part


def _named(messages: list[Any], call: ToolCall) -> list[Any]:
    return [m.model_copy(update={"name": call["name"]}) if _answers(m, call) else m for m in messages]


def _answers(message: Any, call: ToolCall) -> bool:
    return isinstance(message, ToolMessage) and message.tool_call_id == call["id"]


def _messages(part: Any, key: str | None) -> list[Any]:
    if isinstance(part, ToolMessage):
        return [part]
    written = part.update.get(key, []) if isinstance(part.update, dict) else part.update if not key else []
    if isinstance(written, Overwrite):
        written = written.value
    return convert_to_messages(written if isinstance(written, list) else [written] if written else [])


def answers_in(result: Any, key: str | None) -> list[ToolMessage]:
    """Return the `ToolMessage`s in what `checked` returned."""
    parts = result if isinstance(result, list) else [result]
    messages = (
        message
        for part in parts
        if isinstance(part, ToolMessage | Command)
        for message in _messages(part, key)
    )
    return [message for message in messages if isinstance(message, ToolMessage)]


def combined(results: list[Any], key: str | None) -> Any:
    """Return one update if the tools gave only messages, and otherwise a list of updates and commands."""
    parts = [part for result in results for part in (result if isinstance(result, list) else [result])]
    if not any(isinstance(part, Command) for part in parts):
        return {key: parts} if key else parts
    updates = [
        part if isinstance(part, Command) else {key: [part]} if key else [part]
        for part in parts
        if not _is_handoff(part)
    ]
    # The first command for the parent ends this graph, so parallel hand-offs have to travel as one.
    handoffs = list(filter(_is_handoff, parts))
    if len(handoffs) > 1:
        writes = [
            write for each in handoffs if isinstance(each.update, dict) for write in each.update.items()
        ]
        sends = [send for each in handoffs for send in each.goto]
        handoffs = [Command(graph=Command.PARENT, goto=sends, update=writes or None)]
    return updates + handoffs


def _is_handoff(part: Any) -> bool:
    return (
        isinstance(part, Command)
        and part.graph == Command.PARENT
        and isinstance(part.goto, list)
        and all(isinstance(target, Send) for target in part.goto)
    )
