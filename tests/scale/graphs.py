"""The graphs that a fleet serves. Each node notes its call in the file `calls`, as its side effect."""

import asyncio
import operator
import os
from pathlib import Path
from typing import Annotated, TypedDict

from redraft.graph import END, START, StateGraph
from redraft.types import interrupt


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    draft: str
    seconds: float
    size: int
    steps: int


def step(name, update=lambda state: {}):
    async def node(state, config, runtime):
        thread, key = config["configurable"]["thread_id"], runtime.execution_info.task_id
        with open("calls", "a") as calls:
            calls.write(f"{thread} {name} {key} {os.getpid()}\n")
        await asyncio.sleep(state.get("seconds", 0))
        while Path(f"hold-{thread}-{name}").exists():  # The test removes it.
            await asyncio.sleep(0.02)
        if size := state.get("size"):
            runtime.stream_writer(name.ljust(size, "."))
        return {"log": [name], **update(state)}

    return name, node


def chain(*nodes):
    return StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0][0]).compile(editable=["draft"])


plain = chain(step("a"), step("b"), step("c"))
reviewed = chain(
    step("write", lambda state: {"draft": "first"}),
    step("approve", lambda state: {"log": [interrupt(state["draft"])]}),
    step("send", lambda state: {"log": [f"sent {state['draft']}"]}),
)
loop = (
    StateGraph(State)
    .add_node("write", lambda state: {"draft": os.urandom(500).hex(), "steps": state["steps"] - 1})
    .add_edge(START, "write")
    .add_conditional_edges("write", lambda state: "write" if state["steps"] else END)
    .compile()
)
