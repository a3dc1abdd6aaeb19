"""What a process needs in order to serve or execute graphs: the config, put together with a database."""

from __future__ import annotations

from typing import Any

from redraft.checkpoint.urls import open_store
from redraft.server.config import Config
from redraft.server.graph_loop import GraphLoop
from redraft.server.graphs import Graphs
from redraft.server.running.events import EventLog, MemoryEventLog, Waiters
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
        self.thread_news = Waiters()
        """Wakes, by thread, those who watch for its next run or change in this process."""
        self.metrics = Metrics()
        self.is_draining = self.is_drained = False
        self.loop = GraphLoop(is_shared=False)
        self.graphs = Graphs(config, self.loop)
        self.graphs.supply(self.saver, self.store)

    def close(self) -> None:
        self.loop.stop()
        self.store.close()
        self.db.close()
