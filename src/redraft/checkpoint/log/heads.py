"""The packed heads of the threads that were used last."""

from __future__ import annotations

from _thread import RLock
from typing import Final

from msgspec import Struct

from redraft.checkpoint.log.chain import Stored
from redraft.checkpoint.log.rows import ThreadRow
from redraft.checkpoint.log.tally import Tally

_MOST_THREADS: Final = 256
_MOST_BYTES: Final = 64 << 20


class Head(Struct, gc=False):
    version: int
    """That of its thread, whose summary has these `ends`."""
    stored: Stored
    ends: Tally
    size: int


class Heads:
    def __init__(self) -> None:
        self._heads: dict[str, Head] = {}
        """Oldest first."""
        self._size = 0
        self._lock = RLock()

    def get(self, thread: ThreadRow) -> Head | None:
        head = self._heads.get(thread.thread_id)
        return head if head and head.version == thread.version and thread.status != "busy" else None

    def put(self, thread: ThreadRow, stored: Stored, ends: Tally) -> None:
        head, heads = Head(thread.version, stored, ends, stored.size()), self._heads
        with self._lock:
            earlier = heads.pop(thread.thread_id, None)
            heads[thread.thread_id] = head
            self._size += head.size - (earlier.size if earlier else 0)
            while len(heads) > _MOST_THREADS or self._size > _MOST_BYTES:
                self._size -= heads.pop(next(iter(heads))).size

    def clear(self) -> None:
        with self._lock:
            self._heads.clear()
            self._size = 0
