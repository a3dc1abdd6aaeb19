"""Putting runs on the queue, and creating the queue."""

from __future__ import annotations

from typing import Final, cast

from procrastinate import App
from procrastinate.schema import SchemaManager

from redraft._time import moment
from redraft.server.cluster import jobs
from redraft.server.storage import runs
from redraft.server.storage.database import ServerDatabase
from redraft.server.storage.runs import Run
from redraft.sql.base import Transaction
from redraft.sql.postgres import PostgresTransaction

ATTEND: Final = "redraft.attend"
WAKE: Final = "redraft.wake"
_enqueuer: Final = App(connector=jobs.connector({}))
"""Without a pool, it only ever uses the connection of the transaction that it is given."""


def lock_of(thread_id: str) -> str:
    """Return the lock that keeps the jobs of one thread in order."""
    return f"redraft:{thread_id}"


def enqueue(tx: Transaction, run: Run) -> None:
    """Add a run's job, in the transaction that stores the run."""
    task, conn = _enqueuer.configure_task, cast(PostgresTransaction, tx).conn
    if run.not_before:  # A job that is not due would hold up later ones with the same lock.
        job = task(WAKE, queue=jobs.QUEUE, connection=conn, schedule_at=moment(run.not_before))
    else:
        job = task(ATTEND, queue=jobs.QUEUE, connection=conn, lock=lock_of(run.thread_id))
    with jobs.as_storage_error():
        job.defer(thread_id=run.thread_id, due=run.not_before)


def create_queue(db: ServerDatabase) -> None:
    """Create Procrastinate's tables, types and functions in the first schema, unless that has them.

    Unfinished runs get new jobs, since theirs are in a queue that is gone or belongs to another schema.
    """
    with db.transaction(write=True) as tx:
        tx.lock("tables")
        if not tx.tables("procrastinate_jobs"):
            tx.change(SchemaManager.get_schema())
            for thread_id in runs.waiting_threads(tx):
                for run in runs.unfinished(tx, thread_id):
                    enqueue(tx, run)
