"""Calling a user's code as part of a task."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from time import time
from types import ModuleType
from typing import Any

from redraft._context import CURRENT, SCOPE, runner, when_imported
from redraft.constants import CONF, PREVIOUS
from redraft.engine.model.plan import Action
from redraft.engine.task import Task
from redraft.errors import NodeError
from redraft.runtime import ExecutionInfo, Runtime


class LazyConfig(Mapping[str, Any]):
    """Stands for a task's config in LangChain's context, so that it is built only if LangChain looks."""

    __slots__ = ("task",)

    def __init__(self, task: Any) -> None:
        self.task = task

    def __getitem__(self, key: str) -> Any:
        return self.task.config[key]

    def __iter__(self) -> Iterator[str]:
        yield from self.task.config

    def __len__(self) -> int:
        return len(self.task.config)

    def items(self) -> Any:
        return self.task.config.items()

    def copy(self) -> dict[str, Any]:
        return dict(self.task.config)


_langchain_config: ContextVar[Any] | None = None


def _share_configs(module: ModuleType) -> None:
    global _langchain_config
    _langchain_config = module.var_child_runnable_config
    if (task := CURRENT.get()) is not None:
        module.var_child_runnable_config.set(LazyConfig(task))


when_imported("langchain_core.runnables.config", _share_configs)


def ambient_config() -> Mapping[str, Any] | None:
    """Return the config of the LangChain runnable or the node that the caller is in."""
    config = _langchain_config.get() if _langchain_config is not None else None
    if config is None and (task := CURRENT.get()) is not None:
        return task.config
    return config.task.config if type(config) is LazyConfig else config


_EXTRAS: dict[str, Callable[[Task], Any]] = {
    "config": lambda task: task.config,
    "runtime": lambda task: task.runtime,
    "writer": lambda task: partial(task.emit, "custom"),
    "store": lambda task: task.run.services.store,
    "previous": lambda task: task.head.values.get(PREVIOUS),
    "error": lambda task: None if task.record.caught is None else NodeError(task.name, task.record.caught),
}
_scope, _enter = SCOPE.get, CURRENT.set


def call(function: Callable[..., Any], task: Task, action: Action, argument: Any) -> Any:
    """Call a function in the current context, which must be a copy made for the purpose."""
    if _scope():
        SCOPE.set("")
    _enter(task)
    if task.run.is_recorded:
        task.runner = runner()
    if _langchain_config is not None:
        # A tracer's own helpers look for the current run in a real dict.
        _langchain_config.set(LazyConfig(task) if task.callbacks is None else task.config)
    if task.caller is not None:
        args, kwargs = argument
        extras = {name: _EXTRAS[name](task) for name in action.extras if name not in kwargs}
        return function(*args, **kwargs, **extras)
    if not action.extras:
        return function(argument)
    extras = {name: _EXTRAS[name](task) for name in action.extras}
    if "previous" in extras and PREVIOUS not in task.head.values and _has_default(function, "previous"):
        del extras["previous"]
    return function(argument, **extras)


def _has_default(function: Callable[..., Any], name: str) -> bool:
    from inspect import Parameter, signature

    return signature(function).parameters[name].default is not Parameter.empty


def runtime_of(task: Task) -> Runtime[Any]:
    """Return the `Runtime` that a task's code is given."""
    options, services = task.run.options, task.run.services
    configurable = options.config[CONF]
    given_ids = (outer.run.options.run_id for outer in task.lineage())
    run_id, thread_id = (
        configurable.get("run_id") or next(filter(None, given_ids), None),
        configurable.get("thread_id"),
    )
    info = ExecutionInfo(
        task.head.stamp(),
        task.ns,
        task.id,
        None if thread_id is None else str(thread_id),
        None if run_id is None else str(run_id),
        task.attempt,
        task.first_attempt_at or time(),
    )
    return Runtime(
        context=options.context,
        store=services.store,
        stream_writer=partial(task.emit, "custom"),
        heartbeat=task.heartbeat,
        previous=task.head.values.get(PREVIOUS),
        execution_info=info,
        server_info=services.server_info,
        control=services.control,
    )
