"""The store on SQL, written once. SQLite and PostgreSQL each supply a `Dialect`."""

from redraft.store._sql.dialect import Dialect, Query, Session
from redraft.store._sql.store import AsyncSqlStore, Deserializer, SqlStore, SyncSqlStore

__all__ = ["AsyncSqlStore", "Deserializer", "Dialect", "Query", "Session", "SqlStore", "SyncSqlStore"]
