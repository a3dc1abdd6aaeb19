"""`--replace OLD NEW`: finding text and numbers inside a value, and leaving the value's types as they are."""

from __future__ import annotations

import copy
import dataclasses
import re
from collections import deque
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, RootModel, ValidationError

from redraft.review.blocks import is_block, without_marks
from redraft.review.thread import is_message_model

_NUMBER = re.compile(r"-?\d{1,100}(\.\d{1,100})?([eE][-+]?\d{1,2})?", re.ASCII)


def replaced(value: Any, old: str, new: str) -> Any:
    """Return a changed copy, or the value itself if it has no `old`. Raise `ValueError` if `new` is unfit."""
    if type(value) is str:
        return value.replace(old, new) if old in value else value
    if type(value) in (int, float, Decimal):
        return _number(value, old, new)
    if isinstance(value, list | tuple | set | frozenset | deque):
        items = [replaced(item, old, new) for item in value]
        return value if all(a is b for a, b in zip(items, value, strict=True)) else _refilled(value, items)
    if isinstance(value, dict):
        return _with_items(value, _changes(without_marks(value) if is_block(value) else value, old, new))
    if isinstance(value, BaseModel):
        return _model(value, old, new)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        changes = _changes(parts, old, new)
        value = copy.copy(value) if changes else value
        for name, part in changes.items():
            object.__setattr__(value, name, part)  # It may be frozen.
    return value


def _changes(parts: dict[Any, Any], old: str, new: str) -> dict[Any, Any]:
    return {key: after for key, part in parts.items() if (after := replaced(part, old, new)) is not part}


def _with_items(value: dict[Any, Any], changes: dict[Any, Any]) -> dict[Any, Any]:
    if changes:
        value = copy.copy(value)
        for key, part in changes.items():
            value[key] = part
    return value


def _refilled(value: Any, items: list[Any]) -> Any:
    if isinstance(value, deque):
        return deque(items, value.maxlen)
    return getattr(value, "_make", type(value))(items)


def _number(value: Any, old: str, new: str) -> Any:
    if not _NUMBER.fullmatch(old) or Decimal(str(value)) != Decimal(old):
        return value
    if not _NUMBER.fullmatch(new):
        raise ValueError(f"{old} is a number there, and {new!r} is not")
    if type(value) is int:
        return int(new) if new.lstrip("-").isdecimal() else float(new)
    return type(value)(new)


def _model(value: BaseModel, old: str, new: str) -> BaseModel:
    parts = dict(value)
    if is_message_model(parts):
        changes = {}
        for name in parts.keys() & {"content", "tool_calls"}:
            if (after := _in_message(parts[name], old, new)) != parts[name]:
                changes[name] = after
    else:
        changes = _changes(parts, old, new)
    if not changes:
        return value
    result = value.model_copy(update=changes)
    # A model whose validators cannot take their own output says nothing about the new value.
    if (problem := _problem(result)) and not _problem(value):
        raise ValueError(f"{type(value).__name__} refuses it: {problem}")
    return result


def _in_message(part: Any, old: str, new: str) -> Any:
    if isinstance(part, list):
        return [_in_message(block, old, new) for block in part]
    if isinstance(part, dict):
        return _with_items(part, _changes(without_marks(part), old, new))
    return replaced(part, old, new)


def _problem(model: BaseModel) -> str:
    try:
        given = model.root if isinstance(model, RootModel) else dict(model)
        type(model).model_validate(copy.deepcopy(given), by_name=True)
    except ValidationError as error:
        return "; ".join(": ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())
    except Exception as error:  # A validator may raise anything.
        return repr(error)
    return ""
