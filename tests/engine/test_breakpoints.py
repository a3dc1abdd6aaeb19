"""No drain, failure or replay takes a run past a pause that nobody has seen."""

import pytest

from redraft.checkpoint.memory import InMemorySaver
from redraft.errors import GraphDrained
from redraft.runtime import RunControl
from redraft.types import Command, interrupt
from tests.review.threads import CALLS, THREAD, asked, build, go_on, started

IN_TURN = {**THREAD, "max_concurrency": 1}


def pay(state):
    return None


def one(state):
    return None


def two(state):
    return None


def guarded():
    return build(pay).compile(interrupt_before=["pay"])


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
def test_a_drain_beside_a_breakpoint_ends_as_a_pause(order, saver):
    control = RunControl()
    draining = build(("stop", lambda state: control.request_drain()), two).compile()
    graph = build((order[0], draining), beside=[(order[1], guarded())]).compile(saver)
    CALLS.clear()

    graph.invoke({}, IN_TURN, control=control)

    assert (CALLS, saver.get_thread("t").status) == ([], "interrupted")
    go_on(graph, by="ana")
    assert sorted(CALLS) == ["pay", "two"]
    assert [(entry.kind, entry.by) for entry in graph.get_audit(THREAD)] == [("answer", "ana")]


@pytest.mark.parametrize("error", [ConnectionError, KeyboardInterrupt])
def test_a_retry_after_a_siblings_failure_stops_at_the_breakpoint(error):
    errors = [error()]

    def mail(state):
        if errors:
            raise errors.pop()

    graph = build(("desk", guarded()), beside=[mail]).compile(InMemorySaver())
    with pytest.raises(error):
        graph.invoke({}, IN_TURN)
    CALLS.clear()
    go_on(graph)
    assert (CALLS, graph.get_state(THREAD).next) == (["mail"], ("desk",))
    go_on(graph)
    assert CALLS == ["mail", "pay"]


@pytest.mark.parametrize(("checkpointer", "durability"), [(False, "async"), (None, "exit"), (True, "exit")])
def test_a_drain_runs_no_step_of_a_subgraph_twice(checkpointer, durability):
    control = RunControl()
    inner = build(one, ("stop", lambda state: control.request_drain()), two).compile(checkpointer)
    graph = build(("inner", inner), pay).compile(InMemorySaver())
    CALLS.clear()
    with pytest.raises(GraphDrained):
        graph.invoke({}, THREAD, control=control, durability=durability)
    go_on(graph, durability=durability)
    assert CALLS == ["one", "two", "pay"]


def asking(name):
    return name, lambda state: {"log": [f"{name} {interrupt(name)}"]}


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("answered", ["a", "b", "ab"])
def test_replaying_a_subgraph_asks_all_its_parallel_questions_again(depth, answered):
    inner = build(("deep", build(asking("a")).compile()), beside=[asking("b")])
    graph = started(build(("desk", inner.compile())))
    ids = {question.value: question.id for question in graph.get_state(THREAD).interrupts}
    state = graph.get_state(THREAD, subgraphs=True)
    for _ in range(depth):
        state = state.tasks[0].state
    for name in answered:
        go_on(graph, {ids[name]: "old"})

    result = graph.invoke(None, state.config)

    assert (sorted(asked(result)), result["log"]) == (["a", "b"], [])
    assert sorted(go_on(graph, {q.id: "new" for q in result["__interrupt__"]})["log"]) == ["a new", "b new"]


@pytest.mark.parametrize("route", ["edges", "goto"])
@pytest.mark.parametrize("as_node", ["one", "fan", "ask", "merge"])
def test_an_update_as_a_node_never_counts_a_finished_sibling_twice(as_node, route):
    fan = ("fan", lambda state: Command(goto=["ask", "note"]) if route == "goto" else None)
    builder = build(one, two, fan).add_node(*asking("ask")).add_node("note", lambda state: {"log": ["noted"]})
    builder.add_node("merge", pay).add_edge(["ask", "note"], "merge")
    for name in ("ask", "note") if route == "edges" else ():
        builder.add_edge("fan", name)
    graph = started(builder)

    graph.update_state(THREAD, {"amount": 1}, as_node=as_node)

    if asked(result := go_on(graph)):
        result = go_on(graph, "yes")
    assert result["log"].count("noted") == 1
