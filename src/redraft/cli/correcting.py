"""Correcting a step or a call, as `redraft correct` and the review prompt both do it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import click

from redraft.checkpoint.codec import to_jsonable
from redraft.cli.revising import FieldEditor
from redraft.cli.session import ThreadSession
from redraft.cli.text import one_line, say, say_table
from redraft.cli.views import brief_call, say_changes
from redraft.errors import InvalidEditError
from redraft.review import Call, Preview, Step
from redraft.review.steps import SHORTEST_ID
from redraft.review.thread import GraphFields, ThreadView, role_of, step_name
from redraft.types import Command

RESULT = "result"
"""The one field of a call."""

_VERDICTS = {"rerun": "runs again", "maybe": "may run again", "reuse": "is reused", "ask": "may ask first"}


class ResultEditor(FieldEditor):
    """The result of a call, which a person changes as if it were a field."""

    def __init__(self, call: Call) -> None:
        super().__init__(GraphFields(()), {RESULT: _as_shown(call, call.result)})
        self._call = call

    def editable(self, roles: Sequence[str]) -> list[str]:
        return [RESULT]  # The preview puts it to the policy of the fields that its step wrote.

    def current(self, name: str) -> Any:
        if name != RESULT:
            raise InvalidEditError(f"A call has no {name!r}. Write {RESULT}=VALUE, or --replace OLD NEW.")
        return self.values[RESULT]

    def changes(self, arguments: Sequence[str], replacements: Sequence[tuple[str, str]]) -> dict[str, Any]:
        if replacements and set(arguments) <= {RESULT}:  # In the message itself, whose ids are left alone.
            try:
                return FieldEditor(self.fields, {RESULT: self._call.result}).changes((), replacements)
            except InvalidEditError as error:
                call = f"{self._call.id[:SHORTEST_ID]}, {brief_call(self._call)}"
                raise InvalidEditError(f"Cannot correct the call {call}. {error}") from error
        changes = super().changes(arguments, replacements)
        for name in changes:
            self.current(name)
        return changes


def _as_shown(call: Call, result: Any) -> Any:
    """Return the part of a result that a new value replaces.

    That is the answer to the model in a tool's `Command`, and the text and any tool calls in a model's reply.
    """
    if isinstance(result, Command) and call.tool_call_id is not None:
        return next(_answers(to_jsonable(result.update)), result)
    if call.kind != "model" or result is None:
        return result
    return (
        {"content": result.content, "tool_calls": result.tool_calls} if result.tool_calls else result.content
    )


def _answers(update: Any) -> Iterator[Any]:
    """Yield the content of the tool messages in some JSON, the last one first."""
    if role_of(update) == "tool":
        yield update["content"]
    elif isinstance(update, dict | list):
        for part in reversed(update.values() if isinstance(update, dict) else update):
            yield from _answers(part)


def editor_of(view: ThreadView, subject: Step | Call) -> FieldEditor:
    """Return an editor of what a step wrote, or of what a call returned."""
    if isinstance(subject, Call):
        return ResultEditor(subject)
    return FieldEditor(view.fields_at(subject), subject.writes)


def find_subject(session: ThreadSession, view: ThreadView, wanted: str) -> Step | Call:
    """Return the step or the call that a name or an id stands for, or refuse with how to list them."""
    try:
        return view.find_step(wanted)
    except InvalidEditError as error:
        if len(wanted) >= SHORTEST_ID and any(call.id.startswith(wanted.lower()) for call in view.calls):
            return view.find_call(wanted)
        problem = str(error).replace("invoke(None, config)", session.command("resume"))
        problem = problem.replace("later_runs='replay' or 'drop'", "--later-runs replay or drop")
        advice = f"\nChoose an id from: {session.command('steps')}" if view.steps else ""
        advice += f"\nOr that of a call, from: {session.command('calls')}" if view.calls else ""
        raise InvalidEditError(problem + advice) from error


def find_origin(session: ThreadSession, view: ThreadView, text: str) -> Step | Call:
    """Return the call, or else the step, that a text first came from."""
    if (origin := view.find_origin(text, as_written=True)) is None:
        raise click.ClickException(
            f"No call of thread {view.id!r} returned {text!r}, and no step wrote it. Capitals count. "
            f"See what they gave with: {session.command('calls' if view.calls else 'steps')}"
        )
    return origin


def has_later_runs(view: ThreadView, subject: Step | Call) -> bool:
    """Say whether the thread has had input since a step or a call."""
    wanted = subject.step if isinstance(subject, Call) else subject.id
    return any(view.runs_since(step) for step in view.steps if step.id == wanted)


@dataclass(frozen=True)
class Correction:
    """What a person wants to change in a step or a call, on the thread as they saw it."""

    session: ThreadSession
    view: ThreadView
    subject: Step | Call
    values: Mapping[str, Any]
    how: Mapping[str, Any]
    """The keywords `goto`, `later_runs` and `allow`, where they are given."""

    def preview(self) -> Preview:
        """Check it, and forecast what it would run again."""
        session, view, subject = self.session, self.view, self.subject
        session.require_settings()
        keywords: dict[str, Any] = {**session.who(), **self.how, "context": session.context}
        value = self.values.get(RESULT) if isinstance(subject, Call) else self.values
        config = session.at(checkpoint_id=view.head)
        found = session.graph.preview_correction(config, subject, value, **keywords)
        for name in self.how.get("allow", ()):
            if name not in found.tools and all(call.name != name for call in (*view.calls, *view.effects)):
                found.warnings.append(f"--allow names {name!r}, but this thread has called no such tool.")
        if isinstance(subject, Call) and (equal := _equal_calls(view, subject)):
            ids = ", ".join(call.id[:SHORTEST_ID] for call in equal)
            found.warnings.append(f"Equal calls returned the same result, and are not corrected: {ids}.")
        return found

    def save(self, reason: str | None = None) -> str:
        """Fork the thread at the corrected step or call, and return its new head."""
        session, subject = self.session, self.subject
        keywords = {**session.who(reason), **self.how, "expect": self.view.head}
        if isinstance(subject, Call):
            config = session.graph.correct_call(session.config, subject, self.values[RESULT], **keywords)
        else:
            config = session.graph.correct_step(session.config, subject, self.values, **keywords)
        return str(config["configurable"]["checkpoint_id"])


def _equal_calls(view: ThreadView, call: Call) -> list[Call]:
    """Return the other calls of the same tool with the same arguments and the same result."""

    def said(one: Call) -> Any:
        return to_jsonable([one.request, getattr(one.result, "content", one.result)])

    others = (one for one in view.calls if (one.kind, one.name) == ("tool", call.name) and one.id != call.id)
    return [one for one in others if not one.superseded and said(one) == said(call)]


def say_preview(forecast: Preview, *, with_details: bool = False) -> None:
    """Show what a correction changes, the forecast for each later step, and what may act again."""
    place, call = one_line(step_name(forecast.step)), forecast.call
    if call is None:
        say(f"Correcting {place} changes:", bold=True)
        say_changes(forecast.changes)
    else:
        say(f"Correcting the {call.kind} call {call.id[:SHORTEST_ID]} in {place} changes:", bold=True)
        before, after = forecast.changes[RESULT]
        if call.kind == "model":  # A `Command` is shown whole, as `--replace` reaches all that it writes.
            before, after = _as_shown(call, before), _as_shown(call, after)
        say_changes({f"the result of {brief_call(call)}": (before, after)})
    say()
    _say_forecast(forecast, with_details)
    if forecast.tools:
        say(f"Tools that may write, and may be called again: {one_line(', '.join(forecast.tools))}")
    if nodes := one_line(", ".join(forecast.nodes)):
        say(f"Nodes that may run again, and would repeat unasked any I/O of their own: {nodes}")
    for warning in forecast.warnings:
        say(f"Warning: {one_line(warning)}", fg="yellow")


def _say_forecast(forecast: Preview, with_details: bool) -> None:
    rows: Counter[tuple[str, str, str]] = Counter()
    for each in forecast:
        why = f"{each.why} ({each.detail})" if with_details and each.detail else each.why
        rows[step_name(each.step), _VERDICTS[each.verdict], why] += 1
    if not rows:
        return say("No later step has run yet.")
    counted = ((name if n == 1 else f"{name} (x{n})", *rest) for (name, *rest), n in rows.items())
    return say_table(("STEP", "FORECAST", "WHY"), counted)
