"""The log in a SQLite database."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final, get_args

from redraft.checkpoint.log.backend import THREADS, SqlBackend
from redraft.checkpoint.log.rows import Row, ThreadRow
from redraft.checkpoint.sqlite.bundles import through_first, unbundled
from redraft.checkpoint.sqlite.owners import Owners
from redraft.engine.model.records import ThreadStatus
from redraft.errors import StorageError
from redraft.sql.base import Transaction
from redraft.sql.sqlite import SqliteDatabase, Statement

PAGE_BYTES: Final = 2048
"""Half the usual size, since a commit writes whole pages for a record that is mostly far smaller."""
_THREAD: Final = f"""{THREADS} WHERE thread_id = ?1
    UNION ALL SELECT thread_id, NULL, NULL, NULL, NULL FROM redraft_log WHERE thread_id = ?1 LIMIT 1"""
_CREATE: Final = "INSERT OR IGNORE INTO redraft_threads VALUES (?, ?, ?, ?, ?)"
_SWAP: Final = """UPDATE redraft_threads SET version = ?2, status = ?3, updated_at = ?4, summary = ?5
    WHERE thread_id = ?1 AND version = ?6 AND ?7 IN (0, updated_at)"""
_COUNT: Final = """UPDATE redraft_threads SET updated_at = ?3 + 1
    WHERE thread_id = ?1 AND version = ?2 AND updated_at = ?3"""
_CLEAR: Final = "DELETE FROM redraft_log WHERE thread_id = ?"
_INTO: Final = "INSERT OR FAIL INTO redraft_log (thread_id, ns, checkpoint_id, kind, body)"
"""After an error all is rolled back, so SQLite need not be ready to undo just this statement."""
_INSERT: Final = f"{_INTO} VALUES (?, ?, ?, ?, ?)"
_INSERT_IF_HELD: Final = f"""{_INTO} SELECT ?1, ?2, ?3, ?4, ?5
    FROM redraft_threads WHERE thread_id = ?1 AND version = ?6"""
_IS_HELD: Final = "UPDATE redraft_threads SET version = version WHERE thread_id = ? AND version = ?"
"""It counts as a change, but SQLite writes no page whose bytes stay the same."""


class SqliteBackend(SqlBackend):
    """A `Backend` on a path, or on a sqlite3 or aiosqlite connection."""

    _thread_query = _THREAD

    def __init__(self, source: Any) -> None:
        self.db = SqliteDatabase(source, page_bytes=PAGE_BYTES)
        super().__init__(self.db)
        self._owners = Owners(self.db.path) if self.db.path else None
        self._times: dict[int, int] = {}
        """By held version, on a borrowed connection: the thread's time, or 0 before its claim.

        Each commit adds 1 to that time, so that a rollback by the connection's owner shows.
        """

    def close(self) -> None:
        self.db.close()

    @staticmethod
    def _has_langgraphs_tables(tx: Transaction) -> bool:
        columns = {name for (name,) in tx.rows("SELECT name FROM pragma_table_info('checkpoints')")}
        return columns >= {"thread_id", "checkpoint", "metadata"}

    def _threads(self, status: str | None, limit: int | None, offset: int) -> list[Any]:
        statuses: tuple[str, ...] = ()
        if status is None and limit is None:  # This finds a row whose status is damaged, too.
            query = THREADS
        else:  # SQLite merges the parts in the order of their index.
            statuses = get_args(ThreadStatus) if status is None else (status,)
            query = " UNION ALL ".join([f"{THREADS} WHERE status = ?"] * len(statuses))
        page = -1 if limit is None else limit, offset
        return self._read(f"{query} ORDER BY updated_at DESC LIMIT ? OFFSET ?", *statuses, *page)

    def rewrite(self, expected: int | None, new: ThreadRow, rows: Sequence[Row]) -> bool:
        return self._swap(expected, new, [(_CLEAR, (new.thread_id,)), *_inserts(new.thread_id, rows)], True)

    def swap(self, expected: int | None, new: ThreadRow, rows: Sequence[Row], sync: bool) -> bool:
        return self._swap(expected, new, _inserts(new.thread_id, rows), sync)

    def _swap(self, expected: int | None, new: ThreadRow, then: list[Statement], sync: bool) -> bool:
        self.tables.prepare()
        if expected is None:
            if not self.db.write(_CREATE, new, sync, then):
                return False
        elif not self.db.write(_SWAP, (*new, expected, self._times.get(expected, 0)), sync, then):
            return self._refused(new.thread_id, expected)
        if new.version in self._times:
            self._times[new.version] = new.updated_at
        return True

    def append(self, thread_id: str, version: int, rows: Sequence[Row], sync: bool) -> bool:
        time = self._times.get(version)
        if not time and len(rows) == 1:
            return self.db.write(_INSERT_IF_HELD, (thread_id, *rows[0], version), sync)
        if not time:
            return self.db.write(_IS_HELD, (thread_id, version), sync, _inserts(thread_id, rows))
        if not self.db.write(_COUNT, (thread_id, version, time), sync, _inserts(thread_id, rows)):
            return self._refused(thread_id, version)
        self._times[version] = time + 1
        return True

    def _refused(self, thread_id: str, version: int) -> bool:
        if self._times.pop(version, None) and any(
            row[1] == version for row in self._read(_THREAD, thread_id)
        ):
            raise StorageError(
                f"A rollback on the connection of {self.db.name} took back steps of thread {thread_id!r}, so "
                "this run stops. To go on from the steps that are left, call invoke(None, config)."
            )
        return False

    def segment(self, thread_id: str, ns: str, before: str) -> list[Row]:
        return through_first(unbundled(super().segment(thread_id, ns, before)), before)

    def rows(self, thread_id: str, ns: str | None = None) -> list[Row]:
        return unbundled(super().rows(thread_id, ns))

    def _delete(self, tx: Transaction, thread_id: str, expected: int | None) -> bool:
        statement = "DELETE FROM redraft_threads WHERE thread_id = ? AND version = coalesce(?, version)"
        if not tx.change(statement, thread_id, expected) and expected is not None:
            return False
        tx.change(_CLEAR, thread_id)
        return True

    def compact(self, thorough: bool) -> None:
        if self.tables.look().format:
            self.db.compact(thorough)

    def faults(self) -> list[str]:
        found = [text for (text,) in self.db.execute("PRAGMA integrity_check(20)") if text != "ok"]
        return [f"The file is corrupt: {' '.join(text.split())}" for text in found] or super().faults()

    def hold(self, version: int) -> None:
        self.tables.prepare()
        if self._owners is not None:
            self._owners.hold(version)
        if not self.db.is_own:
            self._times[version] = 0

    def release(self, version: int) -> None:
        self._times.pop(version, None)
        if self._owners is not None:
            self._owners.release(version)

    def alive(self, thread: ThreadRow) -> bool:
        return self._owners is not None and self._owners.alive(thread.version)


def _inserts(thread_id: str, rows: Sequence[Row]) -> list[Statement]:
    return [(_INSERT, (thread_id, *row)) for row in rows]
