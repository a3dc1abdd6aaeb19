"""Every hook into langchain-core. Each is set when its module is imported, and does nothing outside a task.

No public hook suffices: a cache misses streams, makes five equal requests one, and repeats message ids.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from types import ModuleType
from typing import Any, Final

from redraft._context import CURRENT, REPLAY, recording_task, when_imported
from redraft.errors import UnsupportedError

_MODELS, _STREAMS, _TOOLS, _LANES = "model_calls", "model_streams", "tool_calls", "concurrency"
_HOOKS: Final = {
    "language_models.chat_models": [
        ("BaseChatModel._generate_with_cache", _MODELS, "generate"),
        ("BaseChatModel._agenerate_with_cache", _MODELS, "agenerate"),
        ("BaseChatModel.stream", _STREAMS, "stream"),
        ("BaseChatModel.astream", _STREAMS, "astream"),
        ("BaseChatModel._iter_v2_events", _STREAMS, "events"),
        ("BaseChatModel._aiter_v2_events", _STREAMS, "aevents"),
        ("BaseChatModel.agenerate", _LANES, "handing_on"),
    ],
    "tools.base": [("BaseTool.run", _TOOLS, "run"), ("BaseTool.arun", _TOOLS, "arun")],
    "tools.structured": [("StructuredTool.ainvoke", _LANES, "handing_on")],
    "tools.simple": [("Tool.ainvoke", _LANES, "handing_on")],
    "callbacks.manager": [("AsyncCallbackManager.configure", _LANES, "sighting")],
    "runnables.base": [
        ("Runnable.abatch", _LANES, "abatch"),
        ("Runnable.abatch_as_completed", _LANES, "abatch"),
    ],
    "runnables.config": [
        ("ContextThreadPoolExecutor.submit", _LANES, "submit"),
        ("ContextThreadPoolExecutor.map", _LANES, "map"),
    ],
}
"""By module: each method, and the module and function here that take its place inside a recorded task."""
_RELIED_ON: Final = {
    "language_models.chat_models": [
        "BaseChatModel._should_stream",
        "BaseChatModel._convert_input",
        "message_to_events",
    ],
    "tools.base": ["BaseTool._filter_injected_args", "BaseTool._to_args_and_kwargs", "_format_output"],
}
_COROUTINE: Final = 0x80

_missing: list[str] = []


def require_all() -> None:
    """Raise `UnsupportedError` if the installed langchain-core lacks something that recording needs."""
    if _missing:
        raise UnsupportedError(
            f"Calls cannot be recorded, since this version of langchain-core has no {', '.join(_missing)}. "
            "Install a version that Redraft supports, or compile the graph with record_calls=False."
        )


def install(module: ModuleType) -> None:
    """Set the hooks of one module of langchain-core."""
    name = module.__name__.removeprefix("langchain_core.")
    for place in (*(hook[0] for hook in _HOOKS[name]), *_RELIED_ON.get(name, ())):
        owner, _, attribute = place.rpartition(".")
        if not hasattr(getattr(module, owner, None) if owner else module, attribute):
            _missing.append(place)
    for place, home, function in _HOOKS[name]:
        owner, _, attribute = place.partition(".")
        if place not in _missing:
            kind = getattr(module, owner)
            original = getattr(kind, attribute)
            hook = _hook(getattr(original, "__func__", original), home, function)
            setattr(kind, attribute, classmethod(hook) if hasattr(original, "__func__") else hook)
    task: Any = CURRENT.get()
    if task is not None and task.run.is_recorded and task.run.options.records_calls:
        require_all()


def _hook(original: Any, home: str, function: str) -> Callable[..., Any]:
    found: list[Any] = []

    def chosen(args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        task: Any = recording_task(keywords.get("config"))
        if task is None or not task.run.is_recorded:
            if home != _LANES and (replay := REPLAY.get()) is not None:
                replay.refuse("tool" if home == _TOOLS else "model", args[0].get_name())
            return original
        if not found:
            found.append(partial(getattr(import_module(f"redraft.integrations.{home}"), function), original))
        return found[0]

    def call(*args: Any, **kwargs: Any) -> Any:
        return chosen(args, kwargs)(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await chosen(args, kwargs)(*args, **kwargs)

    return wraps(original)(acall if original.__code__.co_flags & _COROUTINE else call)


for _name in _HOOKS:
    when_imported(f"langchain_core.{_name}", install)
