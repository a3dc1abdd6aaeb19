"""The parts of old branches that a recompute draws on, in the outermost graph and in those inside it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from redraft.engine.effects import Steps
from redraft.engine.model.addresses import shape_of
from redraft.review.branch import Branch, Entry, Event
from redraft.review.conflicts import Stranded, work_in_branch

if TYPE_CHECKING:
    from redraft.review.recall import Recall


@dataclass
class Layer:
    """The part of an old branch that a correction left."""

    branch: Branch
    start: str = ""
    """The checkpoint at which the new branch forks from it."""
    last_run: int | None = None
    done_acts: Sequence[str] = ()
    """The acts on that checkpoint which the fork includes."""
    is_stale: bool = False
    """None of it may be reused, as after a repeated side effect. What people did on it still counts."""

    def holds(self, run: int) -> bool:
        return self.last_run is None or run <= self.last_run

    def entries(self) -> list[Entry]:
        later = [entry for entry in self.branch.entries if entry.checkpoint.id >= self.start]
        return later if self.last_run is None else [entry for entry in later if self.holds(entry.run)]

    def events(self) -> list[Event]:
        return [event for event in self.branch.events if self._is_later(event)]

    def _is_later(self, event: Event) -> bool:
        if (act := event.act) is None:
            return event.input is not None and event.input.id > self.start and self.holds(event.run + 1)
        at = act.checkpoint_id
        is_after = at > self.start or (at == self.start and "amends" in act.details)
        return is_after and act.id not in self.done_acts and self.holds(event.run)


class Descent:
    """Pairs the graphs that a task calls with those that its earlier runs called, call by call."""

    def __init__(self, recall: Recall, entries: list[Entry], *, is_stale: bool) -> None:
        self.recall, self.entries, self.is_stale = recall, entries, is_stale
        self.reused_all = True
        self.children: list[Recall] = []
        self._calls: Counter[str] = Counter()

    def restart(self) -> None:
        """Count the calls from the first again, for a new attempt."""
        self._calls.clear()
        self.children.clear()

    def _inside(self, entry: Entry) -> Steps[list[Branch]]:
        return self.recall.archive.inside(entry, self.recall.layer_of[entry].branch.gaps)

    def layers_for(self, ns: str) -> Steps[list[Layer]]:
        shape, layers = shape_of(ns), []
        nth = self._calls[shape]
        self._calls[shape] += 1
        for entry in self.entries:
            is_stale = self.is_stale or self.recall.layer_of[entry].is_stale
            alike = [branch for branch in (yield from self._inside(entry)) if shape_of(branch.ns) == shape]
            layers += [Layer(branch, is_stale=is_stale) for branch in alike[nth : nth + 1]]
        return layers

    def uncalled(self, called: Iterable[str]) -> Steps[list[Stranded]]:
        """Return what people did in the graphs that the task called before, and now has not."""
        found = []
        for entry in self.entries:
            calls = Counter(map(shape_of, called))
            for branch in (yield from self._inside(entry)):
                calls[shape_of(branch.ns)] -= 1
                if calls[shape_of(branch.ns)] < 0:
                    found += yield from work_in_branch(self.recall.archive, branch, entry.name)
        return found

    def cut_short(self, node: str) -> Steps[list[Stranded]]:
        """Return what people did in the rest of a graph that ended early, with a command for its parent."""
        found = []
        for child in self.children:
            found += yield from child.redoing.left_over(node)
        return found
