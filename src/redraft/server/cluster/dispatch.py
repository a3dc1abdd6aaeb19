"""Dispatch through Procrastinate.

A job only says "attend to this thread", and ends once the thread has no run that is due. The table of runs
says which is next, and the claim on the thread who executes it. So a job that runs twice, or that a late
worker marks as done, does no harm.
"""

from __future__ import annotations

import asyncio
import logging
from contextvars import Context
from functools import partial
from time import monotonic
from typing import Final

from procrastinate import App
from procrastinate.jobs import Job, Status

from redraft._time import now
from redraft.server.cluster import events, jobs, queue
from redraft.server.cluster.fencing import FencedExecutor
from redraft.server.running.dispatch import LocalDispatch
from redraft.server.site import Site
from redraft.server.storage.database import Transaction
from redraft.server.storage.runs import Run
from redraft.server.telemetry import log, repeat

_POLL_SECONDS: Final = 0.5
_CANCEL_SECONDS: Final = 0.25
_COMMIT_SECONDS: Final = 10.0
_WIND_UP_SECONDS: Final = 5.0
_FORGET_WORKER_SECONDS: Final = 86_400
_LIVE_WORKERS: Final = """SELECT count(*) FROM procrastinate_workers
    WHERE last_heartbeat > now() - ?::int * interval '1 second'"""


class _HandedBack(Exception):
    """The worker is stopping, so Procrastinate is to give the job to another."""


class _Threads(LocalDispatch):
    """Works through the runs of the threads whose jobs this process holds."""

    def __init__(self, site: Site, executor: FencedExecutor, workers: int, drain_seconds: float) -> None:
        super().__init__(site, workers, drain_seconds)
        self._executor = executor

    def stop(self, run_id: str) -> None:
        self._loop.soon(self._executor.stop, run_id)

    async def attend(self, thread_id: str, likely: Run | None = None) -> None:
        """Return once a thread has no run that is due. Raise `_HandedBack` if this worker stops first."""

        async def until_done() -> None:
            self._attend(thread_id, likely)
            await asyncio.wait([self._threads[thread_id][0]])

        if not self._executor.control.drain_requested:
            await self._loop.run(until_done())
        if self._executor.control.drain_requested:
            raise _HandedBack

    def _wait_for_delayed(self, seconds: float) -> None:
        """A delayed run has a job of its own to come."""


class QueueDispatch:
    """Enqueues runs, and executes up to `workers` at once, whichever process accepted them."""

    def __init__(self, site: Site, workers: int = 256, drain_seconds: float = 25) -> None:
        self._workers, self._drain_seconds, self._lease = workers, drain_seconds, site.limits.lease_seconds
        queue.create_queue(site.db)
        self._db, self._loop = site.db, site.loop
        site.events = self._events = events.TableEventLog(site.db)
        self._executor = FencedExecutor(site, self._events)
        self._threads = _Threads(site, self._executor, workers, drain_seconds) if workers else None
        connector = jobs.connector(site.db.saver.database.params())
        self._app = App(connector=connector)
        self._app.job_manager = self._jobs = jobs.PatientManager(connector, workers)
        self._app.task(name=queue.ATTEND, queue=jobs.QUEUE, retry=True)(self._on_attend)
        self._app.task(name=queue.WAKE, queue=jobs.QUEUE, retry=True)(self._on_wake)
        self._chores: list[asyncio.Task[None]] = []
        self._uncommitted: dict[str, tuple[int, float]] = {}
        """By run: a job that was stored as taken, and when, until `notify` tells of its commit."""
        self._taken: set[asyncio.Task[None]] = set()

    def enqueue(self, tx: Transaction, run: Run) -> None:
        """A process with a free place takes the job as it stores it, which spares waking every worker."""
        worker_id = self._jobs.worker_id
        may_take = worker_id is not None and self._jobs.has_room and not run.not_before
        if worker_id and may_take and (job_id := queue.enqueue_taken(tx, run, worker_id)):
            self._jobs.hold(job_id)
            self._uncommitted[run.run_id] = job_id, monotonic()
        else:
            queue.enqueue(tx, run)

    async def notify(self, run: Run) -> None:
        """Other processes learn of a cancellation from the run's row."""
        if run.cancel and self._threads is not None:
            self._threads.stop(run.run_id)
        if found := self._uncommitted.pop(run.run_id, None):
            self._events.expect(run.run_id)
            self._main.call_soon_threadsafe(self._start_taken, run, found[0], context=Context())

    def _start_taken(self, run: Run, job_id: int) -> None:
        self._taken.add(task := asyncio.create_task(self._on_taken(run, job_id)))
        task.add_done_callback(self._taken.discard)

    async def _on_taken(self, run: Run, job_id: int) -> None:
        """Do with a taken job what Procrastinate's worker does with a fetched one."""
        assert self._threads is not None
        self._executor.taken_jobs[run.run_id] = job_id
        job = Job(id=job_id, queue=jobs.QUEUE, lock=None, queueing_lock=None, task_name=queue.ATTEND)
        settle = partial(self._jobs.finish_job, job, Status.SUCCEEDED, delete_job=True)
        try:
            await self._threads.attend(run.thread_id, run)
        except _HandedBack:
            settle = partial(self._jobs.retry_job, job)
        finally:
            self._events.forget(run.run_id)
        if self._executor.taken_jobs.pop(run.run_id, None):
            await settle()
        self._jobs.release(job_id)

    async def _rescue(self) -> None:
        old = [id for id, (_, at) in self._uncommitted.copy().items() if monotonic() - at > _COMMIT_SECONDS]
        for run_id in old:
            if found := self._uncommitted.pop(run_id, None):
                self._jobs.release(found[0])  # Its transaction was rolled back.
        await self._jobs.rescue(self._lease)

    async def _on_wake(self, thread_id: str, due: int) -> None:
        job = self._app.configure_task(queue.ATTEND, lock=queue.lock_of(thread_id))
        await job.defer_async(thread_id=thread_id, due=due)

    async def _on_attend(self, thread_id: str, due: int) -> None:
        assert self._threads is not None
        while due > now():  # This machine's clock is behind the database's.
            await asyncio.sleep((due - now()) / 1e6)
        await self._threads.attend(thread_id)

    async def start(self) -> None:
        self._main = asyncio.get_running_loop()
        self._events.start()
        self._loop.start()
        if self._threads is not None:
            await self._app.open_async()
            self._chores = [
                asyncio.create_task(repeat("queue", _POLL_SECONDS, self._work)),
                asyncio.create_task(repeat("rescue", self._lease / 10, self._rescue)),
                asyncio.create_task(repeat("cancelling", _CANCEL_SECONDS, self._stop_unwanted)),
            ]

    async def live_workers(self) -> int:
        [(count,)] = await self._db.read(lambda tx: tx.rows(_LIVE_WORKERS, self._lease))
        return max(int(count), 1 if self._workers else 0)  # This one may not have registered yet.

    async def _work(self) -> None:
        await self._app.run_worker_async(
            queues=[jobs.QUEUE],
            concurrency=self._workers,
            delete_jobs="always",
            install_signal_handlers=False,
            fetch_job_polling_interval=_POLL_SECONDS,
            abort_job_polling_interval=_FORGET_WORKER_SECONDS,
            update_heartbeat_interval=self._lease / 10,
            stalled_worker_timeout=_FORGET_WORKER_SECONDS,
            shutdown_graceful_timeout=self._drain_seconds + _WIND_UP_SECONDS,
        )

    async def _stop_unwanted(self) -> None:
        assert self._threads is not None
        for run_id in await self._executor.unwanted():
            self._threads.stop(run_id)

    async def drain(self) -> None:
        if self._threads is not None and self._chores:
            self._jobs.is_stopping = True
            self._chores[0].cancel()  # Procrastinate then fetches no more, and waits for the jobs it has.
            await self._threads.drain()
            for chore in self._chores[1:]:
                chore.cancel()
            if (await asyncio.wait([*self._chores, *self._taken], timeout=_WIND_UP_SECONDS))[1]:
                log("jobs left for rescue", logging.WARNING)
            await self._app.close_async()
        self._events.stop()
