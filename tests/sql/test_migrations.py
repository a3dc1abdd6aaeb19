"""A database is migrated whole or not at all, by whoever writes to it first."""

import multiprocessing
import os
import re
import signal
import sqlite3
from contextlib import ExitStack, closing
from itertools import count

import psycopg
import pytest

from redraft.cache.sqlite import SqliteCache
from redraft.checkpoint.check import check
from redraft.checkpoint.urls import is_postgres, open_saver, open_store
from redraft.errors import StorageError
from redraft.server.storage.database import ServerDatabase
from redraft.sql import migrations
from redraft.sql.postgres import PostgresTransaction
from redraft.sql.sqlite import SqliteTransaction
from redraft.sql.step import Step
from tests.support.runners import heard, started
from tests.support.stored_graphs import counter, on

NEXT = [
    Step("log", "CREATE TABLE redraft_notes (note {id}); INSERT INTO redraft_notes VALUES ('once')"),
    Step("store", lambda tx: tx.change("UPDATE redraft_store SET created_at = created_at - 1")),
]
WITH_NEXT = [*migrations.MIGRATIONS, NEXT]


@pytest.fixture
def next_release(monkeypatch):
    monkeypatch.setattr(migrations, "MIGRATIONS", WITH_NEXT)


def sql(location, statement):
    with closing((psycopg if is_postgres(location) else sqlite3).connect(location)) as conn:
        cursor = conn.execute(statement)
        rows = cursor.fetchall() if cursor.description else []
        conn.commit()
        return rows


def layout(location):
    """Return the columns and indexes, leaving out the queue's."""
    if not is_postgres(location):
        rows = sql(location, "SELECT name, sql FROM sqlite_master WHERE name NOT LIKE '%format'")
        return {name: re.sub(r"\s", "", text or "") for name, text in rows}
    columns = """SELECT table_name, column_name, concat_ws(' ', ordinal_position, udt_name, is_nullable,
        collation_name, column_default) FROM information_schema.columns WHERE table_name LIKE 'redraft%'"""
    indexes = "SELECT tablename, indexname, indexdef FROM pg_indexes WHERE tablename LIKE 'redraft%'"
    return {(table, name): text for table, name, text in sql(location, columns) + sql(location, indexes)}


def formats(location):
    parts = ["log", "store", "server"] + ([] if is_postgres(location) else ["cache"])
    return [number for part in parts for (number,) in sql(location, f"SELECT * FROM redraft_{part}_format")]


def write(part, location, name="t"):
    if part == "log":
        with open_saver(location) as saver:
            counter(saver, 2).invoke({}, on(name))
    elif part == "store":
        with open_store(location) as store:
            store.put(("new",), name, {})
    elif part == "server":
        ServerDatabase(location).close()
    elif not is_postgres(location):
        with SqliteCache(path=location) as cache:
            cache.set({(("new",), name): (1, None)})


def test_reading_creates_nothing(empty, kind):
    with open_saver(empty) as saver, open_store(empty) as store:
        assert saver.list_threads() == store.search(()) == store.list_namespaces() == []
        assert store.get(("a",), "k") is None
    if kind == "sqlite":
        with SqliteCache(path=empty) as cache:
            assert cache.get([(("a",), "k")]) == {}
    assert layout(empty) == {}


@pytest.mark.parametrize("part", ["log", "store", "server"])
def test_the_first_write_to_any_part_migrates_all(old, part):
    before = formats(old)
    with open_saver(old) as saver, open_store(old) as store:
        assert saver.list_threads() and store.list_namespaces()
    assert formats(old) == before
    write(part, old)
    assert set(formats(old)) == {migrations.newest()}


def test_a_migrated_database_has_the_tables_of_a_new_one(old, kind, tmp_path, request):
    new = str(tmp_path / "new.db")
    if kind == "postgres":
        new = request.getfixturevalue("postgres_cluster").create_database()
    for part in ("log", "store", "server", "cache"):
        write(part, new)
    write("log", old)
    assert layout(old) == layout(new) != {}


@pytest.mark.parametrize("kind", ["postgres"])
def test_a_database_that_had_tokens_but_no_server_yet_gets_the_table_of_events(old):
    sql(old, "DROP TABLE redraft_events")
    write("server", old)
    assert sql(old, "SELECT count(*) FROM redraft_events") == [(0,)]


def test_a_migration_leaves_out_the_parts_that_a_database_lacks(empty, next_release):
    write("store", empty)
    assert not any("redraft_notes" in name or "redraft_log" in name for name in layout(empty))
    write("log", empty)
    assert sql(empty, "SELECT * FROM redraft_notes") == [("once",)]


@pytest.mark.parametrize(("number", "advice"), [(99, "upgrade"), (0, "restore a backup")])
def test_no_part_is_migrated_beside_one_of_an_unknown_format(old, number, advice):
    sql(old, f"UPDATE redraft_server_format SET version = {number}")
    before = formats(old)
    with pytest.raises(StorageError, match=f"the server .* format {number}.*{advice}"):
        write("log", old)
    assert formats(old) == before


def migrate_and_die(location, statements):
    """Kill this process once the migration has run so many statements."""
    migrations.MIGRATIONS, done = WITH_NEXT, count(1)
    cls = PostgresTransaction if is_postgres(location) else SqliteTransaction
    change = cls.change

    def fatal(*arguments):
        changed = change(*arguments)
        if next(done) == statements:
            os.kill(os.getpid(), signal.SIGKILL)
        return changed

    cls.change = fatal
    open_saver(location).setup()


def die_later_each_time(pipe, location):
    """Fork each attempt from here, where the imports are done, and say how it ended."""
    for statements in count(1):
        attempt = multiprocessing.get_context("fork").Process(
            target=migrate_and_die, args=(location, statements)
        )
        attempt.start()
        attempt.join()
        pipe.send(attempt.exitcode)
        pipe.recv()


def test_a_kill_after_any_statement_leaves_the_database_as_it_was(old, next_release):
    def contents():
        return formats(old), layout(old), sql(old, "SELECT sum(created_at) FROM redraft_store")

    before, kills = contents(), 0
    with started(die_later_each_time, old) as (_, pipe):
        while (exit_code := heard(pipe)) == -signal.SIGKILL:
            assert contents() == before
            kills += 1
            pipe.send("again")
    assert exit_code == 0 and kills > 10
    assert set(formats(old)) == {len(WITH_NEXT)}
    assert sql(old, "SELECT * FROM redraft_notes") == [("once",)]
    with open_saver(old) as saver:
        assert (check(saver).threads, check(saver).problems) == (8, [])


def write_when_told(pipe, part, location, name):
    migrations.MIGRATIONS = WITH_NEXT
    pipe.send("ready")
    pipe.recv()
    write(part, location, name)
    pipe.send("written")


@pytest.mark.parametrize("start", ["old", "empty"])
def test_processes_that_start_at_once_migrate_once(start, request, kind):
    location = request.getfixturevalue(start)
    with ExitStack() as stack:
        pipes = [
            stack.enter_context(started(write_when_told, part, location, f"new {number}"))[1]
            for number, part in enumerate(["log", "log", "store", "server", "cache"])
        ]
        assert {heard(pipe) for pipe in pipes} == {"ready"}
        for pipe in pipes:
            pipe.send("go")
        assert {heard(pipe) for pipe in pipes} == {"written"}
    assert formats(location) == [len(WITH_NEXT)] * (4 if kind == "sqlite" else 3)
    assert sql(location, "SELECT * FROM redraft_notes") == [("once",)]
    assert sql(location, "SELECT count(*) FROM redraft_threads WHERE thread_id LIKE 'new%'") == [(2,)]
    assert sql(location, "SELECT count(*) FROM redraft_store WHERE namespace = 'new/'") == [(1,)]
