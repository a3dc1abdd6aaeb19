"""Graph factories: functions that build a graph for a config, as LangGraph's server takes them."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

from redraft.compat.contexts import context_for
from redraft.graph import StateGraph
from redraft.pregel import Pregel

AccessContext = Literal["threads.create_run", "threads.update", "threads.read", "assistants.read"]
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class ServerRuntime:
    """What a factory is told about why it is called. It has the attributes of the SDK's `ServerRuntime`."""

    access_context: AccessContext
    store: Any = None
    user: Any = None
    context: Any = None
    """The run's context, if the graph is built to be run."""

    @property
    def execution_runtime(self) -> ServerRuntime | None:
        """This runtime if the graph will run, and None if it is only read or changed."""
        return self if self.access_context == "threads.create_run" else None

    def ensure_user(self) -> Any:
        """Return the user whom an `Auth` handler vouched for, or raise `PermissionError`."""
        if self.user is None:
            raise PermissionError(f"No Auth handler named a user for this call of {self.access_context}.")
        return self.user


def is_graph(found: Any) -> bool:
    """Say whether something is a compiled graph or a builder."""
    return isinstance(found, Pregel | StateGraph)


def as_graph(found: Any, name: str) -> Pregel:
    """Return a compiled graph as it is and a builder compiled. Raise `TypeError` for anything else."""
    graph = found.compile() if isinstance(found, StateGraph) else found
    if not isinstance(graph, Pregel):
        raise TypeError(
            f"{name} gives a {type(graph).__name__}, not a graph. "
            "Name a compiled graph, a StateGraph, or a function that returns one."
        )
    return graph


def _kind(parameter: inspect.Parameter) -> str | None:
    """Say whether a parameter is for the config or the runtime. None leaves it at its default."""
    annotation = str(parameter.annotation)
    if "RunnableConfig" in annotation:
        return "config"
    if "Runtime" in annotation or parameter.name == "runtime":
        return "runtime"
    return "config" if parameter.name == "config" or parameter.default is parameter.empty else None


class Factory:
    """A function, sync or async, that returns or yields a graph. It may take a config and a runtime.

    Raises `TypeError` if it needs any other argument.
    """

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        if inspect.isasyncgenfunction(function):
            function = asynccontextmanager(function)
        elif inspect.isgeneratorfunction(function):
            function = contextmanager(function)
        self._function, self.name = function, name
        self.declare: Callable[[Pregel], Pregel] = lambda graph: graph
        """Adds to each graph what the project's config declares for it."""
        self._parameters: dict[str, inspect.Parameter] = {}
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind in _VARIADIC or (kind := _kind(parameter)) is None:
                continue
            if kind in self._parameters:
                raise TypeError(
                    f"{name} needs the argument {parameter.name!r}. "
                    "A factory may take only a RunnableConfig and a ServerRuntime."
                )
            self._parameters[kind] = parameter

    @property
    def takes_runtime(self) -> bool:
        """Whether the function has a parameter for the runtime."""
        return "runtime" in self._parameters

    @cached_property
    def _context_schema(self) -> Any:
        """The class in `ServerRuntime[Context]`. The graph cannot tell it, since it is yet to be built."""
        annotation = self._parameters["runtime"].annotation
        if isinstance(annotation, str):
            # `ServerRuntime` itself is often imported only for type checkers.
            names = getattr(inspect.unwrap(self._function), "__globals__", {})
            return names.get(annotation.partition("[")[2].partition("]")[0].strip())
        return next((given for given in get_args(annotation) if isinstance(given, type)), None)

    def call(self, config: Any, runtime: ServerRuntime) -> Any:
        """Return what the function does, which may be an awaitable or a context manager."""
        if self.takes_runtime and runtime.execution_runtime:
            runtime = replace(runtime, context=context_for(self._context_schema, runtime.context or {}))
        given, positional, named = {"config": config, "runtime": runtime}, [], {}
        for kind, parameter in self._parameters.items():
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(given[kind])
            else:
                named[parameter.name] = given[kind]
        return self._function(*positional, **named)

    def finished(self, made: Any) -> Pregel:
        """Return the graph that the function has built, with what the project declares for it."""
        return self.declare(as_graph(made, self.name))

    @asynccontextmanager
    async def holding(self, made: Any) -> AsyncIterator[Pregel]:
        """Give the graph in what `call` returned, and keep open what it holds until the block ends."""
        async with entered(made, is_graph) as built:
            yield self.finished(built)


@asynccontextmanager
async def entered(made: Any, is_ready: Callable[[Any], bool]) -> AsyncIterator[Any]:
    """Give a value itself if it is ready, else what awaiting it or entering it gives.

    A context manager never sees the block's error. It could swallow that, wrap it in an exception group, or
    skip the lines after its `yield`, which usually close something.
    """
    failure: BaseException | None = None
    async with AsyncExitStack() as stack:
        if inspect.isawaitable(made):
            made = await made
        if not is_ready(made) and isinstance(made, AbstractAsyncContextManager):
            made = await stack.enter_async_context(made)
        elif not is_ready(made) and isinstance(made, AbstractContextManager):
            made = stack.enter_context(made)
        try:
            yield made
        except BaseException as error:
            failure = error
    if failure is not None:
        raise failure
