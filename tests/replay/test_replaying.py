"""`graph.replay`: what is given again, and which differences are found where."""

import operator
import re
import time
import uuid
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool

from redraft.cache.memory import InMemoryCache
from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import ReplayError, ThreadNotFoundError
from redraft.func import entrypoint, task
from redraft.graph import END, START, MessagesState, StateGraph
from redraft.store.memory import InMemoryStore
from redraft.types import CachePolicy, Command, RetryPolicy, Send, interrupt
from tests.support.building import THREAD, ask, both_drivers, chain, mark, saved
from tests.support.models import ScriptedModel
from tests.support.providers import Provider


def on(graph, builder, **options):
    """Return other code for the threads of a graph."""
    return builder.compile(graph.checkpointer, **options)


def ran(builder, input=None, **options):
    graph = saved(builder, **options)
    graph.invoke({} if input is None else input, THREAD)
    return graph


def found(report):
    return [(each.kind, *each.path, each.node) for each in report.differences]


def asking(model, prompt="Be brief.\nName the ferry.\nSay no more."):
    return lambda state: {"value": model.invoke([("system", prompt), ("human", "Go")]).text}


@both_drivers
def test_a_thread_replays_with_no_request_and_stays_as_it_was(via, new_saver):
    provider = Provider()
    builder = chain(write=asking(provider.openai()), review=ask("Send?"), send=asking(provider.anthropic()))
    graph = builder.compile(new_saver())
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume="yes"), THREAD)
    history = list(graph.get_state_history(THREAD))

    report = via(builder.compile(new_saver())).replay(THREAD)

    assert (report.status, report.differences, report.live_calls) == ("same", [], 0)
    assert len(provider.requests) == 2
    assert list(builder.compile(new_saver()).get_state_history(THREAD)) == history


@both_drivers
def test_a_changed_prompt_is_shown_by_its_line_and_never_sent(via):
    provider = Provider()
    graph = ran(chain(desk=chain(write=asking(provider.openai())).compile()))
    retrying = provider.openai().with_retry().with_fallbacks([provider.anthropic()])
    changed = chain(write=asking(retrying, "Be brief.\nName the ship.\nSay no more.")).compile()

    [difference] = via(on(graph, chain(desk=changed))).replay(THREAD).differences

    assert (difference.kind, difference.path, difference.node) == ("request", ("desk",), "write")
    assert (difference.expected[0].text.split()[4], difference.got[0].text.split()[4]) == ("ferry.", "ship.")
    changes = [line.split() for line in difference.diff.splitlines() if line[0] in "+-"]
    assert changes == [["-", "Name", "the", "ferry."], ["+", "Name", "the", "ship."]]
    assert len(provider.requests) == 1


def test_a_miss_that_the_node_swallows_is_still_reported():
    model = Provider().openai()

    def swallowing(state):
        try:
            return asking(model, "Another")(state)
        except BaseException:
            return {"value": "fine"}

    graph = ran(chain(write=asking(model)))

    assert found(on(graph, chain(write=swallowing)).replay(THREAD)) == [("request", "write")]


def test_other_settings_are_a_difference_but_another_account_is_none():
    provider = Provider()
    graph = ran(chain(write=asking(provider.openai())))

    elsewhere = provider.openai(api_key="other", organization="another")
    assert on(graph, chain(write=asking(elsewhere))).replay(THREAD).is_same
    [warmer] = on(graph, chain(write=asking(provider.openai(temperature=0.9)))).replay(THREAD).differences
    assert "other settings" in warmer.summary


def test_a_write_is_reported_once_and_not_again_as_its_reducers_fault():
    graph = ran(chain("a", "b", "c"))

    [difference] = on(graph, chain(a=mark("a"), b=mark("B"), c=mark("c"))).replay(THREAD).differences

    assert (difference.kind, difference.node, difference.name) == ("write", "b", "trail")
    assert (difference.expected, difference.got) == (["b"], ["B"])


@pytest.mark.parametrize("annotation", [Annotated[list, lambda old, new: new + old], list])
def test_a_changed_reducer_is_found_at_the_first_step_that_shows_it(annotation):
    graph = ran(chain("a", "b", "c"))
    other = chain("a", "b", "c", schema=TypedDict("Other", {"trail": annotation}))

    [difference] = on(graph, other).replay(THREAD).differences

    assert (difference.kind, difference.node, difference.expected) == ("state", "b", ["a", "b"])


def routed(router):
    builder = chain("a").add_node("left", mark("left")).add_node("right", mark("right"))
    return builder.add_conditional_edges("a", router)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("left", "right", "leads to right in place of left"),
        ("left", END, "leads to __end__ in place of left"),
        (END, "left", "leads to left in place of __end__"),
        ([Send("left", 1)], [Send("left", 2)], "sends other arguments to left"),
    ],
)
def test_another_route_is_laid_to_the_node_that_chose_it(old, new, words):
    graph = ran(routed(lambda state: old))

    [difference] = on(graph, routed(lambda state: new)).replay(THREAD).differences

    assert (difference.kind, difference.headline) == ("route", f"a {words}")


def test_after_a_new_node_the_replay_finds_its_way_back():
    graph = ran(chain("a", "b", "c"))

    report = on(graph, chain("a", new=lambda state: None, b=mark("b"), c=mark("C"))).replay(THREAD)

    assert found(report) == [("route", "a"), ("write", "c")]


def test_a_loop_that_no_longer_ends_is_stopped():
    graph = ran(routed(lambda state: END))

    assert found(on(graph, routed(lambda state: "a")).replay(THREAD)) == [("route", "a")]


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (ask("Pay 180?"), "asks another question"),
        (ask("Pay 120?", "Sure?"), "asks a new question"),
        (mark("yes"), "no longer asks a question"),
    ],
)
def test_questions_are_compared(node, words):
    graph = ran(chain(review=ask("Pay 120?")))
    graph.invoke(Command(resume="yes"), THREAD)

    [difference] = on(graph, chain(review=node)).replay(THREAD).differences

    assert (difference.kind, difference.summary) == ("question", words)


def test_a_waiting_thread_is_replayed_up_to_its_question():
    graph = ran(chain("a", review=ask("Pay?"), pay=lambda state: 1 / 0))

    assert graph.replay(THREAD).is_same
    assert found(on(graph, chain("a", "review", "pay")).replay(THREAD)) == [("question", "review")]


def test_errors_are_compared_by_their_class():
    graph = saved(chain("a", b=lambda state: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        graph.invoke({}, THREAD)

    assert graph.replay(THREAD).is_same
    [mended] = on(graph, chain("a", "b")).replay(THREAD).differences
    assert mended.headline.startswith("b no longer fails with ZeroDivisionError")
    [broken] = on(graph, chain(a=lambda state: state["x"], b=mark("b"))).replay(THREAD).differences
    assert broken.headline == "a fails with KeyError: 'x'"


def test_fallbacks_retries_and_handlers_go_as_they_did_without_waiting(monkeypatch):
    down, flaky = Provider(lambda request: 400), Provider(lambda request: "ok" if request.number else 400)
    retry = {"retry_policy": RetryPolicy(initial_interval=0.01, jitter=False, retry_on=Exception)}
    graph = ran(
        chain(
            fall=asking(down.openai().with_fallbacks([Provider().openai()])),
            again=(asking(flaky.openai()), retry),
            lost=(asking(down.openai()), retry | {"error_handler": mark("handled")}),
        )
    )
    sent, waits = len(down.requests), []
    monkeypatch.setattr(time, "sleep", waits.append)

    assert graph.replay(THREAD).differences == []
    assert (len(down.requests), len(flaky.requests), sum(waits)) == (sent, 2, 0)


def test_equal_requests_get_their_own_answers_and_streams_replay():
    model = Provider().openai()

    def write(state):
        drafts = [reply.text for reply in model.batch(["Draft"] * 5)]
        return {"value": [*drafts, "".join(chunk.text for chunk in model.stream("Title"))]}

    graph = ran(chain(write=write))

    assert all(graph.replay(THREAD).is_same for _ in range(5))


def test_a_scripted_model_replays_though_it_changes_with_each_call():
    model = ScriptedModel(replies=["One", "Two"])
    graph = ran(chain(a=asking(model), b=asking(model)))

    assert graph.replay(THREAD).is_same and len(model.prompts) == 2


def test_a_tool_never_runs_whatever_it_is_given():
    paid = []

    @tool
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "Paid"

    def paying(*amounts):
        return chain(pay=lambda state: [pay.invoke({"amount": amount}) for amount in amounts] * 0 or None)

    graph = ran(paying(120))

    assert graph.replay(THREAD).is_same
    summaries = [
        on(graph, paying(*each)).replay(THREAD).differences[0].summary for each in ([180], [120, 5], [])
    ]
    assert summaries == [
        "calls the tool pay with other arguments",
        "calls the tool pay, which has no record",
        "no longer calls the tool pay",
    ]
    assert paid == [120]


@pytest.mark.parametrize("checkpointer", [None, False, True])
def test_a_node_that_asks_before_it_acts_gets_its_recorded_writes(checkpointer):
    sent = []
    send = (lambda state: sent.append(1) or {"trail": [f"receipt {len(sent)}"]}), {"rerun": "ask"}
    graph = ran(chain(desk=chain(send=send, review=ask("Done?")).compile(checkpointer)))
    graph.invoke(Command(resume="yes"), THREAD)
    sent.clear()

    assert graph.replay(THREAD).differences == []
    assert sent == []


def test_a_node_that_acts_and_has_no_recorded_run_stops_the_replay():
    sent = []
    graph = ran(chain("a"))

    report = on(graph, chain("a", send=(sent.append, {"rerun": "ask"}))).replay(THREAD)

    assert (found(report), sent) == ([("route", "a"), ("request", "send")], [])


def test_a_correction_that_took_a_write_back_is_no_difference():
    def remember(state, store):
        store.put(("prices",), str(state["value"]), {})

    graph = ran(chain(price=lambda state: {"value": 120}, remember=remember), store=InMemoryStore())
    graph.correct_step(THREAD, "price", {"value": 180}, by="ana")
    graph.invoke(None, THREAD)
    graph.invoke(Command(resume="rerun"), THREAD)

    assert found(graph.replay(THREAD)) == []


@both_drivers
def test_the_store_gives_what_it_gave_and_takes_nothing(via):
    def remembering(text):
        def remember(state, store):
            seen = [store.get(("users",), "bo").value, len(store.search(("users",))), store.list_namespaces()]
            store.put(("users",), "bo", {"likes": text})
            return {"value": seen}

        return chain(remember=remember)

    store = InMemoryStore()
    store.put(("users",), "bo", {"likes": "tea"})
    graph = ran(remembering("coffee"), store=store)
    store.put(("users", "new"), "kim", {})
    before = store.search(("users",))

    assert via(graph).replay(THREAD).is_same
    assert via(on(graph, remembering("coffee"))).replay(THREAD).is_same
    [other] = via(on(graph, remembering("milk"), store=store)).replay(THREAD).differences
    assert (other.kind, other.got["value"]) == ("write", {"likes": "milk"})
    assert store.search(("users",)) == before


def test_a_store_a_cache_and_a_saver_that_a_node_holds_are_left_alone():
    store, cache, other = InMemoryStore(), InMemoryCache(), saved(chain("x"))
    model = Provider().openai()

    def note(state):
        store.put(("notes",), "n", {})
        other.invoke({}, {"configurable": {"thread_id": "side"}})

    cached = asking(model), {"cache_policy": CachePolicy(key_func=lambda state: "one")}
    graph = ran(chain(note=note, write=cached), cache=cache)
    graph.invoke({}, THREAD)
    store.delete(("notes",), "n")
    other.checkpointer.delete_thread("side")
    graph.clear_cache()

    assert graph.replay(THREAD).differences == []
    assert (store.search(()), other.checkpointer.list_threads()) == ([], [])
    graph.invoke({}, THREAD)
    assert [call.origin for call in graph.get_calls(THREAD)] == ["ran", "ran"]


def test_ignore_masks_clocks_and_ids_on_both_sides():
    model = Provider().openai()

    def stamp(state):
        return {"value": {"at": time.time(), "id": str(uuid.uuid4())}}

    def write(state):
        return {"trail": [model.invoke(f"Request {uuid.uuid4()} about {state['value']}").text]}

    graph = ran(chain(stamp=stamp, write=write))

    assert found(graph.replay(THREAD)) == [("write", "stamp"), ("request", "write")]
    assert graph.replay(THREAD, ignore=[r"[\da-f-]{36}", re.compile(r"\d{10}\.\d+")]).is_same


def test_fresh_message_ids_are_no_difference_but_replacing_a_message_is():
    def chat(say):
        def forget(state):
            return {"messages": [RemoveMessage(id=state["messages"][1].id)]}

        return chain(
            hear=lambda state: {"messages": [HumanMessage("Hi")]},
            say=say,
            forget=forget,
            schema=MessagesState,
        )

    graph = ran(chat(lambda state: {"messages": [AIMessage("Hello")]}), {"messages": ["Start"]})
    replacing = chat(lambda state: {"messages": [AIMessage("Hello", id=state["messages"][0].id)]})

    assert graph.replay(THREAD).is_same
    assert found(on(graph, replacing).replay(THREAD))[0] == ("write", "say")


def test_each_run_has_its_stored_config_and_the_caller_gives_the_context():
    @dataclass
    class Context:
        shop: str

    class State(TypedDict):
        trail: Annotated[list, operator.add]

    def greet(state, config, runtime):
        return {"trail": [f"{config['configurable']['user']} at {runtime.context.shop}"]}

    graph = saved(StateGraph(State, context_schema=Context).add_node(greet).add_edge(START, "greet"))
    for user in ("bo", "kim"):
        graph.invoke({}, {"configurable": {"thread_id": "t", "user": user}}, context={"shop": "Oslo"})

    assert graph.replay(THREAD, context={"shop": "Oslo"}).is_same
    assert "this replay was given none" in graph.replay(THREAD).differences[0].summary


def test_a_task_gets_its_record_unless_it_holds_calls_or_its_code_changed():
    provider, fetched = Provider(), []

    def program(prompt, double, saver):
        @task
        def fetch(name):
            fetched.append(name)
            return 21

        @task
        def write(number):
            return provider.openai().invoke(f"{prompt} {number}").text

        doubled, approve = task(double, name="double"), task(lambda text: interrupt(text), name="approve")

        @entrypoint(checkpointer=saver)
        def main(name):
            return [write(doubled(fetch(name).result()).result()).result(), approve("Good?").result()]

        return main

    saver, twice = InMemorySaver(), lambda n: n * 2
    program("Say", twice, saver).invoke("ferry", THREAD)
    program("Say", twice, saver).invoke(Command(resume="yes"), THREAD)

    assert program("Say", twice, saver).replay(THREAD).is_same
    assert "other messages" in program("Sing", twice, saver).replay(THREAD).differences[0].summary
    assert program("Say", lambda n: n * 3, saver).replay(THREAD).differences[0].got == {"number": 63}
    assert (fetched, len(provider.requests)) == (["ferry"], 1)


def test_a_thread_that_an_update_began_and_a_past_branch_replay():
    graph = saved(chain("a", "b"))
    graph.update_state(THREAD, {"trail": ["seed"]}, as_node="a")
    graph.invoke(None, THREAD)
    first = graph.get_state(THREAD).config
    graph.invoke({}, THREAD)
    changed = on(graph, chain(a=mark("A"), b=mark("b")))

    assert (graph.replay(THREAD).is_same, graph.replay(THREAD).corrections) == (True, [])
    assert (changed.replay(first).is_same, changed.replay(THREAD).is_same) == (True, False)


def test_an_edit_that_reached_a_waiting_subgraph_is_made_where_it_was():
    def read(state):
        return {"trail": [f"read {state['value']}"]}

    inner = chain(first=read, review=ask("Go?"), second=read).compile()
    graph = ran(chain(desk=inner), {"value": "old"})
    graph.edit_state(THREAD, {"value": "new"}, by="ana")

    assert graph.invoke(Command(resume="yes"), THREAD)["trail"] == ["read old", "yes", "read new"]
    assert graph.replay(THREAD).differences == []


def test_what_cannot_be_replayed_says_why():
    graph = ran(chain("a", "b"))
    with pytest.raises(ReplayError, match="ran the node 'b', which this graph does not have"):
        on(graph, chain("a")).replay(THREAD)
    with pytest.raises(ReplayError, match="record_calls=False"):
        on(graph, chain("a", "b"), record_calls=False).replay(THREAD)
    with pytest.raises(ThreadNotFoundError):
        graph.replay({"configurable": {"thread_id": "other"}})
    with pytest.raises(ValueError, match="'recorded' or 'live'"):
        graph.replay(THREAD, models="real")
    with pytest.raises(TypeError, match="'model'"):
        graph.replay(THREAD, model="live")
    graph.checkpointer.prune(["t"])
    with pytest.raises(ReplayError, match="pruned"):
        graph.replay(THREAD)
    graph.checkpointer.delete_thread("t")
    graph.invoke({}, THREAD, durability="exit")
    with pytest.raises(ReplayError, match='durability="exit"'):
        graph.replay(THREAD)
