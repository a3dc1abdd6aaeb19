"""The SQLite store under its async name."""

from redraft.store._sql import AsyncSqlStore
from redraft.store.sqlite.base import BaseSqliteStore

__all__ = ["AsyncSqliteStore"]


class AsyncSqliteStore(BaseSqliteStore, AsyncSqlStore):
    """`SqliteStore`, except that `setup` and the sweeping methods are awaited."""
