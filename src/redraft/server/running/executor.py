"""Executing one stored run. Any process may try, at any time and any number of times."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from enum import IntEnum
from time import monotonic
from typing import Any

from msgspec.json import encode

from redraft._time import now
from redraft.checkpoint.codec import to_jsonable
from redraft.errors import (
    DamagedRecordError,
    GraphDrained,
    ParentCommand,
    ThreadAccessError,
    ThreadBusyError,
    UnfinishedCorrectionError,
)
from redraft.pregel import Pregel
from redraft.review.thread import ThreadView
from redraft.review.validation import typed_input
from redraft.runtime import RunControl
from redraft.server import credentials, wire
from redraft.server.identity import Identity
from redraft.server.loopback import in_a_run
from redraft.server.refusals import Refusal
from redraft.server.running import calls, retries, streaming
from redraft.server.running.events import CLOSED, Ending, Event
from redraft.server.site import Site
from redraft.server.storage import runs, threads
from redraft.server.storage.database import Transaction
from redraft.server.storage.runs import Run
from redraft.server.telemetry import log

MAX_CRASHES = 5
"""A run that takes its process down this often is failed, so that the others get their turn."""
_LASTING = (DamagedRecordError, UnfinishedCorrectionError)
Result = tuple[str, dict[str, Any]]
"""A status and an outcome. The status "pending" hands the run back."""


class Turn(IntEnum):
    """What came of trying to execute a run."""

    AGAIN = 0
    """It must be tried again later."""
    DONE = 1
    LAST = 2
    """It is done, and its thread had no other run then."""


class Executor:
    """Executes runs. All its methods are called on the event loop that executes the graphs."""

    def __init__(self, site: Site) -> None:
        self.site, self.db = site, site.db
        self.control = RunControl()
        """Ask it to drain, and each run is handed back after its current step."""
        self._stops: dict[str, asyncio.Future[None]] = {}

    def stop(self, run_id: str) -> None:
        """Cut a run short, if it executes here. It ends if its row asks for that, else it is handed back."""
        if (signal := self._stops.get(run_id)) is not None and not signal.done():
            signal.set_result(None)

    def stop_all(self) -> None:
        for run_id in self._stops:
            self.stop(run_id)

    async def execute(self, run_id: str, seen: Run | None = None) -> Turn:
        """Take a run to its end, or hold it. Any error means that it must be tried again later.

        It is not its turn while it is delayed, an earlier run is unfinished, or its thread is claimed.
        `seen` is its row, if the caller has that. It may be out of date.
        """
        if run_id in self._stops or self.control.drain_requested:
            return Turn.AGAIN
        self._stops[run_id] = signal = asyncio.get_running_loop().create_future()
        try:
            seen = seen or await self.db.read(runs.get, run_id)
            if seen is None or seen.is_finished:
                return Turn.DONE
            run, needs_check = await self.db.call(self._begin, seen, False)
            if needs_check and await calls.must_wait(self.site, seen):
                await self.db.write(_hold, seen)
                return Turn.DONE
            if needs_check:
                run, _ = await self.db.call(self._begin, seen, True)
            if run is None:
                return Turn.AGAIN
            with self.site.metrics.executing.track_inprogress():
                return await self._attempt(run, signal)
        finally:
            del self._stops[run_id]

    def _begin(self, seen: Run, is_checked: bool) -> tuple[Run | None, bool]:
        """Begin an attempt if it is the run's turn, unless its input must first be checked. This blocks."""
        info = self.site.saver.get_thread(seen.thread_id)
        if info is not None and info.status == "busy":
            return None, False
        is_new_input = seen.attempt == 0 and seen.request["input"] is not None
        if is_new_input and info is not None and info.status != "idle" and not is_checked:
            return None, True  # A correction may be unfinished.
        head = info and self._head(seen)
        progress = {"head": head, "at": now(), **seen.progress, "fence": head}
        return self.db.write_here(_count_attempt, seen, progress, sync=False), False

    def _head(self, run: Run) -> str | None:
        """Ask the saver, since opening the state could fail for the very reason that the run will."""
        with suppress(DamagedRecordError):  # The run itself will report it.
            head: str | None = self.site.saver.head_id(run.thread_id)
            return head
        return None

    async def _attempt(self, run: Run, signal: asyncio.Future[None]) -> Turn:
        began, ending, emitted = monotonic(), ("pending", dict[str, Any]()), 0

        def emit(name: str, data: Any) -> None:
            nonlocal emitted
            event = Event((run.attempt, emitted + 1), name, encode(data))
            emitted += 1
            self.site.events.append(run.run_id, event)

        self.site.thread_news.wake(run.thread_id, CLOSED)
        emit("metadata", {"run_id": run.run_id, "thread_id": run.thread_id, "attempt": run.attempt})
        if run.crashes >= MAX_CRASHES:
            message = f"This run lost its process or its database {run.crashes} times. See the server's log."
            ending = "error", {"error": {"error": "WorkerLostError", "message": message}}
        elif run.cancel is None:
            work: asyncio.Future[Any] = asyncio.ensure_future(self._perform(run, emit))
            try:
                await asyncio.wait([work, signal], return_when=asyncio.FIRST_COMPLETED)
            finally:
                if work.cancel():
                    await asyncio.wait([work])
            ending = ending if work.cancelled() else work.result()
        outcome = {**ending[1], "last_event": (run.attempt, emitted)}
        ended, is_last = await self._record(run, ending[0], outcome)
        if ended is None or not ended.is_finished:
            return Turn.AGAIN
        is_light = ended.cancel != "rollback" and "output" not in ended.outcome
        await self._close(run, Ending(ended.status, ended.outcome, ended.updated_at) if is_light else None)
        seconds = monotonic() - began
        self.site.metrics.runs.labels(run.graph_id, ended.status).inc()
        self.site.metrics.run_seconds.labels(run.graph_id).observe(seconds)
        log("run ended", **_ids(run), status=ended.status, attempt=run.attempt, seconds=round(seconds, 3))
        return Turn.LAST if is_last else Turn.DONE

    async def _perform(self, run: Run, emit: streaming.Emit) -> Result:
        try:
            with self.site.loopback.acting_as(in_a_run(Identity.restore(run.caller))):
                async with self.site.graphs.to_run(calls.graph_for(run)) as graph:
                    await self.site.note_state(run.thread_id, will_change=True)
                    await self._call_graph(graph, run, emit)
                    return "success", await _result(graph, run)
        except GraphDrained:
            return "pending", {}
        except (Exception, SystemExit) as error:
            if await self._is_passing(run, error):
                if isinstance(error, ThreadBusyError):
                    return "pending", {}
                raise  # It counts as a crash, so it cannot repeat for ever.
            log("run failed", logging.ERROR, error, **_ids(run))
            return "error", {"error": to_jsonable({"error": type(error).__name__, "message": str(error)})}

    async def _is_passing(self, run: Run, error: BaseException) -> bool:
        """Say whether an error is an outage or a lost claim, after which the run is tried again.

        The same error in a node's own work is that node's failure, which the log records.
        """
        if not isinstance(error, ThreadAccessError) or isinstance(error, _LASTING):
            return False
        if error.node is None:
            return True
        view = ThreadView(None, run.thread_id, saver=self.site.saver)
        return not await self.db.call(lambda: any(task.error for task in view.state.tasks))

    async def _call_graph(self, graph: Pregel, run: Run, emit: streaming.Emit) -> None:
        call = calls.whole(run) if run.attempt == 1 else await self.db.call(retries.remainder, graph, run)
        if call is None:
            return
        head = run.progress["fence"] or ""
        if {call.actor.expect, call.actor.fence} - {None, head}:
            raise Refusal(
                409, f"Thread {run.thread_id!r} moved on before this run began. Nothing was changed."
            )
        # The fence is the head that this attempt saw before it began. So one that was frozen, and wakes
        # after a later attempt has done the work, is refused by the engine.
        call = call._replace(actor=call.actor._replace(fence=head))
        if run.request.get("is_typed"):
            call = call._replace(input=typed_input(graph.plan, call.input))
        config, options = calls.arguments(graph, run, call)
        options |= {"subgraphs": run.request["subgraphs"], "control": self.control}
        try:
            await streaming.stream(graph, call.input, config, run.request["stream_mode"], emit, **options)
        except ParentCommand as bubble:
            emit("command", to_jsonable(bubble.args[0]))

    async def _record(self, run: Run, status: str, outcome: dict[str, Any]) -> tuple[Run | None, bool]:
        """Store how an attempt ended. Return the run, unless it was taken over, and whether it is last."""
        saver = self.site.saver
        await self.site.note_state(run.thread_id)
        ended, is_last = await self.db.call(self._store_end, run, status, outcome)
        if ended is not None and ended.cancel == "rollback":
            if first := await self.db.call(retries.first_checkpoint, saver, run):
                await self.db.call(saver.roll_back, run.thread_id, first)
                await self.site.note_state(run.thread_id)
            await self.db.write(_forget, run)
        if ended is not None and ended.is_finished and ended.request["temporary"]:
            await self.db.call(saver.delete_thread, run.thread_id)
        return ended, is_last

    def _store_end(self, run: Run, status: str, outcome: dict[str, Any]) -> tuple[Run | None, bool]:
        if status == "success" and "output" not in outcome:
            outcome["checkpoint_id"] = self._head(run)
        return self.db.write_here(self._end, run, status, outcome, sync=status == "pending")

    def _end(
        self, tx: Transaction, own: Run, status: str, outcome: dict[str, Any]
    ) -> tuple[Run | None, bool]:
        run, is_last = runs.locked_and_is_last(tx, own)
        if run is None or run.attempt != own.attempt or run.is_finished:
            return None, False
        _finish(tx, run, status, outcome)
        return run, is_last

    async def _close(self, run: Run, ending: Ending | None) -> None:
        await self.site.events.close(run.run_id, ending)


async def _result(graph: Pregel, run: Run) -> dict[str, Any]:
    """Return the outcome of a good run. That of one whose thread is about to go holds its output."""
    if run.request["temporary"]:
        state = await graph.aget_state(calls.config_of(run.thread_id))
        if not state.next:
            return {"output": wire.output(state, graph.output_channels)}
    return {}


def _ids(run: Run) -> dict[str, Any]:
    cron = {"cron_id": run.metadata["cron_id"]} if "cron_id" in run.metadata else {}
    return {"run_id": run.run_id, "thread_id": run.thread_id, "graph_id": run.graph_id, **cron}


def _hold(tx: Transaction, seen: Run) -> None:
    run = runs.locked(tx, seen)
    if run is not None and run.attempt == 0 and not run.is_finished:
        run.not_before = runs.HELD
        runs.save(tx, run)


def _count_attempt(tx: Transaction, seen: Run, progress: dict[str, Any]) -> Run | None:
    """Count a new attempt, and give the thread the run's settings. Return None if it is not its turn."""
    tx.lock(f"thread:{seen.thread_id}")
    run = runs.next_up(tx, seen.thread_id)
    if run is None or (run.run_id, run.attempt) != (seen.run_id, seen.attempt) or run.not_before > now():
        return None
    if run.attempt == 0 and (thread := threads.get(tx, run.thread_id)) is not None:
        if (thread.graph_id, thread.settings) != (run.graph_id, run.settings):
            progress["displaced"] = thread.graph_id, thread.settings
        threads.follow(tx, thread, run.graph_id, run.settings)
    run.crashes += run.status == "running"
    run.status, run.attempt, run.progress = "running", run.attempt + 1, progress
    runs.save(tx, run)
    return run


def _forget(tx: Transaction, run: Run) -> None:
    """Delete a run that was rolled back, and give the thread its earlier settings again."""
    if (thread := threads.locked(tx, run.thread_id)) is not None and "displaced" in run.progress:
        threads.follow(tx, thread, *run.progress["displaced"])
    runs.delete(tx, run)


def _finish(tx: Transaction, run: Run, status: str, outcome: dict[str, Any]) -> None:
    """End a run or hand it back. One to roll back keeps its row until that is done."""
    has_credentials = credentials.has_configured(run.settings)  # Its settings are its thread's.
    if run.cancel == "rollback" or (run.cancel and status == "pending"):
        run.end("interrupted", {"last_event": outcome["last_event"]})
    elif status == "pending":
        run.status = status
    else:
        run.end(status, outcome)
    if run.status == "success" and run.request["temporary"] and "output" not in outcome:
        run.request["temporary"] = False  # It has paused, and someone may yet answer.
        threads.keep(tx, run.thread_id)
    if run.cancel != "rollback":
        runs.save(tx, run, may_have_credentials=has_credentials)
    if run.status == "success" and run.request.get("discard_if_done"):
        threads.discard_if_done(tx, run.thread_id, run.run_id)
