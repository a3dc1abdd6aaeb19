"""All that differs between the databases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from redraft.store._index import Vector


class Query(NamedTuple):
    """A statement or a part of one, with `?` placeholders."""

    sql: str
    params: Sequence[Any] = ()


class Session(Protocol):
    """One transaction."""

    def run(self, sql: str, params: Sequence[Any] = ()) -> None: ...

    def fetch(self, sql: str, params: Sequence[Any] = ()) -> list[Any]: ...

    def stream(self, sql: str, params: Sequence[Any]) -> AbstractContextManager[Iterator[Any]]:
        """Give rows without holding all of them."""


class Dialect(Protocol):
    name: str
    text_type: str
    """Compares bytewise."""
    blob_type: str
    vector_type: str
    vector_dims: str
    """An expression for the size of `embedding`."""
    contains: str
    """A condition that `value` holds the bytes of a parameter."""
    skip_locked: str

    def session(self, *, write: bool) -> AbstractContextManager[Session]: ...

    def has_table(self, session: Session, name: str) -> bool: ...

    def lock_schema(self, session: Session) -> None:
        """Keep others from creating tables until this transaction ends."""

    def prepare_search(self) -> None:
        """Make semantic search possible. The tables exist by now."""

    def pack_vector(self, vector: Vector) -> Any: ...

    def scores(self, session: Session, query: Vector, scope: Query, wanted: int) -> Iterator[Query]:
        """Yield ways to select `namespace, key, score` from the vectors in scope. The last is exact."""

    def close(self) -> None: ...
