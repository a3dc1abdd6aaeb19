"""Putting runs on the queue, and creating or upgrading its tables."""

from __future__ import annotations

from pathlib import Path
from typing import Final, cast

from procrastinate import App
from procrastinate.schema import SchemaManager

from redraft._time import moment
from redraft.errors import StorageError
from redraft.server.cluster import jobs
from redraft.server.storage import runs
from redraft.server.storage.database import ServerDatabase, dump
from redraft.server.storage.runs import Run
from redraft.sql.base import Transaction, WriteDeniedError
from redraft.sql.postgres import PostgresTransaction

ATTEND: Final = "redraft.attend"
WAKE: Final = "redraft.wake"
_UNRECORDED: Final = "03.04.00_50_post_add_retry_failed_job_procedure.sql"
"""The last migration of Procrastinate 3.10, which made every queue that has no record of its own."""
_TAKEN: Final = """INSERT INTO procrastinate_jobs (queue_name, task_name, lock, args, status, worker_id)
    SELECT ?, ?, ?, ?::text::jsonb, 'doing', id FROM procrastinate_workers WHERE id = ?
    ON CONFLICT DO NOTHING RETURNING id"""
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


def enqueue_taken(tx: Transaction, run: Run, worker_id: int) -> int | None:
    """Add a run's job as one that a worker has fetched. Return its id, or None if its thread has one."""
    arguments = dump({"thread_id": run.thread_id, "due": 0})
    rows = tx.rows(_TAKEN, jobs.QUEUE, ATTEND, lock_of(run.thread_id), arguments, worker_id)
    return rows[0][0] if rows else None


def create_queue(db: ServerDatabase) -> None:
    """Create Procrastinate's tables, types and functions in the first schema, or bring them up to date.

    Once they are current, this needs no right to change the schema.
    """
    migrations = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    try:
        with db.transaction(write=True) as tx:
            tx.lock("tables")
            if not tx.tables("procrastinate_jobs"):
                _create(tx)
            elif not _upgrade(tx, migrations):
                return
            tx.change("DELETE FROM redraft_jobs_format")
            tx.change("INSERT INTO redraft_jobs_format VALUES (?)", migrations[-1].name)
    except WriteDeniedError as error:
        raise WriteDeniedError(
            f"{error} `redraft migrate` creates and upgrades the queue's tables, given a user who may."
        ) from error


def _create(tx: Transaction) -> None:
    """Unfinished runs get new jobs, since theirs are in a queue that is gone or belongs to another schema."""
    tx.change(SchemaManager.get_schema())
    for thread_id in runs.waiting_threads(tx):
        for run in runs.unfinished(tx, thread_id):
            enqueue(tx, run)


def _upgrade(tx: Transaction, migrations: list[Path]) -> bool:
    """Apply those of Procrastinate's migrations that the tables lack. Return whether there were any."""
    [(recorded,)] = tx.rows("SELECT max(migration) FROM redraft_jobs_format")
    last = recorded or _UNRECORDED
    if last > migrations[-1].name:
        raise StorageError(
            f"The queue's tables have had Procrastinate's migration {last}, which is newer than the "
            "installed Procrastinate. A newer Redraft wrote them: upgrade."
        )
    due = [file for file in migrations if file.name > last]
    for file in due:
        tx.change(file.read_text(encoding="utf-8"))
    return bool(due)
