"""The store on SQL, written once. SQLite and PostgreSQL each supply a `Dialect`."""

from redraft.store._sql.dialect import Dialect, Query
from redraft.store._sql.store import AsyncSqlStore, Deserializer, SqlStore, SyncSqlStore

__all__ = ["AsyncSqlStore", "Deserializer", "Dialect", "Query", "SqlStore", "SyncSqlStore"]
