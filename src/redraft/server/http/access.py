"""Working out who sent a request."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from ipaddress import ip_address
from typing import Any

from starlette.requests import HTTPConnection

from redraft.server import handlers
from redraft.server.identity import LOCAL, Identity
from redraft.server.loopback import CALLER
from redraft.server.refusals import Refusal
from redraft.server.service import Service
from redraft.server.storage.tokens import PREFIX

_CHALLENGE = {"WWW-Authenticate": "Bearer"}


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Gate:
    def __init__(self, service: Service, *, trust_loopback: bool) -> None:
        self.service, self.config = service, service.site.config
        self.trusts_loopback = trust_loopback and self.config.auth is None

    async def identify(self, request: HTTPConnection, body: Callable[[], Any] = dict) -> Identity:
        """Any other key is passed over: the SDK sends whatever LangSmith key it finds in the environment."""
        known: Identity | None = request.scope.get(CALLER)
        if known is not None:
            return known
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        offered = (bearer.strip() if scheme.lower() == "bearer" else "", request.headers.get("x-api-key", ""))
        if token := next((key for key in offered if key.startswith(PREFIX)), None):
            if (who := await self.service.identify(token)) is None:
                raise Refusal(401, "The token is unknown or was revoked.", headers=_CHALLENGE)
            return who
        if self.config.auth is not None:
            return await handlers.authenticate(self.config.auth, _arguments(request, body))
        if not self.trusts_loopback:
            raise Refusal(401, _why_no_token(scheme, offered), headers=_CHALLENGE)
        self._check_local(request)
        return LOCAL

    def _check_local(self, request: HTTPConnection) -> None:
        """A page can make a browser call loopback, but cannot forge these headers."""
        headers, host = request.headers, request.headers.get("host", "")
        is_proxied = "forwarded" in headers or "x-forwarded-for" in headers
        is_near = request.client is not None and is_loopback(request.client.host)
        if is_proxied or not is_near or not is_loopback(re.sub(r":[0-9]+$", "", host)):
            raise Refusal(403, "Without a token, this server answers only direct calls to localhost.")
        origin = headers.get("origin")
        if origin is None:
            is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
            is_allowed = not is_foreign or headers.get("sec-fetch-dest") == "document"
        else:
            listed = set(self.config.cors.get("allow_origins", ())) - {"*", "null"}
            is_allowed = origin == f"{request.url.scheme.replace('ws', 'http')}://{host}" or origin in listed
        if not is_allowed:
            raise Refusal(
                403, "A page of another origin needs a token, or its exact origin in http.cors.allow_origins."
            )


def _why_no_token(scheme: str, offered: tuple[str, ...]) -> str:
    """Never quote what was sent, which may be a key to something else."""
    if any(offered):
        return (
            f"The key that was sent is not a token of this server: those begin with {PREFIX}. "
            "Check that you copied all of it, or make one with `redraft token create`."
        )
    if scheme and scheme.lower() != "bearer":
        return "The Authorization header was not understood. Write it as `Bearer TOKEN`."
    return (
        "No token was sent. Send one from `redraft token create`, as x-api-key or as a Bearer authorization."
    )


def _arguments(request: HTTPConnection, body: Callable[[], Any]) -> dict[str, Callable[[], Any]]:
    return {
        "request": lambda: request,
        "scope": lambda: request.scope,
        "body": body,
        "path": lambda: request.url.path,
        "method": lambda: request.scope.get("method", "GET"),
        "path_params": lambda: dict(request.path_params),
        "query_params": lambda: dict(request.query_params),
        "headers": lambda: dict(request.headers.raw),
        "authorization": lambda: request.headers.get("authorization"),
    }
