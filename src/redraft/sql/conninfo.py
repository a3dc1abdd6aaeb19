"""How to connect to PostgreSQL as a URL says, or as the user's connection or pool did."""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psycopg
import psycopg_pool
from psycopg.conninfo import conninfo_to_dict

from redraft.errors import StorageError
from redraft.sql.postgres_errors import explain

SESSION_SETTINGS = """
SELECT name, current_setting(name) FROM pg_settings WHERE source = 'session' AND name !~ '^transaction_'
UNION ALL SELECT 'role', current_setting('role') WHERE current_setting('role') <> 'none'
"""


def parse_url(url: str) -> dict[str, Any]:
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


def libpq_only(kwargs: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the keywords of `connect` that say where to connect, without those that psycopg adds."""
    ours = ("autocommit", "prepare_threshold", "row_factory", "cursor_factory", "context")
    return {name: value for name, value in (kwargs or {}).items() if name not in ours}


def params_of(conn: psycopg.BaseConnection[Any]) -> dict[str, Any]:
    """Return the parameters that a connection was opened with."""
    return {option.keyword.decode(): option.val.decode() for option in conn.pgconn.info if option.val}


def describe(conn: psycopg.AsyncConnection[Any]) -> tuple[dict[str, Any], Callable[[], dict[str, str]]]:
    """Return how to connect as `conn` did, and what was `SET` on it, such as its `search_path`."""
    try:
        params = params_of(conn)
        if conn.pgconn.pipeline_status or conn.lock.locked():
            # It cannot be asked just now. PostgreSQL 18 and later report this setting unasked.
            path = conn.info.parameter_status("search_path")
            return params, ({"search_path": path} if path else {}).copy
        result = conn.pgconn.exec_(SESSION_SETTINGS.encode())
        if result.status != psycopg.pq.ExecStatus.TUPLES_OK:
            raise psycopg.errors.error_from_result(result)
    except psycopg.Error as error:
        raise explain(error) from error

    def cell(row: int, column: int) -> str:
        return (result.get_value(row, column) or b"").decode()

    return params, {cell(row, 0): cell(row, 1) for row in range(result.ntuples)}.copy


def pool_params(
    pool: psycopg_pool.AsyncConnectionPool[Any] | psycopg_pool.ConnectionPool[Any],
) -> dict[str, Any]:
    """Return the parameters that a pool would open its next connection with."""

    def resolve(value: Any) -> Any:  # Pools take functions here, for credentials that rotate.
        value = value() if callable(value) else value
        return _wait(value) if inspect.isawaitable(value) else value

    return parse_url(resolve(pool.conninfo) or "") | libpq_only(resolve(pool.kwargs))


class PoolSettings:
    """What an async pool's `configure` function sets, learnt once by running it on a spare connection."""

    def __init__(self, pool: psycopg_pool.AsyncConnectionPool[Any]) -> None:
        self._pool = pool
        self._known: Mapping[str, str] | None = None if pool._configure else {}

    def __call__(self) -> Mapping[str, str]:
        if self._known is None:
            self._known = _wait(self._learn(pool_params(self._pool)))
        return self._known

    async def _learn(self, params: dict[str, Any]) -> Mapping[str, str]:
        assert self._pool._configure
        async with await psycopg.AsyncConnection.connect(autocommit=True, **params) as conn:
            await self._pool._configure(conn)
            return describe(conn)[1]()


def _wait(awaitable: Awaitable[Any]) -> Any:
    """Await on a loop in another thread, since this thread may be running one."""
    import asyncio

    async def main() -> Any:
        return await awaitable

    def run() -> Any:
        # psycopg refuses the event loop that is the default on Windows.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            return runner.run(main())

    with ThreadPoolExecutor(1) as executor:
        return executor.submit(run).result()
