"""The driver for async calls."""

from __future__ import annotations

import asyncio
import threading
import types
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from time import monotonic
from typing import Any, Final, TypeVar

from redraft.drivers.blocking import EMITTED
from redraft.drivers.calls import call
from redraft.drivers.futures import TaskFuture, resolve
from redraft.drivers.pool import WorkerPool
from redraft.drivers.thread_calls import ThreadCall, call_storage
from redraft.engine.effects import CALL, IO, SLEEP, WAIT, Abandoned, Steps
from redraft.engine.listeners import Chunk
from redraft.engine.run import Run
from redraft.errors import NodeCancelledError

T = TypeVar("T")

_TURN_SECONDS = 0.005
"""How long a run of nodes that never wait may keep the event loop to itself."""


async def serve(steps: Steps[T], error: BaseException | None = None, group: LoopTaskGroup | None = None) -> T:
    """Serve effects until the steps end, or until they have chunks to hand over: then return `EMITTED`."""
    value = None
    turn_ends = monotonic() + _TURN_SECONDS
    while True:
        try:
            effect = steps.send(value) if error is None else steps.throw(error)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        finally:
            error = None
        try:
            code = effect[0]
            if code == CALL:
                if monotonic() > turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = monotonic() + _TURN_SECONDS
                _, task, action, argument = effect
                context = copy_context()
                if action.acall is not None:
                    value = context.run(call, action.acall, task, action, argument)
                else:
                    work = partial(context.run, call, action.call, task, action, argument)
                    value = await ThreadCall(group.pool if group else WorkerPool(), work, asyncio.Future())
                if action.acall is not None or type(value) is types.CoroutineType:
                    value = await _in_context(context, value, task.name)
            elif code == IO:
                _, function, async_function, arguments = effect
                if async_function is None:
                    value = await call_storage(partial(function, *arguments))
                else:
                    value = await _see_through(async_function, arguments)
                turn_ends = monotonic() + _TURN_SECONDS
            elif code == WAIT:
                value = await effect[1].wait(effect[2])
            elif code == SLEEP:
                await asyncio.sleep(effect[1])
            else:
                return EMITTED  # type: ignore[no-any-return]
        except GeneratorExit:
            steps.close()
            raise
        except BaseException as raised:
            error = raised


@types.coroutine
def _in_context(context: Context, awaitable: Any, name: str) -> Generator[Any, Any, Any]:
    """Await in a context of its own, as an asyncio task would, at a fraction of the cost."""
    coroutine = awaitable if type(awaitable) is types.CoroutineType else awaitable.__await__()
    step, given = coroutine.send, None
    while True:
        try:
            waiting_for = context.run(step, given)
        except StopIteration as stop:
            return stop.value
        except asyncio.CancelledError as error:
            current = asyncio.current_task()
            if current is None or current.cancelling():
                raise
            raise NodeCancelledError(name) from error
        try:
            step, given = coroutine.send, (yield waiting_for)
        except GeneratorExit:
            context.run(coroutine.close)
            raise
        except BaseException as error:
            step, given = coroutine.throw, error


async def _see_through(async_function: Any, arguments: tuple[Any, ...]) -> Any:
    """Finish the call even if the run is cancelled, so that what the run believes is stored, is."""
    running = asyncio.ensure_future(async_function(*arguments))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.wait([running])
        raise


async def stream(run: Run, steps: Steps[Any]) -> AsyncGenerator[Chunk, None]:
    assert run.listeners.stream is not None
    chunks, journal = run.listeners.stream.chunks, run.writer.journal if run.parent is None else None
    error: BaseException | None = None
    turn_ends = monotonic() + _TURN_SECONDS
    try:
        while await serve(steps, error) is EMITTED:
            error = None
            if monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = monotonic() + _TURN_SECONDS
            if journal is not None:
                journal.park(asyncio.current_task(), run.listeners.stream.group)
            while chunks:
                yield chunks.popleft()
            try:
                if journal is not None:
                    journal.park(None)
            except Exception as displaced:
                error = displaced
    except (GeneratorExit, asyncio.CancelledError):
        with suppress(Abandoned, Exception):
            await serve(steps, Abandoned())
        raise
    finally:
        steps.close()


class LoopTaskGroup:
    """The engine's `TaskGroup` on an event loop.

    Jobs that never wait share one asyncio task. Once one of them does, the rest get a task each.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, thread: int, limit: int | None) -> None:
        self._loop, self._thread, self._limit = loop, thread, limit
        self.pool = WorkerPool(limit)
        self._context = copy_context()
        self._jobs: deque[tuple[Steps[Any], Any, Any]] = deque()
        self._workers: set[asyncio.Task[None]] = set()
        self._serving: dict[asyncio.Task[None], Any] = {}
        """The workers that are in a job, each with that job's future if it has one."""
        self._woken = self._cancelled = False
        self._ended: list[Any] = []
        self._open = 0
        self._waiter: asyncio.Future[None] | None = None
        self._fatal: BaseException | None = None

    @property
    def busy(self) -> bool:
        return self._open > 0

    def start(self, jobs: list[Steps[Any]]) -> None:
        self._add([(job, None, None) for job in jobs])

    def spawn(self, job: Steps[Any], unwrap: Callable[[Any], Any]) -> Any:
        future = self._loop.create_future() if threading.get_ident() == self._thread else TaskFuture()
        future.add_done_callback(self._stop_if_cancelled)
        self._on_loop(self._add, [(job, future, unwrap)])
        return future

    def _add(self, jobs: list[tuple[Steps[Any], Any, Any]]) -> None:
        self._open += len(jobs)
        self._jobs.extend(jobs)
        self._start_workers(1)

    def _stop_if_cancelled(self, future: Any) -> None:
        if future.cancelled():
            self._on_loop(self._stop, future)

    def _stop(self, future: Any) -> None:
        for worker, served in self._serving.items():
            if served is future:
                worker.cancel()

    def _on_loop(self, function: Callable[..., None], *arguments: Any) -> None:
        if threading.get_ident() == self._thread:
            function(*arguments)
        else:
            with suppress(RuntimeError):  # The loop has closed, so nobody waits.
                self._loop.call_soon_threadsafe(function, *arguments)

    def _start_workers(self, wanted: int) -> None:
        """Start workers until this many are free to take a waiting job, as far as the limit allows."""
        free = len(self._workers) - len(self._serving)
        missing = min(wanted, len(self._jobs)) - free
        if self._limit is not None:
            missing = min(missing, self._limit - len(self._workers))
        for _ in range(missing):
            self._workers.add(self._loop.create_task(self._work(), context=self._context.copy()))

    async def _work(self) -> None:
        me = asyncio.current_task()
        assert me is not None
        wanted = len(self._jobs) if self._serving else 1
        turn_ends = monotonic() + _TURN_SECONDS
        while self._jobs and not me.cancelling():
            job, future, unwrap = self._jobs.popleft()
            self._serving[me], result = future, None
            self._start_workers(wanted)
            try:
                if not self._cancelled and not (future and future.done()):
                    result = await serve(job, group=self)
            except GeneratorExit:
                raise
            except BaseException as error:
                is_stopped = self._cancelled or (future is not None and future.cancelled())
                if not is_stopped or not isinstance(error, asyncio.CancelledError):
                    self._fatal = error
            del self._serving[me]
            self._ended.append(result)
            if future is not None:
                resolve(future, unwrap, result)
            self._wake()
            if monotonic() > turn_ends:
                break
        self._workers.discard(me)
        self._start_workers(1)

    def wake(self) -> None:
        if not self._woken:
            self._on_loop(self._wake)

    def _wake(self) -> None:
        self._woken = True
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def cancel(self) -> None:
        self._on_loop(self._cancel)

    def _cancel(self) -> None:
        if not self._cancelled:
            self._cancelled = True
            for worker in self._serving:
                worker.cancel()

    async def wait(self, seconds: float | None) -> list[Any]:
        if not self._woken:
            self._waiter = self._loop.create_future()
            timer = None if seconds is None else self._loop.call_later(seconds, self._wake)
            try:
                await self._waiter
            finally:
                if timer is not None:
                    timer.cancel()
        if self._fatal is not None:
            fatal, self._fatal = self._fatal, None
            raise fatal
        self._woken = False
        ended, self._ended = self._ended, []
        self._open -= len(ended)
        return ended


class LoopDriver:
    """Gives an async run task groups on the event loop where it began."""

    is_async: Final = True

    def __init__(self) -> None:
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()

    def task_group(self, limit: int | None) -> LoopTaskGroup:
        return LoopTaskGroup(self._loop, self._thread, limit)
