"""What a correction is likely to run again, worked out without calling any node."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from redraft.engine.effects import Steps
from redraft.engine.plan import Node, Plan
from redraft.review import matching, tool_calls
from redraft.review.branch import Branch, Entry, Path
from redraft.review.correction import Correction, subgraph_of
from redraft.review.fingerprints import same
from redraft.review.reads import analyse
from redraft.review.steps import Step, step_of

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
        names = ", ".join(dict.fromkeys(getattr(target, "node", target) for target in entry.record.goto))
        preview.warnings.append(
            f"{entry.record.name} chose its own route with Command(goto=...): {names}. "
            "That route and its Send payloads stay as they are, unless goto= replaces them."
        )
    yield from _Walk(correction, preview, context_print).graph(
        correction.graphs[0], correction.branch, (), {}
    )
    return preview


class _Walk:
    def __init__(self, correction: Correction, preview: Preview, context_print: bytes | None) -> None:
        self.correction, self.preview, self.context_print = correction, preview, context_print
        self.ids = [entry.id for entry in correction.path]
        self.after_effect = ""
        self.store_changed = False

    def graph(self, graph: Any, branch: Branch, above: Path, dirty: Dirty) -> Steps[Dirty]:
        correction, plan = self.correction, graph._plan
        own = next((e for e in correction.path if e.ns == branch.ns), None)
        start = correction.start if not above else own
        last_run = correction.last_run if not above else None
        entries = [e for e in branch.entries if e.is_finished and (last_run is None or e.run <= last_run)]
        rerouted = ""
        for _, group in groupby(entries, lambda entry: entry.checkpoint.anchor or entry.checkpoint.id):
            step = list(group)
            if start is not None and step[0].run <= start.run and not self._is_from(step, start, branch):
                continue
            after, routes, effect = dict(dirty), "", self.after_effect
            for entry in step:
                verdict = yield from self._task(
                    graph, branch, (*above, entry), dirty, after, rerouted, effect
                )
                routes = routes or _why_sends_may_change(plan, entry, verdict, after)
            dirty, rerouted = after, routes
        return dirty

    def _is_from(self, step: list[Entry], start: Entry, branch: Branch) -> bool:
        return (
            step[-1].checkpoint.id >= start.checkpoint.id
            or start.id in (e.id for e in step)
            or bool(start.ns and branch.mutated)
        )

    def _task(
        self, graph: Any, branch: Branch, path: Path, dirty: Dirty, after: Dirty, rerouted: str, effect: str
    ) -> Steps[Verdict]:
        entry, plan = path[-1], graph._plan
        record, node = entry.record, plan.nodes.get(entry.record.name)
        if entry.id == self.ids[-1]:
            after.update({name: True for name, pair in self.correction.changes.items() if not same(*pair)})
            return "reuse" if self.correction.goto is None else "rerun"
        if node is None:
            self.preview.append(Forecast(step_of(path), "rerun", "its node is no longer in the graph"))
            return "rerun"
        verdict, why = self._judge(plan, node, branch, entry, dirty, rerouted, effect)
        written: Dirty | None = None
        if record.children and any(record.children):
            written = yield from self._inside(graph, node, branch, path, dirty, verdict, rerouted)
            if entry.id in self.ids:
                verdict, why = "rerun", "contains the corrected step"
        if verdict != "reuse" and (ask := _why_ask(node, entry)):
            verdict, why = "ask", f"{why}, and {ask}"
            self.after_effect = self.after_effect or (record.name if not record.asked else "")
        self.store_changed |= verdict != "reuse" and record.wrote_store
        self.preview.append(Forecast(step_of(path), verdict, why))
        reads = matching.reads_of(node)
        for name, _ in record.writes:
            is_forwarded = reads.forwards and reads.assigned is not None and name not in reads.assigned
            if written is not None:
                after.update({name: written[name]} if name in written else {})
            elif verdict != "reuse" and not is_forwarded:
                after[name] = after.get(name, False) and name not in plan.fields.overwritten
            elif name in plan.fields.overwritten and not reads.forwards:
                after.pop(name, None)
        return verdict

    def _inside(
        self,
        graph: Any,
        node: Node,
        branch: Branch,
        path: Path,
        dirty: Dirty,
        verdict: Verdict,
        rerouted: str,
    ) -> Steps[Dirty | None]:
        """Forecast the steps inside a task. For a subgraph that is the node, return what differs after it."""
        entry, result = path[-1], None
        is_shared = node.action is not None and node.action.is_graph and not entry.record.key.startswith(":")
        for inner in (yield from self.correction.archive.inside(entry, branch.gaps)):
            child = subgraph_of(graph, node.name, inner.entries[0].record.name) if inner.entries else None
            if child is None:
                continue
            if is_shared:
                given = {name: sure for name, sure in dirty.items() if name in child._plan.input_keys}
                result = yield from self.graph(child, inner, path, given)
            else:
                is_fresh = verdict != "reuse" and entry.id not in self.ids
                yield from self.graph(
                    child, inner, path, dict.fromkeys(child._plan.input_keys if is_fresh else (), False)
                )
        if result is None and entry.id in self.ids:
            return dict.fromkeys(dict(entry.record.writes), False)
        return result

    def _judge(
        self, plan: Plan, node: Node, branch: Branch, entry: Entry, dirty: Dirty, rerouted: str, effect: str
    ) -> tuple[Verdict, str]:
        record = entry.record
        names = matching.fields_read(plan, node, record)
        mutated = branch.mutated.get(entry.run, ())
        if matching.is_touched(plan, node, record, mutated):
            note = f"A node changed {_listed(mutated)} in place, so every step that reads it runs again."
            if note not in self.preview.warnings:
                self.preview.warnings.append(note)
            return "rerun", f"may read {_listed(mutated)}, which a node changed in place"
        if node.rerun == "always":
            return "rerun", "always runs again"
        code = matching.code_print(node, record)
        if not record.fingerprint.startswith(code):
            return "rerun", "its code or version has changed"
        if self.context_print is not None and record.fingerprint != code + self.context_print:
            return "rerun", "the context has changed"
        if unknowable := matching.why_unknowable(plan, record, names):
            return "rerun", unknowable
        if read := [name for name in dirty if name in names]:
            sure = [name for name in read if dirty[name]]
            reads = matching.reads_of(node)
            how = f" (it {reads.why})" if reads.fields is None and reads.why else ""
            return (
                ("rerun", f"reads {_listed(sure)}{how}") if sure else ("maybe", f"reads {_listed(read)}{how}")
            )
        if record.asked and dirty:
            return "rerun" if any(dirty.values()) else "maybe", f"{_listed(dirty)} may differ"
        if record.key.startswith(":") and rerouted:
            return "maybe", rerouted
        if record.read_store and self.store_changed:
            return "maybe", "reads the store, which an earlier step may write again"
        if effect:
            return "maybe", f"comes after {effect}, and runs again if that does"
        return "reuse", "reads nothing that changes"


def _why_ask(node: Node, entry: Entry) -> str:
    if entry.record.asked:
        return "asks its question again"
    if node.rerun == "always":
        return ""
    if tool_calls.tools_of(node) is not None:
        return "may repeat a tool call"
    return (
        "has side effects"
        if node.rerun == "ask"
        else "wrote to the store"
        if entry.record.wrote_store
        else ""
    )


def _why_sends_may_change(plan: Plan, entry: Entry, verdict: Verdict, dirty: Dirty) -> str:
    record, node = entry.record, plan.nodes.get(entry.record.name)
    if record.goto and verdict != "reuse":
        return f"its input comes from {record.name}"
    for router in (
        node.routers
        if node is not None and dirty and not all(isinstance(r, str) for r in record.routes)
        else ()
    ):
        reads = analyse(router.action.source, router.view.schema)
        if read := [name for name in dirty if reads.fields is None or reads.forwards or name in reads.fields]:
            return f"its input comes from a router that reads {_listed(read)}"
    return ""


def _listed(names: Iterable[str] | Sequence[str]) -> str:
    return ", ".join(sorted(names))
