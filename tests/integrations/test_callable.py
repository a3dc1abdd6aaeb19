import asyncio
from threading import Event
from typing import TypedDict

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from redraft.errors import NodeTimeoutError
from redraft.graph import END, START, StateGraph
from redraft.integrations.callable import RunnableCallable
from tests.support.building import PATIENCE


class State(TypedDict):
    n: int


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return lambda runnable, *args, **kwargs: runnable.invoke(*args, **kwargs)
    return lambda runnable, *args, **kwargs: asyncio.run(runnable.ainvoke(*args, **kwargs))


def both(function, **options):
    async def twin(*args, **kwargs):
        return function(*args, **kwargs)

    return RunnableCallable(function, twin, **options)


def test_it_serves_as_a_node_and_a_router_with_the_runtime_injected(run):
    node = RunnableCallable(lambda state, runtime: {"n": state["n"] + runtime.context["step"]})
    router = RunnableCallable(
        lambda state, config: END if state["n"] > config["configurable"]["top"] else "add"
    )
    builder = StateGraph(State).add_node("add", node).add_edge(START, "add")
    graph = builder.add_conditional_edges("add", router).compile()
    assert run(graph, {"n": 0}, {"configurable": {"top": 7}}, context={"step": 3}) == {"n": 9}


def test_a_timeout_holds_for_a_sync_function_in_an_async_run():
    release = Event()
    node = RunnableCallable(lambda state: {"n": release.wait(PATIENCE)})
    graph = StateGraph(State).add_node("slow", node, timeout=0.01).add_edge(START, "slow").compile()

    async def attempt():
        with pytest.raises(NodeTimeoutError):
            await graph.ainvoke({"n": 0})
        release.set()

    asyncio.run(attempt())


def test_keywords_of_the_call_win_over_those_of_the_constructor(run):
    scale = both(lambda n, by: n * by, by=2)
    assert (run(scale, 3), run(scale, 3, by=5)) == (6, 15)


def test_a_returned_runnable_gets_the_same_input_unless_recursion_is_off(run):
    double = RunnableLambda(lambda n: n * 2)
    assert run(both(lambda n: double), 4) == 8
    assert run(both(lambda n: double, recurse=False), 4) is double


def test_exploded_input_is_a_pair_of_args_and_kwargs(run):
    assert run(both(lambda a, b: a - b, explode_args=True), ((5,), {"b": 2})) == 3


def test_what_it_calls_is_traced_beneath_it(run):
    def outer(n):
        return RunnableLambda(lambda n: n + 1, name="inner").invoke(n)

    tracer = RunCollectorCallbackHandler()
    run(both(outer, tags=["own"]), 1, {"callbacks": [tracer]})
    (root,) = tracer.traced_runs
    assert (root.name, root.tags) == ("outer", ["own"])
    assert [(child.name, child.tags) for child in root.child_runs] == [("inner", [])]


def test_a_failure_ends_its_run(run):
    tracer = RunCollectorCallbackHandler()
    with pytest.raises(ZeroDivisionError):
        run(both(lambda n: 1 / n), 0, {"callbacks": [tracer]})
    assert "ZeroDivisionError" in tracer.traced_runs[0].error


def test_an_untraced_call_makes_no_run(run):
    tracer = RunCollectorCallbackHandler()
    assert run(both(lambda n: n, trace=False), 1, {"callbacks": [tracer]}) == 1
    assert tracer.traced_runs == []


def test_an_async_function_alone_cannot_be_invoked():
    with pytest.raises(TypeError, match="ainvoke"):
        RunnableCallable(None, asyncio.sleep).invoke(0)
