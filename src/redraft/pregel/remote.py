"""The client for graphs on a LangGraph server, which Redraft does not offer."""

from redraft._unsupported import Unsupported

__all__ = ["RemoteException", "RemoteGraph"]


class RemoteException(Exception):
    """Programs name this in `except` clauses."""


class RemoteGraph(Unsupported):
    _advice = "Call the server from a node with langgraph_sdk, or add its graph as a subgraph."
