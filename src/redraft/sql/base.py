"""What SQLite and PostgreSQL have in common."""

from __future__ import annotations

from redraft.errors import StorageError


def unstorable_text(error: UnicodeEncodeError) -> StorageError:
    return StorageError(
        f"Cannot store or look up {error.object[:80]!r}: it holds a lone surrogate, which is not valid "
        "Unicode. Use another id or name."
    )
