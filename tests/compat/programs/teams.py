"""A supervisor and a swarm. Prints what happened, as JSON."""

import json

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command, interrupt
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm

from tests.support.models import ScriptedModel, call, calling

THREAD = {"configurable": {"thread_id": "1"}}


def book(city: str):
    """Book a trip."""
    return f"{city}: {interrupt('Book it?')}"


def agent(name, tools, *replies):
    return create_react_agent(ScriptedModel(replies=list(replies)), tools, name=name)


def said(result):
    return [[m.name, m.content] for m in result["messages"] if m.type == "ai" and not m.tool_calls]


def supervised():
    travel = agent("travel", [book], calling(call("book", city="Oslo")), "Booked")
    model = ScriptedModel(replies=[calling(call("transfer_to_travel")), "You are all set"])
    team = create_supervisor([travel], model=model, output_mode="full_history").compile(InMemorySaver())
    (question,) = team.invoke({"messages": "Oslo, please"}, THREAD)["__interrupt__"]
    result = team.invoke(Command(resume="yes"), THREAD)
    booked = [message.content for message in result["messages"] if message.name == "book"]
    return {"asked": question.value, "booked": booked, "said": said(result)}


def swarm():
    ann = agent("ann", [create_handoff_tool(agent_name="bob")], calling(call("transfer_to_bob")))
    bob = agent("bob", [create_handoff_tool(agent_name="ann")], "Bob here", "Still Bob")
    team = create_swarm([ann, bob], default_active_agent="ann").compile(InMemorySaver())
    team.invoke({"messages": "Get me Bob"}, THREAD)
    result = team.invoke({"messages": "Who now?"}, THREAD)
    edges = sorted([edge.source, edge.target] for edge in team.get_graph().edges)
    return {"active": result["active_agent"], "said": said(result), "edges": edges}


report = {"supervised": supervised(), "swarm": swarm()}
print(json.dumps({"engine": Command.__module__, **report}))
