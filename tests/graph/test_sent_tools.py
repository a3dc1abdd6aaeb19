import dataclasses
from typing import Annotated, Any

import pytest
from pydantic import BaseModel

from redraft.graph import START, StateGraph, add_messages
from redraft.prebuilt import InjectedState, ToolNode, ToolRuntime
from redraft.types import Send
from tests.support.building import both_drivers
from tests.support.models import call


@dataclasses.dataclass
class Record:
    messages: Annotated[list, add_messages]
    customer: str = "ida"


class Model(BaseModel):
    messages: Annotated[list, add_messages]
    customer: str = "ida"


def greet(state: Annotated[Any, InjectedState], runtime: ToolRuntime):
    """Greet the customer."""
    return f"{type(state).__name__} {state.customer} {runtime.state.customer}"


@both_drivers
@pytest.mark.parametrize("schema", [Record, Model])
def test_a_tool_that_a_send_reaches_gets_the_state_as_its_class(via, schema):
    builder = StateGraph(schema).add_node("tools", ToolNode([greet]))
    graph = builder.add_conditional_edges(START, lambda state: Send("tools", [call("greet")])).compile()

    (answer,) = via(graph).invoke({"messages": []})["messages"]

    assert answer.content == f"{schema.__name__} ida ida"
