"""Transactions on PostgreSQL for sync code, from whatever kind of connection the user has.

An async connection or pool is never driven: we open sync connections like it. Waiting on its event loop
would deadlock whenever that loop is itself waiting for us, as in a sync `invoke` inside a coroutine.
"""

from __future__ import annotations

import inspect
import os
import re
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

from redraft.errors import DamagedRecordError, StorageError

try:
    import psycopg
    import psycopg_pool
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.rows import tuple_row
except ImportError as error:
    raise ImportError(
        "PostgreSQL needs psycopg 3 and its pool. Install Redraft with its `postgres` extra, "
        'or run: pip install "psycopg[binary,pool]"'
    ) from error

Connection = psycopg.Connection[Any]
Conn = (
    Connection
    | psycopg.AsyncConnection[Any]
    | psycopg_pool.ConnectionPool[Any]
    | psycopg_pool.AsyncConnectionPool[Any]
)

MAX_CONNECTIONS = 10
WAIT_SECONDS = 30
CONNECT_SECONDS = 10

_SESSION_SETTINGS = """
SELECT name, current_setting(name) FROM pg_settings WHERE source = 'session' AND name !~ '^transaction_'
UNION ALL SELECT 'role', current_setting('role') WHERE current_setting('role') <> 'none'
"""

# By SQLSTATE, or by its class.
_CAUSES = {
    "53100": "the server's disk is full. Free some space and try again",
    "53300": "the server has too many connections. Close some, or use a smaller pool",
    "25006": "the database is read-only. Connect to the primary, as a user who may write",
    "42501": "permission was denied. Grant this user rights on the schema and its redraft_* tables",
    "55P03": "a table or row is locked by another session. End that one's transaction and try again",
    "57014": "the statement timed out or was cancelled. Try again",
    "57P": "the connection was lost, as the server stopped, restarted or ended it. Try again once it is up",
    "08": "the connection was lost. Check the server and the network, then try again",
    "40": "the transaction collided with another. Try again",
    "XX00": "the server found corrupt data or failed. Read its log",
}

_locks: weakref.WeakKeyDictionary[Connection, threading.RLock] = weakref.WeakKeyDictionary()


class Transaction:
    """Runs statements with `%s` placeholders. Rows are tuples, and nothing is prepared on the server."""

    def __init__(self, conn: Connection) -> None:
        self.conn = conn

    def execute(
        self, sql: str, params: Sequence[Any] | Mapping[str, Any] | None = None, *, binary: bool = False
    ) -> psycopg.Cursor[tuple[Any, ...]]:
        cursor = psycopg.Cursor(self.conn, row_factory=tuple_row)
        return cursor.execute(sql, params, prepare=False, binary=binary)

    def lock(self, name: str) -> None:
        """Wait for a database-wide lock that ends with this transaction, as around creating tables."""
        self.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])


class Database:
    """A URL, a connection or a pool, sync or async. Connects on first use; safe to share among threads."""

    def __init__(self, source: Conn | str, pool_config: Mapping[str, Any] | None = None) -> None:
        options = pool_config or {}
        self._own: _Pool | None = None
        self._settings: Callable[[], Mapping[str, str]] = dict
        self._begin: Callable[[], AbstractContextManager[Connection]]
        if isinstance(source, psycopg.Connection):
            self._begin = partial(_on_connection, source, _locks.setdefault(source, threading.RLock()))
            return
        if isinstance(source, psycopg_pool.ConnectionPool):
            self._begin = partial(_on_pool, source)
            return
        if isinstance(source, str):
            params = _parse(source) | _libpq_only(options.get("kwargs"))
            self._own = _Pool(params.copy, options.get("max_size") or MAX_CONNECTIONS)
        elif isinstance(source, psycopg.AsyncConnection):
            params, self._settings = _describe(source)
            self._own = _Pool(params.copy, MAX_CONNECTIONS)
        elif isinstance(source, psycopg_pool.AsyncConnectionPool):
            self._own = _Pool(partial(_pool_params, source), source.max_size)
            self._settings = _PoolSettings(source)
        else:
            raise TypeError(f"Expected a psycopg 3 connection, a pool or a URL, got {type(source).__name__}.")
        self._begin = self._own.begin
        weakref.finalize(self, self._own.close)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Commit when the block ends, or roll back if it raises. psycopg's errors become `StorageError`."""
        try:
            settings = self._settings()
            with self._begin() as conn:
                transaction = Transaction(conn)
                for setting in settings.items():
                    transaction.execute("SELECT set_config(%s, %s, true)", setting)
                yield transaction
        except psycopg.Error as error:
            raise explain(error) from error

    def close(self) -> None:
        """Close the connections that we opened. The user's own stay open."""
        if self._own:
            self._own.close()


def explain(error: psycopg.Error) -> StorageError:
    """Return the error to raise for one of psycopg's, which stays available as its `__cause__`."""
    state = error.sqlstate or ""
    detail = " ".join((error.diag.message_primary or str(error)).split())
    cause = next((text for code, text in _CAUSES.items() if state.startswith(code)), None)
    if isinstance(error, psycopg_pool.PoolClosed):
        cause = "the pool is closed. Open it first"
    elif isinstance(error, psycopg_pool.PoolTimeout):
        cause = "the pool gave no connection in time. Check that the server is up, or enlarge the pool"
    elif not state and isinstance(error, psycopg.OperationalError):
        cause = "the connection failed or was lost. Check that the server is up and that the URL is right"
    kind = DamagedRecordError if state in ("XX001", "XX002") else StorageError
    return kind("Cannot use the PostgreSQL database: " + (f"{cause} ({detail})." if cause else detail))


@contextmanager
def _on_connection(conn: Connection, lock: threading.RLock) -> Iterator[Connection]:
    with lock, conn.transaction():
        yield conn


@contextmanager
def _on_pool(pool: psycopg_pool.ConnectionPool[Any]) -> Iterator[Connection]:
    # After a restart every idle connection is dead. The pool replaces each one that we hand back.
    for tries_left in range(pool.max_size, -1, -1):
        with ExitStack() as stack:
            conn = pool.getconn()
            stack.callback(pool.putconn, conn)
            if _began(stack, conn, may_retry=tries_left > 0):
                yield conn
                return


def _began(stack: ExitStack, conn: Connection, *, may_retry: bool) -> bool:
    """Begin a transaction. A connection that is dead by then has done nothing, so another may be tried."""
    try:
        stack.enter_context(conn.transaction())
    except psycopg.Error:
        if may_retry and conn.closed:
            return False
        raise
    return True


class _Pool:
    """Our own connections. psycopg's pool would report a wrong password or port as a timeout, 30 s later."""

    def __init__(self, params: Callable[[], dict[str, Any]], size: int) -> None:
        self._params, self._size, self._closed = params, size, False
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._idle: list[Connection] = []
        self._slots = threading.BoundedSemaphore(self._size)
        self._lock = threading.Lock()

    @contextmanager
    def begin(self) -> Iterator[Connection]:
        if self._pid != os.getpid():  # A forked child must not speak on its parent's sockets.
            self._reset()
        while True:
            with ExitStack() as stack:
                if not self._slots.acquire(timeout=WAIT_SECONDS):
                    raise psycopg_pool.PoolTimeout(f"all {self._size} connections are in use")
                stack.callback(self._slots.release)
                with self._lock:
                    idle = self._idle.pop() if self._idle else None
                conn = idle or self._connect()
                stack.callback(self._give_back, conn)
                if _began(stack, conn, may_retry=idle is not None):
                    yield conn
                    return

    def _connect(self) -> Connection:
        if self._closed:
            raise StorageError("Cannot use the PostgreSQL database: it was closed. Open it again.")
        params = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS), **self._params()}
        conn = psycopg.Connection.connect(autocommit=True, prepare_threshold=None, **params)
        conn.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        return conn

    def _give_back(self, conn: Connection) -> None:
        with self._lock:
            if self._closed or conn.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                conn.close()
            else:
                self._idle.append(conn)

    def close(self) -> None:
        if self._pid != os.getpid():
            self._reset()
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().close()


def _parse(url: str) -> dict[str, Any]:
    """Parse a URL. libpq quotes a malformed one, or takes part of its password for the host or port."""
    try:
        params: dict[str, Any] | None = conninfo_to_dict(url)
    except psycopg.Error:
        params = None
    stray_at = re.match(r"postgres(ql)?://[^?]*[@/][^?]*@", url)
    if params is None or stray_at or not re.fullmatch(r"[\d,]*", params.get("port", "")):
        raise StorageError(
            "The PostgreSQL URL is malformed. Write postgresql://user:password@host:port/database, "
            "and percent-encode any @, /, ? or % within a part."
        )
    return params


def _libpq_only(kwargs: Mapping[str, Any] | None) -> dict[str, Any]:
    ours = ("autocommit", "prepare_threshold", "row_factory", "cursor_factory", "context")
    return {name: value for name, value in (kwargs or {}).items() if name not in ours}


def _describe(conn: psycopg.AsyncConnection[Any]) -> tuple[dict[str, Any], Callable[[], dict[str, str]]]:
    """Return how to connect as `conn` did, and what was `SET` on it, such as its `search_path`."""
    try:
        params = {o.keyword.decode(): o.val.decode() for o in conn.pgconn.info if o.val}
        if conn.pgconn.pipeline_status or conn.lock.locked():
            # It cannot be asked just now. PostgreSQL 18 and later report this setting unasked.
            path = conn.info.parameter_status("search_path")
            return params, ({"search_path": path} if path else {}).copy
        result = conn.pgconn.exec_(_SESSION_SETTINGS.encode())
        if result.status != psycopg.pq.ExecStatus.TUPLES_OK:
            raise psycopg.errors.error_from_result(result)
    except psycopg.Error as error:
        raise explain(error) from error

    def cell(row: int, column: int) -> str:
        return (result.get_value(row, column) or b"").decode()

    return params, {cell(row, 0): cell(row, 1) for row in range(result.ntuples)}.copy


def _pool_params(pool: psycopg_pool.AsyncConnectionPool[Any]) -> dict[str, Any]:
    def resolve(value: Any) -> Any:  # Pools take functions here, for credentials that rotate.
        value = value() if callable(value) else value
        return _wait(value) if inspect.isawaitable(value) else value

    return _parse(resolve(pool.conninfo) or "") | _libpq_only(resolve(pool.kwargs))


class _PoolSettings:
    """What an async pool's `configure` function sets, learnt once by running it on a spare connection."""

    def __init__(self, pool: psycopg_pool.AsyncConnectionPool[Any]) -> None:
        self._pool = pool
        self._known: Mapping[str, str] | None = None if pool._configure else {}

    def __call__(self) -> Mapping[str, str]:
        if self._known is None:
            self._known = _wait(self._learn(_pool_params(self._pool)))
        return self._known

    async def _learn(self, params: dict[str, Any]) -> Mapping[str, str]:
        assert self._pool._configure
        async with await psycopg.AsyncConnection.connect(autocommit=True, **params) as conn:
            await self._pool._configure(conn)
            return _describe(conn)[1]()


def _wait(awaitable: Awaitable[Any]) -> Any:
    """Await on a loop in another thread, since this thread may be running one."""
    import asyncio

    async def main() -> Any:
        return await awaitable

    with ThreadPoolExecutor(1) as executor:
        return executor.submit(asyncio.run, main()).result()
