"""The log in a process's memory."""

from __future__ import annotations

import threading
from bisect import bisect_left, insort
from collections.abc import Sequence
from itertools import islice
from operator import attrgetter, itemgetter

from redraft.checkpoint.log.rows import WHOLE, Row, ThreadRow

_id = itemgetter(1)


class MemoryBackend:
    """The log's `Backend` in dicts, behind one lock."""

    blocking = False

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._threads: dict[str, ThreadRow] = {}
        self._by_status: dict[str, dict[str, ThreadRow]] = {}
        self._rows: dict[str, dict[str, list[Row]]] = {}
        self._unfiled: dict[str, list[Row]] = {}
        self._newest = 0
        self._in_order = True
        """Whether the threads were stored in the order of their times, as they are but for maintenance."""

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def thread(self, thread_id: str) -> ThreadRow | None:
        with self._lock:
            return self._threads.get(thread_id)

    def threads(self, status: str | None, limit: int | None, offset: int) -> list[ThreadRow]:
        with self._lock:
            if not self._in_order:
                self._sort()
            threads = self._threads if status is None else self._by_status.get(status, {})
            return list(islice(reversed(threads.values()), offset, None if limit is None else offset + limit))

    def _sort(self) -> None:
        ordered = sorted(self._threads.values(), key=attrgetter("updated_at"))
        self._threads, self._by_status, self._newest, self._in_order = {}, {}, 0, True
        for thread in ordered:
            self._list(thread)

    def _list(self, thread: ThreadRow) -> None:
        self._threads[thread.thread_id] = thread
        self._by_status.setdefault(thread.status, {})[thread.thread_id] = thread
        if thread.updated_at < self._newest:
            self._in_order = False
        else:
            self._newest = thread.updated_at

    def swap(self, expected: int | None, new: ThreadRow, rows: Sequence[Row], sync: bool) -> bool:
        with self._lock:
            old = self._threads.get(new.thread_id)
            if (old and old.version) != expected:
                return False
            self._unlist(new.thread_id)
            self._list(new)
            self._unfiled.setdefault(new.thread_id, []).extend(rows)
            return True

    def _unlist(self, thread_id: str) -> None:
        if (old := self._threads.pop(thread_id, None)) is not None:
            del self._by_status[old.status][thread_id]

    def append(self, thread_id: str, version: int, rows: Sequence[Row], sync: bool) -> bool:
        with self._lock:
            thread = self._threads.get(thread_id)
            if thread is None or thread.version != version:
                return False
            self._unfiled[thread_id] += rows
            return True

    def rewrite(self, expected: int | None, new: ThreadRow, rows: Sequence[Row]) -> bool:
        with self._lock:
            if not self.swap(expected, new, (), True):
                return False
            self._rows.pop(new.thread_id, None)
            self._unfiled[new.thread_id] = list(rows)
            return True

    def _filed(self, thread_id: str) -> dict[str, list[Row]]:
        """Return a thread's rows by namespace. Many threads are never read back, so they are filed late."""
        if unfiled := self._unfiled.get(thread_id):
            namespaces = self._rows.setdefault(thread_id, {})
            self._unfiled[thread_id] = []
            for row in unfiled:
                log = namespaces.setdefault(row[0], [])
                if log and log[-1][1] > row[1]:
                    insort(log, row, key=_id)
                else:
                    log.append(row)
        return self._rows.get(thread_id, {})

    def segment(self, thread_id: str, ns: str, before: str) -> list[Row]:
        with self._lock:
            log = self._filed(thread_id).get(ns, [])
            end = start = bisect_left(log, before, key=_id)
            while start > 0:
                start -= 1
                if log[start][2] <= WHOLE:
                    break
            if start < len(log):
                start = bisect_left(log, log[start][1], key=_id)
            if end < len(log):
                end = bisect_left(log, log[end][1] + "\x01", key=_id)
            return log[start:end]

    def rows(self, thread_id: str, ns: str | None = None) -> list[Row]:
        with self._lock:
            namespaces = self._filed(thread_id)
            return [
                row
                for name in (sorted(namespaces) if ns is None else [ns])
                for row in namespaces.get(name, ())
            ]

    def delete(self, thread_id: str, expected: int | None = None) -> bool:
        with self._lock:
            thread = self._threads.get(thread_id)
            if expected is not None and (thread and thread.version) != expected:
                return False
            self._unlist(thread_id)
            self._rows.pop(thread_id, None)
            self._unfiled.pop(thread_id, None)
            return True

    def compact(self, thorough: bool) -> None:
        """What is deleted is freed at once."""

    def faults(self) -> list[str]:
        return []

    def hold(self, version: int) -> None:
        """No other process can see this memory."""

    def release(self, version: int) -> None:
        """No other process can see this memory."""

    def alive(self, thread: ThreadRow) -> bool:
        return False
