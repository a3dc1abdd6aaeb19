import asyncio
import threading

import pytest

from redraft.cache.memory import InMemoryCache
from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import NodeTimeoutError
from redraft.func import entrypoint, task
from redraft.types import CachePolicy, Command, RetryPolicy, interrupt
from tests.support.building import (
    PATIENCE,
    THREAD,
    Awaited,
    Counted,
    answers,
    asked,
    both_drivers,
    chain,
    saved,
)


def workflow(function):
    return entrypoint(checkpointer=InMemorySaver())(function)


@both_drivers
def test_tasks_overlap_and_stream_their_results(via):
    barrier = threading.Barrier(3, timeout=PATIENCE)

    @task
    def double(n):
        barrier.wait()
        return n * 2

    @entrypoint()
    def total(numbers):
        return sum(future.result() for future in [double(n) for n in numbers])

    *parts, whole = via(total).stream([1, 2, 3])

    assert (sorted(part["double"] for part in parts), whole) == ([2, 4, 6], {"total": 12})


def test_async_tasks_can_be_gathered_and_nested():
    @task
    async def inner(n):
        return n + 1

    @task
    async def outer(n):
        return await inner(n) * 10

    @entrypoint()
    async def main(numbers):
        return await asyncio.gather(*map(outer, numbers))

    assert Awaited(main).invoke([1, 2]) == [20, 30]


@both_drivers
@pytest.mark.parametrize("in_node", [False, True], ids=["entrypoint", "node"])
def test_on_resume_task_results_match_by_position(via, in_node):
    numbers = iter(range(9))
    draw = task(lambda: next(numbers))

    def main(given):
        return {"trail": [draw().result(), draw().result(), interrupt("?"), draw().result()]}

    graph = via(saved(chain(main=main)) if in_node else workflow(main))
    graph.invoke({}, THREAD)

    assert graph.invoke(Command(resume="yes"), THREAD) == {"trail": [0, 1, "yes", 2]}


def test_after_a_failure_only_unfinished_tasks_run_again():
    done, flaky = Counted("a"), Counted("b", OSError())
    first, second = task(done), task(flaky)
    graph = workflow(lambda given: first(given).result()["trail"] + second(given).result()["trail"])
    with pytest.raises(OSError):
        graph.invoke({}, THREAD)

    assert graph.invoke(None, THREAD) == ["a", "b"]
    assert (done.calls, flaky.calls) == (1, 2)


@both_drivers
def test_parallel_tasks_all_ask_and_each_gets_its_own_answer(via):
    check = task(lambda name: (name, interrupt(name)))
    graph = via(workflow(lambda names: [future.result() for future in [check(name) for name in names]]))
    paused = graph.invoke("xy", THREAD)

    assert asked(paused) == ["x", "y"]
    assert asked(graph.invoke(answers(paused, y=2), THREAD)) == ["x"]
    assert graph.invoke(answers(paused, x=1), THREAD) == [("x", 1), ("y", 2)]


def test_previous_is_what_the_last_run_saved():
    @workflow
    def tally(n, *, previous=0):
        return entrypoint.final(value=previous, save=previous + n)

    assert [tally.invoke(n, THREAD) for n in (1, 2, 3)] == [0, 1, 3]


def test_a_paused_run_does_not_return_the_result_of_the_one_before():
    graph = workflow(lambda asks: {"answer": interrupt("?") if asks else "none"})
    graph.invoke(False, THREAD)

    assert graph.invoke(True, THREAD).keys() == {"__interrupt__"}


def test_a_run_that_stops_at_a_breakpoint_returns_nothing():
    child = chain("a").compile(interrupt_before=["a"])
    graph = workflow(lambda enters: child.invoke({}) if enters else "earlier")
    graph.invoke(False, THREAD)

    assert graph.invoke(True, THREAD) is None


def test_a_task_may_be_retried_and_cached():
    flaky = Counted("a", ConnectionError())
    fetch = task(
        flaky, retry_policy=RetryPolicy(initial_interval=0, jitter=False), cache_policy=CachePolicy()
    )
    graph = entrypoint(cache=InMemoryCache())(lambda key: fetch(key).result())

    assert graph.invoke(1) == graph.invoke(1) == {"trail": ["a"]}
    assert flaky.calls == 2


def test_a_tasks_timeout_can_be_caught_by_its_caller():
    @task(timeout=0.02)
    async def stuck():
        await asyncio.Event().wait()

    @entrypoint()
    async def main(given):
        try:
            await stuck()
        except NodeTimeoutError as error:
            return error.node

    assert Awaited(main).invoke({}) == "stuck"


def test_misuse_is_named():
    def generator(given):
        yield given

    with pytest.raises(RuntimeError, match="'ask' was called outside"):
        task(lambda: None, name="ask")()
    with pytest.raises(NotImplementedError, match="Generators"):
        entrypoint()(generator)
    with pytest.raises(ValueError, match="at least one parameter"):
        entrypoint()(lambda: None)
