"""Reads a state that may be a dict, an object or a bare list of messages."""

from collections.abc import Mapping, Sequence
from typing import Any


def field_of(state: Any, name: str, default: Any = None) -> Any:
    return state.get(name, default) if isinstance(state, Mapping) else getattr(state, name, default)


def messages_of(state: Any, key: str, reader: str) -> Sequence[Any]:
    """Return the state's messages, of which there must be at least one."""
    messages: Sequence[Any] | None = state if isinstance(state, list) else field_of(state, key)
    if not messages:
        raise ValueError(
            f"No message found in input to {reader}. "
            f"Pass a list of messages, or a state that has them in its field {key!r}."
        )
    return messages
