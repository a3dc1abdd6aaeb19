"""What becomes of later edits and corrections when an earlier step is corrected."""

from typing import Annotated, TypedDict

import pytest

from redraft.cache.memory import InMemoryCache
from redraft.graph import END
from redraft.types import CachePolicy, Command, RetryPolicy, interrupt
from tests.review.threads import (
    CALLS,
    THREAD,
    artist,
    asked,
    build,
    correct,
    editor,
    go_on,
    newsroom,
    researcher,
    started,
    writer,
)

EDITS = {
    "edit": lambda graph, values: graph.edit_state(THREAD, values, by="bo"),
    "update": lambda graph, values: graph.update_state(THREAD, values),
    "as_node": lambda graph, values: graph.update_state(THREAD, values, as_node="summarise"),
    "command": lambda graph, values: graph.invoke(Command(update=values), THREAD),
    "correction": lambda graph, values: graph.correct_step(THREAD, "summarise", values, by="bo"),
}


def edited(way, values, *, is_recomputed=True):
    def summarise(state):
        return {"note": state["research"], "amount": 1}

    def publish(state):
        return {"final": f"{state['note']} {state['amount']}"}

    old = started(build(researcher, summarise, publish), interrupt_before=["publish"])
    graph = old.builder.compile(old.checkpointer)
    EDITS[way](graph, values)
    if is_recomputed:
        go_on(graph)
    return graph


@pytest.mark.parametrize("way", EDITS)
@pytest.mark.parametrize("is_recomputed", [True, False])
def test_a_later_edit_is_applied_again_if_what_it_replaced_is_unchanged(way, is_recomputed):
    graph = edited(way, {"amount": 2}, is_recomputed=is_recomputed)
    assert correct(graph)["final"] == "9 m 2"
    assert correct(graph, values={"research": "8 m"})["final"] == "8 m 2"
    assert len(graph.get_audit(THREAD)) == 3


@pytest.mark.parametrize("way", EDITS)
@pytest.mark.parametrize(("answer", "final"), [("keep", "mine 1"), ("discard", "9 m 1")])
def test_a_later_edit_of_a_value_that_has_changed_is_a_conflict(way, answer, final):
    graph = edited(way, {"note": "mine"})
    conflict = {"kind": "conflict", "field": "note", "base": "7 m", "edited": "mine", "current": "9 m"}
    assert asked(correct(graph)) == asked(go_on(graph)) == [conflict]
    assert graph.checkpointer.list_threads()[0].status == "interrupted"
    with pytest.raises(ValueError, match="'keep' or 'discard'"):
        go_on(graph, "yes")
    assert go_on(graph, answer)["final"] == go_on(graph)["final"] == final
    assert CALLS.count("summarise") == 1


def test_an_edit_after_the_end_is_a_conflict_too():
    graph = started(newsroom())
    graph.edit_state(THREAD, {"final": "Mine", "draft": "Mine too"}, by="bo")
    assert [question["field"] for question in asked(correct(graph))] == ["final"]
    assert [question["field"] for question in asked(go_on(graph, "keep"))] == ["draft"]
    result = go_on(graph, "discard")
    assert (result["final"], result["draft"], graph.get_state(THREAD).next) == ("Mine", "Tides reach 9 m", ())


def test_an_edit_made_beside_a_finished_sibling_is_applied_again_in_its_place():
    builder = build(researcher, ("ask", lambda state: {"note": f"{interrupt('Well?')} {state['log']}"}))
    graph = started(builder.add_node(artist).add_edge("researcher", "artist"))
    graph.edit_state(THREAD, {"log": ["mine"]}, by="bo")
    go_on(graph, "yes")
    correct(graph)
    result = go_on(graph, "again")
    assert (result["note"], result["log"]) == ("again ['mine']", ["mine"])


def test_an_edit_in_a_subgraph_is_applied_again():
    graph = started(build(researcher, ("desk", build(artist, editor).compile(interrupt_before=["editor"]))))
    graph.edit_state(graph.get_state(THREAD).tasks[0].state, {"picture": "Mine"}, by="bo")
    go_on(graph)
    correct(graph)
    assert go_on(graph)["picture"] == "Mine"


def detours():
    """Ways in which the corrected research keeps the artist from running."""
    studio = build(artist).compile()

    def routed(node):
        builder = build(researcher).add_node("studio", node)
        return builder.add_conditional_edges(
            "researcher", lambda s: "studio" if s["research"] == "7 m" else END
        )

    def commission(state):
        return {"picture": studio.invoke(state)["picture"] if state["research"] == "7 m" else "None"}

    def hand_off(state):
        return None if state["research"] == "7 m" else Command(graph=Command.PARENT, update={"amount": 1})

    yield routed(artist), "studio"
    yield routed(studio), "artist"
    yield build(researcher, commission), "artist"
    yield build(researcher, ("studio", build(hand_off, artist).compile())), "artist"


@pytest.mark.parametrize(("builder", "step"), list(detours()))
@pytest.mark.parametrize("answer", ["keep", "discard"])
@pytest.mark.parametrize("is_recomputed", [True, False])
def test_a_correction_whose_step_leaves_the_route_is_not_dropped(builder, step, answer, is_recomputed):
    graph = started(builder)
    graph.correct_step(THREAD, step, {"picture": "Mine"}, by="bo")
    if is_recomputed:
        go_on(graph)
    (question,) = asked(correct(graph))
    assert (question["node"], question["base"], question["edited"]) == (step, "A picture of tides", "Mine")
    result = go_on(graph, answer)
    assert (asked(result), result.get("picture") == "Mine") == ([], answer == "keep")
    assert asked(go_on(graph)) == []


def test_keeping_a_side_effect_does_not_drop_the_correction_inside_it():
    studio = build(artist).compile()
    node = ("commission", lambda state: {"picture": studio.invoke(state)["picture"]})
    graph = started(build(node, commission={"rerun": "ask"}))
    assert asked(correct(graph, "artist", {"picture": "Mine"})) == [{"kind": "effect", "node": "commission"}]
    assert asked(go_on(graph, "keep"))[0]["edited"] == "Mine"
    assert go_on(graph, "keep")["picture"] == "Mine"


def test_a_cache_neither_hides_nor_takes_in_a_later_correction():
    graph = started(build(researcher, writer, writer={"cache_policy": CachePolicy()}), cache=InMemoryCache())
    correct(graph)
    correct(graph, "writer", {"draft": "Mine"})
    assert asked(correct(graph, values={"research": "7 m"}))[0]["edited"] == "Mine"
    assert go_on(graph, "keep")["draft"] == "Mine"
    assert (
        graph.invoke({"topic": "tides"}, {"configurable": {"thread_id": "u"}})["draft"] == "Tides reach 7 m"
    )


def test_a_later_correction_is_not_dropped_when_an_error_handler_takes_its_place():
    def measure(state):
        return {"amount": 18 // (9 - int(state["research"][0]))}

    graph = started(build(researcher, measure, measure={"error_handler": lambda state: {"amount": 0}}))
    correct(graph, "measure", {"amount": 5})
    assert asked(correct(graph))[0]["edited"] == 5
    assert go_on(graph, "keep")["amount"] == 5


def test_a_retried_subgraph_goes_on_with_its_recompute():
    failures = [ConnectionError(), ConnectionError(), ConnectionError()]

    def flaky(state):
        if state["research"] == "9 m" and len(state["log"]) + len(failures) == 4 and failures:
            raise failures.pop()
        return {"log": ["tried"]}

    child = build(researcher, flaky)
    child.add_conditional_edges("flaky", lambda state: "flaky" if len(state["log"]) < 5 else END)
    retry = {"retry_policy": RetryPolicy(initial_interval=0, jitter=False, max_attempts=4)}
    graph = started(build(("desk", child.compile()), desk=retry))
    correct(graph, graph.get_steps(THREAD)[4].id, {"log": ["mine"]})
    assert correct(graph)["log"] == ["researched", "tried", "tried", "tried", "mine"]
    assert not failures


APPENDS = {
    "command": EDITS["command"],
    "update": lambda graph, values: graph.update_state(THREAD, values),
    "as_node": lambda graph, values: graph.update_state(THREAD, values, as_node="researcher"),
}


def appended(change, **options):
    pause = ("pause", lambda state: {"note": interrupt("Well?")})
    graph = started(build(researcher, pause), **options)
    change(graph, {"log": ["mine"]})
    return graph


@pytest.mark.parametrize("way", APPENDS)
@pytest.mark.parametrize("options", [{}, {"interrupt_before": ["pause"]}])
@pytest.mark.parametrize(("answer", "log"), [("keep", ["right", "mine"]), ("discard", ["right"])])
def test_keeping_an_update_folds_its_write_onto_the_corrected_value(way, options, answer, log):
    graph = appended(APPENDS[way], **options)
    (question,) = asked(correct(graph, values={"log": ["right"]}))
    assert [question[key] for key in ("base", "edited", "current")] == [
        ["researched"],
        ["right", "mine"],
        ["right"],
    ]
    assert go_on(graph, answer)["log"] == log


@pytest.mark.parametrize("way", APPENDS)
def test_a_kept_update_is_folded_again_after_each_correction(way):
    graph = appended(APPENDS[way])
    for text in ("one", "two", "three"):
        correct(graph, values={"log": [text]})
        assert go_on(graph, "keep")["log"] == [text, "mine"]


def test_keeping_an_edit_of_an_accumulating_field_restores_its_whole_value():
    graph = appended(EDITS["edit"])
    assert asked(correct(graph, values={"log": ["right"]}))[0]["edited"] == ["mine"]
    assert go_on(graph, "keep")["log"] == ["mine"]


def test_an_update_in_a_subgraph_that_leaves_the_route_is_folded_too():
    studio = build(artist, ("frame", lambda state: None)).compile(interrupt_before=["frame"])
    builder = build(researcher).add_node("studio", studio)
    builder.add_conditional_edges("researcher", lambda s: "studio" if s["research"] == "7 m" else END)
    graph = started(builder)
    graph.update_state(graph.get_state(THREAD).tasks[0].state, {"log": ["mine"]})
    go_on(graph)
    for text in ("one", "two"):
        (question,) = asked(correct(graph, values={"research": "9 m", "log": [text]}))
        assert question["edited"] == go_on(graph, "keep")["log"] == [text, "mine"]


def test_an_update_may_give_a_reducer_what_cannot_be_stored():
    class Counted(TypedDict):
        total: Annotated[int, lambda old, new: new(old) if callable(new) else new]

    graph = started(build(("count", lambda state: {"total": 2}), schema=Counted), {"total": 0})
    graph.update_state(THREAD, {"total": lambda old: old * 10})
    assert asked(correct(graph, "count", {"total": 3}))[0]["edited"] == go_on(graph, "keep")["total"] == 20


@pytest.mark.parametrize(("answer", "draft", "calls"), [("keep", "8 m", []), ("discard", "9 m", ["writer"])])
def test_a_step_that_ran_after_an_edit_counts_as_having_seen_it(answer, draft, calls):
    graph = started(build(researcher, writer), interrupt_before=["writer"])
    graph.edit_state(THREAD, {"research": "8 m"}, by="bo")
    go_on(graph)
    CALLS.clear()
    correct(graph)
    go_on(graph, answer)
    assert (go_on(graph)["draft"], CALLS) == (f"Tides reach {draft}", calls)
