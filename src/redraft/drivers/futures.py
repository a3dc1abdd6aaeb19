"""The futures that task functions return."""

from __future__ import annotations

from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future
from typing import Any


class TaskFuture(Future[Any]):
    """Can be waited for with `result()` on a thread, or with `await`."""

    def __await__(self) -> Generator[Any, None, Any]:
        from asyncio import wrap_future

        return wrap_future(self).__await__()


def resolve(future: Any, unwrap: Callable[[Any], Any], outcome: Any) -> None:
    """Complete a future of either kind. No outcome means that its job was cancelled."""
    if future.done():
        return
    if outcome is None:
        if not future.cancel():
            future.set_exception(CancelledError())
        return
    try:
        future.set_result(unwrap(outcome))
    except Exception as error:
        future.set_exception(error)
        future.exception()  # The run records it, so asyncio need not complain that nobody looked.
