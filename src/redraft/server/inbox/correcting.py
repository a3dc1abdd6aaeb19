"""Previewing and storing the correction of a step or a call."""

from __future__ import annotations

from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from redraft.server import bodies, wire
from redraft.server.http.replies import as_json
from redraft.server.inbox import words
from redraft.server.inbox.actions import SAVED_ALREADY
from redraft.server.inbox.drafts import Draft
from redraft.server.inbox.forecast import groups_of, marks_of
from redraft.server.inbox.page import RESULT
from redraft.server.inbox.request import PageRequest
from redraft.server.refusals import Refusal


async def _ask_service(draft: Draft, *, is_preview: bool) -> wire.Json:
    form, review, who = draft.form, draft.request.service.review, draft.request.who
    if not draft.values:
        raise Refusal(422, "Nothing has been changed yet.")
    how: dict[str, Any] = {
        "reason": form.why,
        "expect": form.expect,
        "later_runs": form.later_runs,
        "allow": form.allow,
    }
    async with draft.explaining():
        if form.call:
            body = bodies.CallCorrection(value=draft.values[RESULT], **how)
            for_call = review.preview_call if is_preview else review.correct_call
            return await for_call(who, draft.base.id, form.call, body)
        for_step = review.preview if is_preview else review.correct
        return await for_step(
            who, draft.base.id, bodies.Correction(step=form.step, values=draft.values, **how)
        )


async def preview(request: PageRequest) -> Response:
    """Return the diffs and the forecast of a correction that is being typed."""
    draft = await Draft.read(request)
    if not draft.values:
        return as_json({"diffs": {}})
    forecast = await _ask_service(draft, is_preview=True)
    groups = await run_in_threadpool(groups_of, draft.base.view, forecast, draft.form.allow)
    html = await request.html(
        "forecast",
        page=draft.base,
        forecast=forecast,
        groups=groups,
        marks=marks_of(forecast),
        allowed=draft.form.allow,
        unseen=[node for node in forecast["nodes"] if not words.is_middleware(node)],
    )
    return as_json({"diffs": await draft.diffs(), "forecast": html})


async def correct(request: PageRequest) -> Response:
    """Store a correction, and start its run."""
    draft = await Draft.read(request)
    if await run_in_threadpool(draft.is_saved):
        return draft.done(SAVED_ALREADY)
    forked = await _ask_service(draft, is_preview=False)
    return await draft.go_on_after_saving(forked["checkpoint_id"], "Correction saved.")
