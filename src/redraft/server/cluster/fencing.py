"""Executing where another process may take the run over at any moment."""

from __future__ import annotations

import asyncio
from typing import Any, Final

from redraft.server.cluster.events import CLOSE, TableEventLog, closing
from redraft.server.running.events import Ending
from redraft.server.running.executor import Executor, Turn
from redraft.server.site import Site
from redraft.server.storage.database import Transaction
from redraft.server.storage.runs import Run

_IS_LATEST: Final = "EXISTS (SELECT FROM redraft_runs WHERE run_id = {} AND attempt = {} FOR SHARE)"
_ENDED: Final = f"WITH job AS (DELETE FROM procrastinate_jobs WHERE id = $2::bigint) SELECT {CLOSE}"


class FencedExecutor(Executor):
    """Every commit to the log requires that its attempt is still the run's latest.

    The claim on the thread shuts out a worker that froze while it held the claim. This also shuts out one
    that froze just before, and would wake to find the thread free and apply the run's input again.
    """

    def __init__(self, site: Site, events: TableEventLog) -> None:
        super().__init__(site)
        self._events = events
        self._attempts: dict[str, int] = {}
        self.taken_jobs: dict[str, int] = {}
        """By run: the job that this process took as it accepted the run, until that job is deleted."""

    async def _attempt(self, run: Run, signal: asyncio.Future[None]) -> Turn:
        self._attempts[run.run_id] = run.attempt
        try:
            with self.db.saver.fenced(run.thread_id, _IS_LATEST, run.run_id, run.attempt):
                return await super()._attempt(run, signal)
        finally:
            del self._attempts[run.run_id]

    def _store_end(self, run: Run, status: str, outcome: dict[str, Any]) -> tuple[Run | None, bool]:
        self._events.flush()  # Readers stop once the run's row says that it has ended.
        ended, is_last = super()._store_end(run, status, outcome)
        if ended is not None and _is_gone(ended) and is_last:
            self.taken_jobs.pop(run.run_id, None)
        return ended, is_last

    def _end(
        self, tx: Transaction, own: Run, status: str, outcome: dict[str, Any]
    ) -> tuple[Run | None, bool]:
        """The job goes with the thread's last run, so that a run which follows at once can be taken too."""
        run, is_last = super()._end(tx, own, status, outcome)
        if run is not None and _is_gone(run):
            tx.rows(_ENDED, closing(run.run_id), self.taken_jobs.get(run.run_id) if is_last else None)
        return run, is_last

    async def _close(self, run: Run, ending: Ending | None) -> None:
        if ending is None:  # Its readers must look at its row, which may have gone only now.
            return await super()._close(run, None)
        self._events.close_here(run.run_id, ending)

    async def unwanted(self) -> list[str]:
        """Return the runs here that were cancelled, deleted or taken over. Any event loop may ask."""
        own = self._attempts.copy()
        wanted = await self.db.read(_wanted, list(own)) if own else {}
        return [run_id for run_id, attempt in own.items() if wanted.get(run_id) != attempt]


def _is_gone(run: Run) -> bool:
    return run.is_finished and run.cancel != "rollback"


def _wanted(tx: Transaction, run_ids: list[str]) -> dict[str, int]:
    query = "SELECT run_id, attempt FROM redraft_runs WHERE run_id = ANY (?) AND cancel IS NULL"
    return dict(tx.rows(query, run_ids))
