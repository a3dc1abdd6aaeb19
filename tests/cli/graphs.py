"""The graphs that the command's tests run. Each node notes its call in calls.txt."""

import asyncio
import operator
import os
import time
from typing import Annotated, Literal, TypedDict

from redraft.func import entrypoint, task
from redraft.graph import START, StateGraph
from redraft.review import Editable
from redraft.types import Command, Send, interrupt


class State(TypedDict, total=False):
    text: str
    count: int
    locked: bool
    notes: Annotated[list[str], operator.add]


def called(name):
    with open("calls.txt", "a") as file:
        print(name, file=file)


def chain(*nodes, **options):
    builder = StateGraph(State).add_sequence(list(nodes))
    builder.set_entry_point(next(iter(builder.nodes)))
    return builder.compile(**options)


def write(state):
    called("write")
    return {"text": state.get("text", "takes 14 days"), "count": 1, "locked": True}


def publish(state):
    called("publish")
    print("a node's own output")
    return {"notes": [state["text"]]}


async def publish_later(state):
    await asyncio.sleep(0)
    return {"notes": [state["text"]]}


def ask(state):
    return {"notes": [repr(interrupt("First?")), repr(interrupt("Second?"))]}


def choose(state):
    return {"text": interrupt("Which?", response_schema=Literal["tea", "coffee"])}


def fragile(state):
    if not os.path.exists("mended"):
        raise OSError("the \x1b[2Jprinter is on fire")
    return {"count": 2}


def stuck(state):
    print("stuck", flush=True)
    while not os.path.exists("mended"):
        time.sleep(0.01)


def greet(state, runtime, config):
    return {"text": f"{runtime.context['greeting']} {config['configurable']['name']}"}


def route(state) -> Command[Literal["write", "publish"]]:
    return Command(update={"text": "routed"}, goto="write")


def remember(state, store):
    store.put(("seen",), state["text"], {})
    return {"count": len(store.search(("seen",)))}


def pay(state):
    called(f"paid-{state['count']}")


def confirm(state):
    if state["count"] < 10 or interrupt(f"Pay {state['count']}?") is True:
        pay(state)


def hand_over(state) -> Command[Literal["pay"]]:
    return Command(goto=Send("pay", {"count": state["count"]}))


POLICY = {"text": Editable(), "count": Editable(roles={"finance"}), "notes": Editable()}
review = chain(write, publish, interrupt_before=["publish"], editable=POLICY)
review_async = chain(write, ("publish", publish_later), interrupt_before=["publish"])
twice = chain(write, publish, ("again", publish), interrupt_before=["publish", "again"])
straight = chain(write, publish)
questions = chain(ask)
choice = chain(choose)
failing = chain(write, fragile)
hanging = chain(write, stuck)
hanging_inside = chain(("inner", hanging))
greeting = chain(write, greet, interrupt_before=["greet"])
nested = chain(("inner", review))
remembering = chain(remember)
paying = chain(confirm)
paying_inside = chain(("outer", chain(("inner", paying))))
handing = (
    StateGraph(State)
    .add_node(hand_over)
    .add_node(pay)
    .add_edge(START, "hand_over")
    .compile(interrupt_before=["pay"])
)
handing_inside = chain(("inner", handing))


def effect():
    builder = StateGraph(State).add_node(write).add_node(publish, rerun="ask")
    return builder.add_edge(START, "write").add_edge("write", "publish")


def nested_effect():
    return chain(("inner", effect().compile()))


def routed():
    return StateGraph(State).add_node(route).add_node(write).add_node(publish).add_edge(START, "route")


def parallel():
    builder = StateGraph(State).add_node("ask", lambda name: {"notes": [f"{name}={interrupt(name)}"]})
    return builder.add_conditional_edges(START, lambda state: [Send("ask", "a"), Send("ask", "b")])


def converting():
    def convert(state, runtime):
        return [Send("pay", {"count": state["count"] * runtime.context["rate"]})]

    builder = StateGraph(State).add_node(write).add_node(pay).add_edge(START, "write")
    return builder.add_conditional_edges("write", convert).compile(interrupt_before=["pay"])


def nested_parallel():
    return chain(("inner", parallel().compile()))


def declared():
    return StateGraph(State).add_node(write).add_conditional_edges(START, lambda state: "write", ["write"])


def endless():
    return StateGraph(State).add_node(write).add_edge(START, "write").add_edge("write", "write")


@task
async def double(number):
    return 2 * number


@entrypoint()
async def functional(number):
    return await double(number) + interrupt("Add?")
