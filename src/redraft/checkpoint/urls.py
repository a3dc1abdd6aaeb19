"""Opening a saver or a store from what a person types after `--db`."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from redraft.errors import StorageError

if TYPE_CHECKING:
    from redraft.checkpoint.log.saver import LogSaver
    from redraft.store.base import BaseStore

__all__ = ["is_postgres", "open_saver", "open_store", "sqlite_path"]

Location = str | os.PathLike[str]


def open_saver(path_or_url: Location, **options: Any) -> LogSaver:
    """Open a PostgreSQL URL, a SQLite path or URL, or ":memory:". Close the result, or use it in `with`."""
    if url := _postgres_url(path_or_url):
        from redraft.checkpoint.postgres import PostgresSaver

        return PostgresSaver.from_conn_string(url, **options)
    from redraft.checkpoint.sqlite import SqliteSaver

    return SqliteSaver.from_conn_string(sqlite_path(path_or_url), **options)


def open_store(path_or_url: Location, **options: Any) -> BaseStore:
    """Like `open_saver`. The options are those of the store's `from_conn_string`, such as `index`."""
    if url := _postgres_url(path_or_url):
        from redraft.store.postgres import PostgresStore

        return PostgresStore.from_conn_string(url, **options)
    from redraft.store.sqlite import SqliteStore

    return SqliteStore.from_conn_string(sqlite_path(path_or_url), **options)


def is_postgres(path_or_url: Location) -> bool:
    return _postgres_url(path_or_url) is not None


def _postgres_url(location: Location) -> str | None:
    text = os.fspath(location).strip()
    if match := re.match(r"postgres(ql)?(\+\w+)?://", text, re.IGNORECASE):  # As SQLAlchemy writes it, too.
        return "postgresql://" + text[match.end() :]
    return text if re.match(r"(host|hostaddr|port|dbname|user|password|service)\s*=", text) else None


def sqlite_path(location: Location) -> str:
    """Return the path in a location that is not PostgreSQL's. `sqlite:///a.db` is relative."""
    text = os.fspath(location)
    if not text.strip():
        raise StorageError("No database was named. Give a SQLite path or a postgresql:// URL.")
    if match := re.match(r"\s*sqlite3?(\+\w+)?:///?", text, re.IGNORECASE):
        text = text[match.end() :].strip() or ":memory:"
    elif (match := re.match(r"\s*([a-zA-Z][\w+.-]+):/", text)) and match[1] != "file":
        raise StorageError(
            f"Cannot open a database URL that starts with {match[0].strip()!r}. "
            "Give a SQLite path or a postgresql:// URL."
        )
    return os.path.expanduser(text)
