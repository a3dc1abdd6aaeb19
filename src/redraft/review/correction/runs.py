"""Giving each run of a recompute, but the thread's latest, the config that it had."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Final

from redraft.engine.fingerprint import reach
from redraft.engine.model.notes import Notes
from redraft.engine.model.plan import Action
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.errors import InvalidEditError
from redraft.review.correction import rules
from redraft.review.correction.layers import Layer

_WAYS_IN: Final = frozenset(("get_config", "get_runtime", "ensure_config"))


class RunConfigs:
    """The options of the outermost graph, as its recompute goes from one run to the next."""

    def __init__(self, run: Run, layers: Sequence[Layer]) -> None:
        self._given, self._notes, self._layers = run.options, run.writer.notes, layers
        self._latest = max((layer.branch.run for layer in layers), default=0)
        self._was_for_earlier = False
        """The caller's context is the one that an earlier run had, so it is not meant for the latest."""
        self.is_earlier = False
        self._lacking: int | None = None
        """The present run, if it had a context or settings that are neither stored nor given."""

    @property
    def is_lacking(self) -> bool:
        return self._lacking is not None

    def enter(self, run: Run, index: int) -> None:
        """Set a run's options for the steps of one of the thread's runs."""
        self.is_earlier, self._lacking = index < self._latest, None
        if not self._latest:
            return
        entries = [entry for layer in self._layers for entry in layer.branch.entries if entry.run == index]
        had = [
            rules.context_print_of(entry.record, run.plan.nodes[entry.name])
            for entry in entries
            if entry.is_finished and entry.name in run.plan.nodes and entry.record.fingerprint
        ]
        notes, options = self._notes, self._given
        if self.is_earlier and entries:
            notes = entries[0].checkpoint.notes
            options = run.services.host.reconfigure(options, notes)
        if had and options.context_print not in had and (self.is_earlier or self._was_for_earlier):
            self._lacking, options = index, options._replace(context_print=had[0])
        elif self.is_earlier:
            self._was_for_earlier |= options.context is not None
        run.options = options
        kept = {name: note for name, note in run.writer.notes.items() if name not in ("metadata", "labels")}
        own = {name: note for name, note in notes.items() if name in ("metadata", "labels")}
        run.writer.notes = Notes(**kept, **own)  # type: ignore[typeddict-item]

    def require_for(self, task: Task, *, runs: bool) -> None:
        """Raise if a task's node, where it `runs`, or one of its routers may read what its run is lacking."""
        actions = [router.action for router in task.node.routers]
        if runs and task.node.action is not None and not task.node.is_graph:
            actions.append(task.node.action)
        if self._lacking is not None and any(map(_may_read_config, actions)):
            raise InvalidEditError(
                f"Run {self._lacking} of thread {task.run.writer.thread_id!r} (counting from 0) had a "
                "context or settings that were not stored and that differ from this call's, and "
                f"{task.name!r} may read them. Continue with invoke(None, config, context=...), "
                "giving what that run had."
            )


@lru_cache(maxsize=256)
def _may_read_config(action: Action) -> bool:
    if "config" in action.extras or "runtime" in action.extras:
        return True
    return any(
        not _WAYS_IN.isdisjoint(function.__code__.co_names) for function in reach(action.source).functions
    )
