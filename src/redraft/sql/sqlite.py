"""Opening SQLite databases, and saying what their errors mean."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary, WeakSet

from redraft.errors import DamagedRecordError, StorageError
from redraft.sql.base import WriteDeniedError, unstorable_text

BUSY_SECONDS = 30.0
Statement: TypeAlias = tuple[str, Sequence[Any]]
_SYNC_EACH_COMMIT, _SYNC_LATER = "PRAGMA synchronous=2", "PRAGMA synchronous=1"
"""FULL and NORMAL. They act when they are compiled, so a script is quicker than a cached statement."""

_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full. Free some space and try again",
    sqlite3.SQLITE_BUSY: (
        "it is locked by another connection, which may be the one that you passed in. "
        "End that one's transaction and try again"
    ),
    sqlite3.SQLITE_LOCKED: "it is locked by another connection. End that one's transaction and try again",
    sqlite3.SQLITE_READONLY: "it is read-only. Allow writing to the file and to its folder",
    sqlite3.SQLITE_NOTADB: "the file is not a database. Check the path",
    sqlite3.SQLITE_CORRUPT: "the file is corrupt. Restore it from a backup",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened. Check that it is a file that this user may read and write",
    sqlite3.SQLITE_IOERR: "the disk failed to read or write. Check its free space, quota and health",
}
_KINDS = {sqlite3.SQLITE_CORRUPT: DamagedRecordError, sqlite3.SQLITE_READONLY: WriteDeniedError}


class _Own(sqlite3.Connection):
    """A connection that nobody else holds."""

    uri: str | None = None


_stand_ins: WeakKeyDictionary[Any, sqlite3.Connection] = WeakKeyDictionary()
_borrowed_lock = threading.RLock()


def connect(path: str | os.PathLike[str]) -> sqlite3.Connection:
    """Open a path or `file:` URI in autocommit mode. Any thread may use it, under the caller's lock."""
    name = os.fspath(path)
    try:
        conn = sqlite3.connect(
            name,
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            factory=_Own,
            uri=name.startswith("file:"),
        )
        conn.execute("PRAGMA secure_delete = ON").fetchall()  # Or an erased credential stays in the file.
        conn.execute("PRAGMA fullfsync = ON").fetchall()  # On macOS, fsync stops at the drive's cache.
    except sqlite3.Error as error:
        raise explain(error, name) from error
    conn.uri = name if name.startswith("file:") else None
    return conn


def adopt(conn: Any) -> sqlite3.Connection:
    """Return our own connection to the file of a sqlite3 or aiosqlite one; in memory, a borrowed one."""
    if isinstance(conn, sqlite3.Connection):
        path = path_of(conn)
        return connect(_same_access(conn, path)) if path else conn
    if not hasattr(conn, "_connector"):
        raise TypeError(
            f"Expected a sqlite3 or aiosqlite connection, got {type(conn).__name__}. "
            "To open a path, use from_conn_string()."
        )
    # aiosqlite answers only through an event loop, and may not have connected yet.
    try:
        with closing(conn._connector()) as probe:
            path = path_of(probe)
            name = path and _same_access(probe, path)
    except sqlite3.Error as error:
        raise explain(error, "of this aiosqlite connection") from error
    if path:
        return connect(name)
    # Its memory belongs to its own thread, so all who adopt it share a stand-in.
    return _stand_ins.setdefault(
        conn, sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    )


def _same_access(conn: sqlite3.Connection, path: str) -> str:
    """Return a name for the file that is read-only if `conn` is. Only trying to write tells."""
    if conn.in_transaction:
        return path
    cursor = _cursor(conn)
    [(patience,)] = cursor.execute("PRAGMA busy_timeout").fetchall()
    try:
        for statement in ("PRAGMA busy_timeout = 0", "BEGIN", "PRAGMA user_version = 0"):
            cursor.execute(statement).fetchall()
    except sqlite3.Error as error:
        if _code(error) == sqlite3.SQLITE_READONLY:
            return f"{Path(path).as_uri()}?mode=ro"
    finally:
        if conn.in_transaction:
            cursor.execute("ROLLBACK")
        cursor.execute(f"PRAGMA busy_timeout = {patience}").fetchall()
    return path


def path_of(conn: sqlite3.Connection) -> str:
    """Return the file behind a connection, or "" if it is in memory."""
    try:
        return os.fsdecode(_cursor(conn).execute("PRAGMA database_list").fetchall()[0][2])
    except sqlite3.Error as error:
        raise explain(error, "of this connection") from error


def enable_wal(conn: sqlite3.Connection) -> None:
    """Switch to write-ahead logging. SQLite does not wait for this lock by itself, so we do."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            conn.execute("PRAGMA journal_mode=WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)


def explain(error: sqlite3.Error | UnicodeEncodeError, path: str | os.PathLike[str]) -> StorageError:
    """Return the error to raise for one of SQLite's: the database, the cause and the remedy."""
    if isinstance(error, UnicodeEncodeError):
        return unstorable_text(error)
    name, code = os.fspath(path) or ":memory:", _code(error)
    cause = _CAUSES.get(code)
    folder = os.path.dirname(name.removeprefix("file:"))
    if code == sqlite3.SQLITE_CANTOPEN and folder and not os.path.isdir(folder):
        cause = f"the folder {folder} does not exist. Create it, or correct the path"
    elif "same thread" in str(error):
        cause = "its connection is bound to one thread. Open it with check_same_thread=False"
    elif "closed database" in str(error):
        cause = "it was closed, as at the end of a `with` block. Open it again"
    kind = _KINDS.get(code, StorageError)
    return kind(f"Cannot use the SQLite database {name}: " + (f"{cause} ({error})." if cause else str(error)))


class SqliteTransaction:
    """A `Transaction` on a cursor."""

    is_postgres = False

    def __init__(self, cursor: sqlite3.Cursor) -> None:
        self.conn, self._cursor = cursor.connection, cursor

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        return self._cursor.execute(sql, parameters).fetchall()

    def change(self, sql: str, *parameters: Any) -> int:
        return self._cursor.execute(sql, parameters).rowcount

    @contextmanager
    def stream(self, sql: str, *parameters: Any) -> Iterator[Iterator[Any]]:
        with closing(_cursor(self.conn)) as cursor:
            yield cursor.execute(sql, parameters)

    def lock(self, name: str) -> None:
        """Do nothing, since a transaction that writes has the whole file already."""

    def tables(self, *names: str) -> set[str]:
        return {name for name in names if self.rows("SELECT 1 FROM sqlite_master WHERE name = ?", name)}


class SqliteDatabase:
    """A `SqlDatabase` on one connection and its lock. It takes a path, or a connection to `adopt`."""

    is_postgres = False

    def __init__(self, source: Any, *, page_bytes: int = 4096) -> None:
        self._page_bytes = page_bytes
        is_path = isinstance(source, str | os.PathLike)
        self.conn = connect(source) if is_path else adopt(source)
        self._location = os.fspath(source) if is_path else path_of(self.conn)
        self.name = f"the SQLite database {self._location or ':memory:'}"
        self._wal_due = self.is_own = isinstance(self.conn, _Own)
        # A saver and a store may have borrowed the same connection.
        self._lock = threading.RLock() if self.is_own else _borrowed_lock
        self._syncs: bool | None = None
        self.path = path_of(self.conn)
        """The database's file, or "" if it is in memory."""
        self._reopen = getattr(self.conn, "uri", None) or self.path
        if self.path:
            _on_files.add(self)

    @cached_property
    def conn(self) -> sqlite3.Connection:
        """A forked child's own connection."""
        return connect(self._reopen)

    @property
    def is_in_users_transaction(self) -> bool:
        with self._lock:
            return not self.is_own and self.conn.in_transaction

    def scope(self) -> str:
        return ""

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._lock:
            try:
                return _cursor(self.conn).execute(sql, parameters).fetchall()
            except (sqlite3.Error, UnicodeEncodeError) as error:
                raise explain(error, self._location) from error

    def write(self, sql: str, parameters: Sequence[Any], sync: bool, then: Sequence[Statement] = ()) -> bool:
        """Commit a statement and, only if it changed a row, `then` others. Return whether it did."""
        with self._lock:
            if self.is_own and not then and sync is self._syncs:  # A lone statement needs no BEGIN.
                try:
                    return self.conn.execute(sql, parameters).rowcount > 0
                except (sqlite3.Error, UnicodeEncodeError) as error:
                    raise explain(error, self._location) from error
        with self.transaction(write=True, sync=sync) as tx:
            if not tx.change(sql, *parameters):
                return False
            for other, its in then:
                tx.change(other, *its)
            return True

    @contextmanager
    def transaction(self, *, write: bool, sync: bool = True) -> Iterator[SqliteTransaction]:
        with self._lock:
            try:
                if write and sync is not self._syncs:
                    self._prepare_to_write(sync)
                cursor = _cursor(self.conn)
                commit, rollback = _begin(cursor, "BEGIN IMMEDIATE" if write else "BEGIN")
                try:
                    yield SqliteTransaction(cursor)
                    cursor.execute(commit)
                except BaseException:
                    if self.conn.in_transaction:
                        cursor.execute(rollback)
                    raise
            except (sqlite3.Error, UnicodeEncodeError) as error:
                raise explain(error, self._location) from error

    def reading(self) -> AbstractContextManager[SqliteTransaction]:
        return self.transaction(write=False)

    def _prepare_to_write(self, sync: bool) -> None:
        if self._wal_due:
            if self.conn.execute("PRAGMA page_count").fetchall() == [(0,)]:
                # Only a new file can choose these.
                self.conn.execute(f"PRAGMA page_size = {self._page_bytes}")
                self.conn.execute("PRAGMA auto_vacuum = INCREMENTAL")
            enable_wal(self.conn)
            self._wal_due = False
        if self.is_own:
            self._syncs = None
            self.conn.executescript(_SYNC_EACH_COMMIT if sync else _SYNC_LATER)
            self._syncs = sync

    def compact(self, thorough: bool) -> None:
        """Give free pages back to the file system. A file that others made needs a rebuild for that."""
        with self._lock:
            if not self.is_own:
                return
            try:
                if thorough and self.execute("SELECT 1 FROM sqlite_master WHERE name = 'redraft_words'"):
                    # The index keeps the words of deleted threads until its segments merge.
                    self.execute("INSERT INTO redraft_words (redraft_words) VALUES ('optimize')")
                if self.execute("PRAGMA auto_vacuum") == [(2,)]:
                    self.conn.executescript("PRAGMA incremental_vacuum")
                elif thorough:
                    self.conn.execute("VACUUM")
                if thorough:
                    self.conn.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            except sqlite3.Error as error:
                raise explain(error, self._location) from error

    def close(self) -> None:
        with self._lock:
            _on_files.discard(self)
            if self.is_own:
                self.conn.close()


_on_files: WeakSet[SqliteDatabase] = WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    _forking.held = sorted(_on_files, key=id)
    for database in _forking.held:
        database._lock.acquire()


def _after_fork(*, is_child: bool) -> None:
    """A child inherits SQLite's belief that it holds the file's locks, but not the locks: start anew."""
    for database in vars(_forking).pop("held", ()):
        if is_child and (conn := vars(database).pop("conn", None)) is not None:
            conn.close()
            database._syncs = None
        database._lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(is_child=False),
        after_in_child=lambda: _after_fork(is_child=True),
    )


def _begin(cursor: sqlite3.Cursor, statement: str) -> tuple[str, str]:
    """Begin a transaction, and return the statements that commit it and roll it back."""
    if cursor.connection.in_transaction:  # A borrowed one is inside its owner's, which is not ours to end.
        cursor.execute("SAVEPOINT redraft")
        return "RELEASE redraft", "ROLLBACK TO redraft"
    cursor.execute(statement)
    return "COMMIT", "ROLLBACK"


def _cursor(conn: sqlite3.Connection) -> sqlite3.Cursor:
    cursor = conn.cursor()
    cursor.row_factory = None
    return cursor


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
