"""What a process needs in order to serve or execute graphs: the config, put together with a database."""

from __future__ import annotations

from typing import Any

from redraft.checkpoint.urls import open_store
from redraft.pregel import Pregel
from redraft.server.config import Config
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.running.events import EventLog, MemoryEventLog
from redraft.server.storage.database import ServerDatabase
from redraft.server.telemetry import Metrics


class Site:
    def __init__(self, config: Config, db: str) -> None:
        self.config, self.limits = config, config.limits
        self.db = ServerDatabase(db, self.limits.lease_seconds)
        self.saver = self.db.saver
        store: Any = open_store(db, **config.store)
        self.store = store
        store.setup()
        if "ttl" in config.store:
            store.start_ttl_sweeper()
        self.events: EventLog = MemoryEventLog()
        self.metrics = Metrics()
        self.is_draining = self.is_drained = False
        supplied = {"checkpointer": self.saver, "store": self.store}
        self.graphs = {name: graph.copy(supplied) for name, graph in config.graphs.items()}
        self._for_reviewers = {
            name: graph.copy({"editable": graph.editable or {}}) for name, graph in self.graphs.items()
        }

    def graph(self, graph_id: str, who: Identity | None = None) -> Pregel:
        """A graph that declares no field leaves all to an admin, and none to a reviewer."""
        if graph_id not in self.graphs:
            raise Refusal(404, f"There is no graph {graph_id!r}. This server has: {', '.join(self.graphs)}.")
        return (self.graphs if who is None or who.is_admin else self._for_reviewers)[graph_id]

    def close(self) -> None:
        self.store.close()
        self.db.close()
