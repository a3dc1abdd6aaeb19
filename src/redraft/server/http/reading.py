"""Reading what a request carries, within the limits."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request

from redraft.server.config import Limits
from redraft.server.refusals import Refusal


async def read_body(request: Request, limits: Limits) -> bytes:
    too_large = Refusal(413, f"A request body may have at most {limits.body_bytes} bytes.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > limits.body_bytes:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limits.body_bytes:
                raise too_large
    except ClientDisconnect:
        raise Refusal(400, "The connection closed before the body ended.") from None
    request._body = bytes(body)  # An Auth handler may read it again.
    return request._body


def parse_json(body: bytes, limits: Limits) -> Any:
    too_deep = Refusal(422, f"JSON may be nested at most {limits.nesting} deep.")
    try:
        value = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf").strip() or b"{}")
    except RecursionError:
        raise too_deep from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal(400, f"The body is not JSON in UTF-8: {error}") from None
    level = [value]
    for _ in range(limits.nesting):
        level = [
            child
            for item in level
            if isinstance(item, dict | list)
            for child in (item.values() if isinstance(item, dict) else item)
            if isinstance(child, dict | list)
        ]
        if not level:
            return value
    raise too_deep


def read_query(request: Request) -> dict[str, Any]:
    """Clients send a list by repeating its key, or as JSON."""
    query: dict[str, Any] = {}
    for name in request.query_params:
        given = [
            value for value in request.query_params.getlist(name) if value or name in ("key", "namespace")
        ]
        query[name] = given[0] if len(given) == 1 else given or None
        if name in ("select", "stream_mode") and len(given) == 1 and given[0].startswith("["):
            with suppress(ValueError, RecursionError):
                query[name] = json.loads(given[0])
    return query
