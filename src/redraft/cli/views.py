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
from redraft.review import AuditEntry, Step
from redraft.review.thread import Outcome, ThreadView, audit_json, question_kind, role_of, step_name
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
    say_handed_over(view)
    for task in state.tasks:
        if task.error:
            say(f"{one_line(task.name)} failed: {one_line(str(task.error))}", fg="red")
    for question in state.interrupts:
        say_question(question, view)
    if view.outdated:
        say("Changed since it was asked:", bold=True)
        for entry in view.unseen_edits:
            say_entry(entry, "  ")
        say("An outdated question cannot be answered. Have it asked again, or reject the run.")
        say("If its node no longer asks about the new values, asking again lets the run go on.")


def say_handed_over(view: ThreadView) -> None:
    """Show the arguments that nodes have sent on with `Command(goto=...)`."""
    if view.handed_over:
        say("Already handed over, so no edit reaches it:", bold=True)
    for names, arg in view.handed_over:
        say_value(f"to {'|'.join(names)}", arg)


def say_question(question: Interrupt, view: ThreadView) -> None:
    """Show what a question asks, and which answers it takes."""
    if question.id in view.outdated:
        say(f"Outdated question {one_line(question.id)}", bold=True, fg="red")
        say_value("asked", question.value)
        return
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


def deed(entry: AuditEntry) -> str:
    """Say who did what, such as "edit by ana"."""
    kind = "approval" if entry.kind == "answer" and not entry.answers else entry.kind
    return f"{'asked again' if kind == 'ask_again' else kind} by {entry.by or 'someone unknown'}"


def say_entry(entry: AuditEntry, indent: str = "") -> None:
    """Show an entry of the audit, with its changes, its answers and what it left behind."""
    line = f"{local_time(entry.at)} {deed(entry)}"
    say(indent + one_line(f"{line}: {entry.reason}" if entry.reason else line), bold=True, fg="yellow")
    say_changes(entry.changes, indent)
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


def headline(view: ThreadView, status: str) -> str:
    """Say in one sentence where a thread stands."""
    state = view.state
    nodes = one_line(", ".join(dict.fromkeys(state.next)))
    if status == "busy":
        story = "is running"
    elif status == "error":
        story = f"failed before finishing {nodes}".strip()
    elif view.outdated:
        story = f"has an outdated question in {nodes}"
    elif status == "interrupted":
        story = f"waits for an answer in {nodes}" if state.interrupts else f"is paused before {nodes}"
    elif view.rejection is not None:
        story = f"was rejected by {one_line(str(view.rejection.by))}"
    else:
        story = "has finished"
    return f"Thread {one_line(view.id)} {story}."


def state_json(view: ThreadView, status: str) -> dict[str, Any]:
    """Return what `show --json` prints."""
    state = view.state
    return {
        "thread_id": view.id,
        "status": status,
        "checkpoint_id": view.head,
        "next": state.next,
        "interrupts": questions_json(view),
        "errors": [{"node": task.name, "error": task.error} for task in state.tasks if task.error],
        "values": state.values,
        "subgraphs": {g.name: {"next": g.state.next, "values": g.state.values} for g in view.graphs[1:]},
        "handed_over": [{"node": "|".join(names), "arg": arg} for names, arg in view.handed_over],
    }


def questions_json(view: ThreadView) -> list[dict[str, Any]]:
    """Return the open questions, each with whether it is `outdated`, and by which `edits`."""
    found = []
    for question in view.state.interrupts:
        edits = [audit_json(entry) for entry in view.outdated.get(question.id, ())]
        found.append({**to_jsonable(question), "outdated": question.id in view.outdated, "edits": edits})
    return found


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
