"""The review prompt that a terminal shows at a pause."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import click

from redraft.cli import revising
from redraft.cli.failures import message_for
from redraft.cli.revising import Fields, editable
from redraft.cli.session import Session, fields_of, head_of, subgraphs_of
from redraft.cli.text import one_line, say, say_table
from redraft.cli.values import as_text, parse_answer
from redraft.cli.views import brief, headline, say_diff, say_question, say_state, step_name
from redraft.errors import ConflictError, EditDeniedError, InvalidEditError
from redraft.types import Command, StateSnapshot

_LONGEST_TYPED = 60


class Go(NamedTuple):
    """How a run goes on: its input, and the keywords that say who sent it and at which checkpoint."""

    input: Any
    keywords: Mapping[str, Any]


def approval(session: Session, state: StateSnapshot, answers: Mapping[str, Any]) -> Go:
    return Go(Command(resume=dict(answers)) if answers else None, {**session.who(), "expect": head_of(state)})


def review(session: Session) -> Go | None:
    """Ask until the person lets the run go on, or leaves."""
    shown = None
    while (state := session.state()).next:
        if head_of(state) != shown:
            shown = head_of(state)
            say(f"\n{headline(session.id, 'interrupted', state)}", bold=True)
            say_state(state, session.stored)
        actions: dict[str, Callable[[Session, StateSnapshot], Go | None]] = {
            "answer" if state.interrupts else "approve": _answer,
            "edit": _edit,
            "correct": _correct,
        }
        menu = ", ".join(f"[{word[0]}]{word[1:]}" for word in (*actions, "leave"))
        say()
        try:
            if (chosen := _choose(menu.replace("orrect", "orrect a step"), [*actions, "leave"])) == "leave":
                return None
            if (go := actions[chosen](session, state)) is not None:
                return go
        except click.Abort:
            say()
            return None
        except (click.ClickException, ConflictError, EditDeniedError, InvalidEditError) as error:
            say(message_for(error), fg="red")
    return None


def _choose(question: str, words: Sequence[str]) -> str:
    """There is no default, so that a stray Enter approves nothing."""
    while True:
        typed = click.prompt(question).strip().lower()
        if len(found := [word for word in words if typed and word.startswith(typed)]) == 1:
            return found[0]
        say(f"Type one of: {', '.join(words)}.")


def _pick(question: str, names: Sequence[str]) -> int | None:
    """Return the place of the name that was typed or numbered. An empty line goes back."""
    while typed := _ask(f"{question} (number or name; Enter to go back)").strip():
        if typed.isdecimal() and 1 <= int(typed) <= len(names):
            return int(typed) - 1
        if names.count(typed) == 1:
            return names.index(typed)
        say(f"Type a number from 1 to {len(names)}.")
    return None


def _ask(question: str) -> str:
    return str(click.prompt(question, default="", show_default=False))


def _answer(session: Session, state: StateSnapshot) -> Go | None:
    answers = {}
    for question in state.interrupts:
        if len(state.interrupts) > 1:
            say_question(question, state, session.stored)
        if text := _ask("Answer (text or JSON; Enter to leave it open)"):
            answers[question.id] = parse_answer(text, question)
    return approval(session, state, answers) if answers or not state.interrupts else None


def _edit(session: Session, state: StateSnapshot) -> None:
    choices = {}
    for label, place in (("", state), *subgraphs_of(state)):
        fields = Fields(session.graph, path := revising.path_of(place), fields_of(place))
        for name in editable(session, path, list(fields.graph.plan.fields.by_name)):
            choices[f"{label}|{name}" if label else name] = place, fields, name
    if not choices:
        return say("No field is editable with your roles.")
    rows = ((i, key, brief(f.values.get(name))) for i, (key, (_, f, name)) in enumerate(choices.items(), 1))
    say_table(("#", "FIELD", "VALUE"), rows)
    if (index := _pick("Field", list(choices))) is None:
        return None
    place, fields, name = list(choices.values())[index]

    def save(value: Any) -> None:
        say_diff(name, fields.values.get(name), value)
        if click.confirm("Save this edit?", default=None):
            revising.save_edit(session, state, place, {name: value}, _reason(session))
            say("Saved.", fg="green")

    _change(fields, name, save)
    return None


def _correct(session: Session, state: StateSnapshot) -> Go | None:
    steps = [s for s in session.graph.get_steps(state.config) if editable(session, s.path, list(s.writes))]
    if not steps:
        say("No finished step wrote a field that you may change.")
        return None
    rows = ((i, step_name(step), ", ".join(step.writes)) for i, step in enumerate(steps, 1))
    say_table(("#", "STEP", "WROTE"), rows)
    if (index := _pick("Step", [step_name(step) for step in steps])) is None:
        return None
    step, how = steps[index], {}
    names = editable(session, step.path, list(step.writes))
    if len(names) > 1:
        say_table(("#", "FIELD", "VALUE"), ((i, n, brief(step.writes[n])) for i, n in enumerate(names, 1)))
    if (index := _pick("Field", names) if len(names) > 1 else 0) is None:
        return None
    name = names[index]
    if revising.has_later_runs(session, state, step):
        how["later_runs"] = _choose("Later runs followed it. [r]eplay or [d]rop them", ("replay", "drop"))

    def save(value: Any) -> Go | None:
        revising.say_preview(revising.preview(session, state, step, {name: value}, how))
        if not click.confirm("Apply this correction?", default=None):
            return None
        head = revising.save_correction(session, state, step, {name: value}, how, _reason(session))
        return Go(None, {"expect": head})

    go: Go | None = _change(Fields(session.graph, step.path, step.writes), name, save)
    return go


def _change(fields: Fields, name: str, save: Callable[[Any], Any]) -> Any:
    """Get a new value and save it. Work done in the editor survives a refusal."""
    current = as_text(fields.values.get(name))
    is_short = "\n" not in current and len(current) <= _LONGEST_TYPED
    if is_short and (typed := _ask(f"New value of {one_line(name)} (Enter for the editor)")):
        return save(fields.parse(name, typed))
    text = None
    while not fields.is_unchanged(name, text := fields.in_editor(name, text)):
        with fields.keeping_work():
            try:
                return save(fields.parse(name, text))
            except (click.ClickException, InvalidEditError) as error:
                say(message_for(error), fg="red")
        if not click.confirm("Open your text again?", default=True):
            return None
    return say("Nothing changed.")


def _reason(session: Session) -> str | None:
    return session.options.reason or _ask("Reason (optional)") or None
