import dataclasses
import subprocess
import sys
from contextvars import ContextVar

import pytest

from redraft.config import get_config, get_store
from redraft.graph import START, StateGraph
from redraft.runtime import Runtime, get_runtime
from redraft.store.memory import InMemoryStore
from redraft.types import Command, RetryPolicy, interrupt
from tests.support.building import THREAD, Counted, State, both_drivers, chain, saved


@dataclasses.dataclass
class Context:
    user: str


@both_drivers
def test_context_and_store_reach_nodes_routers_and_subgraphs(via):
    store, seen = InMemoryStore(), []

    def node(state, runtime: Runtime[Context], store):
        seen.extend([(runtime.context, runtime.store), (get_runtime().context, store)])

    def router(state, runtime):
        seen.append((runtime.context, get_store()))
        return "sub"

    builder = StateGraph(State, Context).add_node("sub", chain(node=node).compile())
    via(builder.add_conditional_edges(START, router).compile(store=store)).invoke({}, context={"user": "ada"})

    assert seen == [(Context("ada"), store)] * 3


def test_a_node_is_told_its_config_and_place():
    seen = []
    graph = saved(
        chain("a", b=(lambda s, config: seen.extend([config, get_config()]), {"metadata": {"m": 1}}))
    )

    graph.with_config(tags=["bound"]).invoke({}, {"configurable": {"thread_id": 7, "model": "small"}})

    config, ambient = seen
    assert ambient == config
    assert (config["configurable"]["model"], config["tags"]) == ("small", ["bound"])
    assert config["metadata"].items() >= {"langgraph_node": "b", "langgraph_step": 2, "m": 1}.items()


def test_a_task_keeps_its_id_over_retries_and_resumes():
    flaky, seen = Counted("a", ConnectionError()), []

    def node(state, runtime):
        seen.append(runtime.execution_info)
        return flaky(state) and {"value": interrupt("?")}

    graph = saved(chain(a=(node, {"retry_policy": RetryPolicy(initial_interval=0, jitter=False)})))
    graph.invoke({}, THREAD)
    (task,) = graph.get_state(THREAD).tasks
    graph.invoke(Command(resume="yes"), THREAD)

    assert [(info.task_id, info.thread_id, info.node_attempt) for info in seen] == [
        (task.id, "t", attempt) for attempt in (1, 2, 1)
    ]


@pytest.mark.parametrize("function", [get_config, get_runtime, get_store, lambda: interrupt("?")])
def test_asking_about_the_run_outside_one_is_an_error(function):
    chain("a").compile().invoke({})

    with pytest.raises(RuntimeError, match="outside"):
        function()


@both_drivers
def test_a_node_sees_the_callers_context_variables_and_cannot_change_them(via):
    variable = ContextVar("variable")
    variable.set("caller")
    graph = chain(a=lambda s: variable.set("node") and None, b=lambda s: {"value": variable.get()}).compile()

    assert via(graph).invoke({})["value"] == variable.get() == "caller"


@both_drivers
def test_history_can_be_filtered_and_paged(via):
    graph = via(saved(chain("a")))
    graph.invoke({}, {**THREAD, "metadata": {"who": "ada"}})
    graph.invoke({}, THREAD)

    def steps(**options):
        return [state.metadata["step"] for state in graph.get_state_history(THREAD, **options)]

    assert steps(filter={"who": "ada"}) == [1, 0, -1]
    assert steps(filter={"source": "input"}) == [2, -1]
    assert steps(before=graph.get_state(THREAD).config, limit=2) == [3, 2]
    assert graph.get_state({"configurable": {"thread_id": "unknown"}})[:2] == ({}, ())


PLAIN_PROGRAM = """
import operator, sys
from typing import Annotated, TypedDict
from redraft.graph import START, StateGraph
from redraft.types import Command, RetryPolicy, Send

class State(TypedDict):
    trail: Annotated[list, operator.add]

child = StateGraph(State).add_node("c", lambda state: {"trail": ["c"]}).add_edge(START, "c").compile()
builder = StateGraph(State).add_node("sub", child, retry_policy=RetryPolicy()).add_edge(START, "a")
builder.add_node("a", lambda state, config, runtime: Command(goto=[Send("sub", {}), Send("sub", {})]))
graph = builder.compile()
assert graph.invoke({}) == {"trail": ["c", "c"]}
assert list(graph.stream({}, stream_mode=["values", "updates", "custom", "tasks"], subgraphs=True))
print(sorted({"asyncio", "pydantic", "langchain_core", "langgraph", "msgspec", "sqlite3"} & set(sys.modules)))
"""


def test_a_plain_graph_imports_none_of_the_heavy_libraries():
    assert subprocess.check_output([sys.executable, "-c", PLAIN_PROGRAM], text=True) == "[]\n"
