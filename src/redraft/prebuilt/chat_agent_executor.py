"""An agent that calls a model and its tools in turn until the model has an answer."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from redraft.constants import END, START
from redraft.graph.state import CompiledStateGraph, StateGraph
from redraft.prebuilt._agent_model import PROMPT_RUNNABLE_NAME, ModelCaller, Prompt
from redraft.prebuilt._agent_state import (
    AgentState,
    AgentStatePydantic,
    AgentStateWithStructuredResponse,
    AgentStateWithStructuredResponsePydantic,
    StructuredResponse,
    agent_schema,
    with_model_input,
)
from redraft.prebuilt._state import field_of
from redraft.prebuilt.tool_node import ToolNode
from redraft.types import Checkpointer, Send

if TYPE_CHECKING:
    from redraft.store.base import BaseStore

__all__ = [
    "PROMPT_RUNNABLE_NAME",
    "AgentState",
    "AgentStatePydantic",
    "AgentStateWithStructuredResponse",
    "AgentStateWithStructuredResponsePydantic",
    "Prompt",
    "StateSchemaType",
    "StructuredResponse",
    "StructuredResponseSchema",
    "create_react_agent",
    "create_tool_calling_executor",
]

StructuredResponseSchema = dict[str, Any] | type[BaseModel]
StateSchemaType = type[Any]

_PRE, _POST, _RESPOND = "pre_model_hook", "post_model_hook", "generate_structured_response"


def create_react_agent(
    model: Any,
    tools: Sequence[BaseTool | Callable[..., Any] | dict[str, Any]] | ToolNode,
    *,
    prompt: Prompt | None = None,
    response_format: StructuredResponseSchema | tuple[str, StructuredResponseSchema] | None = None,
    pre_model_hook: Any = None,
    post_model_hook: Any = None,
    state_schema: StateSchemaType | None = None,
    context_schema: type[Any] | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    interrupt_before: list[str] | None = None,
    interrupt_after: list[str] | None = None,
    debug: bool = False,
    version: Literal["v1", "v2"] = "v2",
    name: str | None = None,
    config_schema: type[Any] | None = None,
) -> CompiledStateGraph:
    """Build an agent that calls a model and its tools in turn, until the model calls none.

    Args:
        model: A chat model, its name, or a function of `(state, runtime)` that returns one with its tools
            bound.
        tools: Tools and functions, or a `ToolNode`. A dict among them is a tool that the provider runs.
        prompt: A system message or its text, or a function or Runnable from the state to the model's input.
        response_format: A schema, or `(prompt, schema)`, for a last call that fills `structured_response`.
        pre_model_hook: A node to run before each model call.
        post_model_hook: A node to run after each model call.
        state_schema: A schema with the fields `messages` and `remaining_steps`.
        context_schema: The class of the `context` that a run is given.
        checkpointer: As for `StateGraph.compile`, like `store`, the breakpoints, `debug` and `name`.
        version: With `"v2"` each tool call is a task of its own. With `"v1"` one task makes them all.
        config_schema: The older name of `context_schema`.

    Returns:
        A compiled graph with the nodes "agent" and "tools".

    Raises:
        ValueError: `version` is unknown, or `state_schema` lacks a field that the agent needs.
    """
    if version not in ("v1", "v2"):
        raise ValueError(f"Invalid version {version!r}. Use 'v1' or 'v2'.")
    schema = agent_schema(state_schema, structured=response_format is not None)
    builtin = [] if isinstance(tools, ToolNode) else [tool for tool in tools if isinstance(tool, dict)]
    node = tools if isinstance(tools, ToolNode) else ToolNode([t for t in tools if not isinstance(t, dict)])
    own = list(node.tools_by_name.values())
    caller = ModelCaller(model, own, builtin, prompt, response_format, name)

    builder = StateGraph(schema, context_schema or config_schema)
    model_input = schema if pre_model_hook is None else with_model_input(schema)
    agent = caller.node(caller.call_model, caller.acall_model)
    builder.add_node("agent", agent, input_schema=model_input, version=caller.prompt_text)
    for title, action in (("tools", node if own else None), (_PRE, pre_model_hook), (_POST, post_model_hook)):
        if action is not None:
            builder.add_node(title, action)
    if response_format is not None:
        respond = caller.node(caller.generate_structured_response, caller.agenerate_structured_response)
        builder.add_node(_RESPOND, respond, version=caller.format_prompt)
    direct = {tool.name for tool in own if tool.return_direct}
    _Routes(builder.nodes, direct, one_task=version == "v1").connect(builder)
    return builder.compile(
        checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        name=name,
    )


create_tool_calling_executor = create_react_agent


class _Routes:
    """The edges between whichever nodes the agent has. Traces show the routers by these names."""

    def __init__(self, nodes: Collection[str], return_direct: set[str], *, one_task: bool) -> None:
        self.first = _PRE if _PRE in nodes else "agent"
        self.last = _RESPOND if _RESPOND in nodes else END
        self.has_post, self.has_tools = _POST in nodes, "tools" in nodes
        self.return_direct, self.one_task = return_direct, one_task

    def connect(self, builder: StateGraph) -> None:
        builder.add_edge(START, self.first)
        if self.first == _PRE:
            builder.add_edge(_PRE, "agent")
        if self.has_post:
            builder.add_edge("agent", _POST)
        if not self.has_tools:
            if self.last == _RESPOND:
                builder.add_edge(_POST if self.has_post else "agent", _RESPOND)
            return
        if self.has_post:
            builder.add_conditional_edges(
                _POST, self.post_model_hook_router, [self.first, "tools", self.last]
            )
        targets = [_POST] if self.has_post else ["tools", self.last]
        builder.add_conditional_edges("agent", self.should_continue, targets)
        if self.return_direct:
            builder.add_conditional_edges("tools", self.route_tool_responses, [self.first, END])
        else:
            builder.add_edge("tools", self.first)

    def should_continue(self, state: Any) -> str | list[Send]:
        if self.has_post:
            return _POST
        last = field_of(state, "messages")[-1]
        if not isinstance(last, AIMessage) or not last.tool_calls:
            return self.last
        return "tools" if self.one_task else _sends(last.tool_calls, state)

    def post_model_hook_router(self, state: Any) -> str | list[Send]:
        calls, answers = _last_turn(field_of(state, "messages"))
        answered = {answer.tool_call_id for answer in answers}
        if pending := [call for call in calls if call["id"] not in answered]:
            return _sends(pending, state)
        return self.first if isinstance(field_of(state, "messages")[-1], ToolMessage) else self.last

    def route_tool_responses(self, state: Any) -> str:
        # A router sees only its own task's answer, so the calls tell it of a sibling that returns directly.
        calls, answers = _last_turn(field_of(state, "messages"))
        names = [*(call["name"] for call in calls), *(answer.name for answer in answers)]
        return self.first if self.return_direct.isdisjoint(names) else END


def _last_turn(messages: Sequence[Any]) -> tuple[list[ToolCall], list[ToolMessage]]:
    """Return the calls of the latest `AIMessage`, and the answers that follow it."""
    answers: list[ToolMessage] = []
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return message.tool_calls, answers
        if isinstance(message, ToolMessage):
            answers.append(message)
    return [], answers


def _sends(calls: Sequence[ToolCall], state: Any) -> list[Send]:
    # A Send is stored, so it carries no state. The tools node reads that, as a dict or as the schema's class.
    if isinstance(state, dict):
        return [Send("tools", [{**call, "type": "tool_call"}]) for call in calls]
    return [Send("tools", {"__type": "tool_call_with_context", "tool_call": call}) for call in calls]
