from redraft.func import entrypoint, task
from redraft.graph import MessagesState
from redraft.types import Command, interrupt
from tests.differential.conversations import Echo
from tests.support.building import THREAD, both_drivers, chain, saved
from tests.support.models import ScriptedModel


def talk(state, **config):
    return {"messages": [ScriptedModel(replies=["red green"]).invoke("hi", config)]}


def heard(graph):
    chunks = graph.stream({"messages": []}, stream_mode="messages")
    return [(message.content, metadata["langgraph_node"]) for message, metadata in chunks]


@both_drivers
def test_a_subgraphs_reply_comes_whole_where_its_tokens_are_not_asked_for(via):
    inner = chain(schema=MessagesState, talk=lambda state: talk(state)).compile()

    for node in (inner, lambda state: inner.invoke(state)):
        assert heard(via(chain(schema=MessagesState, outer=node).compile())) == [("red green", "outer")]


@both_drivers
def test_a_task_functions_tokens_belong_to_the_graph_that_calls_it(via):
    inner = task(lambda given: talk(given), name="inner")
    outer = task(lambda given: inner(given).result(), name="outer")

    graph = entrypoint()(lambda given: outer(given).result())

    assert heard(via(graph)) == [("red", "inner"), (" green", "inner")]


@both_drivers
def test_a_model_with_metadata_of_its_own_still_names_its_node(via):
    graph = chain(schema=MessagesState, talk=lambda state: talk(state, metadata={"voice": "low"})).compile()

    assert heard(via(graph)) == [("red", "talk"), (" green", "talk")]


@both_drivers
def test_a_replayed_reply_is_marked_in_its_metadata(via):
    def talk_and_ask(state):
        return {"messages": [Echo(label="red").invoke("hi"), interrupt("ok?")]}

    graph = via(saved(chain(schema=MessagesState, talk=talk_and_ask)))

    first = list(graph.stream({"messages": []}, THREAD, stream_mode="messages"))
    again = list(graph.stream(Command(resume="yes"), THREAD, stream_mode="messages"))

    assert [metadata.get("reused") for _, metadata in first] == [None, None]
    assert [(message.content, metadata["reused"]) for message, metadata in again] == [("red 1", True)]


def test_an_update_shows_its_messages_as_they_are_stored():
    graph = chain(schema=MessagesState, say=lambda state: {"messages": ["a", {"role": "ai", "content": "b"}]})

    _, (_, update), (_, state) = graph.compile().stream({"messages": []}, stream_mode=["values", "updates"])

    first, second = state["messages"]
    assert update["say"]["messages"] == [first, {"role": "ai", "content": "b", "id": second.id}]
