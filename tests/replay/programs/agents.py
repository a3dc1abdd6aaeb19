"""Agents from three libraries, replayed on their own code and on changed code. Prints the reports as JSON."""

import asyncio
import json
import tempfile
from typing import Annotated

from deepagents import create_deep_agent
from deepagents.graph import DeepAgentState
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware, after_model
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import add_messages
from langgraph.managed import RemainingSteps
from langgraph.types import Command
from langgraph_supervisor import create_supervisor

from redraft.replay.batch import stored_case
from redraft.replay.files import write_case
from redraft.testing import assert_replays
from tests.support.providers import Provider

ACTED = []
APPROVE = {"decisions": [{"type": "approve"}]}
LOWER = {"decisions": [{"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 90}}}]}


def think(request):
    """Delegates if it can, and otherwise looks a price up and pays it."""
    if "transfer_to_clerk" in request.tools:
        return "All done" if request.turn else [("transfer_to_clerk", {})]
    if "pay" not in request.tools:
        plan = ("write_file", {"file_path": "/plan.txt", "content": "Pay"})
        turns = [[plan], [("task", {"description": "Pay", "subagent_type": "clerk"})], "All done"]
        return turns[request.turn]
    if "costs" in request.last:
        return [("pay", {"amount": 90 if "discount" in request.text else int(request.last.split()[-1])})]
    return "Settled" if "Paid" in request.last else [("price", {"item": "kettle"})]


PROVIDER = Provider(think)
MODEL = PROVIDER.openai()


def price(item: str) -> str:
    """Look a price up."""
    ACTED.append(item)
    return f"The {item} costs 120"


def pay(amount: int) -> str:
    """Pay."""
    ACTED.append(amount)
    return f"Paid {amount}"


def pay_in(amount: int, currency: str = "EUR") -> str:
    """Pay."""


def keep_last(old, new):
    return add_messages(old, new)[-1:]


def parts(change):
    """Return the clerk's prompt, tools and middleware, with one thing changed."""
    rules = {"prompt": "Never pay twice.", "mended": "Give a discount."}.get(change, "Pay what it costs.")
    tools = [price, StructuredTool.from_function(pay_in if change == "schema" else pay, name="pay")]

    @after_model(can_jump_to=["end"])
    def check(state, runtime):
        return {"jump_to": "end"} if change == "router" else None

    return f"You are a clerk.\n{rules}", tools, [ModelRetryMiddleware(), check]


def schema(change, base):
    class Forgetful(base):
        messages: Annotated[list, keep_last]

    return Forgetful if change == "reducer" else base


def agent(change, saver=None, **options):
    prompt, tools, middleware = parts(change)
    middleware.insert(0, HumanInTheLoopMiddleware({"pay": True}))
    state = schema(change if saver else None, AgentState)
    return create_agent(
        MODEL,
        tools,
        system_prompt=prompt,
        middleware=middleware,
        state_schema=state,
        checkpointer=saver,
        **options,
    )


def deep(change, saver):
    prompt, tools, middleware = parts(change)
    clerk = {"name": "clerk", "description": "Pays", "system_prompt": prompt, "tools": tools}
    clerk |= {"middleware": middleware, "interrupt_on": {"pay": True}}
    return create_deep_agent(
        MODEL, subagents=[clerk], state_schema=schema(change, DeepAgentState), checkpointer=saver
    )


def supervisor(change, saver):
    class Team(AgentState):
        remaining_steps: RemainingSteps

    workers = [agent(change, name="clerk")]
    return create_supervisor(workers, model=MODEL, state_schema=schema(change, Team)).compile(saver)


def on(thread):
    return {"configurable": {"thread_id": thread}}


def threads_of(graph):
    """Make a thread for each thing that a reviewer can do, and return their ids."""
    ids = ["approved", "edited", "rejected", "corrected", "waiting"]
    for id in ids:
        graph.invoke({"messages": "Pay for the kettle"}, on(id))
    for id, answer in ("approved", APPROVE), ("edited", LOWER), ("corrected", APPROVE):
        graph.invoke(Command(resume=answer), on(id), by="ana")
    graph.reject(on("rejected"), by="ana", reason="Too much")
    graph.correct_call(on("corrected"), graph.find_origin(on("corrected"), "120"), "It costs 180", by="ana")
    graph.invoke(None, on("corrected"))
    assert "__interrupt__" not in graph.invoke(Command(resume=APPROVE), on("corrected"), by="ana")
    return ids


def first(report):
    found = report.differences[0]
    changed = [line for line in found.diff.splitlines() if line[0] in "+-"]
    return {"kind": found.kind, "at": [*found.path, found.node], "summary": found.summary, "changed": changed}


def outcome(build):
    saver = InMemorySaver()
    ids = threads_of(build(None, saver))
    ACTED.clear()
    PROVIDER.requests.clear()
    graph = build(None, saver)
    reports = {id: graph.replay(on(id)) for id in ids}
    found = {
        "failures": {id: report.failure() for id, report in reports.items()},
        "async": [asyncio.run(graph.areplay(on(id))).failure() for id in ids],
        "corrections": [
            [c.kind, c.tool, c.field, c.verdict] for r in reports.values() for c in r.corrections
        ],
    }
    with tempfile.TemporaryDirectory() as folder:
        for id in ids:
            write_case(stored_case(saver, id), folder)
        found["cases"] = len(assert_replays(graph, folder))
    for change in ("prompt", "router", "reducer", "schema"):
        found[change] = first(build(change, saver).replay(on("corrected")))
    found["sent"] = len(PROVIDER.requests)
    mended = build("mended", saver).replay(on("edited"), models="live")
    found["mended"] = [mended.failure(), mended.live_calls, [each.verdict for each in mended.corrections]]
    return found | {"acted": list(ACTED)}


print(json.dumps({build.__name__: outcome(build) for build in (agent, deep, supervisor)}))
