"""LangGraph's database, read by LangGraph's own savers. Only the importer's child process loads this."""

from __future__ import annotations

import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from redraft.checkpoint.codec._classes import candidates
from redraft.compat import install
from redraft.constants import CONF
from redraft.errors import StorageError
from redraft.sql.urls import postgres_url, sqlite_path

_BATCH = 500


class Refusal(Exception):
    """One thread cannot be copied faithfully."""


class Source:
    """A database that LangGraph wrote, read through LangGraph's own savers."""

    def __init__(self, location: str, folder: str) -> None:
        url = postgres_url(location)
        try:
            self._serde = import_module("langgraph.checkpoint.serde.jsonplus").JsonPlusSerializer
            self._cipher = import_module("langgraph.checkpoint.serde.encrypted").EncryptedSerializer
            hooks = import_module("langgraph.checkpoint.serde.event_hooks")
            savers = import_module(f"langgraph.checkpoint.{'postgres' if url else 'sqlite'}")
        except ImportError as error:
            raise StorageError(
                f"Importing reads with LangGraph's savers ({error}). Install Redraft with its extra `import`."
            ) from error
        if url:
            self._conn = _read_only(url)
            self.saver, self._writes, self._mark = savers.PostgresSaver(self._conn), "checkpoint_writes", "%s"
        else:
            self._conn = _private_copy(sqlite_path(location), folder)
            self.saver, self._writes, self._mark = savers.SqliteSaver(self._conn), "writes", "?"
        self._is_postgres = bool(url)
        if not self._columns("checkpoints") and not self._columns("store"):
            raise StorageError("The source has none of LangGraph's tables. Check its path or URL.")
        self._has_paths = "task_path" in self._columns(self._writes)
        self._allowed: set[tuple[str, str]] = set()
        self._blocked: set[tuple[str, str]] = set()
        self.script = "__main__"
        """The module that holds the classes which were stored while it ran as a script."""
        hooks.register_serde_event_listener(self._note)
        self._allow()
        # From here on, stored Sends and Interrupts come back as ours, and so does the application.
        for name in [name for name in sys.modules if name.partition(".")[0] == "langgraph"]:
            del sys.modules[name]
        install()

    def _note(self, event: dict[str, str]) -> None:
        if event["kind"] == "msgpack_blocked":
            self._blocked.add((event["module"], event["name"]))

    def _allow(self) -> None:
        """Let LangGraph build only the classes that are loaded, so that stored bytes import nothing."""
        serde = self._serde(allowed_msgpack_modules=sorted(self._allowed) or None)
        is_encrypted = "LANGGRAPH_AES_KEY" in os.environ
        self.saver.serde = self._cipher.from_pycryptodome_aes(serde) if is_encrypted else serde

    def _query(self, query: str, *parameters: Any) -> list[Any]:
        return list(self._conn.execute(query, parameters).fetchall())

    def _columns(self, table: str) -> set[str]:
        if self._is_postgres:
            query = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s)"
        else:
            query = "SELECT name FROM pragma_table_info(?)"
        return {name for (name,) in self._query(query, table)}

    def threads(self) -> list[str]:
        """Return the ids of its threads, in order."""
        if not self._columns("checkpoints"):
            return []
        return [str(id) for (id,) in self._query("SELECT DISTINCT thread_id FROM checkpoints ORDER BY 1")]

    def task_paths(self, thread_id: str) -> dict[str, str]:
        """Return where each task that wrote stood in its step. The saver interface leaves that out."""
        query = f"SELECT DISTINCT task_id, task_path FROM {self._writes} WHERE thread_id = {self._mark}"
        return {id: path for id, path in self._query(query, thread_id) if path} if self._has_paths else {}

    def checkpoints(self, thread_id: str) -> list[Any]:
        """Return a thread's tuples, oldest first."""
        while True:
            self._blocked.clear()
            found = list(self.saver.list({CONF: {"thread_id": thread_id}}))
            if not self._blocked:
                return sorted(found, key=lambda saved: saved.checkpoint["id"])
            lacking = {at for at in self._blocked if at in self._allowed or not self._provide(*at)}
            self._allow()
            if lacking:
                names = ", ".join(sorted(map(".".join, lacking)))
                raise Refusal(f"It holds {names}. Name a graph whose code loads that, with --graph.")

    def _provide(self, module: str, name: str) -> bool:
        """Put a loaded class where its stored name says that it is."""
        cls = next(candidates(f"{self.script if module == '__main__' else module}:{name}"), None)
        if cls is not None:
            setattr(sys.modules.setdefault(module, ModuleType(module)), name, cls)
            self._allowed.add((module, name))
        return cls is not None

    def items(self) -> Iterator[list[Any]]:
        """Yield the store's items in batches. Its own search would hide their expiry, or renew it."""
        if not (columns := self._columns("store")) >= {"prefix", "key", "value"}:
            return
        expiry = "ttl_minutes, expires_at" if "expires_at" in columns else "NULL, NULL"
        cursor = self._conn.execute(f"SELECT prefix, key, value, created_at, updated_at, {expiry} FROM store")
        while rows := cursor.fetchmany(_BATCH):
            yield [self._item(*row) for row in rows]

    def _item(
        self, prefix: str, key: str, value: Any, made: Any, changed: Any, ttl: Any, end: Any
    ) -> list[Any]:
        item = {
            "namespace": tuple(prefix.split(".")),
            "key": key,
            "value": value if self._is_postgres else json.loads(value),
            "created_at": _moment(made),
            "updated_at": _moment(changed),
        }
        return [item, ttl, end and _moment(end)]


def _moment(stored: datetime | str) -> datetime:
    moment = datetime.fromisoformat(stored) if isinstance(stored, str) else stored
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


def _read_only(url: str) -> Any:
    import psycopg

    conn = psycopg.connect(url, autocommit=True, prepare_threshold=None)
    conn.execute("SET default_transaction_read_only = on")
    return conn


def _private_copy(path: str, folder: str) -> Any:
    """LangGraph's saver migrates the tables that it opens, so it gets a copy."""
    copy = sqlite3.connect(os.path.join(folder, "source.db"), check_same_thread=False)
    with closing(sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)) as original:
        original.backup(copy)
    return copy
