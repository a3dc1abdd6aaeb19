"""How values, changes and entries of the audit look in a terminal."""

from __future__ import annotations

import difflib
import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.cli.text import one_line, plain, say
from redraft.cli.values import as_text
from redraft.constants import ROOT
from redraft.review import AuditEntry, Call
from redraft.review.steps import SHORTEST_ID
from redraft.review.thread import role_of

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_REASONING = ("thinking", "redacted_thinking", "reasoning")


def brief(value: Any, width: int = 70) -> str:
    """Return the beginning of a value, on one line."""
    return one_line(readable(to_jsonable(value), "; "), width)


def readable(value: Any, between: str) -> str:
    """Show text as text, and a message as who said what."""
    if isinstance(value, str):
        return value or '""'
    if role := role_of(value):
        calls = value.get("tool_calls") or []
        calls = calls if isinstance(calls, list) else [calls]
        return " ".join([f"{role}:", *_content(value["content"], calls), *map(_call, calls)])
    if isinstance(value, list) and value and all(isinstance(v, str) or role_of(v) for v in value):
        mark = "- " if between == "\n" and len(value) > 1 else ""
        return between.join(mark + readable(item, between).replace("\n", "\n  ") for item in value)
    text = json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, indent=2) if len(text) > 80 and between == "\n" else text


def _content(content: Any, calls: list[Any]) -> list[str]:
    """Return the parts of a message's content, without the blocks that only repeat its tool calls."""
    if not isinstance(content, list):
        return [readable(content, " ")] if content else []
    repeated = [call["id"] for call in calls if isinstance(call, dict) and call.get("id")]
    parts = []
    for block in content:
        if not isinstance(block, dict):
            parts.append(readable(block, " "))
        elif block.get("type") == "text" and isinstance(block.get("text"), str):
            parts.append(block["text"])
        elif block.get("type") in _REASONING:
            parts.append("[reasoning]")
        elif block.get("id") not in repeated and block.get("call_id") not in repeated:
            parts.append(readable(block, " "))
    return [part for part in parts if part]


def _call(call: Any) -> str:
    if isinstance(call, dict) and "args" in call:
        return f"{call.get('name')}({readable(call['args'], ' ')})"
    return readable(call, " ")


def brief_call(call: Call, width: int = 70) -> str:
    """Return a call on one line: its name, and its arguments unless it is a model's."""
    if call.kind == "model" or not isinstance(request := to_jsonable(call.request), dict):
        return one_line(call.name, width)
    if call.kind == "store":
        return one_line(f"{call.name} {'/'.join([*request['namespace'], request['key']])}", width)
    arguments = ", ".join(f"{name}={json.dumps(v, ensure_ascii=False)}" for name, v in request.items())
    return one_line(f"{call.name}({arguments})", width)


def brief_result(call: Call) -> str:
    """Return the beginning of what a call returned or raised, or put in the store, on one line."""
    if call.kind == "store":
        return brief((call.request or {}).get("value"), 50)
    return one_line(f"failed: {call.error}", 50) if call.error else brief(call.result, 50)


def say_value(name: str, value: Any, indent: str = "  ") -> None:
    """Show a value with every line indented, so that none can pass for a line of the command's own."""
    name = "value" if name == ROOT else name
    lines = plain(readable(to_jsonable(value), "\n")).split("\n")
    if len(lines) == 1:
        return say(f"{indent}{one_line(name)}: {lines[0]}")
    say(f"{indent}{one_line(name)}:")
    for line in lines:
        say(f"{indent}  {line}".rstrip())


def deed(entry: AuditEntry) -> str:
    """Say who did what, such as "edit by ana"."""
    kind = "approval" if entry.kind == "answer" and not entry.answers else entry.kind
    return f"{'asked again' if kind == 'ask_again' else kind} by {entry.by or 'someone unknown'}"


def say_entry(entry: AuditEntry, indent: str = "", calls: Sequence[Call] = ()) -> None:
    """Show an entry of the audit, with its changes, its answers and what it left behind.

    A corrected call is named if it is among `calls`, and otherwise has only its id.
    """
    line = f"{local_time(entry.at)} {deed(entry)}"
    say(indent + one_line(f"{line}: {entry.reason}" if entry.reason else line), bold=True, fg="yellow")
    changes = entry.changes
    if entry.call is not None:
        named = (brief_call(call) for call in calls if entry.call in (call.id, call.ran_as))
        name = next(named, f"the call {entry.call[:SHORTEST_ID]}")
        changes = {f"the {field} of {name}": pair for field, pair in changes.items()}
    say_changes(changes, indent)
    for question, answer in entry.answers:
        say_value("asked", question.value, f"{indent}  ")
        say_value("answered", answer, f"{indent}  ")
    if entry.left_behind:
        say(f"{indent}  Left behind, as the correction had not reached them:")
    for other in entry.left_behind:
        say_entry(other, f"{indent}    ")


def say_changes(changes: Mapping[str, tuple[Any, Any]], indent: str = "") -> None:
    """Show a diff for each field, given its value before and after."""
    for name, pair in changes.items():
        say(indent + one_line(name), bold=True)
        old, new = (plain(as_text(value)).split("\n") for value in pair)
        for line in list(difflib.unified_diff(old, new, lineterm="", n=2))[2:] or [" (looks the same)"]:
            say(f"{indent}  {line}", fg=_DIFF_COLOURS.get(line[0]))


def local_time(moment: datetime) -> str:
    """Write a moment in this machine's time zone."""
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")
