"""A node function as a LangChain `Runnable`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import (
    ensure_config,
    get_async_callback_manager_for_config,
    get_callback_manager_for_config,
    patch_config,
    run_in_executor,
    var_child_runnable_config,
)

from redraft._context import current_task
from redraft.engine.signature import injected
from redraft.engine.task import Task
from redraft.runtime import DEFAULT_RUNTIME

__all__ = ["RunnableCallable"]

_RUNTIME_PARTS = {"writer": "stream_writer", "store": "store", "previous": "previous"}


class RunnableCallable(Runnable[Any, Any]):
    """Calls `func` from `invoke` and `afunc` from `ainvoke`, filling the parameters that a node may name.

    `trace` gives the call a run of its own in callbacks. With `recurse`, a `Runnable` that the function
    returns is invoked on the same input. With `explode_args`, the input is an `(args, kwargs)` pair. Other
    keywords are passed to the function.
    """

    def __init__(
        self,
        func: Callable[..., Any] | None,
        afunc: Callable[..., Awaitable[Any]] | None = None,
        *,
        name: str | None = None,
        tags: Sequence[str] | None = None,
        trace: bool = True,
        recurse: bool = True,
        explode_args: bool = False,
        **kwargs: Any,
    ) -> None:
        if func is None and afunc is None:
            raise ValueError("RunnableCallable needs a func, an afunc or both.")
        own_name = getattr(func or afunc, "__name__", None)
        self.name = name or (None if own_name == "<lambda>" else own_name)
        self.func, self.afunc, self.kwargs = func, afunc, kwargs
        self.tags, self.trace, self.recurse, self.explode_args = tags, trace, recurse, explode_args
        self._extras = injected(func) if func else ()
        self._aextras = injected(afunc) if afunc else ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r})"

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if self.func is None:
            raise TypeError(
                f'No synchronous function provided to "{self.get_name()}". Run it with ainvoke or astream.'
            )
        inner = config = ensure_config() if config is None else config
        run = None
        if self._is_watched(config):
            manager = get_callback_manager_for_config(config)
            manager.add_tags(list(self.tags or ()), inherit=False)
            run = manager.on_chain_start(None, input, **self._run_details(config))
            inner = patch_config(config, callbacks=run.get_child())
        token = var_child_runnable_config.set(inner)
        try:
            result = self._call(self.func, self._extras, input, config, kwargs)
        except BaseException as error:
            if run:
                run.on_chain_error(error)
            raise
        finally:
            var_child_runnable_config.reset(token)
        if run:
            run.on_chain_end(result)
        return result.invoke(input, config) if self.recurse and isinstance(result, Runnable) else result

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if self.afunc is None and _is_timed(config):  # A blocked event loop would not notice the deadline.
            return await run_in_executor(None, self.invoke, input, config, **kwargs)
        if self.afunc is None:
            return self.invoke(input, config, **kwargs)
        inner = config = ensure_config() if config is None else config
        run = None
        if self._is_watched(config):
            manager = get_async_callback_manager_for_config(config)
            manager.add_tags(list(self.tags or ()), inherit=False)
            run = await manager.on_chain_start(None, input, **self._run_details(config))
            inner = patch_config(config, callbacks=run.get_child())
        token = var_child_runnable_config.set(inner)
        try:
            result = await self._call(self.afunc, self._aextras, input, config, kwargs)
        except BaseException as error:
            if run:
                await run.on_chain_error(error)
            raise
        finally:
            var_child_runnable_config.reset(token)
        if run:
            await run.on_chain_end(result)
        if self.recurse and isinstance(result, Runnable):
            return await result.ainvoke(input, config)
        return result

    def _is_watched(self, config: RunnableConfig) -> bool:
        # A graph has already looked for tracers, and puts any that it found in its nodes' callbacks.
        return self.trace and (bool(config.get("callbacks")) or current_task(config) is None)

    def _run_details(self, config: RunnableConfig) -> dict[str, Any]:
        return {"name": config.get("run_name") or self.get_name(), "run_id": config.get("run_id")}

    def _call(
        self,
        function: Callable[..., Any],
        extras: tuple[str, ...],
        input: Any,
        config: RunnableConfig,
        given: dict[str, Any],
    ) -> Any:
        args, named = cast("tuple[Any, Any]", input) if self.explode_args else ((input,), {})
        keywords = {**self.kwargs, **named, **given}
        for name in extras:
            if name not in keywords and name != "error":
                keywords[name] = _extra(name, config)
        return function(*args, **keywords)


def _is_timed(config: RunnableConfig | None) -> bool:
    task = current_task(config)
    return isinstance(task, Task) and any(each.timeout for each in task.lineage())


def _extra(name: str, config: RunnableConfig) -> Any:
    if name == "config":
        return config
    task = current_task(config)
    runtime = DEFAULT_RUNTIME if task is None else task.runtime
    return runtime if name == "runtime" else getattr(runtime, _RUNTIME_PARTS[name])
