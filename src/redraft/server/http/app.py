"""The ASGI application."""

from __future__ import annotations

import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import cached_property, partial
from time import monotonic
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Mount, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from redraft.server.bodies import Id
from redraft.server.config import Config, load_config
from redraft.server.dispatching import dispatch_for
from redraft.server.http import openapi, unknown
from redraft.server.http.access import Gate
from redraft.server.http.project import ProjectApp
from redraft.server.http.reading import parse_json, read_body, read_query
from redraft.server.http.replies import as_json, refused
from redraft.server.http.routes import ENDPOINTS, ApiRequest, Endpoint
from redraft.server.inbox import pages
from redraft.server.refusals import Refusal, refusal_of, validated
from redraft.server.running.dispatch import Dispatch
from redraft.server.service import Service
from redraft.server.site import Site
from redraft.server.telemetry import log

Handler = Callable[[Request], Awaitable[Response]]
_EXPOSED = ["Content-Location", "Location", "X-Pagination-Next", "Retry-After", unknown.HEADER]


class App(Starlette):
    service: Service
    gate: Gate
    inner: ASGIApp
    """The routes, the project's among them, without the prefix and CORS."""

    @asynccontextmanager
    async def lifespan(self, _: object = None, *, is_worker: bool = False) -> AsyncIterator[Any]:
        """Starlette does not run the lifespan of a mounted app, so give this to the app around it."""
        own, state = self.service.site.config.app, dict[str, Any]()
        around = nullcontext if own is None else partial(own.router.lifespan_context, own)

        async def call(scope: Scope, receive: Receive, send: Send) -> None:
            await self.inner({**scope, "app": self, "state": state.copy()}, receive, send)

        with self.service.site.loopback.connected(call):
            async with self.service.running(around, is_worker=is_worker) as given:
                state.update(given or {})
                yield given


class _Route(Route):
    """A router tries each route in turn, and most can be told from a request by how their path ends."""

    @cached_property
    def _end(self) -> str:
        return self.path.rpartition("}")[2]

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return super().matches(scope) if scope["path"].endswith(self._end) else (Match.NONE, {})


def create_app(
    config: Config | str | os.PathLike[str] = "langgraph.json",
    db: str | os.PathLike[str] = "redraft.db",
    *,
    trust_loopback: bool = False,
    dispatch: Callable[[Site], Dispatch] = dispatch_for,
) -> App:
    """Serve a config's graphs. With `trust_loopback`, a local caller without a token is an admin."""
    config = config if isinstance(config, Config) else load_config(config)
    for warning in config.warnings:
        log(warning, logging.WARNING)
    site = Site(config, os.fspath(db))
    service = Service(site, dispatch(site))
    gate = Gate(service, trust_loopback=trust_loopback)
    routes = _routes(gate)
    inner: ASGIApp = ExceptionMiddleware(Router(routes), {HTTPException: _no_route})
    if config.app is not None:
        inner = ProjectApp(config.app, routes, {endpoint.path for endpoint in ENDPOINTS}, gate)
    is_nested = config.mount_prefix or config.app is not None
    app = App(
        routes=[Mount(config.mount_prefix, inner)] if is_nested else routes,
        middleware=[_cors(config)] if config.cors else [],
        exception_handlers={HTTPException: _no_route},
        lifespan=lambda app: app.lifespan(),
    )
    app.service, app.gate, app.inner = service, gate, inner
    return app


def _cors(config: Config) -> Middleware:
    options: dict[str, Any] = {"allow_methods": ["*"], "allow_headers": ["*"], **config.cors}
    options["expose_headers"] = [*_EXPOSED, *options.get("expose_headers", ())]
    return Middleware(CORSMiddleware, **options)


async def _no_route(request: Request, error: Any) -> Response:
    message = f"{error.detail}. The routes are listed in /openapi.json."
    return refused(Refusal(error.status_code, message, headers=error.headers))


def _routes(gate: Gate) -> list[Route]:
    site = gate.service.site
    endpoints = [endpoint for endpoint in ENDPOINTS if endpoint.group not in site.config.disabled]

    async def health(request: Request) -> Response:
        if site.is_draining:
            raise Refusal(503, "The server is stopping.")
        await site.db.read(lambda tx: tx.rows("SELECT version FROM redraft_server_format"))
        return as_json({"ok": True})

    async def describe(request: Request) -> Response:
        own: Any = getattr(site.config.app, "openapi", dict)()  # FastAPI has this.
        return as_json(openapi.document(endpoints, request.scope.get("root_path", ""), own))

    routes = [observed(site, "GET", "/ok", health)]
    if "meta" not in site.config.disabled:
        routes.append(observed(site, "GET", "/openapi.json", describe))
    if site.config.disabled.isdisjoint(("inbox", "threads", "runs")):
        routes += [observed(site, *page) for page in pages(gate)]
    return [*routes, *(observed(site, e.method, e.path, _handler(gate, e)) for e in endpoints)]


def _handler(gate: Gate, endpoint: Endpoint) -> Handler:
    limits = gate.service.site.limits

    async def handle(request: Request) -> Response:
        body = b""
        if gate.config.auth is not None:  # Its handler may ask for the body. Otherwise strangers' go unread.
            body = await read_body(request, limits)
        request.state.caller = who = await gate.identify(request, lambda: parse_json(body, limits))
        own = (name for name in request.path_params if f"{{{name}}}" in endpoint.path)
        ids = {name: validated(Id, request.path_params[name], name) for name in own}
        given = sent = None
        if endpoint.body is not None:
            sent = parse_json(await read_body(request, limits), limits)
            given = validated(endpoint.body, sent, "body")
        elif endpoint.query is not None:
            given = validated(endpoint.query, read_query(request), "query")
        response = await endpoint.respond(ApiRequest(gate.service, request, who, ids, given))
        if names := unknown.ignored(endpoint, sent, request.query_params):
            response.headers[unknown.HEADER] = names
        return response

    return handle


def observed(site: Site, method: str, path: str, handler: Handler) -> Route:
    """Return a route whose errors become replies, and whose requests are logged and measured."""

    async def endpoint(request: Request) -> Response:
        began = monotonic()
        try:
            response = await handler(request)
        except Exception as error:
            refusal = refusal_of(error) or Refusal(500, "The server failed. Its log has the cause.")
            if refusal.status >= 500 and (refusal is not error or error.__cause__):
                log("request failed", logging.ERROR, error, method=method, route=path)
            response = refused(refusal)
        seconds, caller = monotonic() - began, getattr(request.state, "caller", None)
        response.headers["X-Content-Type-Options"] = "nosniff"
        site.metrics.requests.labels(method, path, response.status_code).observe(seconds)
        facts = {
            "method": method,
            "route": path,
            "status": response.status_code,
            "ms": round(seconds * 1000, 1),
        }
        log(
            "request",
            logging.DEBUG if path.endswith(("/ok", "/pulse")) else logging.INFO,
            None,
            **facts,
            ids=request.path_params,
            caller=caller and caller.name,
        )
        return response

    return _Route(path, endpoint, methods=[method])
