"""The review prompt that a terminal shows at a pause."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import click

from redraft.cli import correcting, revising
from redraft.cli.answers import ask_for_answer
from redraft.cli.correcting import Correction
from redraft.cli.failures import message_for
from redraft.cli.questions import say_question
from redraft.cli.revising import FieldEditor
from redraft.cli.session import ThreadSession
from redraft.cli.states import headline, say_state
from redraft.cli.text import ask, one_line, say, say_table
from redraft.cli.values import as_text
from redraft.cli.views import brief, say_changes
from redraft.errors import ConflictError, EditDeniedError, InvalidEditError
from redraft.review import Call, Step
from redraft.review.thread import ThreadView, step_name
from redraft.types import Command

_LONGEST_TYPED = 60


class Go(NamedTuple):
    """How a run goes on: its input, and the keywords that say who sent it and at which checkpoint."""

    input: Any
    keywords: Mapping[str, Any]


_Action = Callable[[ThreadSession, ThreadView], Go | None]


def approval(session: ThreadSession, view: ThreadView, answers: Mapping[str, Any]) -> Go:
    """Answer questions by id or, with no answers, approve the pause that is in `view`."""
    return Go(Command(resume=dict(answers)) if answers else None, {**session.who(), "expect": view.head})


def review(session: ThreadSession) -> Go | None:
    """Ask until the person lets the run go on, or leaves."""
    shown = None
    while (view := session.view()).state.next:
        if (view.head, view.state.interrupts) != shown:  # A question can change at the same checkpoint.
            shown = view.head, view.state.interrupts
            say(f"\n{headline(view, session.status())}", bold=True)
            say_state(view)
        menu = _menu(view)
        say()
        try:
            chosen = _choose(", ".join([*(label for label, _ in menu.values()), "[l]eave"]), [*menu, "leave"])
            if chosen == "leave":
                return None
            _, action = menu[chosen]
            if (go := action(session, view)) is not None:
                return go
        except click.Abort:
            say()
            return None
        except (click.ClickException, ConflictError, EditDeniedError, InvalidEditError) as error:
            say(message_for(error), fg="red")
    return None


def _menu(view: ThreadView) -> dict[str, tuple[str, _Action]]:
    """Return the label and the action for each word that may be typed."""
    menu: dict[str, tuple[str, _Action]] = {}
    if view.outdated:  # Not under "a", which a hand that is used to approving would press.
        menu["update"] = "[u]pdate by asking again", _ask_again
    elif view.state.interrupts:
        menu["answer"] = "[a]nswer", _answer
    else:
        menu["approve"] = "[a]pprove", _answer
    menu["edit"] = "[e]dit", _edit
    menu["correct"] = "[c]orrect a step", _correct
    menu["find"] = "[f]ind and correct a value", _find_and_correct
    menu["reject"] = "[r]eject", _reject
    return menu


def _choose(question: str, words: Sequence[str]) -> str:
    """Ask until the start of one word is typed. There is no default, so a stray Enter approves nothing."""
    while True:
        typed = click.prompt(question).strip().lower()
        if len(found := [word for word in words if typed and word.startswith(typed)]) == 1:
            return found[0]
        say(f"Type one of: {', '.join(words)}.")


def _pick(question: str, names: Sequence[str]) -> int | None:
    """Return the place of the name that was typed or numbered. An empty line goes back."""
    while typed := ask(f"{question} (number or name; Enter to go back)").strip():
        if typed.isdecimal() and 1 <= int(typed) <= len(names):
            return int(typed) - 1
        if names.count(typed) == 1:
            return names.index(typed)
        say(f"Type a number from 1 to {len(names)}.")
    return None


def _answer(session: ThreadSession, view: ThreadView) -> Go | None:
    answers: dict[str, Any] = {}
    for question in view.state.interrupts:
        if len(view.state.interrupts) > 1:
            say_question(question, view)
        answers |= ask_for_answer(question)
    return approval(session, view, answers) if answers or not view.state.interrupts else None


def _ask_again(session: ThreadSession, view: ThreadView) -> Go:
    return approval(session, view, {})


def _reject(session: ThreadSession, view: ThreadView) -> None:
    if click.confirm("End this run without running what is due?", default=None):
        revising.save_rejection(session, view, _reason(session))


def _pick_field(values: Mapping[str, Any]) -> str | None:
    names = list(values)
    say_table(("#", "FIELD", "VALUE"), ((i, name, brief(values[name])) for i, name in enumerate(names, 1)))
    index = _pick("Field", names)
    return None if index is None else names[index]


def _edit(session: ThreadSession, view: ThreadView) -> None:
    choices = {}
    for graph in view.graphs:
        for field in graph.fields.editable(session.options.roles):
            choices[f"{graph.name}|{field}" if graph.name else field] = graph, field
    if not choices:
        return say("No field is editable with your roles.")
    chosen = _pick_field({label: graph.values.get(field) for label, (graph, field) in choices.items()})
    if chosen is None:
        return None
    place, name = choices[chosen]

    def save(value: Any) -> None:
        say_changes({name: (place.values.get(name), value)})
        if click.confirm("Save this edit?", default=None):
            revising.save_edit(session, view, place, {name: value}, _reason(session))
            say("Saved.", fg="green")

    _change(FieldEditor(place.fields, place.values), name, save)
    return None


def _correct(session: ThreadSession, view: ThreadView) -> Go | None:
    roles = session.options.roles
    steps = [step for step in view.steps if view.fields_at(step).editable(roles, step.writes)]
    if not steps:
        say("No finished step wrote a field that you may change.")
        return None
    rows = ((i, step_name(step), ", ".join(step.writes)) for i, step in enumerate(steps, 1))
    say_table(("#", "STEP", "WROTE"), rows)
    if (index := _pick("Step", [step_name(step) for step in steps])) is None:
        return None
    step = steps[index]
    editor = correcting.editor_of(view, step)
    names = editor.editable(roles)
    name = names[0] if len(names) == 1 else _pick_field({field: step.writes[field] for field in names})
    if name is None:
        return None
    how = _how(view, step)
    go: Go | None = _change(
        editor, name, lambda value: _apply(Correction(session, view, step, {name: value}, how))
    )
    return go


def _find_and_correct(session: ThreadSession, view: ThreadView) -> Go | None:
    if not (old := ask("Wrong text or number (Enter to go back)")).strip():
        return None
    origin = correcting.find_origin(session, view, old)
    values = correcting.editor_of(view, origin).changes((), [(old, ask("Replace it with"))])
    return _apply(Correction(session, view, origin, values, _how(view, origin)))


def _how(view: ThreadView, subject: Step | Call) -> dict[str, Any]:
    if not correcting.has_later_runs(view, subject):
        return {}
    return {"later_runs": _choose("Later runs followed it. [r]eplay or [d]rop them", ("replay", "drop"))}


def _apply(correction: Correction) -> Go | None:
    correcting.say_preview(correction.preview())
    if not click.confirm("Apply this correction?", default=None):
        return None
    return Go(None, {"expect": correction.save(_reason(correction.session))})


def _change(editor: FieldEditor, name: str, save: Callable[[Any], Any]) -> Any:
    """Get a new value and save it. Work done in the editor survives a refusal."""
    current = as_text(editor.values.get(name))
    is_short = "\n" not in current and len(current) <= _LONGEST_TYPED
    if is_short and (typed := ask(f"New value of {one_line(name)} (Enter for the editor)")):
        return save(editor.parse(name, typed))
    text = None
    while not editor.is_unchanged(name, text := editor.in_editor(name, text)):
        with editor.keeping_work():
            try:
                return save(editor.parse(name, text))
            except (click.ClickException, InvalidEditError) as error:
                say(message_for(error), fg="red")
        if not click.confirm("Open your text again?", default=True):
            return None
    return say("Nothing changed.")


def _reason(session: ThreadSession) -> str | None:
    return session.options.reason or ask("Reason (optional)") or None
