"""The store's tables, and the checks made before they are first used."""

from __future__ import annotations

from typing import Final

from redraft.errors import StorageError
from redraft.store._sql.dialect import Dialect, Session

FORMAT: Final = 1

_TABLES = """
CREATE TABLE redraft_store (
    namespace {text} NOT NULL,
    key {text} NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    lifetime BIGINT,
    expires_at BIGINT,
    value {blob} NOT NULL,
    PRIMARY KEY (namespace, key)
);
CREATE INDEX redraft_store_expiry ON redraft_store (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE redraft_store_vectors (
    namespace {text} NOT NULL,
    key {text} NOT NULL,
    part INTEGER NOT NULL,
    embedding {vector} NOT NULL,
    PRIMARY KEY (namespace, key, part)
);
CREATE TABLE redraft_store_format (version INTEGER NOT NULL)
"""


def ensure_tables(dialect: Dialect, *, importing: bool) -> None:
    # Looking first lets a read-only file, or a user who may not create tables, open an existing store.
    with dialect.session(write=False) as session:
        if _is_current(dialect, session):
            return
        if not importing:
            _refuse_foreign(dialect, session)
    with dialect.session(write=True) as session:
        dialect.lock_schema(session)
        if not _is_current(dialect, session):
            tables = _TABLES.format(
                text=dialect.text_type, blob=dialect.blob_type, vector=dialect.vector_type
            )
            for statement in tables.split(";"):
                session.run(statement)
            session.run("INSERT INTO redraft_store_format VALUES (?)", [FORMAT])


def check_dims(dialect: Dialect, dims: int | None) -> int | None:
    """Return the size of vectors, which must be that of any already stored."""
    with dialect.session(write=False) as session:
        found = session.fetch(f"SELECT {dialect.vector_dims} FROM redraft_store_vectors LIMIT 1")
    stored: int | None = found[0][0] if found else dims
    if dims and stored != dims:
        raise StorageError(
            f"The store in {dialect.name} holds vectors of {stored} dimensions, but the index has {dims}. "
            "Use the earlier model, or empty the table redraft_store_vectors and put the items again."
        )
    return stored


def _is_current(dialect: Dialect, session: Session) -> bool:
    if not dialect.has_table(session, "redraft_store_format"):
        return False
    [(version,)] = session.fetch("SELECT MAX(version) FROM redraft_store_format")
    if version != FORMAT:
        newer = isinstance(version, int) and version > FORMAT
        raise StorageError(
            f"The store in {dialect.name} has format {version}, and this Redraft reads format {FORMAT}. "
            + ("A newer Redraft wrote it: upgrade." if newer else "It is damaged: restore a backup.")
        )
    return True


def _refuse_foreign(dialect: Dialect, session: Session) -> None:
    theirs = all(dialect.has_table(session, name) for name in ("store_migrations", "store"))
    if theirs and session.fetch("SELECT 1 FROM store LIMIT 1"):
        raise StorageError(
            f"The store in {dialect.name} was written by LangGraph, whose tables Redraft does not read. "
            "Copy its items with `redraft import SOURCE --db TARGET`. The two may be the same database."
        )
