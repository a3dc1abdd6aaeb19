"""Replaying many threads or files, several at once. One that cannot be replayed does not stop the others."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from redraft.checkpoint.journals import journal_for
from redraft.drivers import aio
from redraft.drivers.blocking import DRIVER, serve
from redraft.errors import ReplayError, StorageError, ThreadNotFoundError
from redraft.replay.capture import capture, graph_name
from redraft.replay.capture_tasks import edited_calls
from redraft.replay.case import Case
from redraft.replay.keys import Placeholders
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
        self.keys = Placeholders()
        self._stack.callback(self.keys.remove)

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
        tried: set[str] = set()
        try:
            graph, case = job.load()
            report = self._replay(graph, case, job.options)
            while job.options.budget is None and self.keys.supply(_errors_in(report), tried):
                report = self._replay(graph, case, job.options)
        except UNREADABLE as error:
            return Report(job.name, problem=str(error))
        report.thread_id = job.name
        return report

    def _replay(self, graph: Pregel, case: Case, options: Options) -> Report:
        if self._needs_loop(graph, case):
            return asyncio.run_coroutine_threadsafe(
                _areplay(graph, case, options), self._event_loop()
            ).result()
        return serve(replay(graph, DRIVER, case, options))

    def _needs_loop(self, graph: Pregel, case: Case) -> bool:
        if self._is_async is not None:
            return self._is_async
        first = case.first_settings
        chosen = None if first is None else first.metadata.get().get("redraft_async")
        return has_async_code(graph) if chosen is None else bool(chosen)

    def _event_loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = loop = asyncio.new_event_loop()
                thread = threading.Thread(
                    target=_keep_running, args=[loop], name="redraft-replay-loop", daemon=True
                )
                thread.start()
                self._stack.callback(loop.close)
                self._stack.callback(thread.join)
                self._stack.callback(loop.call_soon_threadsafe, loop.stop)
            return self._loop


def _errors_in(report: Report) -> str:
    return "\n".join(difference.summary for difference in report.differences if difference.kind == "error")


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """Run a loop until it is stopped. A node's `sys.exit` leaves the loop too, but fails only its replay."""
    while True:
        with suppress(SystemExit):
            return loop.run_forever()


async def _areplay(graph: Pregel, case: Case, options: Options) -> Report:
    return await aio.serve(replay(graph, aio.LoopDriver(), case, options))
