"""A thread's form, read against the version that it was made from and against what has happened since."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from redraft.channels.base import MISSING
from redraft.checkpoint.codec import to_jsonable
from redraft.review import AuditEntry
from redraft.review.validation import InvalidValueError
from redraft.server import bodies, wire
from redraft.server.http.replies import as_json
from redraft.server.inbox import diffs, problems, words
from redraft.server.inbox.entries import FormInput, Invalid, is_touched, located, read_fields
from redraft.server.inbox.live import STREAMED
from redraft.server.inbox.merging import Merge
from redraft.server.inbox.page import FieldGroup, ThreadPage
from redraft.server.inbox.questions import Question
from redraft.server.inbox.request import PageRequest
from redraft.server.refusals import Refusal, refusal_of


class Form(BaseModel):
    """What a thread's page sends."""

    base: bodies.Name
    """The checkpoint that the form was made from."""
    expect: bodies.Name
    """The head that the person knows of: `base`, until they have been shown what changed."""
    contested: str = ""
    """The places where they have been told that saving replaces someone's change, one on each line."""
    seen: bodies.Offset = 0
    """How many entries the audit had."""
    run: bodies.Name = ""
    """The id of the latest run that the thread had."""
    inside: bodies.Name = ""
    within: bodies.Name = ""
    """The checkpoint of the subgraph `inside` that the form was made from."""
    step: bodies.Name = ""
    call: bodies.Name = ""
    as_text: bool = False
    """The call's result is edited as its text, though that holds data."""
    allow: list[bodies.Name] = []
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

    def __init__(self, html: str) -> None:
        super().__init__(409, "This thread changed while you were working. Nothing was saved.")
        self.html = html


class Draft:
    """A form with its values. Its properties read the database, so use them off the loop."""

    def __init__(self, request: PageRequest, form: Form, base: ThreadPage, now: ThreadPage) -> None:
        self.request, self.form, self.base, self.now = request, form, base, now
        self.group: FieldGroup
        if self.is_correction:
            self.group = base.call(form.call, form.as_text)[1] if form.call else base.step(form.step)[1]
        else:
            self.group = base.group(form.inside, form.within)
        self.widgets = self.group.widgets(list(form.fields))
        entered = read_fields(self.widgets, form.fields, self.group.fields.annotations)
        self.values = {name: self.group.stored(value) for name, value in entered.items()}

    @classmethod
    async def read(cls, request: PageRequest, *, with_fields: bool = True) -> Draft:
        """Read the request's form. Without its fields, a mistake in one of them stops nothing."""
        form = await request.body(Form)
        if not with_fields:
            form.fields = {}
        base = now = await ThreadPage.open(request.service, request.who, request.thread_id)
        if now.is_mine:
            await request.service.queue.extend(request.who, now.thread)
        if now.view.head != form.base:
            base = await ThreadPage.open(request.service, request.who, request.thread_id, form.base)
        return await run_in_threadpool(cls, request, form, base, now)

    async def diffs(self) -> dict[str, str]:
        """Render a diff for each field that the person changed."""
        pairs = {name: (self.group.values.get(name), value) for name, value in self.values.items()}
        changes = await run_in_threadpool(diffs.changes, pairs)
        return {name: await self.request.html("diff", pieces=pieces) for name, pieces in changes}

    # --- What has happened since ---

    @property
    def news(self) -> list[AuditEntry]:
        """What people have done since the form was made."""
        return self.now.view.audit[self.form.seen :]

    @property
    def _sides(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """The state that the form was made from, and the same graph's state now."""
        before = self.base.view.values if self.is_correction else self.group.values
        return before, next((g.values for g in self.now.groups if g.ns == self.form.inside), before)

    @cached_property
    def merged(self) -> tuple[dict[str, Any], list[str]]:
        """The person's changes on top of those made since, and the places where both changed the same."""
        if self.now is self.base or self.is_correction:
            return self.values, []
        (before, current), merge = self._sides, Merge()
        values = {
            name: merge.of(before.get(name, MISSING), mine, current.get(name, MISSING), words.label(name))
            for name, mine in self.values.items()
        }
        return values, [words.line(place) for place in merge.contested]

    @property
    def is_correction(self) -> bool:
        """Whether the form corrects what happened, and does not edit the state."""
        return bool(self.form.step or self.form.call)

    def is_still_there(self) -> bool:
        """Say whether the thread still has what the form is about."""
        if self.form.call:
            return any(call.id == self.form.call for call in self.now.view.calls)
        if self.form.step:
            return any(step.id == self.form.step for step in self.now.view.steps)
        return any(group.ns == self.form.inside for group in self.now.groups)

    def is_saved(self) -> bool:
        """Say whether this very change is stored already, as when the reply to it was lost."""
        own = [entry for entry in self.news if entry.by == self.request.who.name]
        if not self.values or not own:
            return False
        if self.form.step:
            is_corrected = any(entry.step == self.form.step for entry in own)
            stored = [s.writes for s in self.now.view.steps if is_corrected and s.origin == "corrected"]
        else:
            stored = [{name: after for name, (_, after) in entry.changes.items()} for entry in own]
        candidates = (self.values, self.merged[0])
        return any(_reads_alike(values, each) for each in stored for values in candidates)

    def is_sent(self, answers: Mapping[str, Any]) -> bool:
        """Say whether this person has had the thread go on from the form's version, with these answers."""
        run = self.now.facts.last_run
        if run is None or run.run_id == self.form.run or run.caller["name"] != self.request.who.name:
            return False
        given = (run.request["command"] or {}).get("resume") or {}
        return bool(run.request["expect"] == self.form.expect and given == answers)

    async def stale(self) -> Stale:
        """Return the refusal that says what has happened to the thread since the form was made."""
        group = self.base.groups[0] if self.is_correction else self.group
        changes = await run_in_threadpool(lambda: diffs.between(*map(group.public, self._sides)))
        return Stale(await self.request.html("stale", draft=self, changes=changes))

    @asynccontextmanager
    async def explaining(self) -> AsyncIterator[None]:
        """Put a refusal beside its field, or say what has happened to the thread meanwhile."""
        try:
            yield
        except Stale:
            raise
        except Exception as error:
            refusal = refusal_of(error)
            if refusal is not None and refusal.status == 409:
                now = await ThreadPage.open(self.request.service, self.request.who, self.base.id)
                latest = await run_in_threadpool(type(self), self.request, self.form, self.base, now)
                raise await latest.stale() from error
            if refusal is not None and refusal.status == 422 and refusal.field in self.form.fields:
                raise self._beside(refusal.field, refusal.message, error.__cause__) from error
            raise

    def _beside(self, name: str, message: str, cause: BaseException | None) -> Invalid:
        entry = self.form.fields[name]
        if isinstance(cause, InvalidValueError):
            return located(self.widgets[name], entry, cause.problem)
        # The field's name is in the label right above.
        return Invalid(
            entry, problems.sentence(message.removeprefix(f"The new value of {name!r} was refused: "))
        )

    async def require_latest(self) -> None:
        """Refuse unless the page showed the version that it expects: an approval is for nothing later."""
        if self.form.expect != self.form.base:
            raise await self.stale()

    # --- Acting on it ---

    async def save(self) -> str:
        """Store the edit, and return the thread's new head."""
        request, form = self.request, self.form
        values, contested = await run_in_threadpool(lambda: self.merged)
        if self.now.view.head != form.expect or not set(contested) <= set(form.contested.split("\n")):
            raise await self.stale()
        place = bodies.CheckpointRef(checkpoint_ns=form.inside)
        edit = bodies.Edit(values=values, checkpoint=place, reason=form.why, expect=form.expect)
        saved = await request.service.review.edit(request.who, self.base.id, edit)
        if not form.inside:
            return str(saved["checkpoint_id"])
        # That is the subgraph's checkpoint. The thread's is the next after the one that was expected.
        after = (await ThreadPage.open(request.service, request.who, self.base.id)).view
        return after.head if wire.state(after.state)["parent_checkpoint_id"] == form.expect else form.expect

    async def answers(self) -> dict[str, Any]:
        """Return the answers by id. Of several questions, those left untouched stay open."""
        asked = await run_in_threadpool(self._questions)
        if self.form.answers.keys() - asked.keys():
            raise await self.stale()
        given = {id: entry for id, entry in self.form.answers.items() if is_touched(entry)}
        entries = (given or self.form.answers).items()
        return {id: to_jsonable(asked[id].answer(entry)) for id, entry in entries}

    def _questions(self) -> dict[str, Question]:
        """Return the questions that the form may hold: those that are open, or have been answered since."""
        answered = [question for entry in self.news for question, _ in entry.answers]
        return {each.id: self.base.question(each) for each in (*answered, *self.base.view.state.interrupts)}

    async def go_on(self, head: str, answers: Mapping[str, Any] | None = None) -> None:
        """Start a run from `head`, with any answers."""
        body = {"expect": head, "resume": answers or None, "reason": self.form.why, **STREAMED}
        await self.request.service.review.answer(
            self.request.who, self.base.id, bodies.Answer.model_validate(body)
        )

    async def go_on_after_saving(self, head: str, notice: str) -> Response:
        """Start a run, and report a refusal as a notice: the change stands, and must not be made again."""
        try:
            await self.go_on(head)
        except Exception as error:
            if (refusal := refusal_of(error)) is None:
                raise
            return self.done(f"Saved, but the thread did not continue. {refusal.message}")
        return await self.decided(notice)

    async def decided(self, notice: str) -> Response:
        """Free the thread for others, since this person is done with it, and send them to its page."""
        if self.now.is_mine:
            await self.request.service.queue.release(self.request.who, self.base.id)
        return self.done(notice)

    def done(self, notice: str) -> Response:
        """Send the browser to the thread's page, with a notice."""
        return as_json({"go": self.request.url(self.base.id), "notice": notice})


def _reads_alike(mine: Mapping[str, Any], stored: Mapping[str, Any]) -> bool:
    """Compare as a page shows values, since a new message has gained an id and a class."""
    return all(name in stored and words.prose(mine[name]) == words.prose(stored[name]) for name in mine)
