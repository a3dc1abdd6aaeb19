import operator
import pkgutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from pydantic import BaseModel, model_validator

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import InvalidEditError
from redraft.func import entrypoint
from redraft.prebuilt import InjectedState, create_react_agent
from redraft.prebuilt.chat_agent_executor import AgentStatePydantic
from redraft.types import Command, Send, interrupt
from tests.review.threads import (
    CALLS,
    THREAD,
    artist,
    asked,
    build,
    correct,
    counted,
    editor,
    go_on,
    newsroom,
    researcher,
    started,
    stored,
    writer,
)
from tests.support.models import ScriptedModel, call, calling

RIGHT = {"research": "9 m"}


def origins(graph):
    return [("|".join((*step.path, step.node)), step.origin) for step in graph.get_steps(THREAD)]


def verdicts(graph, step="researcher", values=RIGHT, **options):
    return {
        f.step.node: (f.verdict, f.why) for f in graph.preview_correction(THREAD, step, values, **options)
    }


def test_only_what_depended_on_the_step_runs_again():
    graph = started(newsroom())
    old = graph.get_state(THREAD)
    assert correct(graph) == {
        "topic": "tides",
        "research": "9 m",
        "draft": "Tides reach 9 m",
        "final": "Tides reach 9 m.",
        "picture": "A picture of tides",
        "log": ["drew", "researched"],
    }
    assert CALLS == ["writer", "editor"]
    assert origins(graph) == [
        ("artist", "reused"),
        ("researcher", "corrected"),
        ("writer", "ran"),
        ("editor", "ran"),
    ]
    assert graph.get_steps(THREAD)[1].writes == {"research": "9 m", "log": ["researched"]}
    assert graph.get_state(old.config).values == old.values
    assert graph.get_steps(old.config)[1].writes["research"] == "7 m"


async def test_each_method_has_an_async_twin():
    async def polisher(state):
        return {"note": state["final"].upper()}

    graph = build(researcher, writer, editor, ("polisher", polisher), beside=[artist]).compile(
        InMemorySaver()
    )
    await graph.ainvoke({"topic": "tides"}, THREAD)
    await graph.aedit_state(THREAD, {"amount": 1}, by="ana")
    step = (await graph.aget_steps(THREAD))[1]
    preview = await graph.apreview_correction(THREAD, step.id, RIGHT)
    assert [forecast.verdict for forecast in preview] == ["reuse", "rerun", "maybe", "maybe"]
    CALLS.clear()
    result = await graph.ainvoke(None, await graph.acorrect_step(THREAD, step.id, RIGHT, by="ana"))
    assert (result["note"], result["amount"], CALLS) == ("TIDES REACH 9 M.", 1, ["writer", "editor"])
    assert [entry.kind for entry in await graph.aget_audit(THREAD)] == ["edit", "correction"]


def test_reducers_fold_again_in_the_original_order():
    graph = started(build(researcher, ("later", lambda state: {"log": ["later"]}), beside=[artist]))
    assert correct(graph, values={"log": ["one", "two"]})["log"] == ["drew", "one", "two", "later"]


def test_streams_mark_the_steps_that_did_not_run():
    graph = started(newsroom())
    graph.correct_step(THREAD, "researcher", RIGHT, by="ana")
    chunks = list(graph.stream(None, THREAD, stream_mode=["updates", "tasks"]))
    assert {next(iter(c)): c.get("__metadata__") for mode, c in chunks if mode == "updates"} == {
        "artist": {"reused": True},
        "researcher": {"corrected": True},
        "writer": None,
        "editor": None,
    }
    results = {c["name"]: c.get("origin") for mode, c in chunks if mode == "tasks" and "result" in c}
    assert results == {"artist": "reused", "researcher": "corrected", "writer": None, "editor": None}


def test_a_failed_thread_can_be_corrected():
    def measure(state):
        return {"amount": 18 // (int(state["research"][0]) - 7)}

    graph = build(researcher, measure).compile(InMemorySaver())
    with pytest.raises(ZeroDivisionError):
        graph.invoke({"topic": "tides"}, THREAD)
    assert correct(graph)["amount"] == 9


def test_a_step_that_finished_beside_a_paused_one_can_be_corrected():
    graph = started(build(researcher, writer, beside=[("ask", lambda state: {"note": interrupt("Well?")})]))
    assert asked(correct(graph)) == ["Well?"]
    assert go_on(graph, "yes")["draft"] == "Tides reach 9 m"


@pytest.mark.parametrize("is_called", [False, True])
@pytest.mark.parametrize("checkpointer", [None, True])
def test_a_step_inside_a_subgraph_can_be_corrected(is_called, checkpointer):
    child = build(artist, researcher, writer).compile(checkpointer)

    def desk(state):
        return {"draft": child.invoke({"topic": state["topic"]})["draft"]}

    graph = started(build(("desk", desk if is_called else child), editor))
    assert correct(graph)["final"] == "Tides reach 9 m."
    assert CALLS == ["writer", "editor"]
    assert origins(graph)[:3] == [
        ("desk|artist", "reused"),
        ("desk|researcher", "corrected"),
        ("desk|writer", "ran"),
    ]


def test_an_entrypoint_is_one_step():
    @entrypoint(checkpointer=InMemorySaver())
    def double(number):
        return 2 * number

    double.invoke(1, THREAD)
    assert correct(double, "double", {"__end__": 5}) == 5


def test_a_route_that_the_step_chose_stays_unless_it_is_replaced():
    def chooser(state):
        return Command(update={"research": "7 m"}, goto=Send("writer", {"research": "7 m"}))

    graph = started(build(chooser).add_node(writer))
    (warning,) = graph.preview_correction(THREAD, "chooser", RIGHT).warnings
    assert "Command(goto=...)" in warning
    assert correct(graph, "chooser")["draft"] == "Tides reach 7 m"
    assert not graph.preview_correction(THREAD, "chooser", {}, goto="writer").warnings
    assert correct(graph, "chooser", {}, goto="writer")["draft"] == "Tides reach 9 m"


@pytest.mark.parametrize(
    ("step", "values", "options", "message"),
    [
        ("reseacher", RIGHT, {}, "Did you mean 'researcher'"),
        ("writer", RIGHT, {}, "ambiguous: it names 2 steps"),
        (3, RIGHT, {}, "by its id or its node"),
        ("researcher", {}, {}, "at least one field"),
        ("researcher", {"research": 9}, {}, "cannot be written to 'research'"),
        ("researcher", RIGHT, {"goto": "writter"}, "Did you mean 'writer'"),
        ("researcher", RIGHT, {"later_runs": "keep"}, "'replay' or 'drop'"),
    ],
)
def test_a_refused_correction_loses_nothing(step, values, options, message):
    graph = started(build(researcher, writer).add_edge("__start__", "writer"))
    before = stored(graph)
    with pytest.raises(InvalidEditError, match=message):
        graph.correct_step(THREAD, step, values, by="ana", **options)
    assert stored(graph) == before


@pytest.mark.parametrize("ran_before", [False, True])
def test_steps_that_were_not_stored_cannot_be_corrected(ran_before):
    graph = newsroom().compile(InMemorySaver())
    if ran_before:
        graph.invoke({"topic": "waves"}, THREAD)
    graph.invoke({"topic": "tides"}, THREAD, durability="exit")
    with pytest.raises(InvalidEditError, match="durability='exit'"):
        correct(graph)


def test_the_preview_calls_no_node_and_stores_nothing():
    def publish(state):
        return {"note": state["research"]}

    graph = started(build(researcher, writer, editor, artist, publish, publish={"rerun": "ask"}))
    before = stored(graph)
    assert verdicts(graph) == {
        "writer": ("rerun", "reads research"),
        "editor": ("maybe", "reads draft"),
        "artist": ("reuse", "reads nothing that changes"),
        "publish": ("ask", "reads research, and has side effects"),
    }
    assert {verdict for verdict, _ in verdicts(graph, values={"research": "7 m"}).values()} == {"reuse"}
    assert (CALLS, stored(graph)) == ([], before)


def test_the_preview_looks_into_subgraphs():
    graph = started(build(researcher, ("desk", build(artist, writer).compile()), editor))
    found = {node: verdict for node, (verdict, _) in verdicts(graph).items()}
    assert found == {"artist": "reuse", "writer": "rerun", "desk": "rerun", "editor": "maybe"}


def test_a_reused_step_keeps_the_time_and_tokens_that_it_took():
    usage = {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
    model = ScriptedModel(replies=[AIMessage("Waves", usage_metadata=usage)])

    def caption(state):
        time.sleep(0.01)
        return {"picture": model.invoke(state["topic"]).content}

    graph = started(build(researcher, ("desk", build(caption).compile())))
    ran = graph.get_steps(THREAD)[1:]
    assert [(step.tokens, step.seconds >= 0.01) for step in ran] == [(7, True), (7, True)]
    correct(graph)
    reused = graph.get_steps(THREAD)[1]
    assert (reused.origin, reused.tokens) == ("reused", 7)
    assert reused.seconds == pytest.approx(ran[0].seconds, abs=1e-5)


@pytest.mark.parametrize("slow", ["review.settings.data_of", "engine.fingerprint.reach"])
def test_tasks_that_end_while_their_nodes_fingerprint_is_being_taken_are_reused(slow, monkeypatch):
    take, all_called = pkgutil.resolve_name(f"redraft.{slow}"), threading.Barrier(3)

    def slowly(action):
        time.sleep(0.02)
        return take(action)

    def worker(state):
        all_called.wait(10)
        return build(("inner", lambda state: {"log": ["done"]})).compile().invoke({})

    monkeypatch.setattr(f"redraft.{slow}", slowly)
    builder = build(researcher).add_node("worker", counted(worker))
    graph = started(builder.add_conditional_edges("researcher", lambda _: [Send("worker", {})] * 3))
    forecasts = graph.preview_correction(THREAD, "researcher", {"research": "9 m"})
    assert [each.verdict for each in forecasts if each.step.node == "worker"] == ["reuse"] * 3


def test_correcting_one_of_a_hundred_workers_runs_only_the_step_that_combines_them():
    def worker(state):
        return {"log": [str(state["amount"])]}

    def combine(state):
        return {"final": " ".join(state["log"])}

    builder = build(worker, combine)
    builder.edges.remove(("__start__", "worker"))
    builder.add_conditional_edges("__start__", lambda _: [Send("worker", {"amount": n}) for n in range(100)])
    graph = started(builder)
    result = correct(graph, graph.get_steps(THREAD)[41].id, {"log": ["right"]})
    assert result["final"].split()[40:43] == ["40", "right", "42"]
    assert CALLS == ["combine"]


def test_nodes_that_return_the_state_or_call_helpers_are_still_reused():
    def title_of(state):
        return state["topic"].title()

    def titler(state):
        state["picture"] = title_of(state)
        return state

    def passer(state):
        return {**state, "amount": 1}

    graph = started(build(("first", lambda state: {"note": "wrong"}), titler, passer))
    result = correct(graph, "first", {"note": "right"})
    assert (result["note"], result["picture"], result["amount"], CALLS) == ("right", "Tides", 1, [])


def test_an_input_schema_bounds_what_a_node_reads():
    class Topic(TypedDict):
        topic: str

    def dump(state):
        return {"note": repr(state)}

    correct(started(build(researcher, dump, dump={"input_schema": Topic})))
    assert CALLS == []
    correct(started(build(researcher, dump)))
    assert CALLS == ["dump"]


def test_a_key_that_a_node_may_have_assigned_counts_as_read():
    def reset(state):
        state["note"] = "wrong"
        return state

    graph = started(build(("first", lambda state: {"note": "wrong"}), reset))
    assert correct(graph, "first", {"note": "right"})["note"] == "wrong"


class Validated(BaseModel):
    amount: int = 0
    double: int = 0
    note: str = ""

    @model_validator(mode="after")
    def derive(self):
        self.double = 2 * self.amount
        return self


@dataclass
class Computed:
    amount: int = 0
    note: str = ""

    @property
    def double(self):
        return 2 * self.amount


@pytest.mark.parametrize("schema", [Validated, Computed])
def test_a_field_that_depends_on_another_is_followed(schema):
    nodes = ("first", lambda state: {"amount": 1}), ("tell", lambda state: {"note": str(state.double)})
    graph = started(build(*nodes, schema=schema), {"note": ""})
    assert verdicts(graph, "first", {"amount": 2})["tell"][0] != "reuse"
    assert correct(graph, "first", {"amount": 2})["note"] == "4"


@pytest.mark.parametrize(("old", "new"), [(1, 1.0), (1, True), ({"a": 1, "b": 2}, {"b": 2, "a": 1})])
def test_unchanged_means_the_same_types_and_order(old, new):
    nodes = ("first", lambda state: {"items": [old]}), ("tell", lambda state: {"note": repr(state["items"])})
    assert correct(started(build(*nodes)), "first", {"items": [new]})["note"] == repr([new])


def test_a_change_in_place_runs_again_from_its_first_reader():
    def sneak(state):
        state["items"].append("added")

    def tell(state):
        return {"note": f"{state['items']} {state['research']}"}

    graph = started(build(artist, sneak, researcher, tell), {"topic": "tides", "items": []})
    (warning,) = graph.preview_correction(THREAD, "researcher", RIGHT).warnings
    assert "items in place" in warning
    assert correct(graph)["note"] == "['added'] 9 m"
    assert CALLS == ["sneak", "tell"]


def test_a_change_in_place_is_noticed_when_a_later_node_returns_the_field():
    class Bag(TypedDict):
        items: list
        log: Annotated[list, operator.add]

    def sneak(state):
        state["items"].append("added")

    nodes = ("first", lambda state: {"log": [1]}), sneak, ("last", lambda state: state)
    graph = started(build(*nodes, schema=Bag), {"items": []})
    assert correct(graph, "first", {"log": [2]})["items"] == ["added"]


PROGRAM = """
import os, signal, sys
from redraft.checkpoint.sqlite import SqliteSaver
from tests.review.threads import *

def proofreader(state):
    if sys.argv[2] == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    return {"note": state["draft"]}

graph = build(researcher, writer, proofreader, artist, editor).compile(SqliteSaver(sys.argv[1]))
if sys.argv[2] == "start":
    graph.invoke({"topic": "tides"}, THREAD)
    graph.edit_state(THREAD, {"amount": 5}, by="bo")
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
else:
    result = go_on(graph)
    print(result["final"], result["amount"], CALLS)
"""


def test_a_process_killed_half_way_through_a_recompute_loses_nothing(tmp_path, pytestconfig):
    def run(mode):
        command = [sys.executable, "-c", PROGRAM, tmp_path / "log.db", mode]
        return subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False)

    assert run("start").returncode == 0
    assert run("die").returncode == -signal.SIGKILL
    assert run("finish").stdout == "Tides reach 9 m. 5 ['proofreader', 'editor']\n"


def test_a_tool_call_is_sent_without_the_state_whatever_the_schema():
    @tool
    def kind(state: Annotated[object, InjectedState]) -> str:
        """Name the state's class."""
        return f"{type(state).__name__} of {len(state.messages)}"

    model = ScriptedModel(replies=[calling(call("kind")), "Done"])
    agent = create_react_agent(model, [kind], state_schema=AgentStatePydantic, checkpointer=InMemorySaver())
    events = list(agent.stream({"messages": ["Hi"]}, THREAD, stream_mode="tasks"))
    (sent,) = [event["input"] for event in events if event["name"] == "tools" and "input" in event]
    assert "state" not in sent
    assert agent.get_state(THREAD).values["messages"][2].content == "AgentStatePydantic of 2"


def test_the_preview_warns_that_a_later_step_overwrites_the_corrected_field():
    graph = started(build(researcher, writer, editor))

    (warning,) = graph.preview_correction(THREAD, "researcher", {"final": "Mine"}).warnings

    assert "correct editor" in warning
    assert not graph.preview_correction(THREAD, "researcher", {"draft": "It accumulates."}).warnings
    assert not graph.preview_correction(THREAD, "editor", {"final": "Mine"}).warnings


@pytest.mark.parametrize("by", ["ana", "bob"])
def test_running_a_correction_is_not_audited_as_an_approval(by):
    graph = started(build(researcher, writer))
    graph.correct_step(THREAD, "researcher", RIGHT, by="ana")

    graph.invoke(None, THREAD, by=by)

    assert [entry.kind for entry in graph.get_audit(THREAD)] == ["correction"]
