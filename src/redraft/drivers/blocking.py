"""The driver for sync calls."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, Final, TypeVar

from redraft.drivers.calls import call
from redraft.drivers.pool import WorkerPool
from redraft.engine.effects import CALL, IO, SLEEP, WAIT, Abandoned, Steps
from redraft.engine.listeners import Chunk
from redraft.engine.run import Run

T = TypeVar("T")
EMITTED: Final[Any] = object()


def serve(steps: Steps[T], error: BaseException | None = None) -> T:
    """Serve effects until the steps end, or until they have chunks to hand over: then return `EMITTED`."""
    value = None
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
                _, task, action, argument = effect
                value = copy_context().run(call, action.call or _refuse(task), task, action, argument)
            elif code == IO:
                value = effect[1](*effect[3])
            elif code == WAIT:
                value = effect[1].wait(effect[2])
            elif code == SLEEP:
                time.sleep(effect[1])
            else:
                return EMITTED  # type: ignore[no-any-return]
        except BaseException as raised:
            error = raised


def _refuse(task: Any) -> Any:
    raise TypeError(
        f'No synchronous function provided to "{task.name}". It is async, so use ainvoke or astream.'
    )


def stream(run: Run, steps: Steps[Any]) -> Generator[Chunk, None, None]:
    assert run.listeners.stream is not None
    chunks, journal = run.listeners.stream.chunks, run.writer.journal if run.parent is None else None
    error: BaseException | None = None
    try:
        while serve(steps, error) is EMITTED:
            error = None
            if journal is not None:
                journal.park(threading.get_ident(), run.listeners.stream.group)
            while chunks:
                yield chunks.popleft()
            try:
                if journal is not None:
                    journal.park(None)
            except Exception as displaced:
                error = displaced
    except GeneratorExit:
        if journal is None or not journal.is_inherited:
            with suppress(Abandoned, Exception):
                serve(steps, Abandoned())
        raise
    finally:
        steps.close()


def _unless_cancelled(job: Steps[Any], future: Any) -> Steps[Any]:
    return (yield from job) if future.set_running_or_notify_cancel() else None


class ThreadTaskGroup:
    """The engine's `TaskGroup` on a pool of threads."""

    def __init__(self, limit: int | None) -> None:
        self._pool = WorkerPool(limit)
        self._context = copy_context()
        self._lock = threading.Lock()
        self._signal = threading.Event()
        self._ended: deque[Any] = deque()
        self._open = 0
        self._cancelled = False
        self._fatal: BaseException | None = None

    @property
    def busy(self) -> bool:
        return self._open > 0

    def start(self, jobs: list[Steps[Any]]) -> None:
        with self._lock:
            self._open += len(jobs)
        self._pool.submit([partial(self._run, job) for job in jobs])

    def spawn(self, job: Steps[Any], unwrap: Callable[[Any], Any]) -> Any:
        from redraft.drivers.futures import TaskFuture, resolve

        future = TaskFuture()
        with self._lock:
            self._open += 1
        then = partial(resolve, future, unwrap)
        self._pool.submit([partial(self._run, _unless_cancelled(job, future), then, copy_context())])
        return future

    def _run(self, job: Steps[Any], then: Callable[[Any], None] | None = None, context: Any = None) -> None:
        result = None
        try:
            if not self._cancelled:
                result = (context or self._context.copy()).run(serve, job)
        except BaseException as error:
            self._fatal = error
        self._ended.append(result)
        if then is not None:
            then(result)
        self.wake()

    def wake(self) -> None:
        if not self._signal.is_set():  # Setting it takes a lock, for which many threads would queue.
            self._signal.set()

    def cancel(self) -> None:
        self._cancelled = True

    def wait(self, seconds: float | None) -> list[Any]:
        self._signal.wait(seconds)
        self._signal.clear()
        count = len(self._ended)  # First, so that no job is taken whose fatal error has not been seen.
        if self._fatal is not None:
            fatal, self._fatal = self._fatal, None
            self._signal.set()
            raise fatal
        ended = [self._ended.popleft() for _ in range(count)]
        with self._lock:
            self._open -= count
        return ended


class BlockingDriver:
    """Gives a sync run task groups of threads."""

    is_async = False
    task_group = ThreadTaskGroup


DRIVER: Final = BlockingDriver()
