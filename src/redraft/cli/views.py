"""How states, questions and changes look in a terminal."""

from __future__ import annotations

import difflib
import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.cli.session import fields_of, head_of, subgraphs_of
from redraft.cli.stored import StoredThread
from redraft.cli.text import one_line, plain, say
from redraft.cli.values import as_text
from redraft.review import Step
from redraft.types import Interrupt, StateSnapshot

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def brief(value: Any, width: int = 70) -> str:
    return one_line(_readable(to_jsonable(value), "; "), width)


def _readable(value: Any, between: str) -> str:
    """Show text as text, and a message as who said what."""
    if isinstance(value, str):
        return value or '""'
    if _is_message(value):
        calls = [f"{c.get('name')}({_readable(c.get('args'), ' ')})" for c in value.get("tool_calls") or ()]
        content = [_readable(value["content"], " ")] if value["content"] else []
        return " ".join([f"{value['type']}:", *content, *calls])
    if isinstance(value, list) and value and all(isinstance(v, str) or _is_message(v) for v in value):
        mark = "- " if between == "\n" and len(value) > 1 else ""
        return between.join(mark + _readable(item, between).replace("\n", "\n  ") for item in value)
    text = json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, indent=2) if len(text) > 80 and between == "\n" else text


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= {"type", "content", "additional_kwargs"}


def say_value(name: str, value: Any, indent: str = "  ") -> None:
    """Every line of a value is indented, so none can pass for a line of the command's own."""
    lines = plain(_readable(to_jsonable(value), "\n")).split("\n")
    if len(lines) == 1:
        return say(f"{indent}{one_line(name)}: {lines[0]}")
    say(f"{indent}{one_line(name)}:")
    for line in lines:
        say(f"{indent}  {line}".rstrip())


def say_state(state: StateSnapshot, thread: StoredThread) -> None:
    for name, value in fields_of(state).items():
        say_value(name, value)
    for label, inner in subgraphs_of(state):
        say(f"In subgraph {one_line(label)}:", bold=True)
        for name, value in fields_of(inner).items():
            say_value(name, value)
    for task in state.tasks:
        if task.error:
            say(f"{one_line(task.name)} failed: {one_line(str(task.error))}", fg="red")
    for question in state.interrupts:
        say_question(question, state, thread)


def say_question(question: Interrupt, state: StateSnapshot, thread: StoredThread) -> None:
    say(f"Question {one_line(question.id)}", bold=True, fg="yellow")
    say_value("asks", question.value)
    if isinstance(schema := question.response_schema, Mapping):
        say_value("takes", " or ".join(map(str, schema["enum"])) if "enum" in schema else schema)
    is_effect = isinstance(question.value, dict) and question.value.get("kind") == "effect"
    if is_effect and (earlier := thread.earlier_run(head_of(state), question.id)):
        _say_effect(earlier)


def _say_effect(earlier: list[Step]) -> None:
    name = one_line(step_name(earlier[0]))
    for step in earlier:
        say(f"  Before the correction, {name} wrote{':' if step.writes else ' nothing.'}")
        for field, value in step.writes.items():
            say_value(field, value, "    ")
    say(f"  rerun: runs {name} again, which repeats its side effect. No later step is reused.")
    say("  keep: repeats nothing, and goes on with the earlier result.")


def say_diff(name: str, before: Any, after: Any) -> None:
    say(one_line(name), bold=True)
    old, new = (plain(as_text(value)).split("\n") for value in (before, after))
    for line in list(difflib.unified_diff(old, new, lineterm="", n=2))[2:] or [" (looks the same)"]:
        say(f"  {line}", fg=_DIFF_COLOURS.get(line[0]))


def headline(thread_id: str, status: str, state: StateSnapshot) -> str:
    nodes = one_line(", ".join(dict.fromkeys(state.next)))
    if status == "interrupted":
        story = f"waits for an answer in {nodes}" if state.interrupts else f"is paused before {nodes}"
    elif status == "error":
        story = f"failed before finishing {nodes}".strip()
    else:
        story = "is running" if status == "busy" else "has finished"
    return f"Thread {one_line(thread_id)} {story}."


def state_json(thread_id: str, status: str, state: StateSnapshot) -> dict[str, Any]:
    return {
        "thread_id": thread_id,
        "status": status,
        "checkpoint_id": head_of(state),
        "next": state.next,
        "interrupts": state.interrupts,
        "errors": [{"node": task.name, "error": task.error} for task in state.tasks if task.error],
        "values": state.values,
        "subgraphs": {label: {"next": s.next, "values": s.values} for label, s in subgraphs_of(state)},
    }


def step_name(step: Step) -> str:
    return "|".join((*step.path, step.node))


def local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")
