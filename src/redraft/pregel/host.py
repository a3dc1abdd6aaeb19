"""What the engine gets from the layers above it. Each part is loaded when a run first needs it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, Final

from redraft.constants import CONFIG_KEY_READ, CONFIG_KEY_SEND
from redraft.drivers.calls import runtime_of
from redraft.engine.effects import Steps
from redraft.engine.model.notes import Notes
from redraft.engine.model.plan import Node, Router
from redraft.engine.options import CallOptions
from redraft.engine.ports import FunctionCall, Reuse
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.pregel import configs

CALLBACKS_MODULE: Final = "langchain_core.callbacks.manager"


class PregelHost:
    """The engine's `Host`."""

    def runtime(self, task: Task) -> Any:
        return runtime_of(task)

    def callbacks(self, task: Task) -> Any:
        if CALLBACKS_MODULE not in sys.modules:
            return None
        from redraft.integrations.tracing import untraced_callbacks

        return untraced_callbacks(task)

    def configurable(self, task: Task) -> Mapping[str, Any]:
        """Libraries such as deepagents read and write the state through these two keys."""
        return {CONFIG_KEY_READ: partial(_read, task), CONFIG_KEY_SEND: task.write}

    def in_own_lane(self, task: Task, work: Callable[..., Any], name: str) -> Callable[..., Any]:
        from redraft.calls.ledger import in_own_lane

        return in_own_lane(task, work, name)

    def reopen_calls(self, task: Task) -> None:
        journal = task.run.writer.journal
        if journal is None or not journal.is_log or task.caller is not None:
            return
        recorders: Any = task.run.writer.recorder, task.run.root.writer.recorder
        if any(recorder.calls(task.id) for recorder in recorders):
            from redraft.calls.ledger import reopen

            reopen(task)

    def function_call(self, task: Task) -> FunctionCall | None:
        from redraft.calls import functions

        return functions.begin(task)

    def note_node_run(self, task: Task, seconds: float, error: Exception | None) -> None:
        from redraft.calls import node_runs

        node_runs.record(task, seconds, error)

    def settings_print(self, node: Node, *, calls_graphs: bool) -> bytes:
        from redraft.review.settings import settings_print

        return settings_print(node, calls_graphs=calls_graphs)

    def reconfigure(self, options: CallOptions, notes: Notes) -> CallOptions:
        config = configs.as_stored(options.config, notes)
        return options._replace(config=config, context_print=configs.context_print(options.context, config))

    def cache_key(self, task: Task, argument: Any) -> Any:
        from redraft.pregel.caching import cache_key

        return cache_key(task, argument)

    def fields_read_by(self, router: Router) -> Collection[str] | None:
        from redraft.review.correction.matching import fields_read_by

        return fields_read_by(router)

    def reuse(self, run: Run) -> Steps[Reuse | None]:
        from redraft.review.correction.reuse import open_reuse

        return open_reuse(run)


def _read(task: Task, select: str | Sequence[str], fresh: bool = False) -> Any:
    state = task.read(fresh)
    if isinstance(select, str):
        return state.get(select)
    return {name: state[name] for name in select if name in state}


HOST: Final = PregelHost()
