"""What a node's own code is kept from doing in a replay. Every address here is a listener of the test's."""

import asyncio
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
from langchain_core.tools import tool

from tests.support.building import PATIENCE, THREAD, chain, saved


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "kept.txt").write_text("kept")
    return lambda: {str(path): path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def was_reached(listener):
    with suppress(BlockingIOError):
        listener.accept()[0].close()
        return True
    return False


def today(node):
    """Return a graph whose node did nothing when its thread ran, and is this one now."""
    graph = saved(chain(act=lambda state: None))
    graph.invoke({}, THREAD)
    return chain(act=node).compile(graph.checkpointer)


def swallowed(action):
    def node(state):
        with suppress(Exception):
            action()

    return node


def on_a_thread(action, daemon=False):
    thread = threading.Thread(target=swallowed(action), args=(None,), daemon=daemon)
    thread.start()
    thread.join()


def in_a_pool(action):
    with ThreadPoolExecutor() as pool:
        return pool.submit(action).result()


def write():
    Path("out.txt").write_text("new")


ACTIONS = {
    "write": write,
    "append": lambda: os.close(os.open("data/kept.txt", os.O_WRONLY | os.O_APPEND)),
    "remove": lambda: os.remove("data/kept.txt"),
    "rename": lambda: os.rename("data/kept.txt", Path(tempfile.gettempdir(), f"kept-{os.getpid()}")),
    "folder": lambda: os.mkdir("new"),
    "tree": lambda: shutil.rmtree("data"),
    "sqlite": lambda: sqlite3.connect("app.db").execute("CREATE TABLE t (a)"),
    "process": lambda: subprocess.run([sys.executable, "-c", "open('out.txt', 'w')"]),
    "thread": lambda: on_a_thread(write),
    "pool": lambda: in_a_pool(write),
}


@pytest.mark.parametrize("action", ACTIONS)
def test_a_change_of_files_is_refused_and_reported_even_if_the_node_swallows_that(project, action):
    before = project()

    [difference] = today(swallowed(ACTIONS[action])).replay(THREAD).differences

    assert (difference.kind, difference.node) == ("refused", "act")
    assert project() == before


def test_a_connection_is_refused(listener):
    graph = today(lambda state: socket.create_connection(listener.getsockname()).close())

    [difference] = graph.replay(THREAD).differences

    assert difference.got == "connect to {}:{}".format(*listener.getsockname())
    assert not was_reached(listener)


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_connection_is_refused_in_an_event_loop(listener, loop):
    async def connect(state):
        await asyncio.open_connection(*listener.getsockname())

    report = pytest.importorskip(loop).run(today(connect).areplay(THREAD))

    assert [each.kind for each in report.differences] == ["refused"]
    assert not was_reached(listener)


def test_a_connection_through_libpq_is_refused(listener):
    import psycopg

    url = "postgresql://{}:{}/shop?connect_timeout=2".format(*listener.getsockname())

    assert [each.kind for each in today(lambda s: psycopg.connect(url)).replay(THREAD).differences] == [
        "refused"
    ]
    assert not was_reached(listener)


def test_reading_and_temporary_files_are_allowed(project):
    def harmless(state):
        os.makedirs("data", exist_ok=True)
        with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile() as file:
            file.write(Path("data/kept.txt").read_bytes())
            shutil.copytree("data", Path(folder, "copy"))
        with closing(sqlite3.connect(":memory:")) as database, open(os.devnull, "w") as nowhere:
            print(database, file=nowhere)

    assert today(harmless).replay(THREAD).differences == []


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("how", ["pool", "daemon", "unrecorded graph"])
def test_a_tool_is_not_run_whether_or_not_anything_records_it(how):
    paid = []

    @tool
    def pay(amount: int) -> None:
        """Pay."""
        paid.append(amount)

    def paying(state=None):
        pay.invoke({"amount": 5})

    nodes = {
        "pool": lambda state: in_a_pool(paying),
        "daemon": lambda state: on_a_thread(paying, daemon=True),
        "unrecorded graph": chain(pay=paying).compile(record_calls=False),
    }
    graph = saved(chain(act=nodes[how]))
    graph.invoke({}, THREAD)

    differences = [(each.kind, each.name) for each in graph.replay(THREAD).differences]

    assert (differences, paid) == ([] if how == "pool" else [("request", "pay")], [5])


def test_other_code_is_free_during_a_replay_and_after_it(project, listener):
    has_begun, may_end = threading.Event(), threading.Event()

    def waiting(state):
        shared.submit(has_begun.set).result()
        may_end.wait(PATIENCE)

    with ThreadPoolExecutor(1) as shared, ThreadPoolExecutor(1) as other:
        replay = other.submit(today(waiting).replay, THREAD)
        assert has_begun.wait(PATIENCE)
        shared.submit(write).result()
        may_end.set()
        assert replay.result().is_same
        other.submit(socket.create_connection, listener.getsockname()).result().close()

    assert Path("out.txt").exists() and was_reached(listener)
