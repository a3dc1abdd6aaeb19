"""Reading changes, and saving edits and rejections, as the commands and the review prompt both do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from shlex import quote
from tempfile import NamedTemporaryFile
from typing import Any

import click

from redraft.cli.session import ThreadSession
from redraft.cli.text import has_terminal, say
from redraft.cli.values import as_text, parse_field, parse_json, read_object, read_text
from redraft.errors import InvalidEditError
from redraft.review.thread import GraphFields, PausedGraph, ThreadView

_MASK = '"**********"'


class FieldEditor:
    """Values that a person is about to change: a state, or what a step wrote."""

    def __init__(self, fields: GraphFields, values: Mapping[str, Any]) -> None:
        self.fields, self.values = fields, values
        self._written: dict[str, str] = {}

    def editable(self, roles: Sequence[str]) -> list[str]:
        """Return the names of the values that someone with these roles may change."""
        return self.fields.editable(roles, self.values)

    def parse(self, name: str, text: str) -> Any:
        """Return the value that a text stands for in this field."""
        return parse_field(text, name, self.values.get(name), self.fields.annotations.get(name))

    def current(self, name: str) -> Any:
        """Return a field's value, or raise `InvalidEditError` if there is no such field."""
        if name not in self.values:
            self.fields.require(name)
        return self.values.get(name)

    def in_editor(self, name: str, start: str | None = None) -> str:
        """Return the text that the person saved."""
        value = self.current(name)
        if not isinstance(value, str) and _MASK in as_text(value):
            raise InvalidEditError(f"{name!r} holds a secret that is not shown. Give its whole new value.")
        text = self._text(name) if start is None else start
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
        """Say whether the editor gave back what it was given."""
        return text == self._text(name).replace("\r\n", "\n")

    def _text(self, name: str) -> str:
        value = self.values.get(name)
        return "" if value is None else as_text(value)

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


def save_edit(
    session: ThreadSession,
    view: ThreadView,
    place: PausedGraph,
    values: Mapping[str, Any],
    reason: str | None,
) -> None:
    """Edit the thread as it is in `view`, or the subgraph of it that `place` is."""
    if not all(send.is_handed_over for send in view.pending_sends(place)):
        session.require_settings()  # The edit calls the router that made these Sends.
    keywords: dict[str, Any] = {**session.who(reason), "expect": view.head, "context": session.context}
    session.graph.edit_state(session.at(checkpoint_ns=place.ns), values, **keywords)


def save_rejection(session: ThreadSession, view: ThreadView, reason: str | None = None) -> None:
    """End the run that is paused or has failed in `view`."""
    session.graph.reject(session.config, **session.who(reason), expect=view.head)
