"""Encoding the messages of models' requests, each message once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Final

from msgspec.msgpack import Encoder

from redraft.checkpoint.codec import encode

_plain: Final = Encoder(enc_hook=lambda value: None).encode
_SLACK: Final = 1024
_SAID: Final[dict[str, Callable[[Any], Any]]] = {
    "ai": itemgetter("content", "id", "name", "tool_calls"),
    "tool": itemgetter("content", "id", "name", "tool_call_id"),
    "human": itemgetter("content", "id"),
    "system": itemgetter("content", "id"),
}
"""The fields that the codec's compact form of a message holds in a row."""


class MessageParts:
    """Remembers the messages that it has encoded, and checks each before it uses that part again."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, bytes]] = {}

    def of(self, messages: Sequence[Any], state: Mapping[int, bytes]) -> list[bytes]:
        """Return the part of each message. `state` has those that a checkpoint holds, by the objects' ids."""
        if len(self._known) > 2 * len(messages) + _SLACK:
            self._known.clear()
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


def _still_says(fields: dict[str, Any], part: bytes) -> bool:
    """Say whether a part holds what a model is told of a message, which code may have changed in place."""
    try:
        if _plain(_SAID[fields["type"]](fields))[1:] not in part:
            return False
        more, name = fields["additional_kwargs"], fields["name"]
        return (not more or _plain(more) in part) and (name is None or _plain(name) in part)
    except (KeyError, TypeError, ValueError, OverflowError):
        return False


def without_headers(message: Any) -> Any:
    """Return a message without the headers of the response that brought it."""
    if not message.response_metadata.get("headers"):
        return message
    return message.model_copy(update={"response_metadata": message.response_metadata | {"headers": {}}})
