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
from redraft.server.inbox.entries import FormInput, Invalid, is_touched, read_fields
from redraft.server.inbox.live import STREAMED
from redraft.server.inbox.page import FieldGroup, ThreadPage
from redraft.server.inbox.questions import question_of
from redraft.server.inbox.request import PageRequest
from redraft.server.refusals import Refusal, refusal_of

_VERDICTS = ("reuse", "maybe", "rerun", "ask")
"""From the least to the most that a reviewer needs to know of."""


class Form(BaseModel):
    """What a thread's page sends."""

    base: bodies.Name
    """The checkpoint that the form was made from."""
    expect: bodies.Name
    """The head that the person knows of: `base`, until they have been shown what changed."""
    seen: bodies.Offset = 0
    """How many entries the audit had."""
    inside: bodies.Name = ""
    step: bodies.Name = ""
    fields: dict[str, FormInput] = {}
    answers: dict[str, FormInput] = {}
    reason: bodies.Name = ""
    rejection: bodies.Name = ""
    """The reason for a rejection."""
    later_runs: Literal["replay", "drop"] | None = None

    @property
    def why(self) -> str | None:
        """The reason, if one was given."""
        return self.reason.strip() or None


class Stale(Refusal):
    """The thread has changed since the page was made. `html` says how."""

    def __init__(self, html: str, head: str) -> None:
        super().__init__(409, "This thread changed while you were working. Nothing was saved.")
        self.html, self.head = html, head


class Draft:
    """A form, read against the version of the thread that it was made from."""

    def __init__(self, request: PageRequest, form: Form, base: ThreadPage) -> None:
        self.request, self.form, self.base = request, form, base
        self.group: FieldGroup = base.step(form.step)[1] if form.step else base.group(form.inside)
        widgets = self.group.widgets(list(form.fields))
        self.values = read_fields(widgets, form.fields, self.group.fields.annotations)

    @classmethod
    async def read(cls, request: PageRequest, *, with_fields: bool = True) -> Draft:
        """Read the request's form. Without its fields, a mistake in one of them stops nothing."""
        form = await request.body(Form)
        if not with_fields:
            form.fields = {}
        base = await ThreadPage.open(request.service, request.who, request.thread_id)
        if base.view.head != form.base:
            base = await ThreadPage.open(request.service, request.who, request.thread_id, form.base)
        return await run_in_threadpool(cls, request, form, base)

    def changes(self) -> dict[str, list[diffs.Piece]]:
        """Return a diff for each field that the person changed."""
        pairs = {name: (self.group.values.get(name), value) for name, value in self.values.items()}
        return dict(diffs.changes(pairs))

    async def stale(self) -> Stale:
        """Return the refusal that says what has happened to the thread since the form was made."""
        now = await ThreadPage.open(self.request.service, self.request.who, self.base.id)
        before = self.base.view.values if self.form.step else self.group.values
        current = next((group.values for group in now.groups if group.ns == self.form.inside), before)
        changes = await run_in_threadpool(diffs.between, before, current)
        html = await self.request.html("stale", page=now, form=self.form, changes=changes, mine=self.values)
        return Stale(html, now.view.head)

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
        """Store the edit, and return the thread's new head."""
        request, form = self.request, self.form
        place = bodies.CheckpointRef(checkpoint_ns=form.inside)
        edit = bodies.Edit(values=self.values, checkpoint=place, reason=form.why, expect=form.expect)
        saved = await request.service.review.edit(request.who, self.base.id, edit)
        if not form.inside:
            return str(saved["checkpoint_id"])
        # That is the subgraph's checkpoint. The thread's is the next after the one that was expected.
        now = await ThreadPage.open(request.service, request.who, self.base.id)
        return (
            now.view.head
            if wire.state(now.view.state)["parent_checkpoint_id"] == form.expect
            else form.expect
        )

    async def go_on(self, head: str, answers: Mapping[str, Any] | None = None) -> None:
        """Start a run from `head`, with any answers."""
        body = {"expect": head, "resume": answers or None, "reason": self.form.why, **STREAMED}
        await self.request.service.review.answer(
            self.request.who, self.base.id, bodies.Answer.model_validate(body)
        )

    async def go_on_after_saving(self, head: str) -> Response:
        """Start a run, and report a refusal as a notice: the change stands, and must not be made again."""
        try:
            await self.go_on(head)
        except Exception as error:
            if (refusal := refusal_of(error)) is None:
                raise
            return self.done(f"Saved, but the thread did not continue. {refusal.message}")
        return self.done("Correction saved." if self.form.step else "Saved and continued.")

    async def require_latest(self) -> None:
        """Refuse unless the page showed the version that it expects: an approval is for nothing later."""
        if self.form.expect != self.form.base:
            raise await self.stale()

    def done(self, notice: str) -> Response:
        """Send the browser to the thread's page, with a notice."""
        return as_json({"go": self.request.url(self.base.id), "notice": notice})

    async def answers(self) -> dict[str, Any]:
        """Return the answers by id. Of several questions, those left untouched stay open."""
        asked = {interrupt.id: interrupt for interrupt in self.base.view.state.interrupts}
        if asked.keys() != self.form.answers.keys():
            raise await self.stale()
        given = {id: entry for id, entry in self.form.answers.items() if is_touched(entry)}
        return {id: question_of(asked[id]).answer(e) for id, e in (given or self.form.answers).items()}

    def correction(self) -> bodies.Correction:
        """Return the form as a correction of its step."""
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
    return {name: await draft.request.html("diff", pieces=pieces) for name, pieces in changes.items()}


async def diff(request: PageRequest) -> Response:
    """Return the diffs of an edit that is being typed."""
    return as_json({"diffs": await _diffs(await Draft.read(request))})


async def news(request: PageRequest) -> Response:
    """Tell someone who is still typing what has happened since their page was made."""
    form = await request.body(Form)
    base = await ThreadPage.open(request.service, request.who, request.thread_id, form.base)
    raise await (await run_in_threadpool(Draft, request, form, base)).stale()


async def save(request: PageRequest) -> Response:
    """Store an edit, and run nothing."""
    draft = await Draft.read(request)
    if not draft.values:
        return draft.done("Nothing was changed.")
    async with draft.explaining():
        await draft.save()
    return draft.done("Saved.")


async def proceed(request: PageRequest) -> Response:
    """Answer the open questions or, after saving any changes, approve or retry."""
    draft = await Draft.read(request)
    await draft.require_latest()
    view = draft.base.view
    if await run_in_threadpool(lambda: view.outdated):
        raise Refusal(409, "This question is outdated, so it cannot be answered. Have it asked again.")
    if draft.values and view.state.interrupts:
        raise Refusal(422, "The question is about the details without your changes. Save or undo them first.")
    answers = await draft.answers()
    async with draft.explaining():
        if not draft.values:
            await draft.go_on(draft.form.expect, answers)
            return draft.done("Answer sent." if answers else "Continued.")
        head = await draft.save()
    return await draft.go_on_after_saving(head)


async def ask_again(request: PageRequest) -> Response:
    """Run the nodes whose questions are outdated again, without an answer."""
    draft = await Draft.read(request, with_fields=False)
    await draft.require_latest()
    if not await run_in_threadpool(lambda: draft.base.view.outdated):
        raise await draft.stale()  # With no outdated question, going on would be an approval.
    async with draft.explaining():
        await draft.go_on(draft.form.expect)
    return draft.done("Asking again.")


async def reject(request: PageRequest) -> Response:
    """End a paused or failed run without running what is due."""
    draft = await Draft.read(request, with_fields=False)
    rejection = bodies.Rejection(reason=draft.form.rejection.strip() or None, expect=draft.form.expect)
    async with draft.explaining():
        await request.service.review.reject(request.who, draft.base.id, rejection)
    return draft.done("Rejected.")


async def preview(request: PageRequest) -> Response:
    """Return the diffs and the forecast of a correction that is being typed."""
    draft = await Draft.read(request)
    if not draft.values:
        return as_json({"diffs": {}})
    async with draft.explaining():
        forecast = await request.service.review.preview(request.who, draft.base.id, draft.correction())
    later = Counter((_names(one["step"]), one["verdict"], one["why"]) for one in forecast["steps"])
    marks = {_names(forecast["step"])[0]: "corrected"}
    for names, verdict, _ in sorted(later, key=lambda each: _VERDICTS.index(each[1])):
        marks[names[0]] = verdict
    totals = Counter(one["verdict"] for one in forecast["steps"])
    notes = {name: forecast[name] for name in ("breakpoints", "warnings")}
    html = await request.html("forecast", page=draft.base, later=later, totals=totals, marks=marks, **notes)
    return as_json({"diffs": await _diffs(draft), "forecast": html})


def _names(step: wire.Json) -> tuple[str, ...]:
    return (*step["path"], step["node"])


async def correct(request: PageRequest) -> Response:
    """Store a correction, and start its run."""
    draft = await Draft.read(request)
    async with draft.explaining():
        forked = await request.service.review.correct(request.who, draft.base.id, draft.correction())
    return await draft.go_on_after_saving(forked["checkpoint_id"])
