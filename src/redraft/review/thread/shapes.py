"""Recognising chat messages and known kinds of question by their shape, without importing LangChain."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from redraft.types import Interrupt

QuestionKind = Literal["tool_call", "tool_calls", "older_tool_calls", "effect", "conflict", "general"]

_MESSAGE_TYPES = ("human", "ai", "system", "tool", "function", "chat", "AIMessageChunk")
_MESSAGE_KEYS = {"role", "type", "content", "id", "name", "tool_calls", "tool_call_id", "additional_kwargs"}


def is_message_model(members: Mapping[str, Any]) -> bool:
    """Say whether these are the members of one of LangChain's message classes."""
    return members.keys() >= {"type", "content", "response_metadata"}


def role_of(value: Any) -> str | None:
    """Return who speaks, if this JSON is a chat message."""
    if not isinstance(value, dict) or not isinstance(value.get("content"), str | list):
        return None
    if not (is_message_model(value) or value.keys() <= _MESSAGE_KEYS):
        return None  # A record of the user's own, whose other members must not be hidden.
    role = value.get("role")
    if not role and value.get("type") in _MESSAGE_TYPES:
        role = value["type"]
    return role if isinstance(role, str) else None


def text_of(content: Any) -> str:
    """Return the text of a message's content, which may come in blocks."""
    blocks = content if isinstance(content, list) else [content]
    texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
    return "".join(text for text in texts if isinstance(text, str))


def question_kind(value: Any) -> QuestionKind:
    """Say which known format a question's value resembles. Any node may ask anything, so it may not fit."""
    if isinstance(value, dict):
        if value.keys() >= {"action_requests", "review_configs"}:
            return "tool_calls"
        if value.get("type") == "tool_approval" and value.keys() >= {"name", "args"}:
            return "tool_call"
        if value.get("kind") == "effect":
            return "effect"
        if value.get("kind") == "conflict":
            return "conflict"
    first = value[0] if isinstance(value, list) and value else value
    return "older_tool_calls" if isinstance(first, dict) and "action_request" in first else "general"


class RequestedCall(NamedTuple):
    """A tool call that `HumanInTheLoopMiddleware` asks a person to decide on."""

    name: str
    args: dict[str, Any]
    description: str
    decisions: list[str]
    """Those of "approve", "edit", "reject" and "respond" that are allowed."""


def allowed_decisions(question: Interrupt) -> list[str]:
    """Return the types of decision that the schema of a "tool_call" question allows."""
    schema: Any = question.response_schema
    try:
        if "discriminator" in schema:
            return list(schema["discriminator"]["mapping"])
        return [schema["properties"]["type"]["const"]]
    except (KeyError, TypeError):
        return []


def requested_calls(question: Interrupt) -> list[RequestedCall]:
    """Return the calls that a "tool_call" or "tool_calls" question is about. Any other has none."""
    value, kind = question.value, question_kind(question.value)
    try:
        if kind == "tool_call":
            found = [_requested(value, allowed_decisions(question))]
        elif kind == "tool_calls":
            allowed = {each["action_name"]: each["allowed_decisions"] for each in value["review_configs"]}
            found = [_requested(each, allowed[each["name"]]) for each in value["action_requests"]]
        else:
            return []
    except (KeyError, TypeError, ValueError, AttributeError):
        return []
    return found if all(call.decisions for call in found) else []


def _requested(request: Any, decisions: Any) -> RequestedCall:
    name = str(request["name"])
    # LangChain's default description ends by repeating the call, as Python.
    description = str(request.get("description") or "").partition(f"\n\nTool: {name}\nArgs: ")[0]
    return RequestedCall(name, dict(request["args"]), description, [str(each) for each in decisions])
