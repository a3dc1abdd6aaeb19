"""Each fault gives an error that names it, and never wrong data."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import psycopg
import pytest

from redraft.checkpoint.check import check
from redraft.checkpoint.maintenance import prune_database
from redraft.checkpoint.postgres import PostgresSaver
from redraft.checkpoint.serde.encrypted import EncryptedSerializer
from redraft.checkpoint.sqlite import SqliteSaver
from redraft.checkpoint.urls import is_postgres, open_saver, open_store, sqlite_path
from redraft.errors import DamagedRecordError, StorageError
from redraft.sql import sqlite as connections
from redraft.types import Command
from tests.support.stored_graphs import counter, nested, on, reviewed

on_databases = pytest.mark.parametrize("saver_kind", ["sqlite", "postgres"])
on_sqlite = pytest.mark.parametrize("saver_kind", ["sqlite"])


@pytest.fixture
def sql(saver_kind, saver_location):
    if saver_kind == "sqlite":
        conn = sqlite3.connect(saver_location, isolation_level=None)
    else:
        conn = psycopg.connect(saver_location, autocommit=True, cursor_factory=psycopg.RawCursor)
    with closing(conn):
        yield lambda query, *values: conn.execute(query.replace("?", "?$"[saver_kind != "sqlite"]), values)


def attempt(read):
    try:
        return read()
    except DamagedRecordError:
        return "refused"


@on_databases
@pytest.mark.parametrize("harm", ["missing", "truncated", "flipped"])
def test_harm_to_any_record_is_noticed_or_changes_nothing(saver, sql, harm):
    def views():
        saver._log.heads.clear()
        reads = (
            lambda: graph.get_state(on(), subgraphs=True),
            lambda: list(graph.get_state_history(on())),
            lambda: graph.get_audit(on()),
        )
        return [attempt(read) for read in reads]

    graph = nested(saver, [])
    graph.invoke({"topic": "a"}, on())
    graph.edit_state(on(), {"topic": "b"}, by="ann")
    sound = views()
    columns = "seq, thread_id, ns, checkpoint_id, kind, body"
    overriding = "" if isinstance(saver, SqliteSaver) else "OVERRIDING SYSTEM VALUE"
    rows = sql(f"SELECT {columns} FROM redraft_log").fetchall()
    assert len(rows) > 6
    for row in rows:
        seq, body = row[0], row[-1]
        if harm == "missing":
            sql("DELETE FROM redraft_log WHERE seq = ?1", seq)
        else:
            harmed = body[:-5] if harm == "truncated" else body[:3] + bytes([body[3] ^ 1]) + body[4:]
            sql("UPDATE redraft_log SET body = ?1 WHERE seq = ?2", harmed, seq)
        seen = views()
        assert "refused" in seen and all(v in ("refused", s) for v, s in zip(seen, sound, strict=True)), row
        assert [problem.thread_id for problem in check(saver).problems] == ["t"]
        sql("DELETE FROM redraft_log WHERE seq = ?1", seq)
        sql(f"INSERT INTO redraft_log ({columns}) {overriding} VALUES (?1, ?2, ?3, ?4, ?5, ?6)", *row)
    assert views() == sound


@on_databases
def test_a_thread_without_its_row_does_not_look_empty(saver, sql):
    (graph := counter(saver, 2)).invoke({}, on())
    sql("DELETE FROM redraft_threads")
    with pytest.raises(DamagedRecordError, match="redraft_threads is missing"):
        graph.invoke({}, on())
    assert "'t'" in check(saver).problems[0].message
    saver.delete_thread("t")
    assert graph.invoke({}, on())["log"] == [1, 2]


@on_databases
def test_a_damaged_thread_hides_no_other_from_the_list(saver, sql):
    for thread_id in ("sound", "t"):
        reviewed(saver, []).invoke({"topic": "a"}, on(thread_id))
    sql("UPDATE redraft_threads SET summary = substr(summary, 1, 9) WHERE thread_id = 't'")

    listed = [(thread.thread_id, thread.status) for thread in saver.list_threads()]
    assert listed == [("t", "error"), ("sound", "interrupted")]
    with pytest.raises(DamagedRecordError, match="redraft check"):
        saver.get_thread("t")


def test_a_list_under_the_wrong_key_says_so(tmp_path):
    def opened(key):
        return SqliteSaver(tmp_path / "t.db", serde=EncryptedSerializer.from_pycryptodome_aes(key=key * 16))

    with opened(b"a") as saver:
        reviewed(saver, []).invoke({"topic": "a"}, on())
    with opened(b"b") as saver, pytest.raises(StorageError, match="key"):
        saver.list_threads()


@on_databases
def test_a_damaged_thread_is_not_shortened_but_can_be_deleted(saver, sql):
    counter(saver, 3).invoke({}, on())
    sql("DELETE FROM redraft_log WHERE seq = (SELECT max(seq) FROM redraft_log)")
    assert prune_database(saver, keep_last=1).spared == {"t": "damaged"}
    assert prune_database(saver, older_than=timedelta()).deleted == ["t"]


@on_databases
def test_a_newer_format_is_refused(new_saver, sql):
    new_saver().setup()
    sql("UPDATE redraft_log_format SET version = 99")
    for use in (
        new_saver().setup,
        new_saver().list_threads,
        lambda: counter(new_saver(), 1).invoke({}, on()),
    ):
        with pytest.raises(StorageError, match=r"format 99.*upgrade"):
            use()


@on_databases
def test_langgraphs_threads_do_not_look_empty(saver_kind, saver_location, new_saver):
    from langgraph.checkpoint import postgres, sqlite
    from langgraph.graph import START, StateGraph

    cls = sqlite.SqliteSaver if saver_kind == "sqlite" else postgres.PostgresSaver
    with cls.from_conn_string(saver_location) as theirs:
        theirs.setup()
        StateGraph(dict).add_node("a", lambda s: s).add_edge(START, "a").compile(theirs).invoke({}, on("old"))
    graph = counter(saver := new_saver(), 1)
    for use in (saver.list_threads, lambda: check(saver), lambda: graph.get_state(on("old"))):
        with pytest.raises(StorageError, match="redraft import"):
            use()
    assert graph.invoke({}, on("new"))["n"] == 1
    for use in (lambda: graph.invoke({}, on("old")), lambda: list(graph.get_state_history(on("old")))):
        with pytest.raises(StorageError, match="redraft import"):
            use()
    saver.delete_thread("old")
    assert graph.invoke({}, on("old"))["n"] == 1


@pytest.mark.parametrize(
    ("thread_id", "cause", "refused_by"),
    [
        ("a\0b", "NUL", ["postgres"]),
        ("a\ud800", "lone surrogate", ["sqlite", "postgres"]),
        ("".join(map(str, range(4000))), "too long", ["postgres"]),
    ],
    ids=["NUL", "surrogate", "long"],
)
def test_an_id_is_stored_exactly_or_refused(saver, saver_kind, thread_id, cause, refused_by):
    graph = counter(saver, 1, (calls := []).append)
    if saver_kind in refused_by:
        with pytest.raises(StorageError, match=cause):
            graph.invoke({}, on(thread_id))
        assert calls == saver.list_threads() == []
    else:
        graph.invoke({}, on(thread_id))
        assert [thread.thread_id for thread in saver.list_threads()] == [thread_id]
    assert graph.get_state(on("a")).values == {}


@on_sqlite
def test_a_full_disk_costs_only_the_running_step(saver):
    graph = counter(saver, 400, (calls := []).append)
    saver.setup()
    saver.conn.execute("PRAGMA max_page_count = 20")
    with pytest.raises(StorageError, match="disk is full"):
        graph.invoke({}, on())
    assert graph.get_state(on()).values["n"] == calls.pop() - 1
    assert saver.get_thread("t").status == "error"
    saver.conn.execute("PRAGMA max_page_count = 100000")
    assert graph.invoke(None, on())["log"] == calls == [*range(1, 401)]


@pytest.mark.parametrize(("begins", "ends"), [(2, 3), (2, 20), (14, 18), (20, 29), (20, 30)])
def test_a_rollback_on_a_shared_connection_stops_the_run_and_leaves_the_thread_whole(begins, ends):
    def each(n):
        if n in (begins, ends):
            conn.execute("BEGIN" if n == begins else "ROLLBACK")

    with closing(sqlite3.connect(":memory:")) as conn, SqliteSaver(conn) as saver:
        with pytest.raises(StorageError, match="A rollback"):
            counter(saver, 30, each).invoke({}, on())
        assert (check(saver).problems, saver.get_thread("t").status) == ([], "error")
        assert counter(saver, 30).get_state(on()).values["n"] == begins - 1
        assert counter(saver, 30).invoke(None, on())["log"] == [*range(1, 31)]


@on_databases
def test_a_saver_works_on_after_its_tables_were_rolled_back(saver_kind, saver_location):
    is_sqlite = saver_kind == "sqlite"
    conn = sqlite3.connect(":memory:") if is_sqlite else psycopg.connect(saver_location)
    with closing(conn), (SqliteSaver if is_sqlite else PostgresSaver)(conn) as saver:
        conn.execute("BEGIN" if is_sqlite else "SELECT 1")
        saver.setup()
        assert saver.list_threads() == []
        conn.rollback()
        assert saver.list_threads() == []
        assert counter(saver, 2).invoke({}, on())["log"] == [1, 2]


@on_sqlite
def test_a_locked_file_is_named(new_saver, sql, monkeypatch):
    monkeypatch.setattr(connections, "BUSY_SECONDS", 0.02)
    saver = new_saver()
    with pytest.raises(StorageError, match="locked by another connection"):
        counter(saver, 3, lambda n: n == 2 and sql("BEGIN IMMEDIATE")).invoke({}, on())
    assert counter(saver, 3).get_state(on()).values["n"] == 1
    sql("ROLLBACK")
    assert counter(saver, 3).invoke(None, on())["log"] == [1, 2, 3]


@on_sqlite
@pytest.mark.parametrize("as_connection", [False, True])
def test_a_read_only_file_can_be_read(saver, saver_location, as_connection):
    reviewed(saver, []).invoke({"topic": "a"}, on())
    uri = f"file:{saver_location}?mode=ro"
    with (
        closing(sqlite3.connect(uri, uri=True)) as conn,
        SqliteSaver(conn if as_connection else uri) as other,
    ):
        graph = reviewed(other, calls := [])
        assert graph.get_state(on()).next == ("ask",)
        assert check(other).ok
        with pytest.raises(StorageError, match="read-only"):
            graph.invoke(Command(resume=1), on())
    assert calls == []
    assert saver.get_thread("t").status == "interrupted"


@pytest.mark.parametrize("harm", ["cut", "overwritten", "text"])
def test_a_broken_file_is_named(tmp_path, harm):
    path = tmp_path / "threads.db"
    with open_saver(path) as saver:
        counter(saver, 300).invoke({}, on())
    data = path.read_bytes()
    half = len(data) // 2
    path.write_bytes(
        {"cut": data[:half], "overwritten": data[:half] + bytes(half), "text": b"hi\n" * 99}[harm]
    )
    with pytest.raises(StorageError, match=r"corrupt|not a database"), open_saver(path) as saver:
        counter(saver, 300).get_state(on())
    if harm == "overwritten":
        with open_saver(path) as saver:
            assert "corrupt" in check(saver).problems[0].message


FORKING = """
import os, sys
from redraft.checkpoint.urls import open_saver
from tests.support.stored_graphs import counter, on

saver = open_saver(sys.argv[1])
graph = counter(saver, 20)
graph.invoke({}, on("parent"))
wait, go = os.pipe()
children = []
for name in "ab":
    if not (pid := os.fork()):
        graph.invoke({}, on(name))
        os.read(wait, 1)
        graph.invoke({}, on(name))
        os._exit(0)
    children.append(pid)
graph.invoke({}, on("parent"))
saver.close()
os.write(go, b"..")
sys.exit(any([os.waitpid(pid, 0)[1] for pid in children]))
"""


@on_databases
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_children_go_on_after_their_parent_closes(saver_location, new_saver, request):
    command = [sys.executable, "-c", FORKING, saver_location]
    subprocess.run(command, check=True, timeout=60, cwd=request.config.rootpath)
    graph = counter(new_saver(), 0)
    assert [graph.get_state(on(name)).values["n"] for name in ("parent", "a", "b")] == [21, 21, 21]


EXITING = """
import os, sys
from redraft.checkpoint.urls import open_saver
from tests.support.stored_graphs import counter, on

def fork(place):
    if place == sys.argv[2]:
        os.waitpid(os.fork() or sys.exit(), 0)

stream = counter(open_saver(sys.argv[1]), 3, lambda n: fork(f"node {n}")).stream({}, on())
next(stream)
fork("stream")
list(stream)
"""


@on_databases
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("place", ["stream", "node 2"])
def test_a_child_that_exits_leaves_its_parents_run_alone(saver_location, new_saver, request, place):
    command = [sys.executable, "-c", EXITING, saver_location, place]
    subprocess.run(command, check=True, timeout=60, cwd=request.config.rootpath)
    assert counter(new_saver(), 0).get_state(on()).values["log"] == [1, 2, 3]


@on_databases
def test_a_closed_saver_says_so(saver):
    saver.close()
    with pytest.raises(StorageError, match="was closed"):
        counter(saver, 1).invoke({}, on())


def test_locations_as_people_type_them(tmp_path):
    for url in ("postgres://h/d", " PostgreSQL://h/d\n", "postgresql+psycopg://h/d", "host=h dbname=d"):
        assert is_postgres(url)
    paths = ["a.db", "sqlite:///a.db", "sqlite:////tmp/a.db", "SQLite://", "C:/a.db", "file:/a.db?mode=ro"]
    assert [*map(sqlite_path, paths)] == ["a.db", "a.db", "/tmp/a.db", ":memory:", *paths[-2:]]
    for wrong, cause in [("", "No database"), ("mysql://u:pw@h/d", "mysql"), (tmp_path / "no/a", "folder")]:
        for open_one in (open_saver, open_store):
            with pytest.raises(StorageError, match=cause) as refusal:
                open_one(wrong)
            assert "pw@" not in str(refusal.value)


@on_databases
def test_a_saver_and_a_store_share_a_location(saver, saver_location):
    with open_store(saver_location) as store:
        store.put(("a",), "k", {"v": 1})
        counter(saver, 1).invoke({}, on())
        assert store.get(("a",), "k").value == {"v": 1}
