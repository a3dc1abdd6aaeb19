"""A saver for tests and short-lived programs: its threads end with the process."""

from __future__ import annotations

from typing import Any

from redraft.checkpoint.log.saver import LogSaver
from redraft.checkpoint.memory.backend import MemoryBackend

__all__ = ["InMemorySaver", "MemorySaver"]


class InMemorySaver(LogSaver):
    def __init__(self, *, serde: Any = None) -> None:
        super().__init__(MemoryBackend(), serde=serde)


MemorySaver = InMemorySaver
