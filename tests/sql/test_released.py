"""All that release 0.1.0 stored opens, and goes on."""

import io
import os
import subprocess
import sys
import tarfile
from contextlib import closing

import psycopg
import pytest
from click.testing import CliRunner

from redraft.cache.sqlite import SqliteCache
from redraft.checkpoint.check import check
from redraft.checkpoint.urls import open_saver, open_store
from redraft.cli import main
from redraft.errors import StorageError
from redraft.review.thread import ThreadView
from redraft.server.storage.database import ServerDatabase
from redraft.types import Command
from tests.sql.released import COMMIT, FOLDER, INDEX, TOKEN, graphs
from tests.support.server import Server, until
from tests.support.stored_graphs import on

ANN = ("users", "ann")
TEA = (("prices",), "tea")


def test_paused_threads_and_an_unfinished_correction_go_on(old):
    with open_saver(old) as saver:
        asking, gated, nested, paying = (
            graph.copy({"checkpointer": saver})
            for graph in (graphs.asking, graphs.gated, graphs.nested, graphs.paying)
        )
        assert asking.invoke(Command(resume="yes"), on("question"))["log"] == ["yes", "sent Better"]
        edit, answer = asking.get_audit(on("question"))
        assert (edit.by, edit.changes, answer.kind) == ("ann", {"draft": ("About cats", "Better")}, "answer")

        assert gated.get_state(on("breakpoint")).next == ("send",)
        assert gated.invoke(None, on("breakpoint"))["log"] == ["sent About Cats"]
        assert nested.invoke(Command(resume="Bo"), on("subgraph"))["draft"] == "About Cats, by Bo"

        questions = {question.value: question.id for question in paying.get_state(on("sends")).interrupts}
        paying.invoke(Command(resume={questions["Pay 90?"]: True}), on("sends"))
        paid = paying.invoke(Command(resume={questions["Pay 60?"]: True}), on("sends"))
        assert paid == {"log": ["paid 10", "paid 60", "paid 90"]}

        assert asking.invoke(None, on("correction"))["draft"] == "About dogs"
        assert asking.invoke(Command(resume="ok"), on("correction"))["log"] == ["ok", "sent About dogs"]
        assert check(saver).problems == []


def test_the_store_keeps_its_items_and_their_vectors(old):
    with open_store(old, index=INDEX) as store:
        store.put(ANN, "noon", {"drink": "tea, and more tea"})
        assert store.get(ANN, "morning").value == {"drink": "coffee", "cups": (1, 2)}
        assert [item.key for item in store.search(ANN, query="tea")] == ["evening", "noon", "morning"]


@pytest.mark.parametrize("kind", ["sqlite"])
def test_the_cache_keeps_its_entries(old):
    with SqliteCache(path=old) as cache:
        assert cache.get([TEA]) == {TEA: 4.5}
        cache.set({(other := (("prices",), "coffee")): (3, None)})
        assert cache.get([TEA, other]) == {TEA: 4.5, other: 3}


def test_a_server_goes_on_with_its_runs_tokens_assistants_and_crons(old, tmp_path):
    with Server(tmp_path, old, "--require-token", target=FOLDER / "langgraph.json") as server:
        assert server.http.post("/threads/search", json={}).status_code == 401
        client = server.client(TOKEN)

        def log(thread_id):
            return client.threads.get_state(thread_id)["values"].get("log")

        waiting = client.threads.search(status="interrupted", metadata={"team": "blue"})
        assert [thread["thread_id"] for thread in waiting] == ["served"]
        resumed = client.runs.wait("served", "asking", command={"resume": "yes"})
        assert resumed["log"] == ["yes", "sent About owls"]

        until(lambda: [run["status"] for run in client.runs.list("queued")] == ["success", "success"])
        assert log("queued") == ["slow without the key", "next with the key"]
        assert until(lambda: log("scheduled"))[0] == "news without the key"
        assert [cron["schedule"] for cron in client.crons.search()] == ["* * * * *"]

        assert log("ended") == ["first with the key"]
        assert [run["status"] for run in client.runs.list("ended")] == ["success"]
        shown = [
            client.threads.get_history("ended"),
            client.threads.get_state("queued"),
            client.threads.search(),
        ]
        assert graphs.API_KEY not in str(shown)
        with closing(ServerDatabase(old)) as db, db.transaction(write=False) as tx:
            kept = tx.rows("SELECT request, progress FROM redraft_runs")
            kept += tx.rows("SELECT settings, metadata FROM redraft_served_threads")
        assert graphs.API_KEY not in str(kept)
        frugal = next(one for one in client.assistants.search() if one["name"] == "Frugal")
        assert frugal["config"]["configurable"] == {"model": "tiny"}
        assert client.store.get_item(ANN, "evening")["value"] == {"drink": "tea"}


def test_a_read_only_database_is_read_as_it_is(old, kind):
    if kind == "sqlite":
        location = f"file:{old}?mode=ro"
        with SqliteCache(path=location) as cache:
            assert cache.get([TEA]) == {TEA: 4.5}
    else:
        location = f"{old}?options=-cdefault_transaction_read_only%3Don"
    with open_saver(location) as saver, open_store(location, index=INDEX) as store:
        asking = graphs.asking.copy({"checkpointer": saver})
        saver.setup()
        store.setup()
        assert (check(saver).threads, check(saver).problems) == (8, [])
        assert asking.get_state(on("question")).values["draft"] == "Better"
        assert store.search(ANN, query="tea")[0].key == "evening"
        with pytest.raises(StorageError, match=r"read-only.*still have format [12].*redraft migrate"):
            asking.invoke(Command(resume="yes"), on("question"))
    ended = CliRunner().invoke(main, ["migrate", "--db", location])
    assert ended.exit_code == 1 and "read-only" in ended.stderr


@pytest.mark.parametrize("kind", ["postgres"])
def test_a_role_that_may_not_migrate_reads_and_is_told_who_may(old):
    with psycopg.connect(old) as conn:
        conn.execute(
            "CREATE ROLE old_reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO old_reader"
        )
    with open_saver(old.replace("postgres@", "old_reader@")) as saver:
        saver.setup()
        assert saver.get_thread("question").next == ("ask",)
        with pytest.raises(StorageError, match=r"permission was denied.*redraft migrate"):
            saver.delete_thread("question")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The source of the release, out of this repository's history."""
    archive = subprocess.run(["git", "archive", COMMIT, "src"], cwd=FOLDER.parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("This copy of the repository lacks the release's commit")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder / "src"


def test_the_release_refuses_a_database_once_it_is_migrated(old, release):
    program = """
import sys
from redraft.checkpoint.urls import open_saver, open_store
from redraft.cli import main
from redraft.errors import StorageError
for read in (open_saver(sys.argv[1]).list_threads, open_store(sys.argv[1]).list_namespaces):
    try:
        print(len(read()))
    except StorageError as error:
        print(str(error).split()[-1])
"""

    def seen():
        environment = {**os.environ, "PYTHONPATH": str(release)}
        return subprocess.check_output([sys.executable, "-c", program, old], env=environment, text=True)

    with open_saver(old) as saver:
        saver.list_threads()
        assert seen().split() == ["8", "1"]
        saver.delete_thread("ended")
    assert seen().split() == ["upgrade.", "upgrade."]


EDITED = """
from typing import TypedDict
from redraft.checkpoint.urls import open_saver
from redraft.graph import START, StateGraph
from redraft.types import Send, interrupt

class Bill(TypedDict, total=False):
    amount: int
    paid: int

def ask(state):
    return {"paid": interrupt(state["amount"]) and state["amount"]}

def make(saver):
    sending = StateGraph(Bill).add_node("pay", lambda amount: {"paid": amount})
    sending.add_conditional_edges(START, lambda state: Send("pay", state["amount"]))
    asking = StateGraph(Bill).add_node(ask).add_edge(START, "ask")
    return {"sends": sending.compile(saver, interrupt_before=["pay"]), "asks": asking.compile(saver)}

if __name__ == "__main__":
    import sys
    for name, graph in make(open_saver(sys.argv[1])).items():
        for thread in ({"configurable": {"thread_id": name + suffix}} for suffix in ("", " again")):
            graph.invoke({"amount": 9000}, thread)
            graph.edit_state(thread, {"amount": 90}, by="ana")
"""


@pytest.mark.parametrize("saver_kind", ["sqlite", "postgres"])
def test_an_edit_that_the_release_saved_reaches_sends_and_outdates_questions(release, saver_location, saver):
    environment = {**os.environ, "PYTHONPATH": str(release)}
    subprocess.run([sys.executable, "-c", EDITED, saver_location], env=environment, check=True)
    exec(EDITED, program := {"__name__": __name__})
    sends, asks = program["make"](saver).values()
    sends.edit_state(on("sends again"), {"paid": 0}, by="bo")
    asks.edit_state(on("asks again"), {"paid": 0}, by="bo")

    for suffix in ("", " again"):
        assert sends.invoke(None, on("sends" + suffix), by="bo")["paid"] == 90
        assert [edits[0].by for edits in ThreadView(asks, "asks" + suffix).outdated.values()] == ["ana"]
        (question,) = asks.invoke(Command(resume=True), on("asks" + suffix), by="bo")["__interrupt__"]
        assert (question.value, ThreadView(asks, "asks" + suffix).outdated) == (90, {})
        assert asks.invoke(Command(resume=True), on("asks" + suffix), by="bo")["paid"] == 90
