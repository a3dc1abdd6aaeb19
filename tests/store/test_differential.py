"""Random operations give the same answers as LangGraph's InMemoryStore."""

import random

import pytest
from langgraph.store import base as theirs
from langgraph.store.memory import InMemoryStore as Oracle

from redraft.store import base as ours

LABELS = ["a", "b", "a%", "_", "it's"]
OPERATORS = ["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]


def embed(texts):
    return [[rng.gauss(0, 1) for _ in range(6)] for rng in map(random.Random, texts)]


def labels(rng, least, extra=()):
    return tuple(rng.choices([*LABELS, *extra], k=rng.randint(least, 2)))


def value(rng):
    extras = {
        "tag": rng.choice(["x", "y", None]),
        "meta": {"v": rng.randrange(2)},
        "list": [rng.randrange(2)],
    }
    texts = {"text": str(rng.random()), "more": [str(rng.random()) for _ in range(rng.randrange(3))]}
    return {"n": rng.choice([0, 1, 2.5, "3"]), **texts, **dict(rng.sample(list(extras.items()), 2))}


def a_filter(rng):
    choices = {
        "n": {name: rng.randrange(4) for name in rng.sample(OPERATORS, rng.randint(1, 2))},
        "tag": rng.choice(["x", None, {"$ne": "y"}, {"$eq": "y"}]),
        "meta": rng.choice([{"v": 1}, {"v": {"$lt": 1}}, {"$eq": {"v": 0}}]),
        "list": [rng.randrange(2)],
    }
    return dict(rng.sample(list(choices.items()), rng.randrange(3)))


def seen(items):
    return [(item.namespace, item.key, item.value) for item in items if item]


@pytest.mark.parametrize("seed", range(3))
def test_random_operations_agree(open_store, seed):
    rng, index = random.Random(seed), {"dims": 6, "embed": embed, "fields": ["text", "more[*]"]}
    store, oracle = open_store(index=index), Oracle(index=dict(index))
    for _ in range(60):
        namespace, key = labels(rng, 1), rng.choice("jk")
        for each in (store, oracle):  # The oracle keeps an overwritten item's old vectors.
            each.delete(namespace, key)
        if rng.random() < 0.8:
            written = value(rng)
            for each in (store, oracle):
                each.put(namespace, key, written)
        address = labels(rng, 1), rng.choice("jk")
        assert seen([store.get(*address)]) == seen([oracle.get(*address)])

        prefix, wanted = labels(rng, 0)[:1], a_filter(rng)
        got, expected = (seen(each.search(prefix, filter=wanted, limit=99)) for each in (store, oracle))
        assert sorted(got) == sorted(expected)

        paging = {"limit": rng.randint(1, 4), "offset": rng.randrange(3)}
        options = {"query": str(rng.random()), "filter": wanted, **paging}
        got, expected = (each.search(prefix, **options) for each in (store, oracle))
        assert seen(got) == seen(expected)
        assert [item.score for item in got] == pytest.approx([item.score for item in expected], abs=1e-5)

        # The oracle goes on listing a namespace that was emptied, or only read.
        fresh = Oracle()
        fresh.batch([theirs.PutOp(*item) for item in seen(oracle.search((), limit=99))])
        options = {"prefix": labels(rng, 0, "***"), "suffix": labels(rng, 0, "***"), **paging}
        options["max_depth"] = rng.choice([None, 1, 2])
        assert store.list_namespaces(**options) == fresh.list_namespaces(**options)


def test_random_paths_select_the_same_texts():
    rng = random.Random(0)
    data = {"a": {"a": [1, {"b": "é"}], "b": True}, "b": [{"a": 1.5, "b": None}, {"a": ["x", "y"]}]}
    for _ in range(500):
        steps = rng.choices([".a", ".b", ".*", ".a[0]", ".a[*]", ".b[*]", ".b[-1]"], k=rng.randrange(4))
        path = "".join([*steps, rng.choice(["", ".{a,b}", ".{a.b,b}"])]).lstrip(".")
        assert ours.tokenize_path(path) == theirs.tokenize_path(path)
        assert ours.get_text_at_path(data, path) == theirs.get_text_at_path(data, path), path


def test_operations_and_items_have_the_same_shape():
    for name in ("GetOp", "PutOp", "SearchOp", "ListNamespacesOp", "MatchCondition"):
        one, other = getattr(ours, name), getattr(theirs, name)
        assert (one._fields, one._field_defaults) == (other._fields, other._field_defaults)
    parts = ["a"], "k", {"n": 1}, "2024-01-01T00:00:00+00:00", "2024-01-02T00:00:00+00:00", 0.5
    assert repr(ours.SearchItem(*parts)) == repr(theirs.SearchItem(*parts))
    assert set(theirs.__all__) <= set(ours.__all__)
