"""Finding where a value came from."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.engine.effects import Steps
from redraft.errors import InvalidEditError
from redraft.review.blocks import is_block, without_marks
from redraft.review.branch import Archive, Branch
from redraft.review.calls import Call, calls_on, listed
from redraft.review.steps import Step, step_of

_FIGURE = re.compile(r"(?<![\d.])(\d{1,3}(?:,\d{3})+|\d+)(?:(\.\d*[1-9])0*|\.0+)?(?!\.?\d)")


def find_origin(
    archive: Archive, branch: Branch, text: str, *, as_written: bool = False
) -> Steps[Call | Step | None]:
    """Return the earliest, innermost call whose result holds a text; else such a step; else None."""
    if not isinstance(text, str) or not text.strip():
        raise InvalidEditError("Give some text to look for")
    if (call := _among(listed((yield from calls_on(archive, branch))), text, as_written)) is not None:
        return call
    for path in (yield from archive.walk(branch)):
        if path[-1].is_finished and holds([value for _, value in path[-1].record.writes], text, as_written):
            return step_of(path)
    return None


def holds(value: Any, text: str, as_written: bool = False) -> bool:
    """Say whether a text is part of a value, as people see it. Of a message, only what it says counts.

    `as_written` asks for the very same characters, which replacing them needs.
    """
    shown = to_jsonable(_said(value))
    parts = [*_texts(shown), json.dumps(shown, ensure_ascii=False)]
    if any(_has(part, text) for part in parts):
        return True
    wanted = _as_read(text)
    return not as_written and any(_has(_as_read(part), wanted) for part in parts)


def _as_read(text: str) -> str:
    """Leave out how a text is written: its spacing, Markdown's emphasis, and a figure's commas and zeros."""
    plain = " ".join(re.sub("[*`]", "", text).split())
    return _FIGURE.sub(lambda figure: figure[1].replace(",", "") + (figure[2] or ""), plain)


def _has(whole: str, text: str) -> bool:
    """Say whether a text is in another, and not only as some of a longer figure's digits."""
    if not text or text not in whole:
        return False
    before = r"(?<!\d)(?<!\d\.)" if text[0].isdigit() else ""
    after = r"(?!\.?\d)" if text[-1].isdigit() else ""
    return re.search(before + re.escape(text) + after, whole) is not None


def _said(value: Any) -> Any:
    if hasattr(value, "response_metadata") and hasattr(value, "content"):
        return [_said(value.content), [call["args"] for call in getattr(value, "tool_calls", ())]]
    if hasattr(value, "goto") and hasattr(value, "update"):
        return _said(value.update)
    if type(value) is dict:
        said = without_marks(value) if is_block(value) else value
        return {name: _said(item) for name, item in said.items()}
    return [_said(item) for item in value] if type(value) in (list, tuple) else value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _among(calls: Sequence[Call], text: str, as_written: bool) -> Call | None:
    """Return the earliest call whose result holds a text or, if one made inside it does too, that one."""
    found = None
    inside: set[str | None] = set()
    for call in calls:
        if found is not None and call.parent not in inside:
            continue
        inside.add(call.id)
        if not call.superseded and call.result is not None and holds(call.result, text, as_written):
            found, inside = call, {call.id}
    return found
