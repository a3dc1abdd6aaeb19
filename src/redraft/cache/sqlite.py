"""A cache in a SQLite file, which processes can share."""

from __future__ import annotations

import asyncio
import json
import os
import sqlite3
import zlib
from collections.abc import Mapping, Sequence
from typing import Final

from redraft._closing import Closing
from redraft.cache import _entries
from redraft.cache.base import BaseCache, FullKey, Namespace, ValueT
from redraft.checkpoint.serde.base import SerializerProtocol
from redraft.errors import StorageError
from redraft.sql.sqlite import SqliteDatabase

__all__ = ["SqliteCache"]

_FORMAT: Final = 1
_TABLES = f"""
CREATE TABLE redraft_cache (
    namespace TEXT NOT NULL,
    key TEXT NOT NULL,
    checksum INTEGER NOT NULL,
    tag TEXT NOT NULL,
    expires_at REAL NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (namespace, key)
);
CREATE INDEX redraft_cache_expiry ON redraft_cache (expires_at);
CREATE TABLE redraft_cache_format AS SELECT {_FORMAT} AS version
"""


class SqliteCache(BaseCache[ValueT], Closing):
    """Keeps values in the file at `path`, which may also hold a saver's or a store's tables."""

    def __init__(self, *, path: str | os.PathLike[str], serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._database = SqliteDatabase(path)
        try:
            with self._database.transaction(write=True) as cursor:
                self._setup(cursor)
        except StorageError:
            self.close()
            raise

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, ValueT]:
        with self._database.transaction(write=False) as cursor:
            entries = {key: _find(cursor, key) for key in keys}
        return _entries.unpack(self.serde, entries)

    def set(self, pairs: Mapping[FullKey, tuple[ValueT, int | None]]) -> None:
        self._write(_entries.pack(self.serde, pairs))

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        with self._database.transaction(write=True) as cursor:
            if namespaces is None:
                cursor.execute("DELETE FROM redraft_cache")
            else:
                doomed = [(json.dumps(namespace),) for namespace in namespaces]
                cursor.executemany("DELETE FROM redraft_cache WHERE namespace = ?", doomed)

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, ValueT]:
        return await asyncio.to_thread(self.get, keys)

    async def aset(self, pairs: Mapping[FullKey, tuple[ValueT, int | None]]) -> None:
        # Packed here, before other coroutines can change the values.
        await asyncio.to_thread(self._write, _entries.pack(self.serde, pairs))

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        await asyncio.to_thread(self.clear, namespaces)

    def close(self) -> None:
        self._database.close()

    def _setup(self, cursor: sqlite3.Cursor) -> None:
        if not cursor.execute("SELECT 1 FROM sqlite_master WHERE name = 'redraft_cache_format'").fetchall():
            for statement in _TABLES.split(";"):
                cursor.execute(statement)
        [(version,)] = cursor.execute("SELECT MAX(version) FROM redraft_cache_format")
        if version != _FORMAT:
            raise StorageError(
                f"The cache in {self._database.name} has format {version}, and this Redraft reads format "
                f"{_FORMAT}. Upgrade Redraft, or give the cache another path."
            )

    def _write(self, entries: Mapping[FullKey, _entries.Entry]) -> None:
        rows = [(*_at(key), zlib.crc32(e.blob), e.tag, e.expires_at, e.blob) for key, e in entries.items()]
        with self._database.transaction(write=True) as cursor:
            cursor.executemany("REPLACE INTO redraft_cache VALUES (?, ?, ?, ?, ?, ?)", rows)
            cursor.execute("DELETE FROM redraft_cache WHERE expires_at <= ?", [_entries.now()])


def _at(key: FullKey) -> tuple[str, str]:
    return json.dumps(key[0]), json.dumps(key[1])


def _find(cursor: sqlite3.Cursor, key: FullKey) -> _entries.Entry | None:
    sql = "SELECT checksum, tag, value, expires_at FROM redraft_cache WHERE namespace = ? AND key = ?"
    for checksum, tag, blob, expires_at in cursor.execute(sql, _at(key)).fetchall():
        if isinstance(blob, bytes) and zlib.crc32(blob) == checksum:
            return _entries.Entry(tag, blob, expires_at)
    return None
