"""The work that is due, and whether any process is there to do it."""

from __future__ import annotations

import logging
from typing import NamedTuple

from redraft.server.service.base import Part
from redraft.server.storage import runs
from redraft.server.telemetry import log


class Activity(NamedTuple):
    has_worker: bool
    executing: set[str]
    """The ids of the threads whose run executes. Any other thread with a run that is due is queued."""


class Backlog(Part):
    """For the server's own pages and logs, so no method takes a caller."""

    _had_worker = True

    async def activity(self) -> Activity:
        if not await self.dispatch.live_workers():  # The runs of a dead worker still say "running".
            return Activity(False, set())
        return Activity(True, await self.db.read(runs.begun_threads))

    async def measure(self) -> None:
        metrics = self.site.metrics
        metrics.unfinished.set(await self.db.read(runs.count_unfinished))
        metrics.due.set(await self.db.read(runs.count_due))
        metrics.workers.set(await self.dispatch.live_workers())

    async def watch(self) -> None:
        """Log when the last worker is gone, and when one is back."""
        has_worker = bool(await self.dispatch.live_workers())
        if has_worker and not self._had_worker:
            log("a worker is alive")
        elif self._had_worker and not has_worker:
            advice = "Runs stay queued until you start `redraft worker` with the same config and database."
            log("no worker is alive", logging.WARNING, due=await self.db.read(runs.count_due), advice=advice)
        self._had_worker = has_worker
