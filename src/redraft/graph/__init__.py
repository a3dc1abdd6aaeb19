"""Build a graph from nodes and edges."""

from typing import TYPE_CHECKING, Any

from redraft.constants import END, START
from redraft.graph.state import StateGraph

if TYPE_CHECKING:
    from redraft.graph.message import MessageGraph, MessagesState, add_messages

__all__ = ["END", "START", "MessageGraph", "MessagesState", "StateGraph", "add_messages"]


def __getattr__(name: str) -> Any:
    """The names for messages need langchain-core, which a graph without messages never loads."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from redraft.graph import message

    return getattr(message, name)
