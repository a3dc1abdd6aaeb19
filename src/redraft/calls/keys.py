"""When two calls are the same: digests of arguments, of a model's settings and of its messages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Final

from msgspec.msgpack import Encoder

from redraft.checkpoint.codec import decode, encode
from redraft.errors import UnstorableValueError

_NOT_SENT: Final = re.compile(
    r"(^|_)(clients?|client_args|callbacks|callback_manager|headers|timeout|proxy|socket_options|retries)$"
    r"|(^|_)(api_?key|credentials?|secret|secret_key|password|auth|(auth|access|api|ad|session)_token)($|_)"
    r"|^(name|cache|verbose|tags|metadata|default_metadata|rate_limiter|profile|custom_get_token_ids)$"
    r"|(^|_)organization$"
    r"|^(stream|streaming|stream_usage|stream_options|disable_streaming|require_finish_signal)$"
)
"""The fields of a model that do not change what it is asked."""
_NOT_ASKED: Final = re.compile(
    r"(^|_)(headers|timeout|api_?key)$|^(ls_.*|stream|stream_usage|stream_options)$"
)
"""The same among the arguments of a call."""
_UNKEYABLE: Final = (TypeError, ValueError, OverflowError, RecursionError, UnstorableValueError)


def digest(value: Any) -> bytes:
    """Return a digest of plain data, models and schemas, or nothing for what cannot be keyed."""
    try:
        return blake2b(_encode(value), digest_size=12).digest()
    except _UNKEYABLE:
        return b""


def arguments_key(arguments: Any) -> bytes:
    """Return the digest of a tool's or a task's arguments, in whatever order they were given."""
    try:
        return digest(_sorted(arguments))
    except _UNKEYABLE:
        return b""


def settings_of(model: Any) -> list[Any]:
    """Return a model's class, and those of its fields that may change its answer."""
    values, kind = vars(model), model.__class__
    fields = {name: value for name in _sent_fields(kind) if (value := values.get(name)) is not None}
    for name, value in (*fields.items(), *(getattr(model, "__pydantic_extra__", None) or {}).items()):
        if is_secret(value):
            fields.pop(name, None)
        else:
            fields[name] = call_settings(value) if name == "model_kwargs" else value
    return [kind.__qualname__, fields]


def call_settings(arguments: Mapping[str, Any]) -> list[Any]:
    """Return those of a call's keywords that may change the answer."""
    return [(name, arguments[name]) for name in sorted(arguments) if not _NOT_ASKED.search(name)]


@lru_cache(maxsize=256)
def _sent_fields(kind: Any) -> tuple[str, ...]:
    return tuple(name for name in kind.__pydantic_fields__ if not _NOT_SENT.search(name))


def is_model(value: Any) -> bool:
    return hasattr(type(value), "_generate_with_cache")


def is_secret(value: Any) -> bool:
    return hasattr(type(value), "get_secret_value")


def _stand_in(value: Any) -> Any:
    """Return plain data for an object. An iterator, a function or a client has none."""
    if isinstance(value, type):
        return _schema(value)
    if is_model(value):
        return settings_of(value)
    if is_secret(value):
        return value.get_secret_value()
    if hasattr(type(value), "pretty_repr") and hasattr(value, "content"):
        return _message_form(value)
    if hasattr(type(value), "tool_call_schema"):
        return value.name, value.description, value.args
    if hasattr(type(value), "__pydantic_fields__"):
        return type(value).__qualname__, vars(value), value.__pydantic_extra__
    return dict(value) if isinstance(value, Mapping) else encode(value)


@lru_cache(maxsize=256)
def _schema(kind: type) -> Any:
    from pydantic import PydanticUserError, TypeAdapter

    try:
        return kind.__qualname__, TypeAdapter(kind).json_schema()
    except PydanticUserError as error:
        raise TypeError(f"{kind.__qualname__} has no schema") from error


_encode: Final = Encoder(enc_hook=_stand_in).encode


def _sorted(value: Any) -> Any:
    if type(value) in (list, tuple):
        return [_sorted(item) for item in value]
    if type(value) in (set, frozenset):  # Another process lists it in another order.
        return sorted(_encode(_sorted(item)) for item in value)
    if type(value) is dict:
        return [{key: _sorted(value[key])} for key in sorted(value, key=str)] or {}
    return value


def _call_ids(message: Any) -> list[str]:
    calls = (*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ()))
    ids = (*(call.get("id") for call in calls), getattr(message, "tool_call_id", None))
    return [id for id in ids if id]


def _message_form(message: Any) -> list[Any]:
    """Return what a model is told of a message. Its tool-call ids become their places among its own."""
    ids = {id: place for place, id in enumerate(_call_ids(message))}
    role = message.type.lower().removesuffix("messagechunk")
    calls = [(call["name"], _sorted(call["args"])) for call in getattr(message, "tool_calls", ())]
    invalid = [(call["name"], call["args"]) for call in getattr(message, "invalid_tool_calls", ())]
    extra = {name: value for name, value in message.additional_kwargs.items() if value is not None}
    if calls:
        extra.pop("tool_calls", None)
    said = [role, getattr(message, "role", None), message.name, getattr(message, "status", None)]
    return [
        *said,
        calls,
        invalid,
        _renumbered([message.content, extra], ids) if ids else [message.content, extra],
    ]


def plain_form(part: bytes) -> Any:
    """Return what counts of an encoded message or argument."""
    value = decode(part)
    return (
        _message_form(value) if hasattr(type(value), "pretty_repr") and hasattr(value, "content") else value
    )


def _renumbered(value: Any, ids: Mapping[str, int]) -> Any:
    if type(value) is str:
        return ids.get(value, value)
    if type(value) is list:
        return [_renumbered(item, ids) for item in value]
    if type(value) is dict:
        return {ids.get(key, key): _renumbered(item, ids) for key, item in value.items()}
    return value


class MessageKeys:
    """Keys the requests of models, given as encoded messages. Each message is hashed once."""

    def __init__(self) -> None:
        self._known: dict[bytes, tuple[bytes, list[str]]] = {}

    def _of(self, part: bytes) -> tuple[bytes, list[str]]:
        if (known := self._known.get(part)) is None:
            message = decode(part)
            known = self._known[part] = digest(message) or part, _call_ids(message)
        return known

    def are_equal(self, one: Sequence[bytes], other: Sequence[bytes]) -> bool:
        """Say whether two requests are the same, once tool-call ids are numbered as they appear."""
        if len(one) != len(other):
            return False
        if one == other:
            return True
        pairs = zip(reversed(one), reversed(other), strict=True)
        if any(a != b and self._of(a)[0] != self._of(b)[0] for a, b in pairs):
            return False
        return self._numbers(one) == self._numbers(other)

    def hint(self, parts: Sequence[bytes]) -> int:
        """Return something that equal requests share, by which to look them up."""
        return hash(tuple(self._of(part)[0] for part in parts))

    def _numbers(self, parts: Iterable[bytes]) -> list[int]:
        numbers: dict[str, int] = {}
        return [numbers.setdefault(id, len(numbers)) for part in parts for id in self._of(part)[1]]
