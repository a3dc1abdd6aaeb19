"""The pages about one thread. Their templates read the `Case`, on a worker thread."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from redraft.review import AuditEntry, Step
from redraft.server import bodies
from redraft.server.inbox import diffs, words
from redraft.server.inbox.cases import Case, fields_of
from redraft.server.inbox.listing import errors_of, summary_of
from redraft.server.inbox.questions import question_of
from redraft.server.inbox.visit import Visit

_STEPS, _ENTRIES = 50, 25
"""How many a page holds."""


class Outcome(NamedTuple):
    """What the latest correction led to."""

    correction: AuditEntry
    before: str
    changes: list[diffs.Change]
    origins: Counter[str]


async def _open(visit: Visit, at: str = "") -> Case:
    return await Case.open(visit.service, visit.who, visit.thread_id, at)


def _outcome(case: Case) -> Outcome | None:
    correction = next((entry for entry in reversed(case.audit) if entry.kind == "correction"), None)
    if correction is None or case.thread.status == "busy":
        return None
    before = case.version_before(correction.checkpoint_id)
    earlier = case.steps_at(before)
    if earlier and case.steps and case.steps[-1].run > earlier[-1].run:
        return None  # The thread has had new input since, so the difference is not the correction's.
    if case.thread.status != "idle" or not before:
        return Outcome(correction, before, [], Counter())
    origins = Counter[str](
        step.origin for step in case.steps if step.checkpoint_id >= correction.checkpoint_id
    )
    return Outcome(correction, before, diffs.between(case.values_at(before), case.values), origins)


def _late_edits(case: Case) -> dict[str, list[Step]]:
    """Return each field that people changed after the last step, with the steps that wrote it."""
    left = case.state
    while case.thread.status == "idle" and left.parent_config and (left.metadata or {})["source"] == "update":
        left = case.graph.get_state(left.parent_config)
    if left is case.state or not case.steps:
        return {}
    return {
        name: [step for step in case.steps if name in step.writes and not step.path]
        for name, _ in diffs.between(fields_of(left), case.values)
    }


def _review(case: Case, inside: str | None, failure: Any) -> dict[str, Any]:
    sheets, errors = case.sheets, errors_of(case)
    if failure and not errors:
        errors = [("", f"{failure['message']} ({failure['error']})")]
    asked = case.state.interrupts if case.thread.status != "busy" else ()
    return {
        # A paused subgraph goes on from its own state, so that is where an edit takes effect.
        "sheet": next((sheet for sheet in sheets if sheet.ns == inside), sheets[-1]),
        "questions": {interrupt.id: question_of(interrupt) for interrupt in asked},
        "summary": summary_of(case),
        "errors": errors,
        "outcome": _outcome(case),
        "late_edits": _late_edits(case),
    }


async def review(visit: Visit) -> Response:
    case = await _open(visit)
    runs = await visit.service.runs.of_thread(visit.who, case.id, bodies.RunList(limit=1))
    failure = runs[0]["error"] if runs and case.thread.status != "busy" else None
    inside = visit.request.query_params.get("inside")
    return await visit.respond("review", case=case, **await run_in_threadpool(_review, case, inside, failure))


async def steps(visit: Visit) -> Response:
    at, q = visit.query("at"), visit.query("q")
    case = await _open(visit, at)
    found = await run_in_threadpool(_steps_with, case, q.strip().casefold())
    return await visit.respond("steps", case=case, found=found, at=at, q=q, page=visit.page, size=_STEPS)


def _steps_with(case: Case, wanted: str) -> list[tuple[int, Step]]:
    return [
        (number, step)
        for number, step in enumerate(case.steps, 1)
        if not wanted or wanted in f"{words.label(step.node)}\n{words.prose(step.writes)}".casefold()
    ]


async def step(visit: Visit) -> Response:
    at = visit.query("at")
    case = await _open(visit, at)
    found, sheet = await run_in_threadpool(case.step, visit.request.path_params["step_id"])
    return await visit.respond("step", case=case, step=found, sheet=sheet, at=at)


async def history(visit: Visit) -> Response:
    case = await _open(visit)
    return await visit.respond("history", case=case, question_of=question_of, page=visit.page, size=_ENTRIES)


async def compare(visit: Visit) -> Response:
    case, earlier = await _open(visit), await _open(visit, visit.query("with"))
    changes = await run_in_threadpool(diffs.between, earlier.values, case.values)
    return await visit.respond("compare", case=case, earlier=earlier, changes=changes)
