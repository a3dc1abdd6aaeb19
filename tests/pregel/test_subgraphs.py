import pytest
from typing_extensions import TypedDict

from redraft.graph import START, StateGraph
from redraft.types import Command, Send, interrupt
from tests.support.building import (
    THREAD,
    Counted,
    State,
    answers,
    ask,
    asked,
    both_drivers,
    chain,
    checkpoint_before,
    fan,
    mark,
    saved,
)


def nested(innermost, depth, *, called=False):
    """Return the builder of a graph with this one `depth` levels inside it."""
    builder = innermost
    for _ in range(depth):
        builder = chain(sub=calling(builder.compile()) if called else builder.compile())
    return builder


def calling(child):
    return lambda state: child.invoke(state)


def innermost(graph):
    state = graph.get_state(THREAD, subgraphs=True)
    while state.tasks[0].state is not None:
        state = state.tasks[0].state
    return state


def test_a_child_returns_its_whole_state_so_a_shared_reducer_repeats_entries():
    assert chain("a", sub=chain("b").compile()).compile().invoke({})["trail"] == ["a", "a", "b"]


@pytest.mark.parametrize("mode", [None, True])
def test_a_childs_namespace_names_the_node_and_task_that_called_it(mode):
    child, ids = chain("a").compile(mode), []

    def twice(state, runtime):
        ids.append(runtime.execution_info.task_id)
        child.invoke({})
        child.invoke({})

    paths = [path for path, _ in saved(chain(twice=twice)).stream({}, THREAD, subgraphs=True)]

    assert paths == [*([("twice",)] * 2 if mode else [(f"twice:{ids[0]}",), (f"twice:{ids[0]}", "1")]), ()]


@both_drivers
@pytest.mark.parametrize(("mode", "child_starts"), [(None, 1), (True, 1), (False, 3)])
def test_on_resume_the_node_restarts_and_a_child_that_keeps_checkpoints_goes_on(via, mode, child_starts):
    outer, inner = Counted("outer"), Counted("inner")
    child = chain(inner=inner, one=ask("one"), two=ask("two")).compile(mode)
    graph = via(saved(chain(node=lambda state: child.invoke(outer(state)))))

    second = graph.invoke(answers(graph.invoke({}, THREAD), one=1), THREAD)

    assert graph.invoke(answers(second, two=2), THREAD)["trail"] == ["outer", "inner", 1, 2]
    assert (outer.calls, inner.calls) == (3, child_starts)


@pytest.mark.parametrize(("mode", "remembered"), [(None, 1), (False, 1), (True, 2)])
def test_only_a_child_compiled_with_true_remembers_earlier_calls(mode, remembered):
    child = chain("a").compile(mode)
    graph = saved(chain(node=lambda state: {"value": len(child.invoke({})["trail"])}))
    graph.invoke({}, THREAD)

    assert graph.invoke({}, THREAD)["value"] == remembered


def test_a_child_that_remembers_still_runs_when_its_call_follows_a_question():
    child = chain("a").compile(True)
    graph = saved(chain(node=lambda state: {"value": child.invoke(ask("?")(state))["trail"]}))
    for answer in (1, 2):
        graph.invoke({}, THREAD)
        result = graph.invoke(Command(resume=answer), THREAD)

    assert result["value"] == [1, "a", 2, "a"]


def test_a_fork_leaves_behind_what_a_child_remembered_on_the_old_branch():
    child = chain("a").compile(True)
    graph = saved(chain(node=lambda state: {"value": len(child.invoke({})["trail"])}))
    graph.invoke({}, THREAD)
    after_one = graph.get_state(THREAD).config
    graph.invoke({}, THREAD)

    assert graph.invoke({}, after_one)["value"] == 2


def test_parallel_children_each_get_their_own_answer():
    child = chain(asks=lambda state: {"trail": [(state["value"], interrupt(state["value"]))]}).compile()
    builder = chain(spread=lambda state: Command(goto=[Send("sub", {"value": name}) for name in "xy"]))
    graph = saved(builder.add_node("sub", lambda given: {"trail": child.invoke(given)["trail"]}))
    paused = graph.invoke({}, THREAD)

    assert asked(graph.invoke(answers(paused, y=2), THREAD)) == ["x"]
    assert graph.invoke(answers(paused, x=1), THREAD)["trail"] == [("x", 1), ("y", 2)]


def test_an_answered_question_is_no_longer_listed_at_a_childs_breakpoint():
    graph = saved(chain(sub=chain(a=ask("?"), b=mark("b")).compile(interrupt_before=["b"])))
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume="yes"), THREAD)

    assert graph.get_state(THREAD).interrupts == ()
    assert graph.invoke(None, THREAD) == {"trail": ["yes", "b"]}


@both_drivers
@pytest.mark.parametrize("depth", [1, 3])
def test_a_paused_childs_state_can_be_read_and_updated(via, depth):
    graph = via(saved(nested(chain("a", b=lambda s: {"trail": [interrupt("?"), s["value"]]}), depth)))
    paused = graph.invoke({"value": "old"}, THREAD)
    inner = innermost(graph)

    graph.update_state(inner.config, {"value": "new"})

    assert (inner.values, inner.next) == ({"trail": ["a"], "value": "old"}, ("b",))
    assert graph.invoke(answers(paused, **{"?": "yes"}), THREAD)["trail"] == ["a", "yes", "new"]


@both_drivers
@pytest.mark.parametrize("called", [False, True], ids=["as node", "called"])
@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("update", [None, {"trail": ["edit"]}], ids=["replay", "fork"])
def test_time_travel_into_a_child_runs_only_what_follows_its_checkpoint(via, called, depth, update):
    a, b = Counted("a"), Counted("b")
    graph = via(saved(nested(chain(a=a, b=b, c=ask("?")), depth, called=called)))
    graph.invoke({}, THREAD)
    ns = innermost(graph).config["configurable"]["checkpoint_ns"]
    past = checkpoint_before(graph, "b", {"configurable": {"thread_id": "t", "checkpoint_ns": ns}})
    graph.invoke(Command(resume="first"), THREAD)

    assert asked(graph.invoke(None, graph.update_state(past, update) if update else past)) == ["?"]

    edits = ["edit"] if update else []
    assert graph.invoke(Command(resume="second"), THREAD)["trail"] == ["a", *edits, "b", "second"]
    assert (a.calls, b.calls) == (1, 2)


def test_a_fork_of_a_child_takes_back_the_graph_around_it_which_had_moved_on():
    middle = chain(sub=chain(a=ask("inner")).compile(), later=ask("later"))
    graph = saved(nested(middle, 1))
    graph.invoke({}, THREAD)
    past = innermost(graph).config
    graph.invoke(Command(resume="first"), THREAD)

    assert asked(graph.invoke(None, graph.update_state(past, {"trail": ["edit"]}))) == ["inner"]
    graph.invoke(Command(resume="second"), THREAD)
    assert graph.invoke(Command(resume="last"), THREAD)["trail"] == ["edit", "second", "last"]


def test_a_replay_from_before_a_child_starts_it_over():
    inner = Counted("a")
    graph = saved(chain(sub=chain(a=inner, b=ask("?")).compile()))
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume="first"), THREAD)

    assert asked(graph.invoke(None, checkpoint_before(graph, "sub"))) == ["?"]
    assert inner.calls == 2


@both_drivers
@pytest.mark.parametrize("called", [False, True], ids=["as node", "called"])
def test_a_parent_command_leaves_the_child_and_goes_one_level_up(via, called):
    leave = Command(graph=Command.PARENT, update={"trail": ["up"]}, goto="target")
    child = chain(leave=lambda state: leave, never=mark("never"))
    middle = nested(child, 1, called=called).add_node("target", mark("middle"))
    graph = saved(nested(middle, 1).add_node("target", mark("outer")))

    assert via(graph).invoke({}, THREAD)["trail"] == ["up", "middle"]


def test_a_childs_private_fields_stay_out_of_the_parents_values_and_updates():
    class Output(TypedDict):
        value: int

    child = StateGraph(State, output_schema=Output).add_node("a", lambda s: {"trail": ["secret"], "value": 1})
    graph = fan(sub=child.add_edge(START, "a").compile()).compile()

    chunks = list(graph.stream({}, stream_mode=["values", "updates"], subgraphs=True))

    assert [data for path, _, data in chunks if path] == [{"a": {"value": 1}}, {"value": 1}]


def test_a_graph_with_its_own_saver_and_thread_runs_apart_inside_a_node():
    other, elsewhere = saved(chain("x")), {"configurable": {"thread_id": "other"}}
    graph = saved(chain(node=lambda state: {"value": other.invoke({}, elsewhere)["trail"]}))
    graph.invoke({}, THREAD)

    assert graph.invoke({}, THREAD)["value"] == other.get_state(elsewhere).values["trail"] == ["x", "x"]
