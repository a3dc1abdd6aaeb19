"""Opening a store from what a person types after `--db`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from redraft.sql.urls import Location, postgres_url, sqlite_path

if TYPE_CHECKING:
    from redraft.store.base import BaseStore


def open_store(path_or_url: Location, **options: Any) -> BaseStore:
    """Like `open_saver`. The options are those of the store's `from_conn_string`, such as `index`."""
    if url := postgres_url(path_or_url):
        from redraft.store.postgres import PostgresStore

        return PostgresStore.from_conn_string(url, **options)
    from redraft.store.sqlite import SqliteStore

    return SqliteStore.from_conn_string(sqlite_path(path_or_url), **options)
