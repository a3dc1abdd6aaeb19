"""Private names that libraries expect on public modules and in a node's config."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from redraft._context import TaskContext, config_hooks, when_imported
from redraft.compat._internal import _constants


def attach() -> None:
    config_hooks.append(_add_state_access)
    when_imported("redraft.constants", _add_constants)
    when_imported("redraft.prebuilt.chat_agent_executor", _add_should_bind_tools)


def _add_state_access(task: TaskContext, configurable: dict[str, Any]) -> None:
    configurable[_constants.CONFIG_KEY_READ] = partial(_read, task)
    configurable[_constants.CONFIG_KEY_SEND] = task.write


def _read(task: TaskContext, select: str | Sequence[str], fresh: bool = False) -> Any:
    state = task.read(fresh)
    if isinstance(select, str):
        return state.get(select)
    return {name: state[name] for name in select if name in state}


def _add_constants(module: ModuleType) -> None:
    def older_name(name: str) -> Any:
        if name in ("Send", "Interrupt"):
            return getattr(import_module("redraft.types"), name)
        if name.isupper() and hasattr(_constants, name):
            return getattr(_constants, name)
        raise AttributeError(f"module 'langgraph.constants' has no attribute {name!r}")

    vars(module)["__getattr__"] = older_name


def _add_should_bind_tools(module: ModuleType) -> None:
    from redraft.prebuilt._agent_model import should_bind_tools

    vars(module)["_should_bind_tools"] = should_bind_tools
