"""All that differs between the databases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from redraft.sql.base import Transaction
from redraft.store._index import Vector


class Query(NamedTuple):
    """A statement or a part of one, with `?` placeholders."""

    sql: str
    params: Sequence[Any] = ()


class Dialect(Protocol):
    """How one kind of database stores and searches vectors, and two pieces of its SQL."""

    vector_dims: str
    """An expression for the size of `embedding`."""
    contains: str
    """A condition that `value` holds the bytes of a parameter."""
    skip_locked: str

    def prepare_search(self, tx: Transaction) -> None:
        """Make semantic search possible. The tables exist by now."""

    def pack_vector(self, vector: Vector) -> Any: ...

    def scores(self, tx: Transaction, query: Vector, scope: Query, wanted: int) -> Iterator[Query]:
        """Yield ways to select `namespace, key, score` from the vectors in scope. The last is exact."""
