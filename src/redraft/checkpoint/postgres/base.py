"""The PostgreSQL saver."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Final, Self

from redraft.checkpoint.log.saver import LogSaver
from redraft.checkpoint.postgres.backend import PostgresBackend
from redraft.sql.postgres import Conn, PostgresDatabase

__all__ = ["PRUNE_STRATEGIES", "BasePostgresSaver", "MetadataInput", "PostgresSaver"]

MetadataInput = dict[str, Any] | None
PRUNE_STRATEGIES: Final = ("keep_latest", "delete")
LEASE_SECONDS: Final = 10.0


class BasePostgresSaver(LogSaver):
    def __init__(
        self,
        conn: Conn | PostgresDatabase | str,
        pipe: object = None,
        serde: Any = None,
        *,
        lease_seconds: float = LEASE_SECONDS,
    ) -> None:
        """`conn` is a psycopg connection or pool, sync or async, which stays yours to close, or a URL.

        Others may take over this process's runs once it has been silent for `lease_seconds`.
        """
        if not 0 < lease_seconds < float("inf"):
            raise ValueError(f"lease_seconds must be a number above 0, not {lease_seconds!r}")
        self.database = conn if isinstance(conn, PostgresDatabase) else PostgresDatabase(conn)
        self._postgres = PostgresBackend(self.database, lease_seconds)
        self.conn, self.pipe = conn, pipe
        super().__init__(self._postgres, serde=serde)

    @classmethod
    def from_conn_string(
        cls,
        conn_string: str,
        *,
        pipeline: bool = False,
        serde: Any = None,
        pool_config: Mapping[str, Any] | None = None,
        lease_seconds: float = LEASE_SECONDS,
    ) -> Self:
        """Use the result as it is, or in `with` or `async with` to close it. `pipeline` changes nothing."""
        return cls(PostgresDatabase(conn_string, pool_config), serde=serde, lease_seconds=lease_seconds)

    @contextmanager
    def fenced(self, thread_id: str, condition: str, *values: Any) -> Iterator[None]:
        """Within the block, change the thread only while a SQL condition holds. Each `{}` in it is a value.

        The condition is part of each commit. A run that fails it ends as one that lost its thread.
        """
        self._postgres.conditions[thread_id] = condition, values
        try:
            yield
        finally:
            del self._postgres.conditions[thread_id]

    def close(self) -> None:
        self._postgres.close()


class PostgresSaver(BasePostgresSaver):
    """Keeps threads in PostgreSQL, for sync and async callers on any thread."""

    def setup(self) -> None:
        """Create or migrate the tables in the first schema of the path. Many processes may at once."""
        self._postgres.tables.setup()
