import asyncio
import threading
import time

import pytest

from redraft.errors import GraphDrained, NodeCancelledError
from redraft.runtime import RunControl
from tests.support.building import PATIENCE, THREAD, Awaited, Counted, both_drivers, chain, fan, mark, saved


class Stuck:
    """An async node that waits for ever the first time."""

    def __init__(self):
        self.entered, self.was_cancelled = asyncio.Event(), False

    async def __call__(self, state):
        if not self.entered.is_set():
            self.entered.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.was_cancelled = True
        return {"trail": ["stuck"]}


@both_drivers
def test_parallel_sync_nodes_really_overlap(via):
    barrier = threading.Barrier(4, timeout=PATIENCE)
    graph = fan(**dict.fromkeys("abcd", lambda state: {"trail": [barrier.wait()]})).compile()

    assert sorted(via(graph).invoke({})["trail"]) == [0, 1, 2, 3]


def test_parallel_async_nodes_overlap():
    barrier = asyncio.Barrier(50)

    async def node(state):
        return {"trail": [await asyncio.wait_for(barrier.wait(), PATIENCE)]}

    graph = fan(**{f"n{i}": node for i in range(50)}).compile()

    assert sorted(Awaited(graph).invoke({})["trail"]) == list(range(50))


def test_a_lone_sync_node_runs_on_the_callers_thread_but_never_on_the_event_loop():
    graph = chain(a=lambda state: {"value": threading.get_ident()}).compile()

    assert graph.invoke({})["value"] == threading.get_ident() != Awaited(graph).invoke({})["value"]


@both_drivers
def test_max_concurrency_is_reached_and_never_passed(via):
    pair, running = threading.Barrier(2, timeout=PATIENCE), []

    def node(state):
        running.append(None)
        pair.wait()
        time.sleep(0.005)
        count = len(running)
        running.pop()
        return {"trail": [count]}

    graph = via(fan(**dict.fromkeys("abcdef", node)).compile())

    assert max(graph.invoke({}, {"max_concurrency": 2})["trail"]) == 2


def test_an_async_node_in_a_sync_call_says_what_to_use():
    with pytest.raises(TypeError, match=r'"a".*use ainvoke'):
        chain(a=Stuck()).compile().invoke({})


def test_a_sync_sibling_that_ends_after_a_failure_is_kept():
    started, failed, sibling = threading.Event(), threading.Event(), Counted("slow")
    flaky = Counted("flaky", OSError())

    def fail(state):
        started.wait(PATIENCE)
        failed.set()
        return flaky(state)

    graph = saved(
        fan(flaky=fail, slow=lambda state: started.set() or (failed.wait(PATIENCE) and sibling(state)))
    )
    with pytest.raises(OSError):
        graph.invoke({}, THREAD)

    assert graph.invoke(None, THREAD) == {"trail": ["flaky", "slow"]}
    assert sibling.calls == 1


@pytest.mark.anyio
async def test_a_failure_cancels_async_siblings():
    stuck = Stuck()

    async def fail(state):
        await stuck.entered.wait()
        raise OSError

    with pytest.raises(OSError):
        await fan(stuck=stuck, fail=fail).compile().ainvoke({})
    assert stuck.was_cancelled


@pytest.mark.anyio
@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("inside", [False, True], ids=["node", "subgraph"])
async def test_a_cancelled_run_stops_its_nodes_leaves_no_tasks_and_can_go_on(inside, durability):
    first, stuck, before = Counted("a"), Stuck(), asyncio.all_tasks()
    builder = chain(a=first, stuck=stuck)
    graph = saved(fan(sub=builder.compile(), other=lambda state: None) if inside else builder)
    run = asyncio.create_task(graph.ainvoke({}, THREAD, durability=durability))
    await stuck.entered.wait()

    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run

    assert stuck.was_cancelled and asyncio.all_tasks() <= before
    assert await graph.ainvoke(None, THREAD) == {"trail": ["a", "stuck"]}
    assert first.calls == 1


def test_a_node_that_raises_cancelled_error_by_itself_fails_the_run():
    async def node(state):
        raise asyncio.CancelledError

    with pytest.raises(NodeCancelledError, match="'node'"):
        Awaited(chain(node=node).compile()).invoke({})


def test_a_keyboard_interrupt_leaves_the_thread_ready_to_go_on():
    graph = saved(chain("a", b=Counted("b", KeyboardInterrupt())))
    with pytest.raises(KeyboardInterrupt):
        graph.invoke({}, THREAD)

    assert graph.invoke(None, THREAD) == {"trail": ["a", "b"]}


@pytest.mark.anyio
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("closes", [False, True], ids=["left open", "closed"])
async def test_an_abandoned_stream_runs_no_further_and_frees_the_thread(is_async, closes):
    last = Counted("b")
    graph = saved(chain("a", b=last))
    stream = graph.astream({}, THREAD) if is_async else graph.stream({}, THREAD)
    await anext(stream) if is_async else next(stream)
    if closes:
        await stream.aclose() if is_async else stream.close()

    assert last.calls == 0
    assert (await graph.ainvoke(None, THREAD) if is_async else graph.invoke(None, THREAD))["trail"] == [
        "a",
        "b",
    ]


@both_drivers
@pytest.mark.parametrize("inside", [False, True], ids=["node", "subgraph"])
def test_a_drained_run_stops_after_its_step_and_can_go_on(via, inside):
    control, first = RunControl(), Counted("a")
    builder = chain(a=lambda state: control.request_drain("deploy") or first(state), b=mark("b"))
    graph = via(saved(chain(sub=builder.compile()) if inside else builder))

    with pytest.raises(GraphDrained, match="deploy"):
        graph.invoke({}, THREAD, control=control)

    assert graph.invoke(None, THREAD) == {"trail": ["a", "b"]}
    assert first.calls == 1


def test_a_drain_during_the_last_step_lets_the_run_end():
    def node(state, runtime):
        runtime.control.request_drain()
        return {"value": runtime.drain_requested}

    assert chain(node=node).compile().invoke({}, control=RunControl())["value"] is True
