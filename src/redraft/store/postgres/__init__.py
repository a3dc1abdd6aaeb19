"""The store in PostgreSQL."""

from redraft.store.postgres.aio import AsyncPostgresStore
from redraft.store.postgres.base import PoolConfig, PostgresStore

__all__ = ["AsyncPostgresStore", "PoolConfig", "PostgresStore"]
