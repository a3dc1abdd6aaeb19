"""What a server serves, as `langgraph.json` describes it."""

from __future__ import annotations

import io
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from redraft.compat.factories import Factory
from redraft.compat.loading import load_object, load_source
from redraft.pregel import Pregel
from redraft.review.policy import Editable, declared_policy
from redraft.server.bodies import Ttl
from redraft.server.headers import HeaderRule
from redraft.server.refusals import Refusal, validated
from redraft.server.webhooks import EVENTS, Webhook

GROUPS = ("assistants", "threads", "runs", "store", "meta", "inbox")
_BUILD_ONLY = (
    *("$schema", "python_version", "node_version", "api_version", "base_image", "image_distro", "source"),
    *("pip_config_file", "pip_installer", "dockerfile_lines", "keep_pkg_tools"),
)
_CORS = {
    **dict.fromkeys(("allow_origins", "allow_methods", "allow_headers", "expose_headers"), list),
    **{"allow_origin_regex": str, "allow_credentials": bool, "max_age": int},
}
_UNSAFE_TO_IGNORE = {
    "encryption": "stored data would not be encrypted. Encrypt the disk or the database",
    "http.app": "its middleware would not guard any route. Mount redraft.server.create_app() in that app",
    "checkpointer.path": "threads would not be stored where and how it stores them. Use --db",
    "store.path": "items would not be stored where and how it stores them. Use --db",
}
_GUARDS = ("auth", "editable", "encryption")
"""A misspelling of one of these would leave the server open."""


class ConfigError(Exception):
    """The config cannot be read, or asks for something that would be unsafe to ignore."""


@dataclass(frozen=True)
class Limits:
    body_bytes: int = 10 << 20
    nesting: int = 64
    page_size: int = 1000
    queued_runs: int = 10_000
    """Unfinished runs in all."""
    queued_runs_per_thread: int = 100
    scanned_threads: int = 5000
    """How many states one search by `values` may open."""
    crons: int = 1000
    lease_seconds: int = 10
    """How long a process on PostgreSQL may be silent before others take over its runs."""


@dataclass
class Config:
    graphs: Mapping[str, Pregel | Factory | Callable[..., Any]]
    """By name: a graph, or a function that builds one for each use."""
    descriptions: Mapping[str, str] = field(default_factory=dict)
    auth: Any = None
    """A `langgraph_sdk.Auth`."""
    cors: Mapping[str, Any] = field(default_factory=dict)
    mount_prefix: str = ""
    disabled: frozenset[str] = frozenset()
    """Groups of routes that are left out."""
    store: Mapping[str, Any] = field(default_factory=dict)
    """The store's `index` and `ttl`."""
    limits: Limits = Limits()
    webhooks: Sequence[Webhook] = ()
    warnings: list[str] = field(default_factory=list)
    headers: HeaderRule = field(default_factory=HeaderRule)
    """Which of a request's headers reach the run's `configurable`."""
    thread_ttl: Ttl | None = None
    """For new threads that are given none."""
    expiry_seconds: float = 2
    """How often the server looks for threads whose time is up."""
    editable: dict[str, Any] = field(default_factory=dict)
    """By name: the field policy for what a factory builds."""


class _Section:
    """A JSON object whose keys are taken one by one, so that those left over can be reported."""

    def __init__(self, given: Any, name: str, warnings: list[str]) -> None:
        if not isinstance(given, dict):
            raise ConfigError(f"{name or 'The config'} must be a JSON object.")
        self.left, self.warnings = dict(given), warnings
        self.prefix = f"{name}." if name else ""

    def take(self, key: str, kind: Any, default: Any = None) -> Any:
        value = self.left.pop(key, None)
        if value is not None and not isinstance(value, kind):
            expected = getattr(kind, "__name__", kind)
            raise ConfigError(f"{self.prefix}{key} must be a {expected}, not a {type(value).__name__}.")
        return default if value is None else value

    def names(self, key: str, default: Any = None) -> Any:
        value = self.take(key, list, default)
        if not all(isinstance(item, str) for item in value or ()):
            raise ConfigError(f"{self.prefix}{key} must be a list of strings.")
        return value

    def section(self, key: str) -> _Section:
        return _Section(self.take(key, dict, {}), self.prefix + key, self.warnings)

    def close(self, *harmless: str, strict: bool = False) -> None:
        for key in (key for key, value in self.left.items() if value is not None):
            name = self.prefix + key
            if name in _UNSAFE_TO_IGNORE:
                raise ConfigError(f"{name} is not supported, and {_UNSAFE_TO_IGNORE[name]}, and remove it.")
            if get_close_matches(key.lower(), _GUARDS, 1, 0.74) or (strict and key not in harmless):
                raise ConfigError(
                    f"{name} is not a known key, and ignoring it could leave access open. "
                    "Check its spelling and its place, or remove it."
                )
            self.warnings.append(f"The config key {name} is not supported, and is ignored.")


def load_config(target: str | os.PathLike[str] = "langgraph.json") -> Config:
    """Read a config file and import what it names. `file.py:graph` stands for a config of that graph."""
    path, text = Path(target), os.fspath(target)
    if path.is_dir():
        path /= "langgraph.json"
    elif not path.exists() and ":" in text and path.suffix.lower() != ".json":
        return Config({text.rpartition(":")[2]: load_source(text)})
    if path.suffix.lower() == ".py":
        raise ConfigError(f"Name the graph in {path} too, as in {path}:graph.")
    try:
        return _parse(json.loads(path.read_bytes()), path.resolve().parent)
    except FileNotFoundError:
        raise ConfigError(f"There is no {path}. Name a config file, or a graph as file.py:graph.") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _parse(given: Any, folder: Path) -> Config:
    config = Config({})
    top = _Section(given, "", config.warnings)
    for key in _BUILD_ONLY:
        top.left.pop(key, None)
    graphs, auth, store = top.section("graphs"), top.section("auth"), top.section("store")
    env, dependencies = top.take("env", str | dict, {}), top.take("dependencies", list, [])
    _read_http(top.section("http"), config)
    config.limits = _read_limits(top.section("limits"))
    webhooks = top.section("webhooks")
    checkpointer = top.section("checkpointer")
    _read_ttl(checkpointer.section("ttl"), config)
    checkpointer.close()
    top.close()
    if not graphs.left:
        raise ConfigError('There is no graph. Add "graphs": {"name": "./file.py:graph"}.')
    os.environ.update(_read_env(env, folder, config.warnings))
    config.webhooks = _read_webhooks(webhooks)
    for dependency in dependencies:
        if (local := folder / str(dependency)).is_dir():
            sys.path[:0] = [str(path.resolve()) for path in (local, local / "src") if path.is_dir()]
    _read_graphs(graphs, folder, config)
    config.auth, config.store = _read_auth(auth, folder), _read_store(store, folder)
    return config


def _read_env(env: Any, folder: Path, warnings: list[str]) -> dict[str, str]:
    if isinstance(env, str):
        if not (folder / env).is_file():
            warnings.append(f"The env file {env} does not exist, so no variable is read from it.")
            return {}
        raw = (folder / env).read_bytes()
        try:
            env = dotenv_values(stream=io.StringIO(raw.decode(json.detect_encoding(raw)), newline=None))
        except UnicodeDecodeError:
            raise ConfigError(f"The env file {env} is not UTF-8 text. Save it as that.") from None
    return {name: str(value) for name, value in env.items() if value is not None}


def _read_http(http: _Section, config: Config) -> None:
    cors = http.section("cors")
    config.cors = {key: value for key, kind in _CORS.items() if (value := cors.take(key, kind)) is not None}
    cors.close()
    config.mount_prefix = f"/{http.take('mount_prefix', str, '').strip('/')}".rstrip("/")
    config.disabled = frozenset(group for group in GROUPS if http.take(f"disable_{group}", bool))
    config.headers = _read_headers(http.section("configurable_headers"))
    http.close()


def _read_headers(rule: _Section) -> HeaderRule:
    """LangGraph's manual has spelt both keys with and without the `s`."""
    includes, excludes = (rule.names(f"{key}s", rule.names(key)) for key in ("include", "exclude"))
    rule.close(strict=True)
    return HeaderRule(includes, excludes or ())


def _read_ttl(ttl: _Section, config: Config) -> None:
    minutes, strategy = ttl.take("default_ttl", int | float), ttl.take("strategy", str)
    interval = ttl.take("sweep_interval_minutes", int | float)
    ttl.close()
    if interval is not None:
        if not interval > 0:
            raise ConfigError("checkpointer.ttl.sweep_interval_minutes must be above 0.")
        config.expiry_seconds = 60 * interval
    try:
        given = None if minutes is None else {"ttl": minutes, "strategy": strategy}
        config.thread_ttl = validated(Ttl | None, given, "value")
    except Refusal as refusal:
        raise ConfigError(f"checkpointer.ttl: {refusal.message}") from None


def _read_limits(limits: _Section) -> Limits:
    chosen = {limit.name: limits.take(limit.name, int, limit.default) for limit in fields(Limits)}
    limits.close(strict=True)
    for name in (name for name, value in chosen.items() if value < 1):
        raise ConfigError(f"limits.{name} must be at least 1.")
    return Limits(**chosen)


def _read_webhooks(webhooks: _Section) -> list[Webhook]:
    found: list[Webhook] = []
    for number, given in enumerate(webhooks.take("endpoints", list, [])):
        entry = _Section(given, name := f"webhooks.endpoints[{number}]", webhooks.warnings)
        url, variable = entry.take("url", str, "").strip(), entry.take("secret_env", str, "")
        events = entry.take("events", list, EVENTS)
        entry.close(strict=True)
        if variable not in os.environ:
            raise ConfigError(f"{name}.secret_env must name a variable that is set to the signing secret.")
        if any(webhook.url == url for webhook in found):
            raise ConfigError(f"{name} repeats an earlier url. Keep one.")
        try:
            found.append(Webhook(url, os.environ[variable], events))
        except ValueError as error:
            raise ConfigError(f"{name}: {error}.") from None
    webhooks.close()
    return found


def _read_graphs(graphs: _Section, folder: Path, config: Config) -> None:
    loaded, descriptions = {}, {}
    for name, given in graphs.left.items():
        entry = _Section(
            {"path": given} if isinstance(given, str) else given, f"graphs.{name}", config.warnings
        )
        descriptions[name], editable = entry.take("description", str), entry.take("editable", list | dict)
        path = entry.take("path", str, "")
        entry.close()
        loaded[name] = graph = load_source(path, folder)
        if isinstance(editable, dict):
            rules = _Section(editable, f"{entry.prefix}editable", config.warnings)
            editable = {key: _read_rule(rules.section(key), folder) for key in editable}
        if isinstance(graph, Factory):
            config.editable[name] = editable
            continue
        if graph.checkpointer not in (None, False, True) or graph.store is not None:
            config.warnings.append(
                f"The graph {name} is served with the server's saver and store, not its own."
            )
        loaded[name] = with_policy(graph, editable, name)
    config.graphs, config.descriptions = loaded, descriptions


def with_policy(graph: Pregel, editable: Any, name: str) -> Pregel:
    """Return a graph with the field policy that the config declares for it, if any."""
    if editable is None:
        return graph
    if graph.editable is not None:
        raise ConfigError(f"graphs.{name}.editable is declared in the graph's code too. Keep one.")
    try:
        return graph.copy({"editable": declared_policy(editable, graph.plan)})
    except (ValueError, TypeError) as error:
        raise ConfigError(f"graphs.{name}: {error}") from None


def _read_rule(rule: _Section, folder: Path) -> Editable:
    roles, check = rule.take("roles", list | str), rule.take("check", str)
    rule.close(strict=True)
    return Editable(roles, check and load_object(check, folder))


def _read_auth(auth: _Section, folder: Path) -> Any:
    if not auth.left:
        return None
    path = auth.take("path", str)
    auth.close("openapi", "cache", "disable_studio_auth", strict=True)
    if path is None:
        raise ConfigError('auth needs a "path", such as "./auth.py:auth".')
    found = load_object(path, folder)
    if getattr(found, "_authenticate_handler", None) is None:
        raise ConfigError(f"{path} is not a langgraph_sdk.Auth with an @auth.authenticate handler.")
    return found


def _read_store(store: _Section, folder: Path) -> dict[str, Any]:
    options = {key: value for key in ("index", "ttl") if (value := store.take(key, dict))}
    store.close()
    embed = options.get("index", {}).get("embed")
    if isinstance(embed, str) and ".py:" in embed:
        options["index"]["embed"] = load_object(embed, folder)
    return options
