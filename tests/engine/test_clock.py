import threading
import uuid

from redraft.checkpoint.base.id import uuid6
from redraft.engine import clock as clocks
from redraft.engine.clock import Clock, clock


def test_ids_are_distinct_version_6_uuids_in_order_while_time_stands_still(monkeypatch):
    monkeypatch.setattr(clocks, "time_ns", lambda: 1_700_000_000 * 10**9)
    own = Clock()
    ids = [own.next()[0] for _ in range(1000)]
    assert ids == sorted(set(ids))
    assert {(uuid.UUID(id).version, str(uuid.UUID(id)) == id) for id in ids} == {(6, True)}


def test_ids_stay_in_order_when_the_time_is_set_back(monkeypatch):
    times = iter(range(1_700_000_000 * 10**9, 0, -(10**9)))
    monkeypatch.setattr(clocks, "time_ns", lambda: next(times))
    own = Clock()
    ids = [own.next()[0] for _ in range(600)]
    assert ids == sorted(set(ids))


def test_an_id_follows_all_that_another_process_stored_before_a_thread_was_opened(monkeypatch):
    now = [1_700_000_000 * 10**9]
    monkeypatch.setattr(clocks, "time_ns", lambda: now[0])
    own, other = Clock(), Clock()
    head, _ = own.next()
    now[0] += 5000
    in_a_subgraph, _ = other.next()
    now[0] += 5000
    own.advance(head)
    assert own.next()[0] > in_a_subgraph


def test_an_id_follows_one_from_a_clock_that_runs_ahead():
    own, ahead = Clock(), "2f000000-0000-6000-8fff-ffffffffffff"
    own.next()
    own.advance(ahead)
    assert own.next()[0] > ahead


def test_a_savers_own_ids_sort_among_the_engines():
    ids = [id for _ in range(200) for id in (clock.next()[0], str(uuid6()), clock.next()[0])]
    assert ids == sorted(ids)


def test_threads_get_distinct_ids_each_in_order():
    own, lists = Clock(), [[] for _ in range(4)]
    threads = [
        threading.Thread(target=ids.extend, args=((own.next()[0] for _ in range(20_000)),)) for ids in lists
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(ids == sorted(ids) for ids in lists)
    assert len({id for ids in lists for id in ids}) == 80_000
