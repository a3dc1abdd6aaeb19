"""Agents as they are written for LangGraph, with a scripted model."""

import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from langgraph_sdk.runtime import ServerRuntime


class Model(BaseChatModel):
    """Calls the tool that a message such as `add {"a": 1}` names, and echoes any other."""

    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return generate_from_stream(self._stream(messages))

    def _stream(self, messages, stop=None, run_manager=None, **options):
        last = messages[-1]
        name, _, arguments = last.text.partition(" ")
        if last.type == "human" and arguments.startswith("{"):
            call = {"name": name, "args": arguments, "id": f"call_{uuid4().hex}", "index": 0}
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[call]))
            return
        for word in ("echo ", last.text):
            yield ChatGenerationChunk(message=AIMessageChunk(word))


@tool
def send(text: str) -> str:
    """Send a mail."""
    return f"sent {text}"


@tool
def divide(by: int) -> str:
    """Divide one."""
    return str(1 / by)


helper = create_agent(Model(), [divide, send], middleware=[HumanInTheLoopMiddleware({"send": True})])


@tool
async def delegate(tool: str, arguments: dict) -> str:
    """Have a subagent call a tool."""
    result = await helper.ainvoke({"messages": [("user", f"{tool} {json.dumps(arguments)}")]})
    return result["messages"][-1].text


agent = create_agent(Model(), [send, divide], middleware=[HumanInTheLoopMiddleware({"send": True})])
lead = create_agent(Model(), [delegate], system_prompt="A private prompt.")


@asynccontextmanager
async def with_mcp_tools(runtime: ServerRuntime):
    if not runtime.execution_runtime:
        yield create_agent(Model(), [divide])
        return
    from langchain_mcp_adapters.client import MultiServerMCPClient
    from langchain_mcp_adapters.tools import load_mcp_tools

    adder = {
        "transport": "stdio",
        "command": sys.executable,
        "args": [str(Path(__file__).parent / "adder.py")],
    }
    async with MultiServerMCPClient({"adder": adder}).session("adder") as session:
        yield create_agent(Model(), await load_mcp_tools(session))
