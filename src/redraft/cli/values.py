"""Reading the values that people type or save."""

from __future__ import annotations

import json
import os
from typing import Any

import click

from redraft.checkpoint.codec import to_jsonable


def read_text(given: str) -> str:
    """Return an argument, or what the file holds that it names as `@file`. `@@` stands for `@`."""
    if not given.startswith("@") or given.startswith("@@"):
        return given.removeprefix("@")
    path = os.path.expanduser(given[1:])
    try:
        with click.open_file(path, encoding="utf-8-sig") as file:
            text: str = file.read()
    except OSError as error:
        raise click.ClickException(
            f"Cannot read {path}: {error.strerror}. For text that starts with @, write @@."
        ) from error
    except UnicodeDecodeError as error:
        raise click.ClickException(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return text.removesuffix("\n")


def parse_json(text: str, what: str) -> Any:
    """Parse JSON, or refuse with the place of the mistake. `what` names it in the message."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise click.ClickException(f"{what} is not valid JSON: {error.msg} at {where}.") from error
    except (RecursionError, ValueError) as error:
        raise click.ClickException(f"{what} is nested too deeply, or holds too long a number.") from error


def read_json(given: str, what: str) -> Any:
    """Parse an argument, or the file that it names, as JSON."""
    return parse_json(read_text(given), f"{what} {given}" if given.startswith("@") else what)


def read_object(given: str, what: str) -> dict[str, Any]:
    """Parse an argument, or the file that it names, as a JSON object."""
    value = read_json(given, what)
    if not isinstance(value, dict):
        raise click.ClickException(f'{what} must be a JSON object, such as {{"name": "value"}}.')
    return value


def json_or_text(text: str, what: str) -> Any:
    """What opens as JSON does must be JSON, so that a slip is not passed on as text."""
    try:
        return parse_json(text, what)
    except click.ClickException as error:
        if text.lstrip().startswith(("{", "[")):
            raise click.ClickException(f'{error.message} To give text, put it in "quotes".') from error
        return text


def parse_field(text: str, name: str, current: Any, annotation: Any) -> Any:
    """A field that holds text takes text as it is. Any other takes JSON."""
    if isinstance(current, str) or (current is None and annotation in (str, str | None)):
        return text
    what = f"The new value of {name!r}"
    return parse_json(text, what) if isinstance(current, list | dict) else json_or_text(text, what)


def as_text(value: Any) -> str:
    """Return text as it is, and anything else as indented JSON."""
    return value if isinstance(value, str) else json.dumps(to_jsonable(value), indent=2, ensure_ascii=False)
