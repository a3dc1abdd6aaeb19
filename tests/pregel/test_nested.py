import functools
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from redraft.pregel.nested import find_subgraph


class Graph:
    def invoke(self, state):
        return state


def found(action):
    return find_subgraph(action, lambda candidate: isinstance(candidate, Graph))


RESEARCH, WRITING = Graph(), Graph()
TEAM = SimpleNamespace(desk=SimpleNamespace(graph=RESEARCH))
run_research = RESEARCH.invoke


def research(state):
    return RESEARCH.invoke(state)


async def research_later(state):
    return await RESEARCH.ainvoke(state)


def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


class Desk:
    def research(self, state):
        return RESEARCH.invoke(state)


CHAIN = RunnableLambda(str) | RunnableLambda(research) | RunnableLambda(str)


@pytest.mark.parametrize(
    "action",
    [
        RESEARCH,
        RESEARCH.invoke,
        research,
        research_later,
        logged(logged(research)),
        Desk().research,
        lambda state: run_research(state),
        lambda state: TEAM.desk.graph.invoke(state),
        lambda state: (RESEARCH.invoke(state), WRITING.invoke(state)),
        RunnableLambda(research),
        RunnableLambda(research_later),
        RunnableLambda(research).with_retry(),
        CHAIN,
        CHAIN.with_config(tags=["chain"]),
        lambda state: CHAIN.invoke(state),
    ],
)
def test_the_graph_that_a_node_is_wraps_or_calls_is_found(action):
    assert found(action) is RESEARCH


def test_a_captured_graph_is_found_from_inside_an_inner_function():
    team = SimpleNamespace(graph=Graph())
    assert found(lambda states: list(map(lambda state: team.graph.invoke(state), states))) is team.graph  # noqa: C417


def test_a_graph_is_found_in_a_function_with_hundreds_of_names():
    filler = "; ".join(f"state.a{number}" for number in range(300))
    namespace = {"TEAM": TEAM}
    exec(f"def node(state): {filler}; return TEAM.desk.graph.invoke(state)", namespace)
    assert found(namespace["node"]) is RESEARCH


@tool
def look_up(question: str) -> str:
    """Look something up."""
    return RESEARCH.invoke(question)


@pytest.mark.parametrize(
    "action",
    [
        len,
        look_up,
        lambda state: state,
        lambda state: state.RESEARCH,
        lambda state: (TEAM.desk, state.graph),
        lambda state: TEAM.missing.graph,
    ],
)
def test_a_node_that_does_not_itself_call_a_graph_has_none(action):
    assert found(action) is None


def test_objects_that_raise_or_answer_everything_do_not_stop_the_search():
    class Unbound:
        def __call__(self): ...

        def __getattribute__(self, name):
            raise RuntimeError("used outside a request")

    a_proxy, b_mock, graph = Unbound(), MagicMock(), Graph()
    looped = RunnableLambda(lambda state: looped.invoke(state))

    def node(state):
        return a_proxy.user, b_mock.first.bound.invoke(state), looped, graph.invoke(state), later

    assert found(node) is graph
    assert found(looped) is None
    later = None
