"""Procrastinate, set up to outlast an outage of its database."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any, Final

import psycopg
from procrastinate import PsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job
from procrastinate.manager import JobManager

from redraft.server.telemetry import log
from redraft.sql.postgres_errors import explain

QUEUE: Final = "redraft"
_RETRY_SECONDS: Final = 0.5
_RECOUNT_SECONDS: Final = 10.0

# A restart stops every heartbeat, so after one each worker gets a whole lease to come back.
_MAY_RESCUE: Final = """
SELECT set_config('idle_in_transaction_session_timeout', %(milliseconds)s::text, true),
       pg_postmaster_start_time() + %(milliseconds)s * interval '1 ms' < now()
       AND pg_try_advisory_xact_lock(hashtextextended(current_schema() || '.redraft:rescue', 0))"""


def connector(params: dict[str, Any]) -> PsycopgConnector:
    async def configure(conn: psycopg.AsyncConnection[Any]) -> None:
        await conn.set_autocommit(True)  # So that a worker which freezes holds no row of the queue.

    # Behind a pooler, the next statement may reach a session that has not prepared it.
    kwargs = {**params, "prepare_threshold": None}
    # Short timeouts, or the pool would back off for minutes and find the database long after its return.
    return PsycopgConnector(
        kwargs=kwargs, configure=configure, min_size=1, max_size=4, timeout=3, reconnect_timeout=2
    )


@contextmanager
def as_storage_error() -> Iterator[None]:
    try:
        yield
    except ConnectorException as error:
        if isinstance(error.__cause__, psycopg.Error):
            raise explain(error.__cause__) from error
        raise


@contextmanager
def ignoring_outage() -> Iterator[None]:
    try:
        yield
    except (ConnectorException, psycopg.Error) as error:
        cause = error.__cause__ if isinstance(error, ConnectorException) else error
        if not isinstance(cause, psycopg.OperationalError):
            raise
        log("queue unreachable", logging.WARNING, cause=str(cause))


class PatientManager(JobManager):
    """Procrastinate's worker stops, or stops its heartbeat, at the first query that fails."""

    connector: PsycopgConnector

    def __init__(self, connector: PsycopgConnector, places: int) -> None:
        super().__init__(connector)
        self.is_stopping, self._places = False, places
        self.worker_id: int | None = None
        """This process's, once it has asked for a job."""
        self._held: set[int | None] = set()
        self._has_released = asyncio.Event()
        self._recount_at = 0.0

    @property
    def has_room(self) -> bool:
        """Whether this process may take one more job."""
        return len(self._held) < self._places and not self.is_stopping

    def hold(self, job_id: int) -> None:
        """Count a job that this process has taken without fetching it. Any thread may call this."""
        self._held.add(job_id)

    def release(self, job_id: int | None) -> None:
        """Stop counting a job. If it is still this worker's in the database, it is fetched again."""
        self._held.discard(job_id)
        self._has_released.set()

    async def fetch_job(self, queues: Iterable[str] | None, worker_id: int) -> Job | None:
        self.worker_id = worker_id
        while len(self._held) >= self._places:
            self._has_released.clear()
            await self._has_released.wait()
        if self.is_stopping:
            return None
        with ignoring_outage():
            job = await self._unheard_of(worker_id) or await super().fetch_job(queues, worker_id)
            if job is not None:
                self._held.add(job.id)
            return job
        self._recount_at = 0.0
        return None

    async def _unheard_of(self, worker_id: int) -> Job | None:
        """A fetch whose reply was lost leaves a job with a live worker, where nobody would rescue it."""
        if monotonic() >= self._recount_at:
            held = self._held.copy()
            for job in await self.list_jobs_async(status="doing", worker_id=worker_id):
                if job.id not in held and job.id not in self._held:
                    return job
            self._recount_at = monotonic() + _RECOUNT_SECONDS
        return None

    async def finish_job(self, job: Job, *args: Any, **kwargs: Any) -> None:
        await self._settle(job, partial(super().finish_job, job, *args, **kwargs))

    async def retry_job(self, job: Job, *args: Any, **kwargs: Any) -> None:
        await self._settle(job, partial(super().retry_job, job, *args, **kwargs))

    async def _settle(self, job: Job, change: Callable[[], Awaitable[None]]) -> None:
        try:
            while True:
                with ignoring_outage():
                    return await change()
                if self.is_stopping:
                    return None
                await asyncio.sleep(_RETRY_SECONDS)
        except ConnectorException as error:
            if not isinstance(error.__cause__, psycopg.errors.RaiseException):  # Another worker settled it.
                raise
        finally:
            self.release(job.id)

    async def update_heartbeat(self, worker_id: int) -> None:
        with ignoring_outage():
            await super().update_heartbeat(worker_id)

    async def listen_for_jobs(self, **options: Any) -> None:
        """Listen wherever a connection is one session. Behind a pooler, the worker only polls."""
        while True:
            with suppress(ConnectorException, psycopg.OperationalError):
                if not await self._is_direct():
                    await asyncio.Event().wait()  # Procrastinate stops a worker whose listener ends.
                await super().listen_for_jobs(**options)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _is_direct(self) -> bool:
        async with self.connector.pool.connection() as conn:
            cursor = await conn.execute("SELECT pg_backend_pid()")
            return await cursor.fetchall() == [(conn.info.backend_pid,)]

    async def rescue(self, lease_seconds: float) -> None:
        """Queue the jobs of silent workers again. One process at a time does, or a job could go out twice."""
        with ignoring_outage():
            async with self.connector.pool.connection() as conn, conn.transaction():
                cursor = await conn.execute(_MAY_RESCUE, {"milliseconds": int(lease_seconds * 1000)})
                if not (await cursor.fetchall())[0][1]:
                    return
                for job in await self.get_stalled_jobs(queue=QUEUE, seconds_since_heartbeat=lease_seconds):
                    if job.id not in self._held:
                        log("job rescued", logging.WARNING, thread_id=job.task_kwargs["thread_id"])
                        await self.retry_job(job)
