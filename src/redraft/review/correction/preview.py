"""What a correction is likely to run again, worked out without calling any node."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from redraft.engine.effects import Steps
from redraft.engine.model.plan import Node, Plan
from redraft.engine.model.records import Record
from redraft.review.branch import Branch, Entry, Path
from redraft.review.calls import Call
from redraft.review.correction import matching, rules, tool_calls
from redraft.review.correction.checking import Correction
from redraft.review.correction.layers import Layer
from redraft.review.correction.rules import listed
from redraft.review.correction.whole_calls import is_reusable_whole
from redraft.review.fingerprints import same
from redraft.review.graphs import subgraph_of
from redraft.review.steps import Step, step_of

Verdict = Literal["rerun", "maybe", "reuse", "ask"]
Dirty = dict[str, bool]
"""The fields that differ from the old branch: surely (True) or perhaps (False)."""


@dataclass(frozen=True)
class Forecast:
    step: Step
    verdict: Verdict
    why: str
    detail: str = ""
    """Where its code does what `why` says, if the analysis had to assume that it reads everything."""


class Preview(list[Forecast]):
    """A forecast for each later step, and for those that ran beside the corrected one."""

    def __init__(self, step: Step, changes: dict[str, tuple[Any, Any]]) -> None:
        self.step = step
        self.changes = changes
        """Each field as the step leaves it, or a call's "result", before and after the correction."""
        self.call: Call | None = None
        """The corrected call, if it is not the step itself that is corrected."""
        self.tools: list[str] = []
        """The tools that may write and that may be called again."""
        self.nodes: list[str] = []
        """The nodes that may run again and called no model, tool or graph. Their own I/O is invisible."""
        self.warnings: list[str] = []

    def __repr__(self) -> str:
        return f"Preview({list(self)!r}, warnings={self.warnings!r})"


def forecast(correction: Correction, context_print: bytes | None) -> Steps[Preview]:
    entry = correction.path[-1]
    preview = Preview(step_of(correction.path), correction.changes)
    preview.call = correction.call
    if entry.record.goto and correction.goto is None and correction.call is None:
        names = ", ".join(dict.fromkeys(t if isinstance(t, str) else t.node for t in entry.record.goto))
        preview.warnings.append(
            f"{entry.name} chose its own route with Command(goto=...): {names}. "
            "That route and its Send payloads stay as they are, unless goto= replaces them."
        )
    if (outer := _acting_around(correction)) is not None:
        preview.warnings.append(
            f"This call was made inside {outer.name}, which may write and has to run again to reach it. "
            f"To avoid that, correct the result of {outer.name} itself, the call {outer.id[:8]}."
        )
    later = Layer(correction.branch, correction.start.checkpoint.id, correction.last_run).events()
    if edited := {name for event in later if event.act for name in event.act.changes}:
        preview.warnings.append(
            f"Later edits of {listed(edited)} are applied again. "
            "If the correction changes a value that an edit replaced, the thread asks which to keep."
        )
    walk = _Walk(correction, preview, context_print)
    yield from walk.through(correction.graphs[0], correction.branch, (), {})
    if correction.call is None:
        preview.warnings += _overwritten_later(preview, correction.graphs[-1].plan.fields.overwritten)
    return preview


def _acting_around(correction: Correction) -> Call | None:
    """Return the tool that may write and that the corrected call was made in, if there is one."""
    calls = {call.id: call for call, _ in correction.calls}
    outer = calls.get(correction.call.parent or "") if correction.call else None
    while outer is not None and not outer.may_write:
        outer = calls.get(outer.parent or "")
    return outer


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
        self.calls: dict[str, list[Call]] = {}
        for call, _ in correction.calls:
            if not call.superseded:
                self.calls.setdefault(call.step, []).append(call)
        self.read_only = {name for graph in correction.graphs for name in getattr(graph, "read_only", ())}
        self.latest = correction.branch.run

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
        return [entry for entry in layer.entries() if entry.is_finished or entry.id in self.ids]

    def _task(self, point: _Point, path: Path, after: Dirty) -> Steps[Verdict]:
        entry, plan = path[-1], point.graph.plan
        record, node = entry.record, plan.nodes.get(entry.name)
        if entry.id == self.ids[-1] and self.correction.call is None:
            after.update({name: True for name, pair in self.correction.changes.items() if not same(*pair)})
            return "reuse" if self.correction.goto is None else "rerun"
        if node is None:
            self.preview.append(Forecast(step_of(path), "rerun", "its node is no longer in the graph"))
            return "rerun"
        verdict, why = self._by_reads(point, node, entry)
        if (forced := self._by_circumstance(point, node, entry, path[0].run)) is not None:
            # That it reads a managed field too is true, but not what a person wants to know.
            is_plainer = why.startswith("reads") and verdict != "reuse" and forced.startswith("reads")
            verdict, why = "rerun", why if is_plainer else forced
        inner = (yield from self._inside(point, node, path, verdict)) if any(record.children) else None
        if entry.id in self.ids:
            verdict, why = (
                "rerun",
                f"contains the corrected {'step' if self.correction.call is None else 'call'}",
            )
        tools = self._note_run(node, entry) if verdict != "reuse" else []
        asking = [name for name in tools if name not in self.correction.allow and node.rerun != "always"]
        if verdict != "reuse" and (
            ask := _why_ask(node, entry, verdict, asking, self.calls.get(entry.id, ()))
        ):
            verdict, why = "ask", f"{why}, and {ask}"
            if not (self.effect or record.asked or record.is_corrected):
                self.effect = entry.name
        elif tools:
            why = f"{why}, and may call {listed(tools)} again without asking"
            self.effect = self.effect or entry.name
        self.store_changed |= verdict != "reuse" and record.wrote_store
        reads = matching.reads_of(node)
        detail = reads.why if reads.fields is None and why.startswith("reads") and verdict != "reuse" else ""
        self.preview.append(Forecast(step_of(path), verdict, why, detail and f"it {detail}"))
        if inner is None:
            _spread(plan, node, record, verdict, after)
        else:
            after.update({name: inner[name] for name, _ in record.writes if name in inner})
        return verdict

    def _note_run(self, node: Node | None, entry: Entry) -> list[str]:
        """Note that a step may run again. Return its tools that may write."""
        calls, preview = self.calls.get(entry.id, []), self.preview
        rows = [call.stored.row for call in calls if call != self.correction.call]
        if node is not None and not calls:
            rows = [old.row for old in tool_calls.unrecorded_calls(node, entry)]
        tools = {
            row.name: None
            for row in rows
            if row.kind == "tool" and row.acts and row.name not in self.read_only
        }
        preview.tools += [name for name in tools if name not in preview.tools]
        is_plain = not (
            entry.record.children or tools or any(call.kind in ("model", "tool") for call in calls)
        )
        if is_plain and entry.name not in preview.nodes:
            preview.nodes.append(entry.name)
        return list(tools)

    def _inside(self, point: _Point, node: Node, path: Path, verdict: Verdict) -> Steps[Dirty | None]:
        """Forecast the steps inside a task. Return what differs after it, if they tell."""
        entry = path[-1]
        result: Dirty | None = None
        archive = self.correction.archive
        is_entered = rules.must_enter(node, entry.record) or entry.id in self.ids
        for inner in (yield from archive.inside(entry, point.branch.gaps)):
            if verdict == "reuse" and not is_entered:
                paths = yield from archive.walk(inner, path)
                self.preview += [Forecast(step_of(p), "reuse", f"is part of {node.name}") for p in paths]
                continue
            child = subgraph_of(point.graph, node.name, inner.entries[0].name) if inner.entries else None
            if child is None:
                yield from self._unknown(inner, path)
                continue
            inputs = child.plan.input_keys
            is_same = entry.id in self.ids or verdict == "reuse"
            is_same |= node.is_graph and not entry.is_sent and point.dirty.keys().isdisjoint(inputs)
            if is_same and not point.effect and (yield from self._whole(child.plan, inner, path)):
                result = {} if node.is_graph else None
                continue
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

    def _whole(self, plan: Plan, branch: Branch, above: Path) -> Steps[bool]:
        """Forecast a call of a graph with an unchanged input, if that is reused whole."""
        paths = (yield from self.correction.archive.walk(branch)) if branch.mutated else []
        context_print = self.context_print if above[0].run == self.latest else None
        if not is_reusable_whole(plan, branch, paths, self.ids, context_print):
            return False
        why = "is part of a call whose input does not change"
        self.preview += [Forecast(step_of((*above, *path)), "reuse", why) for path in paths]
        return True

    def _unknown(self, branch: Branch, above: Path) -> Steps[None]:
        """Forecast the steps of a graph that the code does not show. Only their order is known."""
        paths = yield from self.correction.archive.walk(branch, above)
        own = next((at for at, path in enumerate(paths) if path[-1].id == self.ids[-1]), None)
        if own is None and above[-1].id in self.ids:
            self.preview += [Forecast(step_of(p), "reuse", "runs beside the correction") for p in paths]
            return
        for path in paths[0 if own is None else own + (self.correction.call is None) :]:
            verdict: Verdict = "maybe"
            why = "may be given something else" if own is None else "comes after the correction"
            if path[-1].id in self.ids:
                verdict, why = "rerun", "contains the correction"
            if asking := [
                name for name in self._note_run(None, path[-1]) if name not in self.correction.allow
            ]:
                verdict, why = "ask", f"{why}, and {_asks_before(asking)}"
            self.preview.append(Forecast(step_of(path), verdict, why))

    def _by_circumstance(self, point: _Point, node: Node, entry: Entry, run: int) -> str | None:
        """Return why a task runs again whatever the state, if it does."""
        plan, record = point.graph.plan, entry.record
        mutated = point.branch.mutated_at(entry, plan)
        if rules.is_touched(plan, node, record, mutated):
            note = f"A node changed {listed(mutated)} in place, so every step that reads it runs again."
            if note not in self.preview.warnings:
                self.preview.warnings.append(note)
        why = rules.why_incomplete(plan, node, record, mutated) or rules.why_outdated(
            plan, node, record, self.context_print if run == self.latest else None
        )
        return why or None

    def _by_reads(self, point: _Point, node: Node, entry: Entry) -> tuple[Verdict, str]:
        record, dirty = entry.record, point.dirty
        names = matching.fields_read(point.graph.plan, node, record)
        if read := [name for name in dirty if name in names]:
            sure, fields = [name for name in read if dirty[name]], point.graph.plan.fields.by_name
            words = {
                "the conversation" if _is_conversation(fields.get(name)) else name for name in sure or read
            }
            return "rerun" if sure else "maybe", f"reads {listed(words)}"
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


def _is_conversation(field: Any) -> bool:
    return field is not None and field.name == "messages"


def _asks_before(tools: Iterable[str]) -> str:
    return f"asks before it calls {listed(tools)} again, unless the recorded call still holds"


def _why_ask(node: Node, entry: Entry, verdict: Verdict, tools: list[str], calls: Sequence[Call]) -> str:
    """Say why a person may be asked, with any condition on which that depends."""
    record = entry.record
    if tools and node.rerun != "ask":
        return _asks_before(tools)
    if record.asked:
        return "asks again only if the state or its question differs"
    if node.rerun != "always":
        in_tools = any(call.kind == "store" and call.may_write and call.parent for call in calls)
        if node.rerun == "ask" or (record.wrote_store and not in_tools):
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
