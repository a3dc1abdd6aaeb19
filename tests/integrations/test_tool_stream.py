import threading
from typing import get_args

import pytest
from langchain_core.tools import tool

from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import START, MessagesState, StateGraph
from redraft.prebuilt import ToolNode, ToolRuntime
from redraft.types import ToolsPayload, interrupt
from tests.support.models import call, calling


@tool
def count(to: int, runtime: ToolRuntime):
    """Count."""
    for n in range(to):
        runtime.emit_output_delta(n)
    return 1 / to


def around(node, **options):
    return StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile(**options)


def asked(*calls):
    return {"messages": [calling(*calls)]}


def test_a_call_starts_reports_and_finishes():
    chunks = list(around(ToolNode([count])).stream(asked(call("count", "c", to=1)), stream_mode="tools"))
    assert chunks[-1].pop("output").content == "1.0"
    assert chunks == [
        {"event": "tool-started", "tool_call_id": "c", "tool_name": "count", "input": {"to": 1}},
        {"event": "tool-output-delta", "tool_call_id": "c", "delta": 0},
        {"event": "tool-finished", "tool_call_id": "c"},
    ]


@pytest.mark.anyio
async def test_parallel_calls_report_under_their_own_ids():
    input = asked(call("count", "a", to=1), call("count", "b", to=2))
    chunks = [chunk async for chunk in around(ToolNode([count])).astream(input, stream_mode="tools")]
    deltas = sorted((chunk["tool_call_id"], chunk["delta"]) for chunk in chunks if "delta" in chunk)
    assert deltas == [("a", 0), ("b", 0), ("b", 1)]


def test_a_failure_is_reported_even_when_the_model_is_told_of_it():
    graph = around(ToolNode([count], handle_tool_errors=True))
    *_, last = graph.stream(asked(call("count", to=0)), stream_mode="tools")
    assert last == {"event": "tool-error", "tool_call_id": "count", "message": "division by zero"}


def test_each_event_has_the_keys_that_its_type_declares():
    graph = around(ToolNode([count], handle_tool_errors=True))
    chunks = graph.stream(asked(call("count", "a", to=1), call("count", "b", to=0)), stream_mode="tools")
    declared = (shape.__annotations__ for shape in get_args(ToolsPayload))
    assert {c["event"]: set(c) for c in chunks} == {get_args(d["event"])[0]: set(d) for d in declared}


def test_a_pause_is_not_a_failure():
    graph = around(
        ToolNode([tool("ask", description="Ask.")(lambda: interrupt("?"))]), checkpointer=InMemorySaver()
    )
    chunks = graph.stream(asked(call("ask")), {"configurable": {"thread_id": "1"}}, stream_mode="tools")
    assert [chunk["event"] for chunk in chunks] == ["tool-started"]


def test_a_tool_may_report_from_a_thread_of_its_own():
    def work(runtime: ToolRuntime):
        """Work."""
        thread = threading.Thread(target=runtime.emit_output_delta, args=["half"])
        thread.start()
        thread.join()

    chunks = around(ToolNode([work])).stream(asked(call("work")), stream_mode="tools")
    assert [chunk.get("delta") for chunk in chunks] == [None, "half", None]


def test_a_tool_in_a_subgraph_is_reported_once_under_its_namespace():
    graph = around(around(ToolNode([count])))
    chunks = list(graph.stream(asked(call("count", to=1)), stream_mode="tools", subgraphs=True))
    assert [len(namespace) for namespace, _ in chunks] == [1, 1, 1]


def test_a_tool_tagged_nostream_is_silent():
    quiet = count.model_copy(update={"tags": ["nostream"]})
    assert list(around(ToolNode([quiet])).stream(asked(call("count", to=2)), stream_mode="tools")) == []


def test_reports_that_nobody_hears_do_no_harm():
    assert around(ToolNode([count])).invoke(asked(call("count", to=2)))["messages"][-1].content == "0.5"
