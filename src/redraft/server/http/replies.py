"""The forms that a reply takes."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any
from urllib.parse import quote

from msgspec.json import encode
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.responses import Response, StreamingResponse

from redraft.server import wire
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.service import Service
from redraft.server.storage.runs import Run

_KEEP_ALIVE_SECONDS = 5
_FOREVER = 86_400
"""The drain decides when streams end, so that clients get the events of the last step."""


def as_json(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    if isinstance(value, wire.Page):
        more = {} if value.next_offset is None else {"X-Pagination-Next": str(value.next_offset)}
        value, headers = list(value), more
    return Response(encode(value), status, headers, "application/json")


def refused(refusal: Refusal) -> Response:
    message = refusal.message.encode(errors="backslashreplace").decode()
    field = {} if refusal.field is None else {"field": refusal.field}
    return as_json({"message": message, "detail": message, **field}, refusal.status, refusal.headers)


class RunReply:
    """Replies about one run. `Content-Location` tells clients its id, and `Location` where to reconnect."""

    def __init__(self, service: Service, who: Identity, run: Run) -> None:
        self.following, self.who, self.run = service.following, who, run
        self.path = f"/threads/{quote(run.thread_id, safe='')}/runs/{run.run_id}"

    def _headers(self, rejoin: str) -> dict[str, str]:
        # The SDKs put their base URL, with any prefix, in front of this.
        return {"Content-Location": self.path, "Location": f"{self.path}/{rejoin}"}

    def created(self) -> Response:
        return as_json(wire.run(self.run), headers={"Content-Location": self.path})

    async def _abandon(self, _: object = None) -> None:
        await self.following.abandon(self.who, self.run)

    def stream(self, *, cancels: bool, last_id: str | None = None, modes: Collection[str] = ()) -> Response:
        async def chunks() -> AsyncIterator[bytes]:
            async for batch in self.following.events(self.run, last_id, modes):
                events = (ServerSentEvent(e.data.decode(), event=e.name, id=e.id, sep="\n") for e in batch)
                yield b"".join(event.encode() for event in events)

        return EventSourceResponse(
            chunks(),
            headers=self._headers("stream"),
            sep="\n",
            client_close_handler_callable=self._abandon if cancels else None,
            shutdown_grace_period=_FOREVER,
        )

    def result(self, *, cancels: bool) -> Response:
        """Begin at once, so that the client learns the run's id, and send blank lines while it runs."""

        async def chunks() -> AsyncIterator[bytes]:
            waiting = asyncio.ensure_future(self.following.result(self.run))
            try:
                while not (await asyncio.wait([waiting], timeout=_KEEP_ALIVE_SECONDS))[0]:
                    yield b"\n"
                yield encode(waiting.result())
            except Refusal as refusal:
                yield encode({"__error__": {"error": "Unavailable", "message": refusal.message}})
            finally:
                if waiting.cancel() and cancels:
                    await asyncio.shield(self._abandon())

        return StreamingResponse(chunks(), headers=self._headers("join"), media_type="application/json")
