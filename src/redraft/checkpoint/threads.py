"""What a saver tells about a thread without opening its state."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from redraft.engine.model.records import ThreadStatus
from redraft.errors import ThreadBusyError
from redraft.types import Interrupt

__all__ = ["ThreadInfo", "busy"]


@dataclass(frozen=True)
class ThreadInfo:
    """A thread as `list_threads` and `get_thread` show it."""

    thread_id: str
    status: ThreadStatus
    updated_at: datetime
    next: tuple[str, ...]
    """The nodes that are due. Empty while the thread is busy."""
    interrupts: tuple[Interrupt, ...]
    """The open questions. Empty while the thread is busy."""


def busy(thread_id: str) -> ThreadBusyError:
    """Return the error for a call that finds a run executing on its thread."""
    return ThreadBusyError(
        f"Thread {thread_id!r} is busy: a run is executing on it. Nothing was changed. "
        "Try again when that run has paused or ended."
    )
