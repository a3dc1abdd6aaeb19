"""Opening a saver from what a person types after `--db`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from redraft.sql.urls import Location, is_postgres, postgres_url, sqlite_path
from redraft.store.urls import open_store

if TYPE_CHECKING:
    from redraft.checkpoint.log.saver import LogSaver

__all__ = ["Location", "is_postgres", "open_saver", "open_store", "sqlite_path"]


def open_saver(path_or_url: Location, **options: Any) -> LogSaver:
    """Open a PostgreSQL URL, a SQLite path or URL, or ":memory:". Close the result, or use it in `with`.

    If LANGGRAPH_AES_KEY is set and no `serde` is given, the saver encrypts with that key.
    """
    if options.get("serde") is None and "LANGGRAPH_AES_KEY" in os.environ:
        from redraft.checkpoint.serde.encrypted import EncryptedSerializer

        options["serde"] = EncryptedSerializer.from_pycryptodome_aes()
    if url := postgres_url(path_or_url):
        from redraft.checkpoint.postgres import PostgresSaver

        return PostgresSaver.from_conn_string(url, **options)
    from redraft.checkpoint.sqlite import SqliteSaver

    return SqliteSaver.from_conn_string(sqlite_path(path_or_url), **options)
