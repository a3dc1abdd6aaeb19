"""The pages about one thread. Their templates read the `ThreadPage`, on a worker thread."""

from __future__ import annotations

from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from redraft.review import Step
from redraft.review.thread import fields_of
from redraft.server.inbox import agents
from redraft.server.inbox.listing import summary_of
from redraft.server.inbox.page import ThreadPage
from redraft.server.inbox.request import PageRequest

_ENTRIES = 25
"""How many a page holds."""


async def _open(request: PageRequest, at: str = "") -> ThreadPage:
    return await ThreadPage.open(request.service, request.who, request.thread_id, at, with_steps=True)


def _late_edits(page: ThreadPage) -> dict[str, list[Step]]:
    """Return each field that people changed after the last step, with the steps that wrote it."""
    view = page.view
    if page.standing != "finished" or page.graph is None:
        return {}
    left = view.state
    while left.parent_config and (left.metadata or {})["source"] == "update":
        left = page.graph.get_state(left.parent_config)
    if left is view.state or not view.steps:
        return {}
    return {
        name: [step for step in view.steps if name in step.writes and not step.path]
        for name, _ in page.changes_since(fields_of(left))
    }


def _review(page: ThreadPage, inside: str | None) -> dict[str, Any]:
    groups, last_written = page.groups, page.last_written  # With the steps read, the rest needs no reading.
    view, status = page.view, page.thread.status
    asked = view.state.interrupts if status != "busy" else ()
    outcome = view.outcome if status != "busy" else None
    corrected = []
    if outcome is not None and outcome.before and status == "idle":
        corrected = page.changes_since(view.at(outcome.before).values)
    return {
        # A paused subgraph goes on from its own state, so that is where an edit takes effect.
        "group": next((group for group in groups if group.ns == inside), groups[-1]),
        "questions": {interrupt.id: page.question(interrupt) for interrupt in asked},
        "subagents": agents.subagents_asking(view) if asked else {},
        "last_written": last_written,
        "outdated": view.outdated if asked else {},
        "summary": summary_of(page),
        "outcome": outcome,
        "corrected": corrected,
        "late_edits": _late_edits(page),
    }


async def review(request: PageRequest) -> Response:
    """Render what the thread waits for, and its state as a form."""
    page = await _open(request)
    inside = {"": None, "-": ""}.get(wanted := request.query("inside"), wanted)
    return await request.respond("review", page=page, **await run_in_threadpool(_review, page, inside))


async def step(request: PageRequest) -> Response:
    """Render what one step wrote, as a form that corrects it."""
    at = request.query("at")
    page = await _open(request, at)
    found, group = await run_in_threadpool(page.step, request.http.path_params["step_id"])
    return await request.respond(
        "step", page=page, step=found, group=group, at=at, found=request.query("found")
    )


async def history(request: PageRequest) -> Response:
    """Render the audit and the versions."""
    page = await _open(request)
    return await request.respond("history", page=page, page_number=request.page_number, size=_ENTRIES)


async def compare(request: PageRequest) -> Response:
    """Render an earlier version beside the current one."""
    page, earlier = await _open(request), await _open(request, request.query("with"))
    changes = await run_in_threadpool(page.changes_since, earlier.view.values)
    return await request.respond("compare", page=page, earlier=earlier, changes=changes)
