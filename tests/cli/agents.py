"""Agents that the command's tests run. Each payment is noted in calls.txt."""

import os
from dataclasses import dataclass

from langchain_core.tools import tool

from redraft.graph import START, MessagesState, StateGraph
from redraft.types import interrupt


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
