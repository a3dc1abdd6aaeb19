"""Credentials in settings: the `config` and `context` of an assistant, a run, a thread or a cron."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from redraft._secrets import is_credential, scrubbed
from redraft.constants import CONF

Settings = Mapping[str, Any]


def _configurable(settings: Settings) -> Mapping[str, Any]:
    return (settings.get("config") or {}).get(CONF) or {}


def has_configured(settings: Settings) -> bool:
    """Say whether `without_configured` would take anything out."""
    return without_configured(settings) != settings


def without_configured(settings: Settings) -> dict[str, Any]:
    """Return the settings without the credentials in their config and their headers."""
    rest = {name: value for name, value in settings.items() if name != "secret_headers"}
    if rest.get("config"):
        rest["config"] = {name: scrubbed(part) for name, part in rest["config"].items()}
    return rest


def without_any(settings: Settings) -> dict[str, Any]:
    """Return the settings without the credentials in their config, their headers and their context."""
    rest = without_configured(settings)
    if rest.get("context"):
        rest["context"] = scrubbed(rest["context"])
    return rest


def completed(settings: Settings, assistant: Settings) -> dict[str, Any]:
    """Return a thread's settings with the credentials of its assistant that it has forgotten."""
    given, own = dict(_configurable(settings)), _configurable(assistant)
    for name, value in own.items():
        is_forgotten = name not in given and name not in (settings.get("context") or {})
        if (is_forgotten and is_credential(name)) or (name in given and given[name] == _inner(value)):
            given[name] = value
    return {**settings, "config": {**(settings.get("config") or {}), CONF: given}}


def _inner(value: Any) -> Any:
    return scrubbed(value, is_nested=True)


def replaced(old: Settings, changes: Settings) -> dict[str, Any]:
    """Return the settings with the keys of `changes` replaced. A credential stays unless it is named.

    A client that reads settings and writes them back has never seen the credentials. Null removes one.
    """
    new = {**old, **changes}
    if isinstance(changes.get("context"), dict):
        new["context"] = _keeping(old.get("context") or {}, changes["context"])
    config = changes.get("config")
    if isinstance(config, Mapping) and isinstance(given := config.get(CONF) or {}, dict):
        values = _keeping(_configurable(old), given)
        new["config"] = {**config, CONF: values} if values or given else config
    return new


def _keeping(old: Any, given: Any, *, is_nested: bool = False) -> Any:
    """An item of a list keeps its credentials only while the rest of it stays the same."""
    if isinstance(old, list) and isinstance(given, list):
        return [next((one for one in old if _inner(one) == item), item) for item in given]
    if not isinstance(old, dict) or not isinstance(given, dict):
        return old if isinstance(old, str) and _inner(old) == given else given
    shown = scrubbed(old, is_nested=is_nested)
    merged = {name: value for name, value in old.items() if name not in shown}
    merged |= {name: _keeping(old.get(name), value, is_nested=True) for name, value in given.items()}
    kept = scrubbed(merged, is_nested=is_nested)
    return {name: value for name, value in merged.items() if value is not None or name in kept}
