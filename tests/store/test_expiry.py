import threading
import time

import pytest

from redraft.store._expiry import Sweeper
from redraft.store.base import PutOp
from redraft.store.memory import InMemoryStore

NS = ("notes",)


def left(store):
    return "".join(sorted(item.key for item in store.search(NS, refresh_ttl=False)))


def test_an_expired_item_stays_until_it_is_swept(open_store, clock):
    store = open_store(ttl={"default_ttl": 10})
    store.put(NS, "a", {})
    store.put(NS, "b", {}, ttl=30)
    store.put(NS, "c", {}, ttl=None)
    store.put(NS, "d", {}, ttl=float("inf"))
    store.put(NS, "e", {})
    store.put(NS, "e", {}, ttl=None)
    clock.advance(9)
    assert store.sweep_ttl() == 0
    clock.advance(2)
    assert (left(store), store.sweep_ttl(), left(store)) == ("abcde", 1, "bcde")
    clock.advance(10**6)
    assert (store.sweep_ttl(), left(store)) == (1, "cde")


def test_omit_expired_hides_an_item_from_every_read_without_reviving_it(open_store, clock):
    store = open_store(ttl={"default_ttl": 1, "omit_expired": True})
    store.put(NS, "a", {"n": 1})
    clock.advance(2)
    assert store.get(NS, "a") is None
    assert store.search(NS) == store.search(NS, filter={"n": 1}) == store.list_namespaces() == []
    assert store.sweep_ttl() == 1


@pytest.mark.parametrize(("by_default", "kept"), [(True, "abd"), (False, "d")])
def test_reading_renews_only_what_it_returns(open_store, clock, by_default, kept):
    store = open_store(ttl={"default_ttl": 10, "refresh_on_read": by_default})
    for key in "abcde":
        store.put(NS, key, {"is": key})
    clock.advance(8)
    before = store.get(NS, "a")
    store.search(NS, filter={"is": "b"})
    store.get(NS, "c", refresh_ttl=False)
    store.get(NS, "d", refresh_ttl=True)
    assert store.get(NS, "a", refresh_ttl=False) == before
    clock.advance(8)
    store.sweep_ttl()
    assert left(store) == kept


def test_a_sweep_takes_any_number_of_items(open_store, clock):
    store = open_store(ttl={})
    store.batch([PutOp(NS, str(n), {}, ttl=1) for n in range(1001)])
    clock.advance(1)
    assert (store.sweep_ttl(), store.list_namespaces()) == (1001, [])


def test_the_sweeper_runs_until_it_is_stopped_cancelled_or_closed(open_store):
    store = open_store(ttl={"sweep_interval_minutes": 0.0001})
    store.put(NS, "a", {}, ttl=0)
    first = store.start_ttl_sweeper()
    assert store.start_ttl_sweeper() is first
    deadline = time.monotonic() + 30
    while left(store) and time.monotonic() < deadline:
        time.sleep(0.005)
    assert not left(store)
    assert store.stop_ttl_sweeper() and first.done()
    assert store.start_ttl_sweeper(60).cancel()
    last = store.start_ttl_sweeper(60)
    assert not last.done()
    store.close()
    assert last.done()


def test_the_sweeper_outlives_a_failure(caplog):
    outcomes, recovered = [OSError("the disk is away")], threading.Event()

    def sweep():
        if outcomes:
            raise outcomes.pop()
        recovered.set()

    sweeper = Sweeper(sweep, 0.00001)
    assert recovered.wait(30) and sweeper.stop(None)
    assert "the disk is away" in caplog.text


def test_memory_without_a_ttl_configuration_refuses_a_ttl():
    store = InMemoryStore()
    with pytest.raises(NotImplementedError, match="TTL is not supported"):
        store.put(NS, "a", {}, ttl=1)
    assert store.start_ttl_sweeper().done()


@pytest.mark.parametrize("ttl", ["5", float("nan")])
def test_a_ttl_must_be_a_number(ttl):
    with pytest.raises(TypeError, match="number of minutes"):
        InMemoryStore(ttl={}).put(NS, "a", {}, ttl=ttl)
