"""Waking those who wait for news, on any event loop and from any thread."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Final

Cursor = tuple[int, int]
News = asyncio.Future[bool]
_TICK_SECONDS: Final = 0.005
"""A loop is woken at most this often for news that is not urgent. Each waking costs more than many events."""


def _tell(news: News, has_come: bool = True) -> None:
    if not news.done():
        news.set_result(has_come)


async def within(seconds: float, news: News) -> bool:
    """Wait for what `Waiters.watching` gave, and return whether it came in time."""
    timer = news.get_loop().call_later(seconds, _tell, news, False)
    try:
        return await news
    finally:
        timer.cancel()


class Waiters:
    """The readers that wait for something, such as a run, to pass a cursor."""

    def __init__(self) -> None:
        self._waiting: dict[str, dict[News, Cursor]] = {}
        self._due: dict[asyncio.AbstractEventLoop, set[News]] = {}
        """By loop that is ticking: the readers to wake at its next tick."""
        self._lock = threading.Lock()

    @contextmanager
    def watching(self, key: str, after: Cursor) -> Iterator[News]:
        """Give a future that is done once `key` has passed `after`. Look for news inside the block."""
        news = asyncio.get_running_loop().create_future()
        with self._lock:
            self._waiting.setdefault(key, {})[news] = after
        try:
            yield news
        finally:
            with self._lock:
                del self._waiting[key][news]
                if not self._waiting[key]:
                    del self._waiting[key]

    def wake(self, key: str, cursor: Cursor, *, is_urgent: bool = True) -> None:
        """Wake the readers that are behind a cursor: at once, or within a tick."""
        with self._lock:
            for news, after in self._waiting.get(key, {}).items():
                if after >= cursor:
                    continue
                loop = news.get_loop()
                if not is_urgent and loop in self._due:
                    self._due[loop].add(news)
                    continue
                with suppress(RuntimeError):  # Its loop has closed.
                    if is_urgent:
                        loop.call_soon_threadsafe(_tell, news)
                    else:
                        loop.call_soon_threadsafe(self._tick, loop)
                        self._due[loop] = {news}

    def _tick(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            if not (due := self._due.pop(loop)):
                return
            self._due[loop] = set()
        for news in due:
            _tell(news)
        loop.call_later(_TICK_SECONDS, self._tick, loop)
