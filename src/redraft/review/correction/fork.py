"""Forking a thread at a corrected step or call."""

from __future__ import annotations

from typing import Any

from msgspec import structs

from redraft.checkpoint.log.opened import values_of
from redraft.engine import branches
from redraft.engine.clock import clock
from redraft.engine.model.notes import CorrectionNote, Details, Fix
from redraft.engine.model.records import DONE, WROTE, AuditRecord, Checkpoint, Record
from redraft.engine.writer import Writer
from redraft.review.correction import rules
from redraft.review.correction.checking import Correction
from redraft.review.fixes import corrected


def apply(writer: Writer, correction: Correction) -> None:
    """Make the fork the thread's head."""
    start, entry, base = correction.start, correction.path[-1], correction.start.checkpoint
    included = [
        act
        for act in correction.archive.acts_on(base)
        if start.key not in act.details.get("finished", [start.key])
    ]
    note = _note(writer, correction, included)
    base.stored = base.stored.as_given(start.key, {name for act in included for name in act.changes})
    base.values = values_of(base.stored.fields)
    parent = _parent(correction, base)
    writer.go_back_to(base if parent is base else _in_place_of(parent, base))
    branches.leave_branch(writer, parent)
    writer.note(recall=note)
    fork = Checkpoint(base.step + 1, "fork", base.values, base.frontier, base.ran)
    fork.input, fork.tasks = base.input, _finished_before(correction, included)
    mutated = correction.branch.mutated_at(start, writer.plan)
    if (
        start is entry
        and correction.call is None
        and not rules.must_run(writer.plan, writer.plan.nodes[entry.name], entry.record, mutated)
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
    details = Details(step=entry.id, goto=correction.goto)
    if correction.call is not None:
        details["call"] = correction.call.id
    writer.audit("correction", correction.changes, details, ns=entry.ns)


def _in_place_of(parent: Checkpoint, base: Checkpoint) -> Checkpoint:
    """Return `base` under the id of its parent, so that what follows it is stored as that one's child."""
    copy = Checkpoint(base.step, base.source, base.values, base.frontier, base.ran)
    copy.id, copy.notes, copy.stored = parent.id, base.notes, structs.replace(base.stored, id=parent.id)
    return copy


def _parent(correction: Correction, base: Checkpoint) -> Checkpoint:
    """Return the checkpoint that the fork follows.

    An earlier correction's fork that holds nothing of its own is passed over. Otherwise a step that is
    corrected again and again would have an ever longer history.
    """
    before = correction.branch.before(base)
    acts = correction.archive.acts_on(base)
    is_bare = base.is_correction_fork and not base.mutated and all(act.kind == "correction" for act in acts)
    return before if is_bare and before is not None else base


def _note(writer: Writer, correction: Correction, included: list[AuditRecord]) -> CorrectionNote:
    old_head, entry, call = writer.head, correction.path[-1], correction.call
    pending = old_head.correction if old_head.is_correcting else None
    fixes, id = dict(pending["fixes"]) if pending else {}, entry.id if call is None else call.id
    fixes[id] = _fix(correction, fixes.get(id))
    if not _are_nodes(correction):
        fixes[id]["roles"] = list(writer.actor.roles)
    layer = [old_head.id, correction.start.checkpoint.id, correction.last_run, [act.id for act in included]]
    return CorrectionNote(
        layers=[layer, *(_older_layers(pending, correction) if pending else ())],
        fixes=fixes,
        step=id,
        allow=correction.allow,
        before={task.ns: task.checkpoint.id for task in correction.path},
        since=clock.next()[0],
    )


def _fix(correction: Correction, earlier: Fix | None) -> Fix:
    entry, call, around = correction.path[-1], correction.call, [each.id for each in correction.path]
    values, goto = correction.values, correction.goto
    if earlier is not None:
        values, goto = earlier["values"] | values, earlier["goto"] if goto is None else goto
    fix = Fix(values=values, goto=goto, checkpoint=entry.checkpoint.id, around=around[:-1])
    fix["namespaces"], fix["at"] = [each.ns for each in correction.path], entry.checkpoint.at
    if call is not None:
        row = call.stored.row
        fix["around"], fix["result"] = around, correction.result
        fix["at"] = row.at + (row.microseconds if row.origin == "ran" else 0)
    return fix


def _are_nodes(correction: Correction) -> bool:
    """Say whether each graph on the way is the node around it, and so surely the one that will run."""
    around = zip(correction.graphs, correction.path[:-1], strict=False)
    return all(
        entry.name in graph.plan.nodes and graph.plan.nodes[entry.name].is_graph for graph, entry in around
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
