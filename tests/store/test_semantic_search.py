import threading
from datetime import date

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings

from redraft.store.base import PutOp, ensure_embeddings, get_text_at_path
from redraft.store.memory import InMemoryStore

NS = ("docs",)


def letters(texts):
    return [[text.count(letter) for letter in "xyz"] for text in texts]


INDEX = {"dims": 3, "embed": letters, "fields": ["title", "parts[*].text"]}


def scored(items):
    return [(item.key, round(item.score, 3)) for item in items if item.score is not None]


def test_items_rank_by_their_best_text(open_store):
    store = open_store(index=INDEX)
    store.put(NS, "half", {"title": "xy", "lang": "en"})
    store.put(NS, "part", {"title": "z", "parts": [{"text": "y"}, {"text": "xx"}], "lang": "fr"})
    store.put(NS, "own", {"title": "x", "body": "xyyy", "lang": "en"}, index=["body"])
    store.put(NS, "zero", {"title": "-"})
    store.put(("elsewhere",), "far", {"title": "x"})
    ranking = [("part", 1), ("half", 0.707), ("own", 0.316), ("zero", 0)]
    assert scored(store.search(NS, query="x")) == ranking
    assert scored(store.search(NS, query="x", offset=1, limit=2)) == ranking[1:3]
    assert scored(store.search(NS, query="x", filter={"lang": "en"}, offset=1)) == ranking[2:3]
    assert {item.score for item in store.search(NS, query="")} == {None}


def test_only_memory_appends_items_that_have_no_vector(open_store, kind):
    store = open_store(index=INDEX)
    store.put(NS, "plain", {"title": "x"}, index=False)
    store.put(NS, "ranked", {"title": "y"})
    found = [item.key for item in store.search(NS, query="x")]
    assert found == (["ranked", "plain"] if kind == "memory" else ["ranked"])


def test_an_earlier_value_is_never_matched(open_store, clock):
    store = open_store(index=INDEX, ttl={})
    for key in ("changed", "unindexed", "deleted", "swept"):
        store.put(NS, key, {"title": "x"}, ttl=1 if key == "swept" else None)
    store.put(NS, "changed", {"title": "y"})
    store.put(NS, "unindexed", {"title": "y"}, index=False)
    store.delete(NS, "deleted")
    clock.advance(2)
    store.sweep_ttl()
    store.batch([PutOp(NS, key, {}) for key in ("deleted", "swept")])
    assert scored(store.search(NS, query="x")) == [("changed", 0)]


def test_a_query_without_an_index_gives_unscored_items(store):
    store.put(NS, "k", {"title": "x"})
    assert [(item.key, item.score) for item in store.search(NS, query="x")] == [("k", None)]


async def test_an_async_function_serves_async_and_sync_calls(open_store):
    async def embed(texts):
        return letters(texts)

    store = open_store(index={"dims": 3, "embed": embed})
    await store.aput(NS, "k", {"a": "x", "b": "y"})
    assert scored(await store.asearch(NS, query="xy")) == [("k", 1)]
    store.put(NS, "k2", {"a": "z"})
    assert scored(store.search(NS, query="z"))[0] == ("k2", 1)


async def test_a_sync_function_runs_off_the_loop_and_once_for_a_batch():
    calls = []

    def embed(texts):
        calls.append((texts, threading.current_thread() is threading.main_thread()))
        return letters(texts)

    store = InMemoryStore(index={**INDEX, "embed": embed})
    await store.abatch([PutOp(NS, str(n), {"title": title}) for n, title in enumerate("xyx")])
    assert calls == [(["x", "y"], False)]


@pytest.mark.parametrize(
    ("vectors", "message"), [([[1, 2]], "2 dimensions"), ([], "0 vectors"), ([[1, 2, float("nan")]], "NaN")]
)
def test_a_faulty_vector_stores_nothing(vectors, message):
    store = InMemoryStore(index={**INDEX, "embed": lambda texts: vectors})
    with pytest.raises(ValueError, match=message):
        store.put(NS, "k", {"title": "x"})
    assert store.get(NS, "k") is None


def test_langchain_models_and_functions_are_both_embeddings():
    model = DeterministicFakeEmbedding(size=8)
    assert ensure_embeddings(model) is model
    assert isinstance(ensure_embeddings(letters), Embeddings)
    store = InMemoryStore(index={"dims": 8, "embed": model, "fields": ["title"]})
    store.batch([PutOp(NS, title, {"title": title}) for title in ("tea", "coffee")])
    assert scored(store.search(NS, query="coffee", limit=1)) == [("coffee", 1)]


@pytest.mark.parametrize(
    ("path", "texts"),
    [
        ("a.b", ["é"]),
        ("a", ['{"b": "é", "c": 2}']),
        ("a.*", ["2", "é"]),
        ("rows[*].v", ["1", "2"]),
        ("rows[-1].v", ["2"]),
        ("{rows[0].v, a.{b,c}}", ["1", "é", "2"]),
        ("day", ["2024-01-02"]),
        *[(path, []) for path in ("rows[2]", "rows[x]", "rows[", "a.b.c", "none", "missing", "{a")],
    ],
)
def test_paths_select_texts(path, texts):
    value = {"a": {"c": 2, "b": "é"}, "rows": ({"v": 1}, {"v": 2}), "day": date(2024, 1, 2), "none": None}
    assert get_text_at_path(value, path) == texts
