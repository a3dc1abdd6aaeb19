"""Edits and corrections, as the commands and the review prompt both make them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from shlex import quote
from tempfile import NamedTemporaryFile
from typing import Any

import click

from redraft.cli.session import Session, head_of
from redraft.cli.text import has_terminal, one_line, say, say_table
from redraft.cli.values import as_text, parse_field, parse_json, read_object, read_text
from redraft.cli.views import say_diff, step_name
from redraft.engine.writes import nearest
from redraft.errors import InvalidEditError
from redraft.pregel import Pregel
from redraft.review import Preview, Step
from redraft.review.policy import Policy
from redraft.review.steps import why_missing
from redraft.types import StateSnapshot

_VERDICTS = {"rerun": "runs again", "maybe": "may run again", "reuse": "is reused", "ask": "may ask first"}
_MASK = '"**********"'


class Fields:
    """Values that a person is about to change: a state, or what a step wrote."""

    def __init__(self, graph: Pregel, path: Sequence[str], values: Mapping[str, Any]) -> None:
        self.values = values
        self._written: dict[str, str] = {}
        self.graph = graphs_along(graph, path)[-1]

    def parse(self, name: str, text: str) -> Any:
        return parse_field(text, name, self.values.get(name), self.graph.plan.annotations.get(name))

    def current(self, name: str) -> Any:
        if name not in self.values and name not in self.graph.channels:
            raise InvalidEditError(f"There is no field {name!r}. {nearest(name, self.graph.channels)}")
        return self.values.get(name)

    def in_editor(self, name: str, start: str | None = None) -> str:
        """Return the text that the person saved."""
        value = self.current(name)
        if not isinstance(value, str) and _MASK in as_text(value):
            raise InvalidEditError(f"{name!r} holds a secret that is not shown. Give its whole new value.")
        text = start if start is not None else "" if value is None else as_text(value)
        extension = ".txt" if isinstance(value, str | None) else ".json"
        # The final newline is for the editor, and is taken off again.
        saved = click.edit(f"{text}\n", extension=extension, require_save=False)
        self._written[name] = (saved or "").removesuffix("\n")
        return self._written[name]

    @contextmanager
    def keeping_work(self) -> Iterator[None]:
        """If the change is refused, leave what was written in the editor in a file."""
        try:
            yield
        except click.Abort:
            raise
        except Exception:
            for name, text in self._written.items():
                if not self.is_unchanged(name, text):
                    with NamedTemporaryFile("w", encoding="utf-8", prefix="redraft-", delete=False) as file:
                        file.write(f"{text}\n")
                    say(f"Your text is kept. To use it, give {name}=@{file.name}", err=True)
            raise

    def is_unchanged(self, name: str, text: str) -> bool:
        value = self.values.get(name)
        return text == ("" if value is None else as_text(value).replace("\r\n", "\n"))

    def changes(self, arguments: Sequence[str], replacements: Sequence[tuple[str, str]]) -> dict[str, Any]:
        """Read `field=value`, `field:=JSON`, a JSON object, `@file`, or a bare `field`."""
        changes: dict[str, Any] = {}
        bare = []
        for argument in arguments:
            name, equals, text = argument.partition("=")
            if argument.lstrip().startswith(("{", "@")):
                changes |= read_object(argument, "The change")
            elif name.endswith(":"):
                changes[name[:-1]] = parse_json(read_text(text), f"The new value of {name[:-1]!r}")
            elif equals:
                changes[name] = self.parse(name, read_text(text))
            else:
                bare.append(name)
        if replacements:
            return self._replaced(changes, bare, replacements)
        for name in bare:
            self.current(name)  # Refuses a name that is no field.
            if not has_terminal():
                raise click.ClickException(f"There is no terminal for an editor. Write {name}=VALUE.")
            if not self.is_unchanged(name, text := self.in_editor(name)):
                changes[name] = self.parse(name, text)
        return changes

    def _replaced(
        self, changes: dict[str, Any], names: Sequence[str], replacements: Sequence[tuple[str, str]]
    ) -> dict[str, Any]:
        values = {name: changes.get(name, self.current(name)) for name in names or self.values}
        for old, new in replacements:
            after = {name: _replace_in(name, value, old, new) for name, value in values.items() if old}
            found = {name: value for name, value in after.items() if value is not values[name]}
            if not found:
                raise InvalidEditError(_why_not_replaced(values, old, new))
            values, changes = after, changes | found
        return changes


def _replace_in(name: str, value: Any, old: str, new: str) -> Any:
    from redraft.cli.replacing import replaced  # It loads pydantic.

    try:
        return replaced(value, old, new)
    except ValueError as error:
        raise InvalidEditError(
            f"Cannot replace {old!r} in {name}: {error}. Name the fields to replace in, or give {name}=VALUE."
        ) from error


def _why_not_replaced(values: Mapping[str, Any], old: str, new: str) -> str:
    for name, value in values.items():
        if old and old in (text := as_text(value)):
            example = "VALUE" if "\n" in text else text.replace(old, new).strip('"')
            return (
                f"In {name}, {old!r} is neither text nor a number, but part of something else, such as "
                "a longer number, a date, a key or an id. "
                f"Give the whole new value: {quote(f'{name}={example}')}"
            )
    return f"There is no {old!r} to replace in {', '.join(values) or 'any field'}."


def graphs_along(graph: Pregel, path: Sequence[str]) -> list[Pregel]:
    """Return the graph and its subgraphs down a path of nodes, as far as their code names them."""
    graphs = [graph]
    for name in path:
        graphs += [inner for _, inner in graphs[-1].get_subgraphs(namespace=name)]
    return graphs


def editable(session: Session, path: Sequence[str], names: Sequence[str]) -> list[str]:
    policy = Policy(graphs_along(session.graph, path))
    return [name for name in names if policy.allows(name, session.options.roles)]


def path_of(state: StateSnapshot) -> list[str]:
    ns = state.config["configurable"].get("checkpoint_ns") or ""
    return [part.partition(":")[0] for part in ns.split("|") if part and not part.isdigit()]


def save_edit(
    session: Session,
    state: StateSnapshot,
    place: StateSnapshot,
    values: Mapping[str, Any],
    reason: str | None,
) -> None:
    """Edit the thread at `state`, or the subgraph of it that `place` is."""
    config = session.at(checkpoint_ns=place.config["configurable"]["checkpoint_ns"])
    session.graph.edit_state(config, values, **session.who(reason), expect=head_of(state))


def find_step(session: Session, state: StateSnapshot, wanted: str) -> Step:
    """Name a step as `correct_step` does."""
    steps = session.graph.get_steps(state.config)
    named = [step for step in steps if wanted in (step.node, step_name(step))]
    latest = [step for step in named if step.run == steps[-1].run]
    found = latest or named or [step for step in steps if len(wanted) >= 8 and step.id.startswith(wanted)]
    if len(found) == 1:
        return found[0]
    problem = f"has {len(found)} steps named" if found else "has no finished step"
    branch = None if found else session.stored.branch()
    notes = [why_missing(branch, session.command("resume")) if branch else ""]
    notes.append(f"Choose an id from: {session.command('steps')}" if steps else "")
    advice = "\n".join(filter(None, notes))
    raise InvalidEditError(f"Thread {session.id!r} {problem} {wanted!r}. {advice}".strip())


def has_later_runs(session: Session, state: StateSnapshot, step: Step) -> bool:
    return session.graph.get_steps(state.config)[-1].run > step.run


def preview(
    session: Session, state: StateSnapshot, step: Step, values: Mapping[str, Any], how: Mapping[str, Any]
) -> Preview:
    session.require_settings()
    keywords: dict[str, Any] = {**session.who(), **how, "context": session.context}
    return session.graph.preview_correction(
        session.at(checkpoint_id=head_of(state)), step, values, **keywords
    )


def say_preview(forecast: Preview) -> None:
    say(f"Correcting {one_line(step_name(forecast.step))} changes:", bold=True)
    for name, (before, after) in forecast.changes.items():
        say_diff(name, before, after)
    say()
    rows = Counter((step_name(each.step), _VERDICTS[each.verdict], each.why) for each in forecast)
    if rows:
        counted = ((name if n == 1 else f"{name} (x{n})", *rest) for (name, *rest), n in rows.items())
        say_table(("STEP", "FORECAST", "WHY"), counted)
    else:
        say("No later step has run yet.")
    for warning in forecast.warnings:
        say(f"Warning: {one_line(warning)}", fg="yellow")


def preview_json(forecast: Preview) -> dict[str, Any]:
    return {
        "step": forecast.step.id,
        "changes": changes_json(forecast.changes),
        "forecast": [
            {"step": each.step.id, "node": step_name(each.step), "verdict": each.verdict, "why": each.why}
            for each in forecast
        ],
        "warnings": forecast.warnings,
    }


def changes_json(changes: Mapping[str, tuple[Any, Any]]) -> dict[str, Any]:
    return {name: {"before": before, "after": after} for name, (before, after) in changes.items()}


def save_correction(
    session: Session,
    state: StateSnapshot,
    step: Step,
    values: Mapping[str, Any],
    how: Mapping[str, Any],
    reason: str | None = None,
) -> str:
    """Return the thread's new head."""
    keywords = {**session.who(reason), **how, "expect": head_of(state)}
    config = session.graph.correct_step(session.config, step, values, **keywords)
    return str(config["configurable"]["checkpoint_id"])
