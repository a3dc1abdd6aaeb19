"""Rejecting a run, and what becomes of a correction that is unfinished."""

import pytest
from langchain_core.messages import AIMessage

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import ConflictError, InvalidEditError, UnfinishedCorrectionError
from redraft.graph import START, MessagesState, StateGraph
from redraft.prebuilt import ToolNode
from redraft.types import Command, Send, interrupt
from tests.review.threads import (
    CALLS,
    THREAD,
    artist,
    asked,
    build,
    editor,
    go_on,
    head,
    researcher,
    started,
    stored,
    writer,
)
from tests.support.whole_savers import DictSaver


def ask(state):
    return {"note": interrupt("Go?")}


def broken(state):
    raise ConnectionError


def stopped(why, saver):
    node = {"question": ask, "failure": broken, "subgraph": ("desk", build(ask).compile())}.get(why, editor)
    graph = build(researcher, node).compile(saver, interrupt_before=["editor"] if why == "breakpoint" else [])
    if why == "failure":
        with pytest.raises(ConnectionError):
            graph.invoke({}, THREAD)
    else:
        graph.invoke({}, THREAD)
    CALLS.clear()
    return graph


@pytest.mark.parametrize("why", ["question", "breakpoint", "failure", "subgraph"])
def test_a_rejection_ends_the_run_and_keeps_the_state(why, saver):
    graph = stopped(why, saver)
    before = graph.get_state(THREAD)

    config = graph.reject(THREAD, by="ana", reason="Too much", expect=head(graph))

    state = graph.get_state(THREAD)
    assert (state.values, state.next, state.interrupts, state.config) == (before.values, (), (), config)
    assert saver.get_thread("t").status == "idle"
    assert [(e.kind, e.by, e.reason) for e in graph.get_audit(THREAD)] == [("rejection", "ana", "Too much")]
    assert go_on(graph) == before.values
    for question in before.interrupts:
        with pytest.raises(ConflictError):
            go_on(graph, {question.id: "yes"}, by="bo")
    assert CALLS == []


async def test_any_reviewer_may_reject_on_any_saver_and_finished_siblings_keep_their_writes():
    graph = started(build(ask, editor, beside=[artist]), checkpointer=DictSaver(), editable=[])
    await graph.areject(THREAD, by="ana")
    state = await graph.aget_state(THREAD)
    assert (state.values["log"], state.next) == (["drew"], ())


def test_a_rejection_needs_a_name_a_stopped_run_and_the_expected_head():
    graph = started(build(ask))
    before = stored(graph)
    with pytest.raises(InvalidEditError, match="`by` must be a name"):
        graph.reject(THREAD, by=" ")
    with pytest.raises(ConflictError, match="moved on"):
        graph.reject(THREAD, by="ana", expect="older")
    with pytest.raises(TypeError, match="expected"):
        graph.reject(THREAD, by="ana", expected="older")
    assert stored(graph) == before
    go_on(graph, "yes")
    with pytest.raises(ConflictError, match="no paused or failed run"):
        graph.reject(THREAD, by="ana")


def refund(amount: int):
    """Refund."""
    if amount > 100:
        interrupt(amount)
    return f"refunded {amount}"


def agent(shape):
    calls = [{"name": "refund", "args": {"amount": n}, "id": f"c{n}"} for n in (9000, 90)]
    builder = StateGraph(MessagesState).add_node(
        "model", lambda s: {"messages": AIMessage("", tool_calls=calls)}
    )
    tools = ToolNode([refund])
    if shape == "tools in a subgraph":
        tools = StateGraph(MessagesState).add_node("inner", tools).add_edge(START, "inner").compile()
    builder.add_node("tools", tools).add_edge(START, "model")
    if shape == "a task for each call":
        return builder.add_conditional_edges(
            "model", lambda s: [Send("tools", [c]) for c in s["messages"][-1].tool_calls]
        )
    return builder.add_edge("model", "tools")


def results(messages):
    return {m.tool_call_id: (m.status, m.content) for m in messages if m.type == "tool"}


ANSWERED = {
    "c90": ("success", "refunded 90"),
    "c9000": ("error", "This call was not completed: ana rejected it. Reason: Too much"),
}


@pytest.mark.parametrize("shape", ["one task", "a task for each call", "tools in a subgraph"])
def test_open_tool_calls_get_an_error_and_finished_ones_their_result(shape, new_saver):
    agent(shape).compile(new_saver()).invoke({"messages": "Refund me"}, THREAD)
    graph = agent(shape).compile(new_saver())
    graph.reject(THREAD, by="ana", reason="Too much")
    messages = graph.get_state(THREAD).values["messages"]
    assert (len(messages), results(messages)) == (4, ANSWERED)
    assert len({message.id for message in messages} - {None}) == 4


@pytest.mark.parametrize("shape", ["one task", "a task for each call"])
def test_an_agent_that_is_a_node_leaves_its_calls_and_their_results_in_the_conversation(shape):
    graph = started(build(("agent", agent(shape).compile()), schema=MessagesState), {"messages": "Refund me"})
    graph.reject(THREAD, by="ana", reason="Too much")
    messages = graph.get_state(THREAD).values["messages"]
    assert ([message.type for message in messages], results(messages)) == (
        ["human", "ai", "tool", "tool"],
        ANSWERED,
    )


def test_the_conversation_of_a_subgraph_that_remembers_can_go_on_too():
    seen = []
    remembering = (
        agent("one task").add_node("look", lambda s: seen.append(s["messages"])).add_edge(START, "look")
    )
    inner = remembering.compile(checkpointer=True)
    graph = started(build(("desk", lambda state: inner.invoke({"messages": state["topic"]}) and None)))
    graph.reject(THREAD, by="ana", reason="Too much")
    graph.invoke({"topic": "Why not?"}, THREAD)
    assert [message.type for message in seen[-1]] == ["human", "ai", "tool", "tool", "human"]
    assert results(seen[-1]) == ANSWERED


def test_after_a_failure_the_model_is_told_that_a_call_may_have_begun():
    request = AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": "c"}])
    graph = build(broken, schema=MessagesState).compile(InMemorySaver())
    with pytest.raises(ConnectionError):
        graph.invoke({"messages": request}, THREAD)
    graph.reject(THREAD, by="ana")
    assert "may have begun" in graph.get_state(THREAD).values["messages"][-1].content


def test_a_conversation_of_plain_dicts_gets_plain_answers():
    request = {
        "role": "assistant",
        "tool_calls": [{"id": "c", "function": {"name": "pay", "arguments": "{}"}}],
    }
    graph = started(build(("model", lambda state: {"items": [request]}), editor), interrupt_before=["editor"])
    graph.reject(THREAD, by="ana")
    answer = {"role": "tool", "tool_call_id": "c", "content": "This call was not completed: ana rejected it."}
    assert graph.get_state(THREAD).values["items"] == [request, answer]


def test_a_rejected_run_can_be_corrected_and_then_waits_for_a_new_decision():
    graph = started(build(researcher, writer, editor), interrupt_before=["editor"])
    graph.reject(THREAD, by="ana")
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    go_on(graph)
    assert (CALLS, graph.get_state(THREAD).next) == (["writer"], ("editor",))


def test_a_rejection_stands_when_the_runs_after_it_are_replayed():
    graph = started(build(researcher, ask))
    first = graph.get_steps(THREAD)[0].id
    graph.reject(THREAD, by="ana")
    graph.invoke({"topic": "waves"}, THREAD)
    graph.correct_step(THREAD, first, {"research": "9 m"}, by="bo", later_runs="replay")
    result = go_on(graph)
    assert (asked(result), result["topic"], result["research"]) == (["Go?"], "waves", "9 m7 m")
    assert [entry.kind for entry in graph.get_audit(THREAD)] == ["rejection", "correction"]


def corrected():
    graph = started(build(researcher, writer, editor), interrupt_before=["editor"])
    go_on(graph)
    graph.edit_state(THREAD, {"note": "by hand"}, by="bo")
    return graph, graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")


def test_the_config_of_a_correction_always_goes_on_with_it():
    graph, fork = corrected()
    graph.invoke(None, fork)
    graph.update_state(fork, {"amount": 1})
    results = [graph.invoke(None, fork) for _ in range(3)]
    assert results[0] == results[-1] == graph.get_state(THREAD).values
    assert [results[0][name] for name in ("final", "note", "amount")] == ["Tides reach 9 m.", "by hand", 1]
    assert CALLS == ["editor", "writer", "editor"]
    assert graph.invoke({"topic": "waves"}, fork)["research"] == "9 m7 m"


def test_the_config_of_the_head_goes_on_with_an_unfinished_correction_too():
    graph, _ = corrected()
    go_on(graph)
    assert graph.invoke(None, graph.get_state(THREAD).config)["note"] == "by hand"


def test_new_input_is_refused_until_the_correction_is_finished():
    graph, fork = corrected()
    past = list(graph.get_state_history(THREAD))[-1].config
    for _ in range(2):
        before = stored(graph)
        for config in (THREAD, fork, past):
            with pytest.raises(UnfinishedCorrectionError, match="reject"):
                graph.invoke({"topic": "waves"}, config)
        with pytest.raises(ConflictError):
            graph.update_state(THREAD, {"topic": "waves"}, as_node="__input__")
        assert stored(graph) == before
        go_on(graph)
    assert graph.invoke({"topic": "waves"}, THREAD)["topic"] == "waves"


def test_an_update_after_a_finished_correction_does_not_block_new_input():
    graph, _ = corrected()
    go_on(graph), go_on(graph)
    graph.update_state(THREAD, {"amount": 1}, as_node="writer")
    assert graph.invoke({"topic": "waves"}, THREAD)["topic"] == "waves"


def test_rejecting_a_correction_lists_the_later_edits_that_were_left_behind():
    graph = build(researcher, writer, editor, artist).compile(
        InMemorySaver(), interrupt_before=["writer", "editor"]
    )
    graph.invoke({"topic": "tides"}, THREAD)
    graph.invoke(Command(update={"amount": 1}), THREAD, by="early")
    go_on(graph)
    graph.correct_step(THREAD, "artist", {"picture": "A sketch"}, by="cy")
    go_on(graph)
    graph.edit_state(THREAD, {"note": "by hand"}, by="bo")
    for research in ("8 m", "9 m"):
        while go_on(graph) and graph.get_state(THREAD).next:
            pass
        graph.correct_step(THREAD, "researcher", {"research": research}, by="ana")
    go_on(graph)

    graph.reject(THREAD, by="dee")

    left = graph.get_audit(THREAD)[-1].left_behind
    assert [(entry.kind, entry.by) for entry in left] == [("correction", "cy"), ("edit", "bo")]
    state = graph.invoke({"topic": "waves"}, THREAD)
    assert (state["research"], state["amount"], state.get("note")) == ("9 m7 m", 1, None)
