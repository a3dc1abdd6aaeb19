"""Ready-made nodes and agents for models that call tools."""

from redraft._unsupported import StreamV3
from redraft.prebuilt.chat_agent_executor import create_react_agent
from redraft.prebuilt.tool_node import InjectedState, InjectedStore, ToolNode, ToolRuntime, tools_condition
from redraft.prebuilt.tool_validator import ValidationNode

__all__ = [
    "InjectedState",
    "InjectedStore",
    "ToolCallTransformer",
    "ToolNode",
    "ToolRuntime",
    "ValidationNode",
    "create_react_agent",
    "tools_condition",
]


class ToolCallTransformer(StreamV3):
    """`langchain.agents` passes this class to `compile`."""
