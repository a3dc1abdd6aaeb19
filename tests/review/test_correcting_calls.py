"""Correcting one call, and what a recompute makes of the others."""

import asyncio
import operator
import re
import threading
import time
from collections import OrderedDict, defaultdict, deque
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from pydantic import BaseModel

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import EditDeniedError, InvalidEditError
from redraft.func import entrypoint, task
from redraft.graph import START, MessagesState, StateGraph
from redraft.prebuilt import ToolNode
from redraft.review import Editable
from redraft.review.thread import ThreadView
from redraft.types import interrupt
from tests.review.shops import Shop, finish, logging_tool
from tests.review.threads import (
    CALLS,
    THREAD,
    State,
    asked,
    build,
    correct,
    go_on,
    researcher,
    started,
    stored,
)
from tests.support.building import PATIENCE, Awaited
from tests.support.models import call, calling
from tests.support.providers import TOKENS, Provider


class Chat(State, MessagesState):
    pass


def mapping(provider, **options):
    model = provider.openai()
    load = ("load", lambda state: {"items": ["one", "two", "three"]})
    shorten = ("shorten", lambda state: {"log": [reply.content for reply in model.batch(state["items"])]})
    join = ("join", lambda state: {"final": model.invoke(" + ".join(state["log"])).content})
    graph = started(build(load, shorten, join), **options)
    provider.requests.clear()
    return graph


def test_a_step_that_runs_again_sends_only_the_requests_that_changed(saver):
    graph = mapping(provider := Provider(), checkpointer=saver)
    result = correct(graph, "load", {"items": ["three", "new", "one"]})
    assert provider.prompts == ["new", " + ".join(result["log"])]
    assert [c.origin for c in graph.get_calls(THREAD) if c.node == "shorten"].count("reused") == 2
    assert ThreadView(graph, "t").outcome.tokens_saved == 2 * TOKENS


def test_a_corrected_call_is_audited_and_outlives_later_corrections():
    graph = mapping(provider := Provider())
    wrong = graph.find_origin(THREAD, "to two")
    preview = graph.preview_correction(THREAD, wrong.id[:8], "mine")
    assert (preview.call, [(f.step.node, f.verdict) for f in preview]) == (
        wrong,
        [("shorten", "rerun"), ("join", "maybe")],
    )
    graph.correct_call(THREAD, wrong, "mine", by="ana", reason="Wrong")
    assert (go_on(graph)["log"][1], len(provider.requests)) == ("mine", 1)
    [entry] = graph.get_audit(THREAD)
    assert (entry.kind, entry.by, entry.call, entry.step) == ("correction", "ana", wrong.id, wrong.step)
    assert [message.content for message in entry.changes["result"]] == [wrong.result.content, "mine"]

    assert correct(graph, "load", {"items": ["two", "four"]})["log"][0] == "mine"
    assert graph.find_origin(THREAD, "mine").origin == "corrected"
    correct(graph, "load", {"items": []})
    assert [each.result.content for each in ThreadView(graph, "t").outcome.dropped] == ["mine"]


@pytest.mark.parametrize("clock", [str, time.time])
def test_a_correction_stays_with_its_call_when_racing_calls_change_places(clock):
    model, order = (provider := Provider()).openai(), ["ann", "bob", "cy"]

    async def each(state):
        replies, turns = {}, {name: asyncio.Event() for name in order}

        async def write(name):
            await turns[name].wait()
            replies[name] = (await model.ainvoke(f"{name} {clock()}")).text
            turns[order[(order.index(name) + 1) % 3]].set()

        turns[order[0]].set()
        await asyncio.gather(*map(write, sorted(order)))
        return {"items": [replies[name] for name in sorted(order)]}

    graph = Awaited(build(("each", each)).compile(InMemorySaver()))
    ann, _, _ = graph.invoke({}, THREAD)["items"]
    graph.correct_call(THREAD, graph.find_origin(THREAD, "to bob"), "mine", by="ana")
    order[:] = ["bob", "cy", "ann"]

    replies = go_on(graph)["items"]
    assert replies[1] == "mine" and "to ann" in replies[0] and "to cy" in replies[2]
    assert clock is time.time or (replies[0], len(provider.requests)) == (ann, 3)


def test_a_corrected_call_that_moves_in_a_loop_is_no_conflict():
    model = (provider := Provider()).openai()
    load = ("load", lambda state: {"items": ["one", "two"]})
    graph = started(
        build(load, ("each", lambda state: {"log": [model.invoke(i).text for i in state["items"]]}))
    )
    graph.correct_call(THREAD, graph.find_origin(THREAD, "to one"), "mine", by="ana")
    go_on(graph)

    assert correct(graph, "load", {"items": ["two", "one"]})["log"] == ["Reply 1 to two", "mine"]
    assert len(provider.requests) == 2


@pytest.mark.parametrize("items", [["two", "new"], ["one", "new", "two"]])
def test_a_corrected_call_that_moves_in_a_batch_is_no_conflict_though_another_comes_first(items, saver):
    model, has_come = (provider := Provider()).openai(), threading.Event()
    all_begun = threading.Barrier(len(items))

    def shorten(item):
        if not has_come.is_set():
            all_begun.wait(PATIENCE)
        if item != "new":
            has_come.wait(PATIENCE)
        try:
            return model.invoke(item).content
        finally:
            has_come.set()

    load = ("load", lambda state: {"items": ["one", "two"]})
    each = ("each", lambda state: {"log": RunnableLambda(shorten).batch(state["items"])})
    has_come.set()
    graph = started(build(load, each), checkpointer=saver)
    graph.correct_call(THREAD, graph.find_origin(THREAD, "to two"), "mine", by="ana")
    go_on(graph)
    has_come.clear()

    result = correct(graph, "load", {"items": items})
    assert (asked(result), provider.prompts[2:]) == ([], ["new"])
    assert [reply == "mine" for reply in result["log"]] == [item == "two" for item in items]


@pytest.mark.parametrize(("answer", "prompts"), [("keep", []), ("discard", ["other"])])
def test_a_corrected_call_whose_request_changes_is_a_conflict(answer, prompts):
    graph = mapping(provider := Provider())
    graph.correct_call(THREAD, graph.find_origin(THREAD, "to two"), "mine", by="ana")
    go_on(graph)
    provider.requests.clear()
    graph.correct_step(THREAD, "load", {"items": ["one", "other", "three"]}, by="ana")
    result, [question] = finish(graph, answer)
    assert (question["kind"], question["edited"].content) == ("conflict", "mine")
    assert (result["log"][1] == "mine", provider.prompts[: len(prompts)]) == (answer == "keep", prompts)


def test_a_clock_in_a_prompt_costs_nothing_before_the_corrected_call_and_hides_nothing_after_it():
    model = (provider := Provider()).openai()

    def write(state):
        plan = model.invoke(f"Plan at {time.time()}").content
        draft = model.invoke(f"Draft at {time.time()}").content
        return {"log": [plan, draft, model.invoke(f"Check {draft}").content]}

    graph = started(build(write))
    plan, draft, _ = graph.get_calls(THREAD)
    graph.correct_call(THREAD, draft, "mine", by="ana")
    assert go_on(graph)["log"] == [plan.result.content, "mine", "Reply 3 to Check mine"]
    assert len(provider.requests) == 4


@pytest.mark.parametrize("is_answered", [False, True])
def test_no_approval_carries_over_to_a_corrected_draft(is_answered):
    model = Provider().openai()

    def reply(state):
        draft = model.invoke("Write").content
        return {"final": draft} if interrupt("Send it?") else None

    graph = started(build(reply))
    if is_answered:
        go_on(graph, True)
    graph.correct_call(THREAD, graph.get_calls(THREAD)[0], "mine", by="ana")
    result, questions = finish(graph, True)
    assert (result["final"], questions) == ("mine", ["Send it?"])


def test_a_message_replaces_a_models_whole_answer():
    shop = Shop(read_only=["price"])
    second = [each for each in shop.graph.get_calls(THREAD) if each.kind == "model"][1]
    answer = {"content": "", "tool_calls": [{"name": "refund", "args": {"q": "60"}, "id": "mine"}]}
    shop.graph.correct_call(THREAD, second, answer, by="ana", allow=["refund", "mail"])
    assert (finish(shop.graph)[0]["messages"][3].id, shop.log[0]) == (second.result.id, ("refund", "60"))


class Verdict(BaseModel):
    stars: int


def test_a_structured_answer_is_corrected_by_its_text():
    model = Provider(lambda request: '{"stars": 1}').openai().with_structured_output(Verdict)
    graph = started(build(("rate", lambda state: {"amount": model.invoke("Rate").stars})))
    [rating] = graph.get_calls(THREAD)
    with pytest.raises(InvalidEditError, match="structured answer"):
        graph.correct_call(THREAD, rating, "five", by="ana")
    graph.correct_call(THREAD, rating, '{"stars": 5}', by="ana")
    assert go_on(graph)["amount"] == 5


def test_the_tasks_of_an_entrypoint_are_corrected_one_by_one():
    @task
    def fetch(city):
        CALLS.append(city)
        return f"{city} 120"

    @entrypoint(InMemorySaver())
    def survey(cities):
        return [future.result() for future in [fetch(city) for city in cities]]

    survey.invoke(["a", "b", "c"], THREAD)
    CALLS.clear()
    wrong = survey.find_origin(THREAD, "b 120")
    assert (wrong.kind, wrong.request) == ("task", {"city": "b"})
    survey.correct_call(THREAD, wrong, "b 180", by="ana")
    assert (survey.invoke(None, THREAD), CALLS) == (["a 120", "b 180", "c 120"], [])


def test_the_origin_is_the_innermost_call_and_else_a_step():
    model = Provider(lambda request: "It seats 120").openai()
    search = logging_tool("search", [], lambda q: f"Found: {model.invoke(q).content}")
    graph = started(build(researcher, ("look", lambda state: {"note": search.invoke("ferry")})))
    inner = graph.find_origin(THREAD, "seats 120")
    assert (inner.kind, inner.parent) == ("model", graph.find_origin(THREAD, "Found").id)
    assert (graph.find_origin(THREAD, "7 m").node, graph.find_origin(THREAD, "chatcmpl")) == (
        "researcher",
        None,
    )


@pytest.mark.parametrize(
    ("editable", "roles", "problem"),
    [
        (["final"], (), "'log' .* is not editable"),
        ({"log": Editable(roles=["chief"])}, ["clerk"], "only with one of these roles"),
        ({"log": Editable(check=lambda old, new: None)}, (), "Correct 'log' in the step itself"),
    ],
)
def test_the_field_policy_holds_for_a_call(editable, roles, problem):
    graph = mapping(Provider(), editable=editable)
    before = stored(graph)
    with pytest.raises(EditDeniedError, match=problem):
        graph.correct_call(THREAD, graph.get_calls(THREAD)[0], "mine", by="ana", roles=roles)
    assert stored(graph) == before


@pytest.mark.parametrize(
    ("id", "result", "options", "problem"),
    [
        ("0" * 16, "mine", {}, "not the id of a call"),
        ("", "mine", {}, "not the id of a call"),
        (None, 7, {}, "must be text, or an AIMessage"),
        (None, {"contnet": "mine"}, {}, "has no 'contnet'"),
        (None, "mine", {"goto": "join"}, "has no route"),
        (None, "mine", {"allow": [7]}, "names of tools"),
    ],
)
def test_a_correction_that_does_not_fit_is_refused(id, result, options, problem):
    graph = mapping(Provider())
    with pytest.raises(InvalidEditError, match=problem):
        graph.correct_call(
            THREAD, graph.get_calls(THREAD)[0] if id is None else id, result, by="ana", **options
        )
    assert graph.get_audit(THREAD) == []


def delegating(**options):
    """The tool builds its graph, so no search of the code can find that."""

    @tool
    def delegate(city: str) -> str:
        """Ask a worker."""
        measure = ("measure", lambda state: {"messages": [AIMessage(f"{city} 120")], "amount": 1})
        worker = build(measure, ("sum", lambda s: {"final": s["messages"][-1].content}), schema=Chat)
        return worker.compile(**options).invoke({})["final"]

    graph = build(("tools", ToolNode([delegate])), schema=MessagesState)
    return started(graph, {"messages": [calling(call("delegate", "1", city="b"))]})


def test_a_step_of_a_graph_that_a_tool_builds_is_corrected():
    graph = delegating()
    view = ThreadView(graph, "t")
    assert view.fields_at(view.find_step("measure")).editable(()) == ["messages", "amount"]
    values = {"messages": [{"role": "assistant", "content": "b 180"}]}
    assert [f.verdict for f in graph.preview_correction(THREAD, "measure", values)] == ["maybe", "rerun"]
    assert correct(graph, "measure", values)["messages"][-1].content == "b 180"


def test_the_policy_of_such_a_graph_is_applied_when_it_runs():
    graph = delegating(editable=["amount"])
    with pytest.raises(EditDeniedError, match="'messages'"):
        correct(graph, "measure", {"messages": [AIMessage("b 180")]})


class Job(TypedDict, total=False):
    city: str
    talk: Annotated[list, operator.add]
    kept: list
    digest: str


@pytest.mark.parametrize(("field", "again"), [("talk", []), ("kept", ["a", "b", "c"])])
def test_a_call_of_a_graph_that_changed_only_its_own_objects_is_reused_whole(field, again):
    def search(state):
        CALLS.append(state["city"])
        return {"talk": [f"{state['city']} {120 + len(state[field]) * 0}"]}

    def digest(state):
        state[field].append("Shorten this")
        return {"digest": state["talk"][1]}

    worker = StateGraph(Job).add_sequence([search, digest]).add_edge(START, "search").compile()

    def spread(state):
        given = [{"city": city, "talk": [HumanMessage("Go")], "kept": []} for city in "abc"]
        digests = [worker.invoke(each)["digest"] for each in given]
        return {"log": digests, "amount": sum(len(each["kept"]) for each in given)}

    graph = started(build(("spread", spread)))
    amount = graph.get_state(THREAD).values["amount"]
    step = next(step for step in graph.get_steps(THREAD) if step.writes.get("talk") == ["b 120"])
    verdicts = [f.verdict for f in graph.preview_correction(THREAD, step, {"talk": ["b 180"]}) if f.step.path]
    result = correct(graph, step, {"talk": ["b 180"]})
    assert (result["log"], result["amount"], CALLS) == (["a 120", "b 180", "c 120"], amount, again)
    assert verdicts.count("reuse") == (0 if again else 4)
    assert len(graph.get_steps(THREAD)) == 7


PROMPT = "old"


class Writer:
    def __init__(self, style):
        self.style = style

    def __call__(self, state):
        return {"final": self.style}


def with_model(temperature):
    model = (
        Provider().openai().model_copy(update={"model_name": "m", "temperature": temperature}).bind(seed=1)
    )
    return lambda state: {"final": str(model.bound.temperature)}


@pytest.mark.parametrize("what", ["global", "dict", "attribute", "model"])
@pytest.mark.parametrize("is_changed", [False, True])
def test_a_changed_prompt_attribute_or_model_setting_means_run(what, is_changed, monkeypatch):
    def graph_with(setting):
        monkeypatch.setitem(globals(), "PROMPT", str(setting))
        node = {"global": lambda state: {"final": PROMPT}, "attribute": Writer(str(setting))}
        prompts = {"write": str(setting)}
        node["dict"] = lambda state: {"final": prompts["write"]}
        return build(researcher, ("write", node.get(what) or with_model(setting))).compile(saver)

    saver = InMemorySaver()
    graph_with(0.0).invoke({}, THREAD)
    graph = graph_with(float(is_changed))
    [forecast] = graph.preview_correction(THREAD, "researcher", {"research": "9 m"})
    assert forecast.verdict == ("rerun" if is_changed else "reuse")
    assert correct(graph)["final"] == str(float(is_changed))


def rule(setting):
    return (lambda: 1) if setting else (lambda: 0)


class Limit(BaseModel):
    euros: int


COLLECTIONS = {
    "list": lambda setting: ["Be brief", f"Refund up to {setting}"],
    "set": lambda setting: {"tea", setting},
    "nested": lambda setting: {"examples": [({"role": "user", "content": [setting]},)]},
    "long": lambda setting: dict.fromkeys(range(5000), setting),
    "other kinds": lambda setting: OrderedDict(a=defaultdict(list, b=deque([setting]))),
    "models": lambda setting: [Limit(euros=setting)],
    "class": lambda setting: [type("Settings", (), {"RULES": [setting]})],
    "data of functions": lambda setting: {"check": lambda: len(texts)} if (texts := [setting]) else {},
    "messages": lambda setting: [AIMessage(str(setting))],
    "functions": lambda setting: {"check": rule(setting)},
    "tools": lambda setting: [tool("check", description="Check")(rule(setting))],
}


@pytest.mark.parametrize("is_changed", [False, True])
@pytest.mark.parametrize("kind", COLLECTIONS)
def test_a_changed_collection_means_run_but_not_one_that_the_node_fills(kind, is_changed):
    def graph_with(setting, earlier):
        log, seen = [earlier], {earlier: 1}
        totals = {"rules": COLLECTIONS[kind](setting), "runs": [earlier], "count": earlier}

        def write(state):
            log.append(len(totals["rules"]))
            seen[len(log)] = 1
            totals["runs"].append(1)
            totals["count"] += 1
            return {"final": "Written"}

        return build(researcher, ("write", write)).compile(saver), log

    saver = InMemorySaver()
    graph_with(0, earlier=1)[0].invoke({}, THREAD)
    graph, log = graph_with(int(is_changed), earlier=2)
    correct(graph)
    assert len(log) == 1 + is_changed


def test_a_collection_that_holds_itself_or_another_key_is_no_change():
    def graph_with(key):
        options = {"api_key": key, "secrets": [key], "accounts": [{"password": key}]}
        options["all"] = [options, options]
        return build(researcher, ("write", lambda state: {"final": str(len(options))})).compile(saver)

    saver = InMemorySaver()
    graph_with("old").invoke({}, THREAD)
    [forecast] = graph_with("new").preview_correction(THREAD, "researcher", {"research": "9 m"})
    assert forecast.verdict == "reuse"


def test_a_message_that_is_written_again_keeps_its_id_beside_one_that_changes():
    def write(state):
        return {"messages": [AIMessage("Hello"), AIMessage(state["research"])]}

    graph = started(build(researcher, write, schema=Chat))
    hello = graph.get_state(THREAD).values["messages"][0]
    graph.update_state(THREAD, {"messages": [RemoveMessage(id=hello.id)]}, by="ana")
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    assert [message.content for message in finish(graph, "keep")[0]["messages"]] == ["9 m"]


def test_keeping_a_replaced_message_leaves_it_in_the_place_of_the_new_one():
    graph = started(
        build(researcher, ("draft", lambda s: {"messages": [AIMessage(s["research"])]}), schema=Chat)
    )
    [draft] = graph.get_state(THREAD).values["messages"]
    graph.update_state(THREAD, {"messages": [AIMessage("mine", id=draft.id)]}, by="ana")
    assert [message.content for message in asked(correct(graph))[0]["edited"]] == ["mine"]
    assert [message.content for message in go_on(graph, "keep")["messages"]] == ["mine"]


def user(name, **more):
    return {"configurable": {"thread_id": "t", "user": name, **more}, "metadata": {"ticket": name}}


def test_each_earlier_run_gets_the_config_that_it_had():
    def greet(state, config):
        return {"log": [(state["note"], config["configurable"]["user"], config["metadata"]["ticket"])]}

    graph = build(("first", lambda state: {"note": "old"}), ("greet", greet)).compile(InMemorySaver())
    for name in ("ana", "bo", "cy"):
        graph.invoke({}, user(name))
    graph.correct_step(THREAD, graph.get_steps(THREAD)[0], {"note": "new"}, by="ana", later_runs="replay")
    assert graph.invoke(None, user("di"))["log"] == [
        ("new", "ana", "ana"),
        ("old", "bo", "bo"),
        ("old", "di", "di"),
    ]
    assert [step.origin for step in graph.get_steps(THREAD)][2:4] == ["reused", "reused"]


def test_a_context_that_was_not_stored_is_asked_for_run_by_run():
    def greet(state, runtime):
        return {"log": [f"{state['note']} for {runtime.context['user']}"]}

    graph = build(("first", lambda state: {"note": state.get("note", "old")}), ("greet", greet)).compile(
        InMemorySaver()
    )
    for name in ("ana", "bo"):
        graph.invoke({}, THREAD, context={"user": name})
    graph.correct_step(THREAD, graph.get_steps(THREAD)[0], {"note": "new"}, by="ana", later_runs="replay")
    for name, run in (("bo", 0), ("ana", 1)):
        with pytest.raises(InvalidEditError, match=re.escape(f"Run {run} of thread 't'")):
            graph.invoke(None, THREAD, context={"user": name})
    assert graph.invoke(None, THREAD, context={"user": "bo"})["log"] == ["new for ana", "new for bo"]


def test_a_forecast_gives_plain_reasons_and_names_what_may_act():
    shop = Shop()
    preview = shop.graph.preview_correction(
        THREAD, shop.graph.find_origin(THREAD, "costs 120"), "It costs 180"
    )
    assert (preview.tools, preview.changes) == (
        ["refund", "mail"],
        {"result": ("It costs 120", "It costs 180")},
    )
    assert "reads the conversation" in preview[1].why and not any("line" in each.why for each in preview)
    graph = started(build(researcher, ("post", lambda state: {"note": repr(state)})))
    preview = graph.preview_correction(THREAD, "researcher", {"research": "9 m"})
    assert (preview.nodes, preview[0].why) == (["post"], "reads research") and "line" in preview[0].detail


def test_a_fork_from_an_edited_checkpoint_calls_its_task_functions_afresh():
    @task
    def work():
        CALLS.append("work")

    graph = started(build(("act", lambda state: {"note": work().result() or interrupt("Go on?")})))
    first = graph.edit_state(THREAD, {"topic": "one"}, by="ana")
    graph.edit_state(THREAD, {"topic": "two"}, by="ana")
    graph.invoke(None, first)
    assert CALLS == ["work"]
