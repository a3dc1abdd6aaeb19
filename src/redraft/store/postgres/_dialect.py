"""What the SQL store needs to know about PostgreSQL and pgvector."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from psycopg import errors

from redraft.errors import StorageError
from redraft.sql.base import Transaction
from redraft.store._index import Vector
from redraft.store._sql import Query

# The operator, the stem of its index class, and the score. A zero vector's cosine distance is NaN.
_DISTANCES = {
    "cosine": ("<=>", "cosine", "COALESCE(NULLIF(1 - ({}), 'NaN'), 0)"),
    "l2": ("<->", "l2", "-({})"),
    "inner_product": ("<#>", "ip", "-({})"),
}
# For each kind of index: our settings, and pgvector's names for them.
_INDEX_OPTIONS: dict[str, dict[str, str]] = {
    "hnsw": {"m": "m", "ef_construction": "ef_construction"},
    "ivfflat": {"nlist": "lists"},
    "flat": {},
}
_MAX_NEIGHBOURS = 1000  # The most that pgvector allows for hnsw.ef_search.


class Postgres:
    """Vectors are plain arrays, so that only searching them needs pgvector."""

    vector_dims = "cardinality(embedding)"
    contains = "position(? IN value) > 0"
    skip_locked = "FOR UPDATE SKIP LOCKED"

    def __init__(self, index: Mapping[str, Any]) -> None:
        self._schema = ""
        """Where pgvector is installed, quoted. That need not be on the search path."""
        ann = index.get("ann_index_config") or {}
        self._kind = _one_of("kind", ann.get("kind", "hnsw" if ann else "flat"), _INDEX_OPTIONS)
        self._type = _one_of("vector_type", ann.get("vector_type", "vector"), ("vector", "halfvec"))
        distance = _one_of("distance_type", index.get("distance_type", "cosine"), _DISTANCES)
        self._operator, self._stem, self._score = _DISTANCES[distance]
        names = _INDEX_OPTIONS[self._kind]
        self._options = [f"{theirs} = {int(ann[ours])}" for ours, theirs in names.items() if ours in ann]
        self._dims = int(index.get("dims") or 0)
        if self._kind != "flat" and not self._dims:
            raise ValueError("An approximate index needs `dims`. Set it to the embedding model's size.")

    def prepare_search(self, tx: Transaction) -> None:
        self._schema = _pgvector_schema(tx)
        name = f"redraft_store_{self._kind}_{self._type}_{self._stem}_{self._dims}"
        if self._kind == "flat" or tx.tables(name):
            return
        tx.lock("vector index")
        vector = f"{self._schema}.{self._type}"
        tx.change(
            f"CREATE INDEX IF NOT EXISTS {name} ON redraft_store_vectors USING {self._kind} "
            f"((embedding::{vector}({self._dims})) {vector}_{self._stem}_ops) "
            + (f"WITH ({', '.join(self._options)}) " if self._options else "")
            + f"WHERE cardinality(embedding) = {self._dims}"
        )

    def pack_vector(self, vector: Vector) -> str:
        return "{" + ",".join(map(_real, vector)) + "}"

    def scores(self, tx: Transaction, query: Vector, scope: Query, wanted: int) -> Iterator[Query]:
        target = f"[{','.join(map(_real, query))}]"
        score = self._score.format(self._distance("vector"))
        select = f"SELECT namespace, key, {score} AS score FROM"
        neighbours = max(100, 4 * wanted)  # Some will share an item, or fail the filter.
        if self._kind != "flat" and neighbours <= _MAX_NEIGHBOURS:
            tx.change("SELECT set_config('hnsw.ef_search', ?, true)", str(neighbours))
            distance = self._distance(f"{self._type}({self._dims})")
            yield Query(
                f"{select} (SELECT * FROM redraft_store_vectors WHERE cardinality(embedding) = {self._dims} "
                f"AND {scope.sql} ORDER BY {distance} LIMIT {neighbours}) AS nearest",
                [target, *scope.params, target],
            )
        yield Query(f"{select} redraft_store_vectors WHERE {scope.sql}", [target, *scope.params])

    def _distance(self, as_type: str) -> str:
        """Return an expression for how far a stored vector is from a parameter."""
        cast = f"{self._schema}.{as_type}"
        return f"embedding::{cast} OPERATOR({self._schema}.{self._operator}) ?::{cast}"


def _pgvector_schema(tx: Transaction) -> str:
    """Return the quoted schema of pgvector, after enabling that if the database lacks it."""
    query = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
    if not tx.rows(query):
        # An extension belongs to the whole database, so this lock is not for one schema.
        tx.change("SELECT pg_advisory_xact_lock(hashtextextended('redraft:pgvector', 0))")
        try:
            tx.change("CREATE EXTENSION IF NOT EXISTS vector")
        except (errors.FeatureNotSupported, errors.UndefinedFile, errors.InsufficientPrivilege) as error:
            raise StorageError(
                "Semantic search on PostgreSQL needs the pgvector extension, which could not be enabled "
                f"({error.diag.message_primary}). Install pgvector on the server and run "
                "`CREATE EXTENSION vector` as an administrator, or leave out `index`."
            ) from error
    return str(tx.rows(query)[0][0])


def _real(number: float) -> str:
    """PostgreSQL refuses a number too small for 32 bits instead of rounding it."""
    return f"{number:.9g}" if abs(number) > 1e-37 else "0"


def _one_of(setting: str, value: str, allowed: Collection[str]) -> str:
    if value not in allowed:
        raise ValueError(f"`{setting}` must be one of {', '.join(allowed)}, got {value!r}.")
    return value
