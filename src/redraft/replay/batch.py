"""Replaying many threads or files, several at once. One that cannot be replayed does not stop the others."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from redraft.checkpoint.journals import journal_for
from redraft.drivers import aio
from redraft.drivers.blocking import DRIVER, serve
from redraft.errors import ReplayError, StorageError, ThreadNotFoundError
from redraft.replay.capture import capture, graph_name
from redraft.replay.capture_tasks import edited_calls
from redraft.replay.case import Case, Settings
from redraft.replay.replayer import Options, replay
from redraft.replay.report import Report
from redraft.review.thread import has_async_code

if TYPE_CHECKING:
    from redraft.pregel.main import Pregel

UNREADABLE = (ReplayError, StorageError, ThreadNotFoundError)
"""What may be wrong with one thread or file."""


def stored_case(saver: Any, thread_id: str, *, to_replay: bool = True) -> Case:
    """Return the case of a stored thread."""
    thread = saver.get_thread(thread_id)
    if to_replay and thread is not None and thread.status == "busy":
        raise ReplayError(f"Thread {thread_id!r} is running. Try again when it has paused or ended.")
    return serve(capture(journal_for(saver, thread_id, {}), to_replay=to_replay))


def graph_of(saver: Any, thread_id: str) -> str:
    """Return what a stored thread calls its graph."""
    head = serve(journal_for(saver, thread_id, {}).load(""))
    return "" if head is None else graph_name(head)


def was_corrected(saver: Any, thread_id: str) -> bool:
    """Say whether anyone has changed a value in a thread, by its audit alone."""
    return any(
        act.kind == "correction"
        or (act.kind in ("edit", "update") and bool(act.changes) and bool(act.details.get("base")))
        or any(any(edited_calls(question.value, answer)) for question, answer in act.answers)
        for act in serve(journal_for(saver, thread_id, {}).acts())
    )


class Job(NamedTuple):
    """One thing to replay."""

    name: str
    load: Callable[[], tuple[Pregel, Case]]
    options: Options


class Runner:
    """Replays on threads. Async graphs share one event loop, since their clients are tied to it."""

    def __init__(self, width: int = 1, *, is_async: bool | None = None) -> None:
        self._width, self._is_async = width, is_async
        self._lock, self._stack = threading.Lock(), ExitStack()
        self._loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def run(self, jobs: Iterable[Job]) -> Iterator[Report]:
        """Yield a report for each job, in order. Only a few are held at a time."""
        waiting: deque[Future[Report]] = deque()
        pool = ThreadPoolExecutor(self._width, "redraft-replay")
        try:
            for job in jobs:
                waiting.append(pool.submit(self._run_one, job))
                if len(waiting) >= 4 * self._width:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _run_one(self, job: Job) -> Report:
        try:
            graph, case = job.load()
            if self._needs_loop(graph, case):
                work = _areplay(graph, case, job.options)
                report = asyncio.run_coroutine_threadsafe(work, self._event_loop()).result()
            else:
                report = serve(replay(graph, DRIVER, case, job.options))
        except UNREADABLE as error:
            return Report(job.name, problem=str(error))
        report.thread_id = job.name
        return report

    def _needs_loop(self, graph: Pregel, case: Case) -> bool:
        if self._is_async is not None:
            return self._is_async
        first = case.script.moves[0]
        chosen = first.metadata.get().get("redraft_async") if isinstance(first, Settings) else None
        return has_async_code(graph) if chosen is None else bool(chosen)

    def _event_loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = loop = asyncio.new_event_loop()
                thread = threading.Thread(target=loop.run_forever, name="redraft-replay-loop", daemon=True)
                thread.start()
                self._stack.callback(loop.close)
                self._stack.callback(thread.join)
                self._stack.callback(loop.call_soon_threadsafe, loop.stop)
            return self._loop


async def _areplay(graph: Pregel, case: Case, options: Options) -> Report:
    return await aio.serve(replay(graph, aio.LoopDriver(), case, options))
