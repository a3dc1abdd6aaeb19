"""The part of `langgraph.json` that every command reads: its variables, folders, graphs and store."""

from __future__ import annotations

import io
import json
import os
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Final, NamedTuple

from redraft._hints import nearest
from redraft.compat.factories import Factory, entered
from redraft.compat.loading import GraphLoadError, load_object, source_of
from redraft.pregel import Pregel
from redraft.review.policy import Editable, declared_policy

_GUARDS: Final = ("auth", "editable", "encryption")
"""A misspelling of one of these would leave the server open."""


class ConfigError(GraphLoadError):
    """The config cannot be read, or asks for something that would be unsafe to ignore."""


class Section:
    """A JSON object whose keys are taken one by one, so that those left over can be reported."""

    def __init__(self, given: Any, name: str, warnings: list[str]) -> None:
        if not isinstance(given, dict):
            raise ConfigError(f"{name or 'The config'} must be a JSON object.")
        self.left, self.warnings = dict(given), warnings
        self.prefix = f"{name}." if name else ""

    def take(self, key: str, kind: Any, default: Any = None) -> Any:
        """Return a key's value, which must be of this kind."""
        value = self.left.pop(key, None)
        if value is not None and not isinstance(value, kind):
            expected = getattr(kind, "__name__", kind)
            raise ConfigError(f"{self.prefix}{key} must be a {expected}, not a {type(value).__name__}.")
        return default if value is None else value

    def names(self, key: str, default: Any = None) -> Any:
        """Return a key's list of strings."""
        value = self.take(key, list, default)
        if not all(isinstance(item, str) for item in value or ()):
            raise ConfigError(f"{self.prefix}{key} must be a list of strings.")
        return value

    def section(self, key: str) -> Section:
        """Return a key's object, which may be missing."""
        return Section(self.take(key, dict, {}), self.prefix + key, self.warnings)

    def close(self, *harmless: str, strict: bool = False) -> None:
        """Warn of the keys that are left. Refuse those that look like a guard or, if `strict`, any."""
        for key in (key for key, value in self.left.items() if value is not None):
            name = self.prefix + key
            if get_close_matches(key.lower(), _GUARDS, 1, 0.74) or (strict and key not in harmless):
                raise ConfigError(
                    f"{name} is not a known key, and ignoring it could leave access open. "
                    "Check its spelling and its place, or remove it."
                )
            self.warnings.append(f"The config key {name} is not supported, and is ignored.")


@contextmanager
def reading(path: Path, warnings: list[str]) -> Iterator[Section]:
    """Give a config file's object. A `ConfigError` in the block gets the file's name."""
    try:
        given = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise ConfigError(f"There is no {path}. Name a config file, or a graph as file.py:graph.") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}") from None
    try:
        yield Section(given, "", warnings)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def load_listed(path: Path, name: str) -> Pregel | Factory:
    """Return one of a config file's graphs, once the file's variables are set. No other is imported."""
    with reading(path, []) as top:
        graphs = top.section("graphs")
        if name not in graphs.left:
            raise ConfigError(f"There is no graph {name!r}. {nearest(name, graphs.left)}")
        Environment(top).enter(path.parent)
        return read_graph(graphs, name, path.parent)[0]


def enter_project(path: Path) -> None:
    """Set a config file's variables, as loading one of its graphs does."""
    with reading(path, []) as top:
        Environment(top).enter(path.parent)


def load_store(path: Path) -> ProjectStore:
    """Return what a config file says of its store. The file's variables must have been set."""
    with reading(path, []) as top:
        return read_store(top.section("store"), path.parent)


class ProjectStore(NamedTuple):
    """The key `store`."""

    own: Any = None
    """What `store.path` names."""
    options: Mapping[str, Any] = {}
    """Without that: the `index` and `ttl` of the database's store."""


def read_store(store: Section, folder: Path) -> ProjectStore:
    """Import the project's own store, or else any function that embeds for it."""
    path = store.take("path", str)
    options = {} if path else {key: value for key in ("index", "ttl") if (value := store.take(key, dict))}
    store.close()
    embed = options.get("index", {}).get("embed")
    if isinstance(embed, str) and ".py:" in embed:
        options["index"]["embed"] = load_object(embed, folder)
    return ProjectStore(load_object(path, folder) if path else None, options)


@asynccontextmanager
async def opened_as(kind: type, source: Any, key: str) -> AsyncIterator[Any]:
    """Give the saver or store that a key names, or that a function there returns or yields."""
    made = source() if callable(source) else source
    async with entered(made, lambda value: isinstance(value, kind)) as found:
        if not isinstance(found, kind):
            raise ConfigError(f"{key} gives a {type(found).__name__}, not a {kind.__name__}.")
        yield found


class Environment:
    """The keys `env` and `dependencies`."""

    def __init__(self, top: Section) -> None:
        self._env, self._warnings = top.take("env", str | dict | list, {}), top.warnings
        self._dependencies = top.take("dependencies", list, [])

    def files(self, folder: Path) -> list[Path]:
        """Return the env file, if there is one, and the local folders among the dependencies."""
        named = [*self._dependencies, *([self._env] if isinstance(self._env, str) else [])]
        return [path.resolve() for name in named if (path := folder / str(name)).exists()]

    def enter(self, folder: Path) -> None:
        """Set the variables, and put the local folders on the import path."""
        os.environ.update({k: str(v) for k, v in self._variables(folder).items() if v is not None})
        for dependency in self._dependencies:
            if (local := folder / str(dependency)).is_dir():
                sys.path[:0] = [str(path.resolve()) for path in (local, local / "src") if path.is_dir()]

    def _variables(self, folder: Path) -> dict[str, Any]:
        env = self._env
        if isinstance(env, list):  # The names of variables that the environment is to have.
            for name in (name for name in map(str, env) if name not in os.environ):
                self._warnings.append(f"The variable {name} is listed under env, but is not set.")
            return {}
        if isinstance(env, dict):
            return env
        if not (folder / env).is_file():
            self._warnings.append(f"The env file {env} does not exist, so no variable is read from it.")
            return {}
        from dotenv import dotenv_values

        raw = (folder / env).read_bytes()
        try:
            return dotenv_values(stream=io.StringIO(raw.decode(json.detect_encoding(raw)), newline=None))
        except UnicodeDecodeError:
            raise ConfigError(f"The env file {env} is not UTF-8 text. Save it as that.") from None


def read_graph(graphs: Section, name: str, folder: Path) -> tuple[Pregel | Factory, str | None]:
    """Import one of the `graphs`. Return it with what its entry declares for it, and its description."""
    given = graphs.left[name]
    entry = Section({"path": given} if isinstance(given, str) else given, f"graphs.{name}", graphs.warnings)
    path, description = entry.take("path", str, ""), entry.take("description", str)
    editable = entry.take("editable", list | dict)
    effects = {key: entry.names(key, ()) for key in ("read_only", "ask")}
    entry.close()
    source = source_of(path, folder)
    if isinstance(editable, dict):
        rules = Section(editable, f"{entry.prefix}editable", graphs.warnings)
        editable = {key: _read_rule(rules.section(key), folder) for key in editable}

    def declare(graph: Pregel) -> Pregel:
        if editable is not None and graph.editable is not None:
            raise ConfigError(f"{entry.prefix}editable is declared in the graph's code too. Keep one.")
        try:
            if editable is not None:
                graph = graph.copy({"editable": declared_policy(editable, graph.plan)})
            return graph.with_effects(**effects)
        except (ValueError, TypeError) as error:
            raise ConfigError(f"graphs.{name}: {error}") from None

    if isinstance(source, Pregel):
        return declare(source), description
    source.declare = declare
    return source, description


def _read_rule(rule: Section, folder: Path) -> Editable:
    roles, check = rule.take("roles", list | str), rule.take("check", str)
    rule.close(strict=True)
    return Editable(roles, check and load_object(check, folder))
