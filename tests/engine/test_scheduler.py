import pytest

from redraft.errors import EmptyInputError, GraphRecursionError, InvalidUpdateError
from redraft.graph import END
from redraft.types import Command, Send
from tests.support.building import THREAD, Counted, ask, both_drivers, chain, fan, mark, saved


def echo(argument):
    return {"trail": [argument]}


@both_drivers
def test_writes_apply_by_node_name_and_then_sends_in_the_order_sent(via):
    builder = fan("z", "m", "a").add_node(echo)
    builder.add_conditional_edges("__start__", lambda state: [Send("echo", n) for n in range(12, 0, -1)])

    assert via(builder.compile()).invoke({})["trail"] == ["a", "m", "z", *range(12, 0, -1)]


def test_a_router_sees_its_own_nodes_writes_and_not_its_siblings():
    builder = fan("a", "b").add_node(echo).add_conditional_edges("b", lambda s: Send("echo", s["trail"]))

    assert builder.compile().invoke({"trail": ["in"]})["trail"] == ["in", "a", "b", ["in", "b"]]


def test_goto_adds_to_the_static_edges():
    builder = chain(
        start=lambda s: Command(update={"value": 1}, goto=["extra", Send("echo", 2)]), usual=mark(1)
    )
    builder.add_node("extra", mark(0)).add_node(echo)

    assert builder.compile().invoke({}) == {"trail": [0, 1, 2], "value": 1}


def test_a_join_waits_for_all_its_sources_on_every_round():
    builder = chain("a", "b").add_node("c", mark("c")).add_node("join", mark("join"))
    builder.add_edge("b", "c").add_edge(["a", "c"], "join")
    builder.add_conditional_edges("join", lambda state: "a" if len(state["trail"]) < 8 else END)

    assert builder.compile().invoke({})["trail"] == ["a", "b", "c", "join"] * 2


def test_a_deferred_node_runs_once_after_the_longest_branch():
    builder = chain("a", "b", "c").add_node("last", mark("last"), defer=True)
    builder.add_edge("a", "last").add_edge("b", "last")

    assert builder.compile().invoke({})["trail"] == ["a", "b", "c", "last"]


def test_a_router_that_leaves_its_map_is_told_the_choices():
    graph = chain("a").add_conditional_edges("a", lambda state: "maybe", {"yes": END}).compile()

    with pytest.raises(KeyError, match=r"one of \['yes'\]"):
        graph.invoke({})


def test_the_recursion_limit_stops_a_loop_which_can_then_go_on():
    graph = saved(chain("a").add_conditional_edges("a", lambda s: "a" if len(s["trail"]) < 5 else END))

    with pytest.raises(GraphRecursionError, match="limit of 3"):
        graph.invoke({}, {**THREAD, "recursion_limit": 3})

    assert len(graph.get_state(THREAD).values["trail"]) == 3
    assert len(graph.invoke(None, THREAD)["trail"]) == 5


def test_the_default_recursion_limit_is_langgraphs():
    with pytest.raises(GraphRecursionError, match="limit of 10007"):
        chain(a=lambda state: None).add_edge("a", "a").compile().invoke({})


@both_drivers
def test_steps_are_numbered_from_minus_one_and_go_on_across_runs(via):
    graph = via(saved(chain("a")))
    graph.invoke({}, THREAD)
    graph.invoke({}, THREAD)

    history = list(graph.get_state_history(THREAD))[::-1]

    assert [state.metadata["step"] for state in history] == [-1, 0, 1, 2, 3, 4]
    assert [state.metadata["source"] for state in history] == ["input", "loop", "loop"] * 2
    assert [state.next for state in history] == [("__start__",), ("a",), ()] * 2
    assert [state.parent_config for state in history] == [None, *(s.config for s in history[:-1])]


@both_drivers
@pytest.mark.parametrize("pause", [{"interrupt_before": ["b"]}, {"interrupt_after": ["a"]}])
def test_a_breakpoint_pauses_when_compiled_in_or_given_to_one_call(via, pause):
    for graph, options in ((saved(chain("a", "b"), **pause), {}), (saved(chain("a", "b")), pause)):
        assert via(graph).invoke({}, THREAD, **options) == {"trail": ["a"]}
        assert graph.get_state(THREAD).next == ("b",)
        assert via(graph).invoke(None, THREAD, **options) == {"trail": ["a", "b"]}


@both_drivers
def test_finished_siblings_show_on_the_head_and_do_not_run_again(via):
    sibling = Counted("a")
    graph = via(saved(fan(a=sibling, b=ask("?"))))
    graph.invoke({}, THREAD)
    head = graph.get_state(THREAD)

    assert (head.values, head.next) == ({"trail": ["a"]}, ("b",))
    assert graph.get_state(head.config).values == {"trail": []}
    assert graph.invoke(Command(resume="b"), THREAD) == {"trail": ["a", "b"]}
    assert sibling.calls == 1


def test_new_input_discards_the_unfinished_step():
    graph = saved(fan("a", b=ask("?")))
    graph.invoke({}, THREAD)

    assert graph.invoke({"trail": ["again"]}, THREAD)["trail"] == ["again", "a"]


def test_clashing_writes_beside_a_question_fail_when_the_step_ends():
    graph = saved(fan(a=lambda s: {"value": 1}, b=lambda s: {"value": 2}, c=ask("?")))
    graph.invoke({}, THREAD)

    with pytest.raises(InvalidUpdateError, match="'value'"):
        graph.invoke(Command(resume="yes"), THREAD)
    assert graph.get_state(THREAD).values == {"trail": ["yes"]}


@both_drivers
def test_a_failure_names_its_node_and_the_thread_goes_on_from_there(via):
    first = Counted("a")
    graph = via(saved(chain(a=first, b=Counted("b", OSError("down")))))

    with pytest.raises(OSError, match="During task with name 'b'"):
        graph.invoke({}, THREAD)

    assert "down" in graph.get_state(THREAD).tasks[0].error
    assert graph.invoke(None, THREAD) == {"trail": ["a", "b"]}
    assert first.calls == 1


@both_drivers
def test_after_a_router_raised_only_the_router_runs_again(via):
    node, router = Counted("a"), Counted("b", OSError())
    builder = chain(a=node).add_node("b", mark("b")).add_conditional_edges("a", lambda s: router(s)["trail"])
    graph = via(saved(builder))
    with pytest.raises(OSError):
        graph.invoke({}, THREAD)

    assert graph.get_state(THREAD).next == ("a",)
    assert graph.invoke(None, THREAD) == {"trail": ["a", "b"]}
    assert (node.calls, router.calls) == (1, 2)


def test_a_call_that_cannot_start_says_why():
    with pytest.raises(EmptyInputError, match="no run to continue"):
        saved(chain("a")).invoke(None, THREAD)
    with pytest.raises(ValueError, match="thread_id"):
        saved(chain("a")).invoke({})
    with pytest.raises(RuntimeError, match="without checkpointer"):
        chain("a").compile().invoke(Command(resume="yes"))
    with pytest.raises(ValueError, match="durability must be"):
        saved(chain("a")).invoke({}, THREAD, durability="always")


def test_a_goto_given_to_one_thread_does_not_change_the_route_of_another():
    builder = chain("a", "b").add_node("extra", mark("extra"))
    graph, other = saved(builder, interrupt_before=["b"]), {"configurable": {"thread_id": "other"}}
    for config in (THREAD, other):
        graph.invoke({}, config)

    assert graph.invoke(Command(goto="extra"), THREAD)["trail"] == ["a", "b", "extra"]
    assert graph.invoke(None, other)["trail"] == ["a", "b"]
    graph.invoke({}, other)
    assert graph.get_state(other).next == ("b",)


def test_history_lists_each_of_a_nodes_writes_to_one_field():
    commands = [*(Command(update={"trail": [n]}) for n in range(3)), Command(update={"value": 1})]
    graph = saved(chain(a=lambda state: commands))
    graph.invoke({}, THREAD)

    (task,) = list(graph.get_state_history(THREAD))[1].tasks
    assert task.result == {"trail": {"$writes": [[0], [1], [2]]}, "value": 1}
