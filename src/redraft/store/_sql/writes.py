"""Putting, deleting, renewing and sweeping."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from redraft.sql.base import SqlDatabase, Transaction
from redraft.store._sql.dialect import Dialect


class _Statement(NamedTuple):
    """`sql` has a slot for `part`, which is repeated for as many as `most` rows."""

    sql: str
    part: str
    joiner: str = ", "
    most: int = 100

    def run(self, tx: Transaction, rows: Sequence[Sequence[Any]]) -> None:
        for start in range(0, len(rows), self.most):
            chunk = rows[start : start + self.most]
            sql = self.sql.format(self.joiner.join([self.part] * len(chunk)))
            tx.change(sql, *(param for row in chunk for param in row))


_AT = "(namespace = ? AND key = ?)"
# These two take one row at a time, since PostgreSQL would lock several in any order.
_DELETE = _Statement("DELETE FROM redraft_store WHERE {}", _AT, most=1)
_RENEW = _Statement("UPDATE redraft_store SET expires_at = ? + lifetime WHERE {}", _AT, most=1)
_PUT = _Statement(
    "INSERT INTO redraft_store (namespace, key, created_at, updated_at, lifetime, expires_at, value) "
    "VALUES {} ON CONFLICT (namespace, key) DO UPDATE SET updated_at = excluded.updated_at, "
    "lifetime = excluded.lifetime, expires_at = excluded.expires_at, value = excluded.value",
    "(?, ?, ?, ?, ?, ?, ?)",
)
_DELETE_VECTORS = _Statement("DELETE FROM redraft_store_vectors WHERE {}", _AT, " OR ")
_PUT_VECTORS = _Statement("INSERT INTO redraft_store_vectors VALUES {}", "(?, ?, ?, ?)")
_SWEEP_SIZE = 1000

RowKey = tuple[str, str]


class Row(NamedTuple):
    created_at: int
    updated_at: int
    lifetime: int | None
    expires_at: int | None
    value: bytes
    vectors: list[Any]


def write(
    tx: Transaction, changes: Mapping[RowKey, Row | None], renewals: Iterable[RowKey], now: int
) -> None:
    steps: dict[RowKey, tuple[_Statement, tuple[Any, ...]]] = {at: (_RENEW, (now, *at)) for at in renewals}
    for at, row in changes.items():
        steps[at] = (_DELETE, at) if row is None else (_PUT, (*at, *row[:-1]))
    # Rows are locked in one order, and before their vectors, so that two batches cannot deadlock.
    for statement, group in groupby((steps[at] for at in sorted(steps)), key=lambda step: step[0]):
        statement.run(tx, [params for _, params in group])
    _DELETE_VECTORS.run(tx, list(changes))
    vectors = [(*at, *part) for at, row in changes.items() if row for part in enumerate(row.vectors)]
    _PUT_VECTORS.run(tx, vectors)


def is_newer(tx: Transaction, at: RowKey, row: Row) -> bool:
    return not tx.rows(f"SELECT 1 FROM redraft_store WHERE {_AT} AND updated_at >= ?", *at, row.updated_at)


def sweep(db: SqlDatabase, dialect: Dialect, now: int) -> int:
    """In short transactions, so that writers never wait for long."""
    find = f"SELECT namespace, key FROM redraft_store WHERE expires_at <= ? LIMIT ? {dialect.skip_locked}"
    count = 0
    while True:
        with db.transaction(write=True) as tx:
            expired = tx.rows(find, now, _SWEEP_SIZE)
            write(tx, dict.fromkeys(expired), (), now)
        count += len(expired)
        if len(expired) < _SWEEP_SIZE:
            return count
