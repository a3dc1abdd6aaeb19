import pytest
from pydantic import BaseModel

from redraft.errors import InvalidEditError, InvalidUpdateError
from redraft.graph import END
from redraft.types import Command, Overwrite, Send, StateUpdate
from tests.support.building import (
    THREAD,
    Counted,
    answers,
    ask,
    both_drivers,
    chain,
    checkpoint_before,
    fan,
    mark,
    saved,
)

EDIT = {"trail": ["edit"]}


def paused(builder, before):
    graph = saved(builder, interrupt_before=before)
    graph.invoke({"value": "left"}, THREAD)
    return graph


@both_drivers
def test_an_update_runs_the_reducers_and_acts_as_a_step_of_its_node(via):
    graph = via(paused(chain("a", "b", "c"), ["b"]))

    graph.update_state(THREAD, EDIT, as_node="b")

    assert graph.get_state(THREAD).metadata["source"] == "update"
    assert graph.invoke(None, THREAD)["trail"] == ["a", "edit", "c"]


@pytest.mark.parametrize("as_node", [None, False, True, "a"])
def test_an_update_as_the_last_node_runs_its_routers_again(as_node):
    builder = chain("a").add_node("left", mark("left")).add_node("right", mark("right"))
    graph = paused(builder.add_conditional_edges("a", lambda state: state["value"]), ["left"])

    graph.update_state(THREAD, {"value": "right", "trail": Overwrite([])}, as_node)

    assert graph.invoke(None, THREAD)["trail"] == ["right"]


@pytest.mark.parametrize("goto", ["b", Send("b", {})], ids=["goto", "send"])
def test_updates_keep_what_a_command_chose(goto):
    graph = paused(chain(a=lambda state: Command(goto=goto)).add_node("b", mark("b")), ["b"])

    graph.update_state(THREAD, EDIT)
    graph.update_state(THREAD, EDIT)

    assert graph.invoke(None, THREAD)["trail"] == ["edit", "edit", "b"]


@pytest.mark.parametrize("as_node", [None, "a"])
@pytest.mark.parametrize("defer", [False, True], ids=["join", "deferred"])
def test_an_update_keeps_a_node_that_had_waited_for_its_turn(as_node, defer):
    builder = fan("a", "b").add_node("c", mark("c"), defer=defer).add_edge("b" if defer else ["a", "b"], "c")
    graph = paused(builder, ["c"])

    graph.update_state(THREAD, EDIT, as_node)

    assert graph.invoke(None, THREAD)["trail"] == ["a", "b", "edit", "c"]


@both_drivers
def test_an_update_keeps_finished_siblings_and_open_questions_with_their_ids(via):
    sibling = Counted("a")
    graph = via(saved(fan(a=sibling, b=ask("b"))))
    result = graph.invoke({}, THREAD)

    graph.update_state(THREAD, EDIT)

    assert list(graph.get_state(THREAD).interrupts) == result["__interrupt__"]
    assert graph.invoke(answers(result, b="B"), THREAD)["trail"] == ["a", "edit", "B"]
    assert sibling.calls == 1


def test_an_update_in_place_of_a_paused_node_keeps_its_siblings_writes_and_edges():
    graph = saved(fan("a", b=ask("?")).add_node("c", mark("c")).add_edge("a", "c"))
    graph.invoke({}, THREAD)

    graph.update_state(THREAD, EDIT, as_node="b")

    assert graph.invoke(None, THREAD) == {"trail": ["a", "edit", "c"]}


def test_an_update_as_the_end_clears_what_is_due():
    graph = paused(chain("a", "b"), ["b"])

    graph.update_state(THREAD, None, as_node=END)

    assert graph.get_state(THREAD).next == ()


def beside_a_question():
    """After `a`, `b` has finished and leads to `d`, while `c` asks."""
    builder = chain("a", "b", "d").add_node("c", ask("?")).add_edge("a", "c")
    (graph := saved(builder)).invoke({}, THREAD)
    return graph


def test_an_update_as_the_end_keeps_what_a_finished_sibling_leads_to():
    graph = beside_a_question()

    graph.update_state(THREAD, None, as_node=END)

    assert graph.invoke(None, THREAD) == {"trail": ["a", "b", "d"]}


@pytest.mark.parametrize("as_node", ["a", True])
def test_a_finished_node_that_an_update_starts_again_counts_once(as_node):
    graph = beside_a_question()

    graph.update_state(THREAD, EDIT, as_node)

    assert graph.invoke(Command(resume="C"), THREAD) == {"trail": ["a", "edit", "b", "C", "d"]}


def test_a_finished_node_that_an_update_routes_around_keeps_its_writes():
    builder = chain("a").add_node("b", mark("b")).add_node("c", ask("?"))
    builder.add_conditional_edges("a", lambda state: ["c"] if "edit" in state["trail"] else ["b", "c"])
    (graph := saved(builder)).invoke({}, THREAD)

    graph.update_state(THREAD, EDIT, "a")

    assert graph.invoke(Command(resume="C"), THREAD) == {"trail": ["a", "b", "edit", "C"]}


def test_an_update_as_the_last_node_loses_no_question_where_several_ran_last():
    graph = saved(fan("a", "b").add_node("c", ask("?")).add_edge("a", "c"))
    result = graph.invoke({}, THREAD)

    graph.update_state(THREAD, EDIT, as_node=True)

    assert list(graph.get_state(THREAD).interrupts) == result["__interrupt__"]


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        (lambda graph: graph.bulk_update_state(THREAD, [(EDIT, "a")]), "a list of steps"),
        (lambda graph: graph.bulk_update_state(THREAD, [[EDIT]]), "a list of steps"),
        (lambda graph: graph.update_state(THREAD, EDIT, ["a"]), "name of one node"),
        (lambda graph: list(graph.get_state_history(THREAD, before="1f0")), "must be a config"),
    ],
)
def test_an_argument_of_the_wrong_shape_is_named(call, hint):
    graph = paused(chain("a", "b"), ["b"])
    state = graph.get_state(THREAD)
    with pytest.raises(TypeError, match=hint):
        call(graph)
    assert graph.get_state(THREAD) == state


@both_drivers
def test_an_update_of_a_past_checkpoint_forks(via):
    graph = via(saved(chain("a", "b")))
    graph.invoke({}, THREAD)
    original, past = graph.get_state(THREAD).config, checkpoint_before(graph, "b")

    fork = graph.update_state(past, EDIT)

    assert graph.get_state(fork).parent_config == past
    assert graph.invoke(None, fork) == {"trail": ["a", "edit", "b"]}
    assert graph.get_state(original).values == {"trail": ["a", "b"]}


def test_a_fork_keeps_what_a_command_had_updated():
    graph = paused(chain("a", "b"), ["b"])
    graph.invoke(Command(update={"trail": ["command"]}), THREAD)

    fork = graph.update_state(checkpoint_before(graph, "b"), EDIT, as_node="a")

    assert graph.invoke(None, fork)["trail"] == ["a", "command", "edit", "b"]


def test_invoking_an_updated_head_again_does_not_repeat_its_finished_nodes():
    sibling = Counted("a")
    graph = saved(fan(a=sibling, b=ask("b")))
    head = graph.update_state(THREAD, EDIT, as_node="__start__")

    assert graph.invoke(None, head) == graph.invoke(None, head)
    assert sibling.calls == 1


@both_drivers
def test_bulk_updates_make_one_checkpoint_a_step_or_none_at_all(via):
    graph = via(saved(chain("a", "b", "c")))
    steps = [[StateUpdate({"trail": [1]}, "__start__")], [StateUpdate({"trail": [2]}, "a"), (EDIT, "b")]]

    with pytest.raises(InvalidUpdateError, match=r"Node bb does not exist.*mean 'b'"):
        graph.bulk_update_state(THREAD, [*steps, [(EDIT, "bb")]])
    graph.bulk_update_state(THREAD, steps)

    history = [(state.values["trail"], state.next) for state in graph.get_state_history(THREAD)]
    assert history == [([1, 2, "edit"], ("b", "c")), ([1], ("a",))]


def test_a_wrong_typed_update_of_a_model_is_refused_before_it_is_stored():
    class Order(BaseModel):
        quantity: int

    graph = saved(chain(schema=Order, ship=lambda state: None), interrupt_before=["ship"])
    graph.invoke({"quantity": 2}, THREAD)
    before = graph.get_state(THREAD)

    with pytest.raises(InvalidEditError, match="quantity"):
        graph.update_state(THREAD, {"quantity": "many"})
    with pytest.raises(InvalidEditError, match="quantity"):
        graph.invoke(Command(update={"quantity": "many"}), THREAD)
    assert graph.get_state(THREAD) == before


def test_an_unknown_key_in_an_update_is_ignored_with_a_warning():
    graph = paused(chain("a", "b"), ["b"])

    with pytest.warns(UserWarning, match="'valeu'.*mean 'value'"):
        graph.update_state(THREAD, {"valeu": 1})

    assert graph.get_state(THREAD).values == {"trail": ["a"], "value": "left"}
