import asyncio
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from redraft.checkpoint.check import check
from redraft.checkpoint.maintenance import prune_database
from redraft.checkpoint.postgres import PostgresSaver, ShallowPostgresSaver
from redraft.checkpoint.postgres.aio import AsyncPostgresSaver, AsyncShallowPostgresSaver
from redraft.errors import ConflictError, StorageError, ThreadBusyError
from redraft.types import Command
from tests.support import runners
from tests.support.runners import heard, started
from tests.support.stored_graphs import counter, on, reviewed

USUAL = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}


@pytest.fixture
def saver_kind():
    return "postgres"


@pytest.fixture
def url(saver_location):
    return saver_location


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def exercise(saver, other):
    """Use a saver, and see from another that all was committed where it belongs."""
    graph = reviewed(saver, [])
    graph.invoke({"topic": "a"}, on())
    assert other.get_thread("t").status == "interrupted"
    graph.invoke(Command(resume=1), on())
    seen = []
    counter(saver, 1, lambda n: seen.append(other.get_thread("u").status)).invoke({}, on("u"))
    assert seen == ["busy"]
    assert sorted(prune_database(saver, keep_last=1).shortened) == ["t", "u"]
    assert reviewed(other, []).get_state(on()).values["log"] == ["aside", 1, "sent About a"]


@pytest.mark.parametrize("options", [USUAL, {}], ids=["usual", "defaults"])
@pytest.mark.parametrize("kind", ["connection", "pool", "pipeline"])
def test_the_users_connections_serve_and_stay_theirs(url, saver, kind, options):
    if kind == "pool":
        with ConnectionPool(url, min_size=1, max_size=1, kwargs=options) as pool:
            with PostgresSaver(pool) as own:
                exercise(own, saver)
            with pool.connection() as conn:
                assert conn.autocommit == bool(options)
        return
    with psycopg.connect(url, **options) as conn:
        if kind == "pipeline":
            with conn.pipeline() as pipe, PostgresSaver(conn, pipe) as own:
                exercise(own, saver)
        else:
            with ShallowPostgresSaver(conn) as own:
                exercise(own, saver)
        assert conn.autocommit == bool(options)
        assert "on" in str(conn.execute("SHOW synchronous_commit").fetchone()).rpartition(":")[2]


async def test_async_connections_and_pools_serve(url, saver):
    async with await psycopg.AsyncConnection.connect(url, **USUAL) as conn, AsyncPostgresSaver(conn) as own:
        await own.setup()
        exercise(own, saver)
    pool = AsyncConnectionPool(url, kwargs=USUAL, min_size=1, open=False)
    async with pool, AsyncShallowPostgresSaver(pool) as own:
        results = await asyncio.gather(*(counter(own, 3).ainvoke({}, on(n)) for n in range(8)))
    assert [result["n"] for result in results] == [3] * 8


def test_a_search_path_that_was_set_is_followed(url, saver):
    plain, _, schema = url.partition("?options=-csearch_path%3D")
    with psycopg.connect(plain, autocommit=True) as conn:
        conn.execute(f"SET search_path = {schema}")
        with PostgresSaver(conn) as own:
            exercise(own, saver)


def test_the_users_transaction_stays_durable(url, saver):
    saver.setup()
    with psycopg.connect(url) as conn, PostgresSaver(conn) as own:
        conn.execute("SELECT 1")
        counter(own, 2).invoke({}, on())
        assert conn.execute("SHOW synchronous_commit").fetchone() == ("on",)
    assert saver.get_thread("t").status == "idle"


def test_many_may_set_up_at_once(new_saver):
    savers, gate = [new_saver() for _ in range(6)], threading.Barrier(6)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda saver: (gate.wait(), saver.setup()), savers))
    assert savers[0].database.execute("SELECT count(*) FROM redraft_log_format") == [(1,)]


def test_a_step_is_one_statement(saver, monkeypatch):
    counter(saver, 1).invoke({}, on("warm"))
    me, sent, execute = threading.get_ident(), [], psycopg.Cursor.execute

    def counting(cursor, query, *arguments, **options):
        if threading.get_ident() == me:
            sent.append(cursor.connection.autocommit and not cursor.connection.pgconn.transaction_status)
        return execute(cursor, query, *arguments, **options)

    monkeypatch.setattr(psycopg.Cursor, "execute", counting)
    counter(saver, 10).invoke({}, on())
    assert sent == [True] * (2 + 10)  # Besides the steps: one to read the thread, and one to claim it.


def test_a_frozen_owner_is_replaced_and_commits_nothing(url, saver):
    with started(runners.wait_in_second_step, url, {"lease_seconds": 0.8}) as (process, pipe):
        assert heard(pipe) == "waiting"
        time.sleep(1)
        assert saver.get_thread("t").status == "busy"
        os.kill(process.pid, signal.SIGSTOP)
        eventually(lambda: saver.get_thread("t").status == "error")
        assert counter(saver, 5).invoke(None, on())["n"] == 5
        os.kill(process.pid, signal.SIGCONT)
        pipe.send("go")
        assert isinstance(heard(pipe), ConflictError)
    assert counter(saver, 5).get_state(on()).values["log"] == [1, 2, 3, 4, 5]
    assert check(saver).problems == []


def test_a_run_keeps_its_thread_through_a_restart(url, saver, postgres_cluster):
    with started(runners.wait_in_second_step, url, {}) as (process, pipe):
        assert heard(pipe) == "waiting"
        os.kill(process.pid, signal.SIGSTOP)  # So that it cannot yet have come back when we ask.
        postgres_cluster.restart()
        with pytest.raises(ThreadBusyError):
            counter(saver, 3).invoke(None, on())
        os.kill(process.pid, signal.SIGCONT)
        pipe.send("go")
        assert heard(pipe)["log"] == [1, 2, 3]


def test_a_crash_of_the_server_is_named_and_the_thread_continues(saver, postgres_cluster):
    with pytest.raises(StorageError, match="connection failed or was lost"):
        counter(saver, 5, lambda n: n == 3 and postgres_cluster.stop("immediate")).invoke(
            {}, on(), durability="sync"
        )
    postgres_cluster.start()
    assert counter(saver, 5, (calls := []).append).invoke(None, on())["log"] == [1, 2, 3, 4, 5]
    assert calls == [3, 4, 5]


@pytest.mark.parametrize("last", [3, 5])
def test_a_run_does_not_build_on_steps_that_the_server_lost(url, saver, last):
    def lose_a_commit(n):
        if n == 3:
            with psycopg.connect(url) as conn:
                conn.execute("DELETE FROM redraft_log WHERE seq = (SELECT max(seq) FROM redraft_log)")
                conn.execute("UPDATE redraft_threads SET commits = commits - 1")

    with pytest.raises(StorageError, match="lost the last steps"):
        counter(saver, last, lose_a_commit).invoke({}, on())
    assert counter(saver, 5).invoke(None, on())["log"] == [1, 2, 3, 4, 5]


def test_a_lost_connection_is_named_and_frees_the_thread(url, saver):
    with psycopg.connect(url, **USUAL) as conn, psycopg.connect(url, autocommit=True) as admin:

        def cut(n):
            if n == 2:
                admin.execute("SELECT pg_terminate_backend(%s, 5000)", [conn.info.backend_pid])

        with PostgresSaver(conn) as own:
            with pytest.raises(StorageError, match=r"connection.*lost"):
                counter(own, 3, cut).invoke({}, on())
            assert counter(saver, 3).invoke(None, on())["log"] == [1, 2, 3]


def test_a_full_disk_is_named_and_the_thread_continues(url, saver):
    full = """CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER no_room BEFORE INSERT ON redraft_log EXECUTE FUNCTION no_room()"""
    with psycopg.connect(url, autocommit=True) as admin:
        with pytest.raises(StorageError, match="disk is full"):
            counter(saver, 3, lambda n: n == 2 and admin.execute(full)).invoke({}, on())
        admin.execute("DROP FUNCTION no_room CASCADE")
    assert counter(saver, 3, (calls := []).append).invoke(None, on())["log"] == [1, 2, 3]
    assert calls == [2, 3]


def test_a_read_only_database_can_be_read(url, saver):
    counter(saver, 1).invoke({}, on())
    with PostgresSaver(f"{url}%20-cdefault_transaction_read_only%3Don") as reader:
        assert check(reader).threads == 1
        with pytest.raises(StorageError, match="read-only"):
            counter(reader, 1).invoke({}, on())


def test_a_database_without_an_encoding_serves(postgres_cluster):
    postgres_cluster.execute("CREATE DATABASE unencoded ENCODING 'SQL_ASCII' TEMPLATE template0")
    with PostgresSaver(url := postgres_cluster.url("unencoded")) as saver:
        counter(saver, 1).invoke({}, on("é"))
        assert [(thread.thread_id, thread.status) for thread in saver.list_threads()] == [("é", "idle")]
    with psycopg.connect(url) as conn, pytest.raises(StorageError, match="client_encoding=UTF8"):
        PostgresSaver(conn).list_threads()


def test_a_borrowed_connection_is_refused_after_a_fork(url, monkeypatch):
    with psycopg.connect(url) as conn, PostgresSaver(conn) as own, monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: 1)
        with pytest.raises(StorageError, match="forked"):
            own.list_threads()


def test_an_idle_saver_gives_up_its_lease_and_takes_it_again(new_saver, monkeypatch):
    monkeypatch.setattr("redraft.checkpoint.postgres.lease._IDLE_SECONDS", 0.05)
    saver, other, seen = new_saver(lease_seconds=1), new_saver(), []
    graph = counter(saver, 0, lambda n: seen.append(other._log.backend.alive(other._log.backend.thread("t"))))
    for _ in "ab":
        graph.invoke({}, on())
        eventually(lambda: not other.database.execute("SELECT 1 FROM redraft_owners"))
    assert seen == [True, True]


@pytest.fixture
def pooled_url(postgres_cluster, postgres_url):
    """PgBouncer in transaction mode, with two connections to the server that it soon replaces."""
    if not (program := shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))):
        pytest.skip("PgBouncer is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    name, settings = postgres_url.rpartition("/")[2], postgres_cluster.folder / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\n{name} = host=127.0.0.1 port={postgres_cluster.port} user=postgres\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\nserver_lifetime = 1\n"
    )
    with subprocess.Popen(
        [program, settings], user=postgres_cluster.user, stderr=subprocess.DEVNULL
    ) as pooler:

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            eventually(listens)
            yield f"postgresql://postgres@127.0.0.1:{port}/{name}"
        finally:
            pooler.kill()


def test_all_works_behind_a_transaction_pooler(pooled_url):
    with PostgresSaver(pooled_url) as saver, PostgresSaver(pooled_url) as other:
        graph = counter(saver, 8)
        with ThreadPoolExecutor(6) as pool:
            assert [r["n"] for r in pool.map(lambda n: graph.invoke({}, on(n)), range(6))] == [8] * 6
        assert len(prune_database(other, keep_last=1).shortened) == 6
        with started(runners.wait_in_second_step, pooled_url, {"lease_seconds": 0.8}) as (_, pipe):
            assert heard(pipe) == "waiting"
            for _ in range(7):
                time.sleep(0.2)
                assert saver.get_thread("t").status == "busy"
        locks = "SELECT 1 FROM pg_locks JOIN pg_database ON oid = database WHERE datname = current_database()"
        assert saver.database.execute(f"{locks} AND locktype = 'advisory'") == []
        eventually(lambda: saver.get_thread("t").status == "error")
        assert counter(saver, 3).invoke(None, on())["log"] == [1, 2, 3]
