"""The PostgreSQL saver under its async names. All serve both kinds of call."""

from __future__ import annotations

import asyncio

from redraft.checkpoint.postgres.base import BasePostgresSaver
from redraft.sql.postgres import Conn

__all__ = ["AsyncPostgresSaver", "AsyncShallowPostgresSaver", "Conn"]


class AsyncPostgresSaver(BasePostgresSaver):
    async def setup(self) -> None:
        """Create or migrate the tables in the first schema of the path. Many processes may at once."""
        await asyncio.to_thread(self._postgres.tables.setup)


class AsyncShallowPostgresSaver(AsyncPostgresSaver):
    """Keeps history like any other. To keep less, use `durability="exit"` or `prune`."""
