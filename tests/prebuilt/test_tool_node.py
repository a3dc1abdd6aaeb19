import asyncio
import threading
from typing import Annotated, Any

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, StructuredTool, tool
from pydantic import BaseModel

from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import START, MessagesState, StateGraph
from redraft.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime, tools_condition
from redraft.prebuilt.tool_node import ToolInvocationError
from redraft.store.memory import InMemoryStore
from redraft.types import Command, Send, interrupt
from tests.support.models import call, calling

THREAD = {"configurable": {"thread_id": "1"}}


class State(MessagesState):
    user: str


@tool
def divide(a: int, b: int):
    """Divide."""
    return a // b


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return lambda runnable, *args, **kwargs: runnable.invoke(*args, **kwargs)
    return lambda runnable, *args, **kwargs: asyncio.run(runnable.ainvoke(*args, **kwargs))


def asked(*calls, **fields):
    return {"messages": [calling(*calls)], **fields}


def answers(result):
    return [message.content for message in result["messages"] if message.type == "tool"]


def around(node, **options):
    return StateGraph(State).add_node("tools", node).add_edge(START, "tools").compile(**options)


def returning(value):
    return ToolNode([tool("give", description="Give.")(lambda: value), divide])


def test_calls_overlap_and_are_answered_in_order(run):
    barrier = threading.Barrier(2, timeout=10)

    def meet(name: str):
        """Wait for the other call."""
        barrier.wait()
        return name

    result = run(ToolNode([meet]), asked(call("meet", "1", name="a"), call("meet", "2", name="b")))
    assert [(m.tool_call_id, m.content) for m in result["messages"]] == [("1", "a"), ("2", "b")]


def test_the_result_has_the_shape_of_the_input(run):
    one = call("divide", a=6, b=3)
    assert run(ToolNode([divide]), [calling(one), HumanMessage("later")])[0].content == "2"
    assert answers(run(ToolNode([divide]), [one])) == ["2"]
    assert run(ToolNode([divide], messages_key="chat"), {"chat": [calling(one)]})["chat"][0].content == "2"
    assert run(ToolNode([divide]), {"messages": [AIMessage("no calls")]}) == {"messages": []}


@pytest.mark.parametrize("input", [{}, [], {"messages": []}, [HumanMessage("hi")]])
def test_input_with_nothing_from_a_model_is_refused(input):
    with pytest.raises(ValueError, match="ToolNode 'tools'"):
        ToolNode([divide]).invoke(input)


def test_the_model_hears_of_its_own_mistakes(run):
    result = run(ToolNode([divide]), asked(call("divide", a=1), call("multiply")))
    assert [message.status for message in result["messages"]] == ["error", "error"]
    assert "b: Field required" in answers(result)[0]
    assert "try one of [divide]" in answers(result)[1]


def only_arithmetic(error: ArithmeticError | OSError):
    return "no"


def only_keys(error: KeyError):
    return "no"


@pytest.mark.parametrize(
    ("policy", "text"),
    [
        (True, "ZeroDivisionError"),
        ("Sorry", "Sorry"),
        ((ArithmeticError,), "ZeroDivisionError"),
        (only_arithmetic, "no"),
    ],
)
def test_a_policy_sends_a_failure_to_the_model(run, policy, text):
    assert (
        text
        in answers(run(ToolNode([divide], handle_tool_errors=policy), asked(call("divide", a=1, b=0))))[0]
    )


@pytest.mark.parametrize("options", [{}, *({"handle_tool_errors": p} for p in (False, KeyError, only_keys))])
def test_a_failure_outside_the_policy_fails_the_run(run, options):
    with pytest.raises(ZeroDivisionError):
        run(
            ToolNode([divide], **options), asked(call("divide", "1", a=1, b=1), call("divide", "2", a=1, b=0))
        )


def test_bad_arguments_fail_the_run_when_nothing_is_handled(run):
    with pytest.raises(ToolInvocationError, match="'divide'"):
        run(ToolNode([divide], handle_tool_errors=False), asked(call("divide")))


def test_state_store_and_runtime_are_injected_and_hidden_from_the_model(run):
    @tool
    def look(
        user: Annotated[str, InjectedState("user")],
        state: Annotated[dict, InjectedState],
        store: Annotated[Any, InjectedStore],
        runtime: ToolRuntime[dict],
    ):
        """Look."""
        stored = store.get(("n",), "k").value["v"]
        return f"{user} {state['user']} {stored} {runtime.context['c']} {runtime.tool_call_id}"

    store = InMemoryStore()
    store.put(("n",), "k", {"v": 1})
    result = run(around(ToolNode([look]), store=store), asked(call("look"), user="ann"), context={"c": 2})
    assert answers(result) == ["ann ann 1 2 look"]
    assert look.tool_call_schema.model_json_schema()["properties"] == {}


def test_a_model_cannot_supply_an_injected_argument(run):
    def whoami(
        user: Annotated[str, InjectedState("user")] = "nobody",
        role: Annotated[str, InjectedToolArg] = "guest",
    ):
        """Say who calls."""
        return f"{user} {role}"

    assert answers(run(ToolNode([whoami]), asked(call("whoami", user="root", role="admin")))) == [
        "nobody guest"
    ]


def test_an_error_message_does_not_show_injected_values(run):
    def pay(amount: int, user: Annotated[int, InjectedState("user")]):
        """Pay."""

    (text,) = answers(run(ToolNode([pay]), asked(call("pay"), user="secret")))
    assert "amount" in text and "secret" not in text and "user" not in text


def test_a_schema_written_by_hand_need_not_list_the_runtime(run):
    class Arguments(BaseModel):
        word: str

    def echo(word: str, runtime: ToolRuntime):
        return word + runtime.state["user"]

    node = ToolNode([StructuredTool.from_function(echo, description="Echo.", args_schema=Arguments)])
    assert answers(run(node, asked(call("echo", word="hi "), user="ann"))) == ["hi ann"]


def test_what_a_tool_runs_can_be_traced_to_its_call(run):
    def where(config: RunnableConfig):
        """Say which call this is."""
        return config["metadata"]["lc_tool_call_id"]

    assert answers(run(ToolNode([where]), asked(call("where", "a"), call("where", "b")))) == ["a", "b"]


def test_a_missing_field_or_store_is_named():
    def greet(name: Annotated[str, InjectedState("user")]):
        """Greet."""

    def recall(store: Annotated[Any, InjectedStore]):
        """Recall."""

    with pytest.raises(KeyError, match=r"'greet'.*'user'"):
        ToolNode([greet]).invoke(asked(call("greet")))
    with pytest.raises(ValueError, match=r"'recall'.*store="):
        ToolNode([recall]).invoke(asked(call("recall")))


def test_a_call_from_a_send_sees_the_state_of_the_graph(run):
    def greet(runtime: ToolRuntime):
        """Greet."""
        return runtime.state["user"]

    builder = StateGraph(State).add_node(ToolNode([greet]))
    graph = builder.add_conditional_edges(START, lambda state: Send("tools", [call("greet")])).compile()
    assert answers(run(graph, {"user": "ann"})) == ["ann"]


@pytest.mark.parametrize("ids", [("1", "2"), ("same", "same")])
def test_parallel_questions_keep_their_answers_whichever_call_asks_first(run, ids):
    turn = {"first": "a", "gone": threading.Event()}

    def ask(name: str):
        """Ask."""
        if name != turn["first"]:
            assert turn["gone"].wait(10)
        try:
            return f"{name}={interrupt(name)}"
        finally:
            turn["gone"].set()

    graph = around(ToolNode([ask], handle_tool_errors=True), checkpointer=InMemorySaver())
    result = run(graph, asked(call("ask", ids[0], name="a"), call("ask", ids[1], name="b")), THREAD)
    for _ in range(2):
        turn.update(first="b", gone=threading.Event())
        (question,) = result["__interrupt__"]
        result = run(graph, Command(resume=question.value.upper()), THREAD)
    assert answers(result) == ["a=A", "b=B"]


def test_a_command_updates_the_state_beside_plain_answers(run):
    command = Command(update={"user": "bob", "messages": [ToolMessage("ok", tool_call_id="give")]})
    result = run(around(returning(command)), asked(call("give"), call("divide", a=4, b=2)))
    assert result["user"] == "bob"
    assert [(m.name, m.content) for m in result["messages"][1:]] == [("give", "ok"), ("divide", "2")]


@pytest.mark.parametrize(
    "value",
    [
        Command(update={"user": "bob"}),
        Command(update=[ToolMessage("ok", tool_call_id="give")]),
        [Command(goto="elsewhere")],
        [ToolMessage("ok", tool_call_id="give")] * 2,
    ],
)
def test_a_result_that_does_not_answer_its_call_once_is_refused(value):
    with pytest.raises(ValueError, match="'give'"):
        returning(value).invoke(asked(call("give")))


def test_parallel_handoffs_all_reach_the_parent_with_their_updates(run):
    def hand(to: str):
        """Hand off."""
        return Command(graph=Command.PARENT, goto=[Send("work", to)], update={"messages": f"to {to}"})

    builder = StateGraph(State).add_node("lead", around(ToolNode([hand]))).add_edge(START, "lead")
    graph = builder.add_node("work", lambda name: {"messages": name}).compile()
    result = run(graph, asked(call("hand", "1", to="a"), call("hand", "2", to="b")))
    assert [message.content for message in result["messages"][1:]] == ["to a", "to b", "a", "b"]


def test_a_wrapper_may_change_the_call_and_try_again(run):
    def retry(request, execute):
        try:
            return execute(request)
        except ZeroDivisionError:
            return execute(request.override(tool_call=call("divide", a=8, b=1)))

    assert answers(run(ToolNode([divide], wrap_tool_call=retry), asked(call("divide", a=8, b=0)))) == ["8"]


@pytest.mark.anyio
async def test_an_async_wrapper_may_bring_a_tool_of_its_own():
    async def supply(request, execute):
        assert request.tool is None
        return await execute(request.override(tool=divide))

    assert answers(await ToolNode([], awrap_tool_call=supply).ainvoke(asked(call("divide", a=8, b=2)))) == [
        "4"
    ]


def test_a_wrapper_s_question_passes_through_error_handling(run):
    def confirm(request, execute):
        interrupt("sure?")
        return execute(request)

    node = ToolNode([divide], wrap_tool_call=confirm, handle_tool_errors=True)
    graph = around(node, checkpointer=InMemorySaver())
    assert run(graph, asked(call("divide", a=8, b=2)), THREAD)["__interrupt__"][0].value == "sure?"
    assert answers(run(graph, Command(resume=True), THREAD)) == ["4"]


def test_planned_calls_are_the_same_for_every_shape_of_input():
    one = call("divide", a=1, b=0)
    with_context = {"__type": "tool_call_with_context", "tool_call": one, "state": {}}
    for input in (asked(one), [calling(one)], [one], with_context):
        assert [call["args"] for call in ToolNode([divide]).planned_calls(input)] == [{"a": 1, "b": 0}]


def test_tools_condition_looks_at_the_last_message():
    assert tools_condition(asked(call("divide"))) == "tools"
    assert tools_condition([calling(call("divide")), HumanMessage("stop")]) == "__end__"
    with pytest.raises(ValueError, match="'chat'"):
        tools_condition(asked(call("divide")), "chat")
