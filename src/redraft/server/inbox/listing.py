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
from redraft.server.inbox.cases import Case
from redraft.server.inbox.questions import question_of
from redraft.server.inbox.visit import Visit
from redraft.server.refusals import Refusal

TABS = {"waiting": "interrupted", "running": "busy", "failed": "error", "finished": "idle"}
_PAGE, _REMEMBERED, _SEARCHED_TEXT = 25, 10_000, 2000
_COLUMNS = ["thread_id", "status", "updated_at"]


class Row(NamedTuple):
    id: str
    title: str
    graph: str
    summary: str
    updated: datetime
    standing: str
    text: str
    """What a search looks through."""


def summary_of(case: Case) -> str:
    status, steps = case.thread.status, ", ".join(map(words.label, case.due))
    if status == "error":
        return words.line(errors_of(case)[0][1]) if errors_of(case) else "It stopped before it finished"
    if status == "interrupted" and (asked := case.state.interrupts):
        more = f" (and {len(asked) - 1} more)" if len(asked) > 1 else ""
        return words.line(question_of(asked[0]).title) + more
    if status == "interrupted":
        return f"Review before “{steps}” runs" if steps else "Review before it finishes"
    if status == "busy":
        return case.standing.capitalize()
    last = next(reversed([*case.values.values()]), None)
    return words.line(words.prose(last[-1:] if isinstance(last, list) else last))


def errors_of(case: Case) -> list[tuple[str, str]]:
    return [(task.name, words.failure(task.error)) for task in case.state.tasks if task.error]


def _row(case: Case) -> Row:
    shown = case.id, case.title, words.label(case.thread.graph_id), summary_of(case)
    fields = [words.prose(value)[:_SEARCHED_TEXT] for value in case.values.values()]
    return Row(
        *shown, case.updated, case.standing, "\n".join([*shown, *fields])[: _SEARCHED_TEXT * 2].casefold()
    )


class Listing:
    """Remembers each thread's row until it changes, so that a list which refreshes itself opens no state."""

    def __init__(self) -> None:
        self._rows: OrderedDict[tuple[Any, ...], Row] = OrderedDict()

    async def _row(self, visit: Visit, found: wire.Json, executing: Container[str]) -> Row:
        key: tuple[Any, ...] = (*(found[name] for name in _COLUMNS), found["thread_id"] in executing)
        if (row := self._rows.pop(key, None)) is None:
            try:
                row = await run_in_threadpool(_row, await Case.open(visit.service, visit.who, key[0]))
            except Exception as error:  # One thread that cannot be opened must not hide the others.
                why = error.message if isinstance(error, Refusal) else "This thread cannot be read."
                return Row(key[0], key[0], "", why, datetime.fromisoformat(key[2]), "", key[0].casefold())
        self._rows[key] = row
        if len(self._rows) > _REMEMBERED:
            self._rows.popitem(last=False)
        return row

    async def _scan(self, visit: Visit, tab: str, offset: int | None, end: int) -> AsyncIterator[Row]:
        executing = (await visit.service.backlog.activity()).executing if tab == "running" else set()
        while offset is not None and offset < end:
            search = {
                "status": TABS[tab],
                "select": _COLUMNS,
                "sort_by": "state_updated_at",
                "sort_order": "asc" if tab == "waiting" else "desc",
                "limit": min(visit.service.site.limits.page_size, end - offset),
                "offset": offset,
            }
            page = await visit.service.threads.search(visit.who, bodies.ThreadSearch.model_validate(search))
            for found in page:
                yield await self._row(visit, found, executing)
            offset = page.next_offset

    async def _context(self, visit: Visit) -> dict[str, Any]:
        tab = visit.query("tab") if visit.query("tab") in TABS else "waiting"
        terms, start = visit.query("q").casefold().split(), (visit.page - 1) * _PAGE
        counts = {
            name: await visit.service.threads.count(
                visit.who, bodies.ThreadSearch.model_validate({"status": s})
            )
            for name, s in TABS.items()
        }
        most, total = visit.service.site.limits.scanned_threads, counts[tab]
        if terms:
            rows = [r async for r in self._scan(visit, tab, 0, most) if all(t in r.text for t in terms)]
            total, rows = len(rows), rows[start : start + _PAGE]
        else:
            rows = [row async for row in self._scan(visit, tab, start, start + _PAGE)]
        return {
            **{"tab": tab, "counts": counts, "rows": rows, "q": visit.query("q")},
            **{"page": visit.page, "size": _PAGE, "total": total},
            "has_worker": await visit.service.dispatch.live_workers() > 0,
            "searched": most if terms and counts[tab] > most else None,
        }

    async def next_waiting(self, visit: Visit) -> Response:
        """Go to the thread behind this one in the queue or, if this one has left it, to the first."""
        ids, after = (
            [row.id async for row in self._scan(visit, "waiting", 0, _PAGE * 4)],
            visit.query("after"),
        )
        rest = ids[ids.index(after) + 1 :] if after in ids else ids
        return RedirectResponse(visit.url(*rest[:1]), 303)

    async def page(self, visit: Visit) -> Response:
        return await visit.respond("inbox", **await self._context(visit))

    async def pulse(self, visit: Visit) -> Response:
        return await visit.respond("rows", **await self._context(visit))
