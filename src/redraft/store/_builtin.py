"""What our own stores share: checking a batch, embedding its texts, and sweeping."""

from __future__ import annotations

import sys
import threading
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from redraft import _time
from redraft._closing import Closing
from redraft.errors import UnstorableValueError
from redraft.store import _expiry
from redraft.store._index import Index, Vector
from redraft.store._matching import compile_filter
from redraft.store.base import (
    BaseStore,
    GetOp,
    InvalidNamespaceError,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchOp,
    TTLConfig,
)
from redraft.store.base._namespaces import check_labels
from redraft.store.base._store import require_ttl

Address: TypeAlias = tuple[tuple[str, ...], str]

SWEEP_MINUTES = 5


@dataclass(slots=True)
class Write:
    value: Any
    """In the store's own form, which shares nothing with the caller's."""
    lifetime: int | None
    texts: list[str]


@dataclass(slots=True)
class Batch:
    """Checked operations. Of several writes to one address the last counts, and None deletes."""

    ops: list[Op] = field(default_factory=list)
    writes: dict[Address, Write | None] = field(default_factory=dict)
    documents: dict[str, Vector] = field(default_factory=dict)
    queries: dict[str, Vector] = field(default_factory=dict)

    def texts(self) -> tuple[list[str], list[str]]:
        documents = {text: None for write in self.writes.values() if write for text in write.texts}
        queries = {op.query: None for op in self.ops if isinstance(op, SearchOp) and op.query}
        return list(documents), list(queries)


class BuiltinStore(BaseStore, Closing):
    _allows_periods = True

    def __init__(self, index: Mapping[str, Any] | None, ttl: TTLConfig | None) -> None:
        self._index = Index(index) if index else None
        self.index_config = dict(index) if index else None
        self.embeddings = self._index.model if self._index else None
        self.ttl_config = ttl
        self._sweeper: _expiry.Sweeper | None = None
        self._sweeper_lock = threading.Lock()

    @abstractmethod
    def _freeze(self, value: dict[str, Any]) -> Any:
        """Return the form in which a value is kept."""

    @abstractmethod
    def _apply(self, batch: Batch) -> list[Result]:
        """Do the reads, then all of the writes or none."""

    @abstractmethod
    def _sweep(self) -> int: ...

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        batch = self._plan(ops)
        self._embed(batch)
        return self._apply(batch)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        import asyncio

        batch = self._plan(ops)
        if index := self._index:
            documents, queries = batch.texts()
            if documents:
                batch.documents = index.checked(documents, await index.model.aembed_documents(documents))
            batch.queries = index.checked(
                queries, await asyncio.gather(*map(index.model.aembed_query, queries))
            )
        return await asyncio.to_thread(self._apply, batch) if self._may_block(batch) else self._apply(batch)

    def close(self) -> None:
        """Stop the sweeper, and close any connection that the store opened itself."""
        self._stop_sweeper(None)

    def _may_block(self, batch: Batch) -> bool:
        return True

    def _embed(self, batch: Batch) -> None:
        if index := self._index:
            documents, queries = batch.texts()
            if documents:
                batch.documents = index.checked(documents, index.model.embed_documents(documents))
            batch.queries = index.checked(queries, [index.model.embed_query(text) for text in queries])

    def _plan(self, ops: Iterable[Op]) -> Batch:
        batch = Batch([_normal(op) for op in ops])
        for op in batch.ops:
            if isinstance(op, PutOp):
                batch.writes[op.namespace, op.key] = None if op.value is None else self._write(op, op.value)
        return batch

    def _write(self, op: PutOp, given: Any) -> Write:
        if op.ttl is not None:
            require_ttl(self)
        where = f"Cannot put {op.key!r} in {op.namespace!r}."
        if not op.namespace:
            raise InvalidNamespaceError(f"{where} Namespace cannot be empty.")
        try:
            value = dict(given)
        except (TypeError, ValueError):
            raise TypeError(
                f"{where} A value must be a dict, not {type(given).__name__}. Wrap it: {{'data': value}}."
            ) from None
        try:
            frozen = self._freeze(value)
        except UnstorableValueError as error:
            raise UnstorableValueError(f"{where} {error}") from error
        texts = self._index.texts(value, op.index) if self._index else []
        return Write(frozen, _expiry.lifetime(op.ttl), texts)

    def _cutoff(self) -> int | None:
        """Reads leave out the items that expire by this moment."""
        return _time.now() if (self.ttl_config or {}).get("omit_expired") else None

    def _start_sweeper(self, minutes: float | None) -> Future[None]:
        if self.ttl_config is None:
            finished: Future[None] = Future()
            finished.set_result(None)
            return finished
        with self._sweeper_lock:
            if self._sweeper is None or not self._sweeper.active:
                minutes = minutes or self.ttl_config.get("sweep_interval_minutes") or SWEEP_MINUTES
                self._sweeper = _expiry.Sweeper(self._sweep, minutes)
            return self._sweeper.done

    def _stop_sweeper(self, timeout: float | None) -> bool:
        return self._sweeper is None or self._sweeper.stop(timeout)


class SyncSweeping(BuiltinStore):
    def sweep_ttl(self) -> int:
        """Delete the expired items, and return how many there were."""
        return self._sweep()

    def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> Future[None]:
        """Sweep in the background, if the store has a `ttl` configuration, until stopped or closed."""
        return self._start_sweeper(sweep_interval_minutes)

    def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """Return whether the sweeper has stopped within `timeout` seconds."""
        return self._stop_sweeper(timeout)


def _normal(op: Op) -> Op:
    """Refuse a faulty operation, and give a sound one tuples, a text key and bounded counts."""
    if isinstance(op, GetOp | PutOp):
        op = op._replace(namespace=_labels(op.namespace), key=str(op.key))
    elif isinstance(op, SearchOp):
        compile_filter(op.filter)
        op = op._replace(namespace_prefix=_labels(op.namespace_prefix), **_paging(op))
    elif isinstance(op, ListNamespacesOp):
        for kind, path in op.match_conditions or ():
            _labels(path)
            if kind not in ("prefix", "suffix"):
                raise ValueError(f"Unsupported match type: {kind!r}. Use 'prefix' or 'suffix'.")
        op = op._replace(max_depth=_count("max_depth", op.max_depth), **_paging(op))
    else:
        raise ValueError(f"Unknown operation: {op!r}. Use GetOp, PutOp, SearchOp or ListNamespacesOp.")
    check_labels(op, periods=True)
    return op


def _labels(namespace: Iterable[str]) -> tuple[str, ...]:
    if isinstance(namespace, str):
        raise InvalidNamespaceError(f"A namespace is a tuple of labels. Write ({namespace!r},) with a comma.")
    return tuple(namespace)


def _paging(op: SearchOp | ListNamespacesOp) -> dict[str, Any]:
    return {"limit": _count("limit", op.limit), "offset": _count("offset", op.offset or 0)}


def _count(name: str, count: int | None) -> int:
    if count is not None and (not isinstance(count, int) or count < 0):
        raise ValueError(f"`{name}` must be a whole number, 0 or more, got {count!r}.")
    return sys.maxsize if count is None else min(int(count), sys.maxsize)
