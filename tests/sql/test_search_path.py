"""On PostgreSQL every table, lock and channel belongs to the first schema of the search path."""

import re
import subprocess
from contextlib import closing
from urllib.parse import quote

import psycopg
import pytest
from click.testing import CliRunner
from procrastinate.schema import SchemaManager

from redraft.checkpoint.postgres import PostgresSaver
from redraft.checkpoint.urls import open_saver, open_store
from redraft.cli import main
from redraft.errors import StorageError
from redraft.server.cluster.events import TableEventLog
from redraft.server.storage.database import ServerDatabase
from redraft.store.postgres import PostgresStore
from tests.sql import released
from tests.support.server import REDRAFT, Server, until
from tests.support.stored_graphs import counter, on

BOTH_WAYS = r"put 'public' first in the search_path.*in 'tenant', call setup\(\) or run `redraft migrate`"
CONFIG = released.FOLDER / "langgraph.json"
NS = ("a",)


@pytest.fixture
def admin(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as conn:
        conn.execute("CREATE SCHEMA tenant")
        yield conn


@pytest.fixture
def path(postgres_url, admin):
    return lambda schemas: f"{postgres_url}?options=-csearch_path%3D{quote(schemas)}"


def tables(admin, schema):
    return {
        name for (name,) in admin.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema])
    }


def redraft(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_threads_in_a_later_schema_are_refused_until_setup(path, admin):
    with open_saver(path("public")) as public, open_saver(path("tenant,public")) as tenant:
        counter(public, 1).invoke({}, on())
        graph = counter(tenant, 0, (calls := []).append)
        for use in (
            tenant.list_threads,
            lambda: tenant.delete_thread("t"),
            lambda: graph.get_state(on()),
            lambda: graph.invoke({}, on("new")),
        ):
            with pytest.raises(StorageError, match=BOTH_WAYS):
                use()
        assert (calls, tables(admin, "tenant")) == ([], set())
        tenant.setup()
        assert graph.invoke({"n": 10}, on())["log"] == [11]
        assert tables(admin, "tenant") == tables(admin, "public")
        assert counter(public, 1).get_state(on()).values["log"] == [1]


def test_a_store_in_a_later_schema_is_refused_until_setup(path):
    with open_store(path("public")) as public, open_store(path("tenant,public")) as tenant:
        public.put(NS, "k", {"of": "public"})
        for use in (tenant.list_namespaces, lambda: tenant.put(NS, "k", {})):
            with pytest.raises(StorageError, match=BOTH_WAYS):
                use()
        tenant.setup()
        assert tenant.search(()) == []
        tenant.put(NS, "k", {"of": "tenant"})
        assert public.get(NS, "k").value == {"of": "public"}


def test_the_first_write_creates_the_tables_where_no_schema_has_them(path, admin):
    with open_saver(path("tenant,public")) as saver:
        counter(saver, 1).invoke({}, on())
    assert "redraft_log" in tables(admin, "tenant") and tables(admin, "public") == set()


@pytest.mark.parametrize("schemas", ["typo,public", '"$user",typo,public', '"Tenant",public', "typo"])
def test_a_first_schema_that_is_missing_does_not_give_way_to_the_next(path, schemas):
    with open_saver(path("public")) as public, open_saver(path(schemas)) as saver:
        counter(public, 1).invoke({}, on())
        for use in (saver.list_threads, saver.setup):
            with pytest.raises(StorageError, match=r"begins with the schema '(typo|Tenant)'.*Create"):
                use()


def test_a_first_schema_that_the_user_may_not_use_is_refused(path, admin):
    admin.execute("CREATE ROLE outsider LOGIN")
    url = path("tenant,public").replace("postgres@", "outsider@")
    with open_saver(url) as saver, pytest.raises(StorageError, match="grant USAGE"):
        saver.list_threads()


@pytest.mark.parametrize(
    ("name", "written"), [("a-b", "A-B"), ('Odd,"?%', '"Odd,""?%"'), ("x" * 63, "x" * 70)]
)
def test_a_schema_may_have_any_name(path, admin, name, written):
    admin.execute(psycopg.sql.SQL("CREATE SCHEMA {}").format(psycopg.sql.Identifier(name)))
    with (
        open_saver(url := path(f"{written},public")) as saver,
        open_store(url, index=released.INDEX) as store,
    ):
        counter(saver, 1).invoke({}, on())
        store.put(NS, "k", {"drink": "tea"})
        assert store.search(NS, query="tea")[0].score == pytest.approx(1)
    assert {"redraft_log", "redraft_store"} <= tables(admin, name)


def test_the_default_path_serves_until_the_user_gets_a_schema_of_their_name(postgres_url, admin):
    with open_saver(postgres_url) as saver:
        counter(saver, 1).invoke({}, on())
    admin.execute("CREATE SCHEMA postgres")
    with open_saver(postgres_url) as saver:
        with pytest.raises(StorageError, match=r"put 'public' first.*in 'postgres'"):
            saver.list_threads()
        saver.setup()
        assert saver.list_threads() == []


def test_a_connection_whose_path_changes_does_not_fall_through_to_a_later_schema(admin):
    with PostgresSaver(admin) as saver, PostgresStore(admin) as store:
        counter(saver, 1).invoke({}, on())
        store.put(NS, "k", {})
        assert saver.list_threads() and store.list_namespaces()
        admin.execute("SET search_path = tenant, public")
        for use in (saver.list_threads, store.list_namespaces):
            with pytest.raises(StorageError, match=BOTH_WAYS):
                use()


def test_langgraphs_tables_in_a_later_schema_are_not_the_tenants(path):
    from langgraph.checkpoint.postgres import PostgresSaver as Theirs
    from langgraph.graph import START, StateGraph

    with Theirs.from_conn_string(path("public")) as theirs:
        theirs.setup()
        StateGraph(dict).add_node("a", lambda s: s).add_edge(START, "a").compile(theirs).invoke({}, on())
    with open_saver(path("tenant,public")) as saver:
        assert saver.list_threads() == []
        assert counter(saver, 1).invoke({}, on())["log"] == [1]


@pytest.mark.parametrize("ann", [None, {"kind": "hnsw", "vector_type": "halfvec"}])
def test_pgvector_is_found_off_the_path(path, admin, ann):
    admin.execute("CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions")
    with open_store(path("tenant"), index={**released.INDEX, "ann_index_config": ann}) as store:
        for drink in ("coffee", "tea"):
            store.put(NS, drink, {"drink": drink})
        assert [item.key for item in store.search(NS, query="tea", limit=1)] == ["tea"]


def test_the_locks_of_one_schema_do_not_hold_up_another(path):
    impatient = path("tenant") + "%20-clock_timeout%3D100"
    with (
        closing(ServerDatabase(path("public"))) as public,
        closing(ServerDatabase(impatient)) as tenant,
        closing(ServerDatabase(impatient)) as rival,
        public.transaction(write=True) as first,
        tenant.transaction(write=True) as second,
    ):
        first.lock("thread:t")
        second.lock("thread:t")
        with pytest.raises(StorageError, match="locked"), rival.transaction(write=True) as third:
            third.lock("thread:t")


async def test_a_reader_of_events_is_woken_by_its_own_schema_alone(path, admin):
    with closing(ServerDatabase(path("public"))) as public, closing(ServerDatabase(path("tenant"))) as tenant:
        ours, theirs, woken = TableEventLog(tenant), TableEventLog(public), []
        ours._waiters.wake = lambda run_id, cursor: woken.append(run_id)
        await ours.read("run", None, 0.01)
        try:
            listening = """SELECT FROM pg_stat_activity
                WHERE query ~ '^LISTEN' AND state = 'idle' AND datname = %s"""
            until(lambda: admin.execute(listening, [admin.info.dbname]).rowcount)
            await theirs.close("theirs")
            await ours.close("ours")
            until(lambda: woken)
        finally:
            ours.stop()
    assert woken == ["ours"]


def test_commands_refuse_to_show_an_empty_schema_until_it_is_migrated(postgres_url, path, admin):
    released.restore(postgres_url)
    url = path("tenant,public")
    for command in (["threads"], ["token", "list"], ["serve", CONFIG, "--port", "0"], ["worker", CONFIG]):
        ended = subprocess.run([*REDRAFT, *command, "--db", url], capture_output=True, text=True, timeout=60)
        assert (ended.returncode, ended.stdout) == (1, "")
        assert re.search(BOTH_WAYS, ended.stderr) and "Traceback" not in ended.stderr
    assert tables(admin, "tenant") == set()
    assert redraft("migrate", "--db", url).exit_code == 0
    assert tables(admin, "tenant") >= tables(admin, "public")
    assert redraft("threads", "--db", url, "--json").output.strip() == "[]"
    assert admin.execute("SELECT version FROM public.redraft_log_format").fetchall() == [(1,)]


def test_a_server_leaves_the_queue_of_a_later_schema_and_takes_its_runs_along(
    postgres_url, path, admin, tmp_path
):
    """Release 0.1.0 put its jobs in whichever queue it found on the path."""
    released.restore(postgres_url)
    for table in tables(admin, "public"):
        if table.startswith("redraft"):
            admin.execute(f"ALTER TABLE {table} SET SCHEMA tenant")
    theirs = "SELECT j::text FROM procrastinate_jobs j UNION SELECT w::text FROM procrastinate_workers w"
    before = set(admin.execute(theirs))
    with Server(tmp_path, path("tenant,public"), target=CONFIG) as server:
        client = server.client()
        until(lambda: [run["status"] for run in client.runs.list("queued")] == ["success", "success"])
    assert set(admin.execute(theirs)) == before


def test_once_the_tables_are_current_a_server_needs_only_rights_to_rows(path, admin, tmp_path):
    admin.execute(SchemaManager.get_schema())
    assert redraft("migrate", "--db", path("tenant,public")).exit_code == 0
    admin.execute("""CREATE ROLE rows_only LOGIN; GRANT USAGE ON SCHEMA tenant TO rows_only;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA tenant TO rows_only;
        GRANT USAGE ON ALL SEQUENCES IN SCHEMA tenant TO rows_only""")
    with Server(tmp_path, path("tenant,public").replace("postgres@", "rows_only@"), target=CONFIG) as server:
        assert server.client().runs.wait(None, "calling", input={"topic": "a"})["draft"] == "About a"
        server.client().store.put_item(NS, "k", {})
