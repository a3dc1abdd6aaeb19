"""Setting up the run for one call on a graph."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from redraft._context import SCOPE, TASK_KEY, current_task
from redraft.constants import CONF, CONFIG_KEY_CHECKPOINTER
from redraft.drivers.calls import ambient_config, runtime_of
from redraft.engine import opening
from redraft.engine.effects import Driver, Steps
from redraft.engine.model.addresses import without_ids
from redraft.engine.model.records import EMPTY, NOBODY, Actor
from redraft.engine.run import Run, Stream
from redraft.engine.scheduler import Outcome, conduct
from redraft.engine.task import Task
from redraft.pregel import configs
from redraft.types import StreamMode, ensure_valid_checkpointer

if TYPE_CHECKING:
    from redraft.pregel.main import Pregel

_LIVE_MODES = frozenset(("messages", "custom", "tools"))
_WHO = frozenset(Actor._fields)
_CALLBACKS = "langchain_core.callbacks.manager"
RUNTIME_KEY = "__pregel_runtime"


def new_run(
    graph: Pregel, driver: Driver, given: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> Run:
    ambient = ambient_config()
    config = configs.for_call(graph.config, ambient, given)
    run = Run(graph, graph.plan, driver, config)
    parent = _parent(graph, config, (given or EMPTY).get(CONF) or EMPTY)
    run.make_runtime, run.make_callbacks, run.make_recall = runtime_of, _callbacks_of, _recall_of
    run.limit = config.setdefault("recursion_limit", configs.DEFAULT_RECURSION_LIMIT)
    if run.limit < 1:
        raise ValueError("recursion_limit must be at least 1")
    run.concurrency, run.step_timeout = config.get("max_concurrency"), graph.step_timeout
    run.run_id = config.pop("run_id", None)
    run.store, run.cache = graph.store, graph.cache
    run.output_keys = run.shown_keys = graph.output_channels
    run.stream_keys = graph.stream_channels
    _take_options(run, graph, options)
    if parent is None:
        _as_root(run, actor_of(options))
    else:
        _as_child(run, parent, options.get("durability"))
    if run.journal is not None:
        storing().prepare(run)
    if run.cache is not None:
        from redraft.pregel.caching import cache_key

        run.cache_key = cache_key
    return run


def _take_options(run: Run, graph: Pregel, options: Mapping[str, Any]) -> None:
    run.control = options.get("control")
    if (context := options.get("context")) is not None:
        run.context = context_of(graph, context)
    if names := options.get("interrupt_before") or graph.interrupt_before_nodes:
        run.before = _breakpoints(graph, names)
    if names := options.get("interrupt_after") or graph.interrupt_after_nodes:
        run.after = _breakpoints(graph, names)
    if (durability := options.get("durability")) is not None:
        if durability not in ("sync", "async", "exit"):
            raise ValueError(f"durability must be 'sync', 'async' or 'exit', not {durability!r}")
        run.durability = durability
    if (keys := options.get("output_keys")) is not None:
        if unknown := ({keys} if isinstance(keys, str) else set(keys)) - set(graph.channels):
            raise ValueError(f"Key {min(unknown)} not in channels")
        run.output_keys = run.shown_keys = run.stream_keys = keys


def actor_of(options: Mapping[str, Any]) -> Actor:
    if _WHO.isdisjoint(options):
        return NOBODY
    roles, expect = options.get("roles") or (), options.get("expect")
    for name in ("by", "reason", "expect"):
        if not isinstance(options.get(name), str | None):
            raise TypeError(f"`{name}` must be a string, not {type(options[name]).__name__}")
    return Actor(
        options.get("by"), options.get("reason"), (roles,) if isinstance(roles, str) else roles, expect
    )


def _parent(graph: Pregel, config: dict[str, Any], given: Mapping[str, Any]) -> Task | None:
    """Return the task that the graph runs inside of, unless the caller asked for a thread of its own."""
    task = current_task(config)
    if not isinstance(task, Task):
        return None
    has_saver = graph.checkpointer not in (None, True, False)
    is_apart = False
    if "thread_id" in given:
        is_elsewhere = str(given["thread_id"]) != str(task.run.config[CONF].get("thread_id"))
        if TASK_KEY in given:
            is_apart = is_elsewhere and has_saver
        else:
            is_apart = is_elsewhere or (has_saver and graph.checkpointer is not task.run.saver)
    if not is_apart and not (task.over and task.status):
        return task
    configs.detach(config, given)
    return None


def _as_root(run: Run, actor: Actor) -> None:
    configurable = run.config[CONF]
    run.actor = actor
    saver = saver_of(run.graph, run.config)
    if (runtime := configurable.get(RUNTIME_KEY)) is not None:
        run.store = run.store if runtime.store is None else runtime.store
        run.context = context_of(run.graph, runtime.context) if run.context is None else run.context
        run.server_info, run.control = runtime.server_info, run.control or runtime.control
    if run.server_info is None and ("assistant_id" in configurable or "graph_id" in configurable):
        from redraft.runtime import ServerInfo

        ids = (str(configurable.get(key, "")) for key in ("assistant_id", "graph_id"))
        run.server_info = ServerInfo(next(ids), next(ids), configurable.get("langgraph_auth_user"))
    metadata = run.config.setdefault("metadata", {})
    for key in ("thread_id", "run_id", "assistant_id", "graph_id"):
        if key in configurable:
            metadata.setdefault(key, configurable[key])
    if saver is not None:
        run.saver, run.journal = saver, storing().journal_of(run.graph, saver, run.config)
    elif actor.expect is not None:
        raise ValueError("No checkpointer set, so there is no head to `expect`")


def saver_of(graph: Pregel, config: Mapping[str, Any]) -> Any:
    if graph.checkpointer is False:
        return None
    saver = ensure_valid_checkpointer(config[CONF].get(CONFIG_KEY_CHECKPOINTER, graph.checkpointer))
    if saver is True:
        raise RuntimeError("checkpointer=True cannot be used for root graphs. Pass a saver.")
    return saver


@cache
def storing() -> Any:
    """Return that module. An import statement would take microseconds on every call."""
    return import_module("redraft.pregel.storing")


def _as_child(run: Run, parent: Task, durability: Any) -> None:
    outer, graph = parent.run, run.graph
    scope = SCOPE.get()
    index = parent.number(f"graph{scope}")
    run.parent, run.ns = parent, parent.ns + _suffix(scope, index)
    if graph.checkpointer is not False and outer.journal is not None:
        run.saver, run.journal = outer.saver, outer.journal
        if graph.checkpointer is True:
            run.caller, run.ns = f"{parent.id}|{scope}{index}", without_ids(run.ns)
        graph.register_types()
    parent.called(run)
    run.notes = {"parents": parent.parents} if run.journal is not None else EMPTY
    run.store = run.store if outer.store is None else outer.store
    run.cache = run.cache if outer.cache is None else outer.cache
    run.context = outer.context if run.context is None else run.context
    run.durability = durability or outer.durability
    run.control, run.server_info = run.control or outer.control, outer.server_info
    run.run_id = run.run_id or outer.run_id
    run.handlers = outer.handlers
    if outer.streams:
        run.streams = [stream for stream in outer.streams if stream.subgraphs]
        run.modes = frozenset().union(*(stream.modes for stream in run.streams))
        run.watchers = [stream.watcher for stream in run.streams if stream.watcher is not None]


def _suffix(scope: str, index: int) -> str:
    """Tell apart the graphs that one task calls. Concurrent tool calls must not depend on who came first."""
    if not scope:
        return f"|{index}" if index else ""
    from zlib import crc32

    return f"|{crc32(scope.encode(errors='surrogatepass'))}{index:03d}"


def context_of(graph: Pregel, context: Any) -> Any:
    schema = graph.context_schema
    if isinstance(context, dict) and isinstance(schema, type) and not issubclass(schema, dict):
        return schema(**context)
    return context


def _breakpoints(graph: Pregel, names: str | Iterable[str]) -> Collection[str]:
    if names == "*":
        return {name for name, node in graph.plan.nodes.items() if not node.hidden}
    return {names} if isinstance(names, str) else set(names)


def _callbacks_of(task: Task) -> Any:
    if _CALLBACKS not in sys.modules:
        return None
    from redraft.integrations.tracing import passive_manager

    return passive_manager(task.run.handlers)


def _recall_of(run: Run) -> Steps[Any]:
    from redraft.review.recall import make_recall

    return make_recall(run)


def listen(run: Run, modes: Sequence[StreamMode], subgraphs: bool) -> None:
    """Give the run a stream of its own."""
    if unknown := set(modes).difference(StreamMode.__args__):  # type: ignore[attr-defined]
        raise ValueError(f"Unknown stream mode {min(unknown)!r}. Choose from: {StreamMode.__args__}")  # type: ignore[attr-defined]
    run.stream = stream = Stream(modes, subgraphs)
    run.streams, run.modes = [*run.streams, stream], stream.modes.union(run.modes)
    run.live = subgraphs or run.graph.stream_eager or not _LIVE_MODES.isdisjoint(modes)
    if "messages" in modes:
        from redraft.integrations.message_stream import MessageStream

        stream.watcher = watcher = MessageStream(stream, run.ns)
        run.watchers, run.handlers = [*run.watchers, watcher], [*run.handlers, watcher]
    if "tools" in modes:
        from redraft.integrations.tool_stream import ToolStreamHandler

        if not any(isinstance(handler, ToolStreamHandler) for handler in run.handlers):
            run.handlers = [*run.handlers, ToolStreamHandler()]


def steps_of(run: Run, input: Any) -> Steps[Outcome]:
    """Return the whole run, inside a callback run if anyone is there to see it."""
    steps = conduct(run, opening.begin(run, input))
    callbacks, name = run.config.pop("callbacks", None), run.config.pop("run_name", None)
    if callbacks or (run.parent is None and (_CALLBACKS in sys.modules or _tracing_is_on())):
        return _traced()(run, callbacks, name or run.graph.get_name(), input, steps)
    return steps


@cache
def _traced() -> Callable[..., Steps[Outcome]]:
    from redraft.integrations.tracing import traced

    return traced


def _tracing_is_on() -> bool:
    get = os.environ.get
    return "true" in (get("LANGSMITH_TRACING"), get("LANGSMITH_TRACING_V2"), get("LANGCHAIN_TRACING_V2"))
