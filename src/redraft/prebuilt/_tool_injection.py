"""The arguments of a tool that come from the run, never from the model."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator
from dataclasses import replace
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from langchain_core.tools import BaseTool, InjectedToolArg
from langchain_core.tools.base import get_all_basemodel_annotations

from redraft.channels.base import MISSING
from redraft.prebuilt._state import field_of
from redraft.prebuilt._tool_request import ToolCallRequest, ToolRuntime


class InjectedState(InjectedToolArg):
    """`Annotated[T, InjectedState]` gives a tool the state, and `InjectedState("name")` one field of it."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(InjectedToolArg):
    """`Annotated[BaseStore, InjectedStore]` gives a tool the graph's store."""


class Injection:
    """Which parameters of one tool are filled, and with what."""

    def __init__(self, tool: BaseTool) -> None:
        self.tool_name = tool.name
        self.state: dict[str, str | None] = {}
        self.store: list[str] = []
        self.runtime: list[str] = []
        self.hidden: set[str] = set()
        annotations, self.optional = _parameters(tool)
        for name, annotation in annotations.items():
            marks = list(_marks(annotation))
            if state := _find(marks, InjectedState):
                self.state[name] = getattr(state, "field", None)
            elif _find(marks, InjectedStore):
                self.store.append(name)
            elif _find(marks, ToolRuntime) or (name == "runtime" and marks[0] not in (str, int, float, bool)):
                self.runtime.append(name)
            elif not _find(marks, InjectedToolArg):
                continue
            self.hidden.add(name)

    def arguments(self, request: ToolCallRequest, messages_key: str) -> Any:
        """Return the model's arguments plus the injected ones. A model cannot supply a hidden argument."""
        given = request.tool_call["args"]
        if not self.hidden:
            return given
        arguments = {name: value for name, value in given.items() if name not in self.hidden}
        state = {messages_key: request.state} if isinstance(request.state, list) else request.state
        for name, field in self.state.items():
            value = state if field is None else field_of(state, field, MISSING)
            if value is not MISSING:
                arguments[name] = value
            elif name not in self.optional:
                raise KeyError(
                    f"Tool {self.tool_name!r} needs the field {field!r}, which has no value in the state. "
                    f"Set the field first, or give the parameter {name!r} a default."
                )
        runtime = request.runtime
        if self.store and runtime.store is None:
            raise ValueError(
                f"Cannot inject store into tool {self.tool_name!r}: the graph has none. "
                "Compile it with store=..."
            )
        if self.runtime and runtime.state is not request.state:
            runtime = replace(runtime, state=request.state)
        arguments.update((name, runtime.store) for name in self.store)
        return arguments | dict.fromkeys(self.runtime, runtime)


def _parameters(tool: BaseTool) -> tuple[dict[str, Any], set[str]]:
    """Return the annotation of each parameter, and the names of those with a default.

    Both the schema and the function count: a schema that was written by hand may omit injected ones.
    """
    schema = tool.get_input_schema()
    annotations: dict[str, Any] = dict(get_all_basemodel_annotations(schema))
    fields = getattr(schema, "model_fields", {})
    optional = {name for name, field in fields.items() if not field.is_required()}
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    # A builtin has no signature, and a local class in a string annotation cannot be resolved.
    with contextlib.suppress(NameError, TypeError, ValueError):
        parameters = inspect.signature(function).parameters
        optional.update(name for name, each in parameters.items() if each.default is not each.empty)
        for name, hint in get_type_hints(function, include_extras=True).items():
            if name in parameters:
                annotations[name] = Annotated[hint, *_marks(annotations.get(name, hint))]
    return annotations, optional


def _marks(annotation: Any) -> Iterator[Any]:
    """Yield the types and markers in an annotation, looking inside unions and `Annotated`."""
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):
        for part in get_args(annotation):
            yield from _marks(part)
    else:
        yield origin or annotation


def _find(marks: list[Any], kind: type) -> Any:
    """Return the first mark that is this class, a subclass or an instance."""
    return next((m for m in marks if issubclass(m if isinstance(m, type) else type(m), kind)), None)
