import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date

import pytest

from redraft.cache import _entries
from redraft.cache.memory import InMemoryCache
from redraft.cache.redis import RedisCache
from redraft.cache.sqlite import SqliteCache
from redraft.errors import StorageError, UnsupportedError

A, AB, B = (("a",), "k"), (("a", "b"), "k"), (("b",), "k")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache.db"


@pytest.fixture(params=["memory", "sqlite"])
def cache(request, path):
    if request.param == "memory":
        yield InMemoryCache()
    else:
        with SqliteCache(path=path) as cache:
            yield cache


def sql(path, statement):
    with closing(sqlite3.connect(path)) as conn, conn:
        return conn.execute(statement).fetchall()


def test_hits_are_typed_copies(cache):
    value = [("day", date(2024, 1, 1)), {1}]
    cache.set({A: (value, None), B: (None, None)})
    value.append("after set")
    cache.get([A])[A].append("after get")
    assert cache.get([A, AB, B]) == {A: [("day", date(2024, 1, 1)), {1}], B: None}


def test_entries_expire_and_are_dropped(cache, path, monkeypatch):
    start = _entries.now()
    cache.set({A: (1, 100), B: (2, None), AB: (3, 0)})
    assert cache.get([A, AB, B]) == {A: 1, B: 2}
    monkeypatch.setattr(_entries, "now", lambda: start + 1000)
    assert cache.get([A, B]) == {B: 2}
    cache.set({(("c",), str(n)): (n, None) for n in range(9)})
    assert len(sql(path, "SELECT 1 FROM redraft_cache") if path.exists() else cache._entries) == 10


async def test_clearing_takes_exact_namespaces(cache):
    await cache.aset(dict.fromkeys([A, AB, B], (1, None)))
    await cache.aclear([])
    await cache.aclear([("a",)])
    assert await cache.aget([A, AB, B]) == {AB: 1, B: 1}
    await cache.aclear()
    assert cache.get([AB, B]) == {}


def test_labels_and_keys_stay_text(cache):
    keys = [AB, (("a,b",), "k"), (("a.b",), "k"), (("%",), "'"), (("\0",), "\ud800"), ((), "")]
    cache.set({key: (number, None) for number, key in enumerate(keys)})
    cache.clear([("_",), ("a%",)])
    assert list(cache.get(keys).values()) == list(range(len(keys)))


def test_an_unstorable_value_is_a_miss_with_a_warning(cache):
    cache.set({A: ("old", None)})
    with pytest.warns(RuntimeWarning, match="not cached.*lock"):
        cache.set({A: (threading.Lock(), None), B: (2, None)})
    assert cache.get([A, B]) == {B: 2}


def test_threads_lose_no_entry(cache):
    keys = [(("a",), str(n)) for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: cache.set({key: (key, None)}), keys))
    assert cache.get(keys) == {key: key for key in keys}


def test_a_serializer_of_ones_own_is_used():
    class Shouting:
        def dumps_typed(self, value):
            return "text", value.encode()

        def loads_typed(self, data):
            return data[1].decode().upper()

    cache = InMemoryCache(serde=Shouting())
    cache.set({A: ("quiet", None)})
    assert cache.get([A]) == {A: "QUIET"}


def test_another_process_shares_hits_except_of_classes_unknown_here(path):
    program = f"""
import dataclasses, sys
from redraft.cache.sqlite import SqliteCache
@dataclasses.dataclass
class Rare: n: int
SqliteCache(path=sys.argv[1]).set({{{A}: (1, None), {B}: ([Rare(1)], None)}})
"""
    subprocess.run([sys.executable, "-c", program, path], check=True)
    with SqliteCache(path=path) as cache:
        assert cache.get([A, B]) == {A: 1}


def test_a_damaged_entry_is_a_miss_and_a_newer_format_an_error(path):
    with SqliteCache(path=path) as cache:
        cache.set({A: (1, None)})
        sql(path, "UPDATE redraft_cache SET value = x'02'")
        assert cache.get([A]) == {}
    sql(path, "UPDATE redraft_cache_format SET version = 99")
    with pytest.raises(StorageError, match=r"format 99.*upgrade"):
        SqliteCache(path=path)


def test_redis_is_unsupported():
    with pytest.raises(UnsupportedError, match="SqliteCache"):
        RedisCache(object(), prefix="app:")
