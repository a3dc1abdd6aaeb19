"""The store in a SQLite file."""

from redraft.store.sqlite.aio import AsyncSqliteStore
from redraft.store.sqlite.base import SqliteStore

__all__ = ["AsyncSqliteStore", "SqliteStore"]
