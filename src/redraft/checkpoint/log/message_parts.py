"""Encoding the messages of models' requests, each message once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Final

from msgspec.msgpack import Encoder

from redraft.checkpoint.codec import encode
from redraft.errors import UnstorableValueError

_plain: Final = Encoder(enc_hook=encode).encode
_NOT_PLAIN: Final = (KeyError, TypeError, ValueError, OverflowError, RecursionError, UnstorableValueError)
_SLACK: Final = 1024
_SAID: Final[dict[str, Callable[[Any], Any]]] = {
    "ai": itemgetter("content", "id", "name", "tool_calls"),
    "tool": itemgetter("content", "id", "name", "tool_call_id"),
    "human": itemgetter("content", "id"),
    "system": itemgetter("content", "id"),
}
"""The fields that the codec's compact form of a message holds in a row."""


class MessageParts:
    """Remembers the messages that it has encoded. Code may change one in place, so each use is checked."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, bytes]] = {}
        self._last: tuple[memoryview, list[bytes]] | None = None
        """A flat copy of the last request's history, and the parts of that."""

    def of(self, messages: Sequence[Any], state: Mapping[int, bytes]) -> list[bytes]:
        """Return the part of each message. `state` has those that a checkpoint holds, by the objects' ids.

        A request mostly begins with the history of the last, after a prompt that may be new. One
        comparison covers that much.
        """
        if len(self._known) > 2 * len(messages) + _SLACK:
            self._known.clear()
        if self._last is None:  # Many runs make one call, and need no copy.
            self._last = memoryview(b""), []
            return self._each(messages, state)
        history = messages[1:]
        flat, (before, parts) = _flattened(history), self._last
        start = 1 if len(history) < 16 else 3 if len(history) < 2**16 else 5  # After the list's length.
        parts = parts if flat.startswith(before, start) else []
        parts = parts + self._each(history[len(parts) :], state)
        if flat:
            self._last = memoryview(flat)[start:], parts
        return self._each(messages[:1], state) + parts

    def _each(self, messages: Sequence[Any], state: Mapping[int, bytes]) -> list[bytes]:
        parts = []
        for message in messages:
            part = state.get(id(message))
            if part is None or not _still_says(message.__dict__, part):
                _, part = self._known.get(id(message), (None, None))
                if part is None or not _still_says(message.__dict__, part):
                    part = encode(without_headers(message))
                    self._known[id(message)] = message, part
            parts.append(part)
        return parts


def _flattened(messages: Sequence[Any]) -> bytes:
    try:
        return _plain([message.__dict__ for message in messages])
    except _NOT_PLAIN:
        return b""


def _still_says(fields: dict[str, Any], part: bytes) -> bool:
    """Say whether a part holds what a model is told of a message."""
    try:
        said, more = _plain(_SAID[fields["type"]](fields))[1:], fields["additional_kwargs"]
        if not part.startswith(said, part.find(said[:8])):
            return False
        if more and any(more.values()) and _plain(more) not in part:
            return False
        return fields["name"] is None or _plain(fields["name"]) in part
    except _NOT_PLAIN:
        return False


def without_headers(message: Any) -> Any:
    """Return a message without the headers of the response that brought it."""
    if not message.response_metadata.get("headers"):
        return message
    return message.model_copy(update={"response_metadata": message.response_metadata | {"headers": {}}})
