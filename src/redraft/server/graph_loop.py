"""The event loop on which a project's graphs are built and run."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")


class GraphLoop:
    """A loop of its own, so that a node which blocks it stalls no request; or, if shared, the server's.

    Before it is started and after it is stopped, work is done on the caller's loop.
    """

    def __init__(self, *, is_shared: bool) -> None:
        self._is_shared = is_shared
        self._loop: asyncio.AbstractEventLoop | None = None

    def start(self) -> None:
        """Start the loop, unless it runs already. Call this on the server's loop."""
        if self._loop is not None:
            return
        if self._is_shared:
            self._loop = asyncio.get_running_loop()
        else:
            self._loop = loop = asyncio.new_event_loop()
            threading.Thread(target=_run, args=(loop,), name="redraft-runs", daemon=True).start()

    def stop(self) -> None:
        """End the loop, if it is its own."""
        loop, self._loop = self._loop, None
        if loop is not None and not self._is_shared:
            loop.call_soon_threadsafe(loop.stop)

    def soon(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call a function on the loop, if that runs, without the context of a node that may be calling."""
        if self._loop is not None:
            self._loop.call_soon_threadsafe(function, *arguments, context=Context())

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Start a task on the loop, from any thread."""
        return asyncio.run_coroutine_threadsafe(work, self._loop or asyncio.get_running_loop())

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Return the result of a task on the loop."""
        return await asyncio.wrap_future(self.submit(work))

    @asynccontextmanager
    async def entered(self, manager: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
        """Enter and leave a context manager in one task of the loop, around a block on any loop."""
        opened, released = Future[T](), Future[None]()

        async def hold() -> None:
            async with manager as value:
                opened.set_result(value)
                await asyncio.wrap_future(released)

        holding, value = asyncio.wrap_future(self.submit(hold())), asyncio.wrap_future(opened)
        try:
            either: list[asyncio.Future[Any]] = [holding, value]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not value.done():
                holding.result()  # It raises what entering did.
            yield value.result()
        finally:
            released.set_result(None)
            if value.done():
                await asyncio.shield(holding)
            else:
                holding.cancel()


def _run(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio lets a node's `sys.exit()` end the loop, as well as the node's task.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
            return loop.close()
