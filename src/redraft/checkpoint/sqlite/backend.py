"""The log in a SQLite database."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final, get_args

from redraft.checkpoint.log.backend import SqlBackend
from redraft.checkpoint.log.rows import FORMAT, WHOLE, Row, ThreadRow
from redraft.checkpoint.sqlite.bundles import PAGE_BYTES, Bundle, begun_by, through_first, unbundled
from redraft.checkpoint.sqlite.owners import Owners
from redraft.engine.model.records import ThreadStatus
from redraft.errors import StorageError
from redraft.sql.sqlite import SqliteDatabase, Statement

_SCHEMA: Final = (
    "CREATE TABLE IF NOT EXISTS redraft_log_format (version INTEGER NOT NULL)",
    f"INSERT INTO redraft_log_format SELECT {FORMAT} WHERE NOT EXISTS (SELECT 1 FROM redraft_log_format)",
    """CREATE TABLE IF NOT EXISTS redraft_threads (
        thread_id TEXT PRIMARY KEY, version INTEGER NOT NULL, status TEXT NOT NULL,
        updated_at INTEGER NOT NULL, summary BLOB NOT NULL)""",
    "CREATE INDEX IF NOT EXISTS redraft_threads_by_status ON redraft_threads (status, updated_at)",
    """CREATE TABLE IF NOT EXISTS redraft_log (
        seq INTEGER PRIMARY KEY, thread_id TEXT NOT NULL, ns TEXT NOT NULL, checkpoint_id TEXT NOT NULL,
        kind INTEGER NOT NULL, body BLOB NOT NULL)""",
    "CREATE INDEX IF NOT EXISTS redraft_log_by_checkpoint ON redraft_log (thread_id, ns, checkpoint_id)",
    "CREATE TABLE IF NOT EXISTS redraft_dismissed (thread_id TEXT PRIMARY KEY)",
)
_TABLES: Final = """SELECT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'redraft_log_format'),
    (SELECT count(*) = 3 FROM pragma_table_info('checkpoints')
     WHERE name IN ('thread_id', 'checkpoint', 'metadata'))"""
_THREADS: Final = "SELECT thread_id, version, status, updated_at, summary FROM redraft_threads"
_THREAD: Final = f"""{_THREADS} WHERE thread_id = ?1
    UNION ALL SELECT thread_id, NULL, NULL, NULL, NULL FROM redraft_log WHERE thread_id = ?1 LIMIT 1"""
_ROWS: Final = "SELECT ns, checkpoint_id, kind, body FROM redraft_log WHERE thread_id = ?1"
_IN_NS: Final = "FROM redraft_log WHERE thread_id = ?1 AND ns = ?2"
_SEGMENT: Final = f"""{_ROWS} AND ns = ?2
    AND checkpoint_id >= coalesce((SELECT checkpoint_id {_IN_NS} AND checkpoint_id < ?3 AND kind <= {WHOLE}
                                   ORDER BY checkpoint_id DESC LIMIT 1), '')
    AND checkpoint_id <= coalesce((SELECT min(checkpoint_id) {_IN_NS} AND checkpoint_id >= ?3), ?3)
    ORDER BY checkpoint_id, seq"""
_CREATE: Final = "INSERT OR IGNORE INTO redraft_threads VALUES (?, ?, ?, ?, ?)"
_SWAP: Final = """UPDATE redraft_threads SET version = ?2, status = ?3, updated_at = ?4, summary = ?5
    WHERE thread_id = ?1 AND version = ?6 AND ?7 IN (0, updated_at)"""
_COUNT: Final = """UPDATE redraft_threads SET updated_at = ?3 + 1
    WHERE thread_id = ?1 AND version = ?2 AND updated_at = ?3"""
_CLEAR: Final = "DELETE FROM redraft_log WHERE thread_id = ?"
_INTO: Final = "INSERT OR FAIL INTO redraft_log (thread_id, ns, checkpoint_id, kind, body)"
"""After an error all is rolled back, so SQLite need not be ready to undo just this statement."""
_AT_ONCE: Final = 8
_INSERTS: Final = [f"{_INTO} VALUES " + ", ".join(["(?1, ?, ?, ?, ?)"] * n) for n in range(_AT_ONCE + 1)]
"""By the number of rows."""
_EXTEND: Final = "UPDATE redraft_log SET body = ?2 WHERE seq = ?1"
_INSERT_IF_HELD: Final = f"""{_INTO} SELECT ?1, ?2, ?3, ?4, ?5
    FROM redraft_threads WHERE thread_id = ?1 AND version = ?6"""
_EXTEND_IF_HELD: Final = f"""{_EXTEND}
    AND ?3 = (SELECT version FROM redraft_threads WHERE thread_id = redraft_log.thread_id)"""
_IS_HELD: Final = "UPDATE redraft_threads SET version = version WHERE thread_id = ? AND version = ?"
"""It counts as a change, but SQLite writes no page whose bytes stay the same."""
_blob: Final = bytearray
"""sqlite3 binds this at once. For bytes and None it looks for an adapter, which costs more than a copy."""


class SqliteBackend(SqlBackend):
    newest_format = FORMAT

    def __init__(self, source: Any) -> None:
        self.db = SqliteDatabase(source, page_bytes=PAGE_BYTES)
        self.name = f"the SQLite database {self.db.name or ':memory:'}"
        self._owners = Owners(self.db.path) if self.db.path else None
        self._bundles: dict[int, Bundle | None] = {}
        """For each version that is held: the row that its next record may join."""
        self._times: dict[int, int] = {}
        """On a borrowed connection, each commit adds 1 to its thread's time, so that a rollback shows."""

    def close(self) -> None:
        self.db.close()

    def _query(self, query: str, *parameters: Any) -> list[Any]:
        return self.db.execute(query.replace("$", "?"), parameters)

    def _tables(self) -> tuple[bool, bool]:
        [(ours, theirs)] = self.db.execute(_TABLES)
        return bool(ours), bool(theirs)

    def _is_in_users_transaction(self) -> bool:
        return not self.db.is_own and self.db.conn.in_transaction

    def _create(self) -> None:
        with self.db.transaction(write=True, sync=False) as cursor:  # Whatever is synced later covers this.
            for statement in _SCHEMA:
                cursor.execute(statement)

    def _thread(self, thread_id: str) -> list[Any]:
        return self.db.execute(_THREAD, (thread_id,)) if self._ready or self._exists() else []

    def _threads(self, status: str | None, limit: int | None, offset: int) -> list[Any]:
        statuses: tuple[str, ...] = ()
        if status is None and limit is None:  # This finds a row whose status is damaged, too.
            query = _THREADS
        else:  # SQLite merges the parts in the order of their index.
            statuses = get_args(ThreadStatus) if status is None else (status,)
            query = " UNION ALL ".join([f"{_THREADS} WHERE status = ?"] * len(statuses))
        page = -1 if limit is None else limit, offset
        return self._read(f"{query} ORDER BY updated_at DESC LIMIT ? OFFSET ?", *statuses, *page)

    def rewrite(self, expected: int | None, new: ThreadRow, rows: Sequence[Row]) -> bool:
        return self.swap(expected, new, rows, True, clears=True)

    def swap(
        self, expected: int | None, new: ThreadRow, rows: Sequence[Row], sync: bool, *, clears: bool = False
    ) -> bool:
        if not self._ready:
            self.setup()
        thread_id, version, status, updated_at, summary = new
        last = None if clears or expected is None else self._bundles.get(expected)
        then, last = self._statements(thread_id, rows, last)
        if clears:
            then.insert(0, (_CLEAR, (thread_id,)))
        if expected is None:
            seq = self.db.write(_CREATE, (thread_id, version, status, updated_at, _blob(summary)), sync, then)
        else:
            time = self._times.get(expected, 0)
            columns = thread_id, version, status, updated_at, _blob(summary), expected, time
            seq = self.db.write(_SWAP, columns, sync, then)
        if seq is None:
            return expected is not None and self._refused(thread_id, expected)
        if self.db.is_own:
            self._leave_open(version, last, seq)
        elif version in self._bundles:
            self._times[version] = updated_at
        return True

    def _refused(self, thread_id: str, version: int) -> bool:
        if self._times.pop(version, None) and any(row[1] == version for row in self._thread(thread_id)):
            raise StorageError(
                f"A rollback on the connection of {self.name} took back steps of thread {thread_id!r}, so "
                "this run stops. To go on from the steps that are left, call invoke(None, config)."
            )
        return False

    def _statements(
        self, thread_id: str, rows: Sequence[Row], last: Bundle | None
    ) -> tuple[list[Statement], Bundle | None]:
        """Return what stores these records, and the row that the next may join. They may join `last`."""
        statements: list[Statement] = []
        columns: list[Any] = [thread_id]
        count = 0
        for row in rows:
            if last is None or not last.takes(row):
                if count == _AT_ONCE:
                    statements.append((_INSERTS[count], columns))
                    columns, count = [thread_id], 0
                ns, id, kind, body = row
                columns += ns, id, kind, _blob(body)
                count += 1
                last = begun_by(row) if self.format > 1 else None
            elif last.seq:
                statements = [(_EXTEND, (last.seq, last.body))]
            else:
                columns[-1] = last.body
        if count:
            statements.append((_INSERTS[count], columns))
        return statements, last

    def _leave_open(self, version: int, last: Bundle | None, inserted: int) -> None:
        if version in self._bundles:
            self._bundles[version] = last
            if last is not None and not last.seq:
                last.seq = inserted

    def append(self, thread_id: str, version: int, rows: Sequence[Row], sync: bool) -> bool:
        if version in self._times:
            return self._append_and_count(thread_id, version, rows, sync)
        last = self._bundles.get(version)
        if len(rows) != 1:
            then, last = self._statements(thread_id, rows, last)
            seq = self.db.write(_IS_HELD, (thread_id, version), sync, then)
        elif last is not None and last.takes(rows[0]):
            return self.db.write(_EXTEND_IF_HELD, (last.seq, last.body, version), sync) is not None
        else:
            ns, id, kind, body = row = rows[0]
            last = begun_by(row) if self.format > 1 else None
            seq = self.db.write(_INSERT_IF_HELD, (thread_id, ns, id, kind, _blob(body), version), sync)
        if seq is not None:
            self._leave_open(version, last, seq)
        return seq is not None

    def _append_and_count(self, thread_id: str, version: int, rows: Sequence[Row], sync: bool) -> bool:
        time = self._times.get(version, 0)
        then, _ = self._statements(thread_id, rows, None)
        if self.db.write(_COUNT, (thread_id, version, time), sync, then) is None:
            return self._refused(thread_id, version)
        self._times[version] = time + 1
        return True

    def segment(self, thread_id: str, ns: str, before: str) -> list[Row]:
        return through_first(unbundled(self._read(_SEGMENT, thread_id, ns, before)), before)

    def rows(self, thread_id: str, ns: str | None = None) -> list[Row]:
        if ns is None:
            return unbundled(self._read(f"{_ROWS} ORDER BY ns, checkpoint_id, seq", thread_id))
        return unbundled(self._read(f"{_ROWS} AND ns = ?2 ORDER BY checkpoint_id, seq", thread_id, ns))

    def _delete(self, thread_id: str, expected: int | None, dismiss: bool) -> bool:
        with self.db.transaction(write=True) as cursor:
            cursor.execute(
                "DELETE FROM redraft_threads WHERE thread_id = ? AND version = coalesce(?, version)",
                (thread_id, expected),
            )
            if expected is not None and not cursor.rowcount:
                return False
            cursor.execute(_CLEAR, (thread_id,))
            if dismiss:
                cursor.execute("INSERT OR IGNORE INTO redraft_dismissed VALUES (?)", (thread_id,))
            return True

    def compact(self, thorough: bool) -> None:
        if self._exists():
            self.db.compact(thorough)

    def faults(self) -> list[str]:
        found = [text for (text,) in self.db.execute("PRAGMA integrity_check(20)") if text != "ok"]
        return [f"The file is corrupt: {' '.join(text.split())}" for text in found] or super().faults()

    def hold(self, version: int) -> None:
        if not self._ready:
            self.setup()
        if self._owners is not None:
            self._owners.hold(version)
        self._bundles[version] = None

    def release(self, version: int) -> None:
        self._bundles.pop(version, None)
        self._times.pop(version, None)
        if self._owners is not None:
            self._owners.release(version)

    def alive(self, thread: ThreadRow) -> bool:
        return self._owners is not None and self._owners.alive(thread.version)
