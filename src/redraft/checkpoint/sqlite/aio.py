"""The SQLite saver under its async name. Both serve both kinds of call."""

from __future__ import annotations

import asyncio

from redraft.checkpoint.sqlite import SqliteSaver

__all__ = ["AsyncSqliteSaver"]


class AsyncSqliteSaver(SqliteSaver):
    async def setup(self) -> None:
        await asyncio.to_thread(self._sqlite.tables.setup)
