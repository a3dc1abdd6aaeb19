"""Format 2 kept several records in one SQLite row. Readers cannot tell, and damage is still noticed."""

import random
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from msgspec import msgpack

from redraft.checkpoint.check import check
from redraft.checkpoint.log.rows import AMEND, DIFF, LAST, SNAPSHOT, TASK, WRITES, ThreadRow, just_after
from redraft.checkpoint.maintenance import prune_database
from redraft.checkpoint.memory.backend import MemoryBackend
from redraft.checkpoint.sqlite.backend import SqliteBackend
from redraft.checkpoint.urls import open_saver
from redraft.errors import DamagedRecordError
from tests.support.stored_graphs import counter, on


@pytest.fixture
def saver(tmp_path):
    """A saver on a file of format 2, which holds only the thread "ended"."""
    with open_saver(shutil.copy(Path(__file__).parent / "fixtures" / "format-2.sqlite", tmp_path)) as saver:
        for thread_id in ("nested", "edited", "corrected"):
            saver.delete_thread(thread_id)
        yield saver


def bundles(saver):
    query = "SELECT seq, body FROM redraft_log WHERE substr(body, 1, 1) > x'01' ORDER BY seq"
    return saver.conn.execute(query).fetchall()


def bundled(rows):
    """Join a difference with up to 14 records that follow it in its namespace, as format 2 did."""
    groups = []
    for ns, id, kind, body in rows:
        group = groups[-1] if groups else []
        is_open = 0 < len(group) < 15 and group[0][0] == ns and group[0][2] == DIFF
        if is_open and (kind == DIFF or (kind in (TASK, AMEND) and id == group[-1][1])):
            group.append((ns, id, kind, body))
        else:
            groups.append([(ns, id, kind, body)])
    return [g[0] if len(g) == 1 else (*g[0][:3], msgpack.encode([row[1:] for row in g])) for g in groups]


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
def test_bundles_read_back_as_the_records_that_they_hold(seed):
    chance, ids = random.Random(seed), {"": [], "inner": []}
    rows = [row for _ in range(150) for row in random_rows(chance, ids)]
    old, plain, thread = SqliteBackend(":memory:"), MemoryBackend(), ThreadRow("t", 1, "idle", 0, b"")
    assert len(bundled(rows)) < len(rows)
    assert old.swap(None, thread, bundled(rows), False) and plain.swap(None, thread, rows, False)
    assert old.rows("t") == plain.rows("t")
    for ns, own in ids.items():
        assert old.rows("t", ns) == plain.rows("t", ns)
        for before in ("", *own, *map(just_after, own), LAST):
            assert old.segment("t", ns, before) == plain.segment("t", ns, before)
    old.close()


def test_a_thread_goes_on_from_a_bundle_without_writing_one(saver):
    before = bundles(saver)
    assert counter(saver, 9).invoke({}, on("ended"))["log"][-9:] == [*range(1, 10)]
    assert bundles(saver) == before != []
    assert check(saver).problems == []


@pytest.mark.parametrize("count", [0, 1, 2])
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
    graph = counter(saver, 3)
    [(seq, body)] = bundles(saver)
    flipped = [body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :] for at in range(len(body))]
    for harmed in (*flipped, *(body[:size] for size in range(len(body)))):
        saver.conn.execute("UPDATE redraft_log SET body = ? WHERE seq = ?", (harmed, seq))
        with pytest.raises(DamagedRecordError, match="thread 'ended'"):
            list(graph.get_state_history(on("ended")))


def test_a_thread_with_a_damaged_bundle_is_reported_and_deleted_by_age(saver):
    [(seq, body)] = bundles(saver)
    saver.conn.execute("UPDATE redraft_log SET body = ? WHERE seq = ?", (body[:-9], seq))
    assert [problem.thread_id for problem in check(saver).problems] == ["ended"]
    assert prune_database(saver, older_than=timedelta()).deleted == ["ended"]


def test_a_lost_bundle_is_noticed(saver):
    graph = counter(saver, 3)
    saver.conn.execute("DELETE FROM redraft_log WHERE seq = ?", (bundles(saver)[0][0],))
    with pytest.raises(DamagedRecordError, match="missing"):
        list(graph.get_state_history(on("ended")))
