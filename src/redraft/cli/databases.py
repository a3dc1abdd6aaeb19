"""Telling a person that a command does not use the database which their graph was compiled with."""

from __future__ import annotations

import os
from typing import Any

from redraft.cli.text import one_line, say
from redraft.sql.urls import postgres_url, sqlite_path

_PLACE = ("service", "host", "hostaddr", "port", "dbname")


def note_other_database(saver: Any, db: str) -> None:
    """Neither database is opened for this."""
    if (own := _place_of(saver)) is not None and own != (used := _place_named(db)):
        notice = f"Using {used}, not the graph's own database. To choose another, give --db."
        say(one_line(notice), fg="yellow", err=True)


def _place_of(saver: Any) -> str | None:
    database: Any = getattr(saver, "database", None)
    if not hasattr(database, "is_postgres"):
        return None
    return _postgres_place(database.params()) if database.is_postgres else _sqlite_place(database.path)


def _place_named(db: str) -> str:
    url = postgres_url(db)
    if url is None:
        return _sqlite_place(sqlite_path(db))
    from redraft.sql.postgres import PostgresDatabase

    return _postgres_place(PostgresDatabase(url).params())


def _sqlite_place(path: str) -> str:
    return f"the SQLite database {':memory:' if path in ('', ':memory:') else os.path.realpath(path)}"


def _postgres_place(params: dict[str, Any]) -> str:
    """Name a database without its user and password."""
    params = {"port": 5432, **params}
    if params.get("host"):
        params.pop("hostaddr", None)  # An open connection reports the address that its host resolved to.
    return "the PostgreSQL database " + " ".join(f"{key}={params[key]}" for key in _PLACE if params.get(key))
