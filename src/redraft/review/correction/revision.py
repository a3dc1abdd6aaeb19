"""What happens around a node that runs in a recompute: side effects, subgraphs and earlier corrections."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from redraft.calls import node_runs
from redraft.calls.ledger import ledger_of
from redraft.calls.values import arguments_from, result_of
from redraft.channels.base import MISSING
from redraft.engine.effects import Steps
from redraft.engine.model.fields import Writes
from redraft.engine.model.records import WROTE, Record
from redraft.engine.pairing import by_closeness
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.review.branch import Entry
from redraft.review.correction import matching, messages, rules
from redraft.review.correction.conflicts import GOTO, OrphanedEdit, conflict, shown
from redraft.review.correction.old_calls import OldCall
from redraft.review.correction.permissions import Identity
from redraft.review.correction.subgraphs import SubgraphReuse
from redraft.review.fingerprints import same
from redraft.review.fixes import original_writes, replace, writes_to
from redraft.types import Overwrite

if TYPE_CHECKING:
    from redraft.review.correction.reuse import Reuse

_NOT_REUSED = ("spent", "interrupts", "error", "failure", "repeated", "by_hand", "held", "unseen", "retired")


def reused(task: Task, entry: Entry, writes: Writes) -> Record:
    """Return the record with which an entry stands for a task. The task's routers still run."""
    record = task.record.copy()
    record.assume(entry.record, but=_NOT_REUSED)
    record.origin = "corrected" if entry.record.is_corrected else "reused"
    record.writes, record.routes, record.source, record.status = writes, (), entry.id, WROTE
    record.calls_at = entry.calls_at
    return record


class Revision:
    """The decision to run a task. `entry` is its earlier run, and `sources` adds the unfinished ones."""

    def __init__(
        self,
        reuse: Reuse,
        task: Task,
        entry: Entry | None,
        sources: list[Entry],
        planned: Collection[Identity],
    ) -> None:
        self._reuse, self._entry, self._task, self._sources = reuse, entry, task, sources
        self.source = None if entry is None else entry.id
        self.steps = {source.id for source in sources}
        self.planned = planned
        """The calls that the `ToolNode`s of its step are about to make."""
        self.earlier_answers: Sequence[tuple[Any, Any]] = _earlier_answers(task, sources)
        # A cached result would pass over what people did to the step, and one made here may include that.
        self.skips_cache = task.node.rerun == "ask" or any(
            not source.is_plain or source.id in reuse.enclosing or source.id in reuse.calls.old.by_step
            for source in sources
        )
        # A node that always runs does so with all inside it, unless that is the way to a correction.
        is_always = task.node.rerun == "always"
        self.is_fresh = is_always and self.steps.isdisjoint(reuse.enclosing)
        self.is_allowed = self.is_fresh
        """Its author, or a person, wants its effects again."""
        self._subgraphs = SubgraphReuse(reuse, sources, is_stale=self.is_fresh)

    @cached_property
    def unchanged_steps(self) -> set[str]:
        """The ids of its earlier runs that had the same input."""
        return {source.id for source in self._sources if matching.same_input(self._task, source)}

    @cached_property
    def is_recoded(self) -> bool:
        """Whether its code, settings or context differ from those of an earlier run."""
        context_print = self._reuse.context_print(self._task.run)
        records = (source.record for source in self._sources if source.record.fingerprint)
        return any(rules.why_changed(self._task.node, record, context_print) for record in records)

    def reuse_in(self, run: Run) -> Steps[Reuse]:
        return self._subgraphs.open(run)

    def note_effects(self, task: Task) -> None:
        self._reuse.note_effects(task.record)

    def keep(self, task: Task) -> Steps[Record | None]:
        """Ask before a node repeats an effect of its own. Return the earlier record if that is to stand."""
        self._subgraphs.restart()
        calls, entry = self._reuse.calls, self._entry
        if task.node.rerun == "ask":
            yield from calls.read_other_branches()
        own = calls.old.by_step.get(entry.id, []) if entry is not None else []
        others = [] if entry is not None else self._other_runs(task)
        if not (others or self._has_effects(task, own)):
            return None
        writes = calls.store_writes.among(old.stored for old in _outside_tools(self.source, own))
        question = {
            "kind": "effect",
            "node": task.name,
            **({"items": calls.store_writes.items(writes)} if writes else {}),
        }
        if task.ask_aside("effect", question, Literal["rerun", "keep"]) == "rerun":
            task.note_repeat()
            self.is_allowed = task.node.rerun == "ask" and self.steps.isdisjoint(self._reuse.enclosing)
            yield from calls.store_writes.take_back(task, writes)
            return None
        if entry is None:
            return self._kept_from(task, others[0])
        self._reuse.take_calls(entry)
        return self._kept(task, entry)

    def _has_effects(self, task: Task, calls: list[OldCall]) -> bool:
        """Say whether the task would repeat an effect besides its tools', which ask by themselves."""
        entry, node = self._entry, task.node
        if entry is None or node.rerun == "always":
            return False
        if node.rerun != "ask" and not (entry.record.wrote_store and _wrote_by_itself(entry, calls)):
            return False
        # A subgraph may be entered just to look at its steps, though its input has not changed.
        is_unchanged = node.is_graph and not rules.why_unknowable(task.run.plan, node, entry.record)
        return not (is_unchanged and matching.writes_for(task, entry) is not None)

    def _other_runs(self, task: Task) -> list[OldCall]:
        """Return the unused runs of a node that asks: failed ones, and those of other runs and branches."""
        if task.node.rerun != "ask" or (ledger := ledger_of(task)) is None:
            return []
        known = {entry.id for entry in self._reuse.of_node(task.name)}
        runs = self._reuse.calls.old.unused("node", task.name)
        runs = [old for old in runs if old.row.node == ledger.node and known.isdisjoint(old.steps)]
        given = {} if task.arg is MISSING else {"input": task.arg}
        return [
            runs[at]
            for at in by_closeness(given, [arguments_from(old.stored.request() or ()) for old in runs])
        ]

    def _kept_from(self, task: Task, old: OldCall) -> Record:
        """Let a run that is not on the old branch stand. One that failed has written nothing."""
        call, result = node_runs.begin(task), result_of(old.row)
        assert call is not None
        call.ledger.keep(call.reusing(old.row))
        self._reuse.calls.old.take([old])
        record = task.record.copy(status=WROTE, origin="reused", writes=[])
        if result is not MISSING:
            record.writes, record.goto = [(name, value) for name, value in result["writes"]], result["goto"]
        return record

    def _kept(self, task: Task, entry: Entry) -> Record:
        """Let the earlier run stand. A correction inside it then has no step to go to."""
        fixes = [fix for fix in self._reuse.note["fixes"].values() if entry.id in fix["around"]]
        inside = [
            OrphanedEdit(task.name, name, None, [value], True)
            for fix in fixes
            for name, value in fix["values"].items()
        ]
        orphans = _orphans_to_keep(task, entry.record, inside)
        return _with_orphans(task, reused(task, entry, entry.record.writes), orphans)

    def can_hold(self, task: Task) -> Steps[bool]:
        """Only running the node again finds what was cut short."""
        return not (yield from self._subgraphs.cut_short(task.name))

    def settle(self, task: Task) -> Steps[Record]:
        entry, subgraphs = self._entry, self._subgraphs
        orphans = (yield from subgraphs.cut_short(task.name)) + (
            yield from subgraphs.uncalled(task.record.children)
        )
        corrections = self._corrections_to_keep(task, entry.record) if entry is not None else []
        orphans = _orphans_to_keep(task, task.record, orphans)
        record = task.record.copy() if entry is None else self._compared(task, entry, corrections)
        return _with_orphans(task, record, orphans)

    def _corrections_to_keep(self, task: Task, earlier: Record) -> list[str]:
        """Return the fields whose correction still stands. Ask where the node now writes otherwise."""
        is_forced = task.record.source == self._reuse.note["step"]
        keep = []
        for name, base in earlier.replaced.items():
            current, edited = writes_to(task.record, name), writes_to(earlier, name)
            question = conflict(name, shown(base), shown(edited), shown(current))
            is_undisputed = is_forced or messages.same_but_for_ids(current, base) or same(current, edited)
            if is_undisputed or _keeps(task, f"conflict {name}", question):
                keep.append(name)
        return keep

    def _compared(self, task: Task, entry: Entry, corrections: list[str]) -> Record:
        """Return the task's record with its old writes where it wrote the same, and with its corrections."""
        earlier, record = entry.record, task.record.copy()
        known = messages.ids_in(task.head.values.values())
        record.writes = messages.with_old_messages(record.writes, original_writes(earlier), known)
        if is_equal := matching.same_writes(original_writes(earlier), record.writes):
            record.writes = original_writes(earlier)
            if self._subgraphs.reused_all and task.node.is_graph and all(record.children):
                record.origin = "reused"
        for name in corrections:
            replace(record, name, writes_to(earlier, name))
        if earlier.rerouted:
            record.goto, record.rerouted = earlier.goto, True
        if record.is_corrected:
            record.origin = "corrected"
        elif not (is_equal or earlier.is_corrected or earlier.children or record.repeated):
            record.source = None  # So that a later task, whose reads do match, can still use the entry.
        return record


def _outside_tools(step: str | None, calls: list[OldCall]) -> list[OldCall]:
    """Return the calls that a step's own code made, and not one of its tools or of its stored steps."""
    found = []
    for old in calls:
        outer = old.outer
        while outer is not None and outer.row.kind != "tool":
            outer = outer.outer
        if outer is None and old.steps[0] == step:
            found.append(old)
    return found


def _wrote_by_itself(entry: Entry, calls: list[OldCall]) -> bool:
    """Say whether a step that is marked for an effect had one outside its tools, or may have had."""
    if any(old.row.acts and old.row.kind in ("store", "node") for old in _outside_tools(entry.id, calls)):
        return True
    return not any(old.row.kind == "tool" and old.extra.get("wrote_store") for old in calls)


def _earlier_answers(task: Task, sources: list[Entry]) -> list[tuple[Any, Any]]:
    """Return the questions and answers of the first earlier run that had the same input."""
    for source in sources:
        record = source.record
        if record.asked and matching.same_input(task, source):
            pairs = (record.answers[id] for id in record.asked if id in record.answers)
            return [(question.value, answer) for question, answer in pairs]
    return []


def _keeps(task: Task, topic: str, question: dict[str, Any]) -> bool:
    return bool(task.ask_aside(topic, question, Literal["keep", "discard"]) == "keep")


def _orphans_to_keep(task: Task, record: Record, orphans: list[OrphanedEdit]) -> list[OrphanedEdit]:
    """Ask about each edit that has lost its step, given the task's result."""
    kept = []
    for index, orphan in enumerate(orphans):
        question = _after_writes(record, orphan).question(shown(writes_to(record, orphan.field)))
        if _keeps(task, f"stranded {index}", question):
            kept.append(orphan)
    return kept


def _after_writes(record: Record, orphan: OrphanedEdit) -> OrphanedEdit:
    """Return an edit with all that the task would write to its field, were it kept."""
    return (
        orphan._replace(values=[*writes_to(record, orphan.field), *orphan.values]) if orphan.adds else orphan
    )


def _with_orphans(task: Task, record: Record, orphans: list[OrphanedEdit]) -> Record:
    """Make what a person keeps of a subgraph's corrections this task's writes, where it has such fields."""
    fields = task.run.plan.fields
    for orphan in orphans:
        if orphan.field != GOTO and orphan.field in fields.by_name:
            is_plain = orphan.is_write or orphan.field in fields.overwritten
            values = _after_writes(record, orphan).values if is_plain else [Overwrite(orphan.values[0])]
            replace(record, orphan.field, values)
            record.origin = "corrected"
    return record
