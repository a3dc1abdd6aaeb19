"""A saver for tests and short-lived programs: its threads end with the process."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from redraft._unsupported import Unsupported
from redraft.checkpoint.log.saver import LogSaver
from redraft.checkpoint.memory.backend import MemoryBackend
from redraft.errors import UnsupportedError

__all__ = ["InMemorySaver", "MemorySaver", "PersistentDict"]


class PersistentDict(Unsupported):
    """Unsupported: it would keep an in-memory saver's threads in a pickle."""

    _advice = "To keep threads in a file, use SqliteSaver."


class InMemorySaver(LogSaver):
    """Keeps threads in this process, by the same rules as the savers on a database."""

    def __init__(self, *, serde: Any = None, factory: Any = defaultdict) -> None:
        if factory is not defaultdict:
            raise UnsupportedError(f"InMemorySaver(factory=...) is unsupported. {PersistentDict._advice}")
        super().__init__(MemoryBackend(), serde=serde)


MemorySaver = InMemorySaver
