"""Reading the answer to a question, from an option or at the prompt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import click

from redraft.cli.questions import choices_of
from redraft.cli.text import ask, one_line, say
from redraft.cli.values import as_text, json_or_text, parse_json
from redraft.cli.views import say_changes
from redraft.review.thread import RequestedCall, question_kind, requested_calls
from redraft.types import Interrupt

_WHOLE_DECISIONS = ("approve", "reject")
"""Those that need nothing but their word."""


def parse_answer(text: str, question: Interrupt) -> Any:
    """Return the answer that a text stands for, given the question's kind and schema."""
    schema = question.response_schema if isinstance(question.response_schema, Mapping) else {}
    word, calls = text.strip().lower(), requested_calls(question)
    if calls and word in _WHOLE_DECISIONS:
        for call in calls:
            if word not in call.decisions:
                raise click.ClickException(f"The call of {call.name} takes: {' or '.join(call.decisions)}.")
        return _decided(question, [{"type": word} for _ in calls])
    if schema.get("type") == "boolean" and word in ("y", "yes", "n", "no"):
        return word.startswith("y")
    if schema.get("type") == "string" and not text.startswith('"'):
        return text
    # "False" as text would count as a yes.
    return json_or_text(text.lower() if word in ("true", "false") else text, "The answer")


def _decided(question: Interrupt, decisions: list[Any]) -> Any:
    return decisions[0] if question_kind(question.value) == "tool_call" else {"decisions": decisions}


def ask_for_answer(question: Interrupt) -> dict[str, Any]:
    """Return the person's answer under the question's id, or nothing if they leave it open."""
    if calls := requested_calls(question):
        return _ask_for_decisions(question, calls)
    if question_kind(question.value) == "effect" and (choices := choices_of(question)):
        text = _ask_for_word("Answer", choices)
    else:
        text = ask("Answer (text or JSON; Enter to leave it open)")
    return {question.id: parse_answer(text, question)} if text else {}


def _ask_for_word(subject: str, words: Sequence[str]) -> str:
    """Ask until a whole word or JSON is typed. A second "a" after the menu's must not allow a payment."""
    while typed := ask(one_line(f"{subject} ({', '.join(words)}; Enter to leave it open)")).strip():
        if typed.lower() in words:
            return typed.lower()
        if typed.startswith(("{", '"')):
            break
        say(f"Type one of: {', '.join(words)}.")
    return typed


def _ask_for_decisions(question: Interrupt, calls: Sequence[RequestedCall]) -> dict[str, Any]:
    decisions = []
    for number, call in enumerate(calls, 1):
        subject = call.name if len(calls) == 1 else f"call {number}, {call.name}"
        typed = _ask_for_word(f"Decision on {subject}", call.decisions)
        if typed and typed not in call.decisions:
            return {question.id: parse_answer(typed, question)}
        if not typed or (decision := _completed(typed, call)) is None:
            return {}
        decisions.append(decision)
    return {question.id: _decided(question, decisions)}


def _completed(word: str, call: RequestedCall) -> dict[str, Any] | None:
    """Ask for what a decision needs beside its word. Return None if the person backs out."""
    if word == "edit":
        args = _edited_arguments(call)
        say_changes({call.name: (call.args, args)})
        is_sure = click.confirm("Make the call with these arguments?", default=None)
        return {"type": word, "edited_action": {"name": call.name, "args": args}} if is_sure else None
    if word == "respond":
        message = ask("What the model gets in place of the tool's result")
        return {"type": word, "message": message} if message else None
    message = ask("Tell the model why (optional)") if word == "reject" else ""
    return {"type": word, "message": message} if message else {"type": word}


def _edited_arguments(call: RequestedCall) -> dict[str, Any]:
    args = dict(call.args)
    while typed := ask("Change (NAME=VALUE, or NAME for the editor; Enter when done)"):
        name, equals, text = typed.partition("=")
        if (name := name.strip()) not in args and not equals:
            say(f"The arguments are: {one_line(', '.join(map(str, args)))}.")
            continue
        if not equals:
            text = (click.edit(f"{as_text(args[name])}\n", require_save=False) or "").removesuffix("\n")
        try:
            args[name] = _argument(text, name, args.get(name))
        except click.ClickException as error:
            say(error.format_message(), fg="red")
    return args


def _argument(text: str, name: str, current: Any) -> Any:
    if isinstance(current, str):
        return text
    what = f"The new value of {name!r}"
    return json_or_text(text, what) if current is None else parse_json(text, what)
