"""Calling the handlers of a `langgraph_sdk.Auth`."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError
from starlette.exceptions import HTTPException

from redraft.checkpoint.codec import to_jsonable
from redraft.server.bodies import Json, Model
from redraft.server.identity import Identity, User
from redraft.server.refusals import Refusal

M = TypeVar("M", bound=Model)
Scope = Mapping[str, Any]
"""A filter on metadata. The caller sees only what matches it."""
_USER_FIELDS = ("identity", "permissions", "display_name", "is_authenticated")


async def authenticate(auth: Any, offered: Mapping[str, Callable[[], Any]]) -> Identity:
    """Ask the handler who is calling. `offered` makes each argument that it may ask for by name."""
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


async def authorize(
    auth: Any, who: Identity, resource: str, action: str, request: M, facts: Json
) -> tuple[M, Scope]:
    """Ask the most specific handler. Return the request as it left it, and its filter.

    The caller must go on with the returned request alone. `facts` are further keys of the handler's `value`,
    which inform it and are no part of the request.
    """
    handler = _handler_for(auth, resource, action) if who.user is not None else None
    if handler is None:
        return request, {}
    context = auth.types.AuthContext(
        permissions=list(who.roles), user=who.user, resource=resource, action=action
    )
    value = _value_of(request) | facts
    verdict = await _call(auth, handler, 403, {"ctx": context, "value": value})
    if verdict is None or verdict is True:
        verdict = {}
    if not isinstance(verdict, Mapping):
        raise Refusal(403, f"{who.name!r} is not allowed the action {action!r} on {resource}.")
    try:
        return _read_back(request, value), to_jsonable(verdict)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        where = ".".join(map(str, problem["loc"])) or "value"
        message = f"The Auth handler of {resource}.{action} left an invalid {where}: {problem['msg']}."
        raise Refusal(500, message) from None


def _handler_for(auth: Any, resource: str, action: str) -> Any:
    if auth is None:
        return None
    for key in ((resource, action), (resource, "*"), ("*", action), ("*", "*")):
        if auth._handlers.get(key):
            return auth._handlers[key][-1]
    return auth._global_handlers[-1] if auth._global_handlers else None


def _value_of(request: Model) -> Json:
    """Lay a request out as the SDK's types describe a handler's `value`."""
    whole = request.auth_value()
    if request.rest_key is None:
        return whole
    return {**{name: whole[name] for name in request.top_keys}, request.rest_key: request.auth_value()}


def _read_back(request: M, value: Json) -> M:
    """Apply to a request what a handler changed, added or removed in its `value`."""
    given, before, after = request.model_dump(exclude_unset=True), _value_of(request), dict(value)
    if request.rest_key is not None:
        _carry_over(before.pop(request.rest_key), after.pop(request.rest_key, None) or {}, given)
    _carry_over(before, after, given)
    return request.model_validate(given)


def _carry_over(before: Json, after: Json, target: Json) -> None:
    for name in before.keys() - after.keys():
        target.pop(name, None)
    for name, new in after.items():
        if name not in before or new != before[name]:
            target[name] = to_jsonable(new)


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
    """Say whether metadata passes a handler's filter. An operator that is not known matches nothing."""
    return all(key in metadata and _meets(metadata[key], rule) for key, rule in scope.items())


def _meets(value: Any, rule: Any) -> bool:
    if isinstance(rule, dict) and rule.keys() == {"$contains"}:
        wanted = rule["$contains"] if isinstance(rule["$contains"], list) else [rule["$contains"]]
        return isinstance(value, list) and all(item in value for item in wanted)
    if isinstance(rule, dict) and any(key.startswith("$") for key in rule):
        return rule.keys() == {"$eq"} and bool(value == rule["$eq"])
    return bool(value == rule)
