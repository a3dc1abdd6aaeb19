"""One change to the tables, of which migrations are made."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, Literal, NamedTuple

from redraft.sql.base import Transaction

Part = Literal["log", "store", "cache", "server"]
"""A database has the tables of only those parts that have written to it."""

_TYPES: Final = {
    "sqlite": {"id": "TEXT", "serial": "INTEGER", "blob": "BLOB", "vector": "BLOB"},
    "postgres": {"id": 'TEXT COLLATE "C"', "serial": "BIGSERIAL", "blob": "BYTEA", "vector": "REAL[]"},
}
"""Ids compare bytewise in every table, or a join could use no index."""


class Step(NamedTuple):
    """A change to the tables of one part."""

    part: Part
    change: str | Callable[[Transaction], None]
    """Statements with `;` between them and types such as `{id}` from `_TYPES`, or a function."""
    only: Literal["sqlite", "postgres"] | None = None

    def apply(self, tx: Transaction) -> None:
        """Make the change, unless it is for the other kind of database."""
        dialect = "postgres" if tx.is_postgres else "sqlite"
        if self.only not in (None, dialect):
            return
        if callable(self.change):
            self.change(tx)
            return
        for statement in self.change.format(**_TYPES[dialect]).split(";"):
            tx.change(statement)
