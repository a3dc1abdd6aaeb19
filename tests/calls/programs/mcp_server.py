"""An MCP server over stdio, whose tools note their calls in the file that it is given."""

import sys
import uuid

from mcp.server.fastmcp import FastMCP
from mcp.types import ToolAnnotations

server = FastMCP("ferries", log_level="ERROR")


def noted(name):
    with open(sys.argv[1], "a") as file:
        file.write(f"{name}\n")
    return f"{name} {uuid.uuid4()}"


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def timetable(query: str) -> str:
    """List the sailings."""
    return noted("timetable")


@server.tool(annotations=ToolAnnotations(readOnlyHint=False))
def book(name: str) -> str:
    """Book a seat."""
    return noted("book")


@server.tool()
def refund(name: str) -> str:
    """Refund a seat."""
    raise ValueError(noted("refund"))


server.run()
