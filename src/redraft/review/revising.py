"""What happens around a node during a correction: reuse, side effects, and corrections made earlier."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from redraft._context import scope
from redraft.engine.effects import Steps
from redraft.engine.model.fields import Writes
from redraft.engine.model.records import WROTE, Record
from redraft.engine.task import Task
from redraft.review import matching, tool_calls
from redraft.review.branch import Entry
from redraft.review.conflicts import GOTO, Stranded, conflict, shown
from redraft.review.fingerprints import same
from redraft.review.fixes import is_corrected, original_writes, replace, writes_to
from redraft.types import Overwrite

if TYPE_CHECKING:
    from redraft.review.layers import Descent
    from redraft.review.recall import Recall

_NOT_REUSED = ("spent", "interrupts", "error", "repeated", "by_hand", "held")


def reuse(task: Task, entry: Entry, writes: Writes) -> None:
    """Let a recorded task stand for this one. Its routers still run."""
    record = entry.record
    if entry.is_plain:
        task.fingerprint, task.seconds, task.origin = record.fingerprint, record.seconds, "reused"
        if record.goto:
            task.goto = record.goto
    else:
        task.assume(record, but=_NOT_REUSED)
        task.routes = ()
        task.origin = "corrected" if is_corrected(record) else "reused"
    task.writes, task.source, task.status = writes, entry.id, WROTE


def _choose(task: Task, topic: str, question: dict[str, Any], choices: Any) -> Any:
    """Ask apart from the node's own questions, which keep their positions."""
    asked, prior, task.prior = task.asked, task.prior, {}
    try:
        with scope(f"review {topic}"):
            return task.ask(question, choices)
    finally:
        task.asked, task.prior = asked, prior


def _keeps(task: Task, topic: str, question: dict[str, Any]) -> bool:
    return bool(_choose(task, topic, question, Literal["keep", "discard"]) == "keep")


class Revision:
    """Wraps the call of a node that is not reused. `entry` is its earlier run, if it had one."""

    def __init__(self, recall: Recall, entry: Entry | None) -> None:
        self.recall, self.entry = recall, entry

    def __call__(self, task: Task, call: Steps[Any]) -> Steps[Any]:
        entry, result = self.entry, None
        descent: Descent = task.recalled
        if not task.held:
            if self._is_kept(task):
                assert entry is not None
                self._keep(task, entry)
                return None
            descent.restart()
            try:
                result = yield from call
            finally:
                self.recall.note_effects(task)
        cut_short = yield from descent.cut_short(task.name)
        stranded = [*cut_short, *(yield from descent.uncalled(task.children))]
        # While a person decides, the node's result waits. But only running it again finds what was cut short.
        task.held = not cut_short
        corrections = self._corrections_to_keep(task, entry.record) if entry is not None else []
        stranded = self._stranded_to_keep(task, stranded)
        task.held = False
        if entry is not None:
            self._compare(task, entry, corrections)
        _write(task, stranded)
        return result

    def _is_kept(self, task: Task) -> bool:
        """Ask before a side effect is repeated. Say whether the whole of the earlier run is to stand."""
        recall, entry, node = self.recall, self.entry, task.node
        if node.rerun == "always":
            return False
        calls, has_effects = {}, False
        if tool_calls.tools_of(node) is not None:
            earlier = (e for e in recall.of_node(task.name) if e.id not in recall.used)
            calls = tool_calls.repeated_calls(task, sorted(earlier, key=lambda e: e is not entry))
            has_effects = node.rerun == "ask" and entry is not None and not calls
        elif entry is not None:
            has_effects = (node.rerun == "ask" or entry.record.wrote_store) and not self._only_enters(
                task, entry
            )
        if not (calls or has_effects):
            return False
        question = {"kind": "effect", "node": task.name}
        if _choose(task, "effect", question, Literal["rerun", "keep"]) == "rerun":
            for outer in task.lineage():
                outer.repeated = True
            return False
        task.kept_calls = calls
        return has_effects

    def _only_enters(self, task: Task, entry: Entry) -> bool:
        """Say whether a subgraph is entered to look at its steps, and not because its input has changed."""
        return matching.is_graph(task.node) and matching.writes_for(task, entry) is not None

    def _keep(self, task: Task, entry: Entry) -> None:
        """Let the earlier run stand. A correction inside it then has no step to go to."""
        fixes = [fix for fix in self.recall.note["fixes"].values() if entry.id in fix["around"]]
        inside = [
            Stranded(task.name, name, None, [value], True)
            for fix in fixes
            for name, value in fix["values"].items()
        ]
        task.writes = entry.record.writes
        stranded = self._stranded_to_keep(task, inside)
        reuse(task, entry, entry.record.writes)
        _write(task, stranded)

    def _corrections_to_keep(self, task: Task, record: Record) -> list[str]:
        """Return the fields whose correction still stands. Ask where the node now writes otherwise."""
        is_forced = task.source == self.recall.note["step"]
        keep = []
        for name, base in record.replaced.items():
            current, edited = writes_to(task, name), writes_to(record, name)
            question = conflict(name, shown(base), shown(edited), shown(current))
            is_undisputed = is_forced or matching.same_but_for_ids(current, base) or same(current, edited)
            if is_undisputed or _keeps(task, f"conflict {name}", question):
                keep.append(name)
        return keep

    def _stranded_to_keep(self, task: Task, stranded: list[Stranded]) -> list[Stranded]:
        return [
            work
            for index, work in enumerate(stranded)
            if _keeps(
                task, f"stranded {index}", _in_task(task, work).question(shown(writes_to(task, work.field)))
            )
        ]

    def _compare(self, task: Task, entry: Entry, corrections: list[str]) -> None:
        record = entry.record
        if is_equal := matching.same_output(task, entry):
            task.writes, task.shown = original_writes(record), None
            if task.recalled.reused_all and matching.is_graph(task.node) and all(task.children):
                task.origin = "reused"
        for name in corrections:
            replace(task, name, writes_to(record, name))
        if record.rerouted:
            task.goto, task.rerouted = record.goto, True
        if is_corrected(task):
            task.origin, task.shown = "corrected", None
        elif not (is_equal or is_corrected(record) or record.children or task.repeated or task.kept_calls):
            task.source = None  # So that a later task, whose reads do match, can still use the record.


def _in_task(task: Task, work: Stranded) -> Stranded:
    """Return the work with all that the task would write to its field, were it kept."""
    return work._replace(values=[*writes_to(task, work.field), *work.values]) if work.adds else work


def _write(task: Task, stranded: list[Stranded]) -> None:
    """Make what a person keeps of a subgraph's corrections this task's writes, where it has such fields."""
    fields = task.run.plan.fields
    for work in stranded:
        if work.field != GOTO and work.field in fields.by_name:
            is_plain = work.is_write or work.field in fields.overwritten
            replace(
                task, work.field, _in_task(task, work).values if is_plain else [Overwrite(work.values[0])]
            )
            task.origin, task.shown = "corrected", None
