"""The graph whose whole state is a conversation."""

from typing import Annotated, Any

from langchain_core.messages import AnyMessage

from redraft.graph.message import add_messages
from redraft.graph.state import StateGraph


class MessageGraph(StateGraph):
    """Each node takes the list of messages and returns those to add. Prefer `StateGraph(MessagesState)`."""

    def __init__(self) -> None:
        schema: Any = Annotated[list[AnyMessage], add_messages]
        super().__init__(schema)
