"""Write a workflow as plain functions: an `entrypoint` that calls `task`s."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from redraft._context import CURRENT
from redraft.channels import LastValue
from redraft.constants import END, PREVIOUS, RETURN, START
from redraft.engine.functions import call
from redraft.engine.model.fields import Fields, Writes
from redraft.engine.model.plan import Action, Node, Plan, as_policies
from redraft.engine.task import Task
from redraft.graph.state import _renamed, tool_names
from redraft.pregel.main import Pregel
from redraft.types import CachePolicy, Checkpointer, RetryPolicy, TimeoutPolicy, ensure_valid_checkpointer

if TYPE_CHECKING:
    from datetime import timedelta

    from redraft.cache.base import BaseCache
    from redraft.store.base import BaseStore

__all__ = ["entrypoint", "task"]

R = TypeVar("R")
S = TypeVar("S")
Retries = RetryPolicy | Sequence[RetryPolicy] | None


class TaskFunction:
    """Calling it starts the function and returns a future. A run that continues reuses its result."""

    def __init__(self, func: Callable[..., Any], node: Node) -> None:
        update_wrapper(self, func)
        self.func, self._node, self.__name__ = func, node, node.name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        caller = CURRENT.get()
        if not isinstance(caller, Task):
            raise RuntimeError(f"The task {self._node.name!r} was called outside an entrypoint or a node")
        return call(caller, self._node, (args, kwargs))

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def clear_cache(self, cache: BaseCache[Any]) -> None:
        from redraft.pregel.caching import namespace_of

        cache.clear([namespace_of(self._node)])

    async def aclear_cache(self, cache: BaseCache[Any]) -> None:
        """The async form of `clear_cache`."""
        from redraft.pregel.caching import namespace_of

        await cache.aclear([namespace_of(self._node)])


def task(
    func: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    retry_policy: Retries = None,
    cache_policy: CachePolicy | None = None,
    timeout: float | timedelta | TimeoutPolicy | None = None,
    **older: Any,
) -> Any:
    """Make a function a task, whose result is stored. Use it as a decorator, bare or with keywords.

    Args:
        func: The function, sync or async. Its result must be storable.
        name: Its name in streams and among the calls. By default, the function's own.
        retry_policy: When to try it again after a failure.
        cache_policy: Reuse its result for equal arguments, if the graph has a cache.
        timeout: How long one attempt may take, in seconds or as a policy.

    Returns:
        A function that starts the task and returns a future. It raises `RuntimeError` if it is called
        outside an entrypoint or a node.
    """
    retries = as_policies(retry_policy or _renamed(older, "retry", "retry_policy"))
    limits = TimeoutPolicy.coerce(timeout)

    def decorate(func: Callable[..., Any]) -> TaskFunction:
        own = (
            name or getattr(func, "__name__", None) or getattr(getattr(func, "func", None), "__name__", None)
        )
        node = Node(
            own or type(func).__name__,
            Action(func),
            retry=retries,
            timeout=limits,
            cache=cache_policy,
            to_writes=lambda result: [(RETURN, result)],
            is_local=CURRENT.get() is not None,
        )
        return TaskFunction(func, node)

    return decorate if func is None else decorate(func)


class Workflow(Pregel):
    """The graph that an entrypoint is: one node, which takes the input."""

    stream_eager = True

    def __init__(self, function: Callable[..., Any], node: Node) -> None:
        self.function = function
        fields = Fields({END: LastValue(Any, END), PREVIOUS: LastValue(Any, PREVIOUS)}, {})
        hints = [
            hint for hint in getattr(function, "__annotations__", {}).values() if not isinstance(hint, str)
        ]
        self._take(Plan(fields, {node.name: node}, node.name, (), END, END, schemas=hints))


class entrypoint:
    """Decorates a function of one input, giving a graph with `invoke`, `stream` and the rest.

    The function may also name the parameters `previous`, `config`, `runtime`, `store` and `writer`.

    Args:
        checkpointer: The saver that keeps its threads.
        store: The memory that all threads share.
        cache: Holds the results of the function and of its tasks, where they have a `cache_policy`.
        context_schema: The class of the `context` that a run is given.
        cache_policy: Reuse the function's result for an equal input.
        retry_policy: When to try the function again after a failure.
        timeout: How long one attempt may take, in seconds or as a policy.
        record_calls: Record model and tool calls, if the saver is one of Redraft's.
        read_only: The tools that change nothing, or their names.

    Raises:
        ValueError: The function has no parameter.
        NotImplementedError: The function is a generator.
    """

    @dataclass(frozen=True)
    class final(Generic[R, S]):
        """Return `value` to the caller, and give the next run `save` as its `previous`."""

        value: R
        save: S

    def __init__(
        self,
        checkpointer: Checkpointer = None,
        store: BaseStore | None = None,
        cache: BaseCache[Any] | None = None,
        context_schema: Any = None,
        cache_policy: CachePolicy | None = None,
        retry_policy: Retries = None,
        timeout: float | timedelta | TimeoutPolicy | None = None,
        record_calls: bool = True,
        read_only: Iterable[str] = (),
        **older: Any,
    ) -> None:
        self.record_calls, self.read_only = record_calls, tool_names(read_only)
        self.checkpointer, self.store, self.cache = ensure_valid_checkpointer(checkpointer), store, cache
        self.context_schema = context_schema or _renamed(older, "config_schema", "context_schema")
        self.retry_policy = retry_policy or _renamed(older, "retry", "retry_policy")
        self.cache_policy, self.timeout = cache_policy, TimeoutPolicy.coerce(timeout)

    def __class_getitem__(cls, item: Any) -> type[entrypoint]:
        return cls

    def __call__(self, func: Callable[..., Any]) -> Pregel:
        if inspect.isgeneratorfunction(func) or inspect.isasyncgenfunction(func):
            raise NotImplementedError(
                "Generators are not supported in the Functional API. Use a stream writer."
            )
        if not inspect.signature(func).parameters:
            raise ValueError("Entrypoint function must have at least one parameter")
        node = Node(
            getattr(func, "__name__", type(func).__name__),
            Action(func),
            triggers=(START,),
            retry=as_policies(self.retry_policy),
            timeout=self.timeout,
            cache=self.cache_policy,
            to_writes=_returned,
        )
        graph = Workflow(func, node)
        graph.checkpointer, graph.store, graph.cache = self.checkpointer, self.store, self.cache
        graph.context_schema = self.context_schema
        graph.record_calls, graph.read_only = self.record_calls, self.read_only
        return graph


def _returned(result: Any) -> Writes:
    if isinstance(result, entrypoint.final):
        return [(END, result.value), (PREVIOUS, result.save)]
    return [(END, result), (PREVIOUS, result)]
