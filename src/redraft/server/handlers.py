"""Calling the handlers of a `langgraph_sdk.Auth`."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from starlette.exceptions import HTTPException

from redraft.checkpoint.codec import to_jsonable
from redraft.server.identity import Identity, User
from redraft.server.refusals import Refusal

Scope = Mapping[str, Any]
"""A filter on metadata. The caller sees only what matches it."""
_USER_FIELDS = ("identity", "permissions", "display_name", "is_authenticated")


async def authenticate(auth: Any, offered: Mapping[str, Callable[[], Any]]) -> Identity:
    """`offered` makes each argument that the handler may ask for by name."""
    handler = auth._authenticate_handler
    wanted = inspect.signature(handler).parameters
    found = await _call(
        auth, handler, 401, {name: make() for name, make in offered.items() if name in wanted}
    )
    if isinstance(found, str):
        found = {"identity": found}
    elif not isinstance(found, Mapping):
        named = {name: getattr(found, name) for name in _USER_FIELDS if hasattr(found, name)}
        found = {**getattr(found, "__dict__", {}), **named}
    if not found.get("identity") or not found.get("is_authenticated", True):
        raise Refusal(401, "The credential was not accepted.")
    user = User(to_jsonable(dict(found)))
    roles = user.permissions or ()
    return Identity(str(user), (roles,) if isinstance(roles, str) else tuple(roles), user)


async def authorize(auth: Any, who: Identity, resource: str, action: str, value: dict[str, Any]) -> Scope:
    """Ask the most specific handler, which may change `value`."""
    if auth is None or who.user is None:
        return {}
    keys = ((resource, action), (resource, "*"), ("*", action), ("*", "*"))
    handlers = next(filter(None, map(auth._handlers.get, keys)), auth._global_handlers)
    if not handlers:
        return {}
    context = auth.types.AuthContext(
        permissions=list(who.roles), user=who.user, resource=resource, action=action
    )
    verdict = await _call(auth, handlers[-1], 403, {"ctx": context, "value": value})
    if verdict is None or verdict is True:
        return {}
    if not isinstance(verdict, Mapping):
        raise Refusal(403, f"{who.name!r} is not allowed the action {action!r} on {resource}.")
    scope: Scope = to_jsonable(verdict)
    return scope


async def _call(auth: Any, handler: Any, status: int, arguments: dict[str, Any]) -> Any:
    try:
        if inspect.iscoroutinefunction(handler):
            return await handler(**arguments)
        result = await asyncio.to_thread(handler, **arguments)
        return await result if inspect.isawaitable(result) else result
    except (auth.exceptions.HTTPException, HTTPException) as error:
        raise Refusal(error.status_code, str(error.detail), headers=error.headers) from None
    except AssertionError as error:
        raise Refusal(status, str(error) or "The request was not allowed.") from None


def in_scope(metadata: Mapping[str, Any], scope: Scope) -> bool:
    """An operator that is not known matches nothing."""
    return all(key in metadata and _meets(metadata[key], rule) for key, rule in scope.items())


def _meets(value: Any, rule: Any) -> bool:
    if isinstance(rule, dict) and rule.keys() == {"$contains"}:
        wanted = rule["$contains"] if isinstance(rule["$contains"], list) else [rule["$contains"]]
        return isinstance(value, list) and all(item in value for item in wanted)
    if isinstance(rule, dict) and any(key.startswith("$") for key in rule):
        return rule.keys() == {"$eq"} and bool(value == rule["$eq"])
    return bool(value == rule)
