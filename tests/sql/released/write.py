"""PYTHONPATH=CHECKOUT_OF_THE_RELEASE/src python -m tests.sql.released.write"""

import os
import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from click.testing import CliRunner

from redraft.cache.sqlite import SqliteCache
from redraft.checkpoint.urls import open_saver, open_store
from redraft.cli import main
from tests.sql.released import FOLDER, INDEX, TOKEN, graphs
from tests.support.postgres import Cluster, find_binaries
from tests.support.server import Server, until
from tests.support.stored_graphs import on, step_of


def write_threads(saver):
    asking, gated, nested, paying = (
        graph.copy({"checkpointer": saver})
        for graph in (graphs.asking, graphs.gated, graphs.nested, graphs.paying)
    )
    asking.invoke({"topic": "Cats"}, on("question"))
    asking.edit_state(on("question"), {"draft": "Better"}, by="ann", reason="Too short")
    gated.invoke({"topic": "Cats"}, on("breakpoint"))
    nested.invoke({"topic": "Cats"}, on("subgraph"))
    paying.invoke({}, on("sends"))
    asking.invoke({"topic": "Cats"}, config := on("correction"))
    asking.correct_step(config, step_of(asking, config, "choose"), {"topic": "dogs"}, by="bob")


def write_runs(db, folder):
    """The server is killed while one run executes and another waits behind it."""
    with patch("secrets.token_urlsafe", return_value=TOKEN.removeprefix("rdt_")):
        CliRunner().invoke(main, ["token", "create", "ops", "--role", "admin", "--db", db])
    keyed = {"configurable": {"openai_api_key": graphs.API_KEY, "model": "small"}}
    with Server(folder, db, target=FOLDER / "langgraph.json") as server:
        client = server.client()
        client.assistants.create("calling", name="Frugal", config={"configurable": {"model": "tiny"}})
        for thread_id in ("served", "ended", "queued", "scheduled"):
            client.threads.create(thread_id=thread_id, metadata={"team": "blue"})
        client.runs.wait("served", "asking", input={"topic": "Owls"})
        client.runs.wait("ended", "calling", input={"topic": "first"}, config=keyed)
        client.runs.create("queued", "calling", input={"topic": "slow"})
        until(lambda: client.threads.get_state("queued")["next"] == ["call"])
        client.runs.create(
            "queued", "calling", input={"topic": "next"}, config=keyed, multitask_strategy="enqueue"
        )
        client.crons.create_for_thread("scheduled", "calling", schedule="* * * * *", input={"topic": "news"})


def write(db, folder):
    with open_saver(db) as saver, open_store(db, index=INDEX) as store:
        write_threads(saver)
        store.put(("users", "ann"), "morning", {"drink": "coffee", "cups": (1, 2)})
        store.put(("users", "ann"), "evening", {"drink": "tea"})
    write_runs(db, folder)


def write_sqlite(folder):
    write(path := str(Path(folder, "redraft.db")), folder)
    with SqliteCache(path=path) as cache:
        cache.set({(("prices",), "tea"): (4.5, None)})
    with closing(sqlite3.connect(path)) as conn:
        conn.execute("VACUUM INTO ?", [str(FOLDER / "database.sqlite")])


def write_postgres(folder):
    cluster = Cluster(find_binaries())
    try:
        cluster.create()
        write(url := cluster.create_database(), folder)
        command = [cluster.binaries / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
        dump = subprocess.check_output(command, text=True)
    finally:
        cluster.destroy()
    # Comments, psql's commands and the settings that only newer servers have.
    dump = re.sub(r"^(--|\\|SET transaction_timeout).*\n|^\n", "", dump, flags=re.MULTILINE)
    (FOLDER / "database.sql").write_text(dump)


if __name__ == "__main__":
    os.environ["HOLD_SLOW_RUNS"] = "1"
    for writer in (write_sqlite, write_postgres):
        with tempfile.TemporaryDirectory() as folder:
            writer(folder)
