"""Names, values and times as a person would say them."""

from __future__ import annotations

import re
from ast import literal_eval
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.constants import END, ROOT, START
from redraft.review.thread import role_of, text_of

_NAMES = {START: "Start", END: "End", ROOT: "Value", "__goto__": "Next step"}
_SPEAKERS = {"human": "User", "ai": "Assistant", "AIMessageChunk": "Assistant"}
_PYDANTIC_NOTES = re.compile(r" \[type=\w+, input_value=.*\]|\n +For further information request \S+")
_UNITS = ((86_400, "day"), (3600, "hour"), (60, "minute"))


def label(name: Any) -> str:
    """Turn a name in code into words, such as `gift_wrap` into “Gift wrap”."""
    spaced = re.sub(r"_|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", str(name)).strip()
    text = _NAMES.get(name) or spaced or str(name)
    return text[:1].upper() + text[1:]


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
    """Say how long ago a moment was."""
    seconds = int((datetime.now(UTC) - at).total_seconds())
    return next((f"{counted(seconds // n, unit)} ago" for n, unit in _UNITS if seconds >= n), "just now")


def failure(error: Any) -> str:
    """The log keeps an exception as its `repr`. Put the message first, without quotes or escapes."""
    text = prose(error)
    if match := re.fullmatch(r"(\w+)\((['\"].*)\)", text, re.DOTALL):
        with suppress(ValueError, SyntaxError, RecursionError):
            if isinstance(message := literal_eval(match[2]), str):
                text = f"{message} ({match[1]})"
    return _PYDANTIC_NOTES.sub("", text)


def speaker(plain: Any) -> str | None:
    """Return who speaks, if this JSON is a chat message."""
    role = role_of(plain)
    return None if role is None else _SPEAKERS.get(role, label(role))


def prose(value: Any) -> str:
    """Write any value as indented lines, without JSON's punctuation."""
    return "\n".join(_lines(to_jsonable(value)))


def _lines(plain: Any) -> Iterator[str]:
    if who := speaker(plain):
        yield f"{who}: {text_of(plain['content'])}"
        calls = plain.get("tool_calls")
        for call in calls if isinstance(calls, list) else ():
            if isinstance(call, dict) and "args" in call:
                arguments = ", ".join(map(str.strip, _lines(call["args"])))
                yield f"  Uses the tool {call.get('name')} ({arguments})"
            else:
                yield from (f"  {text}" for text in _lines(call))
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
