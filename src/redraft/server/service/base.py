"""What the parts of the service share: finding a thread or a run that the caller may see."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar
from uuid import uuid4

from redraft.checkpoint.threads import busy
from redraft.pregel import Pregel
from redraft.server import credentials
from redraft.server.auth_values import ThreadAction
from redraft.server.bodies import CancelAction, Json, Listing, Paged, ThreadCreate
from redraft.server.graphs import Wanted
from redraft.server.handlers import M, Scope, authorize, in_scope
from redraft.server.identity import Identity
from redraft.server.project_saver import LACKING
from redraft.server.refusals import Refusal
from redraft.server.running.dispatch import Dispatch
from redraft.server.running.events import CLOSED
from redraft.server.settings import combined
from redraft.server.site import Site
from redraft.server.storage import assistants, runs, threads
from redraft.server.storage.database import Transaction
from redraft.server.storage.runs import Run
from redraft.server.storage.threads import Thread
from redraft.server.wire import Page

T = TypeVar("T")
POLL_SECONDS = 1.0
"""How often those who wait for a run look at its row, in case no event tells them of its end."""


def no_thread(thread_id: str) -> Refusal:
    return Refusal(404, f"There is no thread {thread_id!r}.")


def moved_on(thread_id: str, head: str | None) -> Refusal:
    return Refusal(
        409,
        f"Thread {thread_id!r} has moved on: its head is {head}. "
        "Nothing was changed. Read it again, then decide.",
    )


class Part:
    """One group of the service's methods."""

    def __init__(self, site: Site, dispatch: Dispatch) -> None:
        self.site, self.db, self.dispatch = site, site.db, dispatch

    async def allow(
        self, who: Identity, resource: str, action: str, request: M, **facts: Any
    ) -> tuple[M, Scope]:
        """Put a request to the `Auth` handler. Return the request to carry out, and its filter."""
        who.require_reviewer()
        return await authorize(self.site.config.auth, who, resource, action, request, facts)

    def page_size(self, limit: int | None) -> int:
        """Return how many items a page holds, or refuse a limit that is too high."""
        most = self.site.limits.page_size
        if limit is not None and limit > most:
            raise Refusal(422, f"A page holds at most {most} items. Lower `limit`, and ask for more pages.")
        return limit or most

    def page(self, items: Sequence[T], query: Paged | Listing, show: Callable[[T], Json]) -> Page:
        """Return the page of a list that a query asks for, with each item as `show` gives it."""
        end = query.offset + self.page_size(query.limit)
        page = Page(map(show, items[query.offset : end]))
        page.next_offset = end if end < len(items) else None
        return page

    async def find_thread(self, thread_id: str) -> Thread | None:
        """Find a thread, whoever asks. One that the CLI or a program wrote to the database counts too."""
        thread = await self.db.read(threads.get, thread_id)
        if thread is None and await self.db.call(self.site.saver.get_thread, thread_id):
            await self.db.write(threads.insert, self.adopted(thread_id))
            await self.site.note_state(thread_id)
            thread = await self.db.read(threads.get, thread_id)
        return thread

    def adopted(self, thread_id: str) -> Thread:
        """Make the row of a thread that only the log has. Its graph is known if there is just one."""
        graph_id = next(iter(self.site.graphs)) if len(self.site.graphs) == 1 else None
        return Thread(thread_id, graph_id, {"graph_id": graph_id} if graph_id else {})

    async def open_thread(self, who: Identity, thread_id: str, action: str = "read") -> Thread:
        """Return a thread that the caller may act on. Go on with its id, which a handler may have chosen."""
        asked, scope = await self.allow(who, "threads", action, ThreadAction(thread_id=thread_id))
        return await self.thread_in_scope(asked.thread_id, scope)

    async def thread_in_scope(self, thread_id: str, scope: Scope) -> Thread:
        """Return a thread. One that the caller may not see is refused like one that does not exist."""
        thread = await self.find_thread(thread_id)
        if (
            thread is None
            or (thread.temporary and not thread.has_run)
            or not in_scope(thread.metadata, scope)
        ):
            raise no_thread(thread_id)
        return thread

    def named_graph(self, metadata: dict[str, Any]) -> str | None:
        """Return the graph that a thread's metadata names, if this server has it."""
        name = metadata.get("graph_id")
        return name if isinstance(name, str) and name in self.site.graphs else None

    async def allow_new_thread(self, who: Identity, body: ThreadCreate) -> tuple[Thread, ThreadCreate, Scope]:
        """Return the row of a new thread, beside the request as the `Auth` handler left it."""
        named = body.model_copy(update={"thread_id": body.thread_id or str(uuid4())})
        body, scope = await self.allow(who, "threads", "create", named)
        thread = Thread(body.thread_id or str(uuid4()), self.named_graph(body.metadata), body.metadata)
        if ttl := body.ttl or self.site.config.thread_ttl:
            thread.expire_in(ttl.model_dump())
        return thread, body, scope

    async def wanted_for(self, who: Identity, thread: Thread) -> Wanted:
        """Return which graph a thread has: the one for the settings of its latest run."""
        if thread.graph_id is None:
            raise Refusal(
                409,
                f"Thread {thread.thread_id!r} has no graph yet. Start a run on it, or set metadata.graph_id.",
            )
        settings = thread.settings
        if self.site.graphs.has_factory(thread.graph_id):
            assistant_id = settings.get("assistant_id") or assistants.default_id(thread.graph_id)
            assistant = await self.db.read(assistants.get, assistant_id) or {}
            # The thread has its assistant's settings already, but for credentials that it has forgotten.
            settings = credentials.completed(settings, assistant) if settings else combined(assistant)
            settings = {**settings, "assistant_id": assistant_id}
        return Wanted(thread.graph_id, who, settings, {"thread_id": thread.thread_id}, thread.metadata)

    async def graph_for(self, who: Identity, thread: Thread) -> Pregel:
        """Return the thread's graph to read it with, under the field policy that holds for this caller."""
        return await self.site.graphs.to_read(await self.wanted_for(who, thread))

    @asynccontextmanager
    async def changing(self, who: Identity, thread_id: str) -> AsyncIterator[tuple[Thread, Pregel]]:
        """Give a thread whose state the caller may change now, and its graph, whose routers may be called."""
        thread = await self.open_thread(who, thread_id, "update")
        if thread.has_run:
            raise busy(thread.thread_id)
        async with self.site.graphs.opened(await self.wanted_for(who, thread), "threads.update") as graph:
            yield thread, graph
        await self.site.note_state(thread.thread_id)
        self.site.thread_news.wake(thread.thread_id, CLOSED)

    async def open_run(self, who: Identity, thread_id: str, run_id: str, action: str = "read") -> Run:
        """Return a run that the caller may act on."""
        asked = ThreadAction(thread_id=thread_id, run_id=run_id)
        return await self._run_in_scope(*await self.allow(who, "threads", action, asked))

    async def _run_in_scope(self, asked: ThreadAction, scope: Scope) -> Run:
        run = await self.db.read(runs.get, asked.run_id)
        if run is not None and run.thread_id == asked.thread_id:
            thread = await self.db.read(threads.get, run.thread_id) if scope else None
            if in_scope(thread.metadata if thread else {}, scope):
                return run
        raise Refusal(404, f"Thread {asked.thread_id!r} has no run {asked.run_id!r}.")

    async def cancel_run(
        self, who: Identity, thread_id: str, run_id: str, action: CancelAction, reason: str | None = None
    ) -> list[Run]:
        """Cancel a run, if the caller may. Return it in a list, which is empty if it had ended."""
        who.require_admin("cancel a run")
        asked = ThreadAction(thread_id=thread_id, run_id=run_id, action=action)
        asked, scope = await self.allow(who, "threads", "update", asked)
        run = await self._run_in_scope(asked, scope)
        return await self.stop_runs(run.thread_id, asked.action or "interrupt", [run.run_id], reason)

    async def announce(self, changed: Iterable[Run]) -> None:
        """Tell workers and waiting clients of runs, after the commit that accepted or cancelled them."""
        for run in changed:
            await self.dispatch.notify(run)
            if run.is_finished:
                await self.site.events.close(run.run_id)

    def check_stopping(self, action: str) -> None:
        """Refuse to roll runs back where the saver cannot."""
        if action == "rollback" and not self.site.has_log:
            raise Refusal(422, LACKING)

    async def stop_runs(
        self, thread_id: str, action: str, only: Iterable[str] | None = None, reason: str | None = None
    ) -> list[Run]:
        """Cancel a thread's unfinished runs, or `only` those with these ids, and return them."""
        self.check_stopping(action)

        def ask(tx: Transaction) -> list[Run]:
            tx.lock(f"thread:{thread_id}")
            chosen = [run for run in runs.unfinished(tx, thread_id) if only is None or run.run_id in only]
            for run in chosen:
                runs.ask_to_stop(tx, run, action, reason)
            return chosen

        stopped = await self.db.write(ask)
        await self.announce(stopped)
        return stopped

    async def refreshed(self, run: Run) -> Run | None:
        """Return a run as it stands now, or None if it was rolled back or deleted."""
        if (ending := self.site.events.ending(run.run_id)) is not None:
            return replace(run, **ending._asdict())
        return await self.db.read(runs.get, run.run_id)

    async def waiting(self, run: Run) -> AsyncIterator[Run | None]:
        """Yield a run now and then until it has ended, or None if it was rolled back or deleted."""
        latest: Run | None = run
        while latest is not None and not latest.is_finished:
            if self.site.is_drained:
                message = f"The server is stopping. Run {run.run_id} is stored, and goes on when it is back."
                raise Refusal(503, message, headers={"Retry-After": "5"})
            await self.site.events.read(run.run_id, None, POLL_SECONDS)
            yield (latest := await self.refreshed(run))

    async def until_finished(self, run: Run) -> Run | None:
        """Wait for a run's end. Return None if it was rolled back or deleted."""
        latest: Run | None = run
        async for found in self.waiting(run):
            latest = found
        return latest
