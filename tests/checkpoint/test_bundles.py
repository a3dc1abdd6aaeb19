"""A SQLite log keeps several records in a row. Readers cannot tell, and damage is still noticed."""

import random
from datetime import timedelta
from itertools import product

import pytest

from redraft.checkpoint.check import check
from redraft.checkpoint.log.rows import AMEND, DIFF, LAST, SNAPSHOT, TASK, WRITES, ThreadRow, just_after
from redraft.checkpoint.maintenance import prune_database
from redraft.checkpoint.memory.backend import MemoryBackend
from redraft.checkpoint.sqlite.backend import SqliteBackend
from redraft.errors import ConflictError, DamagedRecordError
from tests.support.stored_graphs import counter, on


@pytest.fixture
def saver_kind():
    return "sqlite"


def bundles(saver):
    query = "SELECT seq, body FROM redraft_log WHERE substr(body, 1, 1) > x'01' ORDER BY seq"
    return saver.conn.execute(query).fetchall()


def random_rows(chance, ids):
    """What a run commits, with a late row now and then for a checkpoint further back."""
    ns = chance.choice(["", "", "", "", "inner"])
    for _ in range(chance.choice([1] * 12 + [3, 3, 3, 25])):
        kind = chance.choice([DIFF] * 8 + [TASK, TASK, AMEND, WRITES, SNAPSHOT]) if ids[ns] else SNAPSHOT
        if kind in (DIFF, SNAPSHOT):
            ids[ns].append(f"{2 * len(ids[ns]):04}")
        id = chance.choice(ids[ns]) if kind > DIFF and chance.random() < 0.3 else ids[ns][-1]
        yield ns, id, kind, b"\0" + chance.randbytes(chance.choice([10, 10, 10, 300, 3000]))


@pytest.mark.parametrize("seed", range(10))
def test_any_commits_read_back_as_from_a_log_without_bundles(seed):
    chance, ids = random.Random(seed), {"": [], "inner": []}
    backends = bundling, plain = SqliteBackend(":memory:"), MemoryBackend()
    for version in range(1, 4):
        first, *commits, last = [list(random_rows(chance, ids)) for _ in range(50)]
        for backend in backends:
            backend.hold(version)
            assert backend.swap(1 - version or None, ThreadRow("t", version, "busy", 0, b""), first, False)
            assert all(backend.append("t", version, rows, False) for rows in commits)
            assert backend.swap(version, ThreadRow("t", -version, "idle", 0, b""), last, True)
            backend.release(version)
    [(stored,)] = bundling.db.execute("SELECT count(*) FROM redraft_log")
    assert stored < len(plain.rows("t"))
    assert bundling.rewrite(None, ThreadRow("copy", 9, "idle", 0, b""), plain.rows("t"))
    for thread_id, (ns, own) in product(("t", "copy"), ids.items()):
        assert bundling.rows(thread_id) == plain.rows("t")
        assert bundling.rows(thread_id, ns) == plain.rows("t", ns)
        for before in ("", *own, *map(just_after, own), LAST):
            assert bundling.segment(thread_id, ns, before) == plain.segment("t", ns, before)
    bundling.close()


def test_each_step_is_committed_before_the_next_though_it_shares_a_row(saver, new_saver):
    seen, reader = [], counter(new_saver(), 0)
    counter(saver, 60, lambda n: seen.append(reader.get_state(on()).values.get("n", 0))).invoke({}, on())
    assert seen == [*range(60)]
    assert 0 < len(bundles(saver)) < 10


def test_a_run_whose_thread_was_deleted_extends_no_row_of_another(saver):
    def replace(n):
        if n == 5:
            saver.delete_thread("t")
            counter(saver, 8).invoke({}, on("other"))

    with pytest.raises(ConflictError):
        counter(saver, 9, replace).invoke({}, on())
    assert check(saver).problems == []
    assert [thread.thread_id for thread in saver.list_threads()] == ["other"]


@pytest.mark.parametrize("count", [1, 2, 8, 9, 17])
def test_no_number_of_rows_is_stored_for_a_version_that_has_lost_the_thread(count):
    backend, rows = SqliteBackend(":memory:"), [("", f"{n:02}", SNAPSHOT, b"\0") for n in range(count)]
    assert backend.swap(None, ThreadRow("t", 2, "busy", 0, b""), (), False)
    assert not backend.append("t", 1, rows, False)
    assert not backend.swap(1, ThreadRow("t", 3, "idle", 0, b""), rows, False)
    assert backend.rows("t") == []
    assert backend.append("t", 2, rows, False)
    assert backend.rows("t") == rows
    backend.close()


def test_harm_to_any_byte_of_a_bundle_is_noticed(saver):
    (graph := counter(saver, 4)).invoke({}, on())
    [(seq, body)] = bundles(saver)
    flipped = [body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :] for at in range(len(body))]
    for harmed in (*flipped, *(body[:size] for size in range(len(body)))):
        saver.conn.execute("UPDATE redraft_log SET body = ? WHERE seq = ?", (harmed, seq))
        with pytest.raises(DamagedRecordError, match="thread 't'"):
            list(graph.get_state_history(on()))


def test_a_thread_with_a_damaged_bundle_is_reported_and_deleted_by_age(saver):
    counter(saver, 4).invoke({}, on())
    [(seq, body)] = bundles(saver)
    saver.conn.execute("UPDATE redraft_log SET body = ? WHERE seq = ?", (body[:-9], seq))
    assert [problem.thread_id for problem in check(saver).problems] == ["t"]
    assert prune_database(saver, older_than=timedelta()).deleted == ["t"]


def test_a_lost_bundle_is_noticed(saver):
    (graph := counter(saver, 40)).invoke({}, on())
    saver.conn.execute("DELETE FROM redraft_log WHERE seq = ?", (bundles(saver)[1][0],))
    with pytest.raises(DamagedRecordError, match="missing"):
        list(graph.get_state_history(on()))
