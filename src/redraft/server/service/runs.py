"""Accepting, listing and cancelling runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from uuid import uuid4

from redraft._secrets import scrubbed
from redraft._time import now
from redraft.checkpoint.threads import busy
from redraft.errors import StorageError
from redraft.server import bodies, credentials, webhooks, wire
from redraft.server.auth_values import NewRun, ThreadAction
from redraft.server.handlers import Scope, in_scope
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal, blaming_input
from redraft.server.running import calls
from redraft.server.service import admission
from redraft.server.service.assistants import Assistants
from redraft.server.service.base import Part, no_thread
from redraft.server.storage import assistants, runs, threads
from redraft.server.storage.assistants import Assistant
from redraft.server.storage.database import Transaction
from redraft.server.storage.runs import Run
from redraft.server.storage.threads import Thread

Headers = Mapping[str, str] | None
"""Those of the request, by their names in lower case."""
_LATER = {"Retry-After": "5"}


@dataclass
class PreparedRun:
    """A run that has passed every check, and is yet to be stored."""

    run: Run
    thread: Thread
    """Its thread as the checks saw it."""
    is_thread_new: bool
    scope: Scope


def _thread_and_assistant(
    tx: Transaction, thread_id: str | None, assistant_id: str
) -> tuple[Thread | None, Assistant | None]:
    return threads.get(tx, thread_id) if thread_id else None, assistants.get(tx, assistant_id)


def _runs_in_the_way(tx: Transaction, run: Run, thread: Thread, seen: Thread, count: int) -> list[Run]:
    """Return the unfinished runs to which a new run's `multitask_strategy` applies, out of `count`."""
    if run.request.get("fence") is not None:
        if thread.has_run or thread.version != seen.version:
            raise Refusal(
                409,
                f"Thread {run.thread_id!r} is running or has moved on. Someone may have answered it. "
                "Nothing was changed. Read it again, then decide.",
            )
        return []
    others = runs.unfinished(tx, run.thread_id) if count else []
    if run.request["input"] is None:  # It may be the run that the held ones wait for.
        return [other for other in others if not other.is_held]
    return others


class Runs(Part):
    async def accept(
        self, who: Identity, thread_id: str | None, body: bodies.RunCreate, headers: Headers = None
    ) -> Run:
        """Store a run, and hand it to the dispatch. Once this returns, the run will be executed."""
        prepared = await self.prepare(who, thread_id, body, headers)
        try:
            await self.announce(await self.db.write(self.store, prepared))
        except StorageError:
            await self.dispatch.notify(prepared.run)  # The commit may have got through all the same.
            raise
        return prepared.run

    async def create_batch(
        self, who: Identity, batch: list[bodies.RunCreate], headers: Headers = None
    ) -> list[wire.Json]:
        """Accept runs without threads, all or none."""
        who.require_admin("start runs")
        self.page_size(len(batch))
        prepared = [await self.prepare(who, None, body, headers) for body in batch]
        stored = await self.db.write(lambda tx: [run for one in prepared for run in self.store(tx, one)])
        await self.announce(stored)
        return [wire.run(run) for run in stored]

    async def prepare(
        self, who: Identity, thread_id: str | None, body: bodies.RunCreate, headers: Headers = None
    ) -> PreparedRun:
        """Check a request for a run, and settle all that its execution depends on. Nothing is stored."""
        who.require_reviewer()
        admission.check_role(who, body)
        if thread_id is None:
            who.require_admin("start a run without a thread")
        if self.site.is_draining:
            raise Refusal(
                503, "The server is stopping, and accepts no run. Try again shortly.", headers=_LATER
            )
        asked = NewRun(**dict(body), thread_id=thread_id, run_id=str(uuid4()))
        body, scope = await self.allow(who, "threads", "create_run", asked, status="pending")
        self.check_stopping(body.multitask_strategy)
        sought = await Assistants(self.site, self.dispatch).seek(who, "read", body.assistant_id)
        found, stored = await self.db.read(_thread_and_assistant, body.thread_id, sought.assistant_id)
        thread, is_new = await self._thread_for(who, body, scope, found)
        assistant = sought.among(stored)
        self.site.graphs.require(assistant["graph_id"])
        if body.input is None and thread.version is not None and thread.graph_id != assistant["graph_id"]:
            if thread.graph_id is not None:
                raise Refusal(
                    422, f"This thread belongs to the graph {thread.graph_id!r}. Continue it with that."
                )
            who.require_admin("choose a thread's graph")
        earlier: wire.Json = {}
        if body.input is None and thread.settings:
            own = await self._threads_assistant(thread, assistant)
            is_inherited = own is assistant or not who.is_admin
            earlier = credentials.completed(thread.settings, own) if is_inherited else thread.settings
            if not who.is_admin:  # Whichever assistant they name, the thread has its own one's settings.
                assistant = {**own, "graph_id": assistant["graph_id"], "config": {}, "context": {}}
        request = admission.request_of(
            who, body, assistant, earlier, self.site.config.headers.settings(headers or {})
        )
        request["temporary"] = thread.temporary
        request["webhooks"] = webhooks.audience(self.site.config.webhooks, body.webhook)
        run = Run(
            run_id=body.run_id,
            thread_id=thread.thread_id,
            assistant_id=assistant["assistant_id"],
            graph_id=assistant["graph_id"],
            strategy=body.multitask_strategy,
            metadata=admission.metadata_of(body, assistant, thread),
            request=request,
            caller=who.stored(),
            not_before=now() + int(body.after_seconds * 1e6) if body.after_seconds else 0,
        )
        # A factory may start processes, which is too much for a check that the run itself makes too.
        if not (self.site.graphs.has_factory(run.graph_id) and admission.is_plain_start(thread, request)):
            graph = await self.site.graphs.to_read(calls.graph_for(run))
            with blaming_input():
                await admission.settle(who, graph, thread, run)
        if is_new and not in_scope(thread.metadata, scope):
            thread.metadata |= scrubbed(body.metadata) | {
                k: v for k, v in body.metadata.items() if k in scope
            }
        return PreparedRun(run, thread, is_new, scope)

    async def _threads_assistant(self, thread: Thread, named: Assistant) -> Assistant:
        """Return the assistant of a thread's latest run, which is blank if it has been deleted."""
        assistant_id = thread.settings["assistant_id"]
        if assistant_id == named["assistant_id"]:
            return named
        return await self.db.read(assistants.get, assistant_id) or {
            "assistant_id": assistant_id,
            "metadata": {},
        }

    async def _thread_for(
        self, who: Identity, body: NewRun, scope: Scope, found: Thread | None
    ) -> tuple[Thread, bool]:
        """Return a run's thread, and whether it is yet to be stored."""
        if body.thread_id is not None:
            found = found or await self.find_thread(body.thread_id)
            if found is not None and not found.temporary and in_scope(found.metadata, scope):
                return found, False
            if found is not None or body.if_not_exists == "reject":
                raise no_thread(body.thread_id)
            who.require_admin("create a thread")
        asked = bodies.ThreadCreate(thread_id=body.thread_id, if_exists="do_nothing")
        thread, _, _ = await self.allow_new_thread(who, asked)
        thread.temporary = body.thread_id is None and body.on_completion == "delete"
        return thread, True

    def store(self, tx: Transaction, prepared: PreparedRun) -> list[Run]:
        """Store a run. Return the runs that changed: those that make way, then the new one."""
        run, seen, scope = prepared.run, prepared.thread, prepared.scope
        tx.lock(f"thread:{run.thread_id}")
        is_own = prepared.is_thread_new and threads.insert(tx, seen)
        thread = seen if is_own else threads.get(tx, run.thread_id)
        if thread is None or not (is_own or (not thread.temporary and in_scope(thread.metadata, scope))):
            raise no_thread(run.thread_id)
        in_all, on_thread = runs.count_unfinished_with(tx, run.thread_id)
        others = [] if is_own else _runs_in_the_way(tx, run, thread, seen, on_thread)
        if others and run.strategy == "reject":
            raise busy(run.thread_id)
        if run.strategy == "enqueue" and any(other.is_held for other in others):
            run.not_before = run.not_before or runs.HELD  # It must not overtake them.
        displaced = others if run.strategy in ("interrupt", "rollback") else []
        self._check_room(in_all, len(others) - len(displaced))
        for other in displaced:
            runs.ask_to_stop(tx, other, run.strategy)
        if not thread.settings:  # Otherwise when the run starts, as it may never.
            threads.follow(tx, thread, run.graph_id, run.settings)
        runs.insert(tx, run)
        if not run.is_held:
            self.dispatch.enqueue(tx, run)
        return [*displaced, run]

    def _check_room(self, in_all: int, on_thread: int) -> None:
        limits = self.site.limits
        if on_thread >= limits.queued_runs_per_thread:
            full = f"A thread takes at most {limits.queued_runs_per_thread} unfinished runs."
        elif in_all >= limits.queued_runs:
            full = f"The server takes at most {limits.queued_runs} unfinished runs."
        else:
            return
        raise Refusal(429, f"{full} Try again when some have ended.", headers=_LATER)

    async def get(self, who: Identity, thread_id: str, run_id: str) -> wire.Json:
        """Return a run."""
        return wire.run(await self.open_run(who, thread_id, run_id))

    async def of_thread(self, who: Identity, thread_id: str, query: bodies.RunList) -> list[wire.Json]:
        """Return a page of a thread's runs, the newest first."""
        thread = await self.open_thread(who, thread_id)
        found = await self.db.read(
            runs.of_thread, thread.thread_id, query.status, self.page_size(query.limit), query.offset
        )
        shown = [wire.run(run) for run in found]
        if who.is_admin and "kwargs" in (query.select or ()):
            for one, run in zip(shown, found, strict=True):
                one["kwargs"] |= wire.settings(run.request, is_admin=True)
        return [wire.selected(one, query.select) for one in shown]

    async def cancel(self, who: Identity, thread_id: str, run_id: str, query: bodies.RunCancel) -> None:
        """Cancel a run and, if asked to, wait for its end."""
        # The JavaScript SDK sends this word for queued input that it has moved, and looks for the prefix.
        reason = "taken: another run has its input" if query.reason == "taken" else query.reason
        stopped = await self.cancel_run(who, thread_id, run_id, query.action, reason)
        if not stopped:
            raise Refusal(409, f"Run {run_id} has ended already.")
        if query.wait:
            await self.until_finished(stopped[0])

    async def cancel_many(self, who: Identity, body: bodies.RunsCancel) -> None:
        """Cancel the runs with these ids or this status, on the threads that the caller may change."""
        who.require_admin("cancel runs")
        if body.status is None and not (body.thread_id and body.run_ids):
            raise Refusal(422, "Say which runs to cancel: a `status`, or a `thread_id` with `run_ids`.")
        for thread_id in [body.thread_id] if body.thread_id else await self.db.read(runs.waiting_threads):
            asked = ThreadAction(thread_id=thread_id, action=body.action)
            try:
                asked, scope = await self.allow(who, "threads", "update", asked)
                await self.thread_in_scope(asked.thread_id, scope)
            except Refusal:
                if body.thread_id:
                    raise
                continue
            chosen = [
                run.run_id
                for run in await self.db.read(runs.unfinished, asked.thread_id)
                if body.status in (None, "all", run.status)
                and (not body.run_ids or run.run_id in body.run_ids)
            ]
            await self.stop_runs(asked.thread_id, asked.action or "interrupt", chosen)

    async def delete(self, who: Identity, thread_id: str, run_id: str) -> None:
        """Delete a run that has ended."""
        who.require_admin("delete a run")
        run = await self.open_run(who, thread_id, run_id, "delete")
        if not run.is_finished:
            raise Refusal(409, f"Run {run.run_id} has not ended. Cancel it first.")
        await self.db.write(runs.delete, run)
