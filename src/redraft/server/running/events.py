"""The events of runs, kept for a while so that a client can join late or again."""

from __future__ import annotations

import threading
from bisect import bisect_right
from collections import OrderedDict
from operator import attrgetter
from time import monotonic
from typing import Any, Final, NamedTuple, Protocol

from redraft.server.running.waiters import Waiters, within

Position = tuple[int, int]
"""The run's attempt, and the event's number in it, from 1. So an id means the same after a restart."""
START: Final[Position] = (0, 0)
CLOSED: Final[Position] = (2**31 - 1, 0)
"""The cursor of a run that has ended. It is past every event."""
BEFORE_CLOSE: Final[Position] = (CLOSED[0] - 1, 0)
BATCH_BYTES: Final = 256 << 10
"""A read ends with the event that passes this size, so a reader who stalls holds little."""
_FIRST_OF_THE_GRAPH: Final = 2
"""The event after `metadata`, for which a person is waiting."""
_OVERHEAD: Final = 200
"""Bytes that an event takes beside its data."""


class Event(NamedTuple):
    position: Position | None
    name: str
    data: bytes
    """JSON."""

    @property
    def id(self) -> str | None:
        return self.position and f"{self.position[0]}-{self.position[1]}"


class Ending(NamedTuple):
    """How a run has ended, as its row has it."""

    status: str
    outcome: dict[str, Any]
    updated_at: int


class EventLog(Protocol):
    """Any thread or event loop may call these."""

    def append(self, run_id: str, event: Event) -> None:
        """Never waits: the engine gives a thread away if its stream is not read."""

    async def close(self, run_id: str, ending: Ending | None = None) -> None:
        """Say that the run's row now tells how it ended, and wake its readers."""

    def ending(self, run_id: str) -> Ending | None:
        """Return what this process has closed a run with, if it still knows. That saves reading the row."""

    async def read(self, run_id: str, after: Position | None, timeout: float) -> list[Event]:
        """Wait for a batch of later events. It is empty at the timeout, or after a closed run's last.

        With `after` None, wait only for the close.
        """


def follows(position: Position | None, after: Position) -> bool:
    """What an attempt emitted just before it was cut off may be lost, so a change of attempt is a gap."""
    return position == (after[0], after[1] + 1) or (after == START and position == (1, 1))


class _Stream:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.size = 0


class MemoryEventLog:
    def __init__(self, run_bytes: int = 32 << 20, closed_bytes: int = 64 << 20, seconds: float = 600) -> None:
        self._run_bytes, self._closed_bytes, self._seconds = run_bytes, closed_bytes, seconds
        self._streams: dict[str, _Stream] = {}
        self._closed: OrderedDict[str, tuple[float, int, Ending | None]] = OrderedDict()
        self._closed_size = 0
        self._waiters = Waiters()
        self._lock = threading.Lock()

    def append(self, run_id: str, event: Event) -> None:
        with self._lock:
            stream = self._streams.get(run_id) or self._streams.setdefault(run_id, _Stream())
            stream.events.append(event)
            stream.size += len(event.data) + _OVERHEAD
            if stream.size > self._run_bytes:
                self._trim(stream)
        position = event.position or START
        self._waiters.wake(run_id, position, is_urgent=position[1] == _FIRST_OF_THE_GRAPH)

    def _trim(self, stream: _Stream) -> None:
        count = 0
        while stream.size > self._run_bytes * 0.9 and count < len(stream.events) - 1:
            stream.size -= len(stream.events[count].data) + _OVERHEAD
            count += 1
        del stream.events[:count]

    def ending(self, run_id: str) -> Ending | None:
        with self._lock:
            return self._closed[run_id][2] if run_id in self._closed else None

    async def close(self, run_id: str, ending: Ending | None = None) -> None:
        self.close_now(run_id, ending)

    def close_now(self, run_id: str, ending: Ending | None = None) -> None:
        """Do as `close`, from code that cannot await."""
        with self._lock:
            if run_id not in self._closed:
                size = _OVERHEAD + (self._streams[run_id].size if run_id in self._streams else 0)
                self._closed[run_id] = monotonic(), size, ending
                self._closed_size += size
            self._expire()
        self._waiters.wake(run_id, CLOSED)

    def _expire(self) -> None:
        while self._closed:
            oldest, (at, size, _) = next(iter(self._closed.items()))
            if self._closed_size <= self._closed_bytes and monotonic() - at < self._seconds:
                return
            self._closed_size -= size
            self._streams.pop(oldest, None)
            del self._closed[oldest]

    def _since(self, run_id: str, after: Position | None) -> list[Event]:
        if after is None or run_id not in self._streams:
            return []
        events = self._streams[run_id].events
        end = start = bisect_right(events, after, key=attrgetter("position"))
        size = 0
        while end < len(events) and size < BATCH_BYTES:
            size, end = size + len(events[end].data) + _OVERHEAD, end + 1
        return events[start:end]

    async def read(self, run_id: str, after: Position | None, timeout: float) -> list[Event]:
        with self._waiters.watching(run_id, after or BEFORE_CLOSE) as news:
            with self._lock:
                if (found := self._since(run_id, after)) or run_id in self._closed or not timeout:
                    return found
            await within(timeout, news)
        with self._lock:
            return self._since(run_id, after)
