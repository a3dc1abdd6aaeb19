"""A compiled graph. Each method hands the engine's steps to a driver, so none has logic of its own."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

from redraft._hints import nearest
from redraft.constants import START
from redraft.drivers import blocking
from redraft.drivers.blocking import DRIVER, serve
from redraft.engine.effects import Driver, Steps
from redraft.engine.model.fields import Keys, View
from redraft.engine.model.plan import Node, Plan
from redraft.engine.run import Run
from redraft.engine.scheduler import Outcome
from redraft.errors import UnsupportedError
from redraft.pregel import changes, configs, launch, output, threads
from redraft.pregel.keywords import RunOptions, UpdateOptions
from redraft.pregel.reviewing import Reviewable, aserve, loop_driver
from redraft.pregel.runnable import LikeRunnable
from redraft.types import All, Checkpointer, StateSnapshot, StateUpdate, StreamMode

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig

    from redraft.cache.base import BaseCache
    from redraft.store.base import BaseStore

__all__ = ["NodeBuilder", "Pregel"]


class CompiledNode:
    """A node, for code that inspects a graph."""

    def __init__(self, graph: Pregel, node: Node) -> None:
        self._graph, self._name = graph, node.name
        self.bound = node.action.source if node.action else None
        self.triggers, self.metadata, self.tags = list(node.triggers), node.metadata, node.tags
        self.retry_policy, self.cache_policy, self.timeout = node.retry or None, node.cache, node.timeout

    @property
    def subgraphs(self) -> list[Pregel]:
        return [graph for _, graph in self._graph.get_subgraphs(namespace=self._name)]


class Pregel(Reviewable, LikeRunnable):
    """What `StateGraph.compile()` and `entrypoint` return."""

    _is_compiled_graph = True
    plan: Plan
    """The graph as the engine sees it."""
    _state_view: View | None = None
    _output_view: View | None = None

    name: str = "LangGraph"
    builder: Any = None
    checkpointer: Checkpointer = None
    store: BaseStore | None = None
    cache: BaseCache[Any] | None = None
    config: RunnableConfig | None = None
    context_schema: Any = None
    interrupt_before_nodes: All | Sequence[str] = ()
    interrupt_after_nodes: All | Sequence[str] = ()
    stream_mode: StreamMode = "updates"
    stream_eager: bool = False
    step_timeout: float | None = None
    debug: bool = False
    record_calls: bool = True
    read_only: frozenset[str] = frozenset()
    output_channels: Keys
    stream_channels: Keys

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise UnsupportedError(
            "Raw Pregel graphs are not supported. Build one with StateGraph or entrypoint."
        )

    def __class_getitem__(cls, item: Any) -> type[Self]:
        return cls

    def _take(self, plan: Plan) -> None:
        self.plan, self.output_channels, self.stream_channels = plan, plan.output_keys, plan.stream_keys

    @property
    def nodes(self) -> dict[str, CompiledNode]:
        return {name: CompiledNode(self, node) for name, node in self.plan.nodes.items()}

    @property
    def input_channels(self) -> str:
        return START

    @property
    def channels(self) -> dict[str, Any]:
        fields = self.plan.fields
        return {**{name: field.channel for name, field in fields.by_name.items()}, **fields.managed}

    @cached_property
    def subgraphs_by_node(self) -> dict[str, Pregel]:
        found = (
            (name, self.find_subgraph(name, lambda g: g.plan is not self.plan)) for name in self.plan.nodes
        )
        return {name: graph for name, graph in found if graph is not None}

    def find_subgraph(self, name: str, fits: Callable[[Pregel], bool]) -> Any:
        from redraft.pregel.nested import find_subgraph

        def is_wanted(graph: object) -> bool:
            return isinstance(graph, Pregel) and graph.checkpointer is not False and fits(graph)

        action = self.plan.nodes[name].action
        return action and find_subgraph(action.source, is_wanted)

    def register_types(self) -> None:
        """Let stored values resolve to the classes that the graph's schemas name."""
        if not self.plan.registered:
            from redraft.checkpoint.journals import register_schemas

            register_schemas(self.plan)

    def _listening(
        self, driver: Driver, config: Any, options: Mapping[str, Any]
    ) -> tuple[Run, output.Format]:
        run = launch.new_run(self, driver, config, options, streams=True)
        form = output.Format(self, run, options)
        launch.listen(run, [*form.modes, *form.printed], form.subgraphs, is_eager=self.stream_eager)
        return run, form

    def _prints(self, options: Mapping[str, Any]) -> bool:
        return bool(
            options.get("print_mode") or (self.debug if options.get("debug") is None else options["debug"])
        )

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Unpack[RunOptions]) -> Any:
        """Run to the end or the next pause, and return the state. Input None continues the thread."""
        if options.get("stream_mode", "values") != "values":
            return list(self.stream(input, config, **_with_output(self, options)))
        output.check_version(version := options.get("version", "v1"))
        if self._prints(options):
            run, form = self._listening(DRIVER, config, {**_with_output(self, options), "stream_mode": []})
            outcomes: list[Outcome] = []
            for chunk in blocking.stream(run, _keeping(outcomes, launch.steps_of(run, input))):
                form(chunk)
            return output.result_of(self, run, outcomes[0], version)
        run = launch.new_run(self, DRIVER, config, options)
        return output.result_of(self, run, serve(launch.steps_of(run, input)), version)

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Unpack[RunOptions]
    ) -> Any:
        from redraft.drivers import aio

        if options.get("stream_mode", "values") != "values":
            return [chunk async for chunk in self.astream(input, config, **_with_output(self, options))]
        output.check_version(version := options.get("version", "v1"))
        if self._prints(options):
            run, form = self._listening(
                loop_driver(), config, {**_with_output(self, options), "stream_mode": []}
            )
            outcomes: list[Outcome] = []
            async for chunk in aio.stream(run, _keeping(outcomes, launch.steps_of(run, input))):
                form(chunk)
            return output.result_of(self, run, outcomes[0], version)
        run = launch.new_run(self, loop_driver(), config, options)
        return output.result_of(self, run, await aio.serve(launch.steps_of(run, input)), version)

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **options: Unpack[RunOptions]
    ) -> Iterator[Any]:
        """Run as `invoke` does, yielding chunks of the chosen `stream_mode` on the way."""
        run, form = self._listening(DRIVER, config, options)
        with closing(blocking.stream(run, launch.steps_of(run, input))) as chunks:
            for chunk in chunks:
                if (shaped := form(chunk)) is not output.SKIP:
                    yield shaped

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Unpack[RunOptions]
    ) -> AsyncIterator[Any]:
        from redraft.drivers import aio

        run, form = self._listening(loop_driver(), config, options)
        async with aclosing(aio.stream(run, launch.steps_of(run, input))) as chunks:
            async for chunk in chunks:
                if (shaped := form(chunk)) is not output.SKIP:
                    yield shaped

    def get_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        """Return the thread as it stands, or at the checkpoint that the config names."""
        return serve(threads.get_state(self, config, subgraphs))

    async def aget_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return await aserve(threads.get_state(self, config, subgraphs))

    def get_state_history(
        self,
        config: RunnableConfig,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[StateSnapshot]:
        """Yield the thread's checkpoints on all branches, newest first."""
        history = threads.History(self, config, filter, before, limit)
        while page := serve(history.page()):
            yield from map(history.show, page)

    async def aget_state_history(
        self,
        config: RunnableConfig,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        history = threads.History(self, config, filter, before, limit)
        while page := await aserve(history.page()):
            for head in page:
                yield history.show(head)

    def update_state(
        self,
        config: RunnableConfig,
        values: Any,
        as_node: str | bool | None = None,
        task_id: str | None = None,
        **who: Unpack[UpdateOptions],
    ) -> RunnableConfig:
        """Apply values through the reducers, as if `as_node` had returned them."""
        return self.bulk_update_state(config, [[(values, as_node, task_id)]], **who)

    async def aupdate_state(
        self,
        config: RunnableConfig,
        values: Any,
        as_node: str | bool | None = None,
        task_id: str | None = None,
        **who: Unpack[UpdateOptions],
    ) -> RunnableConfig:
        return await self.abulk_update_state(config, [[(values, as_node, task_id)]], **who)

    def bulk_update_state(
        self,
        config: RunnableConfig,
        supersteps: Sequence[Sequence[StateUpdate | tuple[Any, ...]]],
        **who: Unpack[UpdateOptions],
    ) -> RunnableConfig:
        """Apply several steps of updates, all or none."""
        return serve(changes.update(self, DRIVER, config, supersteps, who))

    async def abulk_update_state(
        self,
        config: RunnableConfig,
        supersteps: Sequence[Sequence[StateUpdate | tuple[Any, ...]]],
        **who: Unpack[UpdateOptions],
    ) -> RunnableConfig:
        return await aserve(changes.update(self, loop_driver(), config, supersteps, who))

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, Pregel]]:
        for name, graph in self.subgraphs_by_node.items():
            if namespace in (None, name):
                yield name, graph
            if recurse and (namespace is None or namespace.startswith(f"{name}|")):
                inner = graph.get_subgraphs(namespace=namespace and namespace[len(name) + 1 :], recurse=True)
                yield from ((f"{name}|{path}", nested) for path, nested in inner)

    async def aget_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> AsyncIterator[tuple[str, Pregel]]:
        for entry in self.get_subgraphs(namespace=namespace, recurse=recurse):
            yield entry

    def _cached_namespaces(self, nodes: Sequence[str] | None) -> list[tuple[str, ...]]:
        from redraft.pregel.caching import namespace_of

        if self.cache is None:
            raise ValueError("No cache is set for this graph. Cannot clear cache.")
        return [namespace_of(node) for name, node in self.plan.nodes.items() if not nodes or name in nodes]

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        namespaces = self._cached_namespaces(nodes)
        assert self.cache is not None
        self.cache.clear(namespaces)

    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        namespaces = self._cached_namespaces(nodes)
        assert self.cache is not None
        await self.cache.aclear(namespaces)

    def copy(self, update: Mapping[str, Any] | None = None) -> Self:
        twin = copy.copy(self)
        vars(twin).update(update or {})
        return twin

    def with_effects(self, *, read_only: Iterable[str] = (), ask: Iterable[str] = ()) -> Self:
        """Return a copy with more `read_only` tools, and with `rerun="ask"` on the nodes in `ask`."""
        names, plan = set(ask), self.plan
        for name in names - plan.nodes.keys():
            raise ValueError(f"`ask` names {name!r}, which is not a node. {nearest(name, plan.nodes)}")
        if names:
            nodes = {
                n: replace(node, rerun="ask" if n in names else node.rerun) for n, node in plan.nodes.items()
            }
            plan = replace(plan, nodes=nodes)
        return self.copy({"read_only": self.read_only.union(read_only), "plan": plan})

    def with_config(self, config: RunnableConfig | None = None, **kwargs: Any) -> Self:
        merged = configs.merge(self.config, config, kwargs)
        return self.copy({"config": {key: value for key, value in merged.items() if value}})

    def validate(self) -> Self:
        return self


def _with_output(graph: Pregel, options: RunOptions) -> RunOptions:
    return {**options, "output_keys": options.get("output_keys") or graph.output_channels}


def _keeping(outcomes: list[Outcome], steps: Steps[Outcome]) -> Steps[None]:
    outcomes.append((yield from steps))


class NodeBuilder:
    def __init__(self) -> None:
        raise UnsupportedError("NodeBuilder is not supported. Build the graph with StateGraph or entrypoint.")
