"""Which records serve a task that starts again."""

import asyncio
import itertools
import json
import subprocess
import threading
import time
import uuid
from typing import Annotated

import httpx
import openai
import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import InjectedToolCallId, tool
from pydantic import BaseModel, ValidationError, field_validator

from redraft.checkpoint.memory import InMemorySaver
from redraft.constants import CONFIG_KEY_SEND
from redraft.func import entrypoint, task
from redraft.graph import END, MessagesState
from redraft.prebuilt import InjectedState, ToolNode, ToolRuntime
from redraft.types import Command, Send, interrupt
from tests.calls.nodes import RETRYING, answer, approved, drafting, driven, noting, question_of
from tests.support.building import PATIENCE, THREAD, both_drivers, chain, checkpoint_before, fan, saved
from tests.support.models import call, calling
from tests.support.providers import Provider, never_the_same


def test_each_record_is_used_once_and_in_order():
    provider = Provider(lambda request: "7" if request.number == 2 else f"many {request.number}")
    model = provider.openai()

    def until_valid():
        replies = [model.invoke("How many?").text]
        while not replies[-1].isdigit():
            replies.append(model.invoke("How many?").text)
        return replies

    assert approved(until_valid) == ["many 0", "many 1", "7"]
    assert len(provider.requests) == 3


@both_drivers
def test_a_node_that_redrafts_until_approved_makes_each_draft_once(via, provider):
    model = provider.openai()

    def node(state):
        while not interrupt(draft := model.invoke("Write").text):
            pass
        return {"value": draft}

    graph = via(driven(node))
    shown = [question_of(graph.invoke({}, THREAD)), *(question_of(answer(graph, False)) for _ in range(2))]

    assert shown == [f"Reply {n} to Write" for n in range(3)]
    assert answer(graph)["value"] == shown[-1]


def test_records_serve_no_fork_no_new_input_and_no_other_task(provider):
    model = provider.openai()
    builder = chain(work=lambda state: {"trail": [model.invoke("Hi").text]})
    graph = saved(
        builder.add_conditional_edges("work", lambda s: END if len(s["trail"]) % 2 == 0 else "work")
    )

    graph.invoke({}, THREAD)
    graph.invoke({}, THREAD)
    forked = graph.invoke(None, checkpoint_before(graph, "work"))

    assert forked["trail"] == ["Reply 4 to Hi", "Reply 5 to Hi"]
    assert [call.result.text for call in graph.get_calls(THREAD)] == forked["trail"]


def test_new_input_to_a_waiting_thread_drafts_afresh(provider):
    model = provider.openai()
    graph = driven(drafting(lambda: model.invoke("Hi").text))

    assert [question_of(graph.invoke({}, THREAD)) for _ in range(2)] == ["Reply 0 to Hi", "Reply 1 to Hi"]


@both_drivers
def test_sends_with_equal_arguments_keep_their_own_drafts(via, provider):
    model = provider.openai()

    def work(state):
        return {"trail": [[draft := model.invoke("Hi").text, interrupt(draft)]]}

    builder = fan().add_node(work).add_conditional_edges("__start__", lambda s: [Send("work", {})] * 4)
    graph = via(saved(builder))
    questions = graph.invoke({}, THREAD)["__interrupt__"]
    trail = answer(graph, {question.id: question.value for question in questions})["trail"]

    assert all(draft == shown for draft, shown in trail) and len(trail) == len(provider.requests) == 4


@pytest.mark.parametrize("declared", ["compile", "hint", "mcp"])
def test_a_read_only_tool_is_matched_by_position(declared):
    hints = {
        "hint": {"readOnlyHint": True},
        "mcp": {"mcp": {"tool": {"annotations": {"read_only_hint": True}}}},
    }
    search = noting("search", made := [], **hints.get(declared, {}))
    node = drafting(lambda: search.invoke(f"news until {time.time()}"))
    graph = driven(node, read_only=["search"] if declared == "compile" else [])

    assert question_of(graph.invoke({}, THREAD)) == answer(graph)["value"]
    assert len(made) == 1 and not graph.get_calls(THREAD)[0].may_write


@pytest.mark.parametrize(
    "orders", [("41", "42"), (str(uuid.UUID(int=1)), str(uuid.UUID(int=2)))], ids=["n", "id"]
)
def test_a_read_only_tool_does_not_give_one_item_the_result_of_another(orders):
    owners, queue = dict(zip(orders, ["Ann", "Bob"], strict=True)), iter(orders)
    owner = tool("owner", description="Look up")(lambda order: owners[order])

    def node(state):
        who = owner.invoke(next(queue))
        interrupt("Go on?")
        return {"value": who}

    graph = driven(node, read_only=["owner"])
    graph.invoke({}, THREAD)

    assert answer(graph)["value"] == "Bob"


def test_a_question_is_asked_again_where_a_tool_that_ran_anew_has_changed_it():
    search = tool("search", description="Search")(lambda query: f"Found {query}")
    graph = driven(drafting(lambda: search.invoke(str(uuid.uuid4()))), read_only=["search"])

    first, second = question_of(graph.invoke({}, THREAD)), question_of(answer(graph))

    assert first != second == answer(graph)["value"]


@pytest.mark.parametrize(
    "fresh", [time.time, uuid.uuid4, itertools.count().__next__], ids=["clock", "id", "count"]
)
@pytest.mark.parametrize("way", ["loop", "batch"])
def test_items_that_come_in_another_order_keep_their_own_drafts(way, fresh, provider):
    model, orders = provider.openai(), iter([["Ann", "Bob"], ["Bob", "Ann"]])

    def make():
        prompts = {who: f"Write to {who} {fresh()}" for who in next(orders)}
        replies = model.batch([*prompts.values()]) if way == "batch" else map(model.invoke, prompts.values())
        return {who: reply.text for who, reply in zip(prompts, replies, strict=True)}

    assert all(who in draft for who, draft in approved(make).items()) and len(provider.requests) == 2


def test_the_next_item_of_a_queue_does_not_get_the_record_in_its_position():
    provider = Provider(lambda request: 429 if request.number == 1 else f"For {request.last}")
    model, queue, sent = provider.openai(), ["Ann", "Bob", "Cy"], []

    def node(state):
        while queue:
            sent.append(model.invoke(queue[0]).text)
            queue.pop(0)

    driven((node, RETRYING)).invoke({}, THREAD)

    assert sent == ["For Ann", "For Bob", "For Cy"]


@pytest.mark.parametrize("differs", ["prompt", "seed"])
def test_a_request_that_is_never_the_same_is_shown_once_more(differs, provider):
    tones, seeds = iter(["kind", "firm", "brief"] if differs == "prompt" else ["kind"] * 3), itertools.count()
    graph = driven(
        drafting(lambda: provider.openai(seed=next(seeds) * (differs == "seed")).invoke(next(tones)).text)
    )
    first, second = question_of(graph.invoke({}, THREAD)), question_of(answer(graph))

    assert first != second == answer(graph)["value"]


def test_an_earlier_draft_does_not_go_out_on_the_approval_of_a_later_one(provider):
    model, tones = provider.openai(), iter(["kind", "firm", "kind"])
    graph = driven(drafting(lambda: model.invoke(next(tones)).text))
    graph.invoke({}, THREAD)

    assert [question_of(answer(graph)) for _ in range(2)] == ["Reply 1 to firm", "Reply 0 to kind"]


def test_a_connection_error_of_the_nodes_own_renews_its_calls():
    status = noting("status", [], readOnlyHint=True)

    def node(state):
        return (
            {"value": found} if (found := status.invoke("job")).endswith("2") else raising(ConnectionError())
        )

    assert driven((node, RETRYING)).invoke({}, THREAD)["value"] == "status job #2"


@pytest.mark.parametrize(("metadata", "acts"), [(None, False), ({"readOnlyHint": False}, True)])
def test_a_tool_that_calls_a_graph_is_an_effect_if_it_says_that_it_writes(metadata, acts):
    buy = tool("buy", description="Buy")(lambda: chain("advise").compile().invoke({}))
    buy.metadata = metadata
    graph = driven(lambda state: buy.invoke({}))
    graph.invoke({}, THREAD)

    assert [call.may_write for call in graph.get_calls(THREAD)] == [acts]


def test_other_settings_bring_a_new_draft_which_is_shown(provider):
    temperatures = iter([0.1, 0.9])
    graph = driven(drafting(lambda: provider.openai(temperature=next(temperatures)).invoke("Hi").text))
    graph.invoke({}, THREAD)

    assert question_of(answer(graph)) == "Reply 1 to Hi"


@both_drivers
@pytest.mark.parametrize(("decision", "count"), [("rerun", 2), ("always", 2), ("keep", 1)])
def test_a_tool_that_may_write_asks_before_it_acts_on_other_arguments(decision, count, via):
    pay = noting("pay", paid := [])

    def node(state):
        receipt = pay.invoke({"q": str(uuid.uuid4())})
        return {"value": [receipt, interrupt("Done?")]}

    graph = via(driven(node))
    graph.invoke({}, THREAD)
    asked = question_of(answer(graph, "yes"))

    assert (asked["kind"], asked["node"], asked["tool"], len(paid)) == ("effect", "work", "pay", 1)
    assert [(each["args"], each["result"]) for each in asked["earlier"]] == [
        ({"q": paid[0]}, f"pay {paid[0]} #1")
    ]
    receipt, said = answer(graph, decision)["value"]
    assert (len(paid), said) == (count, "yes")
    assert ("declined" if decision == "keep" else paid[-1]) in receipt


def test_code_that_catches_everything_cannot_swallow_the_effect_question():
    pay = noting("pay", paid := [])

    def node(state):
        try:
            pay.invoke({"q": str(uuid.uuid4())})
        except Exception:
            return {"value": "swallowed"}
        interrupt("Done?")

    graph = driven(node)
    graph.invoke({}, THREAD)

    assert question_of(answer(graph))["kind"] == "effect" and len(paid) == 1


def test_a_tools_arguments_match_in_any_order():
    orders = iter([{"a": 1, "b": {"x": 1, "y": {8, 0}}}, {"b": {"y": {0, 8}, "x": 1}, "a": 1}])
    book = tool("book", description="Book")(lambda a, b: str(uuid.uuid4()))

    assert approved(lambda: book.invoke(next(orders)))


@both_drivers
def test_a_parallel_call_that_had_not_finished_is_no_miss(via):
    paid, failures = [], [ConnectionError()]

    @tool
    def pay(who: str) -> str:
        """Pay."""
        if who == "a" and failures:
            raise failures.pop()
        paid.append(who)
        return who

    def node(state):
        results = pay.batch([{"who": who} for who in "abc"], return_exceptions=True)
        if isinstance(results[0], Exception):
            raise results[0]
        return {"value": results}

    graph = via(driven(node))
    with pytest.raises(ConnectionError):
        graph.invoke({}, THREAD)

    assert graph.invoke(None, THREAD)["value"] == sorted(paid) == ["a", "b", "c"]


@both_drivers
@pytest.mark.parametrize("edit", ["update_state", "edit_state", "command"])
def test_a_draft_that_a_changed_input_brought_is_shown_before_it_is_sent(edit, via, provider, saver):
    model = provider.openai()

    def node(state):
        draft = model.invoke(state["value"]).text
        return {"trail": [draft]} if interrupt(draft) else None

    graph = via(driven(node, saver))
    graph.invoke({"value": "Oslo"}, THREAD)
    if edit == "command":
        result = graph.invoke(Command(resume=True, update={"value": "Bergen"}), THREAD)
    else:
        getattr(graph, edit)(THREAD, {"value": "Bergen"}, **({"by": "ana"} if edit == "edit_state" else {}))
        result = answer(graph)

    assert question_of(result) == "Reply 1 to Bergen"
    assert answer(graph)["trail"] == ["Reply 1 to Bergen"] and len(provider.requests) == 2


def test_an_edit_that_the_request_does_not_hold_keeps_the_draft(provider, new_saver):
    model = provider.openai()
    node = drafting(lambda: model.invoke("Hi").text)
    driven(node, new_saver()).invoke({}, THREAD)
    driven(node, new_saver()).edit_state(THREAD, {"value": "other"}, by="ana")

    assert answer(driven(node, new_saver()))["value"] == "Reply 0 to Hi"


@pytest.mark.parametrize(
    "change",
    [lambda m, text: setattr(m, "content", text), lambda m, text: m.tool_calls[0]["args"].update(q=text)],
)
def test_a_message_that_the_node_changed_in_place_is_recorded_as_it_was_sent(change, provider):
    model, sent = provider.openai(), []

    def node(state):
        for text in ("one", ""):
            change(state["messages"][0], text)
            sent.append(state["messages"][0].model_copy(deep=True))
            model.invoke(state["messages"])

    graph = saved(chain(work=node, schema=MessagesState))
    graph.invoke({"messages": [AIMessage("à la carte", tool_calls=[call("search", q="à")])]}, THREAD)

    assert [each.request for each in graph.get_calls(THREAD)] == [[message] for message in sent]


# When a node fails


@both_drivers
@pytest.mark.parametrize("options", [RETRYING, {}], ids=["policy", "by hand"])
@pytest.mark.parametrize(("status", "count"), [(429, 4), (529, 4), (400, 6)])
def test_only_a_transient_error_keeps_the_models_calls(status, count, options, via, client):
    provider = Provider(lambda request: status if request.number == 2 else never_the_same(request))
    model = client(provider)
    graph = via(driven((lambda state: {"value": [model.invoke(p).text for p in "abc"]}, options)))

    if not options:
        with pytest.raises(Exception, match="Refused"):
            graph.invoke({}, THREAD)
    graph.invoke({} if options else None, THREAD)

    assert len(provider.requests) == len(graph.get_calls(THREAD)) == count
    assert sum(not call.superseded for call in graph.get_calls(THREAD)) == 3


def test_a_failure_renews_only_what_came_after_the_last_answer(new_saver):
    provider = Provider(lambda request: ["Draft", "many", "7"][request.number])
    model, made = provider.openai(), []
    search, mail = noting("search", made, readOnlyHint=True), noting("mail", made)

    def node(state):
        interrupt([draft := model.invoke("Write").text, search.invoke("before")])
        mail.invoke(draft)
        search.invoke("after")
        return {"value": [draft, int(model.invoke("How many?").text)]}

    driven(node, new_saver()).invoke({}, THREAD)
    with pytest.raises(ValueError, match="many"):
        answer(driven(node, new_saver()))

    assert driven(node, new_saver()).invoke(None, THREAD)["value"] == ["Draft", 7]
    assert made == ["before", "Draft", "after", "after"]


def test_a_repeated_failure_names_the_calls_that_were_replayed():
    fetch = noting("fetch", made := [])
    graph = driven(lambda state: {"value": int(fetch.invoke("it"))})
    with pytest.raises(ValueError):
        graph.invoke({}, THREAD)

    with pytest.raises(ValueError, match=rf"tool fetch \({graph.get_calls(THREAD)[0].id[:8]}"):
        graph.invoke(None, THREAD)
    assert made == ["it"]


@both_drivers
@pytest.mark.parametrize(("metadata", "count"), [({}, 3), ({"readOnlyHint": False}, 1)])
def test_a_retry_policy_repeats_a_tool_invoked_by_hand_unless_it_says_that_it_writes(metadata, count, via):
    poll, attempts = noting("poll", made := [], **metadata), []

    def node(state):
        attempts.append(poll.invoke("job"))
        if len(attempts) < 3:
            raise ConnectionError

    via(driven((node, RETRYING))).invoke({}, THREAD)

    assert len(made) == count


@both_drivers
def test_a_retried_tool_node_makes_only_the_call_that_failed_again(via):
    made = []

    @tool
    def flaky() -> str:
        """Fail once."""
        made.append("flaky")
        if made.count("flaky") == 1:
            raise ConnectionError
        return "fine"

    tools = ToolNode([noting("mail", made), flaky], handle_tool_errors=False)
    graph = via(saved(chain(tools=(tools, RETRYING), schema=MessagesState)))
    graph.invoke({"messages": [calling(call("mail", q="mail"), call("flaky"))]}, THREAD)

    assert sorted(made) == ["flaky", "flaky", "mail"]


def test_a_sync_tool_that_outlives_its_failed_sibling_is_not_made_again(saver):
    paid, has_begun, has_failed = [], threading.Event(), threading.Event()

    @tool
    def pay() -> str:
        """Pay."""
        has_begun.set()
        assert has_failed.wait(PATIENCE)
        time.sleep(0.05)
        paid.append(1)
        return "paid"

    async def fail_once():
        if not has_failed.is_set():
            await asyncio.to_thread(has_begun.wait, PATIENCE)
            has_failed.set()
            raise ConnectionError

    async def gathering(state):
        return {"value": (await asyncio.gather(pay.ainvoke({}), fail_once()))[0]}

    async def paying(state):
        return {"value": await pay.ainvoke({})}

    async def failing(state):
        await fail_once()

    async def run(builder, config):
        graph = builder.compile(saver)
        with pytest.raises(ConnectionError):
            await graph.ainvoke({}, config)
        return (await graph.ainvoke(None, config))["value"]

    builders = [
        chain(work=gathering),
        fan(paying=paying, failing=failing),
        fan(paying=lambda state: {"value": pay.invoke({})}, failing=failing),
    ]
    for number, builder in enumerate(builders):
        paid.clear(), has_begun.clear(), has_failed.clear()
        assert (asyncio.run(run(builder, {"configurable": {"thread_id": number}})), paid) == ("paid", [1])


# Errors that the node survived


class Even(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def check(cls, n):
        raise ValueError("It is odd")


def not_found():
    request = httpx.Request("GET", "http://127.0.0.1/item")
    httpx.Response(404, json={"why": "sold"}, request=request).raise_for_status()


def raising(error):
    raise error


ERRORS = {
    "key": (lambda: {}["x"], KeyError, str),
    "os": (lambda: open("/no/such/file"), FileNotFoundError, lambda e: [e.errno, e.filename, str(e)]),  # noqa: SIM115
    "json": (lambda: json.loads("[1,"), json.JSONDecodeError, lambda e: [e.pos, str(e)]),
    "http": (not_found, httpx.HTTPStatusError, lambda e: [e.response.status_code, e.response.json()]),
    "process": (
        lambda: raising(subprocess.CalledProcessError(2, ["ls"], b"out")),
        subprocess.CalledProcessError,
        lambda e: [e.output, str(e)],
    ),
    "invalid": (lambda: Even(n="x"), ValidationError, str),
    "validator": (lambda: Even(n=1), ValidationError, lambda e: [e.errors()[0][k] for k in ("loc", "msg")]),
}


@pytest.mark.parametrize("kind", ERRORS)
def test_a_tools_error_is_raised_again_as_the_node_saw_it(kind):
    (fail, error_class, read), made = ERRORS[kind], []
    failing = tool("failing", description="Fail")(lambda: [made.append(1), fail()])

    def make():
        with pytest.raises(error_class) as caught:
            failing.invoke({})
        return read(caught.value)

    assert approved(make) and made == [1]


def test_a_call_whose_error_cannot_be_rebuilt_is_made_again():
    failing = tool("failing", description="Fail")(lambda: raising(ExceptionGroup("All", [KeyError("x")])))
    failing.metadata = {"readOnlyHint": True}

    def make():
        with pytest.raises(ExceptionGroup) as caught:
            failing.invoke({})
        return repr(caught.value)

    assert "KeyError" in approved(make)


def test_a_providers_error_keeps_its_status_and_body():
    provider = Provider(lambda request: 429)

    def make():
        with pytest.raises(openai.RateLimitError) as caught:
            provider.openai().invoke("Hi")
        error = caught.value
        return [
            error.status_code,
            error.body["message"],
            error.response.headers.get("retry-after"),
            str(error),
        ]

    assert approved(make)[:2] == [429, "Refused"] and len(provider.requests) == 1


@both_drivers
def test_a_task_functions_error_stands_if_the_node_survived_it_and_not_otherwise(via):
    made = []

    @task
    def primary():
        made.append(1)
        return "Recovered" if len(made) > 1 else raising(ConnectionError())

    def make():
        try:
            return primary().result()
        except ConnectionError:
            return "Spare"

    assert approved(make) == "Spare"
    made.clear()
    graph = via(driven(lambda state: {"value": primary().result()}))
    with pytest.raises(ConnectionError):
        graph.invoke({}, THREAD)
    assert graph.invoke(None, THREAD)["value"] == "Recovered"


# Questions inside tools


def paying(paid):
    @tool
    def pay(who: str) -> str:
        """Pay."""
        if said := interrupt(who):
            paid.append(who)
        return f"{who} {said}"

    return pay


@pytest.mark.parametrize("people", ["abc", "aaa"])
@pytest.mark.parametrize("is_async", [False, True])
def test_each_call_in_a_loop_gets_its_own_answer(is_async, people, new_saver):
    pay = paying(paid := [])

    def node(state):
        return {"value": [*(pay.invoke(who) for who in people), interrupt("end")]}

    async def anode(state):
        return {"value": [*[await pay.ainvoke(who) for who in people], interrupt("end")]}

    result = driven(anode if is_async else node, new_saver()).invoke({}, THREAD)
    for asked, said in zip([*people, "end"], [True, False, True, "bye"], strict=True):
        assert question_of(result) == asked
        result = answer(driven(anode if is_async else node, new_saver()), said)

    assert paid == [people[0], people[2]]
    assert result["value"] == [f"{people[0]} True", f"{people[1]} False", f"{people[2]} True", "bye"]


@both_drivers
def test_a_call_that_asked_does_not_take_the_record_of_an_equal_one_beside_it(via):
    @tool
    def pay(who: str, id: Annotated[str, InjectedToolCallId]) -> str:
        """Pay."""
        return "paid" if id == "free" or interrupt(who) else "refused"

    graph = via(saved(chain(tools=ToolNode([pay]), schema=MessagesState)))
    graph.invoke({"messages": [calling(call("pay", "asks", who="a"), call("pay", "free", who="a"))]}, THREAD)

    assert [message.text for message in answer(graph, False)["messages"][1:]] == ["refused", "paid"]


@pytest.mark.parametrize("people", ["abc", "aaa"])
@pytest.mark.parametrize("way", ["batch", "gather"])
def test_calls_side_by_side_that_are_invoked_by_hand_act_only_on_their_own_yes(way, people):
    pay = paying(paid := [])

    async def gathering(state):
        return {"value": await asyncio.gather(*(pay.ainvoke(who) for who in people))}

    graph = driven(gathering if way == "gather" else lambda state: {"value": pay.batch(list(people))})
    result, wanted, count = graph.invoke({}, THREAD), [], 0
    while questions := result.get("__interrupt__"):
        count += 1
        wanted += [questions[0].value] * (count != 2)
        if count == 2:
            declined = questions[0].value
        result = answer(graph, {questions[0].id: count != 2})

    assert (count, sorted(paid)) == (3, sorted(wanted))
    assert sorted(result["value"]) == sorted([*(f"{who} True" for who in paid), f"{declined} False"])


def test_an_answer_that_an_equal_call_took_over_is_used_only_once():
    pay, orders = paying(paid := []), iter([[0], [1], [0, 1]])

    async def branch(number, order):
        await RunnableLambda(str).ainvoke("Takes its lane")
        if number in order:
            await asyncio.sleep(0.05 * order.index(number))
            await pay.ainvoke("a")

    async def node(state):
        order = next(orders)
        await asyncio.gather(branch(0, order), branch(1, order))
        raise ConnectionError

    graph = driven(node)
    graph.invoke({}, THREAD)
    with pytest.raises(ConnectionError):
        answer(graph)

    assert question_of(graph.invoke(None, THREAD)) == "a"
    assert paid == ["a"]


# What a tool does to its graph


def test_a_replayed_tool_writes_to_its_task_again(new_saver):
    made = []

    @tool
    def write(config: RunnableConfig) -> str:
        """Write."""
        made.append(1)
        config["configurable"][CONFIG_KEY_SEND]([("trail", ["file"])])
        return "written"

    node = drafting(lambda: write.invoke({}))
    driven(node, new_saver()).invoke({}, THREAD)

    assert answer(driven(node, new_saver())) == {"trail": ["file"], "value": "written"} and made == [1]


class Account(MessagesState):
    customer: str


def test_a_hand_off_runs_again_on_the_state_as_it_is():
    @tool
    def hand_off(runtime: ToolRuntime) -> Command:
        """Hand off."""
        reply = ToolMessage(f"For {runtime.state['customer']}", tool_call_id=runtime.tool_call_id)
        return Command(goto=END, update={"messages": [*runtime.state["messages"], reply]})

    def node(state):
        commands = ToolNode([hand_off]).invoke(state)
        interrupt("Go?")
        return commands

    graph = saved(chain(work=node, schema=Account))
    graph.invoke({"customer": "ann", "messages": [calling(call("hand_off"))]}, THREAD)
    graph.edit_state(THREAD, {"customer": "bob"}, by="ana")

    assert [message.text for message in answer(graph)["messages"]] == ["", "For bob"]


def test_a_tools_record_does_not_serve_another_customer():
    @tool
    def balance(customer: Annotated[str, InjectedState("customer")]) -> str:
        """Look up the balance."""
        return f"Balance of {customer}"

    def node(state):
        update = ToolNode([balance]).invoke(state)
        interrupt("Show?")
        return update

    graph = saved(chain(work=node, schema=Account), read_only=["balance"])
    graph.invoke({"customer": "ann", "messages": [calling(call("balance"))]}, THREAD)
    graph.edit_state(THREAD, {"customer": "bob"}, by="ana")

    assert answer(graph)["messages"][-1].text == "Balance of bob"


def test_a_record_is_not_taken_by_a_call_with_other_injected_arguments():
    customers = iter([["ann", "bob"], ["bob", "ann"]])

    @tool
    def balance(customer: Annotated[str, InjectedState("customer")]) -> str:
        """Look up the balance."""
        return f"Balance of {customer}"

    shown = approved(lambda: {who: balance.invoke({"customer": who}) for who in next(customers)})

    assert shown == {"ann": "Balance of ann", "bob": "Balance of bob"}


# Where the call is made


@both_drivers
@pytest.mark.parametrize("saver_kind", ["sqlite"])
@pytest.mark.parametrize("checkpointer", [None, True, False])
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_subgraph_replays_its_calls(durability, checkpointer, via, provider, new_saver):
    model, mail = provider.openai(), noting("mail", made := [])

    def notify(state):
        return {"trail": [mail.invoke(model.invoke("Notify").text)]}

    inner = chain(notify=notify, write=drafting(lambda: model.invoke(f"Write {time.time()}").text))
    builder = chain(inner=inner.compile(checkpointer))
    shown = question_of(via(builder.compile(new_saver())).invoke({}, THREAD, durability=durability))
    graph = via(builder.compile(new_saver()))

    assert answer(graph, durability=durability)["value"] == shown
    assert (len(provider.requests), len(made)) == (2, 1)
    listed = [(call.path, call.node) for call in graph.get_calls(THREAD)]
    assert durability == "exit" or listed == [(("inner",), node) for node in ("notify", "notify", "write")]


@pytest.mark.parametrize("checkpointer", [None, False, "own"])
@pytest.mark.parametrize("around", ["node", "tool", "task", "batch"])
def test_a_graph_that_ended_before_the_question_makes_no_call_again(around, checkpointer, provider):
    model = provider.openai()
    builder = chain(write=lambda state: {"value": model.invoke(state["value"]).text})
    inner = builder.compile(InMemorySaver() if checkpointer == "own" else checkpointer)

    def run(topic: str):
        """Write."""
        return inner.invoke({"value": topic})["value"]

    each = {"tool": tool(run).invoke, "task": lambda topic: task(run)(topic).result()}.get(around, run)
    drafts = approved(
        lambda: RunnableLambda(run).batch(["a", "b"]) if around == "batch" else [*map(each, "ab")]
    )

    assert [draft[-1] for draft in drafts] == ["a", "b"] and len(provider.requests) == 2


@both_drivers
def test_a_task_function_that_asks_keeps_its_draft(via, provider, saver):
    model = provider.openai()

    @task
    def write(topic):
        return [draft := model.invoke(topic).text, interrupt(draft)]

    @entrypoint(saver)
    def flow(topics):
        return [future.result() for future in [write(topic) for topic in topics]]

    questions = via(flow).invoke(["a", "a"], THREAD)["__interrupt__"]
    result = answer(via(flow), {question.id: question.value for question in questions})

    assert all(draft == shown for draft, shown in result) and len(provider.requests) == 2
    tasks = [call for call in flow.get_calls(THREAD) if call.kind == "task"]
    assert [(call.name, call.request) for call in tasks] == [("write", {"topic": "a"})] * 2
    assert {call.parent for call in flow.get_calls(THREAD) if call.kind == "model"} == {
        call.id for call in tasks
    }


@both_drivers
@pytest.mark.parametrize("start", ["work", "__start__"])
def test_a_router_that_asks_keeps_its_models_choice(start, via):
    provider = Provider(lambda request: "left" if provider.prompts.count("Which?") == 1 else "right")
    model = provider.openai()

    def route(state):
        interrupt(choice := model.invoke("Which?").text)
        return choice

    builder = chain(work=lambda state: {"value": model.invoke("Work").text})
    builder.add_node("left", lambda state: {"trail": ["left"]}).add_node(
        "right", lambda state: {"trail": ["right"]}
    )
    graph = via(saved(builder.add_conditional_edges(start, route)))

    assert question_of(graph.invoke({}, THREAD)) == "left"
    assert answer(graph)["trail"] == ["left"] and sorted(provider.prompts) == ["Which?", "Work"]


@pytest.mark.parametrize("inside", [False, True])
def test_record_calls_false_records_nothing(inside, provider):
    model = provider.openai()
    node = drafting(lambda: model.invoke("Hi").text)
    graph = driven(chain(inner=node).compile() if inside else node, record_calls=False)
    graph.invoke({}, THREAD)

    assert answer(graph)["value"] == "Reply 1 to Hi" and graph.get_calls(THREAD) == []


@pytest.mark.parametrize("later", ["Rate 0.402101", "Rate 0.862653"])
def test_a_replayed_tool_uses_up_the_calls_that_it_made(later):
    provider = Provider()
    model = provider.openai()

    @tool
    def study() -> str:
        """Ask the model."""
        return model.invoke("Rate 0.402101").text

    def node(state):
        return {"trail": [study.invoke({}), interrupt("Go on?"), model.invoke(later).text]}

    graph = saved(chain(node=node))
    graph.invoke({}, THREAD)

    assert graph.invoke(Command(resume="yes"), THREAD)["trail"][2] == f"Reply 1 to {later}"
