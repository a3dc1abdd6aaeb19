"""The packed heads of the threads that were used last."""

from __future__ import annotations

from _thread import RLock
from typing import Final

from msgspec import Struct

from redraft.checkpoint.log.chain import Stored
from redraft.checkpoint.log.rows import ThreadRow
from redraft.checkpoint.log.tail_counts import TailCounts

_MOST_THREADS: Final = 256
_MOST_BYTES: Final = 64 << 20


class Head(Struct, gc=False):
    """The latest checkpoint of a thread at rest."""

    version: int
    """That of its thread, whose summary has these `counts`."""
    stored: Stored
    counts: TailCounts
    size: int


class Heads:
    """A cache that is bounded in threads and in bytes. Any thread may use it."""

    def __init__(self) -> None:
        self._heads: dict[str, Head] = {}
        """Oldest first."""
        self._size = 0
        self._lock = RLock()

    def get(self, thread: ThreadRow) -> Head | None:
        """Return the head that was kept for this very version of a thread."""
        head = self._heads.get(thread.thread_id)
        if head is None or head.version != thread.version or thread.status == "busy":
            return None
        return head

    def put(self, thread: ThreadRow, stored: Stored, counts: TailCounts) -> None:
        """Keep the head of this version of a thread, and let the oldest go to make room."""
        head, heads = (
            Head(thread.version, stored, counts, stored.size() + sum(map(len, stored.pool))),
            self._heads,
        )
        with self._lock:
            earlier = heads.pop(thread.thread_id, None)
            heads[thread.thread_id] = head
            self._size += head.size - (earlier.size if earlier else 0)
            while len(heads) > _MOST_THREADS or self._size > _MOST_BYTES:
                self._size -= heads.pop(next(iter(heads))).size

    def clear(self) -> None:
        """Forget every head."""
        with self._lock:
            self._heads.clear()
            self._size = 0
