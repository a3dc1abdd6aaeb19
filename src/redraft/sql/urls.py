"""Reading what a person types after `--db`."""

from __future__ import annotations

import os
import re

from redraft.errors import StorageError

Location = str | os.PathLike[str]


def is_postgres(path_or_url: Location) -> bool:
    """Say whether a location names a PostgreSQL database."""
    return postgres_url(path_or_url) is not None


def postgres_url(location: Location) -> str | None:
    """Return the location as libpq takes it, or None if it is not PostgreSQL's."""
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
