"""Continuing after a correction: the ordinary scheduler, with the old branch's steps at hand.

A corrected branch carries a note that names the branches it replaces. Everything else is worked out from
the log each time a run opens, so a crash loses none of it. A task's `source` marks an old step as used.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from redraft.calls.ledger import trail_of
from redraft.engine import ports
from redraft.engine.breakpoints import is_edited_since_failing
from redraft.engine.effects import Steps
from redraft.engine.model.fields import Writes
from redraft.engine.model.notes import CorrectionNote
from redraft.engine.model.records import RETURNED, Record
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.review.branch import Archive, Branch, Entry, Position, positions
from redraft.review.correction import matching, messages, rules, tool_calls
from redraft.review.correction.call_reuse import CallReuse
from redraft.review.correction.checking import check_late
from redraft.review.correction.counterparts import counterpart, paired_sends
from redraft.review.correction.edits import EditReapplier
from redraft.review.correction.layers import Layer, layers_of
from redraft.review.correction.old_calls import OldCalls
from redraft.review.correction.permissions import Identity, Permissions
from redraft.review.correction.present import Present
from redraft.review.correction.revision import Revision, reused
from redraft.review.correction.runs import RunConfigs
from redraft.review.correction.subgraphs import SubgraphReuse


def open_reuse(run: Run) -> Steps[ports.Reuse | None]:
    """Return what the outermost graph of a corrected branch may reuse."""
    journal, note = run.writer.journal, run.head.correction
    if journal is None or not journal.is_log or note is None:
        return None
    archive = yield from Archive.open(journal, note["fixes"])
    layers, own = (yield from layers_of(archive, note)), (yield from _own_branch(run, archive))
    old = yield from OldCalls.load(archive, layers, own, note["fixes"])
    answered = (each for act in archive.acts if act.id > note["since"] for each in act.answers)
    calls = CallReuse(archive, old, note, Permissions(note.get("allow", ()), answered, run.answers.given))
    if old.has_more_than_models:
        yield from calls.read_other_branches()
    reuse = Reuse(run, Shared(archive, note, calls, RunConfigs(run, layers)), layers, own, None)
    reuse.configs.enter(run, reuse.run_index)
    return reuse


class Shared(NamedTuple):
    """What all the graphs of a recompute draw on."""

    archive: Archive
    note: CorrectionNote
    calls: CallReuse
    configs: RunConfigs


def _own_branch(run: Run, archive: Archive) -> Steps[Branch | None]:
    """Return what a run's graph has done on the new branch so far. Its head may be uncommitted."""
    if run.resumed is None:
        return None
    if run.parent is not None:
        archive.forget(run.ns)  # An earlier attempt of this very run may have added to it.
    for id in filter(None, (run.head.id, run.head.parent, run.head.anchor)):
        if (branch := (yield from archive.branch(run.ns, id))) is not None:
            return branch
    return None


class Reuse:
    """Decides, for one run of one graph, which recorded task stands for each that is due."""

    def __init__(
        self,
        run: Run,
        shared: Shared,
        layers: list[Layer],
        own: Branch | None,
        outer: SubgraphReuse | None,
    ) -> None:
        self._shared, self.outer, self.plan = shared, outer, run.plan
        self.archive, self.note, self.calls, self.configs = shared
        note = shared.note
        self.run_index: int = own.run if own else 0
        self.counts: Counter[str] = own.counts if own else Counter()
        self.step = run.head.step
        self.enclosing = {id for fix in note["fixes"].values() for id in fix["around"]}
        """The tasks with a correction inside, which their own records do not show."""
        branches = [*(layer.branch for layer in layers), *([own] if own else [])]
        self.used = {e.record.source for b in branches for e in b.entries if not e.is_plain and e.is_finished}
        self.claimed: set[str | None] = set()
        """The entries that the tasks of the present step stand for."""
        self._reserved: list[Entry] = []
        """Those of them that are reused whole, with their calls."""
        self.present = Present()
        self.layer_of: dict[Entry, Layer] = {}
        self._at: dict[tuple[int, Position], list[Entry]] = {}
        self._by_node: dict[tuple[int, str], list[Entry]] = {}
        self._by_signature: dict[tuple[int, str], dict[Any, list[Entry]]] = {}
        for layer in layers:
            self._index(run, layer)
        for fix in note["fixes"].values():
            if "roles" in fix and "result" in fix:
                for entry in (entry for entry in self.layer_of if entry.id == fix["around"][-1]):
                    check_late(run, entry, fix)
        since = [
            e for e in (own.entries if own else ()) if not e.is_plain and e.checkpoint.id >= note["since"]
        ]
        repeats = [entry for entry in since if entry.record.repeated]
        self.will_cut = bool(repeats)
        self.is_cut: bool = bool(outer and outer.reuse.is_cut) or any(
            entry.step_id != (run.head.anchor or run.head.id) for entry in repeats
        )
        """A side effect was repeated in an earlier step, so nothing may be reused."""
        self.store_changed = any(e.record.wrote_store and e.record.origin == "ran" for e in since)
        self.edits = EditReapplier(self, layers, branches)

    def _index(self, run: Run, layer: Layer) -> None:
        tool_nodes = {node for node in self.plan.nodes.values() if tool_calls.tools_of(node) is not None}
        for entry in layer.entries():
            self.layer_of[entry] = layer
            if (fix := self.note["fixes"].get(entry.id) if not entry.is_plain else None) and "roles" in fix:
                check_late(run, entry, fix)
            node = self.plan.nodes.get(entry.name)
            if node in tool_nodes and entry.id not in self.used and entry.id not in self.calls.old.by_step:
                for old in tool_calls.unrecorded_calls(node, entry):
                    self.calls.old.add(old)
            self._at.setdefault((entry.run, entry.position), []).append(entry)
            if entry.is_finished:
                self._by_node.setdefault((entry.run, entry.name), []).append(entry)

    def at(self, position: Position) -> Sequence[Entry]:
        return self._at.get((self.run_index, position), ())

    def of_node(self, name: str) -> Sequence[Entry]:
        return self._by_node.get((self.run_index, name), ())

    def is_free(self, entry: Entry) -> bool:
        return entry.id not in self.used and entry.id not in self.claimed

    def chain(self) -> Iterator[Reuse]:
        """Yield this, and that of each graph around it."""
        yield self
        if self.outer is not None:
            yield from self.outer.reuse.chain()

    def open_inside(self, run: Run, layers: list[Layer], outer: SubgraphReuse) -> Steps[Reuse]:
        return Reuse(run, self._shared, layers, (yield from _own_branch(run, self.archive)), outer)

    def note_effects(self, record: Record) -> None:
        for reuse in self.chain():
            reuse.will_cut |= record.repeated
            reuse.store_changed |= record.wrote_store

    def start_run(self, run: Run) -> None:
        """Go on to the steps that followed the thread's next input."""
        self.run_index += 1
        self.counts.clear()
        if self.outer is None:
            self.configs.enter(run, self.run_index)

    @property
    def is_earlier_run(self) -> bool:
        """Whether this is a run before the thread's latest, which keeps the context that it had."""
        return self.configs.is_earlier

    def context_print(self, run: Run) -> bytes | None:
        """Return the digest of the context that a step must have had, if any."""
        return None if self.is_earlier_run else run.options.context_print

    def old_input(self, run: Run) -> Any:
        """Return a subgraph's input, with the messages of its earlier call where they differ only by id."""
        given, layer = run.head.input, next(iter(self.layer_of.values()), None)
        old = None if layer is None or self.outer is None else layer.branch.first.input
        if type(given) is not dict or type(old) is not dict or run.parent is None:
            return given
        around = [task.head.values.values() for task in run.parent.lineage()]
        known = messages.ids_in(value for values in (*around, run.head.values.values()) for value in values)
        return dict(messages.with_old_messages(list(given.items()), list(old.items()), known))

    def take_calls(self, entry: Entry) -> None:
        """Note that the new branch rests on an old step's calls."""
        with self.calls.lock:
            self.calls.old.take(self.calls.old.by_step.get(entry.id, ()))

    def _release(self, *, take: bool) -> None:
        """End the reservations of a step that has ended or, without `take`, that is decided anew."""
        for entry in self._reserved:
            if take or entry.id in self.used:
                self.take_calls(entry)
            for old in self.calls.old.by_step[entry.id]:
                self.calls.old.reserved.pop(old.id, None)
        self._reserved = []

    def catch_up(self, run: Run) -> Steps[None]:
        head = run.head
        if head.step != self.step and head.source == "loop":
            self.counts.update(head.ran)
            self.is_cut |= self.will_cut
            self.used.update(record.source for record in run.finished)
            if self._reserved:
                self._release(take=True)
        if self.edits.events or not head.frontier.has_tasks:
            yield from self.edits.catch_up(run)
        self.step = run.head.step

    def was_approved(self, run: Run) -> bool:
        """Say whether the old branch went on from this very state, or a person has just put it here."""
        head, frontier = run.head, run.head.frontier
        acts = self.archive.acts_on(head) if run.resumed is head else ()
        if any("as_node" in act.details and act.source is None for act in acts):
            return run.answers.release_breakpoint()
        names = dict.fromkeys(name for _, name in frontier.entries())
        for entry in (
            each for name in names for each in (*self.at((name, self.counts[name], 0)), *self.of_node(name))
        ):
            has_begun = entry.status and not is_edited_since_failing(entry.record)
            if has_begun and entry.id not in self.used and matching.same_step(run.plan, entry, head):
                return True
        return False

    def decide(
        self, tasks: Sequence[Task], only: Container[str] | None = None
    ) -> dict[str, Record | Revision]:
        """Matches in the same position come first, then those whose reads match, and the rest must run."""
        self.claimed = {task.record.source for task in tasks}
        if self._reserved:
            self._release(take=False)
        decisions: dict[str, Record | Revision] = {}
        if self.outer is not None and tasks[0].node.action is None and tasks[0].arg is tasks[0].head.input:
            tasks[0].arg = self.old_input(tasks[0].run)
        undecided = [
            (task, self.at(position))
            for task, position in zip(
                tasks, positions([task.name for task in tasks], self.counts), strict=True
            )
            if task.record.status not in RETURNED
            and task.node.action is not None
            and (only is None or task.key in only)
        ]
        for choose in (self._in_place, self._elsewhere):
            for task, here in undecided:
                if task.key not in decisions and (decision := choose(task, here)) is not None:
                    decisions[task.key] = decision
        if running := [(task, here) for task, here in undecided if task.key not in decisions]:
            planned = {call for task, _ in running for call in tool_calls.planned(task)}
            paired = paired_sends(self, [task for task, _ in running])
            for task, here in running:
                decisions[task.key] = self._revise(task, here, paired, planned)
        self.present.note_step(tasks, has_nodes=bool(running))
        for task in tasks if self.configs.is_lacking else ():
            self.configs.require_for(task, runs=isinstance(decisions.get(task.key), Revision))
        return decisions

    def _in_place(self, task: Task, here: Sequence[Entry]) -> Record | None:
        return (
            None
            if task.record.source
            else self._first_match(task, self.pinned(here) or here, is_in_place=True)
        )

    def _elsewhere(self, task: Task, here: Sequence[Entry]) -> Record | None:
        if task.record.source or self.is_cut or task.node.rerun == "always" or self.pinned(here):
            return None
        return self._first_match(task, self.alike(task), is_in_place=False)

    def pinned(self, here: Sequence[Entry]) -> Sequence[Entry]:
        """Return the task in this position that a person may have worked on. No other may stand for it."""
        for entry in here:
            if entry.is_plain and entry.is_finished and not entry.checkpoint.stored.calls:
                continue
            is_begun = bool(entry.record.children) and not entry.is_finished
            if (is_begun or entry.record.is_corrected or entry.id in self.enclosing) and self.is_free(entry):
                return (entry,)
        return ()

    def alike(self, task: Task) -> list[Entry]:
        """Return the entries in any position whose reads may match, earliest first."""
        key = self.run_index, task.name
        if key not in self._by_signature:
            index = self._by_signature[key] = {}
            context_print = self.context_print(task.run)
            for entry in self.of_node(task.name):
                is_current = entry.record.children or not rules.why_changed(
                    task.node, entry.record, context_print
                )
                if is_current and entry.id != self.note["step"] and entry.id not in self.enclosing:
                    index.setdefault(matching.signature(task, entry), []).append(entry)
        alike = self._by_signature[key].get(matching.signature(task, None), [])
        while alike and alike[0].id in self.used:
            del alike[0]
        return alike

    def _first_match(self, task: Task, entries: Iterable[Entry], *, is_in_place: bool) -> Record | None:
        for entry in entries:
            if (
                entry.is_finished
                and self.is_free(entry)
                and (writes := self._writes(task, entry, is_in_place)) is not None
            ):
                self.claimed.add(entry.id)
                if calls := self.calls.old.by_step.get(entry.id):
                    self._reserved.append(entry)
                    self.calls.old.reserved |= {old.id: entry.id for old in calls if not old.is_void}
                return reused(task, entry, writes)
        return None

    def _writes(self, task: Task, entry: Entry, is_in_place: bool) -> Writes | None:
        """Return the writes with which the entry may stand for the task, or None."""
        node, record, layer = task.node, entry.record, self.layer_of[entry]
        if entry.id in self.enclosing or rules.must_run(
            self.plan, node, record, layer.branch.mutated_at(entry, self.plan)
        ):
            return None
        if entry.id in self.calls.old.by_step and not self.calls.old.are_left_to(entry.id):
            return None
        if is_in_place and entry.id == self.note["step"]:
            return record.writes
        if rules.must_enter(node, record):
            return None
        # What came before the corrected step is run through only to get there.
        is_past = is_in_place and entry.checkpoint.id < self.note["before"].get(entry.ns, "")
        if is_past and matching.same_input(task, entry):
            return record.writes
        if (
            self.is_cut
            or layer.is_stale
            or rules.why_outdated(self.plan, node, record, self.context_print(task.run))
        ):
            return None
        if record.read_store and any(reuse.store_changed for reuse in self.chain()):
            return None
        writes = matching.writes_for(task, entry)
        has_calls = writes is not None and entry.id in self.calls.old.by_step
        return None if has_calls and not self.calls.may_reuse_step(trail_of(task), entry.id) else writes

    def _revise(
        self, task: Task, here: Sequence[Entry], paired: Mapping[str, Entry | None], planned: set[Identity]
    ) -> Revision:
        """Return how to run a task, with what its earlier run has left."""
        entry = paired[task.key] if task.key in paired else counterpart(self, task, here)
        sources = [other for other in here if not other.is_finished]
        if entry is not None:
            self.claimed.add(entry.id)
            sources.append(entry)
        if self.outer is not None and not task.node.is_graph:
            self.outer.note_node_call()
        return Revision(self, task, entry, sources, planned)
