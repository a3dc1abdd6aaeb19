"""A saver on a SQLite file, which several processes on one machine may share."""

from __future__ import annotations

import os
from typing import Any, Self

from redraft.checkpoint.log.saver import LogSaver
from redraft.checkpoint.sqlite.backend import SqliteBackend

__all__ = ["SqliteSaver"]


class SqliteSaver(LogSaver):
    """Keeps threads in SQLite, for sync and async callers on any thread."""

    def __init__(self, conn: Any, *, serde: Any = None) -> None:
        """Take a sqlite3 or aiosqlite connection."""
        self._sqlite = SqliteBackend(conn)
        self.database = self._sqlite.db
        self.conn = self.database.conn if isinstance(conn, str | os.PathLike) else conn
        super().__init__(self._sqlite, serde=serde)

    @classmethod
    def from_conn_string(cls, conn_string: str | os.PathLike[str], *, serde: Any = None) -> Self:
        """Open a path or ":memory:". Use the result as it is, or in `with` or `async with` to close it."""
        return cls(conn_string, serde=serde)

    def setup(self) -> Any:
        """Create or migrate the tables. The first write does so too, and many processes may at once."""
        self._sqlite.tables.setup()

    def close(self) -> None:
        self._sqlite.close()
