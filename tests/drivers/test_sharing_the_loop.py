"""An async run lets the other tasks of its event loop run, whatever its nodes and its storage do."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import END, START, StateGraph
from tests.support.building import PATIENCE
from tests.support.stored_graphs import State, on


@pytest.fixture
def saver_kind():
    return "sqlite"


def spinning(saver, is_enough):
    """Counts without ever waiting, until a number is enough."""

    async def count(state):
        return {"n": state.get("n", 0) + 1}

    async def route(state):
        return END if is_enough(state["n"]) else "count"

    builder = StateGraph(State).add_node(count).add_edge(START, "count")
    return builder.add_conditional_edges("count", route).compile(saver)


async def take_turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("kind", ["none", "memory", "sqlite"])
async def test_a_run_that_never_waits_gives_others_turns(saver, kind, streams):
    other, deadline = asyncio.create_task(take_turns(20)), time.monotonic() + PATIENCE
    savers = {"none": None, "memory": InMemorySaver(), "sqlite": saver}
    graph = spinning(savers[kind], lambda n: other.done() or time.monotonic() > deadline)
    config = {**on(), "recursion_limit": 10**9}
    if streams:
        async for _ in graph.astream({}, config):
            pass
    else:
        await graph.ainvoke({}, config)
    assert other.done()


async def test_each_read_gives_others_a_turn(saver):
    await (graph := spinning(saver, lambda n: True)).ainvoke({}, on())
    other = asyncio.create_task(take_turns(20))
    for _ in range(21):
        await graph.aget_state(on())
    assert other.done()


async def test_a_commit_that_waits_for_a_lock_leaves_the_loop_free(saver, saver_location):
    def lock_midway(n):
        if n == 3:
            rival.execute("BEGIN IMMEDIATE")
            asyncio.get_running_loop().call_later(0.02, rival.rollback)
        return n == 6

    with closing(sqlite3.connect(saver_location)) as rival:
        assert (await spinning(saver, lock_midway).ainvoke({}, on()))["n"] == 6
    assert len(list(saver.list(on()))) == 8
