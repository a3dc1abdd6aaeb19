"""What SQLite and PostgreSQL have in common. Statements for both mark their parameters with `?` or `?1`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from redraft.errors import StorageError


class WriteDeniedError(StorageError):
    """The database is read-only, or this user lacks a right."""


class ReadTransaction(Protocol):
    """Runs queries. Rows are tuples."""

    is_postgres: bool

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        """Run a statement, and return its rows."""


class Transaction(ReadTransaction, Protocol):
    """Runs statements that commit together."""

    def change(self, sql: str, *parameters: Any) -> int:
        """Run a statement, and return how many rows it changed."""

    def stream(self, sql: str, *parameters: Any) -> AbstractContextManager[Iterator[Any]]:
        """Give the rows of a query without holding all of them."""

    def lock(self, name: str) -> None:
        """Wait for others who have locked this name in the same schema, and exclude them until the commit."""

    def tables(self, *names: str) -> set[str]:
        """Return those of these tables or indexes that exist. On PostgreSQL only the first schema counts."""


class SqlDatabase(Protocol):
    """A database that any thread may use. Every error of its driver becomes a `StorageError`."""

    is_postgres: bool
    name: str
    """How a message refers to it, such as "the SQLite database app.db"."""

    @property
    def is_in_users_transaction(self) -> bool:
        """Whether the connection is the user's and has a transaction open, which they may yet roll back."""

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Commit one statement, and return its rows."""

    def transaction(self, *, write: bool, sync: bool = True) -> AbstractContextManager[Transaction]:
        """Commit when the block ends, or roll back if it raises.

        A write without `sync` survives the end of the process, but perhaps not a power cut.
        """

    def reading(self) -> AbstractContextManager[ReadTransaction]:
        """Like a transaction that only reads, but without a BEGIN and a COMMIT where those gain nothing."""

    def scope(self) -> str:
        """Return a name that changes when the user points their own connection at another schema."""

    def close(self) -> None:
        """Close the connections that we opened. The user's own stay open."""


def unstorable_text(error: UnicodeEncodeError) -> StorageError:
    """Return the error to raise for text that no database takes."""
    return StorageError(
        f"Cannot store or look up {error.object[:80]!r}: it holds a lone surrogate, which is not valid "
        "Unicode. Use another id or name."
    )
