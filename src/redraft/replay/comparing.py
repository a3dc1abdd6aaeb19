"""Whether two values say the same, and how to show where they do not."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from difflib import unified_diff
from itertools import zip_longest
from typing import Any, Final

from redraft.calls.hiding import HIDDEN
from redraft.checkpoint.codec import Opaque, to_jsonable
from redraft.review.correction.messages import is_message
from redraft.types import Send

MASK: Final = "<ignored>"
_MOST_LINES: Final = 40
_WIDTH: Final = 160
_PLAIN_TEXT: Final = re.compile(r"[^\W\d].*\S|[^\W\d]")


class Comparer:
    """Compares values as a model or a person would read them, once some patterns are masked in both.

    What is new in every run does not count: the ids of messages and tool calls, usage and response metadata.
    """

    def __init__(self, ignore: Iterable[str | re.Pattern[str]] = ()) -> None:
        given = [ignore] if isinstance(ignore, str | re.Pattern) else ignore
        self._patterns = [re.compile(pattern) for pattern in given]

    def same(self, expected: Any, got: Any, known: Container[str] = ()) -> bool:
        """Say whether two values are the same. The id of a message counts if it is `known` in the state."""
        return are_alike(self.view(expected, known), self.view(got, known))

    def view(self, value: Any, known: Container[str] = ()) -> Any:
        """Return what counts of a value, as plain data."""
        kind = type(value)
        if kind is str:
            return self._masked(value)
        if value is None or kind is bool:
            return value
        if kind is int or kind is float:
            shown = to_jsonable(value)
            return masked if self._patterns and (masked := self._masked(str(shown))) != str(shown) else shown
        if kind is list or kind is tuple:
            return [self.view(item, known) for item in value]
        if (parts := _parts(value, known)) is not None:
            return {self._masked(str(name)): self.view(item, known) for name, item in parts.items()}
        return HIDDEN if hasattr(kind, "get_secret_value") else self.view(to_jsonable(value), known)

    def _masked(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(lambda match: match[0] and MASK, text)
        return text

    def diff(self, expected: Any, got: Any, known: Container[str] = ()) -> str:
        """Return the lines in which two values differ, with a few around them."""
        old, new = (list(_lines(self.view(value, known))) for value in (expected, got))
        lines = list(unified_diff(old, new, lineterm="", n=2))[3:]
        start = _first_change(lines)
        shown = ["  ..." if line.startswith("@@") else f"{line[0]} {_cut(line[1:], start)}" for line in lines]
        more = [f"  ... and {len(shown) - _MOST_LINES} more lines"] if len(shown) > _MOST_LINES else []
        return "\n".join([*shown[:_MOST_LINES], *more])


def are_alike(expected: Any, got: Any) -> bool:
    """Compare two views. A credential that an export has hidden stands for any text."""
    if type(expected) is not type(got):
        return False
    if type(expected) is list:
        return len(expected) == len(got) and all(map(are_alike, expected, got))
    if type(expected) is dict:
        return expected.keys() == got.keys() and all(are_alike(expected[key], got[key]) for key in got)
    if type(expected) is str and expected != got and HIDDEN in expected:
        return bool(re.fullmatch(r"\S+".join(map(re.escape, expected.split(HIDDEN))), got))
    return bool(expected == got)


def _parts(value: Any, known: Container[str]) -> Mapping[Any, Any] | None:
    """Return the members of a value that has names for them."""
    if isinstance(value, Mapping):
        is_call = {"name", "args", "id"} <= value.keys()
        return {"name": value["name"], "args": value["args"]} if is_call else value
    if is_message(value):
        return _said(value, known)
    if isinstance(value, Send):
        return {"node": value.node, "arg": value.arg}
    if isinstance(value, Opaque):
        return value.fields
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if hasattr(type(value), "__pydantic_fields__"):
        return {**vars(value), **(value.__pydantic_extra__ or {})}
    return None


def _said(message: Any, known: Container[str]) -> dict[str, Any]:
    fields = vars(message)
    calls = [*fields.get("tool_calls", ()), *fields.get("invalid_tool_calls", ())]
    more = {name: item for name, item in message.additional_kwargs.items() if item is not None}
    content = message.content
    if calls:
        more.pop("tool_calls", None)
        ids = {call.get("id") for call in calls} - {None}
        content, more = _without(content, ids), _without(more, ids)
    said = {
        "id": message.id if message.id in known else None,
        "name": message.name,
        "tool_calls": calls,
        "status": fields.get("status") == "error" and "error",
        "more": more,
    }
    role = fields.get("role") or message.type.lower().removesuffix("messagechunk")
    return {role: content} | {name: item for name, item in said.items() if item}


def _without(value: Any, ids: set[str]) -> Any:
    if type(value) is list:
        return [_without(item, ids) for item in value]
    if type(value) is dict:
        return {"" if name in ids else name: _without(item, ids) for name, item in value.items()}
    return "" if type(value) is str and value in ids else value


def _lines(view: Any) -> Iterator[str]:
    """Yield a view as indented lines, in which a text keeps its own."""
    if type(view) is dict and view:
        for name, item in view.items():
            first, *rest = _lines(item)
            is_inline = not rest and not (type(item) in (dict, list) and item)
            yield f"{name}: {first}" if is_inline else f"{name}:"
            yield from () if is_inline else (f"  {line}" for line in (first, *rest))
    elif type(view) is list and view:
        for item in view:
            yield from (f"{'  ' if at else '* '}{line}" for at, line in enumerate(_lines(item)))
    elif type(view) is str and "\n" in view:
        yield from (line if line == line.rstrip() else json.dumps(line) for line in view.split("\n"))
    else:
        is_plain = type(view) is str and _PLAIN_TEXT.fullmatch(view) and view not in ("true", "false", "null")
        yield view if is_plain else json.dumps(view, ensure_ascii=False)


def _first_change(lines: list[str]) -> int:
    """Return the column at which the first changed line begins to differ."""
    old, new = (next((line[1:] for line in lines if line.startswith(sign)), "") for sign in "-+")
    return next((at for at, pair in enumerate(zip_longest(old, new)) if pair[0] != pair[1]), 0)


def _cut(line: str, column: int) -> str:
    if len(line) <= _WIDTH:
        return line
    start = max(0, min(column - _WIDTH // 3, len(line) - _WIDTH))
    end = start + _WIDTH
    return f"{'...' if start else ''}{line[start:end]}{'...' if end < len(line) else ''}"
