"""The server's database: a saver, and the server's tables beside the saver's."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from redraft.checkpoint.urls import is_postgres, open_saver
from redraft.sql.base import SqlDatabase, Transaction
from redraft.sql.tables import Tables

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
        self._threads = ThreadPoolExecutor(8, "redraft-database")

    def transaction(self, *, write: bool, sync: bool = True) -> AbstractContextManager[Transaction]:
        """Begin a transaction on the calling thread."""
        return self.sql.transaction(write=write, sync=sync)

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
        with self.transaction(write=True, sync=sync) if write else self.sql.reading() as tx:
            return work(tx, *arguments)

    def close(self) -> None:
        self._threads.shutdown()
        self.saver.close()
