"""A call's result, with what a person has put in its place."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from redraft.calls.effects import returned
from redraft.calls.values import result_of
from redraft.channels.base import MISSING
from redraft.checkpoint.codec import encode, to_jsonable
from redraft.errors import InvalidEditError, UnstorableValueError
from redraft.review.calls import Call
from redraft.review.correction.messages import is_message
from redraft.types import Command


def replaced_result(call: Call, value: Any) -> Any:
    """Return what a call gives from now on. Text replaces a message's content, and a message the whole."""
    old = result_of(call.stored.row)
    if call.kind == "model":
        new = _for_model(call.result, value)
    elif call.kind == "tool" and call.tool_call_id is not None:
        new = _for_tool_call(old, value, call)
    else:
        new = _like(old, value)
    try:
        encode(new)
    except UnstorableValueError as error:
        raise InvalidEditError(f"The new result of {call.name} cannot be stored. {error}") from None
    return new


def shown_result(call: Call, result: Any) -> Any:
    """Return a new result in the form that `Call.result` has."""
    return returned(call.stored.row, encode(result))


def _for_model(old: Any, value: Any) -> Any:
    from langchain_core.messages import AIMessage

    is_structured = old is not None and old.additional_kwargs.get("parsed") is not None
    if is_structured and isinstance(value, Mapping) and "content" not in value:
        value = json.dumps(to_jsonable(value))
    if isinstance(value, str | list):
        new = (old or AIMessage("")).model_copy(update={"content": value})
    else:
        new = _message(AIMessage, value, "text, or an AIMessage")
        new = new if "id" in new.model_fields_set or old is None else new.model_copy(update={"id": old.id})
    if old is None or "parsed" not in old.additional_kwargs:
        return new
    return new.model_copy(update={"additional_kwargs": new.additional_kwargs | {"parsed": _parsed(old, new)}})


def _parsed(old: Any, new: Any) -> Any:
    """Some clients give a structured answer beside the text, and programs then read only that."""
    parsed = old.additional_kwargs["parsed"]
    if parsed is None or (new.content == old.content and "parsed" in new.additional_kwargs):
        return _like(parsed, new.additional_kwargs.get("parsed"))
    try:
        data = json.loads(new.text)
        return type(parsed).model_validate(data) if hasattr(parsed, "model_validate") else data
    except ValueError as error:
        raise InvalidEditError(
            f"The model gave a structured answer, and this one does not fit it: {error}"
        ) from None


def _message(kind: Any, value: Any, wanted: str) -> Any:
    if isinstance(value, kind):
        return value
    try:
        if not isinstance(value, Mapping):
            raise TypeError(f"it is of type {type(value).__name__}")
        given = {name: part for name, part in value.items() if name not in ("type", "role")}
        if unknown := given.keys() - kind.model_fields.keys():
            raise TypeError(f"a message has no {min(unknown)!r}")
        return kind(**{"content": "", **given})
    except (TypeError, ValueError) as error:
        raise InvalidEditError(f"The new result must be {wanted}, but {error}") from None


def _for_tool_call(old: Any, value: Any, call: Call) -> Any:
    from langchain_core.messages import ToolMessage
    from langchain_core.tools.base import _format_output

    if isinstance(value, ToolMessage | Command):
        return value
    answer = _format_output(value, None, call.tool_call_id, call.name, "success")
    if not isinstance(answer, ToolMessage):
        raise InvalidEditError(f"The new result of {call.name} must be a value, a ToolMessage or a Command")
    return _with_answer(old, answer) or answer


def _with_answer(old: Any, answer: Any) -> Any:
    """Return a tool's output with other content in the message that answers the call, if it has one."""
    if is_message(old) and old.type == "tool":
        return old.model_copy(update={"content": answer.content, "status": "success"})
    if isinstance(old, Command):
        return (update := _with_answer(old.update, answer)) and replace(old, update=update)
    parts = list(old.items() if type(old) is dict else enumerate(old) if type(old) is list else ())
    for place, part in reversed(parts):
        if (changed := _with_answer(part, answer)) is not None:
            copy = old.copy()
            copy[place] = changed
            return copy
    return None


def _like(old: Any, value: Any) -> Any:
    """Return JSON as the class of the value that it replaces, where it fits that."""
    if old is MISSING or old is None or type(value) is type(old) or type(old).__module__ == "builtins":
        return value
    from pydantic import PydanticUserError, TypeAdapter

    with suppress(ValueError, PydanticUserError):
        return TypeAdapter(type(old)).validate_python(value)
    return value
