"""A deep agent and a supervisor, on whichever package `langgraph` names. Prints what is heard of them."""

import asyncio
import json
from collections import Counter

from deepagents import create_deep_agent
from langgraph.prebuilt import create_react_agent
from langgraph_supervisor import create_supervisor

from tests.support.models import ScriptedModel, call, calling

HELLO = {"messages": [{"role": "user", "content": "Go"}]}


def book(city: str):
    """Book a trip."""
    return f"Booked {city}"


def worker():
    return ScriptedModel(replies=[calling(call("book", city="Oslo")), "It is booked"])


def deep_agent():
    lead = [calling(call("task", description="Book it", subagent_type="travel")), "All set"]
    travel = {
        "name": "travel",
        "description": "Books",
        "system_prompt": "",
        "model": worker(),
        "tools": [book],
    }
    return create_deep_agent(ScriptedModel(replies=lead), subagents=[travel])


def supervisor():
    model = ScriptedModel(replies=[calling(call("transfer_to_travel")), "All set"])
    return create_supervisor([create_react_agent(worker(), [book], name="travel")], model=model).compile()


async def heard(make):
    events = [event async for event in make().astream_events(HELLO, version="v2")]
    names = {event["run_id"]: event["name"] for event in events}
    started = (event for event in events if event["event"].endswith("_start"))
    chunks = [chunk async for chunk in make().astream(HELLO, stream_mode="messages")]
    return {
        "runs": Counter("/".join([*map(names.get, e["parent_ids"]), e["name"]]) for e in started),
        "tokens": [e["data"]["chunk"].content for e in events if e["event"] == "on_chat_model_stream"],
        "last": events[-1]["data"]["output"]["messages"][-1].content,
        "messages": [[message.content, metadata["langgraph_node"]] for message, metadata in chunks],
    }


print(json.dumps({make.__name__: asyncio.run(heard(make)) for make in (deep_agent, supervisor)}))
