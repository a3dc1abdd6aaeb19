"""What a thread's forms do. Every change goes through the service, which enforces roles and policy."""

from __future__ import annotations

from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Literal

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from redraft.server import bodies, wire
from redraft.server.http.replies import as_json
from redraft.server.inbox import diffs
from redraft.server.inbox.cases import Case, Sheet
from redraft.server.inbox.entries import Entry, Invalid, is_touched, read_fields
from redraft.server.inbox.live import STREAMED
from redraft.server.inbox.questions import question_of
from redraft.server.inbox.visit import Visit
from redraft.server.refusals import Refusal, refusal_of

_VERDICTS = ("reuse", "maybe", "rerun", "ask")
"""From the least to the most that a reviewer needs to know of."""


class Form(BaseModel):
    base: bodies.Name
    """The checkpoint that the form was made from."""
    expect: bodies.Name
    """The head that the person knows of: `base`, until they have been shown what changed."""
    seen: bodies.Offset = 0
    """How many entries the audit had."""
    inside: bodies.Name = ""
    step: bodies.Name = ""
    fields: dict[str, Entry] = {}
    answers: dict[str, Entry] = {}
    reason: bodies.Name = ""
    later_runs: Literal["replay", "drop"] | None = None

    @property
    def why(self) -> str | None:
        return self.reason.strip() or None


class Stale(Refusal):
    def __init__(self, html: str, head: str) -> None:
        super().__init__(409, "This thread changed while you were working. Nothing was saved.")
        self.html, self.head = html, head


class Draft:
    """A form, read against the version of the thread that it was made from."""

    def __init__(self, visit: Visit, form: Form, base: Case) -> None:
        self.visit, self.form, self.base = visit, form, base
        self.sheet: Sheet = base.step(form.step)[1] if form.step else base.sheet(form.inside)
        widgets = self.sheet.widgets(list(form.fields))
        self.values = read_fields(widgets, form.fields, self.sheet.annotations)

    @classmethod
    async def read(cls, visit: Visit) -> Draft:
        form = await visit.body(Form)
        base = await Case.open(visit.service, visit.who, visit.thread_id)
        if base.head != form.base:
            base = await Case.open(visit.service, visit.who, visit.thread_id, form.base)
        return await run_in_threadpool(cls, visit, form, base)

    def changes(self) -> dict[str, list[diffs.Piece]]:
        return dict(
            diffs.changes({name: (self.sheet.values.get(name), v) for name, v in self.values.items()})
        )

    async def stale(self) -> Stale:
        now = await Case.open(self.visit.service, self.visit.who, self.base.id)
        before = self.base.values if self.form.step else self.sheet.values
        current = next((sheet.values for sheet in now.sheets if sheet.ns == self.form.inside), before)
        changes = await run_in_threadpool(diffs.between, before, current)
        html = await self.visit.html("stale", case=now, form=self.form, changes=changes, mine=self.values)
        return Stale(html, now.head)

    @asynccontextmanager
    async def explaining(self) -> AsyncIterator[None]:
        """Put a refusal beside its field, or say what has happened to the thread meanwhile."""
        try:
            yield
        except Exception as error:
            refusal = refusal_of(error)
            if refusal is not None and refusal.status == 409:
                raise await self.stale() from error
            if refusal is not None and refusal.status == 422 and refusal.field in self.form.fields:
                # The field's name is in the label right above.
                cause = refusal.message.removeprefix(f"The new value of {refusal.field!r} was refused: ")
                raise Invalid(self.form.fields[refusal.field], cause[:1].upper() + cause[1:]) from error
            raise

    async def save(self) -> str:
        """Return the thread's new head."""
        visit, form = self.visit, self.form
        place = bodies.Checkpoint(checkpoint_ns=form.inside)
        edit = bodies.Edit(values=self.values, checkpoint=place, reason=form.why, expect=form.expect)
        saved = await visit.service.review.edit(visit.who, self.base.id, edit)
        if not form.inside:
            return str(saved["checkpoint_id"])
        # That is the subgraph's checkpoint. The thread's is the next after the one that was expected.
        now = await Case.open(visit.service, visit.who, self.base.id)
        return now.head if wire.state(now.state)["parent_checkpoint_id"] == form.expect else form.expect

    async def go_on(self, head: str, answers: Mapping[str, Any] | None = None) -> None:
        request = {"expect": head, "resume": answers or None, "reason": self.form.why, **STREAMED}
        await self.visit.service.review.answer(
            self.visit.who, self.base.id, bodies.Answer.model_validate(request)
        )

    async def go_on_after_saving(self, head: str, answers: Mapping[str, Any] | None = None) -> Response:
        """The change stands whatever happens here, so the page must not offer to make it again."""
        try:
            await self.go_on(head, answers)
        except Exception as error:
            if (refusal := refusal_of(error)) is None:
                raise
            return self.done(f"Saved, but the thread did not continue. {refusal.message}")
        return self.done("Correction saved." if self.form.step else "Saved and continued.")

    def done(self, notice: str) -> Response:
        return as_json({"go": self.visit.url(self.base.id), "notice": notice})

    async def answers(self) -> dict[str, Any]:
        """Of several questions, those left untouched stay open."""
        asked = {interrupt.id: interrupt for interrupt in self.base.state.interrupts}
        if asked.keys() != self.form.answers.keys():
            raise await self.stale()
        given = {id: entry for id, entry in self.form.answers.items() if is_touched(entry)}
        return {id: question_of(asked[id]).answer(e) for id, e in (given or self.form.answers).items()}

    def correction(self) -> bodies.Correction:
        form = self.form
        if not self.values:
            raise Refusal(422, "Nothing has been changed yet.")
        return bodies.Correction(
            step=form.step,
            values=self.values,
            reason=form.why,
            expect=form.expect,
            later_runs=form.later_runs,
        )


async def _diffs(draft: Draft) -> dict[str, str]:
    changes = await run_in_threadpool(draft.changes)
    return {name: await draft.visit.html("diff", pieces=pieces) for name, pieces in changes.items()}


async def diff(visit: Visit) -> Response:
    return as_json({"diffs": await _diffs(await Draft.read(visit))})


async def news(visit: Visit) -> Response:
    """Tell someone who is still typing what has happened since their page was made."""
    form = await visit.body(Form)
    base = await Case.open(visit.service, visit.who, visit.thread_id, form.base)
    raise await (await run_in_threadpool(Draft, visit, form, base)).stale()


async def save(visit: Visit) -> Response:
    draft = await Draft.read(visit)
    if not draft.values:
        return draft.done("Nothing was changed.")
    async with draft.explaining():
        await draft.save()
    return draft.done("Saved.")


async def proceed(visit: Visit) -> Response:
    draft = await Draft.read(visit)
    if draft.form.expect != draft.form.base:  # An approval is for what the page shows, and nothing later.
        raise await draft.stale()
    answers = await draft.answers()
    async with draft.explaining():
        if not draft.values:
            await draft.go_on(draft.form.expect, answers)
            return draft.done("Answer sent." if answers else "Continued.")
        head = await draft.save()
    return await draft.go_on_after_saving(head, answers)


async def preview(visit: Visit) -> Response:
    draft = await Draft.read(visit)
    if not draft.values:
        return as_json({"diffs": {}})
    async with draft.explaining():
        forecast = await visit.service.review.preview(visit.who, draft.base.id, draft.correction())
    later = Counter((_names(one["step"]), one["verdict"], one["why"]) for one in forecast["steps"])
    marks = {names[0]: verdict for names, verdict, _ in sorted(later, key=lambda k: _VERDICTS.index(k[1]))}
    marks.setdefault(_names(forecast["step"])[0], "corrected")
    totals = Counter(one["verdict"] for one in forecast["steps"])
    notes = {name: forecast[name] for name in ("breakpoints", "warnings")}
    html = await visit.html("forecast", case=draft.base, later=later, totals=totals, marks=marks, **notes)
    return as_json({"diffs": await _diffs(draft), "forecast": html})


def _names(step: wire.Json) -> tuple[str, ...]:
    return (*step["path"], step["node"])


async def correct(visit: Visit) -> Response:
    draft = await Draft.read(visit)
    async with draft.explaining():
        forked = await visit.service.review.correct(visit.who, draft.base.id, draft.correction())
    return await draft.go_on_after_saving(forked["checkpoint_id"])
