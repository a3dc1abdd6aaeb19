"""What every store does, on memory, SQLite and PostgreSQL."""

import asyncio
import enum
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from redraft.errors import UnstorableValueError
from redraft.store.base import GetOp, InvalidNamespaceError, ListNamespacesOp, MatchCondition, PutOp, SearchOp

NS = ("users", "ada")


@dataclass
class Point:
    x: int


class Colour(enum.StrEnum):
    RED = "crimson"


def keys(items):
    return sorted(item.key for item in items)


def test_an_item_is_put_replaced_and_deleted(store, clock):
    assert store.get(NS, "k") is None
    store.put(NS, "k", {"a": 1})
    first = store.get(NS, "k")
    assert (first.namespace, first.key, first.value) == (NS, "k", {"a": 1})
    assert first.created_at == first.updated_at and first.created_at.tzinfo is UTC
    clock.advance(1)
    store.put(NS, "k", {})
    second = store.get(NS, "k")
    assert second.value == {}
    assert second.created_at == first.created_at == second.updated_at - timedelta(minutes=1)
    store.delete(NS, "k")
    store.delete(NS, "k")
    assert (store.get(NS, "k"), store.search(()), store.list_namespaces()) == (None, [], [])


def test_values_come_back_with_their_types(store):
    value = {"t": (1, {2}), "when": datetime(2020, 1, 1), "sum": Decimal("1.10"), "p": Point(1), 3: b"\0"}
    store.put(NS, 7, value)
    assert repr(store.get(NS, "7").value) == repr(value)


def test_mutating_a_value_changes_nothing_stored(store):
    value = {"tags": ["a"]}
    store.put(NS, "k", value)
    value["tags"].append("after put")
    store.get(NS, "k").value["tags"].append("after get")
    store.search(NS)[0].value["tags"].append("after search")
    one, other = store.batch([GetOp(NS, "k")] * 2)
    one.value["tags"].append("twin")
    assert other.value == store.get(NS, "k").value == {"tags": ["a"]}


def test_labels_and_keys_stay_text(store):
    texts = [
        "a",
        "A",
        "ab",
        "a%",
        "%",
        "_",
        "a_",
        "a.b",
        "a/b",
        "a/",
        "a0",
        "%2F",
        "/",
        "'; --",
        '"',
        "\\",
        "?",
    ]
    texts += ["%s", "\0", "\ud800", "é", "e\u0301", "😀", " ", "a\n", "1", "01"]
    store.batch([PutOp((text,), text, {text: text}) for text in texts] + [PutOp(("a", "b"), "", {})])
    for text in texts:
        assert store.get((text,), text).value == {text: text}
        assert keys(store.search((text,))) == (["", "a"] if text == "a" else [text])
        assert keys(store.search((), filter={text: text})) == [text]
        assert store.list_namespaces(prefix=(text,), max_depth=1) == [(text,)]
    assert store.list_namespaces() == sorted([("a", "b"), *((text,) for text in texts)])


def test_filters(store):
    values = {
        "one": {"n": 1, "meta": {"lang": "en", "v": 2}, "tags": ["x", "y"], "day": "2024-05-01"},
        "ten": {"n": 10, "meta": {"lang": "fr"}, "tags": ("x",), "day": "2025-01-01", "on": date(2025, 1, 1)},
        "text": {"n": "2.5", "colour": Colour.RED, "note": "en"},
        "none": {"n": None, "meta": "en"},
    }
    store.batch([PutOp(NS, key, value) for key, value in values.items()])
    for wanted, expected in [
        ({}, "none one ten text"),
        ({"n": 1.0}, "one"),
        ({"n": None}, "none"),
        ({"n": {"$ne": 1}}, "none ten text"),
        ({"n": {"$gt": 2}}, "ten text"),
        ({"n": {"$gte": 1, "$lt": 10}}, "one text"),
        ({"n": {"$lte": "1"}}, "one"),
        ({"day": {"$gt": "2024-12-31"}}, "ten"),
        ({"on": {"$lt": date(2026, 1, 1)}}, "ten"),
        ({"meta": {"lang": "en"}}, "one"),
        ({"meta.lang": {"$eq": "fr"}}, "ten"),
        ({"meta.lang": {"$ne": "fr"}}, "none one text"),
        ({"meta": {"$eq": {"lang": "en"}}}, ""),
        ({"meta": {"v": {"$gt": 1}}, "n": 1}, "one"),
        ({"tags": ["x"]}, "ten"),
        ({"colour": "crimson"}, "text"),
    ]:
        assert keys(store.search(NS, filter=wanted)) == expected.split(), wanted


@pytest.mark.parametrize("wanted", [None, {"odd": True}])
def test_pages_cover_the_items_once(store, wanted):
    store.batch([PutOp((*NS, str(n % 3)), f"{n:02}", {"odd": n % 2 == 1}) for n in range(25)])
    pages = [store.search(NS, filter=wanted, offset=offset) for offset in (0, 10, 20, 30)]
    assert len(pages[0]) == 10
    assert keys(i for page in pages for i in page) == [f"{n:02}" for n in range(25) if n % 2 or not wanted]
    assert store.search(NS, filter=wanted, limit=0) == store.search(NS, filter=wanted, offset=10**30) == []


def test_a_filter_finds_items_beyond_the_first_rows(store):
    store.batch([PutOp(NS, f"{n:04}", {"n": n}) for n in range(600)])
    assert keys(store.search(NS, filter={"n": {"$gte": 598}})) == ["0598", "0599"]
    assert len(store.search(NS, filter={"n": {"$gte": 0}}, limit=10**30)) == 600


def test_memory_lists_the_oldest_first_and_databases_the_latest(store, kind, clock):
    for key in "bac":
        clock.advance(1)
        store.put(NS, key, {})
    assert "".join(item.key for item in store.search(NS)) == ("bac" if kind == "memory" else "cab")


def test_namespaces_are_matched_cut_and_paged(store):
    store.batch([PutOp(tuple(labels), "k", {}) for labels in ("abc", "abd", "axc", "ab", "zc")])

    def listed(**options):
        return " ".join("".join(namespace) for namespace in store.list_namespaces(**options))

    assert listed() == "ab abc abd axc zc"
    assert listed(prefix=("a", "*", "c")) == "abc axc"
    assert listed(prefix=("*", "b"), suffix=("d",)) == "abd"
    assert listed(suffix=("*", "*", "c")) == "abc axc"
    assert listed(suffix=("c",), max_depth=1) == "a z"
    assert listed(max_depth=2, offset=1, limit=1) == "ax"


def test_a_batch_reads_before_it_writes_and_its_last_write_counts(store):
    store.put(NS, "k", {"v": 0})
    ops = [PutOp(NS, "k", None), PutOp(NS, "k", {"v": 2}), GetOp(NS, "k"), SearchOp(NS), ListNamespacesOp()]
    _, nothing, item, found, namespaces = store.batch(iter(ops))
    assert (nothing, item.value, found, namespaces) == (None, {"v": 0}, [item], [NS])
    assert store.get(NS, "k").value == {"v": 2}
    assert store.batch([]) == []


def test_a_faulty_operation_is_refused_with_its_whole_batch(store):
    for op, error, message in [
        (PutOp((), "k", {}), InvalidNamespaceError, "empty"),
        (PutOp(("a", ""), "k", {}), InvalidNamespaceError, "empty strings"),
        (GetOp((1,), "k"), InvalidNamespaceError, "must be strings"),
        (SearchOp("users"), InvalidNamespaceError, "with a comma"),
        (PutOp(NS, "k", "text"), TypeError, "must be a dict"),
        (PutOp(NS, "k", {"lock": threading.Lock()}), UnstorableValueError, "'k' in .*ada.*lock"),
        (SearchOp(NS, {"n": {"$in": [1]}}), ValueError, r"Unsupported operator: \$in"),
        (SearchOp(NS, "n = 1"), TypeError, "filter is a dict"),
        (SearchOp(NS, limit=-1), ValueError, "limit"),
        (ListNamespacesOp((MatchCondition("infix", ("a",)),)), ValueError, "match type"),
        ("get", ValueError, "Unknown operation"),
    ]:
        with pytest.raises(error, match=message):
            store.batch([PutOp(NS, "sound", {}), op])
    assert store.search(()) == []


async def test_async_and_sync_calls_share_one_store(store):
    await asyncio.gather(*(store.aput(NS, str(n), {"n": n}) for n in range(5)))
    await store.adelete(NS, "0")
    assert await store.aget(NS, "1") == store.get(NS, "1") is not None
    assert keys(await store.asearch(NS, filter={"n": {"$lt": 3}})) == ["1", "2"]
    assert await store.alist_namespaces(prefix=NS[:1]) == [NS]


def test_overlapping_batches_from_threads_are_each_atomic(store):
    def write(number):
        names = "abcdef" if number % 2 else "fedcba"
        store.batch([PutOp(NS, name, {"by": number}) for name in names])
        return {item.value["by"] for item in store.search(NS)}

    with ThreadPoolExecutor(4) as pool:
        assert {len(writers) for writers in pool.map(write, range(24))} == {1}
