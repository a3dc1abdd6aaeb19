"""What a third party's store gets from the base classes."""

import asyncio
import inspect
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from redraft._context import CURRENT
from redraft.checkpoint import codec
from redraft.store.base import BaseStore, GetOp, InvalidNamespaceError, PutOp, validate_op_namespace
from redraft.store.base.batch import AsyncBatchedBaseStore
from redraft.store.memory import InMemoryStore

NS = ("a",)
CALLS = [
    ("get", (NS, "k"), {}, "read"),
    ("search", (NS,), {}, "read"),
    ("list_namespaces", (), {}, "read"),
    ("put", (NS, "k", {}), {}, "wrote"),
    ("delete", (NS, "k"), {}, "wrote"),
    ("batch", ([GetOp(NS, "k")],), {}, "read"),
    ("batch", (), {"ops": [GetOp(NS, "k"), PutOp(NS, "k", None)]}, "read wrote"),
    ("batch", ([],), {}, ""),
]


@contextmanager
def task():
    uses = set()
    running = SimpleNamespace(note_store_use=lambda write: uses.add("wrote" if write else "read"))
    running.hand_over, running.has_let_go = lambda work, name: work, False
    token = CURRENT.set(running)
    yield lambda: " ".join(sorted(uses))
    CURRENT.reset(token)


class Batches:
    def batch(self, ops):
        return [op for op in ops]  # noqa: C416

    async def abatch(self, ops):
        return [op for op in ops]  # noqa: C416


class Echo(Batches, BaseStore):
    pass


class Shortcuts(Echo):
    def get(self, namespace, key):
        return None

    async def aput(self, namespace, key, value):
        return None


class Gathering(AsyncBatchedBaseStore):
    def __init__(self):
        super().__init__()
        self.batches = []

    async def abatch(self, ops):
        self.batches.append(ops)
        await asyncio.sleep(0)
        if any(getattr(op, "key", None) == "bad" for op in ops):
            raise OSError("refused")
        return ops


async def check_use_is_noted(store):
    for name, args, kwargs, expected in CALLS:
        with task() as noted:
            await asyncio.to_thread(getattr(store, name), *args, **kwargs)
        assert noted() == expected, name
        with task() as noted:
            await getattr(store, f"a{name}")(*args, **kwargs)
        assert noted() == expected, f"a{name}"


async def test_our_stores_note_each_use_on_the_task(store):
    await check_use_is_noted(store)


@pytest.mark.parametrize("cls", [Echo, Shortcuts, Gathering])
async def test_third_party_stores_note_each_use_on_the_task(cls):
    await check_use_is_noted(cls())


def test_noting_leaves_methods_as_they_were():
    assert Echo().batch(iter([GetOp(NS, "k")])) == [GetOp(NS, "k")]
    assert inspect.iscoroutinefunction(Shortcuts.aput)
    assert list(inspect.signature(Shortcuts().get).parameters) == ["namespace", "key"]
    with pytest.raises(TypeError, match="abstract"):
        type("Incomplete", (BaseStore,), {})()


async def test_gathered_calls_share_a_batch_but_not_their_tasks():
    store = Gathering()

    async def call(method, *args):
        with task() as noted:
            await method(NS, "k", *args)
        return noted()

    calls = call(store.aget), call(store.aput, {"v": 1}), call(store.aput, {"v": 2})
    assert await asyncio.gather(*calls) == ["read", "wrote", "wrote"]
    assert store.batches == [[GetOp(NS, "k"), PutOp(NS, "k", {"v": 2})]]


async def test_gathering_outlives_an_error_and_a_cancelled_caller():
    store = Gathering()
    with pytest.raises(OSError, match="refused"):
        await store.aget(NS, "bad")
    gone, kept = (asyncio.create_task(store.aget(NS, key)) for key in "ab")
    await asyncio.sleep(0)
    gone.cancel()
    assert await kept == GetOp(NS, "b")
    assert await asyncio.to_thread(asyncio.run, store.aget(NS, "c")) == GetOp(NS, "c")
    with pytest.raises(asyncio.InvalidStateError, match="wait forever"):
        store.get(NS, "k")


def test_a_store_that_may_join_labels_with_periods_is_given_none():
    with pytest.raises(InvalidNamespaceError, match="periods"):
        Echo().get(("a.b",), "k")
    with pytest.raises(InvalidNamespaceError, match="periods"):
        validate_op_namespace(GetOp(("a.b",), "k"))
    with pytest.raises(InvalidNamespaceError, match="reserved"):
        Echo().put(("langgraph", "a"), "k", {})


def test_items_can_be_kept_in_a_thread():
    store = InMemoryStore()
    store.put(NS, "k", {"n": 1})
    found = [store.get(NS, "k"), *store.search(NS)]
    assert repr(codec.decode(codec.encode(found))) == repr(found)


def test_the_interfaces_and_the_memory_store_load_nothing_heavy():
    program = """
import sys, redraft.cache.base, redraft.store.memory
redraft.store.memory.InMemoryStore().put(("a",), "k", {})
print({"asyncio", "pydantic", "langchain_core", "msgspec", "sqlite3"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
