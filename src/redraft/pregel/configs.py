"""Combining the configs that reach a graph: its own, the one around the call, and the caller's."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Final

from redraft._context import TASK_KEY
from redraft._secrets import scrubbed
from redraft.constants import CONF
from redraft.engine.model.notes import RESERVED, Notes, plain_values

DEFAULT_RECURSION_LIMIT: Final = int(os.environ.get("LANGGRAPH_DEFAULT_RECURSION_LIMIT", "10007"))
_KEYS: Final = frozenset(
    (CONF, "tags", "metadata", "callbacks", "run_name", "run_id", "max_concurrency", "recursion_limit")
)
_COORDINATES: Final = ("checkpoint_ns", "checkpoint_id", "checkpoint_map", TASK_KEY)
_NOT_CONTEXT: Final = RESERVED | {"run_id", "assistant_id", "graph_id"}


def merge(*configs: Mapping[str, Any] | None) -> dict[str, Any]:
    """Later configs win. Tags, metadata, callbacks and configurable values add up."""
    merged: dict[str, Any] = {CONF: {}}
    for config in configs:
        if config is None:
            continue
        if type(config) is not dict and not isinstance(config, Mapping):
            raise TypeError(
                f"Expected a config such as {{'configurable': {{'thread_id': '1'}}}}, but got {config!r}"
            )
        for key, value in config.items():
            if value is None:
                continue
            if key == CONF:
                merged[CONF] = {**merged[CONF], **value}
            elif key not in _KEYS:
                merged[CONF][key] = value
            elif key == "metadata":
                merged[key] = {**merged.get(key, {}), **value}
            elif key == "tags":
                merged[key] = list(dict.fromkeys((*merged.get(key, ()), *value)))
            elif key == "callbacks" and merged.get(key):
                from redraft.integrations.tracing import combine

                merged[key] = combine(merged[key], value)
            elif key != "recursion_limit" or value != DEFAULT_RECURSION_LIMIT:
                merged[key] = value
    return merged


def for_call(
    own: Mapping[str, Any] | None, ambient: Mapping[str, Any] | None, given: Mapping[str, Any] | None
) -> dict[str, Any]:
    if ambient is given:
        ambient = None
    if ambient is not None:
        # A config that was handed down already holds the callbacks around it, or ones nested in them.
        dropped = ("run_name", "run_id", "callbacks" if given and given.get("callbacks") else "")
        ambient = {key: value for key, value in ambient.items() if key not in dropped}
    return merge(ambient, own, given)


def detach(config: dict[str, Any], given: Mapping[str, Any]) -> None:
    """Remove what ties a config to the task that it came from, but for what the caller named."""
    configurable = config[CONF]
    for key in [*_COORDINATES, *(key for key in configurable if key.startswith("__pregel"))]:
        if key not in given or TASK_KEY in given:
            configurable.pop(key, None)
    config["metadata"] = {
        key: value for key, value in config.get("metadata", {}).items() if key not in RESERVED
    }


def notes_of(config: Mapping[str, Any]) -> Notes:
    """Return the notes that hold a config's plain values, which each checkpoint keeps for filtering."""
    metadata = plain_values(config)
    notes: Notes = {"metadata": metadata} if metadata else {}
    if labels := [key for key in metadata if key not in config[CONF]]:
        notes["labels"] = labels
    return notes


def as_stored(config: Mapping[str, Any], notes: Notes) -> dict[str, Any]:
    """Return a config whose plain values are those that `notes_of` kept of another. The rest stays."""
    stored = {key: value for key, value in notes.get("metadata", {}).items() if key not in _NOT_CONTEXT}
    replaced = plain_values(config).keys() - _NOT_CONTEXT
    labels = notes.get("labels", config.get("metadata", {}).keys() - config[CONF].keys())
    own = {key: value for key, value in config[CONF].items() if key not in replaced}
    metadata = {key: value for key, value in config.get("metadata", {}).items() if key not in replaced}
    for key, value in stored.items():
        (metadata if key in labels else own)[key] = value
    return {**config, CONF: own, "metadata": metadata}


def context_print(context: Any, config: Mapping[str, Any]) -> bytes:
    """Return a digest of the context and the settings that a node's output may depend on.

    Credentials are left out, since a new key is no reason to run a step again.
    """
    settings = {
        key: value
        for key, value in config[CONF].items()
        if key not in _NOT_CONTEXT and not key.startswith(("__", "langgraph_"))
    }
    settings = scrubbed(settings)
    if isinstance(context, dict) and context:
        context = scrubbed(dict(context)) or None
    if context is None and not settings:
        return b""
    from redraft.review.fingerprints import digest

    return digest(context, settings)
