"""Keeping credentials out of the records of calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any, Final
from urllib.parse import parse_qsl, quote_plus, urlsplit

from redraft._secrets import is_credential
from redraft.calls.keys import is_model, is_secret

HIDDEN: Final = "[hidden]"
_SHORTEST_SECRET: Final = 8
"""Replacing a shorter text would hit ordinary words."""
_SCALARS: Final = frozenset((str, int, float, bool, bytes, type(None)))


def without_credentials(value: Any, name: Any = "") -> Any:
    """Return a value with its credentials hidden, or the value itself if it has none.

    An object that holds one becomes a dict of its fields, and a model the name of its class.
    """
    if (name and isinstance(name, str) and is_credential(name)) or is_secret(value):
        return HIDDEN
    if type(value) in _SCALARS:
        return value
    if is_model(value):
        return f"[{type(value).__name__}]"
    if isinstance(value, list | tuple | set | frozenset):
        items = [without_credentials(item) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    given = _fields_of(value)
    shown = {key: without_credentials(item, key) for key, item in given.items()}
    return value if all(shown[key] is item for key, item in given.items()) else shown


def _fields_of(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type):
        return {}
    if is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    if hasattr(type(value), "pretty_repr"):  # A message, whose usage is counted in "tokens".
        return {}
    return {**getattr(value, "__dict__", {}), **(getattr(value, "__pydantic_extra__", None) or {})}


def hide_credentials_in(error: BaseException) -> None:
    """Take the credentials of a failed HTTP request out of its error, which may quote them.

    The error itself is changed, since its text goes on to the task's record, and often to the state.
    """
    if secrets := credentials_of(error):
        error.args = replaced(error.args, secrets)
        vars(error).update(replaced(vars(error), secrets))


def credentials_of(error: BaseException) -> list[str]:
    """Return the credentials in the headers and the address of the request that an error holds."""
    found: list[str] = []
    with suppress(AttributeError, RuntimeError, TypeError, ValueError):
        found.extend(_credentials_in(error.request))  # type: ignore[attr-defined]
    return [secret for secret in found if len(secret) >= _SHORTEST_SECRET]


def _credentials_in(request: Any) -> Iterator[str]:
    for name, value in request.headers.items():
        if is_credential(name):
            yield str(value).rpartition(" ")[2]
    address = urlsplit(str(request.url))
    yield address.password or ""
    for name, value in parse_qsl(address.query):
        if is_credential(name):
            yield from (value, quote_plus(value))


def replaced(value: Any, secrets: list[str]) -> Any:
    """Return plain data with these texts hidden."""
    if type(value) is str:
        for secret in secrets:
            value = value.replace(secret, HIDDEN)
        return value
    if type(value) is dict:
        return {name: replaced(item, secrets) for name, item in value.items()}
    return type(value)(replaced(item, secrets) for item in value) if type(value) in (list, tuple) else value
