"""Credentials in settings: the `config` and `context` of an assistant, a run, a thread or a cron."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from redraft._secrets import is_credential, without_credentials
from redraft.constants import CONF

Settings = Mapping[str, Any]


def _configurable(settings: Settings) -> Mapping[str, Any]:
    return (settings.get("config") or {}).get(CONF) or {}


def _only_credentials(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if is_credential(name)}


def configured(settings: Settings) -> dict[str, Any]:
    """Return the credentials in the settings' `configurable`."""
    return _only_credentials(_configurable(settings))


def has_configured(settings: Settings) -> bool:
    """Say whether `without_configured` would take anything out."""
    return bool(configured(settings) or settings.get("secret_headers"))


def without_configured(settings: Settings) -> dict[str, Any]:
    """Return the settings without the credentials in their `configurable` and their headers."""
    rest = {name: value for name, value in settings.items() if name != "secret_headers"}
    if configured(settings):
        rest["config"] = {**settings["config"], CONF: without_credentials(_configurable(settings))}
    return rest


def hidden(value: Any) -> Any:
    """Return JSON without the keys that name a credential, at any depth."""
    if isinstance(value, Mapping):
        return {name: hidden(item) for name, item in value.items() if not is_credential(name)}
    return [hidden(item) for item in value] if isinstance(value, list) else value


def without_any(settings: Settings) -> dict[str, Any]:
    """Return the settings without the credentials in their `configurable` and their `context`."""
    rest = without_configured(settings)
    if rest.get("context"):
        rest["context"] = without_credentials(rest["context"])
    return rest


def replaced(old: Settings, changes: Settings) -> dict[str, Any]:
    """Return the settings with the keys of `changes` replaced. A credential stays unless it is named.

    A client that reads settings and writes them back has never seen the credentials. Null removes one.
    """
    new = {**old, **changes}
    if isinstance(changes.get("context"), Mapping):
        new["context"] = _keeping(old.get("context") or {}, changes["context"])
    config = changes.get("config")
    if isinstance(config, Mapping) and isinstance(given := config.get(CONF) or {}, Mapping):
        values = _keeping(_configurable(old), given)
        new["config"] = {**config, CONF: values} if values or given else config
    return new


def _keeping(old: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**_only_credentials(old), **given}
    return {name: value for name, value in merged.items() if value is not None or not is_credential(name)}
