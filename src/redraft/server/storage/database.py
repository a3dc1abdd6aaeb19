"""One way to run SQL on either database. Statements use `?`."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import time_ns
from typing import Any, Final, TypeVar

from redraft.checkpoint.sqlite import SqliteSaver
from redraft.checkpoint.urls import is_postgres, open_saver
from redraft.errors import StorageError

T = TypeVar("T")
FORMAT: Final = 1
_TYPES: Final = {
    False: {"serial": "INTEGER", "id": "TEXT"},
    True: {"serial": "BIGSERIAL", "id": 'TEXT COLLATE "C"'},
}
"""By whether it is PostgreSQL. Thread ids collate as the log's do, or a join could use no index."""
_SCHEMA: Final = (
    """TABLE IF NOT EXISTS redraft_tokens (
        name TEXT PRIMARY KEY, digest TEXT NOT NULL UNIQUE, roles TEXT NOT NULL,
        created_at BIGINT NOT NULL)""",
    "TABLE IF NOT EXISTS redraft_assistants (assistant_id TEXT PRIMARY KEY, body TEXT NOT NULL)",
    """TABLE IF NOT EXISTS redraft_served_threads (
        thread_id {id} PRIMARY KEY, graph_id TEXT, metadata TEXT NOT NULL, settings TEXT NOT NULL,
        temporary INTEGER NOT NULL, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL)""",
    "INDEX IF NOT EXISTS redraft_served_threads_by_age ON redraft_served_threads (temporary, created_at)",
    """TABLE IF NOT EXISTS redraft_runs (
        seq {serial} PRIMARY KEY, run_id TEXT NOT NULL UNIQUE, thread_id {id} NOT NULL,
        assistant_id TEXT NOT NULL, graph_id TEXT NOT NULL, status TEXT NOT NULL, strategy TEXT NOT NULL,
        metadata TEXT NOT NULL, request TEXT NOT NULL, caller TEXT NOT NULL,
        not_before BIGINT NOT NULL, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL,
        attempt INTEGER NOT NULL, crashes INTEGER NOT NULL, cancel TEXT,
        progress TEXT NOT NULL, outcome TEXT NOT NULL)""",
    "INDEX IF NOT EXISTS redraft_runs_by_thread ON redraft_runs (thread_id, seq)",
    """INDEX IF NOT EXISTS redraft_runs_unfinished ON redraft_runs (thread_id, seq)
        WHERE status IN ('pending', 'running')""",
    """TABLE IF NOT EXISTS redraft_crons (
        cron_id TEXT PRIMARY KEY, thread_id {id}, assistant_id TEXT NOT NULL, next_at BIGINT,
        body TEXT NOT NULL)""",
    """TABLE IF NOT EXISTS redraft_deliveries (
        delivery_id TEXT PRIMARY KEY, endpoint TEXT NOT NULL, body TEXT NOT NULL, tries INTEGER NOT NULL,
        due BIGINT NOT NULL)""",
    "INDEX IF NOT EXISTS redraft_deliveries_due ON redraft_deliveries (endpoint, due)",
)
# The timeout frees the lock of a process that froze or was cut off while it held it.
_LOCK: Final = """SELECT set_config('idle_in_transaction_session_timeout', '10s', true),
    pg_advisory_xact_lock(hashtextextended(%s, 0))"""


def now() -> int:
    """Microseconds since the epoch."""
    return time_ns() // 1000


def dump(value: Any) -> str:
    """ASCII, because PostgreSQL's text cannot hold every character."""
    return json.dumps(value, separators=(",", ":"))


class Transaction:
    def __init__(self, raw: Any, *, is_postgres: bool) -> None:
        self.raw, self.is_postgres = raw, is_postgres
        """A sqlite3 cursor, or a PostgreSQL transaction whose `conn` a queue can enqueue through."""

    def _run(self, sql: str, parameters: tuple[Any, ...]) -> Any:
        return self.raw.execute(sql.replace("?", "%s") if self.is_postgres else sql, parameters)

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        return list(self._run(sql, parameters).fetchall())

    def change(self, sql: str, *parameters: Any) -> int:
        return int(self._run(sql, parameters).rowcount)

    def lock(self, name: str) -> None:
        """Exclude others who lock this name, until the commit. SQLite has only one writer anyway."""
        if self.is_postgres:
            self.raw.execute(_LOCK, [f"redraft-server:{name}"])


class _Reads(Transaction):
    """On PostgreSQL each statement sees the latest commits anyway, so reads save the BEGIN and the COMMIT."""

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        first, *rest = sql.split("?")
        numbered = first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1))
        return list(self.raw.execute(numbered, parameters))


class ServerDatabase:
    """The saver, and the server's tables beside the saver's."""

    def __init__(self, url: str, lease_seconds: int = 10) -> None:
        self.url = url
        saver: Any = open_saver(url, lease_seconds=lease_seconds) if is_postgres(url) else open_saver(url)
        self.saver = saver
        saver.setup()
        self.is_postgres = not isinstance(self.saver, SqliteSaver)
        # Sharing the saver's SQLite connection lets writers queue on a lock, where they would poll the file.
        self._db = saver._log.backend.db
        # Not asyncio's default pool, which nodes and handlers may fill.
        self._threads = ThreadPoolExecutor(8, "redraft-database")
        self._create_tables()

    def _create_tables(self) -> None:
        with self.transaction(write=True) as tx:
            tx.lock("schema")
            tx.change("CREATE TABLE IF NOT EXISTS redraft_server_format (version INTEGER NOT NULL)")
            [(found,)] = tx.rows("SELECT max(version) FROM redraft_server_format")
            if found is None:
                for statement in _SCHEMA:
                    tx.change("CREATE " + statement.format(**_TYPES[self.is_postgres]))
                tx.change("INSERT INTO redraft_server_format VALUES (?)", FORMAT)
            elif found != FORMAT:
                raise StorageError(
                    f"The database has server format {found}, and this version of Redraft reads format "
                    f"{FORMAT}. Upgrade Redraft."
                )

    @contextmanager
    def transaction(self, *, write: bool, sync: bool = True) -> Iterator[Transaction]:
        begin = self._db.transaction() if self.is_postgres else self._db.transaction(write=write, sync=sync)
        with begin as raw:
            yield Transaction(raw, is_postgres=self.is_postgres)

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call something that blocks on the database."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    async def read(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work(transaction, *arguments)`."""
        return await self.call(self._transact, False, True, work, arguments)

    async def write(self, work: Callable[..., T], *arguments: Any, sync: bool = True) -> T:
        """Leave out `sync` only for what can be worked out again after a power cut."""
        return await self.call(self._transact, True, sync, work, arguments)

    def _transact(self, write: bool, sync: bool, work: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        if self.is_postgres and not write:
            return work(_Reads(self._db, is_postgres=True), *arguments)
        with self.transaction(write=write, sync=sync) as tx:
            return work(tx, *arguments)

    def close(self) -> None:
        self._threads.shutdown()
        self.saver.close()
