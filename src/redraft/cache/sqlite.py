"""A cache in a SQLite file, which processes can share."""

from __future__ import annotations

import asyncio
import json
import os
import zlib
from collections.abc import Mapping, Sequence

from redraft._closing import Closing
from redraft.cache import _entries
from redraft.cache.base import BaseCache, FullKey, Namespace, ValueT
from redraft.checkpoint.serde.base import SerializerProtocol
from redraft.errors import StorageError
from redraft.sql.base import Transaction
from redraft.sql.sqlite import SqliteDatabase
from redraft.sql.tables import Tables

__all__ = ["SqliteCache"]


class SqliteCache(BaseCache[ValueT], Closing):
    """Keeps values in the file at `path`, which may also hold a saver's or a store's tables."""

    def __init__(self, *, path: str | os.PathLike[str], serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._database = SqliteDatabase(path)
        self._tables = Tables(self._database, "cache")
        try:
            self._tables.look()
        except StorageError:
            self.close()
            raise

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, ValueT]:
        if not self._tables.look().format:
            return {}
        with self._database.transaction(write=False) as tx:
            entries = {key: _find(tx, key) for key in keys}
        return _entries.unpack(self.serde, entries)

    def set(self, pairs: Mapping[FullKey, tuple[ValueT, int | None]]) -> None:
        self._write(_entries.pack(self.serde, pairs))

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        self._tables.prepare()
        with self._database.transaction(write=True) as tx:
            if namespaces is None:
                tx.change("DELETE FROM redraft_cache")
            else:
                for namespace in namespaces:
                    tx.change("DELETE FROM redraft_cache WHERE namespace = ?", json.dumps(namespace))

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, ValueT]:
        return await asyncio.to_thread(self.get, keys)

    async def aset(self, pairs: Mapping[FullKey, tuple[ValueT, int | None]]) -> None:
        # Packed here, before other coroutines can change the values.
        await asyncio.to_thread(self._write, _entries.pack(self.serde, pairs))

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        await asyncio.to_thread(self.clear, namespaces)

    def close(self) -> None:
        self._database.close()

    def _write(self, entries: Mapping[FullKey, _entries.Entry]) -> None:
        rows = [(*_at(key), zlib.crc32(e.blob), e.tag, e.expires_at, e.blob) for key, e in entries.items()]
        self._tables.prepare()
        with self._database.transaction(write=True) as tx:
            for row in rows:
                tx.change("REPLACE INTO redraft_cache VALUES (?, ?, ?, ?, ?, ?)", *row)
            tx.change("DELETE FROM redraft_cache WHERE expires_at <= ?", _entries.now())


def _at(key: FullKey) -> tuple[str, str]:
    return json.dumps(key[0]), json.dumps(key[1])


def _find(tx: Transaction, key: FullKey) -> _entries.Entry | None:
    sql = "SELECT checksum, tag, value, expires_at FROM redraft_cache WHERE namespace = ? AND key = ?"
    for checksum, tag, blob, expires_at in tx.rows(sql, *_at(key)):
        if isinstance(blob, bytes) and zlib.crc32(blob) == checksum:
            return _entries.Entry(tag, blob, expires_at)
    return None
