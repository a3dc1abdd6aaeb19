"""The graphs whose threads the fixtures hold. Release 0.1.0 ran this file too, so leave it as it is."""

import operator
import os
import time
from typing import Annotated, TypedDict

from redraft.graph import START, StateGraph
from redraft.types import Send, interrupt

API_KEY = "sk-not-a-real-key"


class State(TypedDict, total=False):
    topic: str
    draft: str
    log: Annotated[list, operator.add]


def choose(state):
    return {"topic": state["topic"].lower()}


def write(state):
    return {"draft": f"About {state['topic']}"}


def ask(state):
    return {"log": [interrupt("Send?")]}


def send(state):
    return {"log": [f"sent {state['draft']}"]}


def rename(state):
    return {"draft": f"{state['draft']}, by {interrupt('Name?')}"}


def pay(amount):
    if amount > 50:
        interrupt(f"Pay {amount}?")
    return {"log": [f"paid {amount}"]}


def call(state, config):
    if state["topic"] == "slow" and os.environ.get("HOLD_SLOW_RUNS"):
        time.sleep(600)
    has_key = config["configurable"].get("openai_api_key") == API_KEY
    return {"log": [f"{state['topic']} {'with' if has_key else 'without'} the key"]}


def chain(*nodes):
    return StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0].__name__)


asking = chain(choose, write, ask, send).compile()
gated = chain(write, send).compile(interrupt_before=["send"])
nested = chain(write).add_node("inner", chain(choose, rename).compile()).add_edge("write", "inner").compile()
paying = (
    StateGraph(State)
    .add_node(pay)
    .add_conditional_edges(START, lambda state: [Send("pay", amount) for amount in (10, 60, 90)])
    .compile()
)
calling = chain(write, call).compile()
