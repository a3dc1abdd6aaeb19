"""The real `Runnable` that a graph forwards LangChain's methods to."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.base import coerce_to_runnable


def as_runnable(source: Any) -> Runnable[Any, Any]:
    """Wrap a dict of runnables, or a generator function whose chunks add up to its result."""
    return coerce_to_runnable(source) if isinstance(source, dict) else RunnableLambda(source)


class GraphRunnable(Runnable[Any, Any]):
    def __init__(self, graph: Any) -> None:
        self.bound, self.name = graph, graph.get_name()

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self.bound.invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self.bound.ainvoke(input, config, **kwargs)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        return self.bound.stream(input, config, **kwargs)  # type: ignore[no-any-return]

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        return self.bound.astream(input, config, **kwargs)  # type: ignore[no-any-return]

    @property
    def InputType(self) -> Any:
        return self.bound.builder.input_schema if self.bound.builder else Any

    @property
    def OutputType(self) -> Any:
        return self.bound.builder.output_schema if self.bound.builder else Any

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.bound.get_input_schema(config)

    def get_output_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.bound.get_output_schema(config)

    def get_graph(self, config: RunnableConfig | None = None) -> Any:
        return self.bound.get_graph(config)
