"""Setting up the run for one call on a graph."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, get_args

from redraft import _threads
from redraft._context import REPLAY, SCOPE, TASK_KEY, current_task, recording_task
from redraft.constants import CONF, CONFIG_KEY_CHECKPOINTER
from redraft.drivers.calls import ambient_config
from redraft.engine.effects import Driver, Steps
from redraft.engine.listeners import Stream
from redraft.engine.model.addresses import call_suffix, without_ids
from redraft.engine.model.notes import Notes
from redraft.engine.model.records import EMPTY
from redraft.engine.options import CallOptions, Services
from redraft.engine.ports import Journal
from redraft.engine.run import Run
from redraft.engine.scheduler import Outcome, run_to_pause
from redraft.engine.task import Task
from redraft.engine.writer import Writer
from redraft.integrations import hooks
from redraft.pregel import configs
from redraft.pregel.host import HOST
from redraft.pregel.keywords import actor_of
from redraft.review.policy import Policy
from redraft.runtime import RunControl, ServerInfo
from redraft.types import Durability, StreamMode, ensure_valid_checkpointer

if TYPE_CHECKING:
    from redraft.pregel.main import Pregel

_LIVE_MODES = frozenset(("messages", "custom", "tools"))
_HANDLERS_MODULE = "langchain_core.callbacks.base"
"""Any tracer has loaded this, even one that installs itself and has loaded no callback manager."""
RUNTIME_KEY = "__pregel_runtime"


def new_run(
    graph: Pregel,
    driver: Driver,
    given: Mapping[str, Any] | None,
    keywords: Mapping[str, Any],
    *,
    streams: bool = False,
) -> Run:
    """Return the run for a call, inside the running task unless the caller asked for a thread of its own."""
    config = configs.for_call(graph.config, ambient_config(), given)
    around = recording_task(config)
    parent = _parent(graph, config, (given or EMPTY).get(CONF) or EMPTY)
    actor = actor_of(keywords)
    if parent is not None:
        outer = parent.run
        services = _services_inside(graph, outer.services, keywords, driver)
        options = call_options(graph, config, keywords, outer.options.context, services, streams=streams)
        lane = _lane_in(parent)
        writer, label = _writer_inside(graph, parent, config, keywords)
        return _entered(Run(graph, _inside(options, outer), services, writer, parent), lane, label)
    _note_ids(config)
    services = services_of(graph, driver, config, keywords, saver_of(graph, config))
    fallback = getattr(config[CONF].get(RUNTIME_KEY), "context", None)
    options = call_options(graph, config, keywords, context_of(graph, fallback), services, streams=streams)
    if services.saver is None:
        if actor.expect is not None:
            raise ValueError("No checkpointer set, so there is no head to `expect`")
        writer = Writer(graph.plan, None, durability=_durability(keywords, "async"))
        return _apart(Run(graph, options, services, writer, None), around)
    journal = journal_of(graph, services.saver, config)
    if journal.is_log and graph.record_calls:
        hooks.require_all()
        _threads.follow()
    guard, notes = Policy([graph], journal.thread_id, actor.roles), _notes(graph, config, keywords)
    writer = Writer(graph.plan, journal, "", actor, guard, notes, _durability(keywords, "async"))
    run = Run(graph, options, services, writer, None)
    return run if journal.is_log else _apart(run, around)


def _inside(options: CallOptions, outer: Run) -> CallOptions:
    """Return a graph's options with what the graph around it says of calls."""
    return options._replace(
        records_calls=options.records_calls and outer.options.records_calls,
        read_only={*options.read_only, *outer.options.read_only},
    )


def _lane_in(task: Task) -> Any:
    """Return where a task's code stands, if its calls are recorded."""
    if not task.run.is_recorded:
        return None
    from redraft.calls.lanes import current_lane
    from redraft.calls.ledger import ledger_of

    ledger = ledger_of(task)
    return ledger and current_lane(ledger)


def _entered(run: Run, lane: Any, label: str) -> Run:
    if lane is not None:
        from redraft.calls.ledger import Entry

        run.entry, run.is_recorded = Entry(lane, label), True
    return run


def _apart(run: Run, around: object) -> Run:
    """Record the calls of a graph that has no log of its own with those of the task that started it."""
    if not isinstance(around, Task) or (lane := _lane_in(around)) is None:
        return run
    run.options = _inside(run.options, around.run)
    around.note_in_calls("children", [""])
    from redraft.calls.lanes import job_of

    scope = "/".join((SCOPE.get(), *job_of(lane.path)))
    return _entered(run, lane, f"apart {scope} {around.number(f'apart{scope}')}")


def _parent(graph: Pregel, config: dict[str, Any], given: Mapping[str, Any]) -> Task | None:
    task = current_task(config)
    if not isinstance(task, Task):
        return None
    has_saver = graph.checkpointer not in (None, True, False)
    is_apart = False
    if "thread_id" in given:
        is_elsewhere = str(given["thread_id"]) != str(task.run.options.config[CONF].get("thread_id"))
        if TASK_KEY in given:
            is_apart = is_elsewhere and has_saver
        else:
            is_apart = is_elsewhere or (has_saver and graph.checkpointer is not task.run.services.saver)
    if not is_apart and not (task.over and task.record.status):
        return task
    configs.detach(config, given)
    return None


def call_options(
    graph: Pregel,
    config: dict[str, Any],
    keywords: Mapping[str, Any],
    context: Any,
    services: Services,
    *,
    streams: bool = False,
) -> CallOptions:
    """Return how a graph is called. `context` applies unless the call gives its own."""
    limit = config.setdefault("recursion_limit", configs.DEFAULT_RECURSION_LIMIT)
    if limit < 1:
        raise ValueError("recursion_limit must be at least 1")
    if keywords.get("context") is not None:
        context = context_of(graph, keywords["context"])
    output_keys, stream_keys = graph.output_channels, graph.stream_channels
    if (keys := keywords.get("output_keys")) is not None:
        if unknown := ({keys} if isinstance(keys, str) else set(keys)) - set(graph.channels):
            raise ValueError(f"Key {min(unknown)} not in channels")
        output_keys = stream_keys = keys
    return CallOptions(
        config=config,
        context=context,
        context_print=b"" if services.saver is None else configs.context_print(context, config),
        run_id=config.pop("run_id", None),
        limit=limit,
        concurrency=config.get("max_concurrency"),
        step_timeout=graph.step_timeout,
        before=_nodes(graph, keywords.get("interrupt_before") or graph.interrupt_before_nodes),
        after=_nodes(graph, keywords.get("interrupt_after") or graph.interrupt_after_nodes),
        output_keys=output_keys,
        stream_keys=stream_keys,
        shown_keys=stream_keys if streams else output_keys,
        records_calls=graph.record_calls,
        read_only=graph.read_only,
    )


def services_of(
    graph: Pregel, driver: Driver, config: Mapping[str, Any], keywords: Mapping[str, Any], saver: Any
) -> Services:
    """Return what an outermost graph may use. A `Runtime` in the config comes before the graph's own."""
    configurable = config[CONF]
    store, control, info = graph.store, keywords.get("control"), None
    if (runtime := configurable.get(RUNTIME_KEY)) is not None:
        store = store if runtime.store is None else runtime.store
        control, info = control or runtime.control, runtime.server_info
    if info is None and ("assistant_id" in configurable or "graph_id" in configurable):
        assistant_id, graph_id = (str(configurable.get(key, "")) for key in ("assistant_id", "graph_id"))
        info = ServerInfo(assistant_id, graph_id, configurable.get("langgraph_auth_user"))
    return Services(driver, HOST, saver, store, graph.cache, control or RunControl(), info)


def _services_inside(graph: Pregel, outer: Services, keywords: Mapping[str, Any], driver: Driver) -> Services:
    return outer._replace(
        driver=driver,
        saver=None if graph.checkpointer is False else outer.saver,
        store=graph.store if outer.store is None else outer.store,
        cache=graph.cache if outer.cache is None else outer.cache,
        control=keywords.get("control") or outer.control,
    )


def _writer_inside(
    graph: Pregel, parent: Task, config: Mapping[str, Any], keywords: Mapping[str, Any]
) -> tuple[Writer, str]:
    """Return a subgraph's writer, and what tells it from the others that its task calls.

    It shares the journal of the graph around it, under a namespace of its own.
    """
    outer, scope = parent.run.writer, SCOPE.get()
    index = parent.number_graph()
    ns, durability = parent.ns + call_suffix(scope, index), _durability(keywords, outer.durability)
    if graph.checkpointer is False or outer.journal is None:
        return Writer(graph.plan, None, ns, outer.actor, durability=durability), f"{scope} {index}"
    graph.register_types()
    notes = Notes(parents=parent.parents) | _notes(graph, config, keywords)
    if graph.checkpointer is True:
        notes["caller"], ns = f"{parent.id}|{scope}{index}", without_ids(ns)
    return Writer(graph.plan, outer.journal, ns, outer.actor, None, notes, durability), f"{scope} {index}"


def _notes(graph: Pregel, config: Mapping[str, Any], keywords: Mapping[str, Any]) -> Notes:
    notes = configs.notes_of(config)
    before, after = keywords.get("interrupt_before"), keywords.get("interrupt_after")
    if before or after:
        notes["breakpoints"] = [sorted(_nodes(graph, before)), sorted(_nodes(graph, after))]
    return notes


def _note_ids(config: dict[str, Any]) -> None:
    metadata = config.setdefault("metadata", {})
    for key in ("thread_id", "run_id", "assistant_id", "graph_id"):
        if key in config[CONF]:
            metadata.setdefault(key, config[CONF][key])


def _durability(keywords: Mapping[str, Any], default: Durability) -> Durability:
    durability: Durability | None = keywords.get("durability")
    if durability not in (None, "sync", "async", "exit"):
        raise ValueError(f"durability must be 'sync', 'async' or 'exit', not {durability!r}")
    return durability or default


def _nodes(graph: Pregel, names: str | Iterable[str] | None) -> Collection[str]:
    if not names:
        return ()
    if names == "*":
        return {name for name, node in graph.plan.nodes.items() if not node.hidden}
    return {names} if isinstance(names, str) else set(names)


def saver_of(graph: Pregel, config: Mapping[str, Any]) -> Any:
    """Return the saver of an outermost graph, or None."""
    if graph.checkpointer is False:
        return None
    saver = ensure_valid_checkpointer(config[CONF].get(CONFIG_KEY_CHECKPOINTER, graph.checkpointer))
    if saver is True:
        raise RuntimeError("checkpointer=True cannot be used for root graphs. Pass a saver.")
    return saver if saver is None or (replay := REPLAY.get()) is None else replay.saver


def journal_of(graph: Pregel, saver: Any, config: dict[str, Any]) -> Journal:
    """Return the journal of the thread that a config names. A graph without a saver never loads this code."""
    from redraft.checkpoint.journals import journal_for

    thread_id = config[CONF].get("thread_id")
    if thread_id is None:
        raise ValueError(
            "Checkpointer requires one or more of the following 'configurable' keys: thread_id. "
            "Pass a config such as {'configurable': {'thread_id': '1'}}."
        )
    graph.register_types()
    return journal_for(saver, str(thread_id), config)


def context_of(graph: Pregel, context: Any) -> Any:
    """Return a context as the class that the graph declares for it."""
    schema = graph.context_schema
    if isinstance(context, dict) and isinstance(schema, type) and not issubclass(schema, dict):
        return schema(**context)
    return context


def listen(run: Run, modes: Sequence[StreamMode], subgraphs: bool, *, is_eager: bool) -> None:
    """Give the run a stream of its own."""
    if unknown := set(modes).difference(get_args(StreamMode)):
        raise ValueError(f"Unknown stream mode {min(unknown)!r}. Choose from: {get_args(StreamMode)}")
    stream, listeners = Stream(modes, subgraphs), run.listeners
    if "messages" in modes:
        from redraft.integrations.message_stream import MessageStream

        stream.observer = MessageStream(stream, run.ns)
        listeners.add_handler(stream.observer)
    if "tools" in modes:
        from redraft.integrations.tool_stream import ToolStreamHandler

        if not any(isinstance(handler, ToolStreamHandler) for handler in listeners.handlers):
            listeners.add_handler(ToolStreamHandler())
    listeners.listen(stream, is_live=subgraphs or is_eager or not _LIVE_MODES.isdisjoint(modes))


def steps_of(run: Run, input: Any) -> Steps[Outcome]:
    """Return the whole run, inside a callback run if anyone is there to see it."""
    steps, config = run_to_pause(run, input), run.options.config
    if run.parent is None and run.entry is not None:
        steps = _pausing_its_caller(run, steps)
    callbacks, name = config.pop("callbacks", None), config.pop("run_name", None)
    if callbacks or (run.parent is None and (_HANDLERS_MODULE in sys.modules or _tracing_is_on())):
        from redraft.integrations.tracing import traced

        return traced(run, callbacks, name or run.graph.get_name(), input, steps)
    return steps


def _pausing_its_caller(run: Run, steps: Steps[Outcome]) -> Steps[Outcome]:
    """A question about an effect is for the task around a graph, whose code must not go on without it."""
    outcome = yield from steps
    if outcome.interrupts:
        run.entry.lane.ledger.require_no_question_before(run.entry.lane.trail)
    return outcome


def _tracing_is_on() -> bool:
    get = os.environ.get
    return "true" in (get("LANGSMITH_TRACING"), get("LANGSMITH_TRACING_V2"), get("LANGCHAIN_TRACING_V2"))
