"""Whether two values, or the circumstances of two runs, are the same."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from redraft.calls import keys
from redraft.calls.keys import is_model
from redraft.channels.base import MISSING
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.packing import canonical, pack
from redraft.errors import UnstorableValueError


def form(value: Any) -> Any:
    """Return something hashable that is equal only for values of the same types, contents and order."""
    if type(value) in (int, bool, float):
        return encode(value)
    try:
        return None if value is MISSING else canonical(pack(value).packed)
    except UnstorableValueError:
        return object()


def same(one: Any, other: Any) -> bool:
    return bool(form(one) == form(other))


def digest(context: Any, settings: Mapping[str, Any]) -> bytes:
    """Return a short digest of a run's context and settings."""
    return blake2b(repr((_digestible(context), _digestible(settings))).encode(), digest_size=4).digest()


def _holds_model(value: Any) -> bool:
    """Say whether a value is a chat model, or a Runnable that wraps one."""
    inner = getattr(value, "__dict__", {}) if hasattr(type(value), "invoke") else {}
    return is_model(value) or any(
        _holds_model(inner.get(name)) for name in ("bound", "runnable", "first") if name in inner
    )


def _digestible(value: Any, depth: int = 0) -> Any:
    """A client or a connection counts by its class and its plain attributes, such as a model's name."""
    if is_model(value):
        return keys.digest(value)
    if isinstance(value, Mapping) and depth < 4:
        return sorted((str(key), _digestible(item, depth + 1)) for key, item in value.items())
    try:
        return encode(value)
    except UnstorableValueError:
        if isinstance(value, list | tuple) and depth < 4:
            return [_digestible(item, depth + 1) for item in value]
    parts = getattr(value, "__dict__", {})
    if dataclasses.is_dataclass(value):
        parts = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    elif depth:
        parts = {
            name: part
            for name, part in parts.items()
            if (isinstance(part, str) or _holds_model(part) or (name == "kwargs" and _holds_model(value)))
            and not name.startswith("_")
        }
    return (
        type(value).__qualname__,
        getattr(value, "__qualname__", None),
        _digestible(parts, depth + 1) if depth < 4 else None,
    )
