"""Reach the running node's config, store and stream from any code that it calls."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, cast

from redraft._context import CURRENT
from redraft.runtime import DEFAULT_RUNTIME, get_runtime

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig

    from redraft.store.base import BaseStore
    from redraft.types import StreamWriter

__all__ = ["get_config", "get_store", "get_stream_writer"]


def get_config() -> RunnableConfig:
    """Return the config of the innermost running node or LangChain runnable."""
    langchain = sys.modules.get("langchain_core.runnables.config")
    config = langchain.var_child_runnable_config.get() if langchain else None
    if type(config) is not dict:
        task = CURRENT.get()
        if task is None:
            raise RuntimeError("Called get_config outside of a runnable context. Call it in a node or tool.")
        config = task.config
    return cast("RunnableConfig", config)


def get_store() -> BaseStore:
    """Return the store that the running graph was compiled with."""
    return cast("BaseStore", get_runtime().store)


def get_stream_writer() -> StreamWriter:
    """Return a function that sends its argument to the `custom` stream."""
    task = CURRENT.get()
    if task is None:
        get_config()  # A tool called on its own may write to nobody; other code is told of its mistake.
        return DEFAULT_RUNTIME.stream_writer
    return get_runtime().stream_writer
