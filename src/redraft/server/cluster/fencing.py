"""Executing where another process may take the run over at any moment."""

from __future__ import annotations

import asyncio
from typing import Any, Final

from redraft.server.cluster.events import TableEventLog
from redraft.server.running.executor import Executor
from redraft.server.site import Site
from redraft.server.storage.database import Transaction
from redraft.server.storage.runs import Run

_IS_LATEST: Final = "EXISTS (SELECT FROM redraft_runs WHERE run_id = {} AND attempt = {} FOR SHARE)"


class FencedExecutor(Executor):
    """Every commit to the log requires that its attempt is still the run's latest.

    The claim on the thread shuts out a worker that froze while it held the claim. This also shuts out one
    that froze just before, and would wake to find the thread free and apply the run's input again.
    """

    def __init__(self, site: Site, events: TableEventLog) -> None:
        super().__init__(site)
        self._events = events
        self._attempts: dict[str, int] = {}

    async def _attempt(self, run: Run, signal: asyncio.Future[None]) -> bool:
        self._attempts[run.run_id] = run.attempt
        try:
            with self.db.saver.fenced(run.thread_id, _IS_LATEST, run.run_id, run.attempt):
                return await super()._attempt(run, signal)
        finally:
            del self._attempts[run.run_id]

    async def _record(self, run: Run, status: str, outcome: dict[str, Any]) -> Run | None:
        await self.db.call(self._events.flush)  # Readers stop once the run's row says that it has ended.
        return await super()._record(run, status, outcome)

    async def unwanted(self) -> list[str]:
        """Return the runs here that were cancelled, deleted or taken over. Any event loop may ask."""
        own = self._attempts.copy()
        wanted = await self.db.read(_wanted, list(own)) if own else {}
        return [run_id for run_id, attempt in own.items() if wanted.get(run_id) != attempt]


def _wanted(tx: Transaction, run_ids: list[str]) -> dict[str, int]:
    query = "SELECT run_id, attempt FROM redraft_runs WHERE run_id = ANY (?) AND cancel IS NULL"
    return dict(tx.rows(query, run_ids))
