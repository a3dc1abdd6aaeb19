import dataclasses
import threading

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool

from redraft.config import get_stream_writer
from redraft.graph import MessagesState
from redraft.prebuilt import ToolNode
from redraft.types import Command, GraphOutput, interrupt
from tests.support.building import PATIENCE, THREAD, ask, both_drivers, chain, fan, mark, saved
from tests.support.models import ScriptedModel, call, calling

INPUT = {"trail": ["in"]}
GREETING = {"messages": [HumanMessage("hi", id="0")]}


@both_drivers
def test_updates_are_the_default_and_values_show_the_state_after_each_step(via):
    graph = via(chain("a", quiet=lambda state: None).compile())

    assert list(graph.stream(INPUT)) == [{"a": {"trail": ["a"]}}, {"quiet": None}]
    assert list(graph.stream(INPUT, stream_mode="values")) == [INPUT, {"trail": ["in", "a"]}]


def test_several_modes_are_tagged_and_subgraphs_add_a_path():
    graph = chain(sub=chain(a=lambda state, writer: writer("inner")).compile()).compile()
    modes = ["custom", "updates"]

    assert list(graph.stream(INPUT, stream_mode=modes)) == [("updates", {"sub": INPUT})]
    chunks = list(graph.stream(INPUT, stream_mode=modes, subgraphs=True))
    assert [([part.partition(":")[0] for part in path], mode, data) for path, mode, data in chunks] == [
        (["sub"], "custom", "inner"),
        (["sub"], "updates", {"a": None}),
        ([], "updates", {"sub": INPUT}),
    ]


def test_a_pause_is_the_last_update():
    graph = saved(chain("a", b=ask("?")), interrupt_after=["a"])

    assert list(graph.stream(INPUT, THREAD))[-1] == {"__interrupt__": ()}
    assert list(graph.stream(None, THREAD)) == [{"__interrupt__": graph.get_state(THREAD).interrupts}]


@both_drivers
def test_tasks_tell_of_each_start_and_end(via):
    graph = via(saved(chain("a", b=ask("?"))))

    start, end, _, pause = graph.stream(INPUT, THREAD, stream_mode="tasks")

    assert (start["name"], start["input"], start["triggers"]) == ("a", INPUT, ("branch:to:a",))
    assert end == {
        "id": start["id"],
        "name": "a",
        "error": None,
        "result": {"trail": ["a"]},
        "interrupts": [],
    }
    assert (pause["id"], pause["interrupts"][0]["value"]) == (graph.get_state(THREAD).tasks[0].id, "?")


@both_drivers
def test_checkpoints_match_the_history_up_to_a_breakpoint(via):
    graph = via(saved(chain("a", "b"), interrupt_after=["a"]))

    chunks = list(graph.stream(INPUT, THREAD, stream_mode="checkpoints"))

    history = [(s.config, s.values, list(s.next)) for s in graph.get_state_history(THREAD)]
    assert [(chunk["config"], chunk["values"], chunk["next"]) for chunk in chunks] == history[::-1]


def test_debug_wraps_checkpoints_and_tasks_with_their_steps():
    chunks = saved(chain("a")).stream(INPUT, THREAD, stream_mode="debug")

    assert [(chunk["step"], chunk["type"]) for chunk in chunks] == [
        *((-1, "checkpoint"), (0, "checkpoint"), (1, "task"), (1, "task_result"), (1, "checkpoint"))
    ]


@both_drivers
def test_version_two_gives_typed_parts_and_a_typed_result(via):
    draft = dataclasses.make_dataclass("Draft", [("text", str)])
    graph = via(saved(chain(schema=draft, a=lambda state: {"text": interrupt("?")})))

    first, paused = graph.stream({"text": "old"}, THREAD, stream_mode="values", version="v2")

    assert first == {"type": "values", "ns": (), "data": draft("old"), "interrupts": ()}
    assert paused == first | {"interrupts": graph.get_state(THREAD).interrupts}
    assert graph.invoke(Command(resume="new"), THREAD, version="v2") == GraphOutput(draft("new"))


def test_an_unknown_mode_or_version_is_refused():
    graph = chain("a").compile()

    with pytest.raises(ValueError, match="Unknown stream mode 'update'"):
        list(graph.stream({}, stream_mode="update"))
    with pytest.raises(ValueError, match="'v1' or 'v2'"):
        graph.invoke({}, version="v3")


def test_print_mode_prints_without_changing_the_result(capsys):
    assert chain("a").compile().invoke({}, print_mode="updates") == {"trail": ["a"]}
    assert "{'a': {'trail': ['a']}}" in capsys.readouterr().out


def test_a_siblings_update_arrives_while_a_slow_node_runs():
    heard = threading.Event()
    graph = fan("quick", slow=lambda state: {"value": heard.wait(PATIENCE)}).compile()

    chunks = [heard.set() or chunk for chunk in graph.stream({})]

    assert chunks == [{"quick": {"trail": ["quick"]}}, {"slow": {"value": True}}]


def waits_until(heard):
    """A graph whose innermost node makes tokens and a custom chunk, then waits for the consumer."""

    def node(state):
        get_stream_writer()("working")
        reply = ScriptedModel(replies=["one two"]).invoke("hi")
        assert heard.wait(PATIENCE)
        return {"messages": [reply]}

    return chain(schema=MessagesState, sub=chain(schema=MessagesState, node=node).compile()).compile()


@pytest.mark.anyio
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("mode", "count"), [("custom", 1), ("messages", 2)])
async def test_chunks_and_tokens_arrive_while_their_node_runs(is_async, mode, count):
    heard = threading.Event()
    graph, options = waits_until(heard), {"stream_mode": mode, "subgraphs": True}

    if is_async:
        chunks = [heard.set() or chunk async for chunk in graph.astream(GREETING, **options)]
    else:
        chunks = [heard.set() or chunk for chunk in graph.stream(GREETING, **options)]

    assert len(chunks) == count


@both_drivers
def test_messages_are_tokens_and_new_returned_messages_each_once(via):
    model = ScriptedModel(replies=["secret", "one two"])

    def talk(state):
        model.invoke("hi", {"tags": ["nostream"]})
        return {"messages": [*state["messages"], model.invoke("hi")]}

    graph = chain(schema=MessagesState, talk=talk, sign=lambda s: {"messages": [AIMessage("bye")]}).compile()

    chunks = via(graph).stream(GREETING, stream_mode="messages")
    said = [(message.content, metadata["langgraph_node"]) for message, metadata in chunks]
    assert said == [("one", "talk"), (" two", "talk"), ("bye", "sign")]


@both_drivers
def test_the_tools_mode_tells_of_each_call(via):
    @tool
    def double(n: int) -> int:
        """Double a number."""
        return n * 2

    graph = via(chain(schema=MessagesState, tools=ToolNode([double])).compile())

    chunks = graph.stream({"messages": [calling(call("double", n=2))]}, stream_mode="tools")

    assert [chunk["event"] for chunk in chunks] == ["tool-started", "tool-finished"]


def test_the_loop_over_a_stream_may_update_and_resume_on_seeing_the_pause():
    graph = saved(chain(a=ask("?"), b=mark("b")))

    for chunk in graph.stream({}, THREAD):
        if "__interrupt__" in chunk:
            graph.update_state(THREAD, {"trail": ["edit"]})
            graph.invoke(Command(resume="yes"), THREAD)

    assert graph.get_state(THREAD).values == {"trail": ["edit", "yes", "b"]}
