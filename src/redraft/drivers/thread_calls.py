"""Calls that an event loop hands to a thread."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, Final

from redraft.drivers.pool import WorkerPool

_STORAGE_THREADS: Final = 8
_storage_pool = WorkerPool(_STORAGE_THREADS)


def _renew_storage_pool() -> None:
    global _storage_pool
    _storage_pool = WorkerPool(_STORAGE_THREADS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_storage_pool)


class ThreadCall:
    """A call that starts at once on a thread of the pool. Await it once, for its result or its error."""

    def __init__(self, pool: WorkerPool, work: Callable[[], Any], future: asyncio.Future[None]) -> None:
        self._work, self._future = work, future
        self._result: Any = None
        self._errors: list[BaseException] = []
        pool.submit((self._run,))

    def __await__(self) -> Generator[Any, None, Any]:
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
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            self._future.get_loop().call_soon_threadsafe(self._finish)

    def _finish(self) -> None:
        if not self._future.done():
            self._future.set_result(None)


class _Uncancellable(asyncio.Future[None]):
    """A task that is cancelled while it waits for this is told so only once it is done."""

    def cancel(self, msg: Any = None) -> bool:
        return False


def call_storage(work: Callable[[], Any]) -> ThreadCall:
    """Start a storage call, which is seen through even if the task that awaits it is cancelled."""
    return ThreadCall(_storage_pool, work, _Uncancellable())
