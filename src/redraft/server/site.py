"""What a process needs in order to serve or execute graphs: the config, put together with a database."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from redraft.checkpoint.base import BaseCheckpointSaver
from redraft.checkpoint.journals import keeps_log
from redraft.checkpoint.urls import open_store
from redraft.compat.project import opened_as
from redraft.server import loopback
from redraft.server.config import Config
from redraft.server.graph_loop import GraphLoop
from redraft.server.graphs import Graphs
from redraft.server.project_saver import LACKING, ProjectSaver
from redraft.server.running.events import EventLog, MemoryEventLog
from redraft.server.running.waiters import Waiters
from redraft.server.storage import threads
from redraft.server.storage.database import ServerDatabase
from redraft.server.telemetry import Metrics, log
from redraft.store.base import BaseStore


class Site:
    """The database, the graphs, their saver and store, and the events of their runs."""

    def __init__(self, config: Config, db: str) -> None:
        self.config, self.limits = config, config.limits
        self.db = ServerDatabase(db, self.limits.lease_seconds)
        store: Any = open_store(db, **config.store)
        self.saver, self.store, self._builtin_store = self.db.saver, store, store
        store.setup()
        if "ttl" in config.store:
            store.start_ttl_sweeper()
        self.events: EventLog = MemoryEventLog()
        self.thread_news = Waiters()
        """Wakes, by thread, those who watch for its next run or change in this process."""
        self.metrics = Metrics()
        self.is_draining = self.is_drained = False
        self.loop = GraphLoop(is_shared=config.shares_loop)
        self.graphs = Graphs(config, self.loop)
        self.graphs.supply(self.saver, self.store)
        self.loopback = loopback.Loopback()
        loopback.install()

    @property
    def has_log(self) -> bool:
        """Whether threads have an audit, steps and calls, and so can be corrected."""
        return not isinstance(self.saver, ProjectSaver)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Start the graphs' event loop, and open the project's own saver and store, if it has any."""
        self.loop.start()
        async with AsyncExitStack() as stack:
            if self.config.own_saver is not None:
                own = opened_as(BaseCheckpointSaver, self.config.own_saver, "checkpointer.path")
                saver = await stack.enter_async_context(own)
                self.saver = saver if keeps_log(saver) else ProjectSaver(saver)
            if not self.has_log:
                log(LACKING, logging.WARNING)
            if self.config.own_store is not None:
                own = opened_as(BaseStore, self.config.own_store, "store.path")
                self.store = await stack.enter_async_context(own)
            self.graphs.supply(self.saver, self.store)
            yield

    async def note_state(self, thread_id: str, *, will_change: bool = False) -> None:
        """Tell the server's tables where a thread stands, if it is in a saver whose rows they cannot join."""
        if self.config.own_saver is not None:
            info = await self.db.call(self.saver.get_thread, thread_id)
            status = info.status if info else "idle" if will_change else None
            await self.db.write(threads.note_state, thread_id, status, sync=False)

    def close(self) -> None:
        """Stop the graphs' event loop, and close the database."""
        self.loop.stop()
        self._builtin_store.close()
        self.db.close()
