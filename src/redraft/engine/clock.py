"""Checkpoint ids: version 6 UUIDs, which sort by time."""

from __future__ import annotations

import os
from _thread import RLock
from collections.abc import Iterator
from time import gmtime, strftime, time_ns
from typing import Final

_GREGORIAN: Final = 0x01B21DD213814000
_COUNTS: Final = bytes(range(256)).hex(" ").split()
_SERIES_MICROSECONDS: Final = 10_000


def timestamp(microseconds: int) -> str:
    """Return a time since the epoch as ISO 8601 text, in UTC."""
    seconds, rest = divmod(microseconds, 1_000_000)
    return f"{strftime('%Y-%m-%dT%H:%M:%S', gmtime(seconds))}.{rest:06}+00:00"


class Clock:
    """Ids that follow each other closely are a series: they share a time, and count in their last digits."""

    _series: tuple[int, str, Iterator[str]]
    """When it ends, how its ids begin, and the counts that are left."""

    def __init__(self) -> None:
        self._floor = 0
        self._reseed()

    def _reseed(self) -> None:
        noise = os.urandom(7).hex()
        self._tail = f"-8{noise[:3]}-{noise[3:13]}"
        self._lock, self._series = RLock(), _ENDED

    def next(self) -> tuple[str, int]:
        """Return an id that sorts after all before it, and the microseconds since the epoch."""
        at = time_ns() // 1000
        until, start, counts = self._series
        if at < until and (count := next(counts, None)):
            return start + count, at
        with self._lock:
            text, counts = hex(self.tick(at)), iter(_COUNTS)
            start = f"{text[2:10]}-{text[10:14]}-6{text[14:]}{self._tail}"
            first = start + next(counts)
            self._series = at + _SERIES_MICROSECONDS, start, counts
        return first, at

    def tick(self, at: int) -> int:
        """Return a time for a UUID, after those of all earlier ids and before those of all later ones."""
        with self._lock:
            self._series = _ENDED
            self._floor = max(at * 10 + _GREGORIAN, self._floor + 1)
            return self._floor

    def advance(self, checkpoint_id: str) -> None:
        """Make later ids sort after this one, even if it came from a machine whose clock runs ahead.

        The series ends too, since others may have stored more than that checkpoint while it lasted.
        """
        try:
            ticks = int(checkpoint_id[:8] + checkpoint_id[9:13] + checkpoint_id[15:18], 16)
        except ValueError:
            ticks = 0
        with self._lock:
            self._series = _ENDED
            if ticks > self._floor and checkpoint_id[14:15] == "6":
                self._floor = ticks


_ENDED: Final[tuple[int, str, Iterator[str]]] = 0, "", iter(())
clock: Final = Clock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=clock._reseed)
