"""The options that several commands share."""

from __future__ import annotations

import click

DEFAULT_DB = "redraft.db"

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
