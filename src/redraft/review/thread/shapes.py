"""Recognising chat messages and known kinds of question by their shape, without importing LangChain."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

QuestionKind = Literal["tool_calls", "older_tool_calls", "effect", "conflict", "general"]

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
        if value.get("kind") == "effect":
            return "effect"
        if value.get("kind") == "conflict":
            return "conflict"
    first = value[0] if isinstance(value, list) and value else value
    return "older_tool_calls" if isinstance(first, dict) and "action_request" in first else "general"
