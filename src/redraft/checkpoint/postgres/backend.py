"""The log in a PostgreSQL database."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

from redraft.checkpoint.log.backend import THREADS, SqlBackend
from redraft.checkpoint.log.rows import Row, ThreadRow
from redraft.checkpoint.postgres import statements as sql
from redraft.checkpoint.postgres.lease import Lease
from redraft.errors import StorageError
from redraft.sql.base import Transaction
from redraft.sql.postgres import PostgresDatabase

_BATCH_BYTES: Final = 32 << 20
_LET_GO: Final = "SET LOCAL idle_in_transaction_session_timeout = '30s'"
"""Ends the transaction of a client that froze in it, which would keep the thread's row locked."""


class PostgresBackend(SqlBackend):
    """A `Backend` whose runs hold a lease of so many seconds."""

    _thread_query = sql.THREAD

    def __init__(self, db: PostgresDatabase, lease_seconds: float) -> None:
        super().__init__(db)
        self.db, self._lease = db, Lease(db, lease_seconds)
        self.conditions: dict[str, tuple[str, tuple[Any, ...]]] = {}
        """By thread: SQL that must hold for any change to it, with `{}` for each of its values."""

    def close(self) -> None:
        self._lease.close()
        self.db.close()

    @staticmethod
    def _has_langgraphs_tables(tx: Transaction) -> bool:
        return tx.rows(sql.HAS_LANGGRAPHS_TABLES) == [(True,)]

    def _threads(self, status: str | None, limit: int | None, offset: int) -> list[Any]:
        page = "ORDER BY updated_at DESC LIMIT $1 OFFSET $2"
        if status is None:
            return self._read(f"{THREADS} {page}", limit, offset)
        return self._read(f"{THREADS} WHERE status = $3 {page}", limit, offset, status)

    def swap(self, expected: int | None, new: ThreadRow, rows: Sequence[Row], sync: bool) -> bool:
        self.tables.prepare()
        if not self.db.execute(*sql.commit(*self._change(expected, new), rows, sync)):
            return self._refused(new.thread_id, expected)
        if expected is not None and (old := self._lease.held.get(expected)):
            old.ended = True
        if claim := self._lease.held.get(new.version):
            claim.replaced = expected
        return True

    def _change(self, expected: int | None, new: ThreadRow) -> tuple[str, tuple[Any, ...]]:
        held = self._lease.held
        claim = held.get(new.version)
        values = (*new, claim and self._lease.owner, claim and claim.ticket)
        if expected is None:
            return self._guarded(sql.CREATE, values)
        old = held.get(expected)
        return self._guarded(sql.SWAP, (*values, expected, old.commits if old else 0))

    def _guarded(self, change: str, values: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
        """The first of a change's values is the thread's id."""
        if (found := self.conditions.get(values[0])) is None:
            return change, values
        condition = found[0].format(*(f"${len(values) + n + 1}" for n in range(len(found[1]))))
        return change.replace("WHERE ", f"WHERE {condition} AND ", 1), (*values, *found[1])

    def append(self, thread_id: str, version: int, rows: Sequence[Row], sync: bool) -> bool:
        claim = self._lease.held.get(version)
        values = (thread_id, version, claim.commits if claim else 0)
        if not self.db.execute(*sql.commit(*self._guarded(sql.APPEND, values), rows, sync)):
            return self._refused(thread_id, version)
        if claim is not None:
            claim.commits += 1
        return True

    def _refused(self, thread_id: str, version: int | None) -> bool:
        """A crash takes back commits that were not synced. Their run must not build on them."""
        if thread_id in self.conditions and not self.db.execute(*self._guarded(sql.HOLDS, (thread_id,))):
            return False
        claim = self._lease.held.get(version) if version is not None else None
        if claim and any(row[1] in (version, claim.replaced) for row in self._read(sql.THREAD, thread_id)):
            raise StorageError(
                f"The PostgreSQL database lost the last steps of thread {thread_id!r}, as after a crash or a "
                "failover. Read the thread's state, and continue from there."
            )
        return False

    def rewrite(self, expected: int | None, new: ThreadRow, rows: Sequence[Row]) -> bool:
        self.tables.prepare()
        with self.db.transaction(write=True) as tx:
            tx.change(_LET_GO)
            change, values = sql.commit(*self._change(expected, new), (), True)
            if not tx.rows(change, *values):
                return False
            tx.change("DELETE FROM redraft_log WHERE thread_id = $1", new.thread_id)
            _insert(tx, new, rows)
            return True

    def _delete(self, tx: Transaction, thread_id: str, expected: int | None) -> bool:
        tx.change(_LET_GO)
        # The thread's row goes first, which waits for an append that is under way.
        change, values = self._guarded(sql.DELETE, (thread_id, expected))
        if not tx.rows(change, *values) and expected is not None:
            return False
        tx.change(
            "DELETE FROM redraft_log WHERE thread_id = $1 "
            "AND NOT EXISTS (SELECT FROM redraft_threads WHERE thread_id = $1)",
            thread_id,
        )
        return True

    def compact(self, thorough: bool) -> None:
        if thorough and self.tables.look().format:  # Otherwise autovacuum gets to it.
            self.db.vacuum("redraft_log", "redraft_threads")

    def hold(self, version: int) -> None:
        self.tables.prepare()
        self._lease.hold(version)

    def release(self, version: int) -> None:
        self._lease.release(version)

    def alive(self, thread: ThreadRow) -> bool:
        return self._lease.alive(thread.thread_id, thread.version)


def _insert(tx: Transaction, thread: ThreadRow, rows: Sequence[Row]) -> None:
    """Send a whole thread in parts, since one message to the server cannot pass a gigabyte."""
    start = size = 0
    for end, row in enumerate(rows, 1):
        size += len(row[3])
        if size >= _BATCH_BYTES or end == len(rows):
            claim = thread.thread_id, thread.version, 0
            change, values = sql.commit(sql.APPEND, claim, rows[start:end], True)
            tx.change(change, *values)
            start, size = end, 0
