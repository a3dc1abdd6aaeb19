"""One writer for each thread: who holds a thread, and when another may take it over."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from random import Random
from time import monotonic
from typing import Any, Final
from weakref import WeakValueDictionary, ref

from redraft.checkpoint.threads import busy
from redraft.engine.effects import SLEEP, Steps, TaskGroup
from redraft.errors import ConflictError

GRACE_SECONDS: Final = 0.25
"""How long a stream may sit unread, or take to wind up, before a newcomer decides about it."""
_CANCEL_SECONDS: Final = 2.0
"""How long a newcomer waits for a cancelled call to store what it has."""

_random = Random()
active: dict[int, ref[Claim]] = {}
"""The claims of this process, by the version of their thread. They must not keep a left stream alive."""
streams: WeakValueDictionary[str, Claim] = WeakValueDictionary()
"""By thread: the latest claim of a stream. One that was left may end while a newcomer reads the thread."""
_awaited: WeakValueDictionary[tuple[int, str], Claim] = WeakValueDictionary()
"""By database and thread: the call that an asyncio task is in."""


def _forget() -> None:
    _random.seed()
    for claim in filter(None, map(holder, active)):
        claim.is_inherited = True
    active.clear()
    streams.clear()
    _awaited.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


def holder(version: int) -> Claim | None:
    """Return the claim of this process on a version of a thread, if there is one."""
    claim = active.get(version)
    return None if claim is None else claim()


def open_stream(thread_id: str) -> Claim | None:
    """Return the claim of the thread's latest stream, unless that has ended."""
    claim = streams.get(thread_id) if streams else None
    return None if claim is None or claim.ended else claim


def new_version() -> int:
    """Return a version for a thread's row, which no other writer will choose."""
    return _random.getrandbits(62)


def lost(thread_id: str) -> ConflictError:
    """Return the error for a call whose thread is no longer as it expected."""
    return ConflictError(
        f"Thread {thread_id!r} was changed, taken over or deleted by someone else, so this call "
        "stores nothing more. Read the thread again, then decide."
    )


class Claim:
    """The part of a journal that other callers in this process look at."""

    thread_id: str
    version = 0
    consumer: object | None = None
    """Whoever the run waits for, while its stream is not being read."""
    group: TaskGroup | None = None
    parkings = 0
    ended = is_inherited = False
    abandoned = False
    """It ended without an outcome that anyone was told."""
    _task: Callable[[], Any]

    def follow_cancelled(self, database: object, task: Any) -> Steps[None]:
        """Let a call on this thread end first, if its task has been cancelled but not awaited."""
        key, deadline = (id(database), self.thread_id), monotonic() + _CANCEL_SECONDS
        while (earlier := _awaited.get(key)) is not None and not earlier.ended:
            if (its := earlier._task()) is None or its.done():
                break
            if not its.cancelling() or monotonic() > deadline:
                return
            yield (SLEEP, 0.002)
        self._task, _awaited[key] = ref(task), self

    def park(self, consumer: object | None, group: TaskGroup | None = None) -> None:
        """Note that the run waits for its stream's consumer; or, with None, that it goes on."""
        self.consumer, self.group = consumer, group
        if not self.parkings:
            streams[self.thread_id] = self
        self.parkings += 1
        if consumer is None and self.abandoned:
            raise lost(self.thread_id)

    def drop(self, *, abandoned: bool = False) -> None:
        """End the claim without I/O. What was not committed is lost."""
        if not self.ended:
            self.abandoned, self.ended = abandoned, True
        self._let_go()

    def _let_go(self) -> None:
        """Store nothing more, and leave the thread to others."""
        raise NotImplementedError

    def finish_writing(self) -> None:
        """Wait for a write that was under way when the claim was dropped, since it may still land."""
        raise NotImplementedError

    def displace(self) -> None:
        """Cancel the run's tasks and end its claim, to make way for a newcomer."""
        if self.group is not None:
            self.group.cancel()
        self.drop(abandoned=True)


def current_task() -> Any:
    """Return the running asyncio task or None, without importing asyncio."""
    asyncio = sys.modules.get("asyncio")
    return asyncio.current_task() if asyncio and asyncio._get_running_loop() else None


def outwait(owner: Claim) -> Steps[None]:
    """Return once a claim of this process is out of the way because its stream was left; else raise.

    Python gives no prompt sign that a loop over a stream was left. So a stream that waits for the very
    caller who now comes back gives way at once, and one that nobody reads gives way after a while.
    """
    if owner.consumer is not None and owner.consumer in (threading.get_ident(), current_task()):
        return owner.displace()
    if not owner.parkings:
        raise busy(owner.thread_id)
    parkings, deadline = owner.parkings, monotonic() + GRACE_SECONDS
    while not owner.ended and monotonic() < deadline:
        yield (SLEEP, 0.002)
    if owner.ended and owner.abandoned:
        return None
    working = owner.group is not None and owner.group.busy
    if owner.ended or owner.consumer is None or owner.parkings != parkings or working:
        raise busy(owner.thread_id)
    return owner.displace()
