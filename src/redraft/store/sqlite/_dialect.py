"""What the SQL store needs to know about SQLite."""

from __future__ import annotations

import sqlite3
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import cast

from redraft.sql.base import Transaction
from redraft.sql.sqlite import SqliteTransaction
from redraft.store._index import Vector, cosine, unit
from redraft.store._sql import Query


class Sqlite:
    """Vectors are packed floats, which a function of ours scores."""

    vector_dims = "length(embedding) / 4"
    contains = "instr(value, ?) > 0"
    skip_locked = ""

    _can_score: sqlite3.Connection | None = None
    """The connection that has our function. A forked child opens another."""

    def prepare_search(self, tx: Transaction) -> None:
        conn = cast(SqliteTransaction, tx).conn
        if conn is not self._can_score:
            conn.create_function("redraft_cosine", 2, _score, deterministic=True)
            self._can_score = conn

    def pack_vector(self, vector: Vector) -> bytes:
        return struct.pack(f"<{len(vector)}f", *unit(vector))

    def scores(self, tx: Transaction, query: Vector, scope: Query, wanted: int) -> Iterator[Query]:
        self.prepare_search(tx)
        yield Query(
            "SELECT namespace, key, redraft_cosine(?, embedding) AS score "
            f"FROM redraft_store_vectors WHERE {scope.sql}",
            [self.pack_vector(query), *scope.params],
        )


def _unpack(blob: bytes) -> Vector:
    return struct.unpack(f"<{len(blob) // 4}f", blob)


_unpack_query = lru_cache(maxsize=8)(_unpack)


def _score(query: bytes, stored: bytes) -> float:
    return cosine(_unpack_query(query), _unpack(stored))
