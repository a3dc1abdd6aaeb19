"""What a server serves, as `langgraph.json` describes it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from starlette.applications import Starlette

from redraft.compat.factories import Factory
from redraft.compat.loading import PROJECT_FILE, load_object, load_source
from redraft.compat.project import ConfigError as ConfigError
from redraft.compat.project import Environment, Section, read_graph, read_store, reading
from redraft.pregel import Pregel
from redraft.server import loopback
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
    app: Starlette | None = None
    """The project's own routes, middleware and lifespan."""
    guards_app: bool = True
    """Whether its routes need a caller, as the server's do."""
    is_auth_first: bool = False
    """Whether a stranger is refused before its middleware runs."""
    own_saver: Any = None
    """The project's saver, or a function that returns or yields it."""
    own_store: Any = None
    """The same for its store."""

    @property
    def shares_loop(self) -> bool:
        """Whether requests and nodes use the same async clients, which work on only one event loop."""
        return any(part is not None for part in (self.app, self.own_saver, self.own_store))


def config_file(target: str | os.PathLike[str]) -> Path | None:
    """Return the config file that a target names, or None if it names a graph, as `file.py:graph` does."""
    path = Path(target)
    if path.is_dir():
        return path / PROJECT_FILE
    if not path.exists() and ":" in os.fspath(target) and path.suffix.lower() != ".json":
        return None
    if path.suffix.lower() == ".py":
        raise ConfigError(f"Name the graph in {path} too, as in {path}:graph.")
    return path


def load_config(target: str | os.PathLike[str] = PROJECT_FILE) -> Config:
    """Read a config file and import what it names. `file.py:graph` stands for a config of that graph."""
    loopback.install()
    if (path := config_file(target)) is None:
        return Config({os.fspath(target).rpartition(":")[2]: load_source(os.fspath(target))})
    config = Config({})
    with reading(path, config.warnings) as top:
        _read(top, path.resolve().parent, config)
    return config


def _read(top: Section, folder: Path, config: Config) -> None:
    for key in _BUILD_ONLY:
        top.left.pop(key, None)
    if top.left.pop("encryption", None) is not None:
        raise ConfigError(
            "encryption is not supported, and stored data would not be encrypted. "
            "Encrypt the disk or the database, and remove it."
        )
    graphs, auth, store = top.section("graphs"), top.section("auth"), top.section("store")
    http, checkpointer, webhooks = top.section("http"), top.section("checkpointer"), top.section("webhooks")
    environment, app, saver = Environment(top), http.take("app", str), checkpointer.take("path", str)
    _read_http(http, config)
    config.limits = _read_limits(top.section("limits"))
    _read_ttl(checkpointer.section("ttl"), config)
    checkpointer.close()
    top.close()
    if not graphs.left:
        raise ConfigError('There is no graph. Add "graphs": {"name": "./file.py:graph"}.')
    environment.enter(folder)
    config.webhooks = _read_webhooks(webhooks)
    _read_graphs(graphs, folder, config)
    config.auth, config.own_saver = _read_auth(auth, folder), saver and load_object(saver, folder)
    config.own_store, config.store = read_store(store, folder)
    config.app = load_object(app, folder) if app else None
    if app and not isinstance(config.app, Starlette):
        raise ConfigError(f"http.app must name a Starlette or FastAPI app, and {app} is not one.")


def _read_http(http: Section, config: Config) -> None:
    cors = http.section("cors")
    config.cors = {key: value for key, kind in _CORS.items() if (value := cors.take(key, kind)) is not None}
    cors.close()
    config.mount_prefix = f"/{http.take('mount_prefix', str, '').strip('/')}".rstrip("/")
    config.disabled = frozenset(group for group in GROUPS if http.take(f"disable_{group}", bool))
    config.headers = _read_headers(http.section("configurable_headers"))
    config.guards_app = http.take("enable_custom_route_auth", bool, True)
    order = http.take("middleware_order", str, "middleware_first")
    if order not in ("auth_first", "middleware_first"):
        raise ConfigError('http.middleware_order must be "auth_first" or "middleware_first".')
    config.is_auth_first = order == "auth_first"
    for feature in ("mcp", "a2a", "ui"):  # The server has none of these to leave out.
        http.take(f"disable_{feature}", bool)
    http.close()


def _read_headers(rule: Section) -> HeaderRule:
    """LangGraph's manual has spelt both keys with and without the `s`."""
    includes, excludes = (rule.names(f"{key}s", rule.names(key)) for key in ("include", "exclude"))
    rule.close(strict=True)
    return HeaderRule(includes, excludes or ())


def _read_ttl(ttl: Section, config: Config) -> None:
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


def _read_limits(limits: Section) -> Limits:
    chosen = {limit.name: limits.take(limit.name, int, limit.default) for limit in fields(Limits)}
    limits.close(strict=True)
    for name in (name for name, value in chosen.items() if value < 1):
        raise ConfigError(f"limits.{name} must be at least 1.")
    return Limits(**chosen)


def _read_webhooks(webhooks: Section) -> list[Webhook]:
    found: list[Webhook] = []
    for number, given in enumerate(webhooks.take("endpoints", list, [])):
        entry = Section(given, name := f"webhooks.endpoints[{number}]", webhooks.warnings)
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


def _read_graphs(graphs: Section, folder: Path, config: Config) -> None:
    found = {name: read_graph(graphs, name, folder) for name in graphs.left}
    config.graphs = {name: graph for name, (graph, _) in found.items()}
    config.descriptions = {name: text for name, (_, text) in found.items() if text is not None}
    for name, graph in config.graphs.items():
        if isinstance(graph, Pregel) and (
            graph.checkpointer not in (None, False, True) or graph.store is not None
        ):
            config.warnings.append(
                f"The graph {name} is served with the server's saver and store, not its own."
            )


def _read_auth(auth: Section, folder: Path) -> Any:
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
