"""Reusing a call of a graph whole, where its steps cannot be reused since it changed a field in place."""

from __future__ import annotations

from typing import TYPE_CHECKING

from redraft.checkpoint.log.opened import values_of
from redraft.checkpoint.log.packing import IMMUTABLE, parts_of
from redraft.engine.effects import Steps
from redraft.engine.model.addresses import remembers
from redraft.engine.model.frontier import Frontier
from redraft.engine.model.records import Checkpoint
from redraft.engine.run import Run
from redraft.review.branch import Branch
from redraft.review.correction import rules
from redraft.review.fingerprints import same

if TYPE_CHECKING:
    from redraft.review.correction.reuse import Reuse


def reuse_whole(reuse: Reuse, run: Run, branch: Branch) -> Steps[bool]:
    """End a subgraph that has just begun as its earlier call ended, if nothing stands against that."""
    parent, first, last = run.parent, branch.first, branch.last
    assert parent is not None
    if (
        remembers(run.ns)
        or branch.events
        or last.frontier.has_tasks
        or run.options.before
        or run.options.after
    ):
        return False
    if reuse.is_cut or not same(reuse.old_input(run), first.input) or _may_have_changed_input(run, branch):
        return False
    for path in (yield from reuse.archive.walk(branch)):
        entry, node = path[-1], run.plan.nodes.get(path[0].name)
        record = entry.record
        if node is None or entry.id in reuse.enclosing or entry.id in reuse.note["fixes"]:
            return False
        if record.must_enter or record.asked or record.read_store or record.wrote_store or record.untracked:
            return False
        if len(path) == 1 and rules.why_changed(node, record, reuse.context_print(run)):
            return False
    if not all(reuse.calls.may_reuse_step(parent.owner, entry.id) for entry in branch.entries):
        return False
    for entry in branch.entries:
        reuse.take_calls(entry)
    parent.note_subgraph(branch.ns, must_enter=False)
    values = run.plan.fields.adopt(values_of(last.stored.fields))
    run.writer.recorder, run.writer.head = None, Checkpoint(run.head.step, "loop", values, Frontier({}))
    reuse.layer_of.clear()
    return True


def _may_have_changed_input(run: Run, branch: Branch) -> bool:
    """Say whether a field that was changed in place may have held an object of the caller's."""
    given, fields = run.head.input, run.plan.fields
    if type(given) is not dict:
        return True
    for name in given.keys() & branch.mutated[0]:
        if type(given[name]) in IMMUTABLE:
            continue
        if type(given[name]) is not list or name in fields.overwritten:
            return True
        if fields.fold(run.head.values, [(name, given[name])])[name] is given[name]:
            return True
        items = parts_of(branch.first.stored.input[name])
        if parts_of(branch.last.stored.fields.get(name))[: len(items)] != items:
            return True
    return False
