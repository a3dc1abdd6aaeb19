"""Continuing after a correction: the ordinary scheduler, with the old branch's steps at hand.

A corrected branch carries a note that names the branches it replaces. Everything else is worked out from
the log each time a run opens, so a crash loses none of it. A task's `source` marks an old step as used.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from redraft.engine.effects import Steps
from redraft.engine.model.fields import Writes
from redraft.engine.model.records import DONE, WROTE
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.review import matching, tool_calls
from redraft.review.branch import Archive, Branch, Entry, Position, positions
from redraft.review.fixes import Note, is_corrected
from redraft.review.layers import Descent, Layer
from redraft.review.redoing import Redoing
from redraft.review.revising import Revision, reuse


def make_recall(run: Run) -> Steps[Recall | None]:
    if run.journal is None or not run.journal.is_log:
        return None
    if run.parent is not None:
        descent: Descent = run.parent.recalled
        archive, note = descent.recall.archive, descent.recall.note
        layers = yield from descent.layers_for(run.ns)
        recall = Recall(run, archive, note, layers, (yield from _own_branch(run, archive)), descent.recall)
        descent.children.append(recall)
        return recall
    note = run.notes["recall"]
    archive, layers = (yield from Archive.open(run.journal, note["fixes"])), []
    for head, *limits in note["layers"]:
        if (branch := (yield from archive.branch("", head))) is not None:
            layers.append(Layer(branch, *limits))
    return Recall(run, archive, note, layers, (yield from _own_branch(run, archive)), None)


def _own_branch(run: Run, archive: Archive) -> Steps[Branch | None]:
    if run.resumed is None:
        return None
    if run.parent is not None:
        archive.forget(run.ns)  # An earlier attempt of this very run may have added to it.
    head, line = run.head, (yield from archive.line(run.ns))
    return (yield from archive.branch(run.ns, head.id if head.id in line else head.parent or ""))


class Recall:
    """Decides, for one run of one graph, which recorded task stands for each that is due."""

    def __init__(
        self,
        run: Run,
        archive: Archive,
        note: Note,
        layers: list[Layer],
        own: Branch | None,
        outer: Recall | None,
    ) -> None:
        self.archive, self.note, self.outer, self.plan = archive, note, outer, run.plan
        self.run_index: int = own.run if own else 0
        self.counts: Counter[str] = own.counts if own else Counter()
        self.step = run.head.step
        self.enclosing = {id for fix in note["fixes"].values() for id in fix["around"]}
        """The tasks with a correction inside, which their own records do not show."""
        branches = [*(layer.branch for layer in layers), *([own] if own else [])]
        self.used = {e.record.source for b in branches for e in b.entries if not e.is_plain and e.is_finished}
        self.claimed: set[str | None] = set()
        """The entries that the tasks of the present step stand for."""
        self.layer_of: dict[Entry, Layer] = {}
        self._at: dict[tuple[int, Position], list[Entry]] = {}
        self._by_node: dict[tuple[int, str], list[Entry]] = {}
        self._by_signature: dict[tuple[int, str], dict[Any, list[Entry]]] = {}
        self._plain_reads: dict[str, tuple[str, ...] | None] = {}
        for layer in layers:
            self._index(layer)
        since = [
            e for e in (own.entries if own else ()) if not e.is_plain and e.checkpoint.id >= note["since"]
        ]
        repeats = [entry for entry in since if entry.record.repeated]
        self.will_cut = bool(repeats)
        self.is_cut: bool = bool(outer and outer.is_cut) or any(
            entry.step_id != (run.head.anchor or run.head.id) for entry in repeats
        )
        """A side effect was repeated in an earlier step, so nothing may be reused."""
        self.store_changed = any(e.record.wrote_store and e.record.origin == "ran" for e in since)
        self.redoing = Redoing(self, layers, branches)

    def _index(self, layer: Layer) -> None:
        for entry in layer.entries():
            self.layer_of[entry] = layer
            self._at.setdefault((entry.run, entry.position), []).append(entry)
            if entry.is_finished:
                self._by_node.setdefault((entry.run, entry.name), []).append(entry)

    def at(self, position: Position) -> Sequence[Entry]:
        return self._at.get((self.run_index, position), ())

    def of_node(self, name: str) -> Sequence[Entry]:
        return self._by_node.get((self.run_index, name), ())

    def is_free(self, entry: Entry) -> bool:
        return entry.id not in self.used and entry.id not in self.claimed

    def chain(self) -> Iterator[Recall]:
        yield self
        if self.outer is not None:
            yield from self.outer.chain()

    def note_effects(self, task: Task) -> None:
        for recall in self.chain():
            recall.will_cut |= task.repeated
            recall.store_changed |= task.wrote_store

    def enter(self, run: Run) -> Steps[None]:
        head = run.head
        if head.step != self.step and head.source == "loop":
            for name in head.ran:
                self.counts[name] = self.counts.get(name, 0) + 1
            self.is_cut |= self.will_cut
            for task in run.finished:
                self.used.add(task.source)
        if self.redoing.events or run.before or run.after or not (head.frontier.due or head.frontier.sends):
            yield from self.redoing.catch_up(run)
        self.step = run.head.step

    def prepare(self, run: Run, tasks: Sequence[Task], only: Sequence[Position] | None = None) -> list[Task]:
        """Decide about the due tasks, or `only` some, and return those. Matches in place come first."""
        if len(tasks) == 1 and only is None and self._reuse_lone(tasks[0]):
            return [*tasks]
        self.claimed = {task.source for task in tasks}
        decided, unmatched = [], []
        for task, position in zip(tasks, positions([task.name for task in tasks], self.counts), strict=True):
            if only is not None and position not in only:
                continue
            decided.append(task)
            if task.status not in (DONE, WROTE) and task.node.action is not None:
                here = self.at(position)
                if task.source or not self._reuse(task, self._pinned(here) or here, is_in_place=True):
                    unmatched.append((task, here))
        for task, here in unmatched:
            if not (task.source or self.is_cut or task.node.rerun == "always" or self._pinned(here)):
                self._reuse(task, self._alike(task), is_in_place=False)
        for task, here in unmatched:
            if task.status != WROTE:
                self._revise(task, here)
        return decided

    def _reuse_lone(self, task: Task) -> bool:
        """Take the short way through the usual step: one task, whose plain record is in its place."""
        name, node = task.name, task.node
        here = self._at.get((self.run_index, (name, self.counts.get(name, 0), 0)))
        if not here or self.is_cut or task.status or task.source or task.key != name:
            return False
        entry = here[0]
        if len(here) > 1 or not (entry.is_plain and entry.is_finished) or entry.key != name:
            return False
        if name not in self._plain_reads:
            self._plain_reads[name] = matching.plain_reads(self.plan, node)
        reads, layer, record = self._plain_reads[name], self.layer_of[entry], entry.record
        if reads is None or layer.is_stale or layer.branch.mutated or entry.id in self.used:
            return False
        is_same = record.fingerprint == node.fingerprint + task.run.context_print
        if is_same := is_same and matching.same_fields(entry, task.head.values, reads):
            reuse(task, entry, record.writes)
        return is_same

    def _pinned(self, here: Sequence[Entry]) -> Sequence[Entry]:
        """Return the task in this position that a person may have worked on. No other may stand for it."""
        for entry in here:
            if entry.is_plain and entry.is_finished:
                continue
            is_begun = bool(entry.record.children) and not entry.is_finished
            if (is_begun or is_corrected(entry.record) or entry.id in self.enclosing) and self.is_free(entry):
                return (entry,)
        return ()

    def _alike(self, task: Task) -> list[Entry]:
        """Return the entries in any position whose reads may match, earliest first."""
        key = self.run_index, task.name
        if key not in self._by_signature:
            index = self._by_signature[key] = {}
            fingerprint = task.node.fingerprint + task.run.context_print
            for entry in self.of_node(task.name):
                is_current = entry.record.children or entry.record.fingerprint == fingerprint
                if is_current and entry.id != self.note["step"] and entry.id not in self.enclosing:
                    index.setdefault(matching.signature(task, entry), []).append(entry)
        alike = self._by_signature[key].get(matching.signature(task, None), [])
        while alike and alike[0].id in self.used:
            del alike[0]
        return alike

    def _reuse(self, task: Task, entries: Iterable[Entry], *, is_in_place: bool) -> bool:
        for entry in entries:
            if not entry.is_finished or not self.is_free(entry):
                continue
            if (writes := self._writes(task, entry, is_in_place)) is not None:
                reuse(task, entry, writes)
                self.claimed.add(entry.id)
                return True
        return False

    def _writes(self, task: Task, entry: Entry, is_in_place: bool) -> Writes | None:
        """Return the writes with which the entry may stand for the task, or None."""
        node, record, layer = task.node, entry.record, self.layer_of[entry]
        mutated = layer.branch.mutated.get(entry.run, ())
        if entry.id in self.enclosing or matching.must_run(self.plan, node, record, mutated):
            return None
        if is_in_place and entry.id == self.note["step"]:
            return record.writes
        if record.children and (record.must_enter or (matching.is_entered(node) and all(record.children))):
            return None
        # What came before the corrected step is run through only to get there.
        is_past = is_in_place and entry.checkpoint.id < self.note["before"].get(entry.ns, "")
        if is_past and matching.same_input(task, entry):
            return record.writes
        if self.is_cut or layer.is_stale or node.rerun == "always":
            return None
        if record.read_store and any(recall.store_changed for recall in self.chain()):
            return None
        if record.fingerprint != matching.code_print(node, record) + task.run.context_print:
            return None
        return matching.writes_for(task, entry)

    def _revise(self, task: Task, here: Sequence[Entry]) -> None:
        """Get a task ready to run, with what its earlier run has left."""
        entry = self._counterpart(task, here)
        sources = [*(e for e in here if not e.is_finished), *([entry] if entry else [])]
        if entry is not None:
            task.source = entry.id
            self.claimed.add(entry.id)
        for source in reversed(sources):
            record = source.record
            if record.asked and matching.same_input(task, source):
                pairs = (record.answers[id] for id in record.asked if id in record.answers)
                task.prior = dict(enumerate((question.value, answer) for question, answer in pairs))
        # A node that always runs does so with all inside it, unless that is the way to a correction.
        is_fresh = task.node.rerun == "always" and not any(e.id in self.enclosing for e in sources)
        task.recalled = Descent(self, sources, is_stale=is_fresh)
        task.reviser = Revision(self, entry)
        # A cached result would pass over what people did to the step, and one made here may include that.
        task.skips_cache = task.node.rerun == "ask" or any(not source.is_plain for source in sources)
        if task.run.parent is not None and not matching.is_graph(task.node):
            for outer in task.run.parent.lineage():
                if outer.recalled is not None:
                    outer.recalled.reused_all = False

    def _counterpart(self, task: Task, here: Sequence[Entry]) -> Entry | None:
        """Return the recorded task that this one is a new run of."""
        others = self.of_node(task.name)
        if task.source:
            return next((entry for entry in others if entry.id == task.source), None)
        pinned = self._pinned(here)
        free = [entry for entry in (*pinned, *here) if entry.is_finished and self.is_free(entry)]
        if free and (pinned or not free[0].record.children):
            return free[0]
        if others and (free or others[0].record.children):
            # The subgraph with the most to reuse is one that was given the same input.
            alike = [entry for entry in self._alike(task) if self.is_free(entry) and entry.record.children]
            free = [*(entry for entry in free if entry in alike), *alike, *free]
        if not free and tool_calls.tools_of(task.node) is None:
            effects = (
                e for e in others if task.node.rerun == "ask" or (not e.is_plain and e.record.wrote_store)
            )
            return next((e for e in effects if self.is_free(e) and not is_corrected(e.record)), None)
        return free[0] if free else None
