"""The other names under which a pydantic model takes its fields. The state knows each by its own name."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import Any

from redraft.channels.base import MISSING

Path = tuple[Any, ...]
"""A key of a dict, and then the keys and positions that lead to a value inside it."""


def paths_of(schema: Any) -> dict[str, list[Path]]:
    """Return where a model looks for each field that has an alias, the preferred place first."""
    paths = {}
    for name, field in getattr(schema, "__pydantic_fields__", {}).items():
        if (alias := field.validation_alias) is not None:
            choices = getattr(alias, "choices", [alias])
            paths[name] = [(choice,) if isinstance(choice, str) else tuple(choice.path) for choice in choices]
    return paths


def required_paths(schema: Any) -> dict[str, Path]:
    """Return the place of each field that a model would not find under its name."""
    config = getattr(schema, "model_config", None) or getattr(schema, "__pydantic_config__", {})
    if config.get("validate_by_name") or config.get("populate_by_name"):
        return {}
    return {name: paths[0] for name, paths in paths_of(schema).items() if (name,) not in paths}


def by_alias(state: Mapping[str, Any], paths: Mapping[str, Path]) -> dict[str, Any]:
    """Return a state with each of these fields in its place."""
    placed = {name: value for name, value in state.items() if name not in paths}
    for name in paths.keys() & state.keys():
        *outer, key = paths[name]
        container = placed
        for step in outer:
            container = container.setdefault(step, {})
        container[key] = state[name]
    return placed


class Aliases:
    """Reads an update that uses the aliases of a graph's schemas. A key that names a field is that field."""

    def __init__(self, schemas: Iterable[Any], fields: Container[str]) -> None:
        self._paths = [
            (name, path)
            for schema in schemas
            for name, paths in paths_of(schema).items()
            for path in paths
            if path[0] not in fields
        ]
        self._keys = {path[0] for _, path in self._paths}

    def by_name(self, update: dict[str, Any]) -> dict[str, Any]:
        """Return the update under the fields' names. As in pydantic, an alias comes before the name."""
        if self._keys.isdisjoint(update):
            return update
        renamed = {key: value for key, value in update.items() if key not in self._keys}
        for name, path in reversed(self._paths):
            if (value := _follow(update, path)) is not MISSING:
                renamed[name] = value
        return renamed


def _follow(value: Any, path: Path) -> Any:
    for step in path:
        if isinstance(value, str):
            return MISSING
        try:
            value = value[step]
        except (LookupError, TypeError):
            return MISSING
    return value


def by_field(schema: Any, location: Path) -> Path:
    """Return the location of a validation error with the field's name in place of its alias."""
    for name, paths in paths_of(schema).items():
        for path in paths:
            if location[: len(path)] == path:
                return (name, *location[len(path) :])
    return location
