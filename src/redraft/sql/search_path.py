"""Keeping to the first schema of PostgreSQL's search path.

PostgreSQL looks for a table in one schema after another, and skips a schema that it cannot use. Either would
hand one tenant the tables of another.
"""

from __future__ import annotations

import re

from redraft.errors import StorageError
from redraft.sql.base import Transaction

_ENTRY = re.compile(r'"((?:[^"]|"")*)"|([^\s,]+)')
_NAME_BYTES = 63
_HOLDERS = """SELECT nspname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relname = ? AND nspname = ANY (current_schemas(false))
    ORDER BY array_position(current_schemas(false), nspname)"""


def first_schema(tx: Transaction) -> str:
    """Return the schema that the path names first, or raise `StorageError` if it cannot be used.

    Only `"$user"` may be missing, as it usually is in the default path.
    """
    query = "SELECT current_setting('search_path'), current_schema()::text, current_user::text"
    [(path, usable, user)] = tx.rows(query)
    named = _names(path)
    if usable == user:
        named = [user if name == "$user" else name for name in named]
    first = next((name for name in named if name != "$user"), user)
    if first != usable:
        raise StorageError(
            f"Cannot use the PostgreSQL database: its search_path ({path}) begins with the schema {first!r}, "
            "which does not exist or which this user may not use. Create the schema and grant USAGE on it, "
            "or take it off the path."
        )
    return first


def refuse_later_schema(tx: Transaction, table: str, contents: str) -> None:
    """Raise `StorageError` if a later schema has a table that the first one lacks."""
    first = first_schema(tx)
    holders = [schema for (schema,) in tx.rows(_HOLDERS, table)]
    if holders and first not in holders:
        raise StorageError(
            f"Redraft uses only the first schema of the search_path, {first!r}, but its tables for "
            f"{contents} are in {holders[0]!r}. To use those, put {holders[0]!r} first in the search_path. "
            f"To start empty ones in {first!r}, call setup() or run `redraft migrate`."
        )


def _names(path: str) -> list[str]:
    """Split a path as PostgreSQL does: fold the ASCII letters of unquoted names, and cut long names."""
    names = []
    for quoted, bare in _ENTRY.findall(path):
        name = bare.encode().lower() if bare else quoted.replace('""', '"').encode()
        names.append(name[:_NAME_BYTES].decode(errors="ignore"))
    return names
