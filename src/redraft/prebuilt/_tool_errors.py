"""Which of a tool's failures go back to the model, and in what words."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import Any, TypeAlias, Union, get_args, get_origin

from langchain_core.tools import ToolException
from pydantic import ValidationError

from redraft.errors import GraphBubbleUp, is_invalid_resume

# Models read these texts and recorded conversations hold them, so they are part of LangGraph's API.
INVALID_TOOL_NAME_ERROR_TEMPLATE = (
    "Error: {requested_tool} is not a valid tool, try one of [{available_tools}]."
)
TOOL_CALL_ERROR_TEMPLATE = "Error: {error}\n Please fix your mistakes."
_WITH_KWARGS = (
    "tool '{tool_name}' with kwargs {tool_kwargs} with error:\n {error}\n Please fix the error and try again."
)
TOOL_EXECUTION_ERROR_TEMPLATE = "Error executing " + _WITH_KWARGS
TOOL_INVOCATION_ERROR_TEMPLATE = "Error invoking " + _WITH_KWARGS

ErrorPolicy: TypeAlias = bool | str | Callable[..., Any] | type[Exception] | tuple[type[Exception], ...]


class ToolInvocationError(ToolException):
    """The model's arguments do not fit the tool. `filtered_errors` omits those about injected arguments."""

    def __init__(
        self,
        tool_name: str,
        source: ValidationError,
        tool_kwargs: dict[str, Any],
        filtered_errors: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self.tool_name, self.source = tool_name, source
        self.tool_kwargs, self.filtered_errors = tool_kwargs, filtered_errors
        error = str(source) if filtered_errors is None else "\n".join(map(_line, filtered_errors))
        self.message = TOOL_INVOCATION_ERROR_TEMPLATE.format(
            tool_name=tool_name, tool_kwargs=tool_kwargs, error=error
        )
        super().__init__(self.message)


def _line(error: Mapping[str, Any]) -> str:
    place = ".".join(map(str, error.get("loc", ())))
    return f"{place}: {error['msg']}" if place else str(error["msg"])


def report_bad_arguments(error: Exception) -> str:
    """The default policy: the model hears of its own mistakes, and any other error fails the run."""
    if isinstance(error, ToolInvocationError):
        return error.message
    raise error


def is_control_flow(error: Exception) -> bool:
    """Say whether an error is meant for the engine, whatever the policy."""
    return isinstance(error, GraphBubbleUp) or is_invalid_resume(error)


def handled_types(policy: ErrorPolicy) -> tuple[type[Exception], ...]:
    """Return the errors that a policy covers. A function says which by annotating its parameter."""
    if isinstance(policy, bool | str) or policy is None:
        return (Exception,) if policy else ()
    kinds = policy if isinstance(policy, tuple) else (policy,)
    if callable(policy) and not isinstance(policy, type):
        kinds = _accepted_by(policy)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise ValueError(
            f"handle_tool_errors cannot be {policy!r}. Give a bool, a text, exception classes, or a function "
            "whose parameter is annotated with exception classes or not at all."
        )
    return kinds  # type: ignore[return-value]


def _accepted_by(handler: Callable[..., Any]) -> tuple[Any, ...]:
    try:
        first = next(iter(inspect.signature(handler, eval_str=True).parameters.values()))
    except (NameError, StopIteration, ValueError):
        return (Exception,)
    if first.annotation in (first.empty, Any):
        return (Exception,)
    is_union = get_origin(first.annotation) in (Union, UnionType)
    return get_args(first.annotation) if is_union else (first.annotation,)


def describe(error: Exception, policy: ErrorPolicy) -> Any:
    """Return what the model is told of an error."""
    if isinstance(policy, str):
        return policy
    if isinstance(policy, bool | tuple | type):
        return TOOL_CALL_ERROR_TEMPLATE.format(error=repr(error))
    return policy(error)
