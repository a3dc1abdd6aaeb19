"""Agents and MCP tools whose nodes start again. Prints what happened, as JSON."""

import asyncio
import json
import sys
import tempfile
import time
import uuid
from pathlib import Path

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    ToolRetryMiddleware,
    dynamic_prompt,
)
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from tests.calls.nodes import RETRYING, noting
from tests.support.building import THREAD, Awaited, chain, saved
from tests.support.providers import Provider, script


class Approving(AgentMiddleware):
    """Shows each reply and each tool's result after the fact, so that every node starts twice."""

    def wrap_model_call(self, request, handler):
        interrupt((response := handler(request)).result[0].text)
        return response

    async def awrap_model_call(self, request, handler):
        interrupt((response := await handler(request)).result[0].text)
        return response

    def wrap_tool_call(self, request, handler):
        result = handler(request)
        interrupt("Tool")
        return result

    async def awrap_tool_call(self, request, handler):
        result = await handler(request)
        interrupt("Tool")
        return result


@dynamic_prompt
def with_a_fresh_id(request):
    return f"This is request {uuid.uuid4()}"


def finish(agent):
    result, shown = agent.invoke({"messages": ["Go"]}, THREAD), []
    while questions := result.get("__interrupt__"):
        shown += [question.value for question in questions]
        assert len(shown) < 30, shown
        answers = {question.id: {"decisions": [{"type": "approve"}]} for question in questions}
        result = agent.invoke(Command(resume=answers), THREAD)
    return result, shown


def with_middleware(via):
    primary = Provider(lambda request: 503 if request.number < 2 else "Recovered")
    spare = Provider(lambda r: f"Done {r.number}" if r.turn else [("mail", {"q": "a"}), ("pay", {"q": "b"})])
    middleware = [
        Approving(),
        with_a_fresh_id,
        ModelFallbackMiddleware(spare.anthropic()),
        ToolRetryMiddleware(),
        HumanInTheLoopMiddleware({"pay": True}),
    ]
    tools = [noting("mail", made := []), noting("pay", made)]
    result, shown = finish(
        via(create_agent(primary.openai(), tools, middleware=middleware, checkpointer=InMemorySaver()))
    )
    requests = [len(primary.requests), len(spare.requests)]
    return {
        "shown": shown[-1],
        "sent": result["messages"][-1].text,
        "tools": sorted(made),
        "requests": requests,
    }


def deep(via):
    write = ("write_file", {"file_path": "/plan.txt", "content": "A plan"})
    lead = Provider(
        script([write], [("task", {"description": "Mail it", "subagent_type": "clerk"})], "Ready")
    )
    clerk, mail = Provider(script([("mail", {"q": "plan"})], "Mailed")), noting("mail", made := [])
    helper = {
        "name": "clerk",
        "description": "Mails",
        "system_prompt": "Mail.",
        "model": clerk.openai(),
        "tools": [mail],
    }
    agent = create_deep_agent(
        lead.anthropic(), subagents=[helper], middleware=[Approving()], checkpointer=InMemorySaver()
    )
    result, _ = finish(via(agent))
    calls = agent.get_calls(THREAD)
    (delegation,) = (call for call in calls if call.name == "task")
    return {
        "file": result["files"]["/plan.txt"]["content"],
        "tools": made,
        "requests": [len(lead.requests), len(clerk.requests)],
        "effects": [call.name for call in calls if call.may_write],
        "inside": [call.kind for call in calls if call.parent == delegation.id],
    }


async def over_mcp(log):
    arguments = [str(Path(__file__).with_name("mcp_server.py")), str(log)]
    client = MultiServerMCPClient(
        {"ferries": {"transport": "stdio", "command": sys.executable, "args": arguments}}
    )
    failures = [ConnectionError()]
    async with client.session("ferries") as session:
        tools = {each.name: each for each in await load_mcp_tools(session)}

        async def node(state):
            booking = await tools["book"].ainvoke({"name": "Ann"})
            if failures:
                raise failures.pop()
            sailings = await tools["timetable"].ainvoke({"query": f"after {time.time()}"})
            refund = await tools["refund"].ainvoke(
                {"type": "tool_call", "id": "1", "name": "refund", "args": {"name": "Bo"}}
            )
            interrupt(seen := [booking, sailings, refund.text, refund.status])
            return {"value": seen}

        graph = saved(chain(work=(node, RETRYING)))
        (question,) = (await graph.ainvoke({}, THREAD))["__interrupt__"]
        sent = (await graph.ainvoke(Command(resume=True), THREAD))["value"]
    return {
        "is_as_shown": sent == question.value,
        "status": sent[-1],
        "made": log.read_text().split(),
        "effects": [call.name for call in graph.get_calls(THREAD) if call.may_write],
    }


with tempfile.TemporaryDirectory() as folder:
    report = {"mcp": asyncio.run(over_mcp(Path(folder, "log")))}
for driver, via in {"sync": lambda graph: graph, "async": Awaited}.items():
    report |= {f"middleware {driver}": with_middleware(via), f"deep {driver}": deep(via)}
print(json.dumps(report))
