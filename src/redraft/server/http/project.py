"""The project's own app, `http.app`, around the server's routes."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection
from typing import Any, Final

from starlette.applications import Starlette
from starlette.authentication import AuthCredentials
from starlette.requests import HTTPConnection, Request
from starlette.routing import BaseRoute, Match, Mount, Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from redraft.server.http.access import Gate
from redraft.server.http.reading import parse_json, read_body
from redraft.server.http.replies import refused
from redraft.server.http.streamed import keep_breaks
from redraft.server.identity import Identity, User
from redraft.server.loopback import CALLER
from redraft.server.refusals import refusal_of
from redraft.server.telemetry import log

_READING: Final = ("GET", "HEAD", "OPTIONS")


class ProjectApp:
    """Puts the server's routes inside an app's middleware, and the app's routes behind the server's gate.

    A route of the app replaces the server's of the same path, unless it takes every path below a prefix.
    """

    def __init__(self, app: Starlette, routes: list[Route], guarded: Collection[str], gate: Gate) -> None:
        self._app, self._routes, self._guarded, self._gate = app, routes, guarded, gate
        self._config, self._loopback = gate.config, gate.service.site.loopback
        self._own = Router(routes)
        app.router.middleware_stack = self._route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await keep_breaks(self._enter, scope, receive, send)

    async def _enter(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._config.is_auth_first and scope.get("method") != "OPTIONS":
            _, route, found = _best(self._routes, scope)
            if self._config.guards_app if route is None else route.path in self._guarded:
                scope["path_params"] = found.get("path_params", {})
                return await self._admit(self._app, scope, receive, send)
        await self._app(scope, receive, send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        theirs = self._app.router
        if scope["type"] == "lifespan":
            return await theirs.app(scope, receive, send)
        match, route, _ = _best(self._routes, scope)
        if route is not None and not self._is_replaced(route, match, scope):
            return await self._own(scope, receive, send)
        if not self._config.guards_app or getattr(route, "path", None) == "/ok":
            return await theirs.app(scope, receive, send)
        await self._admit(self._serve_theirs, scope, receive, send, _check_role)

    def _is_replaced(self, route: Any, match: Match, scope: Scope) -> bool:
        if route.path == "/openapi.json":  # The server's describes the app's routes too.
            return False
        theirs = self._app.routes
        if match is Match.FULL:
            theirs = [one for one in theirs if not _is_catch_all(one)]
        return _best(theirs, scope)[0] is Match.FULL

    async def _serve_theirs(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._loopback.acting_as(scope[CALLER]):
            await self._app.router.app(scope, receive, send)

    async def _admit(
        self,
        app: ASGIApp,
        scope: Scope,
        receive: Receive,
        send: Send,
        check: Callable[[Identity, Scope], None] = lambda who, scope: None,
    ) -> None:
        """Refuse the request, or hand it on with its caller, whom the app finds in `request.user`."""
        is_http = scope["type"] == "http"
        request: Any = Request(scope, receive) if is_http else HTTPConnection(scope)
        try:
            who = scope[CALLER] = await self._identify(request)
            check(who, scope)
        except Exception as error:
            if (refusal := refusal_of(error)) is None:
                raise
            log("request refused", logging.INFO, None, method=scope.get("method"), status=refusal.status)
            return await (refused(refusal) if is_http else WebSocketClose(1008))(scope, receive, send)
        scope["user"] = who.user or User({"identity": who.name, "permissions": list(who.roles)})
        scope["auth"] = AuthCredentials(who.roles)
        await app(scope, _replaying(request, receive), send)

    async def _identify(self, request: Any) -> Identity:
        body, limits = b"", self._config.limits
        is_json = isinstance(request, Request) and "json" in request.headers.get("content-type", "")
        if is_json and self._config.auth is not None and CALLER not in request.scope:
            body = await read_body(request, limits)
        return await self._gate.identify(request, lambda: parse_json(body, limits))


def _check_role(who: Identity, scope: Scope) -> None:
    """Nothing says what an app's route does, so a reviewer may call only those that read."""
    who.require_reviewer()
    if scope.get("method") not in _READING:
        who.require_admin("do more than read from the project's own routes")


def _is_catch_all(route: BaseRoute) -> bool:
    return isinstance(route, Mount) or ":path}" in (getattr(route, "path", None) or "")


def _best(routes: Collection[BaseRoute], scope: Scope) -> tuple[Match, Any, Scope]:
    """Return the route that a router would choose, how well it matches, and what it adds to the scope."""
    best: tuple[Match, Any, Scope] = Match.NONE, None, {}
    for route in routes:
        match, found = route.matches(scope)
        if match is Match.FULL:
            return match, route, found
        if match is Match.PARTIAL and best[1] is None:
            best = match, route, found
    return best


def _replaying(request: Any, receive: Receive) -> Receive:
    """Give the app the body again, if it was read to identify the caller."""
    unread = [{"type": "http.request", "body": request._body}] if hasattr(request, "_body") else []

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
