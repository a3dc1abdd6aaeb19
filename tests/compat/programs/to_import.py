"""Graphs that LangGraph starts and Redraft continues. As a script: write their threads to a database."""

import operator
import sys
from dataclasses import dataclass
from typing import Annotated, TypedDict

from langgraph.channels import DeltaChannel
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel


class Order(BaseModel):
    count: int


@dataclass
class Parcel:
    order: Order


def extend(old, writes):
    return old + [item for write in writes for item in write]


class Plain(TypedDict, total=False):
    log: Annotated[list, operator.add]


class Rich(Plain, total=False):
    deltas: Annotated[list, DeltaChannel(extend, snapshot_frequency=3)]
    anything: object


def says(name):
    return lambda state: {"log": [name]}


def asks(state):
    return {"log": [interrupt("first"), interrupt("second")]}


def asks_alike(state):
    return {"log": [interrupt("again") for _ in range(3)]}


def line(*nodes, schema=Plain):
    return (
        StateGraph(schema).add_sequence([(f"n{at}", n) for at, n in enumerate(nodes)]).add_edge(START, "n0")
    )


def wide():
    builder = StateGraph(Plain).add_node("late", says("late"), defer=True).add_node("ask", asks)
    builder.add_node("sub", line(says("inner"), asks).compile()).add_node("sent", lambda n: {"log": [n]})
    for name in ("a", "b", "c", "joined"):
        builder.add_node(name, says(name))
    for edge in (START, "a"), ("a", "b"), ("a", "late"), (["a", "c", "ask"], "joined"):
        builder.add_edge(*edge)
    sends = [Send("sent", 1), Send("sub", {"log": ["x"]}), Send("sub", {"log": ["y"]})]
    return builder.add_conditional_edges("b", lambda state: ["c", "ask", *sends])


def stopped_sends():
    builder = StateGraph(Plain).add_node("sub", line(says("a"), says("b")).compile(interrupt_before=["n1"]))
    return builder.add_conditional_edges(START, lambda state: [Send("sub", {"log": [n]}) for n in range(3)])


rich = line(*[lambda state, n=n: {"deltas": [n]} for n in range(4)], asks, schema=Rich)
nested = line(says("a"), line(says("b"), line(says("c"), asks).compile()).compile())


def graphs(saver):
    double = task(lambda n: 2 * n, name="double")

    @entrypoint(checkpointer=saver)
    def function(given):
        return {"log": [interrupt("first"), interrupt("second")]}

    @entrypoint(checkpointer=saver)
    def tasks(given):
        return [double(1).result(), interrupt("first"), interrupt("second")]

    builders = {
        "finished": line(says("a"), says("b")),
        "forked": line(says("a"), says("b")),
        "questions": line(says("a"), asks),
        "alike": line(asks_alike),
        "wide": wide(),
        "nested": nested,
        "remembers": line(says("a"), line(says("b"), asks).compile(checkpointer=True)),
        "stopped_sends": stopped_sends(),
        "deltas": rich,
        "updated": line(asks),
        "classes": line(lambda state: {"anything": Parcel(Order(count=2))}, asks, schema=Rich),
    }
    return {name: builder.compile(saver) for name, builder in builders.items()} | {
        "breakpoint": line(says("a"), says("b")).compile(saver, interrupt_before=["n1"]),
        "function": function,
        "tasks": tasks,
    }


def answer(graph, config, word, **more):
    """Answer each open question, or pass a breakpoint."""
    questions = graph.get_state(config).interrupts
    return graph.invoke(
        Command(resume={q.id: word for q in questions}, **more) if questions else None, config
    )


def observe(name, graph):
    """Return a thread's history, then what continuing it gives."""
    config = {"configurable": {"thread_id": name}}
    seen = [
        [s.config["configurable"]["checkpoint_id"], s.values, s.next] for s in graph.get_state_history(config)
    ]
    for word in ("two", "three", "four"):
        if (state := graph.get_state(config)).next or state.interrupts:
            seen.append([question.value for question in state.interrupts])
            answer(graph, config, word)
    return repr([*seen, graph.get_state(config).values, len(list(graph.get_state_history(config)))])


def start(saver, store):
    for name, graph in graphs(saver).items():
        config = {"configurable": {"thread_id": name}, "metadata": {"user": "ann"}}
        graph.invoke({"log": ["in"]}, config)
        if graph.get_state(config).interrupts:
            answer(graph, config, "one", **({"update": {"log": ["update"]}} if name == "updated" else {}))
        if name == "forked":
            graph.invoke(
                None, graph.update_state(list(graph.get_state_history(config))[1].config, {"log": [0]})
            )
    store.put(("users", "ann"), "likes", {"tea": True})
    store.put(("sessions",), "s", {"n": 1}, ttl=60)


def main(action, location):
    if "://" in location:
        from langgraph.checkpoint.postgres import PostgresSaver as Saver
        from langgraph.store.postgres import PostgresStore as Store
    else:
        from langgraph.checkpoint.sqlite import SqliteSaver as Saver
        from langgraph.store.sqlite import SqliteStore as Store
    with Saver.from_conn_string(location) as saver, Store.from_conn_string(location) as store:
        if action == "start":
            saver.setup()
            store.setup()
            return start(saver, store)
        for name, graph in graphs(saver).items():
            if name != "tasks":
                print(name, observe(name, graph))


if __name__ == "__main__":
    main(*sys.argv[1:])
