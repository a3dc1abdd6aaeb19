"""The PostgreSQL store under its async name."""

from redraft.store._sql import AsyncSqlStore
from redraft.store.postgres.base import BasePostgresStore

__all__ = ["AsyncPostgresStore"]


class AsyncPostgresStore(BasePostgresStore, AsyncSqlStore):
    """`PostgresStore`, except that `setup` and the sweeping methods are awaited."""
