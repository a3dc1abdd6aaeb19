"""A base for async third-party stores, which gathers concurrent calls into one `abatch`."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from contextvars import Context

from redraft.store.base import BaseStore, Op, PutOp, Result

__all__ = ["AsyncBatchedBaseStore"]

_Call = tuple[Op, "asyncio.Future[Result]"]


class AsyncBatchedBaseStore(BaseStore):
    """Build it on the event loop that will serve it. A subclass needs only `abatch`."""

    def __init__(self) -> None:
        super().__init__()
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None
        self.__calls: list[_Call] = []

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        running = None
        with suppress(RuntimeError):
            running = asyncio.get_running_loop()
        if running is self._loop or not self._loop.is_running():
            raise asyncio.InvalidStateError(
                f"A sync call to {type(self).__name__} would wait forever: it must come from another thread "
                "while the store's event loop runs. Await the async method instead, such as `aget`."
            )
        return asyncio.run_coroutine_threadsafe(self.abatch(ops), self._loop).result()

    async def _run_one_op(self, op: Op) -> Result:
        loop = asyncio.get_running_loop()
        if loop is not self._loop and self._loop.is_running():
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self._run_one_op(op), self._loop)
            )
        self._loop = loop
        future: asyncio.Future[Result] = loop.create_future()
        self.__calls.append((op, future))
        if self._task is None or self._task.done():
            # In an empty context, or the first caller's task would be credited with everyone's writes.
            self._task = loop.create_task(self.__drain(), context=Context())
        return await future

    async def __drain(self) -> None:
        calls: list[_Call] = []
        try:
            while self.__calls:
                calls, self.__calls = [call for call in self.__calls if not call[1].done()], []
                if calls:
                    await self.__serve(calls)
        finally:
            for _, future in (*calls, *self.__calls):
                future.cancel()

    async def __serve(self, calls: list[_Call]) -> None:
        # Only the last write to a key is sent. Reads are not merged: their callers would share one value.
        slots = [
            (tuple(op.namespace), op.key) if isinstance(op, PutOp) else number
            for number, (op, _) in enumerate(calls)
        ]
        ops = {slot: op for slot, (op, _) in zip(slots, calls, strict=True)}
        try:
            results = dict(zip(ops, await self.abatch(list(ops.values())), strict=True))
        except Exception as error:
            for _, future in calls:
                if not future.done():
                    future.set_exception(error)
        else:
            for slot, (_, future) in zip(slots, calls, strict=True):
                if not future.done():
                    future.set_result(results[slot])
