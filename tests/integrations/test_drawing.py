"""Drawings, against LangGraph's for the same program."""

import random
from importlib import import_module
from itertools import pairwise
from types import SimpleNamespace
from typing import Literal, TypedDict

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.graph import Graph
from langchain_core.tools import tool

from redraft.constants import END, START
from redraft.errors import UnsupportedError


class State(TypedDict):
    n: int


def api(package):
    return SimpleNamespace(
        StateGraph=import_module(f"{package}.graph").StateGraph,
        Command=import_module(f"{package}.types").Command,
        entrypoint=import_module(f"{package}.func").entrypoint,
        ToolNode=import_module(f"{package}.prebuilt").ToolNode,
    )


OURS, THEIRS = api("redraft"), api("langgraph")


def never(state):
    raise AssertionError("Drawing must run nothing")


def returning(hint, name="hinted"):
    def function(state):
        never(state)

    function.__name__, function.__annotations__ = name, {"return": hint}
    return function


def chain(lib, *actions, prefix="n"):
    builder = lib.StateGraph(State)
    names = [f"{prefix}{index}" for index in range(len(actions))]
    for name, action in zip(names, actions, strict=True):
        builder.add_node(name, action)
    for source, target in pairwise([START, *names]):
        builder.add_edge(source, target)
    return builder


def add_random_node(lib, chance, builder, name, targets, depth):
    action, options, some = never, {}, chance.sample(targets, chance.randint(1, 2))
    match chance.randrange(14):
        case 0:
            action = returning(lib.Command[Literal[*some]])
        case 1:
            options["destinations"] = tuple(some)
        case 2:
            options["destinations"] = {target: chance.choice(["go", "Stop", target]) for target in some}
        case 3:
            options["error_handler"] = never
        case 4:
            action, options["metadata"] = RunnableLambda(never), {"team": "a"}
        case 5 | 6 if depth < 2:
            action = random_graph(lib, chance, name, depth + 1)
    builder.add_node(name, action, defer=chance.random() < 0.15, **options)


def add_random_edge(chance, builder, names, index):
    source, targets = chance.choice([START, *names, *names]), [*names, END]
    some = chance.choices(targets, k=chance.randint(1, 3))
    router = returning(str, f"route{index}")
    match chance.randrange(9):
        case 0:
            builder.add_conditional_edges(source, router, some)
        case 1:
            keys = chance.sample([True, 2, "yes", "No", "a"], len(some))
            builder.add_conditional_edges(source, router, dict(zip(keys, some, strict=True)))
        case 2:
            builder.add_conditional_edges(source, returning(Literal[*some], router.__name__))
        case 3:
            builder.add_conditional_edges(source, router)
        case 4 if len(names) > 1:
            builder.add_edge(chance.sample(names, 2), some[0])
        case _:
            builder.add_edge(source, some[0])


def random_graph(lib, chance, prefix="", depth=0):
    names = [prefix + letter for letter in chance.sample("abcdeZ", chance.randint(1, 6 - 2 * depth))]
    builder = lib.StateGraph(State)
    for name in names:
        add_random_node(lib, chance, builder, name, [*names, END], depth)
    for source, target in pairwise([START, *names[: chance.randint(1, len(names))]]):
        builder.add_edge(source, target)
    for index in range(chance.randint(0, len(names) + 2)):
        add_random_edge(chance, builder, names, index)
    before, after = ([name for name in names if chance.random() < 0.1] for _ in range(2))
    return builder.compile(interrupt_before=before, interrupt_after=after)


def assert_same_drawing(ours, theirs, note=None):
    assert ours.to_json() == theirs.to_json(), note
    assert ours.draw_mermaid() == theirs.draw_mermaid(), note


def test_random_graphs_are_drawn_as_langgraph_draws_them(seeds=range(150)):
    compared = 0
    for seed in seeds:
        xray = (False, True, 1, 2)[seed % 4]
        ours = random_graph(OURS, random.Random(seed)).get_graph(xray=xray)
        try:
            theirs = random_graph(THEIRS, random.Random(seed)).get_graph(xray=xray)
        except TypeError:  # It cannot draw a route that is declared both with and without a label.
            continue
        assert_same_drawing(ours, theirs, f"seed {seed}")
        compared += 1
    assert compared > 0.8 * len(seeds)


def ring(lib):
    return chain(lib, *[never] * 17).add_edge("n16", "n0").compile()


def breakpoints_everywhere(lib):
    return chain(lib, never, never).compile(interrupt_before="*", interrupt_after="*")


def default_handler(lib):
    builder = chain(lib, never).set_node_defaults(error_handler=never)
    return builder.add_node("own", never, error_handler=never).add_edge("n0", "own").compile()


def optional_command(lib):
    builder = chain(lib, returning(lib.Command[Literal["far", "__end__"]] | dict))
    return builder.add_node("far", never).compile()


def kinds_of_node(lib):
    class Callable:
        def __call__(self, state): ...

    async def waiting(state): ...

    def yielding(state):
        yield state

    lookup = tool("lookup", description="Looks up")(never)
    return chain(
        lib, Callable(), waiting, yielding, lookup, RunnableLambda(never) | never, {"n": never}
    ).compile()


def prebuilt_tools(lib):
    tools = lib.ToolNode([tool(name, description="A tool")(never) for name in ("lookup", "add")])
    builder = chain(lib, lib.ToolNode([]), tools, tools.with_config(tags=["a"]), tools.with_retry())
    return builder.compile(interrupt_before=["n1"])


def entrypoint(lib):
    return lib.entrypoint()(returning(int, "flow"))


def entrypoint_as_node(lib):
    return chain(lib, never, entrypoint(lib)).compile()


def entrypoint_calling_a_graph(lib):
    inner = chain(lib, never, never).compile()

    @lib.entrypoint()
    def flow(value):
        return inner.invoke(value)

    return flow


def three_levels(lib):
    inner = chain(lib, never, never, prefix="inner").compile()
    middle = chain(lib, never, lambda state: inner.invoke(state), prefix="middle").compile()
    return chain(lib, middle, never).compile()


@pytest.mark.parametrize("xray", [False, True, 1])
@pytest.mark.parametrize(
    "program",
    [
        ring,
        breakpoints_everywhere,
        default_handler,
        optional_command,
        kinds_of_node,
        prebuilt_tools,
        entrypoint,
        entrypoint_as_node,
        entrypoint_calling_a_graph,
        three_levels,
    ],
)
def test_a_program_is_drawn_as_langgraph_draws_it(program, xray):
    assert_same_drawing(program(OURS).get_graph(xray=xray), program(THEIRS).get_graph(xray=xray))


def test_a_node_holds_the_users_own_runnable():
    runnable, inner = RunnableLambda(never), chain(OURS, never).compile()
    drawing = chain(OURS, runnable, inner, never).compile().get_graph()
    assert isinstance(drawing, Graph)
    assert drawing.nodes["n0"].data is runnable
    assert drawing.nodes["n1"].data is inner
    assert drawing.nodes["n2"].data.func is never
    with_tools = prebuilt_tools(OURS).get_graph()
    assert list(with_tools.nodes["n1"].data.tools_by_name) == ["lookup", "add"]


def test_a_png_from_a_web_service_is_refused():
    with pytest.raises(UnsupportedError, match="web service"):
        chain(OURS, never).compile().get_graph().draw_mermaid_png()
