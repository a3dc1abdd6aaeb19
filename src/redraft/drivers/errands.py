"""Calls that an event loop hands to a thread."""

from __future__ import annotations

import asyncio
import os
from _thread import allocate_lock
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, Final

from redraft.drivers.threads import Lane

_BRIEF_SECONDS: Final = 0.0003
"""Enough for a commit that is not synced. Waking the event loop would cost as much as that commit."""
_storage = Lane(8)


def _renew_storage_lane() -> None:
    global _storage
    _storage = Lane(8)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_storage_lane)


class Errand:
    """A call that has been given to a lane. Await it once."""

    def __init__(
        self, lane: Lane, work: Callable[[], Any], future: asyncio.Future[None], *, waits: bool = False
    ) -> None:
        self.wakes_loop = not waits
        """False if it ended while the loop waited for it in place."""
        self._work, self._future = work, future
        self._result: Any = None
        self._errors: list[BaseException] = []
        self._running = allocate_lock()
        self._running.acquire()
        lane.submit((self._run,))
        if waits and not self._running.acquire(timeout=_BRIEF_SECONDS):
            self.wakes_loop = True
            if not self._running.locked():  # It may have ended without seeing that.
                future.get_loop().call_soon(self._finish)

    def __await__(self) -> Generator[Any, None, Any]:
        if self.wakes_loop:
            yield from self._future
        if self._errors:
            raise self._errors.pop()  # Its traceback leads here, and a cycle would hold the run's state.
        return self._result

    def _run(self) -> None:
        try:
            self._result = self._work()
        except StopIteration as error:
            self._errors.append(RuntimeError(f"The function raised {error!r}"))
        except BaseException as error:
            self._errors.append(error)
        self._running.release()
        if self.wakes_loop:
            with suppress(RuntimeError):  # The loop has closed, so nobody waits.
                self._future.get_loop().call_soon_threadsafe(self._finish)

    def _finish(self) -> None:
        if not self._future.done():
            self._future.set_result(None)


class _Uncancellable(asyncio.Future[None]):
    """A task that is cancelled while it waits for this is told so only once it is done."""

    def cancel(self, msg: Any = None) -> bool:
        return False


def storage_errand(work: Callable[[], Any], may_wait: bool) -> Errand:
    """Start a storage call. One that queues behind no other may be waited for in place, briefly."""
    return Errand(_storage, work, _Uncancellable(), waits=may_wait and _storage.is_idle())
