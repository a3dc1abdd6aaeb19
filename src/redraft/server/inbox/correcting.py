"""Previewing and storing a correction."""

from __future__ import annotations

from collections import Counter

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from redraft.server import bodies, wire
from redraft.server.http.replies import as_json
from redraft.server.inbox.actions import SAVED_ALREADY
from redraft.server.inbox.drafts import Draft
from redraft.server.inbox.request import PageRequest
from redraft.server.refusals import Refusal

_VERDICTS = ("reuse", "maybe", "rerun", "ask")
"""From the least to the most that a reviewer needs to know of."""


def _correction(draft: Draft) -> bodies.Correction:
    form = draft.form
    if not draft.values:
        raise Refusal(422, "Nothing has been changed yet.")
    return bodies.Correction(
        step=form.step, values=draft.values, reason=form.why, expect=form.expect, later_runs=form.later_runs
    )


async def preview(request: PageRequest) -> Response:
    """Return the diffs and the forecast of a correction that is being typed."""
    draft = await Draft.read(request)
    if not draft.values:
        return as_json({"diffs": {}})
    async with draft.explaining():
        forecast = await request.service.review.preview(request.who, draft.base.id, _correction(draft))
    later = Counter((_names(one["step"]), one["verdict"], one["why"]) for one in forecast["steps"])
    marks = {_names(forecast["step"])[0]: "corrected"}
    for names, verdict, _ in sorted(later, key=lambda each: _VERDICTS.index(each[1])):
        marks[names[0]] = verdict
    totals = Counter(one["verdict"] for one in forecast["steps"])
    notes = {name: forecast[name] for name in ("breakpoints", "warnings")}
    html = await request.html("forecast", page=draft.base, later=later, totals=totals, marks=marks, **notes)
    return as_json({"diffs": await draft.diffs(), "forecast": html})


def _names(step: wire.Json) -> tuple[str, ...]:
    return (*step["path"], step["node"])


async def correct(request: PageRequest) -> Response:
    """Store a correction, and start its run."""
    draft = await Draft.read(request)
    if await run_in_threadpool(draft.is_saved):
        return draft.done(SAVED_ALREADY)
    async with draft.explaining():
        forked = await request.service.review.correct(request.who, draft.base.id, _correction(draft))
    return await draft.go_on_after_saving(forked["checkpoint_id"], "Correction saved.")
