"""Small graphs for the engine's tests."""

import asyncio
import operator
from typing import Annotated, Any

import pytest
from typing_extensions import TypedDict

from redraft.checkpoint.memory import InMemorySaver
from redraft.graph import START, StateGraph
from redraft.types import Command, interrupt

THREAD = {"configurable": {"thread_id": "t"}}
PATIENCE = 10
"""Seconds to wait for something that must happen, so that a fault fails the test rather than hanging it."""


class State(TypedDict, total=False):
    trail: Annotated[list, operator.add]
    value: Any


def mark(label):
    return lambda state: {"trail": [label]}


def ask(*questions):
    return lambda state: {"trail": [interrupt(question) for question in questions]}


def _add(builder, names, nodes):
    """A name alone is a node that marks the trail. A `(node, options)` pair gives `add_node` options."""
    nodes = {name: mark(name) for name in names} | nodes
    for name, node in nodes.items():
        action, options = node if isinstance(node, tuple) else (node, {})
        builder.add_node(name, action, **options)
    return list(nodes)


def chain(*names, schema=State, **nodes):
    """Return a builder that runs the nodes one after another."""
    builder = StateGraph(schema)
    names = _add(builder, names, nodes)
    for start, end in zip([START, *names], names, strict=False):
        builder.add_edge(start, end)
    return builder


def fan(*names, schema=State, **nodes):
    """Return a builder that runs the nodes in one step."""
    builder = StateGraph(schema)
    for name in _add(builder, names, nodes):
        builder.add_edge(START, name)
    return builder


def saved(builder, **options):
    return builder.compile(InMemorySaver(), **options)


def asked(result):
    return sorted(question.value for question in result.get("__interrupt__", ()))


def answers(result, **by_question):
    """Return the `Command` that answers these of a result's questions by id."""
    ids = {question.value: question.id for question in result["__interrupt__"]}
    return Command(resume={ids[question]: answer for question, answer in by_question.items()})


def checkpoint_before(graph, node, config=THREAD):
    """Return the config of the oldest checkpoint at which a node was due."""
    return [state.config for state in graph.get_state_history(config) if node in state.next][-1]


class Counted:
    """A node that counts its calls, and first raises the given errors, one a call."""

    def __init__(self, label, *errors):
        self.label, self.errors, self.calls = label, list(errors), 0

    def __call__(self, state):
        self.calls += 1
        if self.errors:
            raise self.errors.pop(0)
        return {"trail": [self.label]}


class Awaited:
    """Serves a graph's sync methods with its async ones."""

    def __init__(self, graph):
        self.graph = graph

    def __getattr__(self, name):
        async def call(*args, **options):
            result = getattr(self.graph, f"a{name}")(*args, **options)
            return [item async for item in result] if hasattr(result, "__aiter__") else await result

        return lambda *args, **options: asyncio.run(call(*args, **options))


both_drivers = pytest.mark.parametrize("via", [lambda graph: graph, Awaited], ids=["sync", "async"])
