"""In a recompute, nothing acts a second time unless a person has agreed to it."""

import asyncio
import uuid

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException, tool

from redraft.checkpoint.memory import InMemorySaver
from redraft.config import get_store
from redraft.graph import END, START, MessagesState, StateGraph
from redraft.prebuilt import ToolNode, ToolRuntime
from redraft.review.thread import ThreadView
from redraft.store.memory import InMemoryStore
from redraft.types import Command, Send, interrupt
from tests.review.shops import Shop, finish, logging_tool
from tests.review.threads import CALLS, THREAD, State, asked, build, correct, go_on, researcher, started
from tests.support.models import call, calling
from tests.support.providers import Provider


def tools_asked(questions):
    return [(question["tool"], question["args"]["q"]) for question in questions]


def test_a_second_payment_waits_and_so_does_an_equal_call_after_it(saver):
    shop = Shop(saver, read_only=["price"])
    shop.correct(180)
    [question] = asked(go_on(shop.graph))
    [first] = [effect for effect in shop.graph.get_effects(THREAD) if effect.name == "refund"]
    earlier = [{"id": first.id, "args": {"q": "120"}, "result": "did 120"}]
    assert question == {
        "kind": "effect",
        "node": "tools",
        "tool": "refund",
        "args": {"q": "180"},
        "earlier": earlier,
    }
    assert shop.log == []

    assert tools_asked(asked(go_on(shop.graph, "rerun"))) == [("mail", "ana")]
    result = go_on(shop.graph, "keep")
    assert (result["messages"][-2].content, shop.log) == ("did ana", [("refund", "180")])
    assert shop.effects() == [("refund", "120", True), ("mail", "ana", False), ("refund", "180", False)]
    outcome = ThreadView(shop.graph, "t").outcome
    assert [effect.id for effect in outcome.superseded] == [first.id]
    assert [each.name for each in outcome.calls_reused] == ["mail"]


def test_a_declined_call_gets_an_error_that_says_what_was_done_and_uses_nothing_up():
    shop = Shop()
    shop.correct(180)
    result, questions = finish(shop.graph, "keep")
    refusal = result["messages"][4]
    assert (tools_asked(questions), shop.log, refusal.status) == ([("refund", "180")], [], "error")
    assert "declined" in refusal.content and "120" in refusal.content
    assert ("refund", "120", True) in shop.effects()

    shop.correct(120)
    assert (finish(shop.graph)[0]["messages"][4].content, shop.log) == ("did 120", [])
    assert ("refund", "120", False) in shop.effects()


def test_going_back_asks_once_a_correction_has_run_the_tool_with_other_arguments():
    shop = Shop()
    shop.correct(180, allow=["refund", "mail"])
    assert (finish(shop.graph)[1], shop.log) == ([], [("refund", "180"), ("mail", "ana")])
    shop.correct(120)
    _, questions = finish(shop.graph, "keep")
    assert [each["args"] for each in questions[0]["earlier"]] == [{"q": "120"}, {"q": "180"}]
    assert len(shop.log) == 2


def test_always_holds_for_one_tool_and_one_correction():
    log = []
    pay, mail = logging_tool("pay", log), logging_tool("mail", log)

    def act(state):
        return {"log": [each.invoke(f"{state['research']} {n}") for n in (1, 2) for each in (pay, mail)]}

    graph = started(build(researcher, act, ("again", lambda state: {"final": pay.invoke(state["research"])})))
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    _, questions = finish(graph, "always", "keep", "keep")
    assert tools_asked(questions) == [("pay", "9 m 1"), ("mail", "9 m 1"), ("mail", "9 m 2")]
    assert log[5:] == [("pay", "9 m 1"), ("pay", "9 m 2"), ("pay", "9 m")]
    assert tools_asked(asked(correct(graph, values={"research": "8 m"}))) == [("pay", "8 m 1")]


@pytest.mark.parametrize("how", ["compile", "hint", "mcp"])
def test_a_tool_that_only_reads_runs_without_a_question_and_is_no_effect(how):
    metadata = {
        "hint": {"readOnlyHint": True},
        "mcp": {"mcp": {"tool": {"annotations": {"readOnlyHint": True}}}},
    }
    look = logging_tool("look", log := [], metadata=metadata.get(how))
    node = ("use", lambda state: {"note": look.invoke(state["research"]) + look.invoke("same")})
    graph = started(build(researcher, node), read_only=["look"] if how == "compile" else ())
    assert (asked(correct(graph)), log[2:], graph.get_effects(THREAD)) == ([], [("look", "9 m")], [])


def test_what_was_read_before_is_read_again_after_a_tool_has_acted_but_not_beside_it():
    log = []
    pay, balance = logging_tool("pay", log), logging_tool("balance", log)
    builder = StateGraph(State).add_node(researcher).add_edge(START, "researcher")
    builder.add_node("pay", lambda state: {"note": pay.invoke(state["research"])})
    builder.add_node("beside", lambda state: {"picture": state["research"] + balance.invoke("beside")})
    builder.add_node("after", lambda state: {"final": balance.invoke("after")})
    builder.add_edge("researcher", "pay").add_edge("researcher", "beside").add_edge(
        ["pay", "beside"], "after"
    )
    graph = started(builder, read_only=["balance"])
    correct(graph, allow=["pay"])
    assert log[3:] == [("pay", "9 m"), ("balance", "after")]


@pytest.mark.parametrize("place", ["node", "subgraph", "unstored", "own thread"])
def test_code_that_catches_the_question_still_pauses_and_acts_no_further(place):
    log = []
    pay, mail = logging_tool("pay", log), logging_tool("mail", log)

    def act(state):
        try:
            receipt = pay.invoke(state["research"])
        except Exception:
            receipt = "failed"
            mail.invoke("The payment failed")
        return {"note": receipt}

    inner = build(act).compile(checkpointer=False if place == "unstored" else None)

    def desk(state):
        try:
            config = {"configurable": {"thread_id": "other"}} if place == "own thread" else None
            return {"note": inner.invoke(state, config).get("note")}
        except Exception:
            return {"note": "failed"}

    graph = started(build(researcher, act if place == "node" else desk))
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    result, questions = finish(graph, "rerun")
    assert (result["note"], tools_asked(questions)) == ("done", [("pay", "9 m")])
    assert log == [("pay", "7 m"), ("pay", "9 m")]
    assert [(e.request["q"], e.superseded) for e in graph.get_effects(THREAD)] == [
        ("7 m", True),
        ("9 m", False),
    ]


async def test_parallel_calls_ask_together_and_each_gets_its_own_answer():
    pay = logging_tool("pay", log := [])

    async def act(state):
        await asyncio.gather(*(pay.ainvoke(f"{who} {state['research']}") for who in ("ana", "bo")))

    graph = build(researcher, ("act", act)).compile(InMemorySaver())
    await graph.ainvoke({}, THREAD)
    await graph.acorrect_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    result = await graph.ainvoke(None, THREAD)
    while questions := result.get("__interrupt__"):
        answers = {q.id: "rerun" if q.value["args"]["q"].startswith("bo") else "keep" for q in questions}
        result = await graph.ainvoke(Command(resume=answers), THREAD)
    assert log[2:] == [("pay", "bo 9 m")]


def test_a_tool_that_read_other_state_is_not_taken_for_the_same_call():
    class Bank(MessagesState):
        customer: str

    @tool
    def balance(runtime: ToolRuntime) -> str:
        """Tell the balance."""
        return f"{runtime.state['customer']} has 5"

    nodes = (
        ("who", lambda state: {"customer": "ana"}),
        ("ask", lambda state: {"messages": [calling(call("balance", "1"))]}),
    )
    graph = started(
        build(*nodes, ("tools", ToolNode([balance])), schema=Bank), {"messages": []}, read_only=["balance"]
    )
    assert correct(graph, "who", {"customer": "bo"})["messages"][-1].content == "bo has 5"


def test_effects_of_a_failed_task_and_of_unstored_steps_are_listed():
    pay = logging_tool("pay", [])

    def act(state):
        pay.invoke(state["topic"])
        if state["topic"] == "bad":
            raise ValueError

    graph = build(act, researcher).compile(InMemorySaver())
    graph.invoke({"topic": "quick"}, THREAD, durability="exit")
    with pytest.raises(ValueError):
        graph.invoke({"topic": "bad"}, THREAD)
    assert [(e.request["q"], e.superseded) for e in graph.get_effects(THREAD)] == [
        ("quick", False),
        ("bad", False),
    ]
    graph.reject(THREAD, by="ana")
    assert [e.superseded for e in graph.get_effects(THREAD)] == [False, True]


def test_without_records_a_tool_node_still_asks():
    shop = Shop(record_calls=False)
    assert shop.graph.get_calls(THREAD) == []
    step = next(step for step in shop.graph.get_steps(THREAD) if step.node == "tools")
    [old] = step.writes["messages"]
    shop.graph.correct_step(
        THREAD, step, {"messages": [ToolMessage("It costs 180", tool_call_id=old.tool_call_id)]}, by="ana"
    )
    result, questions = finish(shop.graph, "rerun", "keep")
    assert (tools_asked(questions), shop.log) == ([("refund", "180"), ("mail", "ana")], [("refund", "180")])
    assert result["messages"][-2].content == "did ana"


@pytest.mark.parametrize(("decision", "questions"), [("approve", 0), ("edit", 0), ("other", 1)])
def test_an_approval_in_the_middlewares_form_counts_for_those_arguments(decision, questions):
    pay = logging_tool("pay", log := [])

    def act(state):
        request = {"name": "pay", "args": {"q": state["research"]}}
        [given] = interrupt({"action_requests": [request], "review_configs": []})["decisions"]
        return {"note": pay.invoke(given.get("edited_action", request)["args"] | given.get("more", {}))}

    graph = started(build(researcher, act))
    go_on(graph, {"decisions": [{"type": "approve"}]})
    [question] = asked(correct(graph))
    assert [each.request for each in ThreadView(graph, "t").earlier_calls(question)] == [{"q": "7 m"}]
    answer = {
        "approve": {"type": "approve"},
        "edit": {"type": "edit", "edited_action": {"name": "pay", "args": {"q": "8 m"}}},
        "other": {"type": "approve", "more": {"q": "99 m"}},
    }[decision]
    assert len(asked(go_on(graph, {"decisions": [answer]}))) == questions
    assert len(log) == 2 - questions


def paying():
    def pay(state):
        CALLS.append(state["who"])
        return {"log": [f"paid {state['who']}"]}

    builder = build(("plan", lambda state: {"items": ["ana", "bo"], "note": "old"}), schema=State)
    builder.add_node(pay, rerun="ask")
    sends = lambda state: [Send("pay", {"who": who, "memo": state["note"]}) for who in state["items"]]  # noqa: E731
    return started(builder.add_conditional_edges("plan", sends))


def test_sends_to_a_node_that_asks_are_paired_by_their_arguments():
    graph = paying()
    assert asked(correct(graph, "plan", {"items": ["cy", "bo", "ana"]})) == []
    assert CALLS == ["cy"]


def test_a_node_that_asks_remembers_a_run_that_an_earlier_correction_left_behind():
    builder = build(("decide", lambda state: {"amount": 1}))
    builder.add_node("pay", lambda state: CALLS.append("pay") or {"note": "receipt"}, rerun="ask")
    graph = started(builder.add_conditional_edges("decide", lambda state: "pay" if state["amount"] else END))
    correct(graph, "decide", {"amount": 0})
    assert [(e.kind, e.result, e.superseded) for e in graph.get_effects(THREAD)] == [
        ("node", {"note": "receipt"}, True)
    ]
    assert asked(correct(graph, "decide", {"amount": 2})) == [{"kind": "effect", "node": "pay"}]
    assert (go_on(graph, "keep")["note"], CALLS) == ("receipt", [])
    assert [effect.superseded for effect in graph.get_effects(THREAD)] == [False]


def test_a_project_may_declare_effects_of_a_compiled_graph():
    graph = started(build(researcher, ("pay", lambda state: {"note": state["research"]}))).with_effects(
        ask=["pay"]
    )
    assert asked(correct(graph)) == [{"kind": "effect", "node": "pay"}]
    with pytest.raises(ValueError, match="'pai', which is not a node"):
        graph.with_effects(ask=["pai"])


def notes(graph):
    return sorted(item.value["fact"] for item in graph.store.search(("notes",)))


@tool
def memorize(fact: str) -> str:
    """Save a fact."""
    get_store().put(("notes",), str(uuid.uuid4()), {"fact": fact})
    return "saved"


@pytest.mark.parametrize("by", ["node", "tool"])
@pytest.mark.parametrize(("answer", "facts"), [("rerun", ["9 m"]), ("keep", ["7 m"])])
def test_a_wrong_memory_is_named_and_taken_back(by, answer, facts):
    def save(state):
        (memorize.invoke if by == "tool" else memorize.func)(state["research"])

    graph = started(build(researcher, save), store=InMemoryStore())
    [old] = graph.store.search(("notes",))
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    _, [question] = finish(graph, answer)
    assert question["items"] == [{"namespace": ["notes"], "key": old.key, "value": {"fact": "7 m"}}]
    assert notes(graph) == facts


@pytest.mark.parametrize(
    ("meanwhile", "left"), [(None, {"fact": "first"}), ({"fact": "mine"}, {"fact": "mine"})]
)
async def test_a_write_is_taken_back_to_what_it_replaced_unless_the_item_has_changed(meanwhile, left):
    async def save(state, store):
        await store.aput(("notes",), state["research"], {"fact": "new"})

    store = InMemoryStore()
    store.put(("notes",), "7 m", {"fact": "first"})
    graph = build(researcher, ("save", save)).compile(InMemorySaver(), store=store)
    await graph.ainvoke({}, THREAD)
    if meanwhile:
        store.put(("notes",), "7 m", meanwhile)
    await graph.acorrect_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    await graph.ainvoke(None, THREAD)
    await graph.ainvoke(Command(resume="rerun"), THREAD)
    assert (store.get(("notes",), "7 m").value, store.get(("notes",), "9 m").value) == (left, {"fact": "new"})


def test_taking_back_a_later_write_does_not_bring_back_one_that_was_taken_back():
    def save(label):
        return label, lambda state: get_store().put(("notes",), state["research"], {"fact": label})

    graph = started(build(researcher, save("first"), save("second")), store=InMemoryStore())
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    finish(graph, "rerun", "rerun")
    assert [(item.key, item.value) for item in graph.store.search(("notes",))] == [
        ("9 m", {"fact": "second"})
    ]


@tool
def note_down(fact: str) -> str:
    """Add a fact to the profile."""
    profile = get_store().get(("notes",), "profile")
    get_store().put(("notes",), "profile", {"facts": [*(profile.value["facts"] if profile else ()), fact]})
    return "saved"


def test_a_document_that_was_appended_to_twice_loses_the_wrong_fact():
    nodes = (
        ("one", lambda state: {"note": note_down.invoke(state["research"])}),
        ("two", lambda state: {"note": note_down.invoke("aisle")}),
    )
    graph = started(build(researcher, *nodes), store=InMemoryStore())
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    _, (first, second) = finish(graph, "rerun", "rerun")
    assert graph.store.get(("notes",), "profile").value == {"facts": ["9 m", "aisle"]}
    assert (len(first["items"]), second["items"][0]["taken_back"]) == (2, True)
    assert [effect.undone for effect in graph.get_effects(THREAD) if effect.kind == "store"] == [
        True,
        True,
        False,
        False,
    ]
    assert {effect.kind for effect in ThreadView(graph, "t").outcome.superseded} == {"tool"}


@pytest.mark.parametrize(("answer", "last"), [("rerun", ["9 m", "theirs"]), ("keep", ["7 m", "theirs"])])
def test_a_step_does_not_read_what_a_later_step_of_the_old_branch_wrote(answer, last):
    def recall(field):
        def node(state):
            return {
                field: sorted(
                    item.value["fact"] for item in get_store().search(("notes",)) if state["research"]
                )
            }

        return field, node

    save = ("save", lambda state: {"note": memorize.invoke(state["research"])})
    graph = started(build(researcher, recall("items"), save, recall("final")), store=InMemoryStore())
    graph.store.put(("notes",), "other", {"fact": "theirs"})
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    result, _ = finish(graph, answer)
    assert (result["items"], result["final"]) == (["theirs"], last)


@pytest.mark.parametrize(
    ("values", "questions"),
    [(["180", "880", "880"], ["180", "880"]), (["ref 3f9a01c2", "ref 77b0e4d1"], ["ref 3f9a01c2"])],
)
def test_rerun_holds_for_the_arguments_that_were_shown_but_for_a_random_id(values, questions):
    pay, arguments = logging_tool("pay", log := []), iter(["120", *values])
    graph = started(
        build(researcher, ("act", lambda state: {"note": state["research"] + pay.invoke(next(arguments))}))
    )
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    assert [question["args"]["q"] for question in finish(graph, *["rerun"] * len(questions))[1]] == questions
    assert log[1:] == [("pay", values[-1])]


def failed_payment(error, log):
    def fail(q):
        if q == "7 m":
            raise error

    pay = logging_tool("pay", log, fail)
    graph = build(researcher, ("act", lambda state: {"note": pay.invoke(state["research"])})).compile(
        InMemorySaver()
    )
    with pytest.raises(type(error)):
        graph.invoke({}, THREAD)
    return graph


@pytest.mark.parametrize("kind", [TimeoutError, ValueError])
def test_a_tool_that_raised_an_error_may_have_acted(kind):
    graph = failed_payment(kind("no receipt"), log := [])
    [question] = asked(correct(graph))
    assert (question["earlier"][0]["error"], len(log)) == ("no receipt", 1)
    assert [effect.name for effect in graph.get_effects(THREAD)] == ["pay"]


class PaymentRequiredError(Exception):
    status_code = 402


@pytest.mark.parametrize("kind", [ToolException, PaymentRequiredError])
def test_a_tool_that_was_refused_has_not_acted(kind):
    graph = failed_payment(kind("declined"), log := [])
    assert graph.get_effects(THREAD) == []
    assert "__interrupt__" not in correct(graph) and len(log) == 2


def test_a_tool_that_got_invalid_arguments_has_not_acted():
    @tool
    def pay(amount: int):
        """Pay."""

    graph = build(researcher, ("act", lambda state: pay.invoke(state["research"]))).compile(InMemorySaver())
    with pytest.raises(ValueError, match="valid integer"):
        graph.invoke({}, THREAD)
    assert graph.get_effects(THREAD) == []


def test_keeping_a_tool_with_a_correction_inside_is_not_silent():
    model = Provider(lambda request: "It costs 120").openai()
    buy = logging_tool("buy", [], lambda q: model.invoke(q).content)
    graph = started(build(("act", lambda state: {"note": buy.invoke("tea")})))
    wrong = graph.find_origin(THREAD, "120")
    assert "correct the result of buy itself" in graph.preview_correction(THREAD, wrong, "180").warnings[0]
    graph.correct_call(THREAD, wrong, "180", by="ana")
    _, [question] = finish(graph, "keep")
    assert question["holds_correction"]
    assert [each.result.content for each in ThreadView(graph, "t").outcome.dropped] == ["180"]
