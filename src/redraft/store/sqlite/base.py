"""The SQLite store."""

from __future__ import annotations

import os
from typing import Any, Self

from redraft.sql.sqlite import SqliteDatabase
from redraft.store._sql import Deserializer, SqlStore, SyncSqlStore
from redraft.store.base import IndexConfig, TTLConfig
from redraft.store.sqlite._dialect import Sqlite

__all__ = ["BaseSqliteStore", "SqliteIndexConfig", "SqliteStore"]


class SqliteIndexConfig(IndexConfig, total=False):
    """SQLite has no settings of its own, and needs no extension."""


class BaseSqliteStore(SqlStore):
    def __init__(
        self,
        conn: Any,
        *,
        deserializer: Deserializer | None = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        """`conn` is a sqlite3 or aiosqlite connection, which stays yours to close, or a path."""
        database = SqliteDatabase(conn)
        super().__init__(database, Sqlite(), deserializer, index, ttl)
        self.conn = database.conn if isinstance(conn, str | os.PathLike) else conn

    @classmethod
    def from_conn_string(
        cls,
        conn_string: str | os.PathLike[str],
        *,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> Self:
        """Open a path or `":memory:"`. Use the result as it is, or in `with` or `async with` to close it."""
        return cls(conn_string, index=index, ttl=ttl)


class SqliteStore(BaseSqliteStore, SyncSqlStore):
    """Keeps items in SQLite, for sync and async callers on any thread."""
