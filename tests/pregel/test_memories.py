"""Subgraphs with `checkpointer=True` that one node calls each keep a memory of their own."""

import operator
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from typing_extensions import TypedDict

from redraft.checkpoint.check import check
from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import START, MessagesState, StateGraph
from redraft.prebuilt import ToolNode
from redraft.types import Command, Send, interrupt

THREAD = {"configurable": {"thread_id": "t"}}


class Notes(TypedDict, total=False):
    heard: Annotated[list, operator.add]
    ask: list
    seen: list


def single(name, node, checkpointer=None, /, **options):
    return StateGraph(Notes).add_node(name, node).add_edge(START, name).compile(checkpointer, **options)


def consulting(agents, saver):
    def consult(state):
        return {"seen": [agents[word].invoke({"heard": [word]})["heard"] for word in state["ask"]]}

    return single("consult", consult, saver)


def seen(graph, *words):
    return graph.invoke({"ask": list(words)}, THREAD)["seen"]


def listen(state):
    return None


def two(difference):
    if difference == "nodes":
        return {word: single(word, listen, True) for word in "ab"}
    if difference == "names":
        return {word: single("listen", listen, True, name=word) for word in "ab"}
    if difference == "wrappers":
        return {word: single("wrap", single(word, listen, True)) for word in "ab"}
    return {"a": single("listen", listen, True), "b": single("listen", lambda state: {}, True)}


@pytest.mark.parametrize("difference", ["nodes", "names", "code", "wrappers"])
def test_each_finds_its_memory_whichever_others_are_called(difference, new_saver):
    agents = two(difference)
    assert seen(consulting(agents, new_saver()), "a") == [["a"] * (2 if difference == "wrappers" else 1)]
    for words in ("b", "ba", "ab"):
        heard = seen(consulting(agents, new_saver()), *words)
        assert [set(each) for each in heard] == [{word} for word in words]
    assert all(len(each) >= 3 for each in heard)


def test_two_that_look_alike_go_by_the_order_of_the_calls():
    graph = consulting({word: single("listen", listen, True) for word in "ab"}, InMemorySaver())
    seen(graph, "a", "b")
    assert seen(graph, "a", "b") == [["a", "a"], ["b", "b"]]


def test_one_that_is_called_twice_has_one_memory():
    agent = single("listen", listen, True)
    assert seen(consulting({"a": agent, "b": agent}, InMemorySaver()), "a", "b") == [["a"], ["a", "b"]]


def test_a_memory_outlasts_a_change_of_its_graphs_code():
    saver = InMemorySaver()
    seen(consulting({"a": single("changing", lambda state: None, True)}, saver), "a")
    changed = StateGraph(Notes).add_sequence([("changing", lambda state: {}), ("new", listen)])
    agent = changed.add_edge(START, "changing").compile(True)
    assert seen(consulting({"a": agent}, saver), "a") == [["a", "a"]]


def test_a_graph_that_is_built_anew_for_each_call_keeps_its_memory():
    def consult(state):
        builder = StateGraph(Notes).add_node("anew", listen, version=state["ask"]).add_edge(START, "anew")
        agent = builder.compile(True)
        agent.itself = agent  # Only a collection frees it.
        return {"seen": agent.invoke({"heard": state["ask"]})["heard"]}

    graph = single("consult", consult, InMemorySaver())
    assert [seen(graph, word) for word in "abc"][-1] == ["a", "b", "c"]


def test_the_second_goes_on_from_its_question():
    calls = []
    asking = single("b", lambda state: {"heard": [interrupt("?")]}, True)
    graph = consulting({"a": single("a", calls.append, True), "b": asking}, InMemorySaver())
    graph.invoke({"ask": ["a", "b"]}, THREAD)
    assert graph.invoke(Command(resume="yes"), THREAD)["seen"] == [["a"], ["b", "yes"]]
    assert len(calls) == 1


def test_those_of_different_tools_are_apart_though_they_look_alike():
    def tool(word):
        agent = single("listen", listen, True)

        def ask():
            """Ask."""
            return "".join(agent.invoke({"heard": [word]})["heard"])

        ask.__name__ = word
        return ask

    builder = StateGraph(MessagesState).add_node("tools", ToolNode([tool("a"), tool("b")]))
    graph = builder.add_edge(START, "tools").compile(InMemorySaver())
    for turn, words in enumerate(("ab", "b", "ba")):
        calls = [{"name": word, "args": {}, "id": f"{word}{turn}"} for word in words]
        messages = graph.invoke({"messages": AIMessage("", tool_calls=calls)}, THREAD)["messages"]
    assert [message.content for message in messages[-2:]] == ["bbb", "aa"]


def sending(saver):
    """Return a graph that calls one remembering subgraph for each word at once. That asks about each."""
    inner = StateGraph(Notes).add_sequence(
        [listen, ("check", lambda s: {"heard": [interrupt(s["heard"][-1])]})]
    )
    agent = inner.add_edge(START, "listen").compile(True)
    builder = StateGraph(Notes).add_node(
        "call", lambda word: {"heard": [agent.invoke({"heard": [word]})["heard"]]}
    )
    return builder.add_conditional_edges(START, lambda s: [Send("call", word) for word in s["ask"]]).compile(
        saver
    )


@pytest.mark.parametrize("at_once", [1, None])
@pytest.mark.filterwarnings("ignore:.*remembers only")
def test_parallel_calls_of_one_graph_each_get_their_own_answer(at_once, new_saver):
    config = {**THREAD, "max_concurrency": at_once}
    questions = sending(new_saver()).invoke({"ask": ["a", "b"]}, config)["__interrupt__"]
    result = sending(new_saver()).invoke(Command(resume={q.id: q.value.upper() for q in questions}), config)
    assert result["heard"] == [["a", "A"], ["b", "B"]]
    assert check(new_saver()).problems == []


def test_parallel_calls_of_one_graph_are_warned_of():
    with pytest.warns(UserWarning, match="remembers only"):
        sending(InMemorySaver()).invoke({"ask": ["a", "b"]}, THREAD)


def test_a_call_that_an_edit_withdrew_is_no_part_of_the_memory():
    graph = sending(InMemorySaver())
    graph.invoke({"ask": ["9000"]}, THREAD)
    graph.edit_state(THREAD, {"ask": ["90"]}, by="ana")
    graph.invoke(None, THREAD)
    assert graph.invoke(Command(resume="yes"), THREAD)["heard"] == [["90", "yes"]]
