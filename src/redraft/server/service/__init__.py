"""All that a caller can ask of a server, without HTTP.

Each method takes the caller's `Identity` first and enforces roles itself. It returns plain JSON, and raises
`Refusal` or an error that `refusal_of` knows.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from redraft.server import webhooks
from redraft.server.identity import Identity
from redraft.server.running.dispatch import Dispatch
from redraft.server.service.assistants import Assistants
from redraft.server.service.backlog import Backlog
from redraft.server.service.crons import Crons
from redraft.server.service.following import Following
from redraft.server.service.held import HeldRuns
from redraft.server.service.items import Items
from redraft.server.service.queue import Queue
from redraft.server.service.replaying import Replays
from redraft.server.service.review import Review
from redraft.server.service.runs import Runs
from redraft.server.service.states import States
from redraft.server.service.threads import Threads
from redraft.server.service.watching import Watching
from redraft.server.site import Site
from redraft.server.storage import tokens
from redraft.server.telemetry import log, repeat

_SWEEP_SECONDS = 60
_CRON_SECONDS = _HELD_SECONDS = 0.5
_WATCH_SECONDS = 2


class Service:
    def __init__(self, site: Site, dispatch: Dispatch) -> None:
        self.site, self.dispatch = site, dispatch
        self.assistants = Assistants(site, dispatch)
        self.threads = Threads(site, dispatch)
        self.states = States(site, dispatch)
        self.runs = Runs(site, dispatch)
        self.following = Following(site, dispatch)
        self.watching = Watching(site, dispatch)
        self.review = Review(site, dispatch)
        self.replays = Replays(site, dispatch)
        self.crons = Crons(site, dispatch)
        self.backlog = Backlog(site, dispatch)
        self.items = Items(site, dispatch)
        self.queue = Queue(site, dispatch)
        self.held = HeldRuns(site, dispatch)

    async def identify(self, token: str) -> Identity | None:
        """Return whose token this is. It is looked up each time, so revoking takes effect at once."""
        return await self.site.db.read(tokens.identify, token)

    @asynccontextmanager
    async def running(
        self, around: Callable[[], AbstractAsyncContextManager[Any]] = nullcontext, *, is_worker: bool = False
    ) -> AsyncIterator[Any]:
        """Execute runs, those left from before included. On leaving, drain them and close the database.

        Runs execute inside `around`, whose value this gives. A worker leaves all else to the servers.
        """
        try:
            async with self.site.opened():
                await self.assistants.register_graphs()
                await self.threads.adopt()
                async with around() as value:
                    await self.dispatch.start()
                    chores = [] if is_worker else self._start_chores()
                    try:
                        yield value
                    finally:
                        for chore in chores:
                            chore.cancel()
                        await self.drain()
        finally:
            await asyncio.to_thread(self.site.close)

    def _start_chores(self) -> list[asyncio.Task[None]]:
        return [
            asyncio.create_task(repeat("sweep", _SWEEP_SECONDS, self.threads.sweep)),
            asyncio.create_task(repeat("expiry", self.site.config.expiry_seconds, self.threads.expire)),
            asyncio.create_task(repeat("crons", _CRON_SECONDS, self.crons.start_due)),
            asyncio.create_task(repeat("held runs", _HELD_SECONDS, self.held.release)),
            asyncio.create_task(repeat("watching workers", _WATCH_SECONDS, self.backlog.watch)),
            asyncio.create_task(self.queue.keep_indexed()),
            asyncio.create_task(webhooks.deliver(self.site.db, self.site.config.webhooks)),
        ]

    async def drain(self) -> None:
        """Accept no more runs, let each finish its step, then send away those who still wait for one."""
        if not self.site.is_draining:
            self.site.is_draining = True
            log("draining")
            await self.dispatch.drain()
            self.site.is_drained = True
