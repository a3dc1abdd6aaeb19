"""Which extra arguments a node function asks for, and whether it is async."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

# A parameter is filled only if its annotation, when it has one, mentions the type that we would pass.
_ANNOTATIONS = {
    "config": r"RunnableConfig|^(typing\.)?Any$|^(typing\.)?(dict|Dict|Mapping)\b",
    "writer": r"StreamWriter|Callable",
    "store": r"BaseStore",
    "previous": r"",
    "runtime": r"",
    "error": r"NodeError",
}


def injected(function: Callable[..., Any]) -> tuple[str, ...]:
    """Return the names of the parameters, after the first, that the runtime fills."""
    if type(function) is FunctionType and not function.__dict__:
        code = function.__code__
        if _ANNOTATIONS.keys().isdisjoint(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]):
            return ()
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return ()
    bound = function.keywords if isinstance(function, partial) else {}
    return tuple(p.name for p in parameters if p.name not in bound and _is_injected(p))


def _is_injected(parameter: inspect.Parameter) -> bool:
    pattern = _ANNOTATIONS.get(parameter.name)
    if pattern is None or parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        return False
    annotation = parameter.annotation
    if annotation is parameter.empty:
        return True
    return (
        re.search(pattern, annotation.__name__ if isinstance(annotation, type) else str(annotation))
        is not None
    )


def is_async(function: Any) -> bool:
    """Say whether calling a function, or a callable object, gives a coroutine."""
    if inspect.iscoroutinefunction(function):
        return True
    return type(function) is not FunctionType and inspect.iscoroutinefunction(type(function).__call__)
