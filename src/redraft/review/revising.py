"""What happens around a node during a correction: reuse, side effects, and corrections made earlier."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from redraft._context import scope
from redraft.engine.effects import Steps
from redraft.engine.fields import Writes
from redraft.engine.records import WROTE, Record
from redraft.engine.task import Task
from redraft.review.branch import Entry, shown, writes_to
from redraft.review.fingerprints import form, same
from redraft.review.matching import original_writes, same_output

_REUSED = (
    *("goto", "asked", "answers", "handled", "fingerprint", "read_all", "read_store", "wrote_store"),
    *("seconds", "tokens", "children", "must_enter", "replaced", "rerouted"),
)


def reuse(task: Task, entry: Entry, writes: Writes) -> None:
    """Let a recorded task stand for this one. Its routers still run."""
    record = entry.record
    own = vars(record)
    vars(task).update({name: own[name] for name in _REUSED if name in own})
    task.writes, task.source, task.status = writes, entry.id, WROTE
    task.origin = "corrected" if record.replaced or record.rerouted else "reused"


def corrected(record: Record, fix: Mapping[str, Any]) -> Record:
    """Return a record with some of its writes, and perhaps its `goto`, replaced."""
    result = record.copy(origin="corrected")
    for name, value in fix["values"].items():
        replace(result, name, [value])
    if fix["goto"] is not None:
        result.goto, result.rerouted = fix["goto"], True
    return result


def replace(record: Record, name: str, values: list[Any]) -> None:
    record.replaced = {name: writes_to(record, name), **record.replaced}
    at = next((i for i, write in enumerate(record.writes) if write[0] == name), len(record.writes))
    others = [write for write in record.writes if write[0] != name]
    record.writes = [*others[:at], *((name, value) for value in values), *others[at:]]


def conflict(name: str, base: Any, edited: Any, current: Any) -> dict[str, Any]:
    return {"kind": "conflict", "field": name, "base": base, "edited": edited, "current": current}


def _choose(task: Task, topic: str, question: dict[str, Any], choices: Any) -> Any:
    """Ask apart from the node's own questions, which keep their positions."""
    asked = task.asked
    with scope(f"review {topic}"):
        answer = task.ask(question, choices)
    task.asked = asked
    return answer


def repeated_calls(task: Task, argument: Any, earlier: list[Entry]) -> dict[str, Any]:
    """Return, by call id, the recorded result of each tool call that a `ToolNode` is about to repeat."""
    tools = task.node.action.source if task.node.action else None
    if not hasattr(type(tools), "planned_calls"):
        return {}
    results = {}
    for entry in reversed(earlier):
        given = entry.arg if entry.record.key.startswith(":") else entry.values
        for call in tools.planned_calls(given):  # type: ignore[union-attr]
            results[call["name"], form(_sorted(call["args"]))] = tools.result_of(call, entry.record.writes)  # type: ignore[union-attr]
    planned = {
        call["id"]: (call["name"], form(_sorted(call["args"]))) for call in tools.planned_calls(argument)
    }  # type: ignore[union-attr]
    return {id: results[key] for id, key in planned.items() if key in results}


def _sorted(arguments: Any) -> Any:
    return (
        {key: _sorted(arguments[key]) for key in sorted(arguments)} if type(arguments) is dict else arguments
    )


class Revision:
    """Wraps the call of a node that is not reused."""

    def __init__(self, recall: Any, entry: Entry | None, *, is_forced: bool, enters: bool) -> None:
        self.recall, self.entry, self.is_forced, self.enters = recall, entry, is_forced, enters

    def __call__(self, task: Task, call: Steps[Any]) -> Steps[Any]:
        entry, result = self.entry, None
        if not task.held:
            if self._is_kept(task):
                assert entry is not None
                reuse(task, entry, entry.record.writes)
                return None
            try:
                result = yield from call
            finally:
                self.recall.note_effects(task)
        if entry is not None:
            self._compare(task, entry)
        return result

    def _is_kept(self, task: Task) -> bool:
        """Ask before a side effect is repeated."""
        entry, node = self.entry, task.node
        is_tools = hasattr(type(node.action and node.action.source), "planned_calls")
        calls = repeated_calls(task, task.input(), self.recall.earlier(task)) if is_tools else {}
        has_effects = entry is not None and (
            node.rerun == "ask" or (entry.record.wrote_store and not is_tools)
        )
        if node.rerun == "always" or not (calls or has_effects) or self.enters:
            return False
        if (
            _choose(task, "effect", {"kind": "effect", "node": task.name}, Literal["rerun", "keep"])
            == "rerun"
        ):
            for outer in task.lineage():
                outer.repeated = True
            return False
        task.kept_calls = calls
        return not calls

    def _compare(self, task: Task, entry: Entry) -> None:
        record = entry.record
        is_equal = same_output(task, entry)
        if is_equal:
            task.writes, task.shown = original_writes(record), None
            if (
                task.recalled is not None
                and task.recalled.reused_all
                and task.node.action
                and task.node.action.is_graph
            ):
                task.origin = "reused"
        if record.replaced or record.rerouted:
            self._correct_again(task, record)
        elif not (is_equal or record.children or task.repeated):
            task.source = None  # So that a later task, whose reads do match, can still use the record.

    def _correct_again(self, task: Task, record: Record) -> None:
        task.held, keep = True, []
        for name, base in record.replaced.items():
            current, edited = writes_to(task, name), writes_to(record, name)
            if not (self.is_forced or same(current, base) or same(current, edited)):
                question = conflict(name, shown(base), shown(edited), shown(current))
                if _choose(task, f"conflict {name}", question, Literal["keep", "discard"]) == "discard":
                    continue
            keep.append((name, edited))
        task.held, task.shown = False, None
        for name, edited in keep:
            replace(task, name, edited)
        if record.rerouted:
            task.goto, task.rerouted = record.goto, True
        if keep or record.rerouted:
            task.origin = "corrected"
