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
    """A compiled graph, as `StateGraph.compile` and `redraft.func.entrypoint` return it.

    The methods for reviewers, such as `edit_state` and `correct_call`, come from
    `redraft.pregel.reviewing.Reviewable`. A graph is also a LangChain `Runnable`.
    """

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
        """The nodes by name."""
        return {name: CompiledNode(self, node) for name, node in self.plan.nodes.items()}

    @property
    def input_channels(self) -> str:
        return START

    @property
    def channels(self) -> dict[str, Any]:
        """The channel or managed value of each field, by name."""
        fields = self.plan.fields
        return {**{name: field.channel for name, field in fields.by_name.items()}, **fields.managed}

    @cached_property
    def subgraphs_by_node(self) -> dict[str, Pregel]:
        found = (
            (name, self.find_subgraph(name, lambda g: g.plan is not self.plan)) for name in self.plan.nodes
        )
        return {name: graph for name, graph in found if graph is not None}

    def find_subgraph(self, name: str, fits: Callable[[Pregel], bool]) -> Any:
        """Return the first graph with checkpoints that a node refers to and that `fits`, or None."""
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
        """Run the graph to its end or its next pause.

        Args:
            input: The input of a new run; None, to continue the thread; or a `redraft.types.Command`, to
                answer a question or update the state and continue.
            config: With a saver, `{"configurable": {"thread_id": ...}}`. A `checkpoint_id` beside it forks
                the thread there. It may also set `recursion_limit`, `max_concurrency`, `callbacks`, `tags`
                and `metadata`.
            **options: See `redraft.pregel.keywords.RunOptions`. `context` is what nodes find in their
                `Runtime`, and `durability` says when steps reach the disk. `by`, `reason`, `roles` and
                `expect` say who approves or answers, and which checkpoint they saw.

        Returns:
            The output fields of the state. While questions are open, `"__interrupt__"` lists them. With
            `version="v2"` it is a `GraphOutput`, and with another `stream_mode` a list of the chunks.

        Raises:
            ConflictError: The head is not `expect`, another run has the thread, a reviewer's answer
                reaches no open question, or new input came during an unfinished correction.
            EmptyInputError: The input is None, and there is no stored run to continue.
            GraphRecursionError: The run took more steps than `recursion_limit`.
            InvalidUpdateError: A node's result cannot be applied to the state.
            StorageError: The database failed. The thread stays at its last commit.
            Exception: What a node raised, once its retries are spent. `invoke(None, config)` retries it.
        """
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
        """The async form of `invoke`."""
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
        """Run the graph as `invoke` does, and yield its progress.

        Args:
            input: As for `invoke`.
            config: As for `invoke`.
            **options: As for `invoke`. `stream_mode` is one of `redraft.types.StreamMode`, or a list of
                them, and is `"updates"` by default. `subgraphs=True` adds the chunks of subgraphs.

        Yields:
            A chunk for one mode, and `(mode, chunk)` for a list of modes. With `subgraphs=True`, the path
            of the subgraph comes first. With `version="v2"`, each is `{"type", "ns", "data"}`.

        Raises:
            Exception: Whatever `invoke` raises, as the caller iterates.
        """
        run, form = self._listening(DRIVER, config, options)
        with closing(blocking.stream(run, launch.steps_of(run, input))) as chunks:
            for chunk in chunks:
                if (shaped := form(chunk)) is not output.SKIP:
                    yield shaped

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Unpack[RunOptions]
    ) -> AsyncIterator[Any]:
        """The async form of `stream`."""
        from redraft.drivers import aio

        run, form = self._listening(loop_driver(), config, options)
        async with aclosing(aio.stream(run, launch.steps_of(run, input))) as chunks:
            async for chunk in chunks:
                if (shaped := form(chunk)) is not output.SKIP:
                    yield shaped

    def get_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        """Read a thread, and change nothing.

        Args:
            config: Names the thread. With a `checkpoint_id`, that checkpoint is read in place of the head.
            subgraphs: Also read each paused subgraph, into the `state` of its task.

        Returns:
            The values, the nodes that are due and the open questions. An unknown thread has none.

        Raises:
            ValueError: The graph has no saver.
            StorageError: The database cannot be read.
        """
        return serve(threads.get_state(self, config, subgraphs))

    async def aget_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        """The async form of `get_state`."""
        return await aserve(threads.get_state(self, config, subgraphs))

    def get_state_history(
        self,
        config: RunnableConfig,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[StateSnapshot]:
        """List a thread's checkpoints, on all of its branches.

        Args:
            config: Names the thread.
            filter: Keeps only the checkpoints whose metadata has these values.
            before: The config of a checkpoint. Only older ones are listed.
            limit: The most to list.

        Yields:
            A snapshot of each checkpoint, newest first. Invoking its `config` forks the thread there.

        Raises:
            ValueError: The graph has no saver.
            StorageError: The database cannot be read.
        """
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
        """The async form of `get_state_history`."""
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
        """Apply values through the reducers, as if a node had returned them.

        To replace a value and change nothing else, use `edit_state`.

        Args:
            config: Names the thread. With a past `checkpoint_id`, the update forks the thread there.
            values: The update, as a node would return it.
            as_node: The node to act as. Its edges decide what is due next. By default it is the node that
                ran last, and what is under way stays.
            task_id: Among several Sends to `as_node`, the one whose result this is in the history.
            **who: `by`, `reason`, `roles` and `expect`, and the run's `context` for routers that read it.

        Returns:
            The config of the new head.

        Raises:
            EditDeniedError: The field policy forbids the change.
            InvalidEditError: A value has the wrong type, or fails its field's check.
            InvalidUpdateError: `as_node` is unknown, or is needed because several nodes ran last.
            ConflictError: The head is not `expect`, or a run is executing.
        """
        return self.bulk_update_state(config, [[(values, as_node, task_id)]], **who)

    async def aupdate_state(
        self,
        config: RunnableConfig,
        values: Any,
        as_node: str | bool | None = None,
        task_id: str | None = None,
        **who: Unpack[UpdateOptions],
    ) -> RunnableConfig:
        """The async form of `update_state`."""
        return await self.abulk_update_state(config, [[(values, as_node, task_id)]], **who)

    def bulk_update_state(
        self,
        config: RunnableConfig,
        supersteps: Sequence[Sequence[StateUpdate | tuple[Any, ...]]],
        **who: Unpack[UpdateOptions],
    ) -> RunnableConfig:
        """Apply several steps of updates, all or none.

        Args:
            config: As for `update_state`.
            supersteps: For each step, its updates as `(values, as_node)` or `(values, as_node, task_id)`.
            **who: As for `update_state`.

        Returns:
            The config of the new head.

        Raises:
            Exception: Whatever `update_state` raises.
        """
        return serve(changes.update(self, DRIVER, config, supersteps, who))

    async def abulk_update_state(
        self,
        config: RunnableConfig,
        supersteps: Sequence[Sequence[StateUpdate | tuple[Any, ...]]],
        **who: Unpack[UpdateOptions],
    ) -> RunnableConfig:
        """The async form of `bulk_update_state`."""
        return await aserve(changes.update(self, loop_driver(), config, supersteps, who))

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, Pregel]]:
        """Find the graphs that the nodes are, or refer to.

        Args:
            namespace: Keeps only the graph at this node, or at this path of nodes joined by `|`.
            recurse: Also find the graphs inside those.

        Yields:
            The path of each graph's node, and the graph.
        """
        for name, graph in self.subgraphs_by_node.items():
            if namespace in (None, name):
                yield name, graph
            if recurse and (namespace is None or namespace.startswith(f"{name}|")):
                inner = graph.get_subgraphs(namespace=namespace and namespace[len(name) + 1 :], recurse=True)
                yield from ((f"{name}|{path}", nested) for path, nested in inner)

    async def aget_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> AsyncIterator[tuple[str, Pregel]]:
        """The async form of `get_subgraphs`."""
        for entry in self.get_subgraphs(namespace=namespace, recurse=recurse):
            yield entry

    def _cached_namespaces(self, nodes: Sequence[str] | None) -> list[tuple[str, ...]]:
        from redraft.pregel.caching import namespace_of

        if self.cache is None:
            raise ValueError("No cache is set for this graph. Cannot clear cache.")
        return [namespace_of(node) for name, node in self.plan.nodes.items() if not nodes or name in nodes]

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """Delete the cached results of nodes.

        Args:
            nodes: Their names. By default, all.

        Raises:
            ValueError: The graph has no cache.
        """
        namespaces = self._cached_namespaces(nodes)
        assert self.cache is not None
        self.cache.clear(namespaces)

    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """The async form of `clear_cache`."""
        namespaces = self._cached_namespaces(nodes)
        assert self.cache is not None
        await self.cache.aclear(namespaces)

    def copy(self, update: Mapping[str, Any] | None = None) -> Self:
        """Return a shallow copy of the graph, with the attributes in `update` replaced."""
        twin = copy.copy(self)
        vars(twin).update(update or {})
        return twin

    def with_effects(self, *, read_only: Iterable[str] = (), ask: Iterable[str] = ()) -> Self:
        """Declare the effects of a graph that someone else's code compiled.

        Args:
            read_only: The names of tools that change nothing, and so may be called again unasked.
            ask: The names of nodes that act without a tool. They get `rerun="ask"`.

        Returns:
            A copy of the graph, with these added to what it declared.

        Raises:
            ValueError: `ask` names no node of the graph.
        """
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
        """Give a config to every call of the graph.

        Args:
            config: The defaults. The config of a call wins over them.
            **kwargs: More keys of that config, such as `recursion_limit=50`.

        Returns:
            A copy of the graph.
        """
        merged = configs.merge(self.config, config, kwargs)
        return self.copy({"config": {key: value for key, value in merged.items() if value}})

    def validate(self) -> Self:
        """Return the graph, which was checked when it was compiled."""
        return self


def _with_output(graph: Pregel, options: RunOptions) -> RunOptions:
    return {**options, "output_keys": options.get("output_keys") or graph.output_channels}


def _keeping(outcomes: list[Outcome], steps: Steps[Outcome]) -> Steps[None]:
    outcomes.append((yield from steps))


class NodeBuilder:
    """Unsupported: build the graph with `StateGraph` or `entrypoint`."""

    def __init__(self) -> None:
        raise UnsupportedError("NodeBuilder is not supported. Build the graph with StateGraph or entrypoint.")
