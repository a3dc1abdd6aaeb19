"""Replies that begin at once, and last as long as a run or a thread."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from time import monotonic
from typing import Any, Final, Protocol

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from redraft.server.refusals import refusal_of

_KEEP_ALIVE_SECONDS: Final = 5
_UNBUFFERED: Final = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_BREAKS: Final = "redraft.breaks"


class BrokenOff(Exception):
    """A reply cannot be finished here. Clients rejoin one whose connection breaks, but none that ends."""


class Named(Protocol):
    """An event, whose data is JSON on one line."""

    @property
    def id(self) -> str | None: ...
    @property
    def name(self) -> str: ...
    @property
    def data(self) -> bytes: ...


class Streamed(Response):
    """Sends chunks as they come. An empty one sends `filler`, if the connection has been silent for long."""

    def __init__(
        self,
        chunks: AsyncGenerator[bytes, None],
        media_type: str,
        filler: bytes,
        headers: Mapping[str, str],
        on_disconnect: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.status_code, self.media_type, self.background = 200, media_type, None
        self.init_headers({**_UNBUFFERED, **headers})
        self._chunks, self._filler, self._on_disconnect = chunks, filler, on_disconnect

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        sending, leaving = asyncio.create_task(self._send(send)), asyncio.create_task(_disconnect(receive))
        try:
            await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            has_left = sending.cancel()
            if has_left and self._on_disconnect is not None:
                await asyncio.shield(self._on_disconnect())
        if not has_left:
            if (error := sending.exception()) is not None:
                scope.get(_BREAKS, []).append(error)
                raise error
            await send({"type": "http.response.body", "body": b""})

    async def _send(self, send: Send) -> None:
        sent_at = monotonic()
        try:
            async with aclosing(self._chunks) as chunks:
                async for chunk in chunks:
                    if chunk or monotonic() - sent_at > _KEEP_ALIVE_SECONDS:
                        await send(
                            {"type": "http.response.body", "body": chunk or self._filler, "more_body": True}
                        )
                        sent_at = monotonic()
        except Exception as error:
            if (refusal := refusal_of(error)) is None or refusal.status != 503:
                raise
            raise BrokenOff(refusal.message) from None


async def keep_breaks(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Call an app whose middleware may not end a reply that has broken off.

    Starlette's `BaseHTTPMiddleware` would, and the client would take the part for the whole.
    """
    breaks = scope[_BREAKS] = list[BaseException]()

    async def send_on(message: Message) -> None:
        if breaks and message["type"] == "http.response.body":
            message = {**message, "more_body": True}
        await send(message)

    await app(scope, receive, send_on)
    if breaks:
        raise breaks[0]


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        continue


def event_stream(
    batches: AsyncIterator[Sequence[Named]],
    headers: Mapping[str, str],
    on_disconnect: Callable[[], Awaitable[None]] | None = None,
) -> Streamed:
    """Return a reply of server-sent events."""

    async def chunks(source: Any) -> AsyncGenerator[bytes, None]:
        async with aclosing(source):
            async for batch in source:
                yield b"".join(map(_framed, batch))

    return Streamed(chunks(batches), "text/event-stream", b": ping\n\n", headers, on_disconnect)


def _framed(event: Named) -> bytes:
    id = f"id: {event.id}\n" if event.id else ""
    return b"%bdata: %b\n\n" % (f"{id}event: {event.name}\n".encode(errors="replace"), event.data)
