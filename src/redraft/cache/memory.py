"""A cache that lasts as long as the process."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence

from redraft.cache import _entries
from redraft.cache.base import BaseCache, FullKey, Namespace, ValueT
from redraft.checkpoint.serde.base import SerializerProtocol

__all__ = ["InMemoryCache"]


class InMemoryCache(BaseCache[ValueT]):
    """Keeps values serialized, so that each hit is a fresh copy."""

    def __init__(self, *, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._entries: dict[FullKey, _entries.Entry] = {}
        self._purge_at = 0
        self._lock = threading.Lock()

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, ValueT]:
        return _entries.unpack(self.serde, {key: self._entries.get(key) for key in keys})

    def set(self, pairs: Mapping[FullKey, tuple[ValueT, int | None]]) -> None:
        entries = _entries.pack(self.serde, pairs)
        with self._lock:
            self._entries.update(entries)
            if len(self._entries) > self._purge_at:  # Purging at each doubling costs a constant per entry.
                now = _entries.now()
                self._entries = {key: entry for key, entry in self._entries.items() if entry.expires_at > now}
                self._purge_at = 2 * len(self._entries)

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        with self._lock:
            if namespaces is None:
                self._entries = {}
            else:
                doomed = frozenset(map(tuple, namespaces))
                self._entries = {key: entry for key, entry in self._entries.items() if key[0] not in doomed}

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, ValueT]:
        return self.get(keys)

    async def aset(self, pairs: Mapping[FullKey, tuple[ValueT, int | None]]) -> None:
        self.set(pairs)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        self.clear(namespaces)
