"""`redraft calls` and `redraft effects`: what a thread asked of models and tools, and what that changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import click

from redraft.cli.options import db_option, graph_option, json_option
from redraft.cli.session import Options, fullest_view
from redraft.cli.stored import open_db, stored_thread
from redraft.cli.text import one_line, say, say_json, say_table
from redraft.cli.views import brief_call, brief_result, local_time, say_value
from redraft.errors import InvalidEditError
from redraft.review import Call, Step
from redraft.review.steps import SHORTEST_ID
from redraft.review.thread import ThreadView, call_json, step_name


@dataclass
class _Line:
    """A line of the tree: a call, a finished step, or the name of a node whose step is not listed."""

    subject: Call | Step | str
    inside: list[_Line] = field(default_factory=list)

    def under(self, subject: Step | str) -> _Line:
        """Return the last line inside this one if it is about this step, or else a new one."""
        last = self.inside[-1].subject if self.inside else None
        if last is not subject and not (isinstance(last, str) and last == subject):
            self.inside.append(_Line(subject))
        return self.inside[-1]

    def walk(self, depth: int = 0) -> Iterator[tuple[int, Call | Step | str]]:
        """Yield what is inside this line, each with its depth."""
        for line in self.inside:
            yield depth, line.subject
            yield from line.walk(depth + 1)


def _tree(view: ThreadView) -> _Line:
    root, steps = _Line(""), {step.id: step for step in view.steps}
    placed: dict[str | None, tuple[_Line, int]] = {}
    for call in view.calls:
        line, depth = placed.get(call.parent, (root, 0))
        around = _steps_around(call, steps)
        for step in around[depth:]:
            line = line.under(step)
        line.inside.append(_Line(call))
        placed[call.id] = line.inside[-1], len(around)
    return root


def _steps_around(call: Call, steps: Mapping[str, Step]) -> list[Step | str]:
    """Return the steps that a call was made in, from the outermost in."""
    around: list[Step | str] = [*call.path, call.node]
    step = steps.get(call.step)
    while step is not None and len(step.path) < len(around):
        around[len(step.path)] = step
        step = steps.get(step.parent or "")
    return around


def _row(subject: Call | Step | str) -> tuple[object, ...]:
    if isinstance(subject, str):
        return subject, "", "", "", "", ""
    figures = f"{subject.seconds:.3f}", subject.tokens or ""
    if isinstance(subject, Step):
        return subject.node, subject.id[:SHORTEST_ID], subject.origin, *figures, ""
    label = f"{subject.kind} {brief_call(subject, 44)}"
    return label, subject.id[:SHORTEST_ID], _origin(subject), *figures, brief_result(subject)


def _origin(call: Call) -> str:
    origin = "declined" if call.is_declined else call.origin
    if call.undone:
        return f"{origin}, taken back"
    return f"{origin}, superseded" if call.superseded else origin


@click.command()
@click.argument("thread")
@click.argument("call_id", metavar="[CALL]", required=False)
@db_option
@json_option
def calls(thread: str, call_id: str | None, db: str, as_json: bool) -> None:
    """List a branch's model, tool and task calls under their steps, or show one call in full."""
    view = stored_thread(open_db(db), thread)
    if call_id is not None:
        call = _find(view, call_id)
        return say_json(call_json(call, with_prompt=True)) if as_json else _say_in_full(call)
    if as_json:
        return say_json([call_json(call) for call in view.calls])
    if not view.calls:
        return say("No model, tool or task call is recorded on this branch.")
    depths, subjects = zip(*_tree(view).walk(), strict=True)
    say_table(("STEP OR CALL", "ID", "ORIGIN", "SECONDS", "TOKENS", "RESULT"), map(_row, subjects), depths)
    return say(f"\n{_totals(view.calls)}")


def _totals(found: Sequence[Call]) -> str:
    made, reused = ([call for call in found if call.origin == origin] for origin in ("ran", "reused"))
    spent, saved = (sum(call.tokens for call in part if call.kind == "model") for part in (made, reused))
    text = f"Made: {len(made)}, for {spent:,} model tokens."
    return f"{text} Reused: {len(reused)}, which saved {saved:,}." if reused else text


def _find(view: ThreadView, wanted: str) -> Call:
    """Return a call of this branch, or else an effect of any branch."""
    try:
        return view.find_call(wanted)
    except InvalidEditError:
        for effect in view.effects if len(wanted) >= SHORTEST_ID else ():
            if effect.id.startswith(wanted.lower()):
                return effect
    raise click.ClickException(f"Thread {view.id!r} has no call {wanted!r}. `redraft calls` lists their ids.")


def _say_in_full(call: Call) -> None:
    say(one_line(f"Call {call.id}: {call.kind} {call.name}"), bold=True)
    say_value("step", f"{step_name(call)} ({call.step[:SHORTEST_ID]})")
    say_value("origin", _origin(call))
    say_value("at", local_time(call.at))
    say_value("took", f"{call.seconds:.3f} s and {call.tokens:,} model tokens")
    say_value("request", "(not stored)" if call.request is None else call.request)
    say_value(*(("error", call.error) if call.error else ("result", call.result)))


@click.command()
@click.argument("thread")
@db_option
@graph_option
@json_option
def effects(thread: str, **options: Any) -> None:
    """List what a thread has done outside its state, on any branch, oldest first."""
    found = fullest_view(stored_thread(open_db(options["db"]), thread), Options(**options)).effects
    if options["as_json"]:
        return say_json([call_json(effect) for effect in found])
    if not found:
        return say("This thread has no recorded effect.")
    rows = (
        (
            effect.id[:SHORTEST_ID],
            local_time(effect.at),
            step_name(effect),
            _status(effect),
            f"{effect.kind} {brief_call(effect, 60)}",
            brief_result(effect),
        )
        for effect in found
    )
    say_table(("ID", "AT", "STEP", "STATUS", "EFFECT", "RESULT"), rows)
    if any(effect.superseded and not effect.undone for effect in found):
        say("\nA superseded effect did happen, but this branch has no use for it. You may have to undo it.")
    if any(effect.error for effect in found):
        say("\nA call that failed may have acted before it did, as when its reply timed out.")
    return None


def _status(effect: Call) -> str:
    if effect.undone:
        return "taken back"
    return "superseded" if effect.superseded else "failed" if effect.error else "in use"
