"""The list of threads: tabs, search, filters, paging, and taking a thread."""

from __future__ import annotations

import json
from collections import OrderedDict
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.responses import RedirectResponse, Response

from redraft._time import moment
from redraft.server import bodies
from redraft.server.http.replies import as_json
from redraft.server.identity import Identity
from redraft.server.inbox import words
from redraft.server.inbox.page import ThreadPage
from redraft.server.inbox.position import ListPosition
from redraft.server.inbox.questions import question_of
from redraft.server.inbox.request import PageRequest
from redraft.server.refusals import Refusal
from redraft.server.service.queue import Glance, QueuePage
from redraft.server.storage.queue import TABS, Item

_PAGE, _REMEMBERED = 25, 10_000
_NOBODY = Identity("", ())


class Row(NamedTuple):
    """What the list says of one thread."""

    title: str
    graph: str
    summary: str
    standing: str


class _Taking(BaseModel):
    instead_of: bodies.Name = ""


def summary_of(page: ThreadPage) -> str:
    """Say in one line what a thread waits for, why it failed, or how it ended."""
    standing, view = page.standing, page.view
    if standing in ("failed", "dismissed"):
        return words.line(page.errors[0][1]) if page.errors else "It stopped before it finished"
    if standing == "waiting":
        return _awaited(page)
    if standing == "rejected" and (rejection := view.rejection) is not None:
        reason = f": {rejection.reason}" if rejection.reason else ""
        return words.line(f"Rejected by {rejection.by}{reason}")
    if standing == "finished":
        last = next(reversed([*view.values.values()]), None)
        return words.line(words.prose(last[-1:] if isinstance(last, list) else last))
    return {
        "scheduled": "Its run is scheduled for later",
        "cancelled": "Its run was cancelled",
        "empty": "Nothing has run on this thread yet",
    }.get(standing, standing.capitalize())


def _awaited(page: ThreadPage) -> str:
    view = page.view
    if view.outdated:
        editors = " and ".join(dict.fromkeys(entry.by or "someone" for entry in view.unseen_edits))
        return words.line(f"Outdated question: {editors or 'someone'} changed the details after it was asked")
    if asked := view.state.interrupts:
        more = f" (and {len(asked) - 1} more)" if len(asked) > 1 else ""
        return words.line(question_of(asked[0]).title) + more
    steps = ", ".join(dict.fromkeys(words.label(names[-1]) for names in view.due or zip(view.state.next)))
    return f"Review before “{steps}” runs" if steps else "Review before it finishes"


def _read_rows(request: PageRequest, thread_ids: set[str], executing: set[str]) -> dict[str, Row]:
    rows = {id: Row(id, "", "This thread cannot be read.", "") for id in thread_ids}
    for id, glance in request.service.queue.glance(thread_ids).items():
        with suppress(Exception):  # One thread that cannot be read must not hide the others.
            page = ThreadPage(request.who, *glance, is_queued=glance.thread.has_run and id not in executing)
            page.notice_lost_run(request.service)
            rows[id] = _row(page)
    return rows


def _row(page: ThreadPage) -> Row:
    return Row(page.title, words.label(page.thread.graph_id or ""), summary_of(page), page.standing)


def describe(glance: Glance) -> str | None:
    """Return a thread's row for the index to keep, unless it is in progress or cannot be read."""
    with suppress(Exception):
        if (page := ThreadPage(_NOBODY, *glance)).standing not in ("running", "scheduled"):
            return json.dumps(_row(page))
    return None


def _time_of(tab: str, item: Item) -> datetime:
    return moment(item.place[0] if tab == "waiting" else item.updated_at)


class Listing:
    """Remembers each row that the index lacks, so that a list which refreshes itself opens no state.

    Rows of threads in progress change while the log does not, and are read each time.
    """

    def __init__(self) -> None:
        self._rows: OrderedDict[tuple[Any, ...], Row] = OrderedDict()

    async def _rows_of(
        self, request: PageRequest, tab: str, found: QueuePage, executing: set[str]
    ) -> list[Row]:
        indexed = {id: Row(*json.loads(line)) for id, line in found.lines.items() if tab != "running"}
        keys = {item.thread_id: (item, tab) for item in found.items if item.thread_id not in indexed}
        rows = {id: self._rows.pop(key) for id, key in keys.items() if key in self._rows}
        if unknown := keys.keys() - rows.keys():
            rows |= await run_in_threadpool(_read_rows, request, unknown, executing)
        self._rows.update((keys[id], row) for id, row in rows.items() if row.standing and tab != "running")
        while len(self._rows) > _REMEMBERED:
            self._rows.popitem(last=False)
        rows |= indexed
        return [rows[item.thread_id] for item in found.items]

    async def _context(self, request: PageRequest) -> dict[str, Any]:
        service, position, problem = request.service, ListPosition.parse(request.http.url.query), ""
        try:
            found = await service.queue.items(
                request.who, position.selection, _PAGE, (position.page - 1) * _PAGE
            )
        except Refusal as refusal:
            if refusal.status != 422:
                raise
            found, problem = QueuePage([], dict.fromkeys(TABS, 0), {}, 0, {}), refusal.message
        has_worker, executing = await service.backlog.activity()
        rows = await self._rows_of(request, position.tab, found, executing)
        times = [_time_of(position.tab, item) for item in found.items]
        return {
            "position": position,
            "found": found,
            "rows": list(zip(found.items, rows, times, strict=True)),
            "size": _PAGE,
            "problem": problem,
            "has_worker": has_worker,
            "graphs": list(service.site.graphs),
            "indexes_state": service.queue.indexes_state,
        }

    async def page(self, request: PageRequest) -> Response:
        """Render the list."""
        return await request.respond("inbox", **await self._context(request))

    async def pulse(self, request: PageRequest) -> Response:
        """Render only the tabs and rows, for a list that refreshes itself."""
        return await request.respond("rows", **await self._context(request))


async def next_thread(request: PageRequest) -> Response:
    """Go to the free thread that follows this one in its list or, from the last, back to the list."""
    position = request.position
    item = await request.service.queue.next(
        request.who, position.selection, request.query("after"), position.at
    )
    if item is None:
        return RedirectResponse(request.url(**position.parameters(at=None, page=1)) + "#end", 303)
    return RedirectResponse(request.url(item.thread_id, list=position.packed(at=item.place[0])), 303)


async def take(request: PageRequest) -> Response:
    """Mark a thread as this person's."""
    body = await request.body(_Taking)
    await request.service.queue.take(request.who, request.thread_id, body.instead_of)
    return await _holder(request)


async def release(request: PageRequest) -> Response:
    """Free a thread that this person has."""
    await request.service.queue.release(request.who, request.thread_id)
    return await _holder(request)


async def _holder(request: PageRequest) -> Response:
    thread = await request.service.review.open_thread(request.who, request.thread_id)
    facts = await request.service.queue.facts(thread)
    return as_json({"holder": await request.html("holder", take=facts.take)})
