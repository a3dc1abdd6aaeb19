"""What the log needs from a database."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Final, Protocol

from redraft.checkpoint.log.rows import WHOLE, Row, ThreadRow
from redraft.errors import DamagedRecordError, StorageError
from redraft.sql.base import SqlDatabase, Transaction
from redraft.sql.tables import Tables

THREADS: Final = "SELECT thread_id, version, status, updated_at, summary FROM redraft_threads"
_ROWS: Final = "SELECT ns, checkpoint_id, kind, body FROM redraft_log WHERE thread_id = ?1"
_IDS: Final = "SELECT checkpoint_id FROM redraft_log WHERE thread_id = ?1 AND ns = ?2"
_SEGMENT: Final = f"""{_ROWS} AND ns = ?2
    AND checkpoint_id >= coalesce(
        ({_IDS} AND checkpoint_id < ?3 AND kind <= {WHOLE} ORDER BY checkpoint_id DESC LIMIT 1), '')
    AND checkpoint_id <= coalesce(({_IDS} AND checkpoint_id >= ?3 ORDER BY checkpoint_id LIMIT 1), ?3)
    ORDER BY checkpoint_id, seq"""


class Backend(Protocol):
    """Each method is one transaction, and may be called from any thread."""

    blocking: bool
    """Whether calls wait for I/O, and so must be kept off an event loop."""

    def thread(self, thread_id: str) -> ThreadRow | None: ...

    def threads(self, status: str | None, limit: int | None, offset: int) -> list[ThreadRow]:
        """Return the most recently updated first."""

    def swap(self, expected: int | None, new: ThreadRow, rows: Sequence[Row], sync: bool) -> bool:
        """Replace the thread's row and append rows, if its version is the one expected (None: it is new)."""

    def append(self, thread_id: str, version: int, rows: Sequence[Row], sync: bool) -> bool:
        """Append rows, if the thread still has this version."""

    def rewrite(self, expected: int | None, new: ThreadRow, rows: Sequence[Row]) -> bool:
        """Like `swap`, but the rows take the place of all that the thread had."""

    def segment(self, thread_id: str, ns: str, before: str) -> list[Row]:
        """Return what it takes to read the last checkpoint whose id is below `before`.

        That is the rows from the last SNAPSHOT or WHOLE below `before`, through those of the first
        checkpoint that is not below it. They come in order of checkpoint id, then of storing.
        """

    def rows(self, thread_id: str, ns: str | None = None) -> list[Row]:
        """Return the rows of one namespace or of all, in order of namespace, checkpoint id and storing."""

    def delete(self, thread_id: str, expected: int | None = None) -> bool:
        """Return False, and leave the thread, only if a version is expected and it has another."""

    def compact(self, thorough: bool) -> None:
        """Free the space of what was deleted. Only if `thorough` may it go over the whole database."""

    def faults(self) -> list[str]:
        """Return what is wrong with the database, apart from the contents of its rows."""

    def hold(self, version: int) -> None:
        """Show others that the owner of this version is alive, until `release` or the process's end."""

    def release(self, version: int) -> None:
        """Never raises, and never waits for long."""

    def alive(self, thread: ThreadRow) -> bool:
        """Say whether another process holds this version of the thread."""


class SqlBackend(ABC):
    """What SQLite and PostgreSQL share: reading rows, and the care never to look empty wrongly."""

    blocking = True
    importing = False
    """Set by the importer, for which a thread that only LangGraph's tables hold is simply not there yet."""

    _thread_query: str
    """Selects a thread's row. Its version is NULL if only the log knows the thread."""

    def __init__(self, db: SqlDatabase) -> None:
        self._db, self.tables = db, Tables(db, "log", self._has_langgraphs_tables)

    @staticmethod
    @abstractmethod
    def _has_langgraphs_tables(tx: Transaction) -> bool: ...

    @abstractmethod
    def _threads(self, status: str | None, limit: int | None, offset: int) -> list[Any]: ...

    @abstractmethod
    def _delete(self, tx: Transaction, thread_id: str, expected: int | None) -> bool: ...

    def _read(self, query: str, *parameters: Any) -> list[Any]:
        """Run a query, or return no rows if there are no tables. Reading creates nothing."""
        return self._db.execute(query, parameters) if self.tables.look().format else []

    def thread(self, thread_id: str) -> ThreadRow | None:
        for row in self._read(self._thread_query, thread_id):
            if row[1] is None:
                raise DamagedRecordError(_orphan(thread_id) + " Restore a backup, or delete the thread.")
            return ThreadRow(*row)
        if not self.importing and self._is_foreign(thread_id):
            raise _not_imported(f"Thread {thread_id!r} in {self._db.name} was")
        return None

    def threads(self, status: str | None, limit: int | None, offset: int) -> list[ThreadRow]:
        found = self._threads(status, limit, offset)
        if not found and not self.importing and self._is_foreign(None) and not self._threads(None, 1, 0):
            raise _not_imported(f"The threads in {self._db.name} were")
        return [ThreadRow(*row) for row in found]

    def segment(self, thread_id: str, ns: str, before: str) -> list[Row]:
        return self._read(_SEGMENT, thread_id, ns, before)

    def rows(self, thread_id: str, ns: str | None = None) -> list[Row]:
        if ns is None:
            return self._read(f"{_ROWS} ORDER BY ns, checkpoint_id, seq", thread_id)
        return self._read(f"{_ROWS} AND ns = ?2 ORDER BY checkpoint_id, seq", thread_id, ns)

    def _is_foreign(self, thread_id: str | None) -> bool:
        """Say whether LangGraph's tables hold this thread, or any, that was not deleted here."""
        found = self.tables.look()
        if not found.has_foreign:
            return False
        query = "SELECT 1 FROM checkpoints WHERE " + ("true" if thread_id is None else "thread_id = ?")
        if found.format:
            query += " AND CAST(thread_id AS text) NOT IN (SELECT thread_id FROM redraft_dismissed)"
        return bool(self._db.execute(f"{query} LIMIT 1", () if thread_id is None else (thread_id,)))

    def delete(self, thread_id: str, expected: int | None = None) -> bool:
        dismiss = self._is_foreign(thread_id)
        if not self.tables.look().format and not dismiss:
            return expected is None
        self.tables.prepare()
        with self._db.transaction(write=True) as tx:
            is_deleted = self._delete(tx, thread_id, expected)
            if is_deleted and dismiss:
                tx.change("INSERT INTO redraft_dismissed VALUES (?) ON CONFLICT DO NOTHING", thread_id)
            return is_deleted

    def faults(self) -> list[str]:
        orphans = self._read("SELECT thread_id FROM redraft_log EXCEPT SELECT thread_id FROM redraft_threads")
        return [_orphan(thread_id) for (thread_id,) in orphans]


def _orphan(thread_id: str) -> str:
    return f"Thread {thread_id!r} has records, but its row in redraft_threads is missing."


def _not_imported(subject: str) -> StorageError:
    return StorageError(
        f"{subject} written by LangGraph, whose tables Redraft does not read. "
        "Copy them with `redraft import SOURCE --db TARGET`. The two may be the same database."
    )
