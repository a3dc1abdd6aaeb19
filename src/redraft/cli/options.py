"""The options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

DEFAULT_DB = "redraft.db"
Decorator = Callable[[Any], Any]


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


db_option = click.option(
    "--db",
    default=DEFAULT_DB,
    envvar="REDRAFT_DB",
    show_default=True,
    show_envvar=True,
    metavar="PATH|URL",
    help="A SQLite file or a PostgreSQL URL.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value, and ask nothing.")
graph_option = click.option(
    "--graph",
    "target",
    metavar="FILE.py:NAME",
    help="The graph, in place of the one that the thread was run with.",
)
expect_option = click.option(
    "--expect", metavar="CHECKPOINT", help="Do nothing unless the thread is still at this checkpoint."
)
who_options = _together(
    click.option("--by", envvar="REDRAFT_USER", metavar="NAME", help="Who acts.  [default: your login name]"),
    click.option("--reason", help="Why, for the audit."),
    click.option("--role", "roles", multiple=True, help="A role that you hold. May be repeated."),
)
settings_options = _together(
    click.option("--context", metavar="JSON|@FILE", help="The run's context. It is not stored."),
    click.option(
        "--config", metavar="JSON|@FILE", help="Configurable values. Plain ones go into the metadata."
    ),
)
run_options = _together(
    settings_options,
    click.option("--recursion-limit", type=click.IntRange(min=1), help="Fail after this many steps."),
    click.option(
        "--async/--sync",
        "is_async",
        default=None,
        help="Whether to run in an event loop.  [default: if a node or router is async]",
    ),
    click.option("--no-prompt", is_flag=True, help="Stop at a pause, even in a terminal."),
)
replace_option = click.option(
    "--replace",
    "replacements",
    nargs=2,
    multiple=True,
    metavar="OLD NEW",
    help="Replace text or a number in the named fields, or in all that hold it. May be repeated.",
)
