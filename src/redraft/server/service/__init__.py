"""All that a caller can ask of a server, without HTTP.

Each method takes the caller's `Identity` first and enforces roles itself. It returns plain JSON, and raises
`Refusal` or an error that `refusal_of` knows.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from redraft.server.identity import Identity
from redraft.server.running.dispatch import Dispatch
from redraft.server.service.assistants import Assistants
from redraft.server.service.following import Following
from redraft.server.service.items import Items
from redraft.server.service.review import Review
from redraft.server.service.runs import Runs
from redraft.server.service.states import States
from redraft.server.service.threads import Threads
from redraft.server.site import Site
from redraft.server.storage import tokens
from redraft.server.telemetry import log

_SWEEP_SECONDS = 60


class Service:
    def __init__(self, site: Site, dispatch: Dispatch) -> None:
        self.site, self.dispatch = site, dispatch
        self.assistants = Assistants(site, dispatch)
        self.threads = Threads(site, dispatch)
        self.states = States(site, dispatch)
        self.runs = Runs(site, dispatch)
        self.following = Following(site, dispatch)
        self.review = Review(site, dispatch)
        self.items = Items(site, dispatch)

    async def identify(self, token: str) -> Identity | None:
        """Return whose token this is. It is looked up each time, so revoking takes effect at once."""
        return await self.site.db.read(tokens.identify, token)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Execute runs, those left from before included. On leaving, drain them and close the database."""
        await self.assistants.register_graphs()
        await self.threads.adopt()
        await self.dispatch.start()
        sweeper = asyncio.create_task(self._sweep())
        try:
            yield
        finally:
            sweeper.cancel()
            await self.drain()
            await asyncio.to_thread(self.site.close)

    async def drain(self) -> None:
        """Accept no more runs, let each finish its step, then send away those who still wait for one."""
        if not self.site.is_draining:
            self.site.is_draining = True
            log("draining")
            await self.dispatch.drain()
            self.site.is_drained = True

    async def _sweep(self) -> None:
        while True:
            try:
                await self.threads.sweep()
            except Exception as error:
                log("sweep failed", logging.ERROR, error)
            await asyncio.sleep(_SWEEP_SECONDS)
