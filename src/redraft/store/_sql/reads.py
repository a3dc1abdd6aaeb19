"""Getting, searching and listing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from redraft._time import moment
from redraft.checkpoint import codec
from redraft.sql.base import Transaction
from redraft.store._index import Vector
from redraft.store._matching import compile_filter, page, select_namespaces
from redraft.store._sql import rows
from redraft.store._sql.dialect import Dialect, Query
from redraft.store.base import GetOp, Item, ListNamespacesOp, Op, Result, SearchItem, SearchOp

_COLUMNS = "namespace, key, created_at, updated_at, lifetime, value"


class Reader:
    """The reads of one batch. `renewals` gathers the rows whose expiry they put off."""

    def __init__(self, dialect: Dialect, tx: Transaction, cutoff: int | None) -> None:
        self._dialect, self._tx = dialect, tx
        self._live = [] if cutoff is None else [Query("(expires_at IS NULL OR expires_at > ?)", [cutoff])]
        self._opaque_count = codec.opaque_count()
        self.renewals: set[tuple[str, str]] = set()

    def read(self, op: Op, queries: Mapping[str, Vector]) -> Result:
        if isinstance(op, GetOp):
            return self._get(op)
        if isinstance(op, SearchOp):
            return self._search(op, queries.get(op.query or ""))
        if isinstance(op, ListNamespacesOp):
            return self._list(op)
        return None

    def _get(self, op: GetOp) -> Item | None:
        address = rows.pack_namespace(op.namespace), rows.pack_key(op.key)
        where, params = _all(Query("namespace = ? AND key = ?", address), *self._live)
        for row in self._tx.rows(f"SELECT {_COLUMNS} FROM redraft_store WHERE {where}", *params):
            return Item(**self._fields(row, _value(row), op.refresh_ttl))
        return None

    def _list(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        prefixes = [path for kind, path in op.match_conditions or () if kind == "prefix"]
        where, params = _all(*(_under(list(takewhile("*".__ne__, path))) for path in prefixes), *self._live)
        found = self._tx.rows(f"SELECT DISTINCT namespace FROM redraft_store WHERE {where}", *params)
        return select_namespaces((rows.unpack_namespace(text) for (text,) in found), op)

    def _search(self, op: SearchOp, query: Vector | None) -> list[SearchItem]:
        found: list[tuple[Any, dict[str, Any]]] = []
        for candidates in self._candidates(op, query):
            found = self._page(candidates, op)
            if len(found) == op.limit:  # An approximate index may come up short; the next way is then tried.
                break
        return [SearchItem(**self._fields(row, value, op.refresh_ttl), score=row[-1]) for row, value in found]

    def _candidates(self, op: SearchOp, query: Vector | None) -> Iterator[Query]:
        scope = _under(op.namespace_prefix)
        hints = [Query(self._dialect.contains, [text]) for text in _required_texts(op.filter or {})[:8]]
        where, params = _all(scope, *self._live, *hints)
        if query is None:
            order = "updated_at DESC, namespace, key"
            yield Query(f"SELECT {_COLUMNS}, NULL FROM redraft_store WHERE {where} ORDER BY {order}", params)
            return
        for scores in self._dialect.scores(self._tx, query, scope, op.offset + op.limit):
            best = f"SELECT namespace, key, MAX(score) AS score FROM ({scores.sql}) AS parts GROUP BY 1, 2"
            yield Query(
                f"SELECT {_COLUMNS}, score FROM ({best}) AS best JOIN redraft_store USING (namespace, key) "
                f"WHERE {where} ORDER BY score DESC, namespace, key",
                [*scores.params, *params],
            )

    def _page(self, candidates: Query, op: SearchOp) -> list[tuple[Any, dict[str, Any]]]:
        if not op.filter:
            sql, params = f"{candidates.sql} LIMIT ? OFFSET ?", [*candidates.params, op.limit, op.offset]
            return [(row, _value(row)) for row in self._tx.rows(sql, *params)]
        passes = compile_filter(op.filter)
        with self._tx.stream(candidates.sql, *candidates.params) as stream:
            return page(((row, value) for row in stream if passes(value := _value(row))), op)

    def _fields(self, row: Any, value: dict[str, Any], refresh: bool) -> dict[str, Any]:
        namespace, key, created_at, updated_at, lifetime, *_ = row
        if codec.opaque_count() != self._opaque_count:
            rows.refuse_opaque(value, namespace, key)
        if refresh and lifetime is not None:
            self.renewals.add((namespace, key))
        return {
            "namespace": rows.unpack_namespace(namespace),
            "key": rows.unpack_key(key),
            "value": value,
            "created_at": moment(created_at),
            "updated_at": moment(updated_at),
        }


def _value(row: Any) -> dict[str, Any]:
    return rows.unpack_value(row[5], row[0], row[1])


def _all(*conditions: Query) -> Query:
    return Query(" AND ".join(c.sql for c in conditions) or "TRUE", [p for c in conditions for p in c.params])


def _under(prefix: Sequence[str]) -> Query:
    if not prefix:
        return Query("TRUE")
    start = rows.pack_namespace(prefix)
    return Query("namespace >= ? AND namespace < ?", [start, start[:-1] + "0"])  # "0" follows "/".


def _required_texts(wanted: Any) -> list[bytes]:
    """Text is stored as plain UTF-8, so the database can skip the rows that lack what a filter asks for."""
    if type(wanted) is str:
        return [wanted.encode()] if wanted and wanted.isprintable() else []
    if not isinstance(wanted, Mapping):
        return []
    parts = [part for name, part in wanted.items() if not str(name).startswith("$")]
    if type(wanted.get("$eq")) is str:
        parts.append(wanted["$eq"])
    return [text for part in parts for text in _required_texts(part)]
