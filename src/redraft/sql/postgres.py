"""Transactions on PostgreSQL for sync code, from whatever kind of connection the user has.

An async connection or pool is never driven: we open sync connections like it. Waiting on its event loop
would deadlock whenever that loop is itself waiting for us, as in a sync `invoke` inside a coroutine.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from redraft.errors import DamagedRecordError, StorageError
from redraft.sql.base import unstorable_text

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

from redraft.sql.pools import IDLE, Borrowed, Connection, Pool

Conn = (
    Connection
    | psycopg.AsyncConnection[Any]
    | psycopg_pool.ConnectionPool[Any]
    | psycopg_pool.AsyncConnectionPool[Any]
)

MAX_CONNECTIONS = 10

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
    "54000": "an id, a name or a value is too long for it. Use a shorter one",
    "3F000": "its search_path names no schema that exists. Create the schema",
    "57014": "the statement timed out or was cancelled. Try again",
    "57P": "the connection was lost, as the server stopped, restarted or ended it. Try again once it is up",
    "08": "the connection was lost. Check the server and the network, then try again",
    "40": "the transaction collided with another. Try again",
    "XX00": "the server found corrupt data or failed. Read its log",
}


class Transaction:
    """Runs statements with `%s` placeholders. Rows are tuples, and nothing is prepared on the server."""

    def __init__(self, conn: Connection) -> None:
        self.conn = conn

    def execute(
        self, sql: str, params: Sequence[Any] | Mapping[str, Any] | None = None, *, binary: bool = False
    ) -> psycopg.Cursor[tuple[Any, ...]]:
        cursor = psycopg.Cursor(self.conn, row_factory=tuple_row)
        return cursor.execute(sql, params, prepare=False, binary=binary)

    def run(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        """Run a statement with `$1` placeholders, and return its rows."""
        return _run(self.conn, sql, params, False)

    def lock(self, name: str) -> None:
        """Wait for a database-wide lock that ends with this transaction, as around creating tables."""
        self.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])


def _run(conn: Connection, sql: str, params: Sequence[Any], prepare: bool) -> list[Any]:
    cursor = psycopg.RawCursor(conn, row_factory=tuple_row).execute(sql, params, prepare=prepare, binary=True)
    if conn.pgconn.pipeline_status:
        with conn.pipeline() as pipeline:
            pipeline.sync()
    return cursor.fetchall() if cursor.rownumber is not None else []


class PostgresDatabase:
    """A URL, a connection or a pool, sync or async. Connects on first use; safe to share among threads."""

    def __init__(self, source: Conn | str, pool_config: Mapping[str, Any] | None = None) -> None:
        options = pool_config or {}
        self._settings: Callable[[], Mapping[str, str]] = dict
        self._source: Pool | Borrowed
        if isinstance(source, psycopg.Connection | psycopg_pool.ConnectionPool):
            self._source = Borrowed(source)
        elif isinstance(source, str):
            params = _parse(source) | _libpq_only(options.get("kwargs"))
            self._source = Pool(params.copy, options.get("max_size") or MAX_CONNECTIONS)
        elif isinstance(source, psycopg.AsyncConnection):
            params, self._settings = _describe(source)
            self._source = Pool(params.copy, MAX_CONNECTIONS)
        elif isinstance(source, psycopg_pool.AsyncConnectionPool):
            self._source = Pool(partial(_pool_params, source), source.max_size)
            self._settings = _PoolSettings(source)
        else:
            raise TypeError(f"Expected a psycopg 3 connection, a pool or a URL, got {type(source).__name__}.")

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            conn = self._source.take()
            try:
                yield conn
            finally:
                self._source.give_back(conn)
        except (psycopg.Error, UnicodeEncodeError) as error:
            raise explain(error) from error

    @contextmanager
    def _begin(self, conn: Connection) -> Iterator[Transaction]:
        settings = self._settings()
        with conn.transaction():
            transaction = Transaction(conn)
            for setting in settings.items():
                transaction.execute("SELECT set_config(%s, %s, true)", setting)
            yield transaction

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Commit when the block ends, or roll back if it raises. psycopg's errors become `StorageError`."""
        with self._connection() as conn, self._begin(conn) as transaction:
            yield transaction

    def execute(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        """Commit one statement with `$1` placeholders, in one round trip where the connection allows."""
        prepare = self.is_direct
        with self._connection() as conn:
            pgconn = conn.pgconn
            if pgconn.transaction_status != IDLE or pgconn.pipeline_status or self._settings():
                with self._begin(conn) as transaction:
                    # The transaction may be its owner's, which must stay as durable as it was.
                    [(durability,)] = transaction.run("SELECT current_setting('synchronous_commit')")
                    rows = transaction.run(sql, params)
                    transaction.run("SELECT set_config('synchronous_commit', $1, true)", (durability,))
                    return rows
            if conn.autocommit:
                return _run(conn, sql, params, prepare)
            with _autocommit(conn):
                return _run(conn, sql, params, prepare)

    @cached_property
    def is_direct(self) -> bool:
        """Whether a connection is one session. A pooler shows itself by making up the server's process id."""
        with self.transaction() as transaction:
            if transaction.conn.info.encoding == "ascii":
                raise StorageError(
                    "Cannot use the PostgreSQL database: this connection has no encoding (SQL_ASCII). "
                    "Connect with client_encoding=UTF8."
                )
            return transaction.run("SELECT pg_backend_pid()") == [(transaction.conn.info.backend_pid,)]

    @property
    def is_in_users_transaction(self) -> bool:
        if isinstance(self._source, Pool) or self._source.pool is not None:
            return False
        with self._connection() as conn:
            return conn.pgconn.transaction_status != IDLE

    def params(self) -> dict[str, Any]:
        """Return how to open a connection like ours. Only for a database that was given as a URL."""
        assert isinstance(self._source, Pool)
        return self._source.full_params()

    def apart(self) -> PostgresDatabase:
        """Return one more connection to the same tables, for work that must never wait for the others."""
        other = PostgresDatabase("")
        if isinstance(source := self._source, Pool):
            other._source, other._settings = Pool(source.params, 1), self._settings
            return other
        with self._connection() as conn:
            params = _params_of(conn)
            with conn.transaction():
                other._settings = dict(Transaction(conn).run(_SESSION_SETTINGS)).copy
        other._source = Pool(partial(_pool_params, source.pool) if source.pool else params.copy, 1)
        return other

    def vacuum(self, *tables: str) -> None:
        """Make the space of deleted rows free for new ones. That cannot be done inside a transaction."""
        with self.transaction() as transaction:
            names = transaction.run(
                "SELECT relnamespace::regnamespace || '.' || relname FROM pg_class "
                "WHERE oid = ANY ($1::text[]::regclass[])",
                (list(tables),),
            )
        other = self.apart()
        try:
            with other._connection() as conn:
                Transaction(conn).execute("VACUUM " + ", ".join(name for (name,) in names))
        finally:
            other.close()

    def close(self) -> None:
        """Close the connections that we opened. The user's own stay open."""
        if isinstance(self._source, Pool):
            self._source.close()


@contextmanager
def _autocommit(conn: Connection) -> Iterator[None]:
    conn.autocommit = True
    try:
        yield
    finally:
        if conn.pgconn.transaction_status == IDLE:
            conn.autocommit = False


def explain(error: psycopg.Error | UnicodeEncodeError) -> StorageError:
    """Return the error to raise for one of psycopg's, which stays available as its `__cause__`."""
    if isinstance(error, UnicodeEncodeError):
        return unstorable_text(error)
    state = error.sqlstate or ""
    detail = " ".join((error.diag.message_primary or str(error)).split())
    cause = next((text for code, text in _CAUSES.items() if state.startswith(code)), None)
    if isinstance(error, psycopg_pool.PoolClosed):
        cause = "the pool is closed. Open it first"
    elif isinstance(error, psycopg_pool.PoolTimeout):
        cause = "the pool gave no connection in time. Check that the server is up, or enlarge the pool"
    elif isinstance(error, psycopg.DataError) and "NUL" in detail:
        cause = "an id or a name holds a NUL character, which it cannot store. Use another"
    elif not state and isinstance(error, psycopg.OperationalError):
        cause = "the connection failed or was lost. Check that the server is up and that the URL is right"
    kind = DamagedRecordError if state in ("XX001", "XX002") else StorageError
    return kind("Cannot use the PostgreSQL database: " + (f"{cause} ({detail})." if cause else detail))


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


def _params_of(conn: psycopg.BaseConnection[Any]) -> dict[str, Any]:
    return {option.keyword.decode(): option.val.decode() for option in conn.pgconn.info if option.val}


def _describe(conn: psycopg.AsyncConnection[Any]) -> tuple[dict[str, Any], Callable[[], dict[str, str]]]:
    """Return how to connect as `conn` did, and what was `SET` on it, such as its `search_path`."""
    try:
        params = _params_of(conn)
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


def _pool_params(
    pool: psycopg_pool.AsyncConnectionPool[Any] | psycopg_pool.ConnectionPool[Any],
) -> dict[str, Any]:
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
