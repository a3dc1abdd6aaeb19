import sqlite3
from contextlib import closing

import aiosqlite
import pytest

from redraft.errors import StorageError
from redraft.store.sqlite import AsyncSqliteStore, SqliteStore

NS = ("a",)


@pytest.mark.parametrize("name", ["store.db", ":memory:"])
async def test_a_users_connection_serves_and_stays_open(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect(name, check_same_thread=False)) as conn:
        conn.row_factory = lambda cursor, row: {"row": row}
        with SqliteStore(conn) as store:
            await store.aput(NS, "k", {"n": 1})
            assert [item.key for item in store.search(NS, filter={"n": 1})] == ["k"]
        assert conn.execute("SELECT key FROM redraft_store").fetchall() == [{"row": ("k",)}]
    async with aiosqlite.connect(name) as conn, AsyncSqliteStore(conn) as store:
        await store.aput(NS, "j", {"n": 2})
        assert store.get(NS, "j").value == {"n": 2}


def test_a_read_only_file_can_be_read(tmp_path):
    with SqliteStore.from_conn_string(tmp_path / "store.db") as store:
        store.put(NS, "k", {})
    with SqliteStore.from_conn_string(f"file:{tmp_path}/store.db?mode=ro") as store:
        assert store.list_namespaces() == [NS]
        with pytest.raises(StorageError, match="read-only"):
            store.delete(NS, "k")


def test_a_full_disk_stores_none_of_a_write(tmp_path):
    with SqliteStore.from_conn_string(tmp_path / "store.db") as store:
        store.put(NS, "k", {"n": 1})
        store.conn.execute("PRAGMA max_page_count = 20")
        with pytest.raises(StorageError, match="disk is full"):
            store.put(NS, "k", {"n": "x" * 10**6})
        assert store.get(NS, "k").value == {"n": 1}


def test_empty_langgraph_tables_are_no_obstacle(tmp_path):
    from langgraph.store.sqlite import SqliteStore as Theirs

    with Theirs.from_conn_string(str(tmp_path / "store.db")) as theirs:
        theirs.setup()
    with SqliteStore.from_conn_string(tmp_path / "store.db") as store:
        assert store.search(()) == []
