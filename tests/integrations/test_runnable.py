import subprocess
import sys

import pytest
from langchain_core.runnables import Runnable, RunnableLambda

from redraft.errors import UnsupportedError
from redraft.graph import MessagesState
from redraft.types import Command
from tests.support.building import THREAD, Awaited, Counted, ask, asked, both_drivers, chain, saved
from tests.support.models import ScriptedModel


@both_drivers
def test_a_graph_works_anywhere_in_a_pipe(via):
    graph = chain("a").compile()
    pipe = (lambda text: {"trail": [text]}) | graph | graph | RunnableLambda(lambda state: state["trail"])

    assert isinstance(graph, Runnable)
    assert via(pipe).invoke("in") == ["in", "a", "a"]
    assert via(RunnableLambda(dict) | {"own": graph.pick("trail")}).invoke({}) == {"own": ["a"]}


@both_drivers
def test_a_batch_keeps_its_order_threads_and_errors(via):
    graph = saved(chain(a=lambda state: {"value": 1 / state["value"]}))
    configs = [{"configurable": {"thread_id": n}} for n in range(3)]

    first, failed, last = via(graph).batch([{"value": n} for n in (1, 0, 4)], configs, return_exceptions=True)

    assert (first["value"], type(failed), last["value"]) == (1, ZeroDivisionError, 0.25)
    assert graph.get_state(configs[2]).values == last


def test_with_config_returns_a_graph_and_leaves_the_original_alone():
    graph = saved(chain(a=lambda state, config: {"trail": [config["configurable"].get("tone")]}))
    bound = graph.with_config({"configurable": {"thread_id": "t", "tone": "warm"}})

    bound.invoke({})
    bound.invoke({}, {"configurable": {"tone": "dry"}})
    graph.invoke({}, THREAD)

    assert bound.get_state({}).values["trail"] == ["warm", "dry", None]


def test_a_graph_takes_retries_and_fallbacks():
    flaky = chain(a=Counted("a", OSError(), OSError())).compile()

    assert flaky.with_fallbacks([chain("other").compile()]).invoke({}) == {"trail": ["other"]}
    assert flaky.with_retry(wait_exponential_jitter=False).invoke({}) == {"trail": ["a"]}


@both_drivers
def test_a_graph_piped_inside_a_node_is_a_subgraph(via):
    first = Counted("a")
    graph = via(saved(chain(sub=RunnableLambda(dict) | chain(a=first, b=ask("?")).compile())))

    assert asked(graph.invoke({}, THREAD)) == ["?"]
    assert graph.invoke(Command(resume="yes"), THREAD) == {"trail": ["a", "yes"]}
    assert first.calls == 1


def test_events_tell_of_the_graph_its_nodes_and_their_tokens():
    async def talk(state):
        return {"messages": [await ScriptedModel(replies=["one two"]).ainvoke(state["messages"])]}

    graph = chain(schema=MessagesState, talk=talk).compile(name="chat")

    events = Awaited(graph).stream_events({"messages": ["hi"]}, version="v2")

    model = [(f"on_chat_model_{kind}", "ScriptedModel", 2) for kind in ("start", "stream", "stream", "end")]
    assert [(event["event"], event["name"], len(event["parent_ids"])) for event in events] == [
        *(("on_chain_start", "chat", 0), ("on_chain_start", "talk", 1), *model),
        *(("on_chain_stream", "talk", 1), ("on_chain_end", "talk", 1)),
        *(("on_chain_stream", "chat", 0), ("on_chain_end", "chat", 0)),
    ]
    assert events[-1]["data"]["output"]["messages"][-1].content == "one two"


def test_version_three_events_say_that_they_are_unsupported():
    with pytest.raises(UnsupportedError, match="v3"):
        chain("a").compile().astream_events({}, version="v3")


LATE_IMPORT = """
from redraft.graph import START, StateGraph

def node(state):
    from langchain_core.runnables import RunnableLambda
    return RunnableLambda(lambda _, config: config["metadata"]["langgraph_node"]).invoke(None)

print(StateGraph(str).add_node(node).add_edge(START, "node").compile().invoke(""))
"""


def test_the_node_that_first_imports_langchain_passes_it_its_config():
    assert subprocess.check_output([sys.executable, "-c", LATE_IMPORT], text=True) == "node\n"
