"""Names, values and times as a person would say them."""

from __future__ import annotations

import json
import re
from ast import literal_eval
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.constants import END, ROOT, START
from redraft.review.thread import role_of, text_of
from redraft.server.inbox.problems import sentence

_NAMES = {START: "Start", END: "End", ROOT: "Value", "__goto__": "Next step"}
_SPEAKERS = {"human": "User", "ai": "Assistant", "AIMessageChunk": "Assistant"}
_PYDANTIC_NOTES = re.compile(r" \[type=\w+, input_value=.*\]|\n +For further information request \S+")
_PYDANTIC_HEAD = re.compile(r"\d+ validation errors? for .*\n")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_HOOK = re.compile(r"(.+?)(?:Middleware)?(?:\[.*\])?\.((?:before|after)_(?:model|agent))")
_COMMAND = {"graph", "update", "resume", "goto"}
_UNITS = ((86_400, "day"), (3600, "hour"), (60, "minute"))


def label(name: Any) -> str:
    """Turn a name in code into words, such as `gift_wrap` into “Gift wrap”. Other text is left as it is."""
    text = str(name)
    if name in _NAMES:
        return _NAMES[name]
    if hook := _HOOK.fullmatch(text):
        return f"{label(hook[1])}: {hook[2].replace('_', ' ')}"
    if text.isidentifier():
        pieces = [piece for part in text.split("_") for piece in _humps(part)]
        text = " ".join(filter(None, pieces)) or text
    return text[:1].upper() + text[1:]


def _humps(name: str) -> list[str]:
    """Split `HumanInTheLoop` and `PIIFilter`, but not `McDonald`, `iPhone` or `URLs`."""
    first, *rest = _HUMP.split(name)
    if len(rest) == 1 and len(first) < 3 and not first.isupper():
        return [name]
    return [first, *(piece.lower() if piece[1:].islower() else piece for piece in rest)]


def place(names: Iterable[str]) -> str:
    """Name a node inside subgraphs, such as “Office / Pay”."""
    return " / ".join(map(label, names))


def is_middleware(node: str) -> bool:
    """Say whether a node is a hook of one of LangChain's agent middlewares."""
    return _HOOK.fullmatch(node) is not None


def clip(text: str, most: int) -> str:
    """Cut a text to a length, with an ellipsis."""
    return text if len(text) <= most else text[: most - 1].rstrip() + "…"


def line(text: str, most: int = 140) -> str:
    """Put the beginning of a text on one line."""
    return clip(re.sub(r"\s+", " ", text[: most * 4]).strip(), most)


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, such as “2 steps”."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def age(at: datetime) -> str:
    """Say how long ago a moment was, or how far off it is."""
    seconds = round((datetime.now(UTC) - at).total_seconds())
    if seconds < -1:
        return next(
            (f"in {counted(round(-seconds / n), unit)}" for n, unit in _UNITS if -seconds >= n), "soon"
        )
    return next((f"{counted(seconds // n, unit)} ago" for n, unit in _UNITS if seconds >= n), "just now")


def failure(kind: str, message: str) -> str:
    """Word an exception: its message, and then its class."""
    if head := _PYDANTIC_HEAD.match(message):
        lines = _PYDANTIC_NOTES.sub("", message[head.end() :])
        return re.sub(r"(?m)^(?:(\S.*)\n)?  (.*)", _problem, lines)
    return f"{message} ({kind})" if message and kind else message or kind


def _problem(found: re.Match[str]) -> str:
    where = " → ".join(map(label, found[1].split("."))) + ": " if found[1] else ""
    return where + sentence(found[2])


def from_repr(error: Any) -> tuple[str, str]:
    """Return an exception's class and message, as far as its `repr` tells them."""
    text = prose(error)
    if match := re.fullmatch(r"(\w+)\(((?:['\"].*)?)\)", text, re.DOTALL):
        with suppress(ValueError, SyntaxError, RecursionError):
            if isinstance(message := literal_eval(match[2] or "''"), str):
                return match[1], message
    return "", text


def speaker(plain: Any) -> str | None:
    """Return who speaks, if this JSON is a chat message."""
    role = role_of(plain)
    return None if role is None else _SPEAKERS.get(role, label(role))


def prose(value: Any) -> str:
    """Write any value as indented lines, without JSON's punctuation."""
    return "\n".join(_lines(to_jsonable(value)))


def readable(value: Any) -> str:
    """Like `prose`, and also of the JSON in a text, which is how a tool's data reaches a model."""
    return prose(data_in(value)) or prose(value)


def data_in(value: Any) -> Any:
    """Return the object or the list that a text holds as JSON, or else None."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return None


def _lines(plain: Any) -> Iterator[str]:
    if who := speaker(plain):
        yield f"{who}: {text_of(plain['content'])}"
        calls = plain.get("tool_calls")
        for call in calls if isinstance(calls, list) else ():
            if isinstance(call, dict) and "args" in call:
                yield f"  Uses the tool {call.get('name')}"
                yield from (f"    {text}" for text in _lines(call["args"]))
            else:
                yield from (f"  {text}" for text in _lines(call))
    elif isinstance(plain, dict) and plain.keys() == _COMMAND:
        yield from _command(plain["update"], plain["goto"])
    elif isinstance(plain, dict):
        for name, item in plain.items():
            inner = list(_lines(item))
            if len(inner) == 1 and not isinstance(item, dict | list):
                yield f"{label(name)}: {inner[0]}"
            else:
                yield from (f"{label(name)}:", *(f"  {text}" for text in inner))
    elif isinstance(plain, list):
        for item in plain:
            first, *rest = list(_lines(item)) or [""]
            yield from (first if speaker(item) else f"• {first}", *(f"  {text}" for text in rest))
    elif isinstance(plain, bool):
        yield "Yes" if plain else "No"
    elif plain is not None:
        yield str(plain)


def _command(update: Any, goto: Any) -> Iterator[str]:
    """Write a tool's `Command` as what it told the model, and then what else it did."""
    said = update.get("messages") if isinstance(update, dict) else None
    if isinstance(said, list) and len(said) == 1 and speaker(said[0]) == "Tool":
        yield text_of(said[0]["content"])
        update = {name: value for name, value in update.items() if name != "messages"}
    yield from _lines(update)
    yield from _lines({"__goto__": goto} if goto else None)
