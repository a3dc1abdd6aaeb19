"""Writing to the terminal. All text passes through `plain`, so none of it can act as an escape sequence."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters but for tab and newline, those that reorder a line, and those that cannot be encoded."""


def plain(text: str) -> str:
    """Write control characters as escapes."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    """Make a text plain, put it on one line, and cut it to `width`."""
    line = " ".join(plain(text).split())
    return line if width is None or len(line) <= width else f"{line[: width - 3]}..."


def say(text: str = "", *, err: bool = False, **style: Any) -> None:
    """Print a text as plain, in one of click's styles."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    text = plain(text).encode(encoding, "backslashreplace").decode(encoding)
    click.echo(click.style(text, **style) if style else text, err=err)


def say_json(value: Any) -> None:
    """Print a value as JSON."""
    from redraft.checkpoint.codec import to_jsonable

    click.echo(json.dumps(to_jsonable(value), indent=2))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], depths: Sequence[int] = ()) -> None:
    """Print a table, with rows indented by `depths`. No cell is cut or wrapped, so ids can be copied."""
    lines = [list(header), *([one_line(str(cell)) for cell in row] for row in rows)]
    for line, depth in zip(lines[1:], depths, strict=False):
        line[0] = "  " * depth + line[0]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        say(text.rstrip(), bold=line is lines[0])


def ask(question: str) -> str:
    """Return the line that the person types, which may be empty."""
    return str(click.prompt(question, default="", show_default=False))


def has_terminal() -> bool:
    """Say whether both input and output are a terminal."""
    return sys.stdin.isatty() and sys.stdout.isatty()
