"""The graphs that the server's tests serve. They import `langgraph`, as a user's would."""

import operator
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_core.language_models import GenericFakeChatModel
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel


def chain(schema, *nodes, context=None, **options):
    builder = StateGraph(schema, context_schema=context).add_sequence(nodes)
    return builder.add_edge(START, nodes[0].__name__).compile(**options)


class Refund(TypedDict, total=False):
    topic: str
    facts: str
    draft: str
    amount: int
    verdict: str


def research(state):
    if state["topic"] == "fail":
        raise ValueError("no such topic")
    return {"facts": f"facts on {state['topic']}"}


def price(state):
    return {"amount": 100}


def write(state):
    get_stream_writer()({"writing": True})
    return {"draft": f"Draft: {state['facts']}"}


def approve(state):
    return {"verdict": interrupt({"draft": state["draft"]})}


def never_higher(old, new):
    if new > old:
        raise ValueError("it may only go down")


refund = chain(Refund, research, price, write, approve)


@task
def look_up(topic):
    return f"facts on {topic}"


def enquire(state):
    return {"facts": look_up(state["topic"]).result()}


enquiry = chain(Refund, enquire, write, editable=["facts"])


class Gated(TypedDict, total=False):
    gate: str
    log: Annotated[list, operator.add]


def pass_gate(state, name):
    """Note the call in a file, and wait while the test holds the gate shut."""
    if gate := state.get("gate"):
        with Path(gate, "calls").open("a") as calls:
            calls.write(f"{name}\n")
        while Path(gate, name).exists():
            time.sleep(0.01)
    return {"log": [name]}


def first(state):
    return pass_gate(state, "first")


def second(state):
    return pass_gate(state, "second")


async def third(state):
    return pass_gate(state, "third")  # Blocks the event loop, as careless async code does.


gated = chain(Gated, first, second, third)


def ask_twice(state):
    one = interrupt("one?")
    pass_gate(state, "between")
    return {"log": [one, interrupt("two?")]}


twice = chain(Gated, ask_twice)


def ask_beside(state):
    return {"log": [interrupt("beside?")]}


def ask_late(state):
    pass_gate(state, "before")
    return {"log": [interrupt("late?")]}


paired = StateGraph(Gated).add_node(ask_twice).add_node(ask_beside)
paired = paired.add_edge(START, "ask_twice").add_edge(START, "ask_beside").compile()
late = chain(Gated, ask_late)


def reply(state):
    if state["messages"][-1].content == "hand over":
        return Command(graph=Command.PARENT, goto="human", update={"messages": [("ai", "over to you")]})
    return {"messages": [GenericFakeChatModel(messages=iter(["one two three"])).invoke(state["messages"])]}


chat = chain(MessagesState, reply)
nested = StateGraph(Refund).add_node("inner", refund).add_edge(START, "inner").compile(editable=["draft"])


@dataclass
class Context:
    model: str = "small"


class Seen(TypedDict, total=False):
    seen: dict


def look(state, config, runtime):
    user = config["configurable"].get("langgraph_auth_user")
    runtime.store.put(("seen",), "model", {"model": runtime.context.model})
    seen = {"model": runtime.context.model, "tone": config["configurable"].get("tone")}
    return {"seen": {**seen, "user": user and user["identity"], "greeting": os.environ.get("GREETING")}}


settings = chain(Seen, look, context=Context)


@entrypoint()
def double(number: int) -> int:
    return number * 2


class Paid(TypedDict, total=False):
    ask: bool
    model: str
    received: list


def call_model(state, config):
    """Tell which key and customer the node was given, by their length."""
    GenericFakeChatModel(messages=iter(["one two"])).invoke("hello")
    given = config["configurable"]
    return {"received": [len(given.get(name, "")) for name in ("api_key", "customer")]}


def maybe_ask(state):
    return {"model": interrupt("go on?") if state.get("ask") else "unasked"}


def call_again(state, config):
    return {**call_model(state, config), "model": state["model"]}


keyed = StateGraph(Paid).add_sequence([call_model, maybe_ask, ("inner", chain(Paid, call_again))])
keyed = keyed.add_edge(START, "call_model").compile(editable=["model"])


class Account(BaseModel):
    api_key: str
    region: str


def use_account(state, runtime):
    return {"received": [len(runtime.context.api_key)]}


account = chain(Paid, use_account, context=Account)


class Payment(TypedDict, total=False):
    gate: str
    amount: int
    note: str
    log: Annotated[list, operator.add]


def quote(state):
    return {"amount": 50}


def confirm(state):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
    return {"log": [interrupt(f"Pay {state['amount']}?", response_schema=schema)]}


def pay(state):
    return pass_gate(state, f"paid:{state['amount']}")


payment = chain(Payment, quote, confirm, pay, interrupt_before=["pay"], editable=["amount", "note"])


def to_transfer(state, config, runtime):
    amount = f"{state['amount']}{runtime.context['currency']}{config['configurable']['bank']}"
    return [Send("pay", {"gate": state["gate"], "amount": amount})]


transfer = StateGraph(Payment).add_node(quote).add_node(pay).add_edge(START, "quote")
transfer.add_conditional_edges("quote", to_transfer, ["pay"])
transfer = transfer.compile(interrupt_before=["pay"], editable=["amount"])


def between(state):
    interrupt("go on?")
    pass_gate(state, "between")


def only_gate(state):
    pass_gate(state, "first")


def not_yet(state):
    pass_gate(state, "second")


def nor_this(state):
    pass_gate(state, "third")


class Gate(TypedDict, total=False):
    gate: str


guarded = chain(Gate, only_gate, not_yet, nor_this, interrupt_before=["not_yet", "nor_this"])
beside = StateGraph(Gate).add_node("inner", guarded).add_node(between)
beside = beside.add_edge(START, "inner").add_edge(START, "between").compile()
