"""A store over a dialect, and the two faces that differ only in whether their upkeep is awaited."""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, TypeAlias

from redraft import _time
from redraft.checkpoint import codec
from redraft.errors import StorageError
from redraft.sql.base import SqlDatabase, Transaction
from redraft.sql.tables import Tables
from redraft.store._builtin import Batch, BuiltinStore, SyncSweeping, Write
from redraft.store._sql import rows, writes
from redraft.store._sql.dialect import Dialect
from redraft.store._sql.reads import Reader
from redraft.store.base import GetOp, Item, PutOp, Result, TTLConfig

Deserializer: TypeAlias = Callable[[bytes], dict[str, Any]]


class SqlStore(BuiltinStore):
    supports_ttl = True

    def __init__(
        self,
        db: SqlDatabase,
        dialect: Dialect,
        deserializer: Deserializer | None,
        index: Mapping[str, Any] | None,
        ttl: TTLConfig | None,
    ) -> None:
        super().__init__(index, ttl)
        self._db, self._dialect, self._deserializer = db, dialect, deserializer
        self._tables = Tables(db, "store")
        self._setup_lock = threading.Lock()
        self.is_setup = False

    def import_items(self, items: Iterable[tuple[Item, float | None, datetime | None]]) -> int:
        """Copy `(item, ttl in minutes, expiry)` from another store, times and all, and return how many.

        An item that is here already, and no older, is left alone. LangGraph's tables may be present.
        """
        self._tables.prepare()
        self._prepare_search()
        listed = list(items)
        batch = self._plan(PutOp(item.namespace, item.key, item.value, None, ttl) for item, ttl, _ in listed)
        self._embed(batch)
        changes = {}
        for item, _, expiry in listed:
            if write := batch.writes[item.namespace, item.key]:
                changes[_at(item.namespace, item.key)] = self._row(write, batch, 0)._replace(
                    created_at=_time.microseconds(item.created_at),
                    updated_at=_time.microseconds(item.updated_at),
                    expires_at=_time.microseconds(expiry) if expiry else None,
                )
        with self._db.transaction(write=True) as tx:
            changes = {at: row for at, row in changes.items() if writes.is_newer(tx, at, row)}
            writes.write(tx, changes, (), _time.now())
        return len(changes)

    def close(self) -> None:
        super().close()
        self._db.close()

    def _setup(self) -> None:
        self._refuse_foreign()
        self._tables.setup()
        self._prepare_search()

    def _open(self, *, write: bool) -> bool:
        """Return whether there are tables. Only a write creates or migrates them."""
        if not self._tables.look().format:
            self._refuse_foreign()
            if not write:
                return False
        if write:
            self._tables.prepare()
        if not self.is_setup:
            self._prepare_search()
        return True

    def _refuse_foreign(self) -> None:
        """Raise if there are items in LangGraph's tables, and we have no tables yet."""
        theirs = {"store", "store_migrations"}
        with self._db.transaction(write=False) as tx:
            if tx.tables("redraft_store", *theirs) == theirs and tx.rows("SELECT 1 FROM store LIMIT 1"):
                raise StorageError(
                    f"The store in {self._db.name} was written by LangGraph, whose tables Redraft does not "
                    "read. Copy its items with `redraft import SOURCE --db TARGET`. The two may be the same "
                    "database."
                )

    def _prepare_search(self) -> None:
        with self._setup_lock:
            if self._index:
                with self._db.transaction(write=False) as tx:  # A read-only file can be searched too.
                    self._index.dims = self._checked_dims(tx, self._index.dims)
                    self._dialect.prepare_search(tx)
            self.is_setup = True

    def _checked_dims(self, tx: Transaction, dims: int | None) -> int | None:
        """Return the size of vectors, which must be that of any already stored."""
        found = tx.rows(f"SELECT {self._dialect.vector_dims} FROM redraft_store_vectors LIMIT 1")
        stored: int | None = found[0][0] if found else dims
        if dims and stored != dims:
            raise StorageError(
                f"The store in {self._db.name} holds vectors of {stored} dimensions, but the index has "
                f"{dims}. Use the earlier model, or empty the table redraft_store_vectors and put the items "
                "again."
            )
        return stored

    def _freeze(self, value: dict[str, Any]) -> bytes:
        return rows.pack_value(value)

    def _apply(self, batch: Batch) -> list[Result]:
        if not self._open(write=bool(batch.writes)):
            return [None if isinstance(op, GetOp) else [] for op in batch.ops]
        results: list[Result] = [None] * len(batch.ops)
        renewals: set[writes.RowKey] = set()
        if not all(isinstance(op, PutOp) for op in batch.ops):
            with self._db.transaction(write=False) as tx:
                reader = Reader(self._dialect, tx, self._cutoff())
                results, renewals = [reader.read(op, batch.queries) for op in batch.ops], reader.renewals
            self._deserialize(results)
        if renewals:
            self._tables.prepare()
        if batch.writes or renewals:
            now = _time.now()
            changes = {_at(*at): self._row(w, batch, now) if w else None for at, w in batch.writes.items()}
            with self._db.transaction(write=True) as tx:
                writes.write(tx, changes, renewals, now)
        return results

    def _row(self, write: Write, batch: Batch, now: int) -> writes.Row:
        expires_at = None if write.lifetime is None else now + write.lifetime
        vectors = [self._dialect.pack_vector(batch.documents[text]) for text in write.texts]
        return writes.Row(now, now, write.lifetime, expires_at, write.value, vectors)

    def _deserialize(self, results: list[Result]) -> None:
        """Such a function expects JSON, which is not what we store."""
        if self._deserializer:
            for result in results:
                for item in result if isinstance(result, list) else [result]:
                    if isinstance(item, Item):
                        item.value = self._deserializer(json.dumps(codec.to_jsonable(item.value)).encode())

    def _sweep(self) -> int:
        self._open(write=True)
        return writes.sweep(self._db, self._dialect, _time.now())


def _at(namespace: tuple[str, ...], key: str) -> writes.RowKey:
    return rows.pack_namespace(namespace), rows.pack_key(key)


class SyncSqlStore(SqlStore, SyncSweeping):
    def setup(self) -> None:
        """Create or migrate the tables. The first write does so too, and many processes may at once."""
        self._setup()


class AsyncSqlStore(SqlStore):
    async def setup(self) -> None:
        """Create or migrate the tables. The first write does so too, and many processes may at once."""
        await asyncio.to_thread(self._setup)

    async def sweep_ttl(self) -> int:
        """Delete the expired items, and return how many there were."""
        return await asyncio.to_thread(self._sweep)

    async def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> asyncio.Future[None]:
        """Sweep in the background, if the store has a `ttl` configuration, until stopped or closed."""
        return asyncio.wrap_future(self._start_sweeper(sweep_interval_minutes))

    async def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """Return whether the sweeper has stopped within `timeout` seconds."""
        return await asyncio.to_thread(self._stop_sweeper, timeout)
