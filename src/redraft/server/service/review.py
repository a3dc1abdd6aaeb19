"""Editing, answering, correcting and auditing a thread. `by` and the roles are always the caller's."""

from __future__ import annotations

from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.review.policy import Policy
from redraft.server import bodies, wire
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal, blaming_input
from redraft.server.running.calls import config_of, head_of, targets_of
from redraft.server.service import breakpoints
from redraft.server.service.base import Part, moved_on
from redraft.server.service.runs import Runs
from redraft.server.service.states import changed, locate
from redraft.server.storage.runs import Run
from redraft.server.storage.threads import Thread


def _changes(changes: dict[str, tuple[Any, Any]]) -> Any:
    return to_jsonable(
        {name: {"before": before, "after": after} for name, (before, after) in changes.items()}
    )


def _how(who: Identity, body: bodies.Correction) -> dict[str, Any]:
    how = {"by": who.name, "roles": who.roles, **body.model_dump(include={"reason", "expect", "later_runs"})}
    if body.later_runs == "drop":
        who.require_admin("drop a thread's later runs")
    if body.goto is not None:
        who.require_admin("choose the next node with goto")
        how["goto"] = targets_of(body.model_dump()["goto"])
    return how


def _require_state(thread: Thread) -> None:
    if thread.version is None:
        raise Refusal(409, f"Thread {thread.thread_id!r} has no state yet. Start a run on it first.")


class Review(Part):
    def _page(self, items: list[Any], query: bodies.Listing) -> tuple[wire.Page, list[Any]]:
        page, end = wire.Page(), query.offset + self.page_size(query.limit)
        page.next_offset = end if end < len(items) else None
        return page, items[query.offset : end]

    async def editable(self, who: Identity, thread_id: str) -> dict[str, bool]:
        """Say for each field whether this caller may change it."""
        graph = self.graph_of(who, await self.open_thread(who, thread_id))
        return {name: Policy([graph]).allows(name, who.roles) for name in graph.plan.fields.names}

    async def edit(self, who: Identity, thread_id: str, body: bodies.Edit) -> wire.Json:
        thread, graph = await self.open_to_change(who, thread_id)
        _require_state(thread)
        with blaming_input():
            place, expect = await locate(who, graph, thread.thread_id, body.place(), body.expect)
            config = await graph.aedit_state(
                config_of(thread.thread_id, place),
                body.values,
                by=who.name,
                roles=who.roles,
                reason=body.reason,
                expect=expect,
            )
        return changed(config)

    async def answer(self, who: Identity, thread_id: str, body: bodies.Answer) -> Run:
        """Answer, approve or go on, with the thread's own settings, if its head is the one expected."""
        thread = await self.open_thread(who, thread_id)
        _require_state(thread)
        self.graph_of(who, thread)
        kept = {name: thread.settings.get(name) for name in ("interrupt_before", "interrupt_after")}
        request = {
            "assistant_id": thread.settings.get("assistant_id", thread.graph_id),
            "command": {"resume": body.resume},
            **body.model_dump(exclude={"resume"}),
            **(kept if who.is_admin else {}),
        }
        return await Runs(self.site, self.dispatch).accept(
            who, thread.thread_id, bodies.RunCreate.model_validate(request)
        )

    async def steps(self, who: Identity, thread_id: str, query: bodies.StepList) -> wire.Page:
        thread = await self.open_thread(who, thread_id)
        config, found = config_of(thread.thread_id, {"checkpoint_id": query.checkpoint_id}), []
        if thread.version is not None:
            found = await self.db.call(self.graph_of(who, thread).get_steps, config)
        page, steps = self._page(found, query)
        page += await self.db.call(to_jsonable, steps)
        return page

    async def preview(self, who: Identity, thread_id: str, body: bodies.Correction) -> wire.Json:
        how = _how(who, body)
        thread = await self.open_thread(who, thread_id)
        _require_state(thread)
        graph = self.graph_of(who, thread)
        with blaming_input():
            state = await graph.aget_state(config_of(thread.thread_id), subgraphs=True)
            head = head_of(state)
            if body.expect not in (None, head):
                raise moved_on(thread.thread_id, head)
            config = config_of(thread.thread_id)
            preview = await self.db.call(
                lambda: graph.preview_correction(config, body.step, body.values, **how)
            )
        return {
            "checkpoint_id": head,
            "step": to_jsonable(preview.step),
            "changes": _changes(preview.changes),
            "steps": to_jsonable(list(preview)),
            "breakpoints": await self.db.call(breakpoints.ahead, graph, thread.settings, preview, state),
            "warnings": preview.warnings,
        }

    async def correct(self, who: Identity, thread_id: str, body: bodies.Correction) -> wire.Json:
        """Fork at the corrected step. `answer`, expecting the new head, then recomputes."""
        how = _how(who, body)
        thread, graph = await self.open_to_change(who, thread_id)
        _require_state(thread)
        with blaming_input():
            return changed(
                await graph.acorrect_step(config_of(thread.thread_id), body.step, body.values, **how)
            )

    async def audit(self, who: Identity, thread_id: str, query: bodies.Listing) -> wire.Page:
        thread, found = await self.open_thread(who, thread_id), []
        if thread.version is not None:
            found = await self.db.call(self.graph_of(who, thread).get_audit, config_of(thread.thread_id))
        page, entries = self._page(found, query)
        for entry in entries:
            answers = [{"interrupt": wire.interrupt(q), "answer": answer} for q, answer in entry.answers]
            page.append(to_jsonable({**vars(entry), "changes": _changes(entry.changes), "answers": answers}))
        return page
