"""Getting accepted runs to an executor."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from typing import Protocol

from redraft._time import now
from redraft.server.running.executor import Executor, Turn
from redraft.server.site import Site
from redraft.server.storage import runs
from redraft.server.storage.database import Transaction
from redraft.server.storage.runs import Run
from redraft.server.telemetry import log

_RETRY_SECONDS = 0.25
_OUTAGE_SECONDS = 1.0
_WIND_UP_SECONDS = 5.0


class Dispatch(Protocol):
    """Sees to it that `Executor.execute` is called for each run until it returns True."""

    def enqueue(self, tx: Transaction, run: Run) -> None:
        """Called in the transaction that accepts the run, on a database thread."""

    async def notify(self, run: Run) -> None:
        """Called after a commit that accepted the run, or set its `cancel`: then call `Executor.stop`."""

    async def start(self) -> None: ...

    async def live_workers(self) -> int:
        """Count the processes that execute runs, this one included."""

    async def drain(self) -> None:
        """Return once no run executes in this process."""


class LocalDispatch:
    """Executes in this process. The table of runs is the queue, so a restart finds what was left."""

    def __init__(self, site: Site, workers: int = 256, drain_seconds: float = 25) -> None:
        self._db, self._executor, self._drain_seconds = site.db, Executor(site), drain_seconds
        self._slots = asyncio.Semaphore(workers)
        self._threads: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}
        """For each thread with unfinished runs: the task that works through them, and its alarm."""
        self._loop = site.loop

    def enqueue(self, tx: Transaction, run: Run) -> None:
        """The run's row is its job."""

    async def notify(self, run: Run) -> None:
        if run.cancel:
            self._loop.soon(self._executor.stop, run.run_id)
        self._loop.soon(self._attend, run.thread_id, run)

    async def start(self) -> None:
        self._loop.start()
        for thread_id in await self._db.read(runs.waiting_threads):
            self._loop.soon(self._attend, thread_id)

    async def live_workers(self) -> int:
        return 1

    def _attend(self, thread_id: str, likely: Run | None = None) -> None:
        """Have a task work through a thread's runs. `likely` is one that was just stored, and may be next."""
        if thread_id in self._threads:
            self._threads[thread_id][1].set()
        else:
            alarm = asyncio.Event()
            self._threads[thread_id] = asyncio.create_task(self._work(thread_id, alarm, likely)), alarm

    async def _work(self, thread_id: str, alarm: asyncio.Event, likely: Run | None) -> None:
        failures = 0
        while not self._executor.control.drain_requested:
            alarm.clear()
            try:
                pause, failures = await self._take_turn(thread_id, likely), 0
            except Exception as error:
                log("run postponed", logging.ERROR, error, thread_id=thread_id)
                pause, failures = _OUTAGE_SECONDS * 2 ** min(failures, 4), failures + 1
            likely = None
            if pause is None and not alarm.is_set():
                break
            if pause:
                with suppress(TimeoutError):
                    await asyncio.wait_for(alarm.wait(), pause)
        del self._threads[thread_id]

    async def _take_turn(self, thread_id: str, likely: Run | None) -> float | None:
        """Return the seconds until the next turn, or None if no run is left."""
        is_guess = likely is not None and not likely.not_before and not likely.cancel
        run = likely if is_guess else await self._db.read(runs.next_up, thread_id)
        if run is None:
            return None
        if (delay := run.not_before - now()) > 0:
            return self._wait_for_delayed(delay / 1e6)
        async with self._slots:
            turn = await self._executor.execute(run.run_id, run)
        if turn is Turn.LAST:
            return None
        return 0 if turn or is_guess else _RETRY_SECONDS

    def _wait_for_delayed(self, seconds: float) -> float | None:
        return seconds

    async def drain(self) -> None:
        self._executor.control.request_drain()
        with suppress(TimeoutError):  # A node may be blocking the loop. Its run is found at the next start.
            await asyncio.wait_for(self._loop.run(self._drain()), self._drain_seconds + _WIND_UP_SECONDS)

    async def _drain(self) -> None:
        tasks = [task for task, _ in self._threads.values()]
        for _, alarm in self._threads.values():
            alarm.set()
        if tasks:
            await asyncio.wait(tasks, timeout=self._drain_seconds)
            self._executor.stop_all()
            await asyncio.wait(tasks)
