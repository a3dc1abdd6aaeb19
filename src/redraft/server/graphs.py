"""The graphs that a server serves. One that comes from a factory is built anew for each use."""

from __future__ import annotations

import logging
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager
from types import MappingProxyType
from typing import Any, NamedTuple

from redraft.compat.factories import AccessContext, Factory, ServerRuntime, as_graph
from redraft.constants import CONF
from redraft.pregel import Pregel, launch
from redraft.runtime import Runtime
from redraft.server import credentials
from redraft.server.config import Config
from redraft.server.credentials import Settings
from redraft.server.graph_loop import GraphLoop
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal, refusal_of
from redraft.server.settings import config_for, given_context
from redraft.server.storage.database import dump
from redraft.server.telemetry import log

_REMEMBERED = 32


class Wanted(NamedTuple):
    """Which graph is wanted: all that its factory is told."""

    graph_id: str
    who: Identity | None
    settings: Settings
    ids: dict[str, str]
    """Those of the thread and the run, where there are any."""
    metadata: Settings = MappingProxyType({})

    @property
    def key(self) -> tuple[str, str]:
        """What graphs of one shape have in common."""
        settings = credentials.without_any(self.settings)
        return self.graph_id, dump([settings.get(name) for name in ("config", "context", "headers")])


class Graphs(Collection[str]):
    """The graphs' names, and each graph on the server's saver and store, with its caller's field policy."""

    def __init__(self, config: Config, loop: GraphLoop) -> None:
        self._config, self._loop = config, loop
        self._supplied: dict[str, Any] = {}
        self._fixed: dict[str, Pregel] = {}
        self._factories: dict[str, Factory] = {}
        for name, given in config.graphs.items():
            if isinstance(given, Factory):
                self._factories[name] = given
            elif callable(given) and not isinstance(given, Pregel):
                self._factories[name] = Factory(given, name)
            else:
                self._fixed[name] = as_graph(given, name)
        self._recent: OrderedDict[tuple[str, str], Pregel] = OrderedDict()
        self._lock = threading.Lock()

    def supply(self, saver: Any, store: Any) -> None:
        """Give every graph this saver and this store."""
        self._supplied = {"checkpointer": saver, "store": store}
        self._fixed = {name: graph.copy(self._supplied) for name, graph in self._fixed.items()}

    def __contains__(self, name: object) -> bool:
        return name in self._config.graphs

    def __iter__(self) -> Iterator[str]:
        return iter(self._config.graphs)

    def __len__(self) -> int:
        return len(self._config.graphs)

    def require(self, graph_id: str) -> None:
        """Refuse a name that this server has no graph for."""
        if graph_id not in self:
            raise Refusal(404, f"There is no graph {graph_id!r}. This server has: {', '.join(self)}.")

    def has_factory(self, graph_id: str) -> bool:
        """Say whether a graph is built for each use."""
        return graph_id in self._factories

    @asynccontextmanager
    async def to_run(self, wanted: Wanted) -> AsyncIterator[Pregel]:
        """Give the graph for a run. Call this on the graphs' loop. A factory's error is raised as it is."""
        if not self.has_factory(wanted.graph_id):
            yield self._unbuilt(wanted)
            return
        async with self._built(wanted, "threads.create_run") as graph:
            yield graph

    @asynccontextmanager
    async def opened(self, wanted: Wanted, purpose: AccessContext) -> AsyncIterator[Pregel]:
        """Give the graph for a request, on any loop. A factory's error becomes a refusal."""
        if not self.has_factory(wanted.graph_id):
            yield self._unbuilt(wanted)
            return
        graph = None
        try:
            async with self._loop.entered(self._built(wanted, purpose)) as graph:
                yield graph
        except Exception as error:
            if graph is not None or refusal_of(error):
                raise
            log("factory failed", logging.ERROR, error, graph_id=wanted.graph_id, purpose=purpose)
            cause = f"{type(error).__name__}: {error}"
            raise Refusal(424, f"The factory of {wanted.graph_id!r} failed for {purpose}: {cause}") from None

    async def to_read(self, wanted: Wanted, purpose: AccessContext = "threads.read") -> Pregel:
        """Return a graph of which no node or router will be called, since its factory has closed."""
        async with self.opened(wanted, purpose) as graph:
            return graph

    def recent(self, wanted: Wanted) -> Pregel | None:
        """Return a graph that will do for showing values, if one is at hand without calling a factory."""
        if not self.has_factory(wanted.graph_id):
            return self._fixed.get(wanted.graph_id)
        with self._lock:
            return self._recent.get(wanted.key)

    def _unbuilt(self, wanted: Wanted) -> Pregel:
        self.require(wanted.graph_id)
        return _for_caller(self._fixed[wanted.graph_id], wanted.who)

    @asynccontextmanager
    async def _built(self, wanted: Wanted, purpose: AccessContext) -> AsyncIterator[Pregel]:
        graph_id, who, settings, ids, metadata = wanted
        ids = {"graph_id": graph_id, "assistant_id": settings.get("assistant_id", ""), **ids}
        config = {"tags": [], "metadata": {}, **config_for(who, settings, ids)}
        config["metadata"] = {**config["metadata"], **metadata, **ids}
        is_run, store = purpose == "threads.create_run", self._supplied["store"]
        config[CONF] |= {"__is_for_execution__": is_run, launch.RUNTIME_KEY: Runtime(store=store)}
        runtime = ServerRuntime(purpose, store, who and who.user, given_context(settings) if is_run else None)
        factory = self._factories[graph_id]
        async with factory.holding(factory.call(config, runtime)) as built:
            graph = built.copy(self._supplied)
            with self._lock:
                self._recent[key := wanted.key] = graph
                self._recent.move_to_end(key)
                if len(self._recent) > _REMEMBERED:
                    self._recent.popitem(last=False)
            yield _for_caller(graph, who)


def _for_caller(graph: Pregel, who: Identity | None) -> Pregel:
    """A graph that declares no field leaves all to an admin, and none to a reviewer."""
    if who is None or who.is_admin or graph.editable is not None:
        return graph
    return graph.copy({"editable": {}})
