"""The server's database: a saver, and the server's tables beside the saver's."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from redraft.checkpoint.urls import is_postgres, open_saver
from redraft.drivers.pool import WorkerPool
from redraft.drivers.thread_calls import ThreadCall
from redraft.sql.base import SqlDatabase, Transaction
from redraft.sql.tables import Tables

if TYPE_CHECKING:
    from redraft.sql.postgres import PostgresDatabase

__all__ = ["ServerDatabase", "Transaction", "dump"]

T = TypeVar("T")


def dump(value: Any) -> str:
    """ASCII, because PostgreSQL's text cannot hold every character."""
    return json.dumps(value, separators=(",", ":"))


class ServerDatabase:
    """Opens a saver, creates or migrates the tables, and runs SQL off the event loop.

    Raises `StorageError` if the threads are only in a later schema of the search path. A server that made
    its own tables there would show an empty inbox.
    """

    def __init__(self, url: str, lease_seconds: int = 10) -> None:
        self.is_postgres = is_postgres(url)
        saver: Any = open_saver(url, lease_seconds=lease_seconds) if self.is_postgres else open_saver(url)
        self.saver = saver
        # Sharing the saver's SQLite connection lets writers queue on a lock, where they would poll the file.
        self.sql: SqlDatabase = saver.database
        try:
            Tables(self.sql, "log").prepare()
            Tables(self.sql, "server").setup()
        except BaseException:
            saver.close()
            raise
        # Not asyncio's default pool, which nodes and handlers may fill.
        self._threads = WorkerPool(8)

    def transaction(self, *, write: bool, sync: bool = True) -> AbstractContextManager[Transaction]:
        """Begin a transaction on the calling thread."""
        return self.sql.transaction(write=write, sync=sync)

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call something that blocks on the database."""
        result: T = await ThreadCall(self._threads, partial(function, *arguments), asyncio.Future())
        return result

    async def read(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work(transaction, *arguments)`."""
        return await self.call(self.read_here, work, *arguments)

    async def write(self, work: Callable[..., T], *arguments: Any, sync: bool = True) -> T:
        """Leave out `sync` only for what can be worked out again after a power cut."""
        return await self.call(partial(self.write_here, work, *arguments, sync=sync))

    def read_here(self, work: Callable[..., T], *arguments: Any) -> T:
        """Read on the calling thread, so that one `call` can do several things."""
        with self.sql.reading() as tx:
            return work(tx, *arguments)

    def write_here(self, work: Callable[..., T], *arguments: Any, sync: bool = True) -> T:
        """Write on the calling thread."""
        if self.is_postgres:
            with cast("PostgresDatabase", self.sql).routine() as tx:
                return work(tx, *arguments)
        with self.sql.transaction(write=True, sync=sync) as other:
            return work(other, *arguments)

    def close(self) -> None:
        self.saver.close()
