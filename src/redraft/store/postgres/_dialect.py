"""What the SQL store needs to know about PostgreSQL and pgvector."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from psycopg import errors

from redraft.errors import StorageError
from redraft.sql.postgres import PostgresDatabase, Transaction
from redraft.store._index import Vector
from redraft.store._sql import Query, Session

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
_FETCH_SIZE = 500


class _Session:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def run(self, sql: str, params: Sequence[Any] = ()) -> None:
        self._transaction.execute(sql.replace("?", "%s"), params)

    def fetch(self, sql: str, params: Sequence[Any] = ()) -> list[Any]:
        return self._transaction.execute(sql.replace("?", "%s"), params, binary=True).fetchall()

    @contextmanager
    def stream(self, sql: str, params: Sequence[Any]) -> Iterator[Iterator[Any]]:
        def rows() -> Iterator[Any]:
            while len(chunk := self.fetch(f"FETCH {_FETCH_SIZE} FROM redraft_search")) == _FETCH_SIZE:
                yield from chunk
            yield from chunk

        self.run(f"DECLARE redraft_search NO SCROLL CURSOR FOR {sql}", params)
        yield rows()
        self.run("CLOSE redraft_search")  # After an error, the rollback closes it.


class Postgres:
    """Vectors are plain arrays, so that only searching them needs pgvector."""

    name = "this PostgreSQL database"
    text_type = 'TEXT COLLATE "C"'
    blob_type = "BYTEA"
    vector_type = "REAL[]"
    vector_dims = "cardinality(embedding)"
    contains = "position(? IN value) > 0"
    skip_locked = "FOR UPDATE SKIP LOCKED"

    def __init__(self, database: PostgresDatabase, index: Mapping[str, Any]) -> None:
        self._database = database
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

    @contextmanager
    def session(self, *, write: bool) -> Iterator[Session]:
        with self._database.transaction() as transaction:
            yield _Session(transaction)

    def has_table(self, session: Session, name: str) -> bool:
        # Only the first schema of the search path: a later one may hold another tenant's store.
        return bool(
            session.fetch(
                "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
                "WHERE c.relname = ? AND n.nspname = current_schema()",
                [name],
            )
        )

    def lock_schema(self, session: Session) -> None:
        session.run("SELECT pg_advisory_xact_lock(hashtextextended('redraft_store', 0))")

    def prepare_search(self) -> None:
        with self.session(write=True) as session:
            self.lock_schema(session)
            _require_pgvector(session)
            name = f"redraft_store_{self._kind}_{self._type}_{self._stem}_{self._dims}"
            if self._kind != "flat" and not self.has_table(session, name):
                session.run(
                    f"CREATE INDEX {name} ON redraft_store_vectors USING {self._kind} "
                    f"((embedding::{self._type}({self._dims})) {self._type}_{self._stem}_ops) "
                    + (f"WITH ({', '.join(self._options)}) " if self._options else "")
                    + f"WHERE cardinality(embedding) = {self._dims}"
                )

    def pack_vector(self, vector: Vector) -> str:
        return "{" + ",".join(map(_real, vector)) + "}"

    def scores(self, session: Session, query: Vector, scope: Query, wanted: int) -> Iterator[Query]:
        target = f"[{','.join(map(_real, query))}]"
        score = self._score.format(f"embedding::vector {self._operator} ?::vector")
        select = f"SELECT namespace, key, {score} AS score FROM"
        neighbours = max(100, 4 * wanted)  # Some will share an item, or fail the filter.
        if self._kind != "flat" and neighbours <= _MAX_NEIGHBOURS:
            session.run("SELECT set_config('hnsw.ef_search', ?, true)", [str(neighbours)])
            cast = f"{self._type}({self._dims})"
            yield Query(
                f"{select} (SELECT * FROM redraft_store_vectors WHERE cardinality(embedding) = {self._dims} "
                f"AND {scope.sql} ORDER BY embedding::{cast} {self._operator} ?::{cast} "
                f"LIMIT {neighbours}) AS nearest",
                [target, *scope.params, target],
            )
        yield Query(f"{select} redraft_store_vectors WHERE {scope.sql}", [target, *scope.params])

    def close(self) -> None:
        self._database.close()


def _require_pgvector(session: Session) -> None:
    if not session.fetch("SELECT 1 FROM pg_extension WHERE extname = 'vector'"):
        try:
            session.run("CREATE EXTENSION IF NOT EXISTS vector")
        except (errors.FeatureNotSupported, errors.UndefinedFile, errors.InsufficientPrivilege) as error:
            raise StorageError(
                "Semantic search on PostgreSQL needs the pgvector extension, which could not be enabled "
                f"({error.diag.message_primary}). Install pgvector on the server and run "
                "`CREATE EXTENSION vector` as an administrator, or leave out `index`."
            ) from error


def _real(number: float) -> str:
    """PostgreSQL refuses a number too small for 32 bits instead of rounding it."""
    return f"{number:.9g}" if abs(number) > 1e-37 else "0"


def _one_of(setting: str, value: str, allowed: Collection[str]) -> str:
    if value not in allowed:
        raise ValueError(f"`{setting}` must be one of {', '.join(allowed)}, got {value!r}.")
    return value
