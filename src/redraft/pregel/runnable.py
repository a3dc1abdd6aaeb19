"""Passing as a LangChain `Runnable` without importing LangChain until someone uses it as one."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from redraft._context import when_imported
from redraft.errors import UnsupportedError

_FORWARDED = frozenset(
    [
        "batch",
        "abatch",
        "batch_as_completed",
        "abatch_as_completed",
        "astream_log",
        "transform",
        "atransform",
        "pipe",
        "pick",
        "assign",
        "bind",
        "map",
        "as_tool",
        "with_listeners",
        "with_alisteners",
        "with_types",
        "with_retry",
        "with_fallbacks",
        "get_prompts",
        "config_specs",
        "InputType",
        "OutputType",
        "input_schema",
        "output_schema",
    ]
)


def _schemas() -> Any:
    return import_module("redraft.integrations.schemas")


class LikeRunnable:
    """The methods that a compiled graph shares with LangChain's Runnables, such as `batch` and pipes."""

    name: str

    def _runnable(self) -> Any:
        from redraft.integrations.runnable import GraphRunnable

        return GraphRunnable(self)

    def __getattr__(self, name: str) -> Any:
        if name in _FORWARDED:
            return getattr(self._runnable(), name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __or__(self, other: Any) -> Any:
        return self._runnable() | other

    def __ror__(self, other: Any) -> Any:
        return self._runnable().__ror__(other)

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        """Return the graph's name, or `name`, with a suffix if one is given."""
        name = name or self.name or type(self).__name__
        if not suffix:
            return name
        return name + suffix.title() if name[0].isupper() else f"{name}_{suffix.lower()}"

    def astream_events(self, input: Any, config: Any = None, *, version: str = "v2", **kwargs: Any) -> Any:
        """Yield LangChain's events for the graph, its nodes and the runnables in them."""
        if version == "v3":
            raise UnsupportedError('stream_events(version="v3") is not supported. Use "v2", or stream().')
        return self._runnable().astream_events(input, config, version=version, **kwargs)

    def stream_events(self, *args: Any, **kwargs: Any) -> Any:
        """Raise `UnsupportedError`. Use `astream_events` or `stream`."""
        raise UnsupportedError("stream_events() is not supported. Use astream_events(), or stream().")

    def get_graph(self, config: Any = None, *, xray: int | bool = False) -> Any:
        """Describe the nodes and edges, without running any of the graph's code.

        Args:
            config: Accepted, and not used.
            xray: Draw the insides of subgraphs: all of them, or down to this many levels.

        Returns:
            A langchain-core `Graph`, with `draw_mermaid()`, `draw_ascii()` and `to_json()`.
        """
        from redraft.integrations.drawing import draw_graph

        return draw_graph(self, xray=xray)

    async def aget_graph(self, config: Any = None, *, xray: int | bool = False) -> Any:
        """The async form of `get_graph`."""
        return self.get_graph(config, xray=xray)

    def get_input_schema(self, config: Any = None) -> Any:
        """Return a pydantic model of the graph's input."""
        return _schemas().input_model(self)

    def get_output_schema(self, config: Any = None) -> Any:
        """Return a pydantic model of the graph's output."""
        return _schemas().output_model(self)

    def get_input_jsonschema(self, config: Any = None) -> Any:
        """Return the JSON Schema of the graph's input."""
        return _schemas().input_jsonschema(self)

    def get_output_jsonschema(self, config: Any = None) -> Any:
        """Return the JSON Schema of the graph's output."""
        return _schemas().output_jsonschema(self)

    def get_context_jsonschema(self) -> Any:
        """Return the JSON Schema of the graph's context, or None if it declares none."""
        return _schemas().context_jsonschema(self)

    def config_schema(self, *, include: Sequence[str] | None = None) -> Any:
        """Return a pydantic model of the config, with the keys in `include`."""
        return _schemas().config_model(self, include)

    def get_config_jsonschema(self, *, include: Sequence[str] | None = None) -> Any:
        """Return the JSON Schema of `config_schema`."""
        return _schemas().config_jsonschema(self, include)


when_imported("langchain_core.runnables.base", lambda module: module.Runnable.register(LikeRunnable))
