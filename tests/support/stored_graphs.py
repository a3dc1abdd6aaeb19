"""Small graphs for testing storage. Each appends the name of every node that it calls to `calls`."""

import operator
from typing import Annotated, TypedDict

from redraft.graph import END, START, StateGraph
from redraft.types import interrupt


class State(TypedDict, total=False):
    topic: str
    draft: str
    n: int
    log: Annotated[list, operator.add]


def on(thread_id="t", **more):
    return {"configurable": {"thread_id": thread_id, **more}}


def counter(saver, until, each=lambda n: None):
    """Counts to `until`, one step for each number."""

    def count(state):
        each(n := state.get("n", 0) + 1)
        return {"n": n, "log": [n]}

    builder = StateGraph(State).add_node(count).add_edge(START, "count")
    builder.add_conditional_edges("count", lambda state: "count" if state["n"] < until else END)
    return builder.compile(checkpointer=saver)


def reviewed(saver, calls):
    """choose, then write, then ask beside aside, then send."""

    def choose(state):
        calls.append("choose")
        return {"topic": state["topic"].lower()}

    def write(state):
        calls.append("write")
        return {"draft": f"About {state['topic']}"}

    def ask(state):
        return {"log": [interrupt("Send?")]}

    def aside(state):
        calls.append("aside")
        return {"log": ["aside"]}

    def send(state):
        calls.append("send")
        return {"log": [f"sent {state['draft']}"]}

    builder = StateGraph(State).add_sequence([choose, write, ask, send]).add_node(aside)
    return builder.add_edge(START, "choose").add_edge("write", "aside").compile(checkpointer=saver)


class Inner(TypedDict, total=False):
    draft: str
    seen: Annotated[list, operator.add]


def nested(saver, calls, remembers=False):
    """A subgraph that works and then asks, between two nodes."""

    def work(state):
        calls.append("work")
        return {"seen": ["work"]}

    def ask(state):
        return {"draft": f"{interrupt('Name?')} after {len(state['seen'])}"}

    inner = StateGraph(Inner).add_sequence([work, ask]).add_edge(START, "work")
    builder = StateGraph(State).add_node("first", lambda state: {"log": ["first"]})
    builder.add_node("inner", inner.compile(checkpointer=remembers or None))
    builder.add_node("last", lambda state: {"log": [state["draft"]]})
    builder.add_edge(START, "first").add_edge("first", "inner").add_edge("inner", "last")
    return builder.compile(checkpointer=saver)


def step_of(graph, config, node):
    return next(step for step in graph.get_steps(config) if step.node == node)
