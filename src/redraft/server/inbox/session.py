"""Signing in, and keeping other sites from acting as the person who did."""

from __future__ import annotations

import secrets
from urllib.parse import quote, unquote, urlsplit

from starlette.requests import Request
from starlette.responses import Response

from redraft.server.http.access import Gate
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_LONGEST_TOKEN = 3500
"""Browsers drop a cookie of more than 4 KB."""


def home_of(request: Request) -> str:
    """Return the path of the inbox, under any prefix that the server is mounted at."""
    return f"{quote(request.scope.get('root_path', ''))}/inbox"


class BrowserSession:
    """A browser's cookies. They hold the token itself, so any replica can check it, and revoking it works."""

    def __init__(self, gate: Gate, request: Request) -> None:
        self.gate, self.request = gate, request
        self.token = unquote(request.cookies.get(self._name("token"), ""))
        self._known_csrf = request.cookies.get(self._name("csrf"))
        self.csrf = self._known_csrf or secrets.token_urlsafe(24)

    def _name(self, cookie: str) -> str:
        """Browsers share cookies between ports, and two servers must not sign each other's users out."""
        port = self.request.headers.get("host", "").rpartition(":")[2]
        return f"redraft_{cookie}_{port}" if port.isascii() and port.isdecimal() else f"redraft_{cookie}"

    async def identify(self) -> Identity:
        """Return the reviewer who is signed in, or refuse."""
        request = self.request
        if self.token:
            if len(self.token) > _LONGEST_TOKEN or not (self.token.isascii() and self.token.isprintable()):
                raise Refusal(401, "The token is unknown or was revoked.")
            offered = {b"authorization": f"Bearer {self.token}".encode(), b"x-api-key": self.token.encode()}
            others = [pair for pair in request.scope["headers"] if pair[0] not in offered]
            request = Request({**request.scope, "headers": [*others, *offered.items()]})
        who = await self.gate.identify(request)
        who.require_reviewer()
        return who

    def check_sender(self) -> None:
        """Refuse a change that does not come from one of our own pages."""
        headers = self.request.headers
        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        is_own = (
            site == "same-origin" if site else not origin or urlsplit(origin).netloc == headers.get("host")
        )
        if not is_own or not secrets.compare_digest(headers.get("x-csrf", "").encode(), self.csrf.encode()):
            message = "This page is out of date, or cookies are off. Copy what you typed, and reload it."
            raise Refusal(403, message)

    def check_person(self, who: Identity) -> None:
        """Refuse a request from a page that shows another name. All of a browser's tabs share one sign-in."""
        shown = unquote(self.request.headers.get("x-person", ""))
        if shown and shown != who.name:
            raise Refusal(
                409,
                f"This page was opened as {shown}, but this browser is now signed in as {who.name}. Nothing "
                f"was changed. Sign in as {shown} in another tab, or reload the page to go on as {who.name}.",
            )

    def remember(self, response: Response, cookie: str, value: str) -> None:
        """Set a cookie or, with an empty value, delete it."""
        response.set_cookie(
            self._name(cookie),
            quote(value),
            max_age=None if value else 0,
            path=home_of(self.request),
            secure="https" in (self.request.url.scheme, self.request.headers.get("x-forwarded-proto")),
            httponly=True,
            samesite="lax",
        )

    def finish(self, response: Response) -> Response:
        """Add the security headers, and the CSRF cookie if the browser has none."""
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        if not self._known_csrf and response.media_type == "text/html":
            self.remember(response, "csrf", self.csrf)
        return response
