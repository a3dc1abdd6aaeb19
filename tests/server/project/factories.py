"""Factories of each form, and nodes that report what they were given."""

import asyncio
import operator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from langgraph_sdk import get_client
from langgraph_sdk.runtime import ServerRuntime

CLIENT = get_client()
CALLS = []
"""What the factories were called for, and what they closed."""
SHARED = {}
"""What the app's lifespan opens."""


class State(TypedDict, total=False):
    value: Any
    cost: int
    log: Annotated[list, operator.add]


@dataclass
class Shop:
    currency: str = "EUR"


def chain(**nodes):
    return StateGraph(State).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def priced(config: RunnableConfig):
    """Its last node is named after the run's settings, and multiplies by them."""
    rate = config["configurable"].get("rate", 1)
    return chain(
        quote=lambda state: {"cost": 10},
        confirm=lambda state: {"log": [interrupt("Go on?")]},
        **{f"times_{rate}": lambda state: {"value": state["cost"] * rate}},
    )


async def purpose(runtime: ServerRuntime[Shop], config):
    CALLS.append(runtime.access_context)
    run, loop = runtime.execution_runtime, asyncio.get_running_loop()

    async def tell(state):
        is_same_loop = asyncio.get_running_loop() is loop
        return {"value": [run.context.currency, config["configurable"]["thread_id"], is_same_loop]}

    return chain(tell=tell).compile()


@asynccontextmanager
async def held():
    session = {"is_open": True}
    yield chain(use=lambda state: {"value": [session["is_open"], 1 / state["value"]]})
    session["is_open"] = False
    CALLS.append("closed")


def broken(config):
    raise KeyError("model")


async def report(state, config, runtime):
    shown = {k: v for k, v in config["configurable"].items() if k.startswith(("x-", "team", "tone"))}
    shares_loop = SHARED["loop"] is asyncio.get_running_loop()
    return {"value": {"configurable": shown, "context": runtime.context, "shares_loop": shares_loop}}


async def call_back(state):
    thread = (await CLIENT.threads.create())["thread_id"]
    parts = CLIENT.runs.stream(thread, "priced", input={}, stream_mode="updates")
    names = [part.event async for part in parts]
    return {"value": [thread, names, (await CLIENT.http.get("/info"))["caller"]["name"]]}


look = chain(report=report).compile()
caller = chain(ask=lambda state: {"log": [interrupt("Call?")]}, call=call_back).compile()
