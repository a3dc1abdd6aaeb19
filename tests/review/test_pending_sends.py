"""Whatever runs next sees an edit, also where a router had already copied the old value into a Send."""

import operator
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from typing_extensions import TypedDict

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import InvalidEditError
from redraft.graph import END, START, MessagesState, StateGraph
from redraft.prebuilt import ToolNode
from redraft.runtime import Runtime
from redraft.types import Command, Send, interrupt
from tests.review.threads import THREAD, asked, go_on
from tests.support.whole_savers import DictSaver


class Bills(TypedDict, total=False):
    bills: list
    found: Annotated[list, operator.add]
    note: str
    paid: Annotated[list, operator.add]


def each_bill(state):
    return [Send("pay", bill) for bill in state["bills"]] or "close"


def payments(bills, asks=lambda bill: False, router=each_bill, saver=None, **options):
    """Return a started graph that pays each bill in a task of its own, and the bills that it really paid."""
    paid = []

    def pay(bill):
        if asks(bill):
            interrupt(bill)
        paid.append(bill)
        return {"paid": [bill]}

    builder = StateGraph(Bills).add_node("plan", lambda state: {"bills": bills}).add_node(pay)
    builder.add_node("close", lambda state: {"note": "closed"}).add_edge(START, "plan")
    graph = builder.add_conditional_edges("plan", router).compile(saver or InMemorySaver(), **options)
    graph.invoke({}, THREAD)
    return graph, paid


def change(graph, how, values):
    if how == "command":
        return graph.invoke(Command(update=values), THREAD)
    graph.edit_state(THREAD, values, by="ana") if how == "edit" else graph.update_state(THREAD, values)
    return go_on(graph)


HOW = ["edit", "command", "update"]


@pytest.mark.parametrize("how", HOW)
def test_the_sends_at_a_breakpoint_are_made_again_in_the_routers_order(how, saver):
    graph, paid = payments([9000, 20], interrupt_before=["pay"], saver=saver)
    assert change(graph, how, {"bills": [5, 90, 20]})["paid"] == [5, 90, 20]
    assert sorted(paid) == [5, 20, 90]


@pytest.mark.parametrize("how", HOW)
@pytest.mark.parametrize("kind", [InMemorySaver, DictSaver])
def test_an_unchanged_send_keeps_its_question_and_a_finished_one_is_not_repeated(how, kind):
    graph, paid = payments([10, 9000, 700], lambda bill: bill > 50, saver=kind())
    before = {question.value: question.id for question in graph.get_state(THREAD).interrupts}

    with pytest.warns(UserWarning, match="whose task has finished"):
        result = change(graph, how, {"bills": [700, 11, 8000]})

    after = {question.value: question.id for question in result["__interrupt__"]}
    assert (list(after), after[700]) == ([700, 8000], before[700])
    assert after[8000] != before[9000]
    assert go_on(graph, dict.fromkeys(after.values(), True))["paid"] == [700, 10, 8000]
    assert sorted(paid) == [10, 700, 8000]


def test_a_subgraph_keeps_its_progress_only_while_its_argument_is_unchanged():
    class Bill(TypedDict):
        bill: int

    checked, paid = [], []
    desk = StateGraph(Bill).add_node("check", lambda state: checked.append(state["bill"]))
    desk.add_node("send", lambda state: paid.append(state["bill"])).add_edge(START, "check").add_edge(
        "check", "send"
    )
    builder = StateGraph(Bills).add_node("pay", desk.compile(interrupt_before=["send"]))
    builder.add_conditional_edges(
        START, lambda state: [Send("pay", {"bill": bill}) for bill in state["bills"]]
    )
    graph = builder.compile(InMemorySaver())
    graph.invoke({"bills": [9000, 20]}, THREAD)

    graph.edit_state(THREAD, {"bills": [20, 900]}, by="ana")
    go_on(graph)
    assert (sorted(checked), paid) == ([20, 900, 9000], [20])
    go_on(graph)
    assert paid == [20, 900]


def test_a_send_that_was_withdrawn_and_made_again_is_a_new_task():
    graph, _ = payments([100, 200], lambda bill: True)
    old = {question.id for question in graph.get_state(THREAD).interrupts if question.value == 200}
    graph.edit_state(THREAD, {"bills": [100]}, by="ana")
    graph.edit_state(THREAD, {"bills": [100, 9000]}, by="ana")
    assert old.isdisjoint(question.id for question in go_on(graph)["__interrupt__"])


@pytest.mark.parametrize("how", HOW)
@pytest.mark.parametrize("otherwise", ["close", END])
def test_a_router_that_now_names_a_node_or_the_end_is_followed(how, otherwise):
    def router(state):
        return [Send("pay", bill) for bill in state["bills"]] or otherwise

    graph, paid = payments([9000], lambda bill: True, router)
    result = change(graph, how, {"bills": []})
    assert (asked(result), result.get("note"), paid) == ([], "closed" if otherwise == "close" else None, [])
    assert graph.checkpointer.get_thread("t").status == "idle"


def test_an_answer_beside_the_update_goes_to_the_send_that_was_made_again():
    graph, paid = payments([9000], lambda bill: True)
    command = Command(resume={graph.get_state(THREAD).interrupts[0].id: True}, update={"bills": [90]})
    for _ in range(2):
        assert graph.invoke(command, THREAD, by="ana")["paid"] == [90]
    assert paid == [90]
    assert [entry.kind for entry in graph.get_audit(THREAD)] == ["update", "answer"]


def test_other_routes_and_the_sends_of_a_command_stay():
    paid = []
    builder = StateGraph(Bills).add_node("plan", lambda state: Command(goto=Send("pay", "fee")))
    builder.add_node("pay", paid.append).add_node("close", lambda state: paid.append("closed"))
    builder.add_edge(START, "plan").add_conditional_edges("plan", each_bill)
    builder.add_conditional_edges("plan", lambda state: "close" if 9000 in state["bills"] else END)
    graph = builder.compile(InMemorySaver(), interrupt_before=["pay"])
    graph.invoke({"bills": [9000]}, THREAD)
    change(graph, "edit", {"bills": [90]})
    assert sorted(map(str, paid)) == ["90", "closed", "fee"]


def test_a_router_that_does_not_read_the_field_is_not_called():
    calls = []

    def router(state):
        calls.append(1)
        return [Send("pay", (bill, len(calls))) for bill in state["bills"]]

    graph, paid = payments([90], router=router, interrupt_before=["pay"])
    change(graph, "edit", {"note": "checked"})
    assert paid == [(90, 1)]


def routed_by_each_finder(durability):
    paid = []
    builder = StateGraph(Bills).add_node("find", lambda bill: {"found": [bill]}).add_node("pay", paid.append)
    builder.add_conditional_edges(START, lambda state: [Send("find", bill) for bill in state["bills"]])
    builder.add_conditional_edges("find", lambda state: Send("pay", state["found"][-1]))
    graph = builder.compile(InMemorySaver(), interrupt_before=["pay"])
    graph.invoke({"bills": [9000, 20, 300]}, THREAD, durability=durability)
    return graph, paid


def test_each_parallel_tasks_router_sees_the_edit_of_its_own_part():
    graph, paid = routed_by_each_finder("async")
    graph.edit_state(THREAD, {"found": [8000, 20, 300]}, by="ana")
    change(graph, "edit", {"found": [8000, 21, 300]})
    assert sorted(paid) == [21, 300, 8000]


def test_an_edit_is_refused_where_the_sends_cannot_be_made_again():
    graph, _ = routed_by_each_finder("exit")
    with pytest.raises(InvalidEditError, match="cannot be made again"):
        graph.edit_state(THREAD, {"found": [90, 20, 300]}, by="ana")
    assert graph.get_state(THREAD).values["found"] == [9000, 20, 300]


def test_a_router_gets_the_context_of_the_edit_and_its_failure_stores_nothing():
    @dataclass
    class Context:
        fee: int

    def router(state, runtime: Runtime[Context]):
        return [Send("pay", bill + runtime.context.fee) for bill in state["bills"]]

    paid = []
    builder = StateGraph(Bills, context_schema=Context).add_node("pay", paid.append)
    graph = builder.add_conditional_edges(START, router).compile(InMemorySaver(), interrupt_before=["pay"])
    graph.invoke({"bills": [9000]}, THREAD, context={"fee": 1})
    with pytest.raises(AttributeError) as failure:
        graph.edit_state(THREAD, {"bills": [90]}, by="ana")
    assert "context" in failure.value.__notes__[0]
    assert graph.get_audit(THREAD) == []
    graph.edit_state(THREAD, {"bills": [90]}, by="ana", context={"fee": 1})
    go_on(graph)
    assert paid == [91]


def test_tool_calls_pair_by_their_id_and_the_router_does_not_see_a_siblings_result():
    got = []

    def refund(amount: int):
        """Refund."""
        if amount > 100:
            interrupt(amount)
        got.append(amount)

    def calls(*amounts):
        made = [{"name": "refund", "args": {"amount": n}, "id": f"c{i}"} for i, n in enumerate(amounts)]
        return AIMessage("", tool_calls=made, id="request")

    builder = StateGraph(MessagesState).add_node("model", lambda state: {"messages": calls(90, 9000)})
    builder.add_node("tools", ToolNode([refund])).add_edge(START, "model")
    builder.add_conditional_edges(
        "model", lambda s: [Send("tools", [call]) for call in s["messages"][-1].tool_calls]
    )
    graph = builder.compile(InMemorySaver())
    question, _, result = graph.invoke({"messages": "Refund me"}, THREAD)["messages"]

    for amount in (8000, 90):
        graph.edit_state(THREAD, {"messages": [question, calls(90, amount), result]}, by="ana")
    messages = go_on(graph)["messages"]

    assert got == [90, 90]
    assert [message.tool_call_id for message in messages[2:]] == ["c0", "c1"]


@pytest.mark.parametrize("how", HOW)
def test_a_correction_applies_the_edit_to_the_sends_again(how):
    graph, paid = payments([10, 9000], lambda bill: bill > 100)
    assert change(graph, how, {"bills": [10, 900]})["__interrupt__"][0].value == 900
    go_on(graph, True)
    paid.clear()

    graph.correct_step(THREAD, "plan", {"note": "checked"}, by="bo")

    assert asked(go_on(graph)) == [900]
    assert go_on(graph, True)["paid"] == [10, 900]
    assert paid == [900]


def test_the_step_of_a_send_that_was_made_again_can_be_corrected():
    graph, paid = payments([9000, 20], interrupt_before=["pay"])
    change(graph, "edit", {"bills": [90, 20]})
    step = next(step for step in graph.get_steps(THREAD) if step.writes == {"paid": [90]})
    graph.correct_step(THREAD, step.id, {"paid": [91]}, by="bo")
    assert (go_on(graph)["paid"], sorted(paid)) == ([91, 20], [20, 90])


def test_an_update_does_not_release_the_breakpoint_of_a_node_that_it_routes_to():
    graph, _ = payments([9000], interrupt_before=["pay", "close"])
    assert "note" not in graph.invoke(Command(update={"bills": []}), THREAD, by="ana")
    assert graph.get_state(THREAD).next == ("close",)


def test_a_new_send_waits_at_its_breakpoint_beside_an_open_question():
    graph, paid = payments([9000], lambda bill: bill > 100, interrupt_before=["pay"])
    go_on(graph)
    graph.edit_state(THREAD, {"bills": [9000, 7]}, by="bo")
    with pytest.warns(UserWarning, match="still open"):
        assert asked(go_on(graph, True, by="ana")) == [9000]
    assert paid == []
