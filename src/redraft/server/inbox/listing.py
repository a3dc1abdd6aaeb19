"""The list of threads: tabs, search and paging."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import AsyncIterator, Container
from datetime import datetime
from typing import Any, NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.responses import RedirectResponse, Response

from redraft.server import bodies, wire
from redraft.server.inbox import words
from redraft.server.inbox.page import ThreadPage
from redraft.server.inbox.questions import question_of
from redraft.server.inbox.request import PageRequest
from redraft.server.refusals import Refusal

TABS = {"waiting": "interrupted", "running": "busy", "failed": "error", "finished": "idle"}
_PAGE, _REMEMBERED, _SEARCHED_TEXT = 25, 10_000, 2000
_COLUMNS = ["thread_id", "status", "updated_at"]


class Row(NamedTuple):
    """One thread in the list."""

    id: str
    title: str
    graph: str
    summary: str
    updated: datetime
    standing: str
    text: str
    """What a search looks through."""


def summary_of(page: ThreadPage) -> str:
    """Say in one line what a thread waits for, why it failed, or how it ended."""
    status, view = page.thread.status, page.view
    if status == "error":
        errors = errors_of(page)
        return words.line(errors[0][1]) if errors else "It stopped before it finished"
    if status == "interrupted" and view.outdated:
        editors = " and ".join(dict.fromkeys(entry.by or "someone" for entry in view.unseen_edits))
        return words.line(f"Outdated question: {editors or 'someone'} changed the details after it was asked")
    if status == "interrupted" and (asked := view.state.interrupts):
        more = f" (and {len(asked) - 1} more)" if len(asked) > 1 else ""
        return words.line(question_of(asked[0]).title) + more
    if status == "interrupted":
        steps = ", ".join(dict.fromkeys(words.label(names[-1]) for names in view.due))
        return f"Review before “{steps}” runs" if steps else "Review before it finishes"
    if status == "busy":
        return page.standing.capitalize()
    if (rejection := view.rejection) is not None:
        return words.line(
            f"Rejected by {rejection.by}" + (f": {rejection.reason}" if rejection.reason else "")
        )
    last = next(reversed([*view.values.values()]), None)
    return words.line(words.prose(last[-1:] if isinstance(last, list) else last))


def errors_of(page: ThreadPage) -> list[tuple[str, str]]:
    """Return each node that failed, with its error."""
    return [(task.name, words.failure(task.error)) for task in page.view.state.tasks if task.error]


def _row(page: ThreadPage) -> Row:
    shown = page.id, page.title, words.label(page.thread.graph_id), summary_of(page)
    fields = [words.prose(value)[:_SEARCHED_TEXT] for value in page.view.values.values()]
    searched = "\n".join([*shown, *fields])[: _SEARCHED_TEXT * 2]
    return Row(*shown, page.updated, page.standing, searched.casefold())


class Listing:
    """Remembers each thread's row until it changes, so that a list which refreshes itself opens no state."""

    def __init__(self) -> None:
        self._rows: OrderedDict[tuple[Any, ...], Row] = OrderedDict()

    async def _row(self, request: PageRequest, found: wire.Json, executing: Container[str]) -> Row:
        thread_id = found["thread_id"]
        key = (thread_id, found["status"], found["updated_at"], thread_id in executing)
        if (row := self._rows.pop(key, None)) is None:
            try:
                page = await ThreadPage.open(request.service, request.who, thread_id)
                row = await run_in_threadpool(_row, page)
            except Exception as error:  # One thread that cannot be opened must not hide the others.
                why = error.message if isinstance(error, Refusal) else "This thread cannot be read."
                updated = datetime.fromisoformat(found["updated_at"])
                return Row(thread_id, thread_id, "", why, updated, "", thread_id.casefold())
        self._rows[key] = row
        if len(self._rows) > _REMEMBERED:
            self._rows.popitem(last=False)
        return row

    async def _scan(self, request: PageRequest, tab: str, offset: int | None, end: int) -> AsyncIterator[Row]:
        executing = (await request.service.backlog.activity()).executing if tab == "running" else set()
        while offset is not None and offset < end:
            search = {
                "status": TABS[tab],
                "select": _COLUMNS,
                "sort_by": "state_updated_at",
                "sort_order": "asc" if tab == "waiting" else "desc",
                "limit": min(request.service.site.limits.page_size, end - offset),
                "offset": offset,
            }
            batch = await request.service.threads.search(
                request.who, bodies.ThreadSearch.model_validate(search)
            )
            for found in batch:
                yield await self._row(request, found, executing)
            offset = batch.next_offset

    async def _context(self, request: PageRequest) -> dict[str, Any]:
        tab = request.query("tab") if request.query("tab") in TABS else "waiting"
        terms, start = request.query("q").casefold().split(), (request.page_number - 1) * _PAGE
        counts = {}
        for name, status in TABS.items():
            search = bodies.ThreadSearch.model_validate({"status": status})
            counts[name] = await request.service.threads.count(request.who, search)
        most, total = request.service.site.limits.scanned_threads, counts[tab]
        if terms:
            rows = [r async for r in self._scan(request, tab, 0, most) if all(t in r.text for t in terms)]
            total, rows = len(rows), rows[start : start + _PAGE]
        else:
            rows = [row async for row in self._scan(request, tab, start, start + _PAGE)]
        return {
            "tab": tab,
            "counts": counts,
            "rows": rows,
            "q": request.query("q"),
            "page_number": request.page_number,
            "size": _PAGE,
            "total": total,
            "has_worker": await request.service.dispatch.live_workers() > 0,
            "searched": most if terms and counts[tab] > most else None,
        }

    async def next_waiting(self, request: PageRequest) -> Response:
        """Go to the thread behind this one in the queue or, if this one has left it, to the first."""
        ids = [row.id async for row in self._scan(request, "waiting", 0, _PAGE * 4)]
        after = request.query("after")
        rest = ids[ids.index(after) + 1 :] if after in ids else ids
        return RedirectResponse(request.url(*rest[:1]), 303)

    async def page(self, request: PageRequest) -> Response:
        """Render the list."""
        return await request.respond("inbox", **await self._context(request))

    async def pulse(self, request: PageRequest) -> Response:
        """Render only the tabs and rows, for a list that refreshes itself."""
        return await request.respond("rows", **await self._context(request))
