"""The forms that a reply takes."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping
from typing import Any
from urllib.parse import quote

from msgspec.json import encode
from starlette.responses import Response

from redraft.server import wire
from redraft.server.http.streamed import Streamed, event_stream
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.running.filters import ALL, EventFilter
from redraft.server.service import Service
from redraft.server.storage.runs import Run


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

    async def _abandon(self) -> None:
        await self.following.abandon(self.who, self.run)

    def stream(self, *, cancels: bool, last_id: str | None = None, wanted: EventFilter = ALL) -> Response:
        events = self.following.events(self.run, last_id, wanted._replace(is_admin=self.who.is_admin))
        return event_stream(events, self._headers("stream"), self._abandon if cancels else None)

    def result(self, *, cancels: bool) -> Response:
        """Begin at once, so that the client learns the run's id, and send blank lines while it runs."""

        async def chunks() -> AsyncGenerator[bytes, None]:
            ended: Run | None = self.run
            try:
                async for latest in self.following.waiting(self.run):
                    ended = latest
                    yield b""
            except Exception:
                # A proxy or an outer app may end the reply in good order, and an empty one reads as `None`.
                yield _unavailable(f"The reply broke off. Join the run again at {self.path}/join.")
                raise
            try:
                yield encode(await self.following.result_of(self.run, ended))
            except Refusal as refusal:
                yield _unavailable(refusal.message)

        on_disconnect = self._abandon if cancels else None
        return Streamed(chunks(), "application/json", b"\n", self._headers("join"), on_disconnect)


def _unavailable(message: str) -> bytes:
    return encode({"__error__": {"error": "Unavailable", "message": message}})
