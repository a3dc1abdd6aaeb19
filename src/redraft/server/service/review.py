"""Editing, answering, correcting and auditing a thread. `by` and the roles are always the caller's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from redraft.checkpoint.codec import to_jsonable
from redraft.errors import InvalidEditError
from redraft.pregel import Pregel
from redraft.review import Call, Step
from redraft.review.thread import GraphFields, ThreadView, audit_json, call_json, outcome_json, preview_json
from redraft.server import bodies, wire
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal, blaming_input
from redraft.server.running.calls import config_of, targets_of
from redraft.server.service import breakpoints
from redraft.server.service.base import Part, moved_on
from redraft.server.service.runs import Runs
from redraft.server.service.states import changed, locate, settings_of, signed
from redraft.server.storage import assistants, runs, threads
from redraft.server.storage.runs import Run
from redraft.server.storage.threads import Thread
from redraft.types import Interrupt

T = TypeVar("T")


def _answer(question: Interrupt, answer: Any) -> wire.Json:
    return {"interrupt": wire.interrupt(question), "answer": answer}


def _questions(view: ThreadView) -> wire.Json:
    shown = []
    for question in view.state.interrupts:
        edits = [audit_json(entry, _answer) for entry in view.outdated.get(question.id, ())]
        earlier = [call_json(call) for call in view.earlier_calls(question.value)]
        facts = {"outdated": question.id in view.outdated, "edits": edits, "earlier_calls": earlier}
        shown.append({**wire.interrupt(question), **facts})
    return {"checkpoint_id": view.head, "questions": shown}


def _how(who: Identity, body: bodies.Recompute) -> dict[str, Any]:
    """Return the keywords of a correction, if the caller may use them."""
    how = {**signed(who, body), "later_runs": body.later_runs, "allow": body.allow}
    if body.later_runs == "drop":
        who.require_admin("drop a thread's later runs")
    if isinstance(body, bodies.Correction) and body.goto is not None:
        who.require_admin("choose the next node with goto")
        how["goto"] = targets_of(body.model_dump()["goto"])
    return how


def _no_call(thread_id: str, call_id: str) -> Refusal:
    return Refusal(404, f"Thread {thread_id!r} has no call {call_id!r} on this branch.")


def _find_call(view: ThreadView, call_id: str) -> Call:
    try:
        return view.find_call(call_id)
    except InvalidEditError:
        raise _no_call(view.id, call_id) from None


def _at_expected(view: ThreadView, expect: str | None) -> ThreadView:
    if expect not in (None, view.head):
        raise moved_on(view.id, view.head)
    return view


def _origin(view: ThreadView, text: str) -> wire.Json:
    found = view.find_origin(text)
    return {
        "checkpoint_id": view.head,
        "call": call_json(found) if isinstance(found, Call) else None,
        "step": to_jsonable(found) if isinstance(found, Step) else None,
    }


def _outcome(view: ThreadView) -> wire.Json:
    outcome = view.outcome and {**outcome_json(view.outcome), "finished": not view.is_correcting}
    return {"checkpoint_id": view.head, "outcome": outcome}


def _require_state(thread: Thread) -> None:
    if thread.version is None:
        raise Refusal(409, f"Thread {thread.thread_id!r} has no state yet. Start a run on it first.")


class Review(Part):
    async def _view(self, who: Identity, thread_id: str, at: str | None = None) -> ThreadView | None:
        """Return a view of a thread, or None while it has no state."""
        thread = await self.open_thread(who, thread_id)
        if thread.version is None:
            return None
        return ThreadView(await self.graph_for(who, thread), thread.thread_id, at)

    async def _read(
        self, who: Identity, thread_id: str, part: Callable[[ThreadView], list[T]], at: str | None = None
    ) -> list[T]:
        """Return a part of a thread's view, which is empty while the thread has no state."""
        view = await self._view(who, thread_id, at)
        return [] if view is None else await self.db.call(part, view)

    async def _recent(
        self, who: Identity, thread_id: str, read: Callable[..., list[T]], query: bodies.Recent
    ) -> list[T]:
        """Return what `get_steps` or `get_calls` gives for a query, or nothing without such a branch."""

        def part(view: ThreadView) -> list[T]:
            config = config_of(view.id, {"checkpoint_id": view.head})
            with blaming_input():
                return read(view.graph, config, limit=query.last, before=query.before) if view.head else []

        return await self._read(who, thread_id, part, query.checkpoint_id)

    async def editable(self, who: Identity, thread_id: str) -> dict[str, bool]:
        """Say for each field whether this caller may change it."""
        fields = GraphFields([await self.graph_for(who, await self.open_thread(who, thread_id))])
        return {name: fields.allows(name, who.roles) for name in fields.names}

    async def edit(self, who: Identity, thread_id: str, body: bodies.Edit) -> wire.Json:
        """Replace the values of fields. No node runs."""
        async with self.changing(who, thread_id) as (thread, graph):
            _require_state(thread)
            with blaming_input():
                place, head = await locate(who, graph, thread.thread_id, body.place())
                config, context = settings_of(who, graph, thread, place)
                config = await graph.aedit_state(
                    config, body.values, context=context, **signed(who, body, head)
                )
        return changed(config)

    async def answer(self, who: Identity, thread_id: str, body: bodies.Answer) -> Run:
        """Answer, approve or go on, with the thread's own settings, if its head is the one expected."""
        thread = await self.open_thread(who, thread_id)
        _require_state(thread)
        await self.wanted_for(who, thread)
        kept = {name: thread.settings.get(name) for name in ("interrupt_before", "interrupt_after")}
        assistant_id = thread.settings.get("assistant_id")
        if assistant_id is not None and await self.db.read(assistants.get, assistant_id) is None:
            raise Refusal(
                409,
                f"The assistant {assistant_id!r}, with which this thread ran, has been deleted. "
                "Reject the run, or have an admin create an assistant with that id again.",
            )
        request = {
            "assistant_id": assistant_id or thread.graph_id,
            "command": {"resume": body.resume},
            **body.model_dump(exclude={"resume"}),
            **(kept if who.is_admin else {}),
        }
        return await Runs(self.site, self.dispatch).accept(
            who, thread.thread_id, bodies.RunCreate.model_validate(request)
        )

    async def reject(self, who: Identity, thread_id: str, body: bodies.Rejection) -> wire.Json:
        """End a paused or failed run without running what is due, and cancel the runs queued to go on."""
        async with self.changing(who, thread_id) as (thread, graph):
            _require_state(thread)
            waiting = await self.db.read(runs.unfinished, thread.thread_id)
            with blaming_input():
                config = await graph.areject(config_of(thread.thread_id), **signed(who, body))
            if continuing := [run.run_id for run in waiting if run.request["input"] is None]:
                await self.stop_runs(thread.thread_id, "interrupt", continuing)
            await self.db.write(threads.forget_credentials, thread.thread_id)
        return changed(config)

    async def questions(self, who: Identity, thread_id: str) -> wire.Json:
        """Return the open questions, each with the edits that were made since it was asked."""
        if (view := await self._view(who, thread_id)) is None:
            return {"checkpoint_id": None, "questions": []}
        return await self.db.call(_questions, view)

    async def steps(self, who: Identity, thread_id: str, query: bodies.Recent) -> wire.Page:
        """Return a page of a branch's finished steps, oldest first."""
        found = await self._recent(who, thread_id, Pregel.get_steps, query)
        return await self.db.call(self.page, found, query, to_jsonable)

    async def calls(self, who: Identity, thread_id: str, query: bodies.Recent) -> wire.Page:
        """Return a page of a branch's model, tool and task calls in order, without the models' requests."""
        found = await self._recent(who, thread_id, Pregel.get_calls, query)
        return await self.db.call(self.page, found, query, call_json)

    async def call(self, who: Identity, thread_id: str, call_id: str, query: bodies.CallAt) -> wire.Json:
        """Return one call of a branch. Only an admin is shown a model's request."""
        if (view := await self._view(who, thread_id, query.checkpoint_id)) is None:
            raise _no_call(thread_id, call_id)
        return await self.db.call(lambda: call_json(_find_call(view, call_id), with_prompt=who.is_admin))

    async def effects(self, who: Identity, thread_id: str, query: bodies.StepList) -> wire.Page:
        """Return a page of what a thread has done to the world on any branch, oldest first."""
        found = await self._read(who, thread_id, lambda view: view.effects, query.checkpoint_id)
        return await self.db.call(self.page, found, query, call_json)

    async def origin(self, who: Identity, thread_id: str, body: bodies.OriginSearch) -> wire.Json:
        """Return the `call` that a text first came from, or else the `step`. No request is searched."""
        if (view := await self._view(who, thread_id)) is None:
            return {"checkpoint_id": None, "call": None, "step": None}
        return await self.db.call(_origin, view, body.text)

    async def preview(self, who: Identity, thread_id: str, body: bodies.Correction) -> wire.Json:
        """Check the correction of a step, and forecast what it would run again. Nothing is stored."""
        return await self._preview(who, thread_id, lambda view: view.find_step(body.step), body.values, body)

    async def preview_call(
        self, who: Identity, thread_id: str, call_id: str, body: bodies.CallCorrection
    ) -> wire.Json:
        """Check the correction of a call, and forecast what it would run again. Nothing is stored."""
        return await self._preview(who, thread_id, lambda view: _find_call(view, call_id), body.value, body)

    async def _preview(
        self,
        who: Identity,
        thread_id: str,
        find: Callable[[ThreadView], Step | Call],
        value: Any,
        body: bodies.Recompute,
    ) -> wire.Json:
        how = _how(who, body)
        thread = await self.open_thread(who, thread_id)
        _require_state(thread)
        graph = await self.graph_for(who, thread)

        def forecast() -> wire.Json:
            view = _at_expected(ThreadView(graph, thread.thread_id), body.expect)
            preview = graph.preview_correction(config_of(view.id), find(view), value, **how)
            ahead = breakpoints.ahead(graph, thread.settings, preview, view.due)
            return {"checkpoint_id": view.head, **preview_json(preview), "breakpoints": ahead}

        with blaming_input():
            return await self.db.call(forecast)

    async def correct(self, who: Identity, thread_id: str, body: bodies.Correction) -> wire.Json:
        """Fork at the corrected step. `answer`, expecting the new head, then recomputes."""
        how = _how(who, body)
        async with self.changing(who, thread_id) as (thread, graph):
            _require_state(thread)
            with blaming_input():
                return changed(
                    await graph.acorrect_step(config_of(thread.thread_id), body.step, body.values, **how)
                )

    async def correct_call(
        self, who: Identity, thread_id: str, call_id: str, body: bodies.CallCorrection
    ) -> wire.Json:
        """Replace a call's result, and fork there. `answer`, expecting the new head, then recomputes."""
        how = _how(who, body)
        async with self.changing(who, thread_id) as (thread, graph):
            _require_state(thread)
            view = ThreadView(graph, thread.thread_id)
            call = await self.db.call(lambda: _find_call(_at_expected(view, body.expect), call_id))
            with blaming_input():
                return changed(await graph.acorrect_call(config_of(view.id), call, body.value, **how))

    async def outcome(self, who: Identity, thread_id: str) -> wire.Json:
        """Return what the latest correction has led to: null if there is none, or input has followed it."""
        if (view := await self._view(who, thread_id)) is None:
            return {"checkpoint_id": None, "outcome": None}
        return await self.db.call(_outcome, view)

    async def audit(self, who: Identity, thread_id: str, query: bodies.Listing) -> wire.Page:
        """Return a page of what people did to a thread, oldest first."""
        found = await self._read(who, thread_id, lambda view: view.audit)
        return await self.db.call(self.page, found, query, lambda entry: audit_json(entry, _answer))
