"""An MCP server on stdio."""

import os

from mcp.server.fastmcp import FastMCP

server = FastMCP("adder", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> str:
    """Add two numbers."""
    return f"{a + b} from {os.getpid()}"


server.run()
