"""Lets a project's code call its own server through the SDK's `get_client()` without a URL.

The SDK looks for an app and a transport in the package of LangGraph's server, so stand-ins take its name.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator, Iterator, MutableMapping
from contextlib import contextmanager
from contextvars import Context, ContextVar
from dataclasses import replace
from types import ModuleType
from typing import Any, Final

import httpx
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from redraft.server.identity import ADMIN, REVIEWER, Identity

CALLER: Final = "redraft.caller"
"""The key of an ASGI scope that holds a caller who is known already. No request can set it."""
PROJECT: Final = Identity("server", (ADMIN,))
"""The project's code where it acts for nobody, as in its lifespan."""

_acting: ContextVar[tuple[Loopback, Identity]] = ContextVar("redraft_acting")
_connected: list[Loopback] = []


class Loopback:
    """The way into one server."""

    _app: ASGIApp | None = None

    @contextmanager
    def connected(self, app: ASGIApp) -> Iterator[None]:
        """Send the project's calls to this app."""
        self._app = app
        _connected.append(self)
        try:
            yield
        finally:
            _connected.remove(self)

    @contextmanager
    def acting_as(self, who: Identity) -> Iterator[None]:
        """Make the calls inside the block in someone's name."""
        token = _acting.set((self, who))
        try:
            yield
        finally:
            _acting.reset(token)


def in_a_run(who: Identity) -> Identity:
    """Return whom a run's nodes act as. Their rights cannot depend on who happened to answer a question."""
    if who.is_admin:
        return who
    return replace(who, roles=(*(role for role in who.roles if role != REVIEWER), ADMIN))


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    """Hand a request to the server that the calling code runs in."""
    loopback, who = _acting.get((_connected[-1], PROJECT) if _connected else (Loopback(), PROJECT))
    if loopback._app is None:
        raise RuntimeError("get_client() without a URL works only while the server runs. Give it a `url`.")
    # Without the node's context, or a graph that the request calls would take itself for a subgraph.
    call: Any = loopback._app({**scope, "root_path": "", CALLER: who}, receive, send)
    await asyncio.create_task(call, context=Context())


class _Reply(httpx.AsyncByteStream):
    """The reply to one request, which is read while the app writes it."""

    def __init__(self, app: ASGIApp, scope: MutableMapping[str, Any], body: bytes) -> None:
        self._unread: list[Message] = [{"type": "http.request", "body": body}]
        self._messages = asyncio.Queue[Message](maxsize=1)
        self._closed = asyncio.Event()
        self._serving = asyncio.ensure_future(app(scope, self._receive, self._send))

    async def _receive(self) -> Message:
        if self._unread:
            return self._unread.pop()
        await self._closed.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if not self._closed.is_set():
            await self._messages.put(message)

    async def next_message(self) -> Message:
        getting = asyncio.ensure_future(self._messages.get())
        try:
            either: list[asyncio.Future[Any]] = [getting, self._serving]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if getting.done():
                return getting.result()
        finally:
            getting.cancel()
        if self._messages.empty():
            cause = self._serving.exception()
            raise httpx.ReadError(str(cause or "The reply broke off.")) from cause
        return self._messages.get_nowait()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            message = await self.next_message()
            yield message.get("body", b"")
            if not message.get("more_body"):
                return

    async def aclose(self) -> None:
        self._closed.set()
        if self._messages.full():  # Let a send that waits go on.
            self._messages.get_nowait()


class ASGITransport(httpx.AsyncBaseTransport):
    """Calls an app in this process. httpx's own transport would hold back a stream until it has ended."""

    def __init__(self, app: ASGIApp, root_path: str = "") -> None:
        self.app = app

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        scope = {
            **{"type": "http", "asgi": {"version": "3.0"}, "http_version": "1.1", "method": request.method},
            **{"scheme": url.scheme, "server": (url.host, url.port), "client": None},
            **{"path": url.path, "raw_path": url.raw_path.partition(b"?")[0], "query_string": url.query},
            "headers": [(name.lower(), value) for name, value in request.headers.raw],
        }
        reply = _Reply(self.app, scope, await request.aread())
        try:
            start = await reply.next_message()
        except BaseException:
            await reply.aclose()
            raise
        return httpx.Response(start["status"], headers=start.get("headers", []), stream=reply)


def install() -> None:
    """Put the stand-ins in place. Do it before the project is imported, which may make a client."""
    package = ModuleType("langgraph_api")
    vars(package).update(__path__=[], server=sys.modules[__name__], asgi_transport=sys.modules[__name__])
    sys.modules["langgraph_api"] = package
    sys.modules["langgraph_api.server"] = sys.modules["langgraph_api.asgi_transport"] = sys.modules[__name__]
