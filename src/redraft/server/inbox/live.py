"""Telling an open page what its thread is doing."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Iterator
from typing import Any

from msgspec.json import encode
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.responses import Response

from redraft.review.thread import nodes_of, text_of
from redraft.server import bodies
from redraft.server.http.replies import as_json
from redraft.server.inbox import words
from redraft.server.inbox.page import ThreadPage, stamp_of
from redraft.server.inbox.request import PageRequest
from redraft.server.running.events import Event

STREAMED = {"stream_mode": ["messages-tuple", "updates"], "stream_subgraphs": True}
"""What a run that starts here asks for."""
_EXCERPT = 400


async def pulse(request: PageRequest) -> Response:
    """Return the thread's stamp, who has it and, while it runs, the nodes that are due."""
    thread = await request.service.review.open_thread(request.who, request.thread_id)
    facts = await request.service.queue.facts(thread)
    reply: dict[str, Any] = {"holder": await request.html("holder", take=facts.take)}
    if thread.status != "busy":
        return as_json({**reply, "stamp": stamp_of(thread, facts)})
    page = await ThreadPage.open(request.service, request.who, thread.thread_id)
    return as_json({**reply, "stamp": page.stamp, "next": [] if page.is_queued else page.next})


async def tokens(request: PageRequest) -> Response:
    """Stream the running run, from its beginning. 204 tells the browser that there is none."""
    service, who, thread_id = request.service, request.who, request.thread_id
    found = await service.runs.of_thread(who, thread_id, bodies.RunList(limit=1, status="running"))
    found = found or await service.runs.of_thread(who, thread_id, bodies.RunList(limit=1))
    if not found or found[0]["status"] not in ("pending", "running"):
        return Response(status_code=204)
    run = await service.runs.open_run(who, thread_id, found[0]["run_id"])

    async def events() -> AsyncIterator[ServerSentEvent]:
        async for batch in service.following.events(run, request.http.headers.get("last-event-id")):
            if news := [item for event in batch for item in _news(event)]:
                yield ServerSentEvent(encode(news).decode(), id=batch[-1].id)
        yield ServerSentEvent("", event="end")

    return EventSourceResponse(events())


def _news(event: Event) -> Iterator[dict[str, Any]]:
    mode, *namespace = event.name.split("|")
    if mode == "metadata":  # Each attempt at a run begins with it.
        yield {"begins": True}
    if mode not in ("messages", "updates"):
        return
    data = json.loads(event.data)

    def about(node: str) -> dict[str, Any]:
        names = [*nodes_of("|".join(namespace)), node]
        return {"task": "|".join([*namespace, node]), "name": words.place(names)}

    if mode == "messages" and (text := text_of(data[0].get("content"))):
        yield {**about(data[1].get("langgraph_node", "")), "message": data[0].get("id"), "token": text}
    elif mode == "updates":
        for node, writes in data.items():
            if not node.startswith("__") and (writes or not words.is_middleware(node)):
                yield {**about(node), "wrote": words.clip(words.prose(writes), _EXCERPT)}
