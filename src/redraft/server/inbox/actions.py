"""What the form of a thread's review page does. Every change goes through the service, which checks it."""

from __future__ import annotations

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from redraft.server import bodies
from redraft.server.http.replies import as_json
from redraft.server.inbox.drafts import Draft
from redraft.server.inbox.request import PageRequest
from redraft.server.refusals import Refusal

SAVED_ALREADY = "Your change had been saved already."


async def diff(request: PageRequest) -> Response:
    """Return the diffs of an edit that is being typed, and what others have changed meanwhile."""
    draft = await Draft.read(request)
    reply: dict[str, object] = {"diffs": await draft.diffs()}
    if draft.now is not draft.base:
        reply["stale"] = (await draft.stale()).html
    return as_json(reply)


async def news(request: PageRequest) -> Response:
    """Tell someone who is still typing what has happened since their page was made."""
    draft = await Draft.read(request)
    if await run_in_threadpool(lambda: len(draft.news) == 1 and draft.is_saved()):
        return draft.done("Saved.")
    raise await draft.stale()


async def save(request: PageRequest) -> Response:
    """Store an edit, and run nothing."""
    draft = await Draft.read(request)
    if not draft.values:
        return draft.done("Nothing was changed.")
    if await run_in_threadpool(draft.is_saved):
        return draft.done(SAVED_ALREADY)
    async with draft.explaining():
        await draft.save()
    return draft.done("Saved.")


async def proceed(request: PageRequest) -> Response:
    """Answer the open questions or, after saving any changes, approve or retry."""
    draft = await Draft.read(request)
    if await run_in_threadpool(draft.is_saved):
        return draft.done(SAVED_ALREADY)
    await draft.require_latest()
    view = draft.base.view
    if await run_in_threadpool(lambda: view.outdated):
        raise Refusal(409, "This question is outdated, so it cannot be answered. Have it asked again.")
    if draft.values and view.state.interrupts:
        raise Refusal(422, "The question is about the details without your changes. Save or undo them first.")
    answers = await draft.answers()
    if not draft.values and draft.is_sent(answers):
        return draft.done(
            "Your answer had been sent already." if answers else "You had continued it already."
        )
    if {question.id for question in view.state.interrupts} != draft.form.answers.keys():
        raise await draft.stale()
    async with draft.explaining():
        if not draft.values:
            await draft.go_on(draft.form.expect, answers)
            return await draft.decided("Answer sent." if answers else "Continued.")
        head = await draft.save()
    return await draft.go_on_after_saving(head, "Saved and continued.")


async def ask_again(request: PageRequest) -> Response:
    """Run the nodes whose questions are outdated again, without an answer."""
    draft = await Draft.read(request, with_fields=False)
    if draft.is_sent({}):
        return draft.done("Asking again.")
    await draft.require_latest()
    if not await run_in_threadpool(lambda: draft.base.view.outdated):
        raise await draft.stale()  # With no outdated question, going on would be an approval.
    async with draft.explaining():
        await draft.go_on(draft.form.expect)
    return draft.done("Asking again.")


async def reject(request: PageRequest) -> Response:
    """End a paused, cancelled or failed run without running what is due."""
    draft = await Draft.read(request, with_fields=False)
    news, standing = await run_in_threadpool(lambda: (draft.news, draft.now.standing))
    if [(entry.kind, entry.by) for entry in news] == [("rejection", request.who.name)]:
        return draft.done("You had ended this run already.")
    reason = draft.form.rejection.strip() or None
    async with draft.explaining():
        if draft.form.expect:
            rejection = bodies.Rejection(reason=reason, expect=draft.form.expect)
            await request.service.review.reject(request.who, draft.base.id, rejection)
        else:
            await request.service.queue.dismiss(request.who, draft.base.id, reason)
    return await draft.decided("Rejected." if standing == "waiting" else "Dismissed.")
