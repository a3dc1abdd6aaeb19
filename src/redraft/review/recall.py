"""Continuing after a correction: the ordinary scheduler, with the old branch's steps at hand.

A corrected branch carries a note that names the branches it replaces. Everything else is worked out from
the log each time a run opens, so a crash loses none of it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from redraft.engine.effects import Steps
from redraft.engine.records import DONE, WROTE
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.review import matching
from redraft.review.branch import Archive, Branch, Entry, Event, Position, positions, shape_of
from redraft.review.redoing import Redoing
from redraft.review.revising import Revision, corrected, reuse


@dataclass
class Layer:
    """The part of an old branch that a correction left."""

    branch: Branch
    start: str = ""
    last_run: int | None = None
    done_acts: Sequence[str] = ()
    is_stale: bool = False
    """A side effect has been repeated since, so none of it may be reused."""

    def holds(self, run: int) -> bool:
        return self.last_run is None or run <= self.last_run

    def entries(self) -> list[Entry]:
        return [e for e in self.branch.entries if e.checkpoint.id >= self.start and self.holds(e.run)]

    def events(self) -> list[Event]:
        return [event for event in self.branch.events if self._is_later(event)]

    def _is_later(self, event: Event) -> bool:
        if event.act is None:
            return event.input is not None and event.input.id > self.start and self.holds(event.run + 1)
        act = event.act
        is_after = act.checkpoint_id > self.start or (
            act.checkpoint_id == self.start and "amends" in act.details
        )
        return is_after and act.id not in self.done_acts and self.holds(event.run)


class Descent:
    """The recorded tasks whose subgraphs the graphs that a task calls may draw on."""

    def __init__(self, recall: Recall, entries: list[Entry]) -> None:
        self.recall, self.entries, self.reused_all = recall, entries, True
        self.calls: Counter[str] = Counter()


class _Taken:
    """The ids of the entries that earlier steps have used, and that the tasks of this one lay claim to."""

    def __init__(self, used: set[str | None], claimed: set[str | None]) -> None:
        self._used, self._claimed, self.add = used, claimed, claimed.add

    def __contains__(self, id: str) -> bool:
        return id in self._used or id in self._claimed


def make_recall(run: Run) -> Steps[Recall | None]:
    journal = run.journal
    if journal is None or not journal.is_log:
        return None
    layers = []
    if run.parent is None:
        note, archive, outer = run.notes["recall"], (yield from Archive.open(journal)), None
        for head, *limits in note["layers"]:
            if (branch := (yield from archive.branch("", head))) is not None:
                layers.append(Layer(branch, *limits))
    else:
        descent: Descent = run.parent.recalled
        outer, note, archive = descent.recall, descent.recall.note, descent.recall.archive
        shape = shape_of(run.ns)
        nth, descent.calls[shape] = descent.calls[shape], descent.calls[shape] + 1
        for entry in descent.entries:
            layer = outer.layer_of[entry]
            alike = [
                b for b in (yield from archive.inside(entry, layer.branch.gaps)) if shape_of(b.ns) == shape
            ]
            layers += [Layer(branch, is_stale=layer.is_stale) for branch in alike[nth : nth + 1]]
    own = None
    if run.resumed is not None:
        line = yield from archive.line(run.ns)
        own = yield from archive.branch(run.ns, run.head.id if run.head.id in line else run.head.parent or "")
    return Recall(run, archive, note, layers, own, outer)


class Recall:
    def __init__(
        self,
        run: Run,
        archive: Archive,
        note: Mapping[str, Any],
        layers: list[Layer],
        own: Branch | None,
        outer: Recall | None,
    ) -> None:
        self.archive, self.note, self.outer, self.plan = archive, note, outer, run.plan
        self.run_index: int = own.run if own else 0
        self.counts: Counter[str] = own.counts if own else Counter()
        self.step = run.head.step
        branches = [*(layer.branch for layer in layers), *([own] if own else [])]
        self.used = {e.record.source for branch in branches for e in branch.entries if e.is_finished}
        self.layer_of: dict[Entry, Layer] = {}
        self.at: dict[tuple[int, Position], list[Entry]] = {}
        self.by_node: dict[tuple[int, str], list[Entry]] = {}
        self._by_signature: dict[tuple[int, str], dict[Any, list[Entry]]] = {}
        for layer in layers:
            self._index(layer)
        since = [e for e in (own.entries if own else ()) if e.checkpoint.id >= note["since"]]
        self.is_cut = bool(outer and outer.is_cut) or any(
            e.record.repeated and e.checkpoint.step < self.step for e in since
        )
        """A side effect was repeated in an earlier step."""
        self.will_cut = any(e.record.repeated for e in since)
        self.store_changed = any(e.record.wrote_store and e.record.origin == "ran" for e in since)
        self.redoing = Redoing(self, layers, branches)

    def _index(self, layer: Layer) -> None:
        fixes = self.note["fixes"]
        bounds = {fix["checkpoint"] for fix in fixes.values()}
        for entry in layer.entries():
            if entry.checkpoint.id in bounds and entry.id in fixes:
                entry.record = corrected(entry.record, fixes[entry.id])
            self.layer_of[entry] = layer
            self.at.setdefault((entry.run, entry.position), []).append(entry)
            if entry.is_finished:
                self.by_node.setdefault((entry.run, entry.position[0]), []).append(entry)

    def chain(self) -> Iterable[Recall]:
        return (self, *(self.outer.chain() if self.outer else ()))

    def note_effects(self, task: Task) -> None:
        for recall in self.chain():
            recall.will_cut |= task.repeated
            recall.store_changed |= task.wrote_store

    def earlier(self, task: Task) -> list[Entry]:
        """Return the recorded tasks of the same node that no task has stood for."""
        return [
            e
            for e in self.by_node.get((self.run_index, task.name), ())
            if e.id not in self.used or e.id == task.source
        ]

    def enter(self, run: Run) -> Steps[None]:
        head = run.head
        if head.step != self.step and head.source == "loop":
            for name in head.ran:
                self.counts[name] += 1
            self.is_cut |= self.will_cut
            self.used.update(task.source for task in run.finished)
        if self.redoing.events or run.before or run.after or not (head.frontier.due or head.frontier.sends):
            yield from self.redoing.catch_up(run)
        self.step = run.head.step

    def positions(self, tasks: Sequence[Task]) -> list[Position]:
        return positions([task.name for task in tasks], self.counts)

    def prepare(self, run: Run, tasks: Sequence[Task], only: Sequence[Position] | None = None) -> list[Task]:
        """Decide about the due tasks, or `only` some, and return those. Matches in place come first."""
        placed = [
            (t, p) for t, p in zip(tasks, self.positions(tasks), strict=True) if only is None or p in only
        ]
        taken = _Taken(self.used, {task.source for task in tasks})
        unmatched = []
        for task, position in placed:
            if task.status in (DONE, WROTE) or task.node.action is None:
                continue
            here = self.at.get((self.run_index, position), ())
            if task.source or not self._reuse(task, here, taken, is_in_place=True):
                unmatched.append((task, here))
        for task, here in unmatched:
            if not task.source and not self._is_pinned(here, taken):
                self._reuse(task, self._alike(task), taken)
        for task, here in unmatched:
            if task.status != WROTE:
                self._revise(task, here, taken)
                if run.parent is not None and not task.node.action.is_graph:  # type: ignore[union-attr]
                    for outer in run.parent.lineage():
                        if outer.recalled is not None:
                            outer.recalled.reused_all = False
        return [task for task, _ in placed]

    def _is_pinned(self, here: Sequence[Entry], taken: _Taken) -> bool:
        """Say whether a person corrected the task in this position, which no other may then stand for."""
        return any((self._is_corrected(e) or e.id in self.note["path"]) and e.id not in taken for e in here)

    @staticmethod
    def _is_corrected(entry: Entry) -> bool:
        return bool(entry.record.replaced or entry.record.rerouted)

    def _alike(self, task: Task) -> list[Entry]:
        key = self.run_index, task.name
        if key not in self._by_signature:
            index = self._by_signature[key] = {}
            for entry in self.by_node.get(key, ()):
                if entry.id not in self.note["path"]:
                    index.setdefault(matching.signature(task, entry), []).append(entry)
        alike = self._by_signature[key].get(matching.signature(task, None), [])
        while alike and alike[0].id in self.used:
            del alike[0]
        return alike

    def _reuse(self, task: Task, entries: Iterable[Entry], taken: _Taken, is_in_place: bool = False) -> bool:
        for entry in entries:
            if (
                entry.is_finished
                and entry.id not in taken
                and (writes := self._writes(task, entry, is_in_place)) is not None
            ):
                reuse(task, entry, writes)
                taken.add(entry.id)
                return True
        return False

    def _writes(self, task: Task, entry: Entry, is_in_place: bool) -> Any:
        """Return the writes with which the entry may stand for the task, or None."""
        node, record, layer, note = task.node, entry.record, self.layer_of[entry], self.note
        if entry.id in note["path"][:-1] or record.untracked:
            return None
        if (mutated := layer.branch.mutated.get(entry.run)) and matching.is_touched(
            self.plan, node, record, mutated
        ):
            return None
        if is_in_place and entry.id == note["path"][-1]:
            return record.writes
        if record.children and (record.must_enter or (node.action.is_graph and all(record.children))):  # type: ignore[union-attr]
            return None
        if is_in_place and entry.checkpoint.id < note["before"].get(entry.ns, ""):
            # It came before the corrected step, and is run through only to get there.
            if matching.same_state(self.plan, entry, task.head.values) and matching.same_arg(task, entry):
                return record.writes
        if self.is_cut or layer.is_stale or node.rerun == "always":
            return None
        if record.read_store and any(recall.store_changed for recall in self.chain()):
            return None
        if record.fingerprint != matching.code_print(node, record) + task.run.context_print:
            return None
        return matching.writes_for(task, entry)

    def _revise(self, task: Task, here: Sequence[Entry], taken: _Taken) -> None:
        entry = self._counterpart(task, here, taken)
        sources = [*(e for e in here if not e.is_finished), *([entry] if entry else [])]
        if entry is not None:
            task.source = entry.id
            taken.add(entry.id)
        task.recalled = Descent(
            self,
            sources if task.node.rerun != "always" or self._is_pinned(here, _Taken(set(), set())) else [],
        )
        for source in sources:
            record = source.record
            if (
                record.asked
                and matching.same_state(self.plan, source, task.head.values)
                and matching.same_arg(task, source)
            ):
                pairs = (record.answers[id] for id in record.asked if id in record.answers)
                task.prior = {
                    index: (question.value, answer) for index, (question, answer) in enumerate(pairs)
                }
        is_graph = bool(task.node.action and task.node.action.is_graph)
        enters = (
            entry is not None
            and is_graph
            and (entry.id in self.note["path"] or matching.writes_for(task, entry) is not None)
        )
        task.reviser = Revision(
            self, entry, is_forced=entry is not None and entry.id == self.note["path"][-1], enters=enters
        )

    def _counterpart(self, task: Task, here: Sequence[Entry], taken: _Taken) -> Entry | None:
        """Return the recorded task that this one is a new run of."""
        others = self.by_node.get((self.run_index, task.name), ())
        if task.source:
            return next((entry for entry in others if entry.id == task.source), None)
        free = [entry for entry in here if entry.is_finished and entry.id not in taken]
        if free and (self._is_pinned(free, taken) or not free[0].record.children):
            return free[0]
        if others and (free or others[0].record.children):
            alike = [entry for entry in self._alike(task) if entry.id not in taken and entry.record.children]
            free = sorted([*alike, *free], key=lambda entry: not (entry in free and entry in alike))
        if not free and others and (task.node.rerun == "ask" or others[0].record.wrote_store):
            free = [entry for entry in others if entry.id not in taken and not self._is_corrected(entry)]
        return free[0] if free else None
