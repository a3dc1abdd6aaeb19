"""The graphs that a task calls in a recompute, and those that its earlier runs called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from redraft.engine.effects import Steps
from redraft.engine.model.addresses import shape_of
from redraft.engine.run import Run
from redraft.review.branch import Branch, Entry
from redraft.review.correction.conflicts import OrphanedEdit, work_in_branch
from redraft.review.correction.layers import Layer
from redraft.review.correction.whole_calls import reuse_whole

if TYPE_CHECKING:
    from redraft.review.correction.reuse import Reuse


class SubgraphReuse:
    """Pairs the graphs that a task calls with those that its earlier runs called, call by call."""

    def __init__(self, reuse: Reuse, entries: list[Entry], *, is_stale: bool) -> None:
        self.reuse, self._entries, self._is_stale = reuse, entries, is_stale
        self.reused_all = True
        self._children: list[Reuse] = []
        self._calls: Counter[str] = Counter()

    def restart(self) -> None:
        """Count the calls from the first again, for a new attempt."""
        self._calls.clear()
        self._children.clear()

    def note_node_call(self) -> None:
        """Note that a node inside these graphs runs, at any depth."""
        self.reused_all = False
        if self.reuse.outer is not None:
            self.reuse.outer.note_node_call()

    def open(self, run: Run) -> Steps[Reuse]:
        """Return what the next graph that the task calls may reuse."""
        shape, layers = shape_of(run.ns), []
        nth = self._calls[shape]
        self._calls[shape] += 1
        for entry in self._entries:
            is_stale = self._is_stale or self.reuse.layer_of[entry].is_stale
            alike = [branch for branch in (yield from self._inside(entry)) if shape_of(branch.ns) == shape]
            layers += [Layer(branch, is_stale=is_stale) for branch in alike[nth : nth + 1]]
        self._children.append(child := (yield from self.reuse.open_inside(run, layers, self)))
        if (
            len(layers) == 1
            and layers[0].branch.mutated
            and not layers[0].is_stale
            and run.head.source == "input"
        ):
            yield from reuse_whole(child, run, layers[0].branch)
        return child

    def _inside(self, entry: Entry) -> Steps[list[Branch]]:
        return self.reuse.archive.inside(entry, self.reuse.layer_of[entry].branch.gaps)

    def uncalled(self, called: Sequence[str]) -> Steps[list[OrphanedEdit]]:
        """Return what people did in the graphs that the task called before, and now has not."""
        found = []
        for entry in self._entries:
            calls = Counter(map(shape_of, called))
            for branch in (yield from self._inside(entry)):
                calls[shape_of(branch.ns)] -= 1
                if calls[shape_of(branch.ns)] < 0:
                    found += yield from work_in_branch(self.reuse.archive, branch, entry.name)
        return found

    def cut_short(self, node: str) -> Steps[list[OrphanedEdit]]:
        """Return what people did in the rest of a graph that ended early, with a command for its parent."""
        found = []
        for child in self._children:
            found += yield from child.edits.left_over(node)
        return found
