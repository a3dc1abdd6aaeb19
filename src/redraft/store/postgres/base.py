"""The PostgreSQL store."""

from __future__ import annotations

from typing import Any, Literal, Self, TypedDict

from redraft.sql.postgres import Conn, PostgresDatabase
from redraft.store._sql import Deserializer, SqlStore, SyncSqlStore
from redraft.store.base import IndexConfig, TTLConfig
from redraft.store.postgres._dialect import Postgres

__all__ = [
    "ANNIndexConfig",
    "BasePostgresStore",
    "HNSWConfig",
    "IVFFlatConfig",
    "PoolConfig",
    "PostgresIndexConfig",
    "PostgresStore",
]


class PoolConfig(TypedDict, total=False):
    """Connections open as they are needed, up to `max_size`. `kwargs` holds libpq parameters."""

    min_size: int
    max_size: int | None
    kwargs: dict[str, Any]


class ANNIndexConfig(TypedDict, total=False):
    """Asks for an approximate index, by default "hnsw". With "flat" there is none, and search is exact."""

    kind: Literal["hnsw", "ivfflat", "flat"]
    vector_type: Literal["vector", "halfvec"]


class HNSWConfig(ANNIndexConfig, total=False):
    m: int
    ef_construction: int


class IVFFlatConfig(ANNIndexConfig, total=False):
    nlist: int


class PostgresIndexConfig(IndexConfig, total=False):
    ann_index_config: ANNIndexConfig
    distance_type: Literal["l2", "inner_product", "cosine"]


class BasePostgresStore(SqlStore):
    def __init__(
        self,
        conn: Conn | PostgresDatabase | str,
        *,
        pipe: object = None,
        deserializer: Deserializer | None = None,
        index: PostgresIndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        """`conn` is a psycopg connection or pool, sync or async, which stays yours to close, or a URL."""
        database = conn if isinstance(conn, PostgresDatabase) else PostgresDatabase(conn)
        super().__init__(database, Postgres(index or {}), deserializer, index, ttl)
        self.conn, self.pipe = conn, pipe

    @classmethod
    def from_conn_string(
        cls,
        conn_string: str,
        *,
        pipeline: bool = False,
        pool_config: PoolConfig | None = None,
        index: PostgresIndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> Self:
        """Use the result as it is, or in `with` or `async with` to close it. `pipeline` changes nothing."""
        return cls(PostgresDatabase(conn_string, pool_config), index=index, ttl=ttl)


class PostgresStore(BasePostgresStore, SyncSqlStore):
    """Keeps items in PostgreSQL, for sync and async callers on any thread."""
