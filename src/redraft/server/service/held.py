"""New input that waits for a correction to be finished or rejected."""

from __future__ import annotations

from redraft.server.running import calls
from redraft.server.running.dispatch import Dispatch
from redraft.server.service.base import Part
from redraft.server.site import Site
from redraft.server.storage import runs, threads
from redraft.server.storage.database import Transaction
from redraft.server.storage.runs import Run


class HeldRuns(Part):
    """Watches the log rather than the server's own runs, since the CLI or a program may end a correction."""

    def __init__(self, site: Site, dispatch: Dispatch) -> None:
        super().__init__(site, dispatch)
        self._correcting: dict[str, int | None] = {}
        """By thread: the version at which its correction was last found unfinished."""

    async def release(self) -> None:
        """Queue the held runs of each thread that takes input again."""
        correcting = {}
        for thread_id in await self.db.read(runs.holding_threads):
            thread = await self.db.read(threads.get, thread_id)
            if thread is None or thread.has_run:
                continue
            is_known = thread_id in self._correcting and self._correcting[thread_id] == thread.version
            if is_known or await self._must_wait(thread_id):
                correcting[thread_id] = thread.version
            else:
                await self.announce(await self.db.write(self._queue, thread_id))
        self._correcting = correcting

    async def _must_wait(self, thread_id: str) -> bool:
        held = [run for run in await self.db.read(runs.unfinished, thread_id) if run.is_held]
        return bool(held) and await calls.must_wait(self.site, held[0])

    def _queue(self, tx: Transaction, thread_id: str) -> list[Run]:
        tx.lock(f"thread:{thread_id}")
        held = [run for run in runs.unfinished(tx, thread_id) if run.is_held]
        for run in held:
            run.not_before = 0
            runs.save(tx, run)
            self.dispatch.enqueue(tx, run)
        return held
