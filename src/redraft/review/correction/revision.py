"""What happens around a node that runs in a recompute: side effects, subgraphs and earlier corrections."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from redraft.engine.effects import Steps
from redraft.engine.model.addresses import shape_of
from redraft.engine.model.fields import Writes
from redraft.engine.model.records import EMPTY, WROTE, Record
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.review.branch import Branch, Entry
from redraft.review.correction import matching, rules, tool_calls
from redraft.review.correction.conflicts import GOTO, OrphanedEdit, conflict, shown, work_in_branch
from redraft.review.correction.layers import Layer
from redraft.review.fingerprints import same
from redraft.review.fixes import original_writes, replace, writes_to
from redraft.types import Overwrite

if TYPE_CHECKING:
    from redraft.review.correction.reuse import Reuse

_NOT_REUSED = ("spent", "interrupts", "error", "repeated", "by_hand", "held", "unseen", "retired")


def reused(task: Task, entry: Entry, writes: Writes) -> Record:
    """Return the record with which an entry stands for a task. The task's routers still run."""
    record = task.record.copy()
    record.assume(entry.record, but=_NOT_REUSED)
    record.origin = "corrected" if entry.record.is_corrected else "reused"
    record.writes, record.routes, record.source, record.status = writes, (), entry.id, WROTE
    record.calls_at = entry.calls_at
    return record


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


class Revision:
    """The decision to run a task. `entry` is its earlier run, and `sources` adds the unfinished ones."""

    def __init__(self, reuse: Reuse, task: Task, entry: Entry | None, sources: list[Entry]) -> None:
        self._reuse, self._entry = reuse, entry
        self.source = None if entry is None else entry.id
        self.earlier_answers: Sequence[tuple[Any, Any]] = _earlier_answers(task, sources)
        # A cached result would pass over what people did to the step, and one made here may include that.
        self.skips_cache = task.node.rerun == "ask" or any(not source.is_plain for source in sources)
        self.kept_calls: Mapping[str, Any] = EMPTY
        # A node that always runs does so with all inside it, unless that is the way to a correction.
        is_fresh = task.node.rerun == "always" and not any(source.id in reuse.enclosing for source in sources)
        self._subgraphs = SubgraphReuse(reuse, sources, is_stale=is_fresh)

    def reuse_in(self, run: Run) -> Steps[Reuse]:
        return self._subgraphs.open(run)

    def note_effects(self, task: Task) -> None:
        self._reuse.note_effects(task.record)

    def keep(self, task: Task) -> Record | None:
        """Ask before a side effect is repeated. Return the earlier record if the whole of it is to stand."""
        self._subgraphs.restart()
        calls, has_effects = self._effects(task)
        if not (calls or has_effects):
            return None
        if (
            task.ask_aside("effect", {"kind": "effect", "node": task.name}, Literal["rerun", "keep"])
            == "rerun"
        ):
            task.note_repeat()
            return None
        self.kept_calls = calls
        return self._kept(task, self._entry) if has_effects and self._entry is not None else None

    def _effects(self, task: Task) -> tuple[dict[str, Any], bool]:
        """Return the tool calls that the task would repeat, and whether it would repeat any other effect."""
        entry, node = self._entry, task.node
        if node.rerun == "always":
            return {}, False
        if tool_calls.tools_of(node) is not None:
            earlier = (other for other in self._reuse.of_node(task.name) if other.id not in self._reuse.used)
            calls = tool_calls.repeated_calls(task, sorted(earlier, key=lambda other: other is not entry))
            return calls, node.rerun == "ask" and entry is not None and not calls
        if entry is None or not (node.rerun == "ask" or entry.record.wrote_store):
            return {}, False
        # A subgraph may be entered just to look at its steps, though its input has not changed.
        is_unchanged = node.is_graph and not rules.why_unknowable(task.run.plan, node, entry.record)
        return {}, not (is_unchanged and matching.writes_for(task, entry) is not None)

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
            is_undisputed = is_forced or matching.same_but_for_ids(current, base) or same(current, edited)
            if is_undisputed or _keeps(task, f"conflict {name}", question):
                keep.append(name)
        return keep

    def _compared(self, task: Task, entry: Entry, corrections: list[str]) -> Record:
        """Return the task's record with its old writes where it wrote the same, and with its corrections."""
        earlier, record = entry.record, task.record.copy()
        if is_equal := matching.same_output(task, entry):
            record.writes = original_writes(earlier)
            if self._subgraphs.reused_all and task.node.is_graph and all(record.children):
                record.origin = "reused"
        for name in corrections:
            replace(record, name, writes_to(earlier, name))
        if earlier.rerouted:
            record.goto, record.rerouted = earlier.goto, True
        if record.is_corrected:
            record.origin = "corrected"
        elif not (is_equal or earlier.is_corrected or earlier.children or record.repeated or self.kept_calls):
            record.source = None  # So that a later task, whose reads do match, can still use the entry.
        return record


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
