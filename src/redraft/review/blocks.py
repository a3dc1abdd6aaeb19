"""Content blocks and tool calls, which hold what a message says beside marks that nobody reads."""

from __future__ import annotations

from typing import Any, Final

_MARKS: Final = frozenset({"type", "id", "index", "name", "call_id", "tool_use_id", "signature"})
_BODIES: Final = (
    ("text", "text"),
    ("thinking", "thinking"),
    ("reasoning", "summary"),
    ("tool_call", "args"),
    ("tool_use", "input"),
    ("function_call", "arguments"),
)


def is_block(value: dict[Any, Any]) -> bool:
    """Say whether a dict outside a message, as in a call's result, is a content block or a tool call."""
    kind, id = value.get("type"), value.get("id")
    if not isinstance(kind, str):
        return False
    is_langchains = isinstance(id, str) and id.startswith("lc_")
    return is_langchains or any(kind == name and body in value for name, body in _BODIES)


def without_marks(block: dict[Any, Any]) -> dict[Any, Any]:
    """Return a block without the keys that tie it to others."""
    return {key: part for key, part in block.items() if key not in _MARKS}
