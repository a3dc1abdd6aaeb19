"""Correcting what a past step wrote: checking the correction, and forking the thread at that step."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from redraft._hints import nearest
from redraft.checkpoint.log.opened import values_of
from redraft.constants import END
from redraft.engine import branches
from redraft.engine.clock import clock
from redraft.engine.effects import Steps
from redraft.engine.model.fields import Values
from redraft.engine.model.notes import CorrectionNote, Fix
from redraft.engine.model.plan import Graph, Plan
from redraft.engine.model.records import DONE, WROTE, AuditRecord, Checkpoint, Record
from redraft.engine.writer import Writer
from redraft.engine.writes import targets_of
from redraft.errors import InvalidEditError
from redraft.review.audit import require_log, require_values
from redraft.review.branch import Archive, Branch, Entry, Path
from redraft.review.correction import rules
from redraft.review.editing import prepared
from redraft.review.fixes import corrected
from redraft.review.policy import Policy, refusing
from redraft.review.steps import Step, find, subgraph_of
from redraft.review.validation import typed
from redraft.types import Command, Send

LaterRuns = Literal["replay", "drop"] | None


@dataclass
class Correction:
    """A correction that has passed every check."""

    archive: Archive
    branch: Branch
    path: Path
    graphs: list[Any]
    """The graph that each task of the path is in."""
    values: Values
    goto: list[Any] | None
    changes: dict[str, tuple[Any, Any]]
    """Each field as the step left it, before and after."""
    last_run: int | None
    start: Entry
    """The task of the outermost graph at which to fork."""


def check(
    graph: Graph,
    writer: Writer,
    step: str | Step,
    values: Mapping[str, Any],
    goto: Any,
    later_runs: LaterRuns,
) -> Steps[Correction]:
    """Return a correction of the writer's branch, or raise why it cannot be made. Nothing is stored."""
    assert writer.journal is not None
    require_log(writer.journal, "Correction")
    require_values(values)
    if later_runs not in (None, "replay", "drop"):
        raise InvalidEditError(f"later_runs must be 'replay' or 'drop', not {later_runs!r}")
    if not values and goto is None:
        raise InvalidEditError("A correction must name at least one field, or a goto")
    archive = yield from Archive.open(writer.journal)
    branch = yield from archive.branch("", writer.head.id)
    if branch is None:
        raise InvalidEditError(f"Thread {writer.thread_id!r} has no steps to correct")
    paths = yield from archive.walk(branch)
    path = find(paths, branch, step, writer.thread_id)
    graphs = _graphs_along(graph, path)
    entry, top = path[-1], path[0]
    _check_later_runs(writer, branch, top, later_runs)
    plan, policy = graphs[-1].plan, Policy(graphs, writer.thread_id, writer.actor.roles)
    policy.permit(values)
    given = {name: _typed_write(plan, name, prepared(plan, name, value)) for name, value in values.items()}
    targets = None if goto is None else _targets(plan, goto)
    beside = [p[-1] for p in paths if p[-1].step_id == entry.step_id and p[-1].is_finished]
    before = _result(plan, beside, entry, {})
    after = _result(plan, beside, entry, given)
    policy.validate(before, {name: after.get(name) for name in given})
    changes = {name: (before.get(name), after.get(name)) for name in given}
    last_run = top.run if later_runs == "drop" else None
    return Correction(
        archive, branch, path, graphs, given, targets, changes, last_run, _start(writer.plan, branch, top)
    )


def _graphs_along(outermost: Graph, path: Path) -> list[Any]:
    graphs = [outermost]
    for entry in path:
        name, graph = entry.record.name, graphs[-1]
        if name not in graph.plan.nodes:
            raise InvalidEditError(f"The step's node {name!r} is no longer in the graph")
        if entry is not path[-1]:
            graphs.append(subgraph_of(graph, name, path[len(graphs)].record.name))
            if graphs[-1] is None:
                raise InvalidEditError(
                    f"The graph that node {name!r} calls cannot be found from its code, so its steps cannot "
                    f"be checked. Correct {name!r} itself, or let it refer to a compiled graph by name."
                )
            graphs[-1].register_types()
    return graphs


def _check_later_runs(writer: Writer, branch: Branch, top: Entry, later_runs: LaterRuns) -> None:
    later = [event for event in branch.events if event.act is None and event.run >= top.run]
    if later and later_runs is None:
        raise InvalidEditError(
            f"Thread {writer.thread_id!r} has had {len(later)} more run(s) since that step. Pass "
            "later_runs='replay' to give it their inputs again, or later_runs='drop' to leave them behind."
        )
    if later_runs == "replay" and any(event.input is None for event in later):
        raise InvalidEditError("A later run used durability='exit', so its input was not stored to replay")


def _typed_write(plan: Plan, name: str, value: Any) -> Any:
    """A write need not have its field's type. If it is JSON for that type, it is converted."""
    with suppress(InvalidEditError):
        return typed(plan, name, value)
    return value


def _targets(plan: Plan, goto: Any) -> list[Any]:
    try:
        targets = targets_of(Command(goto=goto))
    except TypeError as error:
        raise InvalidEditError(str(error)) from None
    for target in targets:
        name = target.node if isinstance(target, Send) else target
        if name not in plan.nodes and target != END:
            raise InvalidEditError(f"goto names {name!r}, which is not a node. {nearest(name, plan.nodes)}")
    return targets


def _result(plan: Plan, beside: list[Entry], entry: Entry, values: Values) -> Values:
    """Return the state after the entry's step, had it written these values."""
    fields = plan.fields
    state = fields.adopt(entry.values)
    writes = [w for e in beside for w in (corrected(e.record, values) if e is entry else e.record).writes]
    for name in dict(writes).keys() & fields.by_name.keys():
        # The writes to another field may be the very ones that failed the run.
        with refusing(name) if name in values else suppress(Exception):
            own = [write for write in writes if write[0] == name]
            state = fields.merge(state, fields.try_fold(state, own))
    return state


def _start(plan: Plan, branch: Branch, top: Entry) -> Entry:
    """Where a field was changed in place, no checkpoint after its first reader can be trusted."""
    mutated = branch.mutated.get(top.run, ())
    for entry in branch.entries if mutated else ():
        node = plan.nodes.get(entry.name)
        is_earlier = entry.run == top.run and entry.checkpoint.id < top.checkpoint.id
        if is_earlier and node is not None and rules.is_touched(plan, node, entry.record, mutated):
            return entry
    return top


def apply(writer: Writer, correction: Correction) -> None:
    """Make the fork the thread's head."""
    start, entry, base = correction.start, correction.path[-1], correction.start.checkpoint
    included = [
        act
        for act in correction.archive.acts_on(base)
        if start.key not in act.details.get("finished", [start.key])
    ]
    note = _note(writer.head, correction, included)
    base.stored = base.stored.as_given(start.key, {name for act in included for name in act.changes})
    base.values = values_of(base.stored.fields)
    writer.go_back_to(base)
    branches.leave_branch(writer, base)
    writer.note(recall=note)
    fork = Checkpoint(base.step + 1, "fork", base.values, base.frontier, base.ran)
    fork.input, fork.tasks = base.input, _finished_before(correction, included)
    mutated = correction.branch.mutated.get(start.run, ())
    if start is entry and not rules.must_run(
        writer.plan, writer.plan.nodes[entry.name], entry.record, mutated
    ):
        record = corrected(entry.record, correction.values, correction.goto)
        fork.tasks[record.key] = record.copy(
            status=WROTE,
            routes=(),
            source=entry.id,
            calls_at=entry.calls_at,
            error=None,
            spent=(),
            repeated=False,
        )
    writer.move_to(fork, ())
    writer.audit("correction", correction.changes, {"step": entry.id, "goto": correction.goto}, ns=entry.ns)


def _note(old_head: Checkpoint, correction: Correction, included: list[AuditRecord]) -> CorrectionNote:
    *around, entry = correction.path
    pending = old_head.correction if old_head.is_correcting else None
    fixes = dict(pending["fixes"]) if pending else {}
    values, goto = correction.values, correction.goto
    if (earlier := fixes.get(entry.id)) is not None:
        values, goto = earlier["values"] | values, earlier["goto"] if goto is None else goto
    fixes[entry.id] = Fix(
        values=values, goto=goto, checkpoint=entry.checkpoint.id, around=[e.id for e in around]
    )
    layer = [old_head.id, correction.start.checkpoint.id, correction.last_run, [act.id for act in included]]
    return CorrectionNote(
        layers=[layer, *(_older_layers(pending, correction) if pending else ())],
        fixes=fixes,
        step=entry.id,
        before={task.ns: task.checkpoint.id for task in correction.path},
        since=clock.next()[0],
    )


def _older_layers(pending: CorrectionNote, correction: Correction) -> list[list[Any]]:
    """Return the branches that an unfinished correction was still drawing on."""
    since = [e.record for e in correction.branch.entries if e.checkpoint.id >= pending["since"]]
    is_stale = any(record.repeated or (record.wrote_store and record.origin == "ran") for record in since)
    layers = []
    for head, start, last_run, acts, *stale in pending["layers"]:
        limits = [limit for limit in (last_run, correction.last_run) if limit is not None]
        layers.append([head, start, min(limits, default=None), acts, is_stale or any(stale)])
    return layers


def _finished_before(correction: Correction, included: list[AuditRecord]) -> dict[str, Record]:
    """Return the tasks of the fork's step that had finished before an edit which the fork includes."""
    start, found = correction.start, {}
    keys = {key for act in included for key in act.details["finished"]}
    for entry in correction.branch.entries:
        if entry.step_id != start.step_id or (record := start.checkpoint.tasks.get(entry.key)) is None:
            continue
        if entry.checkpoint.id < start.checkpoint.id or entry.key in keys:
            origin = "reused" if record.origin == "ran" else record.origin
            found[entry.key] = record.copy(
                status=DONE, source=entry.id, calls_at=entry.calls_at, origin=origin
            )
    return found
