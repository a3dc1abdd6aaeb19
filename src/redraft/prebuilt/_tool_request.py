"""What a tool, and a wrapper around its call, are told."""

from __future__ import annotations

import warnings
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from types import GenericAlias
from typing import Any, Generic, Literal

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.tools.base import _DirectlyInjectedToolArg
from pydantic_core import core_schema
from typing_extensions import TypedDict, TypeVar

from redraft._context import CURRENT
from redraft.engine.task import Task
from redraft.integrations.tool_stream import emit_output_delta
from redraft.runtime import ExecutionInfo, ServerInfo
from redraft.store.base import BaseStore
from redraft.types import Command, StreamWriter

ContextT = TypeVar("ContextT", default=None)
StateT = TypeVar("StateT", default=dict[str, Any])


@dataclass
class ToolRuntime(_DirectlyInjectedToolArg, Generic[ContextT, StateT]):
    """One call's view of the run. A tool gets it by annotating a parameter, which the model never sees."""

    state: StateT
    context: ContextT
    config: RunnableConfig
    stream_writer: StreamWriter
    tool_call_id: str | None
    store: BaseStore | None
    tools: list[BaseTool] = field(default_factory=list)
    execution_info: ExecutionInfo | None = None
    server_info: ServerInfo | None = None

    def __getattribute__(self, name: str) -> Any:
        if name == "state" and isinstance(task := CURRENT.get(), Task):
            task.note_in_calls("read_state")  # Its record then stands only for a call on the same state.
        return object.__getattribute__(self, name)

    def emit_output_delta(self, delta: Any) -> None:
        """Send part of the tool's output to the `tools` stream, if anyone listens."""
        emit_output_delta(self.config, self.tool_call_id, delta)

    def __class_getitem__(cls, item: Any) -> GenericAlias:
        return GenericAlias(cls, item)  # Unlike the alias of `typing`, it shows pydantic the method below.

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        # LangChain validates and dumps every argument of every call, which would walk the whole state.
        return core_schema.any_schema(
            serialization=core_schema.plain_serializer_function_ser_schema(lambda _: None)
        )


@dataclass
class ToolCallRequest:
    """A call that is about to be made. `tool` is None if the node has no tool of that name."""

    tool_call: ToolCall
    tool: BaseTool | None
    state: Any
    runtime: ToolRuntime[Any, Any]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__:
            advice = (
                f"Setting attribute {name!r} on ToolCallRequest is deprecated. Use the override() method."
            )
            warnings.warn(advice, DeprecationWarning, stacklevel=2)
        self.__dict__[name] = value

    def override(self, **overrides: Any) -> ToolCallRequest:
        """Return a copy with other values for some fields."""
        return replace(self, **overrides)


ToolCallWithContext = TypedDict(
    "ToolCallWithContext", {"tool_call": ToolCall, "__type": Literal["tool_call_with_context"], "state": Any}
)
"""The argument of a `Send` that gives a `ToolNode` one call, and the state to show to its tool."""

ToolResult = ToolMessage | Command[Any]
ToolCallWrapper = Callable[[ToolCallRequest, Callable[[ToolCallRequest], ToolResult]], ToolResult]
AsyncToolCallWrapper = Callable[
    [ToolCallRequest, Callable[[ToolCallRequest], Awaitable[ToolResult]]], Awaitable[ToolResult]
]
