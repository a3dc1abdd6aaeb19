"""What both SQL stores do beyond the conformance suite."""

import asyncio
import json
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psycopg
import pytest

from redraft._context import CURRENT
from redraft.checkpoint.codec import Opaque
from redraft.errors import DamagedRecordError, StorageError, UnknownClassError
from redraft.store.base import Item
from redraft.store.postgres import AsyncPostgresStore, PostgresStore
from redraft.store.sqlite import AsyncSqliteStore, SqliteStore

NS = ("a",)


def index(dims):
    return {"dims": dims, "embed": lambda texts: [[1.0] * dims for _ in texts]}


@pytest.fixture(params=["sqlite", "postgres"])
def kind(request):
    return request.param


@pytest.fixture
def classes(kind):
    return (SqliteStore, AsyncSqliteStore) if kind == "sqlite" else (PostgresStore, AsyncPostgresStore)


@pytest.fixture
def sql(kind, location):
    with closing((sqlite3 if kind == "sqlite" else psycopg).connect(location)) as conn:

        def run(statement, commit=True):
            conn.execute(statement)
            if commit:
                conn.commit()

        yield run


async def test_either_name_opens_in_any_way_and_serves_both_kinds_of_call(classes, location):
    sync, aio = classes
    with sync.from_conn_string(location) as store:
        store.setup()
        await store.aput(NS, "k", {"n": 1}, ttl=0)
    with pytest.raises(StorageError, match="closed"):
        store.get(NS, "k")
    plain = aio.from_conn_string(location)
    assert plain.get(NS, "k").value == {"n": 1}
    plain.close()
    async with aio.from_conn_string(location, ttl={}) as store:
        await store.setup()
        assert await store.sweep_ttl() == 1
        running = await store.start_ttl_sweeper()
        assert await store.stop_ttl_sweeper()
        await running


async def test_a_waiting_write_leaves_the_event_loop_free(store, sql):
    store.put(NS, "k", {"n": 1})
    sql("UPDATE redraft_store SET updated_at = 0", commit=False)
    write = asyncio.create_task(store.aput(NS, "k", {"n": 2}))
    await asyncio.sleep(0.02)
    assert not write.done()
    sql("SELECT 1")
    await write
    assert store.get(NS, "k").value == {"n": 2}


def test_many_can_set_up_at_once(open_store):
    stores, barrier = [open_store(index=index(2)) for _ in range(6)], threading.Barrier(6)

    def start(number):
        barrier.wait()
        stores[number].setup()
        stores[number].put(NS, str(number), {})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(start, range(6)))
    assert len(stores[0].search(NS, query="any")) == 6


def test_a_newer_format_is_refused(open_store, sql):
    open_store().setup()
    sql("UPDATE redraft_store_format SET version = 99")
    with pytest.raises(StorageError, match=r"format 99.*upgrade"):
        open_store().get(NS, "k")


def test_langgraph_items_are_pointed_out_until_they_are_imported(kind, location, open_store):
    from langgraph.store.postgres import PostgresStore
    from langgraph.store.sqlite import SqliteStore

    with (SqliteStore if kind == "sqlite" else PostgresStore).from_conn_string(location) as theirs:
        theirs.setup()
        theirs.put(NS, "k", {"n": 1})
        store = open_store()
        for call in (store.setup, store.list_namespaces, lambda: store.put(NS, "k", {})):
            with pytest.raises(StorageError, match="redraft import"):
                call()
        assert store.import_items([(theirs.get(NS, "k"), None, None)]) == 1
        assert open_store().get(NS, "k").value == theirs.get(NS, "k").value == {"n": 1}


def test_importing_keeps_times_and_spares_later_writes(store):
    then = datetime(2024, 1, 1, tzinfo=UTC)
    old, changed = (
        Item(namespace=NS, key=key, value={}, created_at=then, updated_at=then + timedelta(1)) for key in "ab"
    )
    items = [(old, 5, then + timedelta(2)), (changed, None, None)]
    assert store.import_items(items) == 2
    store.put(NS, "b", {"later": True})
    assert store.import_items(items) == 0
    assert store.get(NS, "a", refresh_ttl=False) == old
    assert store.sweep_ttl() == 1
    assert [item.value for item in store.search(NS)] == [{"later": True}]


def test_a_damaged_item_is_named_and_can_be_replaced(store, sql):
    store.put(NS, "k", {"text": "sound"})
    sql("UPDATE redraft_store SET value = substr(value, 1, 9)")
    with pytest.raises(DamagedRecordError, match=r"'k' in \('a',\)"):
        store.search(NS, filter={"n": None})
    store.put(NS, "k", {})
    assert store.search(NS, filter={"n": None})[0].value == {}


def test_another_embedding_size_is_refused_until_the_vectors_are_gone(open_store):
    open_store(index=index(2)).put(NS, "k", {})
    with pytest.raises(StorageError, match=r"2 dimensions.*has 3"):
        open_store(index=index(3)).search(NS, query="any")
    open_store().put(NS, "k", {"changed": "without an index"})
    assert open_store(index=index(3)).search(NS, query="any") == []


def test_a_value_of_an_unknown_class_is_shown_but_kept_from_nodes(store, classes, location):
    program = f"""
import dataclasses, sys
from {classes[0].__module__} import {classes[0].__name__} as Store
Rare = dataclasses.dataclass(type("Rare", (), {{"__annotations__": {{"n": int}}}}))
Store.from_conn_string(sys.argv[1]).put(("a",), "k", {{"it": Rare(1)}})
"""
    subprocess.run([sys.executable, "-c", program, location], check=True)
    assert isinstance(store.get(NS, "k").value["it"], Opaque)
    token = CURRENT.set(SimpleNamespace(note_store_use=lambda write: None))
    try:
        with pytest.raises(UnknownClassError, match="Rare"):
            store.get(NS, "k")
    finally:
        CURRENT.reset(token)


def test_a_deserializer_is_given_json(classes, location):
    with classes[0](location, deserializer=lambda data: json.loads(data, parse_int=str)) as store:
        store.put(NS, "k", {"n": 1})
        assert store.get(NS, "k").value == store.search(NS)[0].value == {"n": "1"}
