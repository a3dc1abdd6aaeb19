"""Transactions on PostgreSQL for sync code, from whatever kind of connection the user has.

An async connection or pool is never driven: we open sync connections like it. Waiting on its event loop
would deadlock whenever that loop is itself waiting for us, as in a sync `invoke` inside a coroutine.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cached_property, lru_cache, partial
from itertools import count
from typing import Any

from redraft.errors import StorageError
from redraft.sql.base import ReadTransaction

try:
    import psycopg
    import psycopg_pool
    from psycopg.rows import tuple_row
except ImportError as error:
    raise ImportError(
        "PostgreSQL needs psycopg 3 and its pool. Install Redraft with its `postgres` extra, "
        'or run: pip install "psycopg[binary,pool]"'
    ) from error

from redraft.sql.conninfo import SESSION_SETTINGS, PoolSettings, describe, libpq_only, parse_url, pool_params
from redraft.sql.pools import IDLE, Borrowed, Connection, Pool
from redraft.sql.postgres_errors import explain

Conn = (
    Connection
    | psycopg.AsyncConnection[Any]
    | psycopg_pool.ConnectionPool[Any]
    | psycopg_pool.AsyncConnectionPool[Any]
)

MAX_CONNECTIONS = 10

_FETCH_SIZE = 500
_PLACEHOLDER = re.compile(r"""'[^']*'|"[^"]*"|(\?\d*)""")
# Unlike `to_regclass`, this sees tables that were made while the transaction waited for its lock.
_TABLES = """SELECT relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = current_schema() AND relname = ANY (?::name[])"""


class PostgresTransaction:
    """A `Transaction`. It prepares nothing on the server unless told to."""

    is_postgres = True

    def __init__(self, conn: Connection, *, is_nested: bool = False) -> None:
        self.conn, self._is_nested, self.prepares = conn, is_nested, False
        self._locks: set[str] = set()

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        return _run(self.conn, sql, parameters, self.prepares)

    def change(self, sql: str, *parameters: Any) -> int:
        query = _numbered(sql) if parameters else sql
        return psycopg.RawCursor(self.conn).execute(query, parameters, prepare=self.prepares).rowcount

    @contextmanager
    def stream(self, sql: str, *parameters: Any) -> Iterator[Iterator[Any]]:
        def fetch() -> Iterator[Any]:
            while len(chunk := self.rows(f"FETCH {_FETCH_SIZE} FROM redraft_stream")) == _FETCH_SIZE:
                yield from chunk
            yield from chunk

        self.change(f"DECLARE redraft_stream NO SCROLL CURSOR FOR {sql}", *parameters)
        yield fetch()
        self.change("CLOSE redraft_stream")  # After an error, the rollback closes it.

    def lock(self, name: str) -> None:
        if name in self._locks:
            return
        statement = "SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || '.redraft:' || ?, 0))"
        if not self._is_nested:  # This frees the lock of a process that froze or was cut off with it.
            statement += ", set_config('idle_in_transaction_session_timeout', '10s', true)"
        self.change(statement, name)
        self._locks.add(name)

    def tables(self, *names: str) -> set[str]:
        return {name for (name,) in self.rows(_TABLES, list(names))}


class _SingleStatements:
    """Reads without a transaction. Within one, each statement would see the latest commits anyway."""

    is_postgres = True

    def __init__(self, db: PostgresDatabase) -> None:
        self._db = db

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        return self._db.execute(sql, parameters)


@lru_cache(maxsize=512)
def _numbered(sql: str) -> str:
    """Turn each `?` or `?1` that is not quoted into PostgreSQL's `$1`."""
    numbers = count(1)

    def replace(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        return f"${found[1][1:] or next(numbers)}"

    return _PLACEHOLDER.sub(replace, sql)


def _run(conn: Connection, sql: str, parameters: Sequence[Any], prepare: bool) -> list[Any]:
    cursor = psycopg.RawCursor(conn, row_factory=tuple_row)
    cursor.execute(_numbered(sql), parameters, prepare=prepare, binary=True)
    if conn.pgconn.pipeline_status:
        with conn.pipeline() as pipeline:
            pipeline.sync()
    return cursor.fetchall() if cursor.rownumber is not None else []


class PostgresDatabase:
    """A `SqlDatabase` on a URL, a connection or a pool, sync or async. It connects on first use."""

    is_postgres = True
    name = "the PostgreSQL database"

    def __init__(self, source: Conn | str, pool_config: Mapping[str, Any] | None = None) -> None:
        options = pool_config or {}
        self._settings: Callable[[], Mapping[str, str]] = dict
        self._source: Pool | Borrowed
        if isinstance(source, psycopg.Connection | psycopg_pool.ConnectionPool):
            self._source = Borrowed(source)
        elif isinstance(source, str):
            params = parse_url(source) | libpq_only(options.get("kwargs"))
            self._source = Pool(params.copy, options.get("max_size") or MAX_CONNECTIONS)
        elif isinstance(source, psycopg.AsyncConnection):
            params, self._settings = describe(source)
            self._source = Pool(params.copy, MAX_CONNECTIONS)
        elif isinstance(source, psycopg_pool.AsyncConnectionPool):
            self._source = Pool(partial(pool_params, source), source.max_size)
            self._settings = PoolSettings(source)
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
    def _begin(self, conn: Connection) -> Iterator[PostgresTransaction]:
        if conn.info.encoding == "ascii":
            raise StorageError(
                "Cannot use the PostgreSQL database: this connection has no encoding (SQL_ASCII). "
                "Connect with client_encoding=UTF8."
            )
        settings = self._settings()
        tx = PostgresTransaction(conn, is_nested=conn.pgconn.transaction_status != IDLE)
        with conn.transaction():
            for setting in settings.items():
                tx.change("SELECT set_config(?, ?, true)", *setting)
            yield tx

    @contextmanager
    def transaction(self, *, write: bool, sync: bool = True) -> Iterator[PostgresTransaction]:
        with self._connection() as conn, self._begin(conn) as tx:
            yield tx

    @contextmanager
    def routine(self) -> Iterator[PostgresTransaction]:
        """Like a transaction that writes, for statements that come often enough to be worth preparing."""
        prepares = self.is_direct
        with self._connection() as conn, self._begin(conn) as tx:
            tx.prepares = prepares
            yield tx

    def reading(self) -> AbstractContextManager[ReadTransaction]:
        return nullcontext(_SingleStatements(self))

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Commit one statement, in one round trip where the connection allows, and return its rows."""
        prepare = self.is_direct
        with self._connection() as conn:
            pgconn = conn.pgconn
            if pgconn.transaction_status != IDLE or pgconn.pipeline_status or self._settings():
                with self._begin(conn) as tx:
                    # The transaction may be its owner's, which must stay as durable as it was.
                    [(durability,)] = tx.rows("SELECT current_setting('synchronous_commit')")
                    rows = tx.rows(sql, *parameters)
                    tx.rows("SELECT set_config('synchronous_commit', ?, true)", durability)
                    return rows
            if conn.autocommit:
                return _run(conn, sql, parameters, prepare)
            with _autocommit(conn):
                return _run(conn, sql, parameters, prepare)

    @cached_property
    def is_direct(self) -> bool:
        """Whether a connection is one session. A pooler shows itself by making up the server's process id."""
        with self.transaction(write=False) as tx:
            return tx.rows("SELECT pg_backend_pid()") == [(tx.conn.info.backend_pid,)]

    @property
    def is_in_users_transaction(self) -> bool:
        if isinstance(self._source, Pool) or self._source.pool is not None:
            return False
        with self._connection() as conn:
            return conn.pgconn.transaction_status != IDLE

    def scope(self) -> str:
        if isinstance(self._source, Pool):
            return ""
        return str(self.execute("SELECT current_setting('search_path'), current_schema()::text"))

    def params(self) -> dict[str, Any]:
        """Return how to open a connection like ours, without connecting."""
        if isinstance(self._source, Pool):
            return self._source.full_params()
        return self._source.params()

    def apart(self) -> PostgresDatabase:
        """Return one more connection to the same tables, for work that must never wait for the others."""
        other = PostgresDatabase("")
        other._source, other._settings = Pool(self._source.params, 1), self._settings
        if isinstance(self._source, Borrowed):
            with self.transaction(write=False) as tx:
                other._settings = dict(tx.rows(SESSION_SETTINGS)).copy
        return other

    def vacuum(self, *tables: str) -> None:
        """Make the space of deleted rows free for new ones. That cannot be done inside a transaction."""
        [(schema,)] = self.execute("SELECT quote_ident(current_schema())")
        with closing(self.apart()) as other, other._connection() as conn:
            PostgresTransaction(conn).change("VACUUM " + ", ".join(f"{schema}.{table}" for table in tables))

    def close(self) -> None:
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
