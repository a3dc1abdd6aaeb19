"""The node that checks a model's tool calls against schemas, without running anything."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool, create_schema_from_function
from langchain_core.utils.pydantic import is_basemodel_subclass
from pydantic import BaseModel

from redraft.integrations.callable import RunnableCallable
from redraft.prebuilt._state import messages_of

__all__ = ["ValidationNode"]


def _ask_to_fix(error: BaseException, call: ToolCall, schema: type[Any]) -> str:
    return f"{error!r}\n\nRespond after fixing all validation errors."


class ValidationNode(RunnableCallable):
    """Answers each call of the last message with its validated arguments as JSON, or with what is wrong.

    A failed call's message has `additional_kwargs["is_error"]` set.
    """

    def __init__(
        self,
        schemas: Sequence[BaseTool | type[BaseModel] | Callable[..., Any]],
        *,
        format_error: Callable[[BaseException, ToolCall, type[Any]], str] | None = None,
        name: str = "validation",
        tags: list[str] | None = None,
    ) -> None:
        super().__init__(self._func, name=name, tags=tags, trace=False)
        self.schemas_by_name: dict[str, Any] = dict(map(_named_schema, schemas))
        self._format_error = format_error or _ask_to_fix

    def _func(self, input: Any) -> Any:
        last = messages_of(input, "messages", f"ValidationNode {self.name!r}")[-1]
        if not isinstance(last, AIMessage):
            raise ValueError(f"Last message is not an AIMessage. Run {self.name!r} straight after the model.")
        answers = [self._validate(call) for call in last.tool_calls]
        return answers if isinstance(input, list) else {"messages": answers}

    def _validate(self, call: ToolCall) -> ToolMessage:
        if (schema := self.schemas_by_name.get(call["name"])) is None:
            known = ", ".join(self.schemas_by_name)
            raise KeyError(f"The model called {call['name']!r}, but {self.name!r} has schemas for: {known}")
        flags = {}
        try:
            if issubclass(schema, BaseModel):
                content = schema.model_validate(call["args"]).model_dump_json()
            else:
                content = schema.validate(call["args"]).json()
        except ValueError as error:  # The validation errors of pydantic 1 and 2 alike.
            content, flags = self._format_error(error, call, schema), {"is_error": True}
        return ToolMessage(content, name=call["name"], tool_call_id=call["id"], additional_kwargs=flags)


def _named_schema(source: Any) -> tuple[str, Any]:
    if isinstance(source, BaseTool):
        if not is_basemodel_subclass(source.args_schema):  # type: ignore[arg-type]
            raise ValueError(f"Tool {source.name!r} cannot be validated: give it a pydantic args_schema.")
        return source.name, source.args_schema
    if is_basemodel_subclass(source):
        return source.__name__, source
    if callable(source):
        return source.__name__, create_schema_from_function("Validation", source)
    raise ValueError(f"ValidationNode takes tools, pydantic models and functions, but got {source!r}.")
