"""The timeline's page, and finding where a value came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.responses import RedirectResponse, Response

from redraft.server import bodies
from redraft.server.inbox.page import ThreadPage
from redraft.server.inbox.request import PageRequest
from redraft.server.inbox.timeline import Event, Timeline, are_messages
from redraft.server.refusals import Refusal

_EVENTS, _MOST_INSIDE = 50, 250
"""How many events a list holds, and how many a page holds in all its folds."""


@dataclass
class Folds:
    """Decides how much of each subagent a page holds, since they may nest thousands of events."""

    open: Sequence[Event]
    """The event that is being corrected, after those that it is inside of."""
    room: int = field(default=_MOST_INSIDE, init=False)

    def is_open(self, event: Event) -> bool:
        """Say whether an event leads to the one that is being corrected."""
        return any(event is each for each in self.open)

    def start(self, events: Sequence[Event]) -> int:
        """Return where to begin a list, so that it shows the event which is open."""
        return next((index // _EVENTS * _EVENTS for index, e in enumerate(events) if self.is_open(e)), 0)

    def shown(self, event: Event) -> Sequence[Event]:
        """Return the events to show inside one."""
        start = self.start(event.inside)
        count = _EVENTS if self.is_open(event) else min(_EVENTS, max(self.room, 0))
        self.room -= len(shown := event.inside[start : start + count])
        return shown


def _context(page: ThreadPage, query: dict[str, str], number: int) -> dict[str, Any]:
    timeline = Timeline(page.view, with_plumbing=bool(query["plumbing"] or query["q"]))
    events, around, opened = timeline.events, list[Event](), list[Event]()
    if query["call"]:
        group = page.call(query["call"], bool(query["as_text"]))[1]
        folds = Folds(opened := timeline.path_to(query["call"]))
        number = folds.start(events) // _EVENTS + 1
    elif query["q"]:
        events = timeline.search(query["q"])
    elif query["inside"]:
        if not (around := timeline.path_to(query["inside"])):
            raise Refusal(
                404, "This version of the thread has no such part. It may have been corrected since."
            )
        events = around[-1].inside
    return {
        "events": events[(number - 1) * _EVENTS : number * _EVENTS],
        "total": len(events),
        "page_number": number,
        "size": _EVENTS,
        "made": timeline.made,
        "hidden": timeline.hidden,
        "around": around,
        "folds": Folds(opened),
        "opened": opened[-1] if opened else None,
        "group": group if opened else None,
        "are_messages": are_messages,
    }


async def timeline(request: PageRequest) -> Response:
    """Render what was said and done, with one call open for correcting if the address names one."""
    query = {name: request.query(name) for name in ("at", "q", "plumbing", "inside", "call", "as_text")}
    page = await ThreadPage.open(
        request.service, request.who, request.thread_id, query["at"], with_steps=True
    )
    context = await run_in_threadpool(_context, page, query, request.page_number)
    context |= {name: request.query(name) for name in ("found", "missing")}
    return await request.respond("timeline", page=page, query=query, **context)


async def origin(request: PageRequest) -> Response:
    """Go to the call or the step that first gave a text, ready to correct it."""
    thread_id, text = request.thread_id, request.query("text").strip()
    if not text:
        return RedirectResponse(request.url(thread_id, "steps"), 303)
    found = await request.service.review.origin(request.who, thread_id, bodies.OriginSearch(text=text))
    if found["call"] is not None:
        address = request.url(thread_id, "steps", call=found["call"]["id"], found=text)
    elif found["step"] is not None:
        address = request.url(thread_id, "steps", found["step"]["id"], found=text)
    else:
        address = request.url(thread_id, "steps", q=text, missing=1)
    return RedirectResponse(address, 303)
