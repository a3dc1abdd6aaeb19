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


def hide_credentials_in(error: BaseException, model: Any = None) -> None:
    """Take the credentials of a model, and of a failed HTTP request, out of an error that may quote them.

    The error itself is changed, since its text goes on to the task's record, and often to the state.
    """
    found = [value.get_secret_value() for value in _fields_of(model).values() if is_secret(value)]
    with suppress(AttributeError, RuntimeError, TypeError, ValueError):
        found.extend(_credentials_in(error.request))  # type: ignore[attr-defined]
    secrets = [secret for secret in found if isinstance(secret, str) and len(secret) >= _SHORTEST_SECRET]
    if not secrets:
        return
    error.args = _replaced(error.args, secrets)
    vars(error).update(_replaced(vars(error), secrets))
    response = getattr(vars(error).get("response"), "__dict__", {})
    for name in {"_content", "_text"}.intersection(response):  # Where httpx and requests keep the body.
        response[name] = _replaced(response[name], secrets)


def _credentials_in(request: Any) -> Iterator[str]:
    for name, value in request.headers.items():
        if is_credential(name):
            yield str(value).rpartition(" ")[2]
    address = urlsplit(str(request.url))
    yield address.password or ""
    for name, value in parse_qsl(address.query):
        if is_credential(name):
            yield from (value, quote_plus(value))


def _replaced(value: Any, secrets: list[str]) -> Any:
    """Return plain data with these texts hidden."""
    if type(value) is str:
        for secret in secrets:
            value = value.replace(secret, HIDDEN)
        return value
    if type(value) is bytes:
        return _replaced(value.decode("latin-1"), secrets).encode("latin-1")
    if type(value) is dict:
        return {name: _replaced(item, secrets) for name, item in value.items()}
    return type(value)(_replaced(item, secrets) for item in value) if type(value) in (list, tuple) else value
