"""Following a thread across its runs."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.json import encode

from redraft.server import bodies
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.running.events import START
from redraft.server.running.filters import EventFilter
from redraft.server.running.waiters import within
from redraft.server.service.base import POLL_SECONDS, Part
from redraft.server.service.following import FROM_THE_START, Following
from redraft.server.service.states import States
from redraft.server.storage import runs, threads, tokens
from redraft.server.storage.database import Transaction
from redraft.server.storage.runs import Run
from redraft.server.storage.threads import Thread

_ID = re.compile(r"([0-9]{1,18})(?:/([^/]{1,200})/([0-9-]{1,30}))?")


class ThreadEvent(NamedTuple):
    """An event of a thread's stream."""

    id: str | None
    name: str
    data: bytes


@dataclass
class _Cursor:
    """How far a client has read. A thread's runs execute one at a time, so their ends are in order."""

    ended_at: int
    """When the last run ended that the client has seen to its end."""
    run_id: str | None = None
    event_id: str | None = None

    def event(self, name: str, data: Any) -> ThreadEvent:
        id = f"{self.ended_at}/{self.run_id}/{self.event_id}" if self.event_id else str(self.ended_at)
        return ThreadEvent(id, name, data if isinstance(data, bytes) else encode(data))


def _look(tx: Transaction, who: Identity, thread_id: str, since: int) -> tuple[Thread | None, Run | None]:
    tokens.require_unrevoked(tx, who)
    return threads.get(tx, thread_id), runs.begun_next(tx, thread_id, since)


class Watching(Part):
    """The stream of a thread, which outlives its runs."""

    async def open(
        self, who: Identity, thread_id: str, modes: Collection[str], last_id: str | None
    ) -> AsyncIterator[list[ThreadEvent]]:
        """Refuse a caller who may not read the thread. Else return its events, in batches that may be empty.

        They end when the server stops, the thread is deleted, or the caller may no longer read it.
        """
        thread, first = await self.open_thread(who, thread_id), []
        if last_id in FROM_THE_START:
            cursor = _Cursor(0)
        elif match := _ID.fullmatch(last_id or ""):
            cursor = _Cursor(int(match[1]), match[2], match[3])
        else:
            cursor = _Cursor(await self.db.read(runs.last_ended_at, thread.thread_id))
            first = [cursor.event("gap", {"reason": "unknown_id"})] if last_id else []

        async def batches() -> AsyncIterator[list[ThreadEvent]]:
            yield first
            try:
                async with aclosing(self._follow(who, thread, modes, cursor)) as following:
                    async for batch in following:
                        yield batch
            except Refusal:
                return

        return batches()

    async def _follow(
        self, who: Identity, seen: Thread, modes: Collection[str], cursor: _Cursor
    ) -> AsyncGenerator[list[ThreadEvent], None]:
        id = seen.thread_id
        while not self.site.is_drained:
            with self.site.thread_news.watching(id, START) as news:
                thread, run = await self.db.read(_look, who, id, cursor.ended_at)
                if thread is None:
                    return
                if run is not None:
                    await self.open_thread(who, id)
                    async for batch in self._of_run(who, run, modes, cursor):
                        yield batch
                elif "state_update" in modes and thread.version != seen.version and not thread.has_run:
                    seen = thread
                    state = await States(self.site, self.dispatch).latest(who, id, bodies.StateQuery())
                    yield [cursor.event("state_update", {"state": state})]
                else:
                    await within(POLL_SECONDS, news)
                    yield []

    async def _of_run(
        self, who: Identity, run: Run, modes: Collection[str], cursor: _Cursor
    ) -> AsyncIterator[list[ThreadEvent]]:
        if cursor.run_id != run.run_id:
            cursor.run_id, cursor.event_id = run.run_id, None
        if "lifecycle" in modes and cursor.event_id is None:
            cursor.event_id, about = "-", {"run_id": run.run_id, "thread_id": run.thread_id}
            began = [] if "run_modes" in modes else [cursor.event("metadata", about)]
            if answered := run.request.get("answered"):
                began.append(cursor.event("interrupts", {"run_id": run.run_id, "answered": answered}))
            yield began
        if "run_modes" in modes:
            following, wanted = Following(self.site, self.dispatch), EventFilter(is_admin=who.is_admin)
            async for batch in following.events(run, cursor.event_id, wanted):
                shown = []
                for event in batch:
                    cursor.event_id = event.id or cursor.event_id
                    if event.name != "end":  # Clients stop reading at that.
                        shown.append(cursor.event(event.name, event.data))
                yield shown
        else:
            async for _ in self.waiting(run):
                yield []
        latest = await self.refreshed(run)
        ended = latest and await self.until_finished(latest)
        cursor.ended_at, cursor.event_id = ended.updated_at if ended else cursor.ended_at, None
        if "lifecycle" in modes or "run_modes" in modes:
            yield [cursor.event("metadata", {"run_id": run.run_id, "status": "run_done"})]
