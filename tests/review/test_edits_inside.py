"""An edit reaches the subgraphs under way that have their own copy of the field."""

import pytest
from langchain_core.messages import AIMessage

from redraft.errors import EditDeniedError, InvalidEditError
from redraft.graph import START, MessagesState, StateGraph
from redraft.types import Overwrite, Send, interrupt
from tests.review.threads import CALLS, THREAD, artist, asked, build, go_on, researcher, started, stored


def pay(state):
    return {"final": f"{interrupt(state['amount'])} to {state['amount']} after {state['log']}"}


@pytest.mark.parametrize("remembers", [None, True])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_paused_subgraph_sees_an_edit_of_a_field_that_it_shares(depth, remembers, saver):
    inner = build(artist, pay).compile(remembers)
    if depth == 2:
        inner = build(("inner", inner)).compile()
    graph = started(
        build(researcher, ("desk", inner)), {"topic": "tides", "amount": 9000}, checkpointer=saver
    )

    graph.edit_state(THREAD, {"amount": 90, "log": ["checked"]}, by="ana")

    assert asked(go_on(graph, "yes", by="bo")) == [90]
    result = go_on(graph, "yes", by="bo")
    assert (result["final"], result["amount"]) == ("yes to 90 after ['checked', 'drew']", 90)
    assert "artist" not in CALLS
    assert [entry.kind for entry in graph.get_audit(THREAD)] == ["edit", "answer"]


def test_the_subgraphs_sends_are_made_again_and_their_questions_closed():
    inner = build(artist).add_node("pay", lambda amount: {"final": f"{interrupt(amount)} to {amount}"})
    inner.add_conditional_edges("artist", lambda state: Send("pay", state["amount"]))
    graph = started(build(("desk", inner.compile())), {"topic": "tides", "amount": 9000})
    graph.edit_state(THREAD, {"amount": 90}, by="ana")
    assert graph.get_state(THREAD).interrupts == ()
    assert asked(go_on(graph)) == [90]
    assert go_on(graph, "yes", by="bo")["final"] == "yes to 90"


def test_an_edit_that_the_subgraph_would_not_see_or_does_not_allow_is_refused():
    inner = build(("reset", lambda state: {"log": Overwrite(["anew"])}), pay).compile(editable=["log"])
    graph = started(build(researcher, ("desk", inner)), {"amount": 9000})
    before = stored(graph)
    with pytest.raises(InvalidEditError, match="Edit the field in that subgraph"):
        graph.edit_state(THREAD, {"log": ["checked"]}, by="ana")
    with pytest.raises(EditDeniedError):
        graph.edit_state(THREAD, {"amount": 90}, by="ana")
    assert stored(graph) == before


def test_a_message_that_the_subgraph_added_is_replaced_by_its_id():
    got = []
    inner = StateGraph(MessagesState).add_node(
        "model", lambda state: {"messages": AIMessage("9000", id="call")}
    )
    inner.add_node("pay", lambda state: got.extend(state["messages"])).add_edge(START, "model").add_edge(
        "model", "pay"
    )
    builder = build(("agent", inner.compile(interrupt_before=["pay"])), schema=MessagesState)
    graph = started(builder, {"messages": "Refund me"})
    question, _ = graph.get_state(THREAD, subgraphs=True).tasks[0].state.values["messages"]
    graph.edit_state(THREAD, {"messages": [question, AIMessage("90", id="call")]}, by="ana")
    assert [message.content for message in go_on(graph)["messages"]] == ["Refund me", "90"]
    assert [message.content for message in got] == ["Refund me", "90"]
