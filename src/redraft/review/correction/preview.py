"""What a correction is likely to run again, worked out without calling any node."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from redraft.engine.effects import Steps
from redraft.engine.model.plan import Node, Plan
from redraft.engine.model.records import Record
from redraft.review.branch import Branch, Entry, Path
from redraft.review.correction import matching, rules, tool_calls
from redraft.review.correction.fork import Correction
from redraft.review.correction.layers import Layer
from redraft.review.correction.rules import listed
from redraft.review.fingerprints import same
from redraft.review.steps import Step, step_of, subgraph_of

Verdict = Literal["rerun", "maybe", "reuse", "ask"]
Dirty = dict[str, bool]
"""The fields that differ from the old branch: surely (True) or perhaps (False)."""


@dataclass(frozen=True)
class Forecast:
    step: Step
    verdict: Verdict
    why: str


class Preview(list[Forecast]):
    """A forecast for each later step, and for those that ran beside the corrected one."""

    def __init__(self, step: Step, changes: dict[str, tuple[Any, Any]]) -> None:
        self.step = step
        self.changes = changes
        """Each field as the step leaves it, before and after the correction."""
        self.warnings: list[str] = []

    def __repr__(self) -> str:
        return f"Preview({list(self)!r}, warnings={self.warnings!r})"


def forecast(correction: Correction, context_print: bytes | None) -> Steps[Preview]:
    entry = correction.path[-1]
    preview = Preview(step_of(correction.path), correction.changes)
    if entry.record.goto and correction.goto is None:
        names = ", ".join(dict.fromkeys(t if isinstance(t, str) else t.node for t in entry.record.goto))
        preview.warnings.append(
            f"{entry.name} chose its own route with Command(goto=...): {names}. "
            "That route and its Send payloads stay as they are, unless goto= replaces them."
        )
    later = Layer(correction.branch, correction.start.checkpoint.id, correction.last_run).events()
    if edited := {name for event in later if event.act for name in event.act.changes}:
        preview.warnings.append(
            f"Later edits of {listed(edited)} are applied again. "
            "The thread pauses to ask where the value that one replaced has changed."
        )
    walk = _Walk(correction, preview, context_print)
    yield from walk.through(correction.graphs[0], correction.branch, (), {})
    preview.warnings += _overwritten_later(preview, correction.graphs[-1].plan.fields.overwritten)
    return preview


def _overwritten_later(preview: Preview, overwritten: Container[str]) -> Iterator[str]:
    """Warn where the corrected step may not be the one that the person meant."""
    own = preview.step
    later = [f for f in preview if f.step.path == own.path and f.step.checkpoint_id > own.checkpoint_id]
    for name in preview.changes:
        last = next((f for f in reversed(later) if name in f.step.writes), None)
        if name in overwritten and last is not None and (last.verdict == "reuse" or name not in own.writes):
            yield (
                f"{last.step.node} writes {name} later, and its value replaces this one. "
                f"To change the final {name}, correct {last.step.node}."
            )


@dataclass
class _Point:
    """One step of one graph, and what has changed on the way to it."""

    graph: Any
    branch: Branch
    dirty: Dirty
    rerouted: str
    """Why the Sends of this step may differ."""
    effect: str
    """The first node before it that asks about a side effect."""


class _Walk:
    """Follows the old branch, and the fields that the correction makes differ from it."""

    def __init__(self, correction: Correction, preview: Preview, context_print: bytes | None) -> None:
        self.correction, self.preview, self.context_print = correction, preview, context_print
        self.ids = [entry.id for entry in correction.path]
        self.effect = ""
        self.store_changed = False

    def through(self, graph: Any, branch: Branch, above: Path, dirty: Dirty) -> Steps[Dirty]:
        """Forecast a graph's steps, and return what differs after them."""
        rerouted = ""
        for _, step in groupby(self._later(branch, above), lambda entry: entry.step_id):
            point = _Point(graph, branch, dirty, rerouted, self.effect)
            dirty, rerouted = dict(dirty), ""
            for entry in step:
                verdict = yield from self._task(point, (*above, entry), dirty)
                rerouted = rerouted or _why_sends_may_change(graph.plan, entry, verdict, dirty)
        return dirty

    def _later(self, branch: Branch, above: Path) -> list[Entry]:
        correction = self.correction
        if not above:
            layer = Layer(branch, correction.start.step_id, correction.last_run)
        else:
            own = (entry.step_id for entry in correction.path if entry.ns == branch.ns and not branch.mutated)
            layer = Layer(branch, next(own, ""))
        return [entry for entry in layer.entries() if entry.is_finished]

    def _task(self, point: _Point, path: Path, after: Dirty) -> Steps[Verdict]:
        entry, plan = path[-1], point.graph.plan
        record, node = entry.record, plan.nodes.get(entry.name)
        if entry.id == self.ids[-1]:
            after.update({name: True for name, pair in self.correction.changes.items() if not same(*pair)})
            return "reuse" if self.correction.goto is None else "rerun"
        if node is None:
            self.preview.append(Forecast(step_of(path), "rerun", "its node is no longer in the graph"))
            return "rerun"
        verdict, why = self._by_circumstance(point, node, entry) or self._by_reads(point, node, entry)
        inner = (yield from self._inside(point, node, path, verdict)) if any(record.children) else None
        if entry.id in self.ids:
            verdict, why = "rerun", "contains the corrected step"
        if verdict != "reuse" and (calls := self._new_calls(point, node, entry)):
            verdict, why = "rerun", calls
        elif verdict != "reuse" and (ask := _why_ask(node, record, verdict)):
            verdict, why = "ask", f"{why}, and {ask}"
            if not (self.effect or record.asked or record.is_corrected):
                self.effect = entry.name
        self.store_changed |= verdict != "reuse" and record.wrote_store
        self.preview.append(Forecast(step_of(path), verdict, why))
        if inner is None:
            _spread(plan, node, record, verdict, after)
        else:
            after.update({name: inner[name] for name, _ in record.writes if name in inner})
        return verdict

    def _new_calls(self, point: _Point, node: Node, entry: Entry) -> str:
        """Describe a `ToolNode`'s calls, where the corrected value shows that it will repeat none."""
        record, changes = entry.record, self.correction.changes
        if tool_calls.tools_of(node) is None or node.rerun == "ask" or record.asked or record.replaced:
            return ""
        if entry.ns != self.correction.path[-1].ns or not any(map(point.dirty.get, changes)):
            return ""
        # A field that was written again on the way here may hold any calls.
        old = entry.values
        state = old | {
            name: after for name, (before, after) in changes.items() if same(old.get(name), before)
        }
        earlier = (e for e in point.branch.entries if (e.name, e.run) == (entry.name, entry.run))
        return tool_calls.why_new(node, entry, state, (e for e in earlier if e.is_finished))

    def _inside(self, point: _Point, node: Node, path: Path, verdict: Verdict) -> Steps[Dirty | None]:
        """Forecast the steps inside a task. Return what differs after it, if they tell."""
        entry, result = path[-1], None
        archive = self.correction.archive
        is_entered = rules.must_enter(node, entry.record) or entry.id in self.ids
        for inner in (yield from archive.inside(entry, point.branch.gaps)):
            if verdict == "reuse" and not is_entered:
                paths = yield from archive.walk(inner, path)
                self.preview += [Forecast(step_of(p), "reuse", f"is part of {node.name}") for p in paths]
                continue
            child = subgraph_of(point.graph, node.name, inner.entries[0].name) if inner.entries else None
            if child is None:
                continue
            inputs = child.plan.input_keys
            if node.is_graph and not entry.is_sent:
                given = {name: sure for name, sure in point.dirty.items() if name in inputs}
                result = yield from self.through(child, inner, path, given)
            else:
                may_differ = verdict != "reuse" and entry.id not in self.ids
                yield from self.through(
                    child, inner, path, dict.fromkeys(inputs if may_differ else (), False)
                )
        if result is None and entry.id in self.ids:
            return dict.fromkeys(dict(entry.record.writes), False)
        return result

    def _by_circumstance(self, point: _Point, node: Node, entry: Entry) -> tuple[Verdict, str] | None:
        """Return why a task runs again whatever the state, if it does."""
        plan, record, mutated = point.graph.plan, entry.record, point.branch.mutated.get(entry.run, ())
        if rules.is_touched(plan, node, record, mutated):
            note = f"A node changed {listed(mutated)} in place, so every step that reads it runs again."
            if note not in self.preview.warnings:
                self.preview.warnings.append(note)
        why = rules.why_incomplete(plan, node, record, mutated) or rules.why_outdated(
            plan, node, record, self.context_print
        )
        return ("rerun", why) if why else None

    def _by_reads(self, point: _Point, node: Node, entry: Entry) -> tuple[Verdict, str]:
        record, dirty = entry.record, point.dirty
        names = matching.fields_read(point.graph.plan, node, record)
        if read := [name for name in dirty if name in names]:
            reads, sure = matching.reads_of(node), [name for name in read if dirty[name]]
            how = f" (it {reads.why})" if reads.fields is None and reads.why else ""
            return "rerun" if sure else "maybe", f"reads {listed(sure or read)}{how}"
        if record.asked and dirty:
            return "maybe", f"{listed(dirty)} may differ"
        if names and node.view is not None and dirty.keys() & node.view.names and _validates(node.view.build):
            return "maybe", f"the state's validators may read {listed(dirty)}"
        if entry.is_sent and point.rerouted:
            return "maybe", point.rerouted
        if record.read_store and self.store_changed:
            return "maybe", "reads the store, which an earlier step may write again"
        if point.effect:
            return "maybe", f"comes after {point.effect}, and runs again if that does"
        if rules.must_enter(node, record) and not node.is_graph:
            return "rerun", "calls a graph that must be gone through step by step"
        return "reuse", "reads nothing that changes"


def _spread(plan: Plan, node: Node, record: Record, verdict: Verdict, dirty: Dirty) -> None:
    """Note what a task's writes do to the fields that differ."""
    reads = matching.reads_of(node)
    for name, _ in record.writes:
        is_forwarded = reads.forwards and reads.assigned is not None and name not in reads.assigned
        if verdict != "reuse" and not is_forwarded:
            dirty[name] = dirty.get(name, False) and name not in plan.fields.overwritten
        elif name in plan.fields.overwritten and not reads.forwards:
            dirty.pop(name, None)


def _validates(schema: Any) -> bool:
    """Say whether building the state runs code, which may set one field from another."""
    if hasattr(schema, "__post_init__") or getattr(schema, "__pydantic_post_init__", None):
        return True
    decorators = getattr(schema, "__pydantic_decorators__", None)
    extras = (
        extra for field in getattr(schema, "__pydantic_fields__", {}).values() for extra in field.metadata
    )
    has_own = decorators is not None and (decorators.model_validators or decorators.field_validators)
    return bool(has_own) or any(hasattr(extra, "func") for extra in extras)


def _why_ask(node: Node, record: Record, verdict: Verdict) -> str:
    """Say why a person may be asked, with any condition on which that depends."""
    if record.asked:
        return "asks again only if the state or its question differs"
    if node.rerun != "always":
        if tool_calls.tools_of(node) is not None and node.rerun != "ask":
            return "asks only if it repeats a call unchanged"
        if node.rerun == "ask" or record.wrote_store:
            effect = "has side effects" if node.rerun == "ask" else "wrote to the store"
            return effect if verdict == "rerun" else f"{effect}, so it asks only if it has to run again"
    return "may conflict with its own correction" if record.replaced else ""


def _why_sends_may_change(plan: Plan, entry: Entry, verdict: Verdict, dirty: Dirty) -> str:
    record, node = entry.record, plan.nodes.get(entry.name)
    if record.goto and verdict != "reuse":
        return f"its input comes from {entry.name}"
    if node is None or not dirty or all(isinstance(route, str) for route in record.routes):
        return ""
    for router in node.routers:
        names = matching.fields_read_by(router)
        if read := [name for name in dirty if names is None or name in names]:
            return f"its input comes from a router that reads {listed(read)}"
    return ""
