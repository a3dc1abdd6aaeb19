"""Reusing a call of a graph whole, where its steps cannot be reused since it changed a field in place."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

from redraft.checkpoint.log.opened import values_of
from redraft.checkpoint.log.packing import IMMUTABLE, parts_of
from redraft.engine.effects import Steps
from redraft.engine.model.addresses import remembers
from redraft.engine.model.frontier import Frontier
from redraft.engine.model.plan import Plan
from redraft.engine.model.records import Checkpoint
from redraft.engine.run import Run
from redraft.review.branch import Branch, Path
from redraft.review.correction import rules
from redraft.review.fingerprints import same

if TYPE_CHECKING:
    from redraft.review.correction.reuse import Reuse


def is_reusable_whole(
    plan: Plan, branch: Branch, paths: Sequence[Path], fixed: Container[str], context_print: bytes | None
) -> bool:
    """Say whether a graph's call stands for one with the same input. The preview asks this too.

    `paths` are its steps, and `fixed` holds the ids of those that have a correction to apply.
    """
    if not branch.mutated or remembers(branch.ns) or branch.events or branch.last.frontier.has_tasks:
        return False
    for *around, entry in paths:
        record, node = entry.record, plan.nodes.get(entry.name)
        has_more = record.must_enter or record.asked or record.read_store or record.wrote_store
        if entry.id in fixed or has_more or record.untracked:
            return False
        if not around and (node is None or rules.why_changed(node, record, context_print)):
            return False
    return not _may_have_changed_input(plan, branch)


def reuse_whole(reuse: Reuse, run: Run, branch: Branch) -> Steps[None]:
    """End a subgraph that has just begun as its earlier call ended, if nothing stands against that."""
    parent, old = run.parent, reuse.calls.old
    assert parent is not None
    if run.options.before or run.options.after or not same(reuse.old_input(run), branch.first.input):
        return
    paths, fixed = (yield from reuse.archive.walk(branch)), {*reuse.enclosing, *reuse.note["fixes"]}
    if not is_reusable_whole(run.plan, branch, paths, fixed, reuse.context_print(run)):
        return
    entries = branch.entries
    if old.own_steps.isdisjoint(entry.id for entry in entries):  # Else an earlier attempt has reused it.
        trail = run.entry.lane.trail if run.entry else ()
        if reuse.is_cut or not all(reuse.calls.may_reuse_step(trail, entry.id) for entry in entries):
            return
    for entry in entries:
        reuse.take_calls(entry)
    parent.note_subgraph(branch.ns, must_enter=False)
    values = run.plan.fields.adopt(values_of(branch.last.stored.fields))
    run.writer.recorder, run.writer.head = None, Checkpoint(run.head.step, "loop", values, Frontier({}))
    reuse.layer_of.clear()


def _may_have_changed_input(plan: Plan, branch: Branch) -> bool:
    """Say whether a field that was changed in place may have held an object of the caller's."""
    given, fields = branch.first.input, plan.fields
    if type(given) is not dict:
        return True
    for name in given.keys() & branch.mutated[0] & fields.by_name.keys():
        if type(given[name]) in IMMUTABLE:
            continue
        if type(given[name]) is not list or name in fields.overwritten:
            return True
        if fields.fold(fields.adopt({}), [(name, given[name])])[name] is given[name]:
            return True
        ends = parts_of(branch.last.stored.fields.get(name))
        taken = branch.entries[0].fields.get(name) if branch.entries else None
        if ends[: len(parts_of(taken))] != parts_of(taken):
            return True
    return False
