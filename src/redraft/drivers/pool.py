"""Threads that start only when work would otherwise wait, and are used again."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable

DEFAULT_WIDTH = 128
"""The most tasks of one step that run at once, unless `max_concurrency` says otherwise."""
_IDLE_SECONDS = 30.0

_idle: list[_Worker] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


class _Worker:
    def __init__(self, work: Callable[[], None]) -> None:
        self.work: Callable[[], None] | None = work
        self.signal = threading.Lock()
        self.signal.acquire()
        threading.Thread(target=self._serve, name="redraft-worker", daemon=True).start()

    def _serve(self) -> None:
        while self.work is not None:
            self.work()
            self.work = None
            _idle.append(self)
            if not self.signal.acquire(timeout=_IDLE_SECONDS):
                try:
                    _idle.remove(self)
                except ValueError:  # Someone has just taken it, and is about to give the signal.
                    self.signal.acquire()


def _on_a_thread(work: Callable[[], None]) -> None:
    try:
        worker = _idle.pop()
    except IndexError:
        _Worker(work)
    else:
        worker.work = work
        worker.signal.release()


class WorkerPool:
    """Runs callables, which must not raise, on up to `width` threads.

    Each thread starts one more before it takes a job. Jobs that block therefore all overlap, while a
    thousand that return at once are done before many threads have woken.
    """

    def __init__(self, width: int | None = None) -> None:
        self._width = width or DEFAULT_WIDTH
        self._jobs: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()
        self._threads = 0
        self._is_starting = False

    def submit(self, jobs: Iterable[Callable[[], None]]) -> None:
        """Queue jobs, which start in this order. Any thread may call it."""
        self._jobs.extend(jobs)
        self._add_worker()

    def _needs_worker(self) -> bool:
        return not self._is_starting and bool(self._jobs) and self._threads < self._width

    def _add_worker(self) -> None:
        with self._lock:
            if not self._needs_worker():
                return
            self._is_starting = True
            self._threads += 1
        _on_a_thread(self._work)

    def _work(self) -> None:
        """No lock is taken for each job: once threads queue for one, every job costs a switch of threads."""
        with self._lock:
            self._is_starting = False
        while True:
            try:
                job = self._jobs.popleft()
            except IndexError:
                with self._lock:
                    if not self._jobs:
                        self._threads -= 1
                        return
            else:
                if self._needs_worker():
                    self._add_worker()
                job()
