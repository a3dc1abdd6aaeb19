import operator
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest

from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import START, MessagesState, StateGraph
from redraft.pregel.remote import RemoteException, RemoteGraph
from redraft.types import Command, Interrupt


@pytest.fixture
def config():
    return {"configurable": {"thread_id": str(uuid4()), "unsendable": object()}}


@pytest.fixture
def remote(sqlite_server):
    with sqlite_server.client() as client:
        yield lambda name: RemoteGraph(name, sync_client=client)


def test_a_remote_graph_pauses_updates_and_resumes(remote, config):
    graph = remote("refund")
    [question] = graph.invoke({"topic": "tea"}, config)["__interrupt__"]
    assert question == Interrupt({"draft": "Draft: facts on tea"}, question.id)
    assert graph.get_state(config).interrupts == (question,)
    assert graph.update_state(config, {"draft": "Better"}) == graph.get_state(config).config
    assert list(graph.stream(Command(resume="yes"), config)) == [{"approve": {"verdict": "yes"}}]
    assert [state.next for state in graph.get_state_history(config, limit=2)] == [(), ("approve",)]
    assert "write --> approve" in graph.get_graph().draw_mermaid()
    with pytest.raises(RemoteException, match="no such topic"):
        graph.invoke({"topic": "fail"})


async def test_the_async_methods_do_the_same(sqlite_server, config):
    graph = RemoteGraph("refund", url=sqlite_server.url).with_config(config)
    assert len((await graph.ainvoke({"topic": "tea"}, version="v2")).interrupts) == 1
    await graph.aupdate_state({}, {"draft": "Better"})
    chunks = [chunk async for chunk in graph.astream(Command(resume="no"), stream_mode=["values"])]
    assert chunks[-1] == ("values", (await graph.aget_state({})).values)
    assert len([state async for state in graph.aget_state_history({})]) == 7
    assert "price" in (await graph.aget_graph()).nodes


class Log(TypedDict):
    log: Annotated[list, operator.add]


def test_as_a_node_it_passes_questions_up_and_answers_down(remote, config):
    builder = StateGraph(Log).add_node("far", remote("twice")).add_edge(START, "far")
    graph = builder.compile(InMemorySaver())
    assert graph.invoke({"log": []}, config)["__interrupt__"][0].value == "one?"
    assert graph.invoke(None, config)["__interrupt__"][0].value == "one?"
    assert graph.invoke(Command(resume="a"), config)["__interrupt__"][0].value == "two?"
    assert graph.invoke(Command(resume="b"), config) == {"log": ["a", "b"]}


def test_as_a_node_it_streams_tokens_and_commands_its_parent(remote):
    builder = StateGraph(MessagesState).add_node("far", remote("chat")).add_edge(START, "far")
    graph = builder.add_node("human", lambda state: {"messages": [("ai", "here")]}).compile()
    chunks = graph.stream({"messages": ["hi"]}, stream_mode="messages", subgraphs=True)
    assert [m["content"] for _, (m, _) in chunks if isinstance(m, dict)] == ["one", " ", "two", " ", "three"]
    said = [message.content for message in graph.invoke({"messages": ["hand over"]})["messages"]]
    assert said == ["hand over", "over to you", "here"]


def test_langgraphs_own_remote_graph_works_too(sqlite_server, config):
    from langgraph.pregel.remote import RemoteGraph as Theirs
    from langgraph.types import Command as TheirCommand

    graph = Theirs("refund", url=sqlite_server.url)
    assert graph.invoke({"topic": "tea"}, config)["__interrupt__"]
    graph.update_state(config, {"draft": "Better"})
    assert graph.get_state(config).next == ("approve",)
    assert graph.invoke(TheirCommand(resume="yes"), config)["verdict"] == "yes"
    assert len(list(graph.get_state_history(config))) == 7
    assert "write" in graph.get_graph().nodes
