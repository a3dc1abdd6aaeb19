"""The state schemas of `create_react_agent`."""

import dataclasses
import types
from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, get_type_hints

from langchain_core.messages import AnyMessage, BaseMessage
from pydantic import BaseModel, create_model
from typing_extensions import TypedDict

from redraft.graph.message import add_messages
from redraft.managed import RemainingSteps

StructuredResponse = dict[str, Any] | BaseModel


class AgentState(TypedDict):
    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: NotRequired[RemainingSteps]


class AgentStatePydantic(BaseModel):
    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: RemainingSteps = 25


class AgentStateWithStructuredResponse(AgentState):
    structured_response: StructuredResponse


class AgentStateWithStructuredResponsePydantic(AgentStatePydantic):
    structured_response: StructuredResponse


def agent_schema(given: type[Any] | None, *, structured: bool) -> type[Any]:
    """Return the schema to use, which must have every field of the default one."""
    default = AgentStateWithStructuredResponse if structured else AgentState
    if given is None:
        return default
    if missing := set(default.__annotations__) - set(get_type_hints(given)):
        raise ValueError(
            f"Missing required key(s) {missing} in state_schema. Add them, or derive from {default.__name__}."
        )
    return given


def with_model_input(schema: type[Any]) -> type[Any]:
    """Return the schema plus `llm_input_messages`, which a `pre_model_hook` may write."""
    name, kind = "CallModelInputSchema", list[AnyMessage]
    if issubclass(schema, BaseModel):
        return create_model(name, __base__=schema, llm_input_messages=(kind, []))
    if dataclasses.is_dataclass(schema):
        field: Any = ("llm_input_messages", kind, dataclasses.field(default_factory=list))
        frozen = schema.__dataclass_params__.frozen  # type: ignore[attr-defined]
        return dataclasses.make_dataclass(name, [field], bases=(schema,), frozen=frozen)
    body = {"__annotations__": {"llm_input_messages": kind}, "__module__": __name__}
    return types.new_class(name, (schema,), exec_body=lambda namespace: namespace.update(body))
