"""What the SQL store needs to know about SQLite."""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any

from redraft.sql.sqlite import SqliteDatabase
from redraft.store._index import Vector, cosine, unit
from redraft.store._sql import Query, Session


class _Session:
    def __init__(self, cursor: sqlite3.Cursor) -> None:
        self._cursor = cursor

    def run(self, sql: str, params: Sequence[Any] = ()) -> None:
        self._cursor.execute(sql, params)

    def fetch(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        return self._cursor.execute(sql, params).fetchall()

    @contextmanager
    def stream(self, sql: str, params: Sequence[Any]) -> Iterator[Iterator[Any]]:
        with closing(self._cursor.connection.cursor()) as cursor:
            cursor.row_factory = None
            yield cursor.execute(sql, params)


class Sqlite:
    text_type = "TEXT"
    blob_type = vector_type = "BLOB"
    vector_dims = "length(embedding) / 4"
    contains = "instr(value, ?) > 0"
    skip_locked = ""

    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database
        self.name = f"the SQLite database {database.name or ':memory:'}"

    @contextmanager
    def session(self, *, write: bool) -> Iterator[Session]:
        with self._database.transaction(write=write) as cursor:
            yield _Session(cursor)

    def has_table(self, session: Session, name: str) -> bool:
        return bool(session.fetch("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", [name]))

    def lock_schema(self, session: Session) -> None:
        """A writing transaction has the whole file already."""

    def prepare_search(self) -> None:
        with self._database.transaction(write=False) as cursor:
            cursor.connection.create_function("redraft_cosine", 2, _score, deterministic=True)

    def pack_vector(self, vector: Vector) -> bytes:
        return struct.pack(f"<{len(vector)}f", *unit(vector))

    def scores(self, session: Session, query: Vector, scope: Query, wanted: int) -> Iterator[Query]:
        yield Query(
            "SELECT namespace, key, redraft_cosine(?, embedding) AS score "
            f"FROM redraft_store_vectors WHERE {scope.sql}",
            [self.pack_vector(query), *scope.params],
        )

    def close(self) -> None:
        self._database.close()


def _unpack(blob: bytes) -> Vector:
    return struct.unpack(f"<{len(blob) // 4}f", blob)


_unpack_query = lru_cache(maxsize=8)(_unpack)


def _score(query: bytes, stored: bytes) -> float:
    return cosine(_unpack_query(query), _unpack(stored))
