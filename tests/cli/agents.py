"""Agents that the command's tests run. Each payment is noted in calls.txt."""

import os
from contextlib import suppress
from dataclasses import dataclass

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool

from redraft.config import get_store
from redraft.graph import START, MessagesState, StateGraph
from redraft.prebuilt import ToolNode
from redraft.types import Command, interrupt


@tool
def pay(amount: int, note: str) -> str:
    """Pay."""
    with open("calls.txt", "a") as file:
        print(f"paid-{amount}", file=file)
    return f"Paid \x1b[2J{amount}"


@tool
def fail() -> str:
    """Fail."""
    raise OSError("the till is shut")


def alone(node):
    return StateGraph(MessagesState).add_node(node).add_edge(START, node.__name__).compile()


def drift(state):
    """Its payment differs once the file "dearer" is there, so that resuming has to ask."""
    note = "For the kettle.\n" + "It \x1b[2Jwas broken. " * 12 + "The end."
    receipt = pay.invoke({"amount": 180 if os.path.exists("dearer") else 120, "note": note})
    interrupt("Done?")
    return {"messages": [("ai", receipt)]}


def stumble(state):
    pay.invoke({"amount": 5, "note": ""})
    fail.invoke({})


drifting, stumbling = alone(drift), alone(stumble)


def open_talk(state):
    return {"messages": [("ai", "first")]}


def dump(state):
    return {"messages": [("ai", str(len(repr(state))))]}


opaque = StateGraph(MessagesState).add_sequence([open_talk, dump]).add_edge(START, "open_talk").compile()


@dataclass
class Receipt:
    amount: int


@tool
def print_receipt() -> Receipt:
    """Return an object of a class that only this file has."""
    return Receipt(120)


def settle(state):
    print_receipt.invoke({})


settling = alone(settle)


@tool
def recall() -> Command:
    """Answer with a Command."""
    return Command(update={"messages": [ToolMessage("Bo likes tea", tool_call_id="1")]})


@tool
def remember(fact: str) -> str:
    """Keep a fact."""
    get_store().put(("facts",), fact, {"sure": True})
    return "Kept"


def wonder(state):
    return {"messages": [AIMessage("", tool_calls=[{"name": "recall", "args": {}, "id": "1"}])]}


def learn(state):
    remember.invoke(state["messages"][-1].text)


learning = StateGraph(MessagesState).add_sequence([wonder, ("tools", ToolNode([recall])), learn])
learning = learning.add_edge(START, "wonder").compile()


@tool
def wire(amount: int) -> str:
    """Pay, and lose the reply for the first amount."""
    if amount == 120:
        raise TimeoutError("the bank did not answer")
    return "Wired"


def quote(state):
    return {"messages": [("ai", "120")]}


def transfer(state):
    with suppress(TimeoutError):
        wire.invoke({"amount": int(state["messages"][-1].text)})


wiring = StateGraph(MessagesState).add_sequence([quote, transfer]).add_edge(START, "quote").compile()


@tool
def price() -> str:
    """Look up a price."""
    return "It costs 120"


@tool
def order() -> str:
    """Act, and call a graph."""
    return alone(look).invoke({"messages": []})["messages"][-1].text


def look(state):
    return {"messages": [("ai", price.invoke({}))]}


def buy(state):
    return {"messages": [("ai", order.invoke({}))]}


price.metadata, order.metadata = {"readOnlyHint": True}, {"readOnlyHint": False}
buying = alone(buy)


def answer_in_blocks(state):
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        {"type": "text", "text": "I will \x1b[2Jpay."},
        {"type": "tool_use", "id": "1", "name": "pay", "input": {"amount": 5}},
        {"type": "image", "url": "receipt.png"},
    ]
    return {"messages": [AIMessage(blocks, tool_calls=[{"name": "pay", "args": {"amount": 5}, "id": "1"}])]}


blocking = alone(answer_in_blocks)


def pay_thrice(state):
    return {"messages": [("ai", pay.invoke({"amount": amount, "note": ""})) for amount in (120, 120, 35)]}


repeating = alone(pay_thrice)
