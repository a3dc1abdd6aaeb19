"""What a recompute reuses, and what it asks about."""

from dataclasses import dataclass
from itertools import count

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool

from redraft.checkpoint.maintenance import prune_database
from redraft.checkpoint.memory import InMemorySaver
from redraft.config import get_store
from redraft.errors import InvalidEditError
from redraft.graph import END, MessagesState
from redraft.prebuilt import ToolNode, ToolRuntime, create_react_agent
from redraft.store.memory import InMemoryStore
from redraft.types import Command, Send, interrupt
from tests.review.threads import (
    CALLS,
    THREAD,
    State,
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
    writer,
)
from tests.support.models import ScriptedModel, call, calling


class Chat(State, MessagesState):
    pass


def test_routers_always_run_again():
    builder = build(researcher, artist).add_node(writer)
    builder.add_conditional_edges("artist", lambda state: "writer" if state["research"] == "9 m" else END)
    assert correct(started(builder))["draft"] == "Tides reach 9 m"
    assert "artist" not in CALLS


def test_each_record_is_used_once():
    draws = count()

    def sample(state):
        return {"log": [str(next(draws))]}

    builder = build(("plan", lambda state: {"amount": 3}), sample)
    builder.add_conditional_edges("sample", lambda s: "sample" if len(s["log"]) < s["amount"] else END)
    assert correct(started(builder), "plan", {"amount": 5})["log"] == ["0", "1", "2", "3", "4"]
    assert CALLS == ["sample", "sample"]


def test_a_record_whose_reads_match_is_found_in_another_position():
    def worker(state):
        return {"log": [state["topic"]]}

    builder = build(("plan", lambda state: {"items": ["a", "b", "c"]})).add_node(counted(worker))
    builder.add_conditional_edges("plan", lambda s: [Send("worker", {"topic": item}) for item in s["items"]])
    assert correct(started(builder), "plan", {"items": ["new", "c", "a"]})["log"] == ["new", "c", "a"]
    assert CALLS == ["worker"]


def test_a_long_loop_that_runs_again_does_not_compare_each_step_with_all_others():
    built = []

    @dataclass
    class Counting:
        amount: int = 0

        def __post_init__(self):
            built.append(self.amount)

    builder = build(
        ("first", lambda _: {"amount": 1}), ("add", lambda s: {"amount": s.amount + 1}), schema=Counting
    )
    builder.add_conditional_edges("add", lambda state: "add" if state.amount % 100 else END)
    assert correct(started(builder, {"amount": 0}), "first", {"amount": 101}) == {"amount": 200}
    assert len(built) < 1500


def test_an_output_that_differs_only_in_message_ids_stops_the_recompute():
    def announce(state):
        return {"messages": [AIMessage(f"It is in {state['research'][-1]}")]}

    def summarise(state):
        return {"note": state["messages"][-1].id}

    graph = started(build(researcher, announce, summarise, schema=Chat))
    before = graph.get_state(THREAD).values["messages"]
    assert correct(graph)["messages"] == before
    assert CALLS == ["announce"]


def test_ids_count_when_reads_are_compared():
    first = ("first", lambda state: {"messages": [AIMessage("Hello", id="1")]})
    graph = started(build(first, ("tell", lambda state: {"note": state["messages"][0].id}), schema=Chat))
    assert correct(graph, "first", {"messages": [AIMessage("Hello", id="2")]})["note"] == "2"


def test_only_the_dependent_steps_of_a_later_subgraph_run_again():
    correct(started(build(researcher, ("desk", build(artist, writer).compile()))))
    assert CALLS == ["writer"]


def test_an_agent_whose_input_is_unchanged_is_reused_whole():
    agent = create_react_agent(ScriptedModel(replies=["Hello"]), [])
    graph = started(build(researcher, ("helper", agent), schema=Chat), {"messages": ["Hi"]})
    preview = graph.preview_correction(THREAD, "researcher", {"research": "9 m"})
    assert [(f.step.node, f.verdict) for f in preview] == [("agent", "reuse"), ("helper", "reuse")]
    assert [message.content for message in correct(graph)["messages"]] == ["Hi", "Hello"]


def test_changed_code_version_or_context_means_run():
    def painter(state):
        return {"picture": "Another"}

    def calls_after(builder, **options):
        saver = InMemorySaver()
        build(researcher, artist).compile(saver).invoke({"topic": "tides"}, THREAD, context={"model": "a"})
        graph, context = builder.compile(saver), {"context": {"model": "a"}, **options}
        (forecast,) = graph.preview_correction(THREAD, "researcher", {"research": "9 m"}, **context)
        graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
        CALLS.clear()
        go_on(graph, **context)
        return forecast.verdict, CALLS

    assert calls_after(build(researcher, artist)) == ("reuse", [])
    assert calls_after(build(researcher, ("artist", counted(painter)))) == ("rerun", ["painter"])
    assert calls_after(build(researcher, artist, artist={"version": 2})) == ("rerun", ["artist"])
    assert calls_after(build(researcher, artist), context={"model": "b"}) == ("rerun", ["artist"])
    assert calls_after(build(researcher, artist, artist={"rerun": "always"})) == ("rerun", ["artist"])


@pytest.mark.parametrize(
    ("answer", "calls", "final"),
    [("keep", [], "Tides reach 7 m."), ("rerun", ["writer", "artist", "editor"], "Tides reach 9 m.")],
)
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_side_effect_asks_and_nothing_after_a_repeated_one_is_reused(answer, calls, final, is_nested):
    desk = build(writer, writer={"rerun": "ask"}).compile()
    node = ("desk", lambda state: {"draft": desk.invoke(state)["draft"]}) if is_nested else writer
    graph = started(build(researcher, node, artist, editor, writer={"rerun": "ask"}))
    assert asked(correct(graph)) == [{"kind": "effect", "node": "writer"}]
    with pytest.raises(ValueError, match="'rerun' or 'keep'"):
        go_on(graph, "yes")
    assert CALLS == []
    go_on(graph, answer, interrupt_before=["editor"])
    assert (go_on(graph)["final"], CALLS) == (final, calls)


def test_a_side_effect_that_is_reused_or_new_does_not_ask():
    builder = build(researcher, artist, artist={"rerun": "ask"}).add_node(writer, rerun="ask")
    builder.add_conditional_edges("artist", lambda state: "writer" if state["research"] == "9 m" else END)
    result = correct(started(builder))
    assert (asked(result), result["draft"]) == ([], "Tides reach 9 m")


@tool
def send(to: str) -> str:
    """Send a letter."""
    CALLS.append(to)
    return f"sent to {to}"


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(("answer", "calls", "status"), [("keep", [], "error"), ("rerun", ["cy"], "success")])
def test_a_tool_call_is_never_repeated_silently(version, answer, calls, status):
    model = ScriptedModel(
        replies=[calling(call("send", "1", to="ana"), call("send", "2", to="bo")), "a", "b"]
    )
    graph = started(create_react_agent(model, [send], version=version).builder, {"messages": ["Write"]})
    again = calling(call("send", "3", to="ana"), call("send", "4", to="cy"))
    [question] = asked(correct(graph, graph.get_steps(THREAD)[0].id, {"messages": [again]}))
    assert (question["args"], [each["args"] for each in question["earlier"]]) == (
        {"to": "cy"},
        [{"to": "bo"}],
    )
    same, other = go_on(graph, answer)["messages"][2:4]
    assert (same.tool_call_id, same.content, other.tool_call_id, other.status) == (
        "3",
        "sent to ana",
        "4",
        status,
    )
    assert calls == CALLS


async def test_a_reused_tool_call_keeps_its_updates_too():
    @tool
    def book(runtime: ToolRuntime) -> Command:
        """Book a table."""
        CALLS.append("book")
        answer = ToolMessage("booked", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [answer], "amount": 4})

    agent = ("agent", lambda state: {"messages": [calling(call("book", "1"))]})
    graph = started(build(agent, ("tools", ToolNode([book]).with_retry()), schema=Chat))
    graph.correct_step(THREAD, "agent", {"messages": [calling(call("book", "2"))]}, by="ana")
    result = await graph.ainvoke(None, THREAD)
    assert (result["messages"][-1].tool_call_id, result["amount"], CALLS) == ("2", 4, [])


@pytest.mark.parametrize(("answer", "note"), [("keep", "7 m"), ("rerun", "9 m")])
def test_a_step_that_wrote_to_the_store_asks(answer, note):
    def remember(state):
        get_store().put(("facts",), "tides", {"height": state["research"]})

    def recall(state):
        return {"note": get_store().get(("facts",), "tides").value["height"]}

    graph = started(build(researcher, remember, recall), store=InMemoryStore())
    item = {"namespace": ["facts"], "key": "tides", "value": {"height": "7 m"}}
    assert asked(correct(graph)) == [{"kind": "effect", "node": "remember", "items": [item]}]
    assert graph.store.get(("facts",), "tides").value == {"height": "7 m"}
    assert go_on(graph, answer)["note"] == note
    assert ("recall" in CALLS) == (answer == "rerun")


def test_a_reader_of_the_store_runs_again_once_a_step_has_written_to_it():
    def remember(state):
        if state["research"] == "9 m":
            get_store().put(("facts",), "tides", {})

    def recall(state):
        return {"amount": len(get_store().search(("facts",)))}

    graph = started(build(researcher, remember, artist, recall), store=InMemoryStore())
    assert correct(graph)["amount"] == 1
    assert CALLS == ["remember", "recall"]


@pytest.mark.parametrize(("research", "questions"), [("9 m", ["Publish?"]), ("7 m", [])])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_question_is_asked_again_unless_the_whole_state_is_unchanged(research, questions, is_nested):
    node = ("approve", lambda state: {"note": interrupt("Publish?")})
    graph = started(build(researcher, ("desk", build(node).compile()) if is_nested else node))
    go_on(graph, "yes")
    result = correct(graph, values={"research": research})
    assert (asked(result), result.get("note")) == (questions, None if questions else "yes")


@pytest.mark.parametrize(("question", "is_asked"), [("Publish?", False), ("Delete?", True)])
def test_an_answer_holds_for_changed_code_only_if_the_question_is_the_same(question, is_asked):
    old = started(build(researcher, ("approve", lambda state: {"note": interrupt("Publish?")})))
    go_on(old, "yes")
    new = build(researcher, ("approve", lambda state: {"final": interrupt(question)})).compile(
        old.checkpointer
    )
    assert bool(asked(correct(new, values={"research": "7 m"}))) == is_asked


@pytest.mark.parametrize("breakpoint", [{"interrupt_before": ["artist"]}, {"interrupt_after": ["writer"]}])
@pytest.mark.parametrize(("research", "due"), [("9 m", ("artist",)), ("7 m", ())])
def test_a_breakpoint_stops_again_unless_the_whole_state_is_unchanged(breakpoint, research, due):
    graph = started(build(researcher, writer, artist), **breakpoint)
    go_on(graph)
    correct(graph, values={"research": research})
    assert graph.get_state(THREAD).next == due
    assert "picture" in go_on(graph)


def test_a_recompute_stores_its_steps_whatever_the_durability():
    graph = started(newsroom(), interrupt_before=["editor"])
    graph.edit_state(THREAD, {"amount": 1}, by="bo")
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    assert "final" not in go_on(graph, durability="exit")
    result = go_on(graph, durability="exit")
    assert (result["final"], result["amount"], CALLS) == ("Tides reach 9 m.", 1, ["writer", "editor"])


def test_a_breakpoint_that_nobody_approved_still_stops():
    graph = started(build(researcher, artist), interrupt_before=["artist"])
    assert "picture" not in correct(graph, values={"research": "7 m"})


def test_a_worker_asks_again_only_if_what_it_was_sent_has_changed():
    builder = build(("plan", lambda s: Command(goto=[Send("ask", "a"), Send("ask", "b")])))
    graph = started(builder.add_node("ask", lambda _: {"log": [interrupt("Go?")]}))
    go_on(graph, {question.id: "yes" for question in graph.get_state(THREAD).interrupts})
    result = correct(graph, "plan", {}, goto=[Send("ask", "a"), Send("ask", "c")])
    assert (asked(result), result["log"]) == (["Go?"], ["yes"])


@pytest.mark.parametrize(
    ("later_runs", "research", "topic"), [("replay", "9 m7 m", "waves"), ("drop", "9 m", "tides")]
)
def test_correcting_an_earlier_run_needs_a_word_about_the_later_ones(later_runs, research, topic):
    graph = started(build(researcher, artist, writer))
    first = graph.get_steps(THREAD)[0].id
    graph.invoke({"topic": "waves"}, THREAD)
    with pytest.raises(InvalidEditError, match=r"later_runs='replay'.*later_runs='drop'"):
        correct(graph, first)
    CALLS.clear()
    result = correct(graph, first, later_runs=later_runs)
    assert (result["research"], result["topic"], set(CALLS)) == (research, topic, {"writer"})


def test_a_node_names_its_step_in_the_latest_run():
    graph = started(build(researcher))
    graph.invoke({"topic": "waves"}, THREAD)
    assert correct(graph)["research"] == "7 m9 m"


def test_a_replay_of_later_runs_goes_on_after_a_pause():
    graph = started(build(researcher, ("ask", lambda state: {"log": [interrupt(state["topic"])]})))
    go_on(graph, "one")
    graph.edit_state(THREAD, {"amount": 3}, by="bo")
    graph.invoke({"topic": "waves"}, THREAD)
    go_on(graph, "two")
    assert asked(correct(graph, graph.get_steps(THREAD)[0].id, later_runs="replay")) == ["tides"]
    assert asked(go_on(graph, "three")) == ["waves"]
    result = go_on(graph, "four")
    assert (result["log"], result["amount"]) == (["researched", "three", "researched", "four"], 3)


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(("id", "to"), [("1", "cy"), ("2", "cy"), ("2", "ana")])
def test_the_forecast_names_a_tool_that_asks_only_if_its_call_changes(version, id, to):
    model = ScriptedModel(replies=[calling(call("send", "1", to="ana")), "a", "b"])
    graph = started(create_react_agent(model, [send], version=version).builder, {"messages": ["Write"]})
    step, values = graph.get_steps(THREAD)[0], {"messages": [calling(call("send", id, to=to))]}
    preview = graph.preview_correction(THREAD, step, values)
    assert (preview.tools, preview[0].verdict) == (["send"], "ask")
    assert "asks before it calls send again" in preview[0].why
    assert (len(asked(correct(graph, step, values))), CALLS) == (int(to == "cy"), [])


def test_the_forecast_names_the_condition_of_a_question_that_may_not_come():
    agent = ("agent", lambda state: {"messages": [calling(call("send", "1", to=state["research"]))]})
    nodes = researcher, writer, editor, agent, ("tools", ToolNode([send]))
    graph = started(build(*nodes, schema=Chat, editor={"rerun": "ask"}))
    why = {f.step.node: f.why for f in graph.preview_correction(THREAD, "researcher", {"research": "9 m"})}
    assert why["editor"].endswith("asks only if it has to run again")
    assert why["tools"].endswith("asks before it calls send again, unless the recorded call still holds")


def test_a_missing_step_is_explained_by_an_unfinished_correction_or_by_pruning():
    graph = started(newsroom())
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    with pytest.raises(InvalidEditError, match=r"continue first with: invoke\(None, config\)"):
        correct(graph, "editor", {"final": "Mine"})
    go_on(graph)
    prune_database(graph.checkpointer, keep_last=1)
    with pytest.raises(InvalidEditError, match="pruned steps cannot be corrected"):
        correct(graph)


def test_a_tool_node_that_is_set_to_ask_asks_before_other_calls_too():
    agent = ("agent", lambda state: {"messages": [calling(call("send", "1", to="bo"))]})
    graph = started(build(agent, ("tools", ToolNode([send])), schema=Chat, tools={"rerun": "ask"}))
    other = {"messages": [calling(call("send", "1", to="cy"))]}

    assert [f.verdict for f in graph.preview_correction(THREAD, "agent", other)] == ["ask"]
    assert (asked(correct(graph, "agent", other)), CALLS) == ([{"kind": "effect", "node": "tools"}], [])
    go_on(graph, "rerun")
    assert CALLS == ["cy"]
