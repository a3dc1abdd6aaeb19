"""The inbox's addresses, and what every request to them goes through."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from pathlib import PurePath

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from redraft.server.http.access import Gate
from redraft.server.http.replies import as_json
from redraft.server.inbox import actions, correcting, listing, live, starting, tracing, views
from redraft.server.inbox.drafts import Stale
from redraft.server.inbox.entries import Invalid
from redraft.server.inbox.request import PageRequest, assets, assets_version
from redraft.server.inbox.session import BrowserSession
from redraft.server.refusals import Refusal, refusal_of
from redraft.server.telemetry import log

View = Callable[[PageRequest], Awaitable[Response]]
Handler = Callable[[Request], Awaitable[Response]]
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_THREAD = "/inbox/{thread_id}"


class _SignIn(BaseModel):
    token: str
    next: str = ""


def pages(gate: Gate) -> list[tuple[str, str, Handler]]:
    """Return each method, path and handler. Pages that are about no thread live under `/inbox/-/`."""
    lists = listing.Listing()
    gate.service.queue.describe = listing.describe
    for_anyone: list[tuple[str, str, View]] = [
        ("GET", "/", _to_inbox),
        ("GET", "/inbox/-/static/{version}/{name}", _asset),
        ("GET", "/inbox/-/sign-in", _sign_in_form),
        ("POST", "/inbox/-/sign-in", _sign_in),
        ("POST", "/inbox/-/sign-out", _sign_out),
    ]
    for_reviewers: list[tuple[str, str, View]] = [
        ("GET", "/inbox", lists.page),
        ("GET", "/inbox/-/list/pulse", lists.pulse),
        ("GET", "/inbox/-/next", listing.next_thread),
        ("GET", "/inbox/-/new", starting.form),
        ("POST", "/inbox/-/new", starting.start),
        ("GET", _THREAD, views.review),
        ("GET", f"{_THREAD}/steps", tracing.timeline),
        ("GET", f"{_THREAD}/origin", tracing.origin),
        ("GET", f"{_THREAD}/steps/{{step_id}}", views.step),
        ("GET", f"{_THREAD}/history", views.history),
        ("GET", f"{_THREAD}/compare", views.compare),
        ("GET", f"{_THREAD}/pulse", live.pulse),
        ("GET", f"{_THREAD}/tokens", live.tokens),
        ("POST", f"{_THREAD}/take", listing.take),
        ("POST", f"{_THREAD}/release", listing.release),
        ("POST", f"{_THREAD}/diff", actions.diff),
        ("POST", f"{_THREAD}/news", actions.news),
        ("POST", f"{_THREAD}/save", actions.save),
        ("POST", f"{_THREAD}/continue", actions.proceed),
        ("POST", f"{_THREAD}/ask-again", actions.ask_again),
        ("POST", f"{_THREAD}/reject", actions.reject),
        ("POST", f"{_THREAD}/preview", correcting.preview),
        ("POST", f"{_THREAD}/correct", correcting.correct),
    ]
    return [
        (method, path, _handler(gate, path, view, is_public=group is for_anyone))
        for group in (for_anyone, for_reviewers)
        for method, path, view in group
    ]


def _handler(gate: Gate, path: str, view: View, *, is_public: bool) -> Handler:
    async def handle(http: Request) -> Response:
        request = PageRequest(gate.service, http, BrowserSession(gate, http))
        try:
            if not is_public:
                http.state.caller = request.caller = await request.session.identify()
                request.session.check_person(request.caller)
            if http.method == "POST":
                request.session.check_sender()
            response = await view(request)
        except Exception as error:
            refusal = refusal_of(error) or Refusal(500, "The server failed. Its log has the cause.")
            if refusal.status >= 500:
                log("request failed", logging.ERROR, error, method=http.method, route=path)
            response = await _refused(request, refusal, is_stranger=not is_public and request.caller is None)
        return request.session.finish(response)

    return handle


async def _refused(request: PageRequest, refusal: Refusal, *, is_stranger: bool) -> Response:
    http, message = request.http, refusal.message.encode(errors="backslashreplace").decode()
    must_sign_in = is_stranger and refusal.status in (401, 403)
    if http.method == "POST" or http.url.path.endswith(("/pulse", "/tokens")):
        reply: dict[str, object] = {"message": message}
        if isinstance(refusal, Invalid):
            reply["at"] = refusal.at
        elif isinstance(refusal, Stale):
            reply["stale"] = refusal.html
        elif must_sign_in:
            cause = "Your token is no longer accepted" if request.session.token else "You are signed out"
            reply["message"] = f"{cause}. Sign in from another tab, then try again here."
        return as_json(reply, refusal.status)
    if not must_sign_in:
        return await request.respond("problem", refusal.status, status=refusal.status, message=message)
    here = http.scope["raw_path"].decode("latin-1") + (f"?{http.url.query}" if http.url.query else "")
    response = RedirectResponse(
        request.url("-", "sign-in", next=here, refused=int(bool(request.session.token))), 303
    )
    request.session.remember(response, "token", "")
    return response


async def _to_inbox(request: PageRequest) -> Response:
    return RedirectResponse(request.url(), 303)


async def _asset(request: PageRequest) -> Response:
    name = request.http.path_params["name"]
    if name not in assets():
        raise Refusal(404, "There is no such file.")
    is_current = request.http.path_params["version"] == assets_version()
    caching = "max-age=31536000, immutable" if is_current else "no-cache"
    return Response(assets()[name], 200, {"Cache-Control": caching}, _MEDIA_TYPES[PurePath(name).suffix])


async def _sign_in_form(request: PageRequest) -> Response:
    return await request.respond("sign_in", next=request.query("next"), refused=request.query("refused"))


async def _sign_in(request: PageRequest) -> Response:
    body, session = await request.body(_SignIn), request.session
    session.token = body.token.strip().strip("\"'")
    unknown = Refusal(401, "That token is unknown or was revoked. Check that you copied all of it.")
    try:
        who = await session.identify()
    except Refusal as refusal:
        raise unknown if refusal.status == 401 else refusal from None
    if who.user is None and await request.service.identify(session.token) is None:
        raise unknown  # A server on loopback lets in whoever sends no token of ours.
    is_ours = body.next.startswith((f"{request.url()}/", f"{request.url()}?"))
    response = as_json({"go": body.next if is_ours else request.url()})
    session.remember(response, "token", session.token)
    return response


async def _sign_out(request: PageRequest) -> Response:
    response = as_json({"go": request.url("-", "sign-in")})
    request.session.remember(response, "token", "")
    return response
