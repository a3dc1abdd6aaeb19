"""How states, questions and changes look in a terminal."""

from __future__ import annotations

import difflib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.cli.text import one_line, plain, say
from redraft.cli.values import as_text
from redraft.constants import ROOT
from redraft.review import Step
from redraft.review.thread import Outcome, ThreadView, question_kind, role_of, step_name
from redraft.types import Interrupt

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def brief(value: Any, width: int = 70) -> str:
    """Return the beginning of a value, on one line."""
    return one_line(_readable(to_jsonable(value), "; "), width)


def _readable(value: Any, between: str) -> str:
    """Show text as text, and a message as who said what."""
    if isinstance(value, str):
        return value or '""'
    if role := role_of(value):
        content = [_readable(value["content"], " ")] if value["content"] else []
        calls = value.get("tool_calls") or []
        return " ".join([f"{role}:", *content, *map(_call, calls if isinstance(calls, list) else [calls])])
    if isinstance(value, list) and value and all(isinstance(v, str) or role_of(v) for v in value):
        mark = "- " if between == "\n" and len(value) > 1 else ""
        return between.join(mark + _readable(item, between).replace("\n", "\n  ") for item in value)
    text = json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, indent=2) if len(text) > 80 and between == "\n" else text


def _call(call: Any) -> str:
    if isinstance(call, dict) and "args" in call:
        return f"{call.get('name')}({_readable(call['args'], ' ')})"
    return _readable(call, " ")


def say_value(name: str, value: Any, indent: str = "  ") -> None:
    """Show a value with every line indented, so that none can pass for a line of the command's own."""
    name = "value" if name == ROOT else name
    lines = plain(_readable(to_jsonable(value), "\n")).split("\n")
    if len(lines) == 1:
        return say(f"{indent}{one_line(name)}: {lines[0]}")
    say(f"{indent}{one_line(name)}:")
    for line in lines:
        say(f"{indent}  {line}".rstrip())


def say_state(view: ThreadView) -> None:
    """Show the values of a thread and its paused subgraphs, its errors, and its open questions."""
    state = view.state
    for graph in view.graphs:
        if graph.name:
            say(f"In subgraph {one_line(graph.name)}:", bold=True)
        for name, value in graph.values.items():
            say_value(name, value)
    for task in state.tasks:
        if task.error:
            say(f"{one_line(task.name)} failed: {one_line(str(task.error))}", fg="red")
    for question in state.interrupts:
        say_question(question, view)


def say_question(question: Interrupt, view: ThreadView) -> None:
    """Show what a question asks, and which answers it takes."""
    say(f"Question {one_line(question.id)}", bold=True, fg="yellow")
    say_value("asks", question.value)
    if isinstance(schema := question.response_schema, Mapping):
        say_value("takes", " or ".join(map(str, schema["enum"])) if "enum" in schema else schema)
    if question_kind(question.value) == "effect" and (earlier := view.earlier_runs(question.id)):
        _say_effect(earlier)


def _say_effect(earlier: list[Step]) -> None:
    name = one_line(step_name(earlier[0]))
    for step in earlier:
        say(f"  Before the correction, {name} wrote{':' if step.writes else ' nothing.'}")
        for field, value in step.writes.items():
            say_value(field, value, "    ")
    say(f"  rerun: runs {name} again, which repeats its side effect. No later step is reused.")
    say("  keep: repeats nothing, and goes on with the earlier result.")


def say_changes(changes: Mapping[str, tuple[Any, Any]]) -> None:
    """Show a diff for each field, given its value before and after."""
    for name, (before, after) in changes.items():
        _say_diff(name, before, after)


def _say_diff(name: str, before: Any, after: Any) -> None:
    say(one_line(name), bold=True)
    old, new = (plain(as_text(value)).split("\n") for value in (before, after))
    for line in list(difflib.unified_diff(old, new, lineterm="", n=2))[2:] or [" (looks the same)"]:
        say(f"  {line}", fg=_DIFF_COLOURS.get(line[0]))


def headline(view: ThreadView, status: str) -> str:
    """Say in one sentence where a thread stands."""
    state = view.state
    nodes = one_line(", ".join(dict.fromkeys(state.next)))
    if status == "interrupted":
        story = f"waits for an answer in {nodes}" if state.interrupts else f"is paused before {nodes}"
    elif status == "error":
        story = f"failed before finishing {nodes}".strip()
    else:
        story = "is running" if status == "busy" else "has finished"
    return f"Thread {one_line(view.id)} {story}."


def state_json(view: ThreadView, status: str) -> dict[str, Any]:
    """Return what `show --json` prints."""
    state = view.state
    return {
        "thread_id": view.id,
        "status": status,
        "checkpoint_id": view.head,
        "next": state.next,
        "interrupts": state.interrupts,
        "errors": [{"node": task.name, "error": task.error} for task in state.tasks if task.error],
        "values": state.values,
        "subgraphs": {g.name: {"next": g.state.next, "values": g.state.values} for g in view.graphs[1:]},
    }


def say_outcome(outcome: Outcome, *, is_done: bool) -> None:
    """Show what a correction ran again, what it reused, and what that saved."""
    say("\nThe correction" if is_done else "\nThe correction, so far", bold=True)
    say(f"  ran:    {_counted(outcome.ran)}")
    say(f"  reused: {_counted(outcome.reused)}")
    say(f"  saved:  {outcome.seconds_saved:.3f} s and {outcome.tokens_saved:,} model tokens")


def _counted(steps: Sequence[Step]) -> str:
    counts = Counter(one_line(step_name(step)) for step in steps)
    return ", ".join(name if n == 1 else f"{name} (x{n})" for name, n in counts.items()) or "nothing"


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    """Return what `--json` prints as `reuse`."""
    return {
        "ran": [step_name(step) for step in outcome.ran],
        "reused": [step_name(step) for step in outcome.reused],
        "seconds_saved": outcome.seconds_saved,
        "tokens_saved": outcome.tokens_saved,
    }


def local_time(moment: datetime) -> str:
    """Write a moment in this machine's time zone."""
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")
