"""The lifetimes of items, and the thread that deletes expired ones."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Final

MINUTE: Final = 60_000_000
MAX_TTL_MINUTES: Final = 1000 * 365 * 24 * 60


def lifetime(ttl: float | None) -> int | None:
    """Turn minutes into microseconds. A span beyond any use, such as infinity, means never."""
    if ttl is not None and (not isinstance(ttl, int | float) or ttl != ttl):
        raise TypeError(f"`ttl` is a number of minutes or None, got {ttl!r}.")
    return None if ttl is None or ttl > MAX_TTL_MINUTES else round(max(ttl, 0) * MINUTE)


class Sweeper:
    """Calls `sweep` at an interval. `done` ends when it has stopped, and cancelling `done` stops it."""

    def __init__(self, sweep: Callable[[], int], minutes: float) -> None:
        if not minutes > 0:
            raise ValueError(f"`sweep_interval_minutes` must be above 0, got {minutes!r}.")
        self.done: Future[None] = Future()
        self._stopping = threading.Event()
        self.done.add_done_callback(lambda _: self._stopping.set())
        seconds = min(minutes * 60, threading.TIMEOUT_MAX)
        self._thread = threading.Thread(
            target=self._run, args=(sweep, seconds), name="redraft-ttl-sweeper", daemon=True
        )
        self._thread.start()

    @property
    def active(self) -> bool:
        return not self._stopping.is_set()

    def stop(self, timeout: float | None) -> bool:
        self._stopping.set()
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _run(self, sweep: Callable[[], int], seconds: float) -> None:
        while not self._stopping.wait(seconds):
            try:
                sweep()
            except Exception:
                logging.getLogger("redraft.store").exception("Sweeping failed, and will be tried again.")
        with suppress(InvalidStateError):
            self.done.set_result(None)
