"""Changing a thread's values from outside, while its step stays under way."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from redraft.engine import branches, sends, snapshot
from redraft.engine.effects import Steps
from redraft.engine.model.addresses import nodes_of, remembers
from redraft.engine.model.fields import Values, Writes, are_equal
from redraft.engine.model.frontier import GOTO, Frontier
from redraft.engine.model.notes import Details
from redraft.engine.model.records import DONE, GATE, AuditKind, AuditRecord, Checkpoint
from redraft.engine.ports import Journal, Routing
from redraft.engine.writer import Writer
from redraft.engine.writes import read_result
from redraft.errors import UnstorableValueError


class Change(NamedTuple):
    """What a person does to the state."""

    values: Values
    """The new values of the fields."""
    writes: Writes = []
    """What they gave to the reducers, where the values came from those."""
    goto: Sequence[Any] = ()
    source: str | None = None
    """The id of the audit record that a correction applies again."""


def read_change(
    writer: Writer,
    before: Values,
    update: Any,
    keys: Container[str] | None = None,
    who: str | None = "The update",
) -> Change:
    """Return what an update does to these values, or refuse it. `keys` are the fields that it may write."""
    writes, goto = read_writes(writer, before, update, keys, who)
    values = writer.plan.fields.try_fold(before, writes)
    if writer.guard is not None:
        values = writer.guard.check(before, values)
    return Change(values, writes, goto)


def read_writes(
    writer: Writer,
    before: Values,
    update: Any,
    keys: Container[str] | None = None,
    who: str | None = "The update",
) -> tuple[Writes, list[Any]]:
    """Return an update's writes and `goto`, once the field policy has screened it."""
    fields = writer.plan.fields
    if writer.guard is not None:
        writer.guard.screen(before, update)
    writes, goto = read_result(writer.plan, update, who, fields.by_name if keys is None else keys)
    return fields.prepare(writes), goto


def edit(writer: Writer, routing: Routing, change: Change, kind: AuditKind | None = "edit") -> Steps[None]:
    """Give fields new values in a new checkpoint. Pending Sends are made again, and all else stays."""
    yield from apply_unreached(writer, routing)
    remade = yield from sends.remake(writer, routing, change.values)
    carry_change(writer, change, remade.frontier, kind)


def unreached(journal: Journal | None, head: Checkpoint) -> Steps[list[AuditRecord]]:
    """Return the edits in a head's step that were stored in format 1 or 2, where they changed only values."""
    if (
        journal is None
        or not journal.is_log
        or not head.anchor
        or head.source != "update"
        or "reached" in head.notes
    ):
        return []
    return [
        done
        for done in (yield from journal.acts())
        if done.changes and head.anchor < done.checkpoint_id <= head.id
    ]


def apply_unreached(writer: Writer, routing: Routing) -> Steps[None]:
    """Let such edits reach the head's Sends and questions now."""
    head = writer.head
    if not (earlier := (yield from unreached(writer.journal, head))):
        return
    names = {name for done in earlier if done.ns == writer.ns for name in done.changes}
    remade = yield from sends.remake(
        writer, routing, {name: head.values[name] for name in names & head.values.keys()}
    )
    following = branches.carried(head, head.values, (), remade.frontier)
    for done in earlier:
        _note_edit(following, done.by, done.checkpoint_id)
    branches.carry_to(writer, following)


def carry_change(writer: Writer, change: Change, frontier: Frontier, kind: AuditKind | None) -> None:
    """Move to a checkpoint with the change and this frontier, in which the step goes on.

    Without a `kind` it is not audited, being a part of an edit that is.
    """
    head = writer.head
    before, details = snapshot.overlaid(writer.plan, head), details_at(head)
    values = writer.plan.fields.merge(head.values, change.values)
    following = branches.carried(head, values, change.values, _with_goto(writer, frontier, change))
    if _differs(before, change):
        _note_edit(following, writer.actor.by, following.stamp())
    if change.source is not None:  # Whoever passed a recompute's breakpoint did not see this yet.
        following.tasks.pop(GATE, None)
    branches.carry_to(writer, following, change.values)
    if kind == "update":
        details["goto"] = change.goto
    if kind is not None:
        audit(writer, kind, before, change, details)


def amended(writer: Writer, change: Change, frontier: Frontier) -> Checkpoint:
    """Return the head as `amend` would leave it. Its tasks have the same ids."""
    head = writer.head
    values = writer.plan.fields.merge(head.values, change.values)
    copy = branches.carried(head, values, (), _with_goto(writer, frontier, change))
    copy.id, copy.at, copy.step, copy.source = head.id, head.at, head.step, head.source
    copy.opaque = head.opaque_without(change.values)
    if _differs(head.values, change):
        _note_edit(copy, writer.actor.by, head.id)
    return copy


def amend(writer: Writer, change: Change, frontier: Frontier) -> None:
    """Change the head itself, as a `Command` does. Only other Sends take a new checkpoint."""
    head, after = writer.head, amended(writer, change, frontier)
    audit(
        writer, "update", head.values, change, details_at(head) | {"goto": list(change.goto), "amends": True}
    )
    has_other_sends = frontier is not head.frontier
    head.values, head.opaque = after.values, after.opaque
    if not has_other_sends:
        head.frontier = after.frontier
    writer.amend(change.values)
    for record in after.node_records():
        if record.unseen != head.tasks[record.key].unseen:
            writer.keep(record)
    if change.source is not None and GATE in head.tasks:
        writer.keep(head.tasks[GATE].copy(status=DONE))
    if has_other_sends:
        branches.carry_to(writer, branches.carried(head, head.values, (), after.frontier))


def end_run(writer: Writer, values: Values) -> None:
    """End the run where it stands, with the writes of the tasks that have finished and then these values."""
    head, plan = writer.head, writer.plan
    ended = Checkpoint(
        head.step + 1, "update", plan.fields.merge(snapshot.overlaid(plan, head), values), Frontier({})
    )
    changed = {**dict(snapshot.writes_of(plan, snapshot.finished(head))), **values}
    ended.opaque = head.opaque_without({"", *changed})
    writer.move_to(ended, changed)


def note_edit_inside(outer: Writer, inner: Writer) -> None:
    """Note a subgraph's edit on the outermost graph's task, which holds its questions and answers."""
    if inner.is_reviewed:  # What a second reviewer expects is the outermost head, so that must move too.
        branches.renew_head(outer)
    for record in outer.head.node_records():
        is_its_task = remembers(inner.ns) or outer.head.task_id("", record.key) in inner.ns
        edited = branches.after_edit(record, inner.actor.by, inner.head.id)
        if record.name == nodes_of(inner.ns)[0] and is_its_task and edited is not record:
            outer.keep(edited)


def withdrawn_questions(before: Checkpoint, after: Checkpoint) -> set[str]:
    """Return the ids of the questions that a change has left without a task."""
    still_open = {question.id for question in snapshot.open_questions(after)}
    return {question.id for question in snapshot.open_questions(before)} - still_open


def close_questions(outer: Writer, ids: Container[str]) -> None:
    """Take the questions that subgraphs no longer ask from the tasks of the outermost graph."""
    for record in outer.head.node_records():
        if any(question.id in ids for question in record.interrupts):
            outer.keep(record.copy(interrupts=[asked for asked in record.interrupts if asked.id not in ids]))


def _with_goto(writer: Writer, frontier: Frontier, change: Change) -> Frontier:
    if change.goto:
        frontier = frontier.copy()
        frontier.add(writer.plan, change.goto, GOTO)
        frontier.release_deferred()
    return frontier


def _differs(before: Values, change: Change) -> bool:
    return not all(are_equal(before.get(name), value) for name, value in change.values.items())


def _note_edit(head: Checkpoint, by: str | None, checkpoint_id: str) -> None:
    for record in head.node_records():
        head.tasks[record.key] = branches.after_edit(record, by, checkpoint_id)


def details_at(head: Checkpoint) -> Details:
    """Return what says where in its step a change came."""
    return {"base": head.id, "finished": [record.key for record in snapshot.finished(head)]}


def audit(writer: Writer, kind: AuditKind, before: Values, change: Change, details: Details) -> None:
    """Audit a change, with each field's values before and after, and what was given to its reducer."""
    fields = writer.plan.fields
    after = fields.merge(before, change.values)
    pairs = {
        name: (before.get(name), after.get(name)) for name in change.values if name not in fields.untracked
    }
    reduced: dict[str, list[Any]] = {}
    for name, value in change.writes:
        if name not in fields.overwritten and name not in fields.untracked:
            reduced.setdefault(name, []).append(value)
    try:
        writer.audit(kind, pairs, details | {"writes": reduced} if reduced else details, change.source)
    except UnstorableValueError:  # A reducer may take what cannot be stored, such as a function.
        writer.audit(kind, pairs, details, change.source)
