"""A store that lasts as long as the process."""

from __future__ import annotations

import threading
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from redraft import _time
from redraft.errors import UnstorableValueError
from redraft.store._builtin import Batch, SyncSweeping, Write
from redraft.store._index import Vector, cosine, unit
from redraft.store._matching import compile_filter, page, select_namespaces
from redraft.store.base import (
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
)

__all__ = ["InMemoryStore"]


@dataclass(slots=True)
class _Entry:
    """Only `expires_at` ever changes, so entries can be read outside the lock."""

    namespace: tuple[str, ...]
    key: str
    value: dict[str, Any]
    created_at: int
    updated_at: int
    lifetime: int | None
    vectors: list[Vector]
    expires_at: int | None = None

    def renew(self) -> None:
        if self.lifetime is not None:
            self.expires_at = _time.now() + self.lifetime

    def outlives(self, moment: int | None) -> bool:
        return moment is None or self.expires_at is None or self.expires_at > moment

    def read(self, refresh: bool) -> dict[str, Any]:
        if refresh:
            self.renew()
        return {
            "namespace": self.namespace,
            "key": self.key,
            "value": deepcopy(self.value),
            "created_at": _time.moment(self.created_at),
            "updated_at": _time.moment(self.updated_at),
        }


class InMemoryStore(SyncSweeping):
    """Keeps copies of values in memory. `index` turns on semantic search, and `ttl` expiry."""

    def __init__(self, *, index: IndexConfig | None = None, ttl: TTLConfig | None = None) -> None:
        super().__init__(index, ttl)
        if ttl is not None:
            self.supports_ttl = True
        self._entries: dict[tuple[str, ...], dict[str, _Entry]] = {}
        self._lock = threading.Lock()

    def _freeze(self, value: dict[str, Any]) -> dict[str, Any]:
        try:
            return deepcopy(value)
        except (TypeError, RecursionError) as error:
            raise UnstorableValueError(
                f"The value cannot be copied ({error}). Use plain data, a dataclass or a pydantic model."
            ) from error

    def _may_block(self, batch: Batch) -> bool:
        return bool(batch.queries)

    def _apply(self, batch: Batch) -> list[Result]:
        results = [self._read(op, batch) for op in batch.ops]
        vectors = {text: unit(vector) for text, vector in batch.documents.items()}
        with self._lock:
            for (namespace, key), write in batch.writes.items():
                if write is None:
                    self._remove(namespace, key)
                else:
                    self._insert(namespace, key, write, [vectors[text] for text in write.texts])
        return results

    def _read(self, op: Op, batch: Batch) -> Result:
        if isinstance(op, GetOp):
            entry = self._entries.get(op.namespace, {}).get(op.key)
            return Item(**entry.read(op.refresh_ttl)) if entry and entry.outlives(self._cutoff()) else None
        if isinstance(op, SearchOp):
            return self._search(op, batch.queries.get(op.query or ""))
        if isinstance(op, ListNamespacesOp):
            return select_namespaces({entry.namespace for entry in self._under(())}, op)
        return None

    def _under(self, prefix: tuple[str, ...]) -> list[_Entry]:
        cutoff, depth = self._cutoff(), len(prefix)
        with self._lock:
            groups = [group for namespace, group in self._entries.items() if namespace[:depth] == prefix]
            entries = [entry for group in groups for entry in group.values()]
        return entries if cutoff is None else [entry for entry in entries if entry.outlives(cutoff)]

    def _search(self, op: SearchOp, query: Vector | None) -> list[SearchItem]:
        passes, target = compile_filter(op.filter), unit(query) if query else None

        def score(entry: _Entry) -> float | None:
            return max((cosine(target, v) for v in entry.vectors), default=None) if target else None

        found = ((score(entry), entry) for entry in self._under(op.namespace_prefix) if passes(entry.value))
        ranked = sorted(found, key=lambda pair: (pair[0] is None, -(pair[0] or 0))) if target else found
        return [SearchItem(**entry.read(op.refresh_ttl), score=best) for best, entry in page(ranked, op)]

    def _insert(self, namespace: tuple[str, ...], key: str, write: Write, vectors: list[Vector]) -> None:
        group, now = self._entries.setdefault(namespace, {}), _time.now()
        created = group[key].created_at if key in group else now
        entry = _Entry(namespace, key, write.value, created, now, write.lifetime, vectors)
        entry.renew()
        group[key] = entry

    def _remove(self, namespace: tuple[str, ...], key: str) -> None:
        group = self._entries.get(namespace, {})
        if group.pop(key, None) and not group:
            del self._entries[namespace]

    def _sweep(self) -> int:
        now = _time.now()
        with self._lock:
            expired = [e for group in self._entries.values() for e in group.values() if not e.outlives(now)]
            for entry in expired:
                self._remove(entry.namespace, entry.key)
        return len(expired)
