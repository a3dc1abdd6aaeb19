"""`update_state`: changes from outside that go through the reducers, and may act as a step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from redraft._hints import nearest
from redraft.constants import END
from redraft.engine import branches, edits, sends, snapshot
from redraft.engine.edits import Change
from redraft.engine.effects import Steps
from redraft.engine.model.fields import Values
from redraft.engine.model.frontier import EDGE, JOIN, Frontier, following, unconsumed_joins
from redraft.engine.model.notes import Details
from redraft.engine.model.plan import Node
from redraft.engine.model.records import DONE, AuditRecord, Checkpoint, Record
from redraft.engine.ports import Routing
from redraft.engine.writer import Writer
from redraft.errors import InvalidUpdateError
from redraft.types import StateUpdate

COPY, INPUT = "__copy__", "__input__"
_PAGE = 100


def update(writer: Writer, routing: Routing, updates: Sequence[StateUpdate], *, at_head: bool) -> Steps[None]:
    """Apply the updates that make one step. Away from the head, tasks that had begun do not count."""
    head, first = writer.head, updates[0]
    if not at_head:
        head.tasks = branches.taken_in(head)
    if not head.is_correcting:
        writer.leave_correction()
    is_special = first.as_node in (COPY, INPUT) or (first.as_node == END and first.values is None)
    if is_special and len(updates) > 1:
        raise InvalidUpdateError(f"Cannot apply multiple updates when one is as {first.as_node}")
    if first.as_node == COPY:
        branches.fork(writer, keep_ids=False)
        if isinstance(first.values, list) and first.values:
            yield from update(writer, routing, [StateUpdate(*given) for given in first.values], at_head=True)
    elif first.as_node == INPUT:
        _as_input(writer, first.values)
    elif is_special:
        yield from _as_step(writer, routing, [], at_head)
    elif len(updates) == 1 and first.as_node is None and at_head and _has_more_than_edges(writer):
        change = edits.read_change(writer, snapshot.overlaid(writer.plan, head), first.values)
        yield from _in_place(writer, routing, change)
    else:
        records = [_record_of(writer, given, len(updates)) for given in updates]
        yield from _as_step(writer, routing, records, at_head)


def redo(
    writer: Writer, routing: Routing, done: AuditRecord, values: Values, *, in_place: bool
) -> Steps[None]:
    """Give fields the values that a person gave before a correction. `in_place`, also route as they did."""
    names = done.details.get("as_node")
    change = Change(values, goto=(done.details.get("goto") or ()) if in_place else (), source=done.id)
    if in_place and names and all(name in writer.plan.nodes or name == END for name in names):
        records = [Record("", name).copy(status=DONE) for name in names if name != END]
        if records:
            records[0].goto = change.goto
        yield from _as_step(writer, routing, records, True, change)
    elif in_place and done.details.get("amends"):
        edits.amend(writer, change, (yield from sends.remake(writer, routing, values)).frontier)
    elif in_place and done.kind == "update":
        yield from _in_place(writer, routing, change)
    else:
        yield from edits.edit(writer, routing, Change(values, source=done.id))


def _as_input(writer: Writer, values: Any) -> None:
    if values is None:
        raise InvalidUpdateError("Received no input for an update as __input__")
    head = writer.head
    branches.require_no_correction(writer.thread_id, head)
    change = edits.read_change(writer, head.values, values, writer.plan.input_keys, who=None)
    branches.take_input(writer, values)
    edits.audit(writer, "update", head.values, Change(change.values), {})


def _has_more_than_edges(writer: Writer) -> bool:
    """Say whether following the last node's edges again would lose anything that is due or under way."""
    head, plan = writer.head, writer.plan
    frontier = head.frontier
    if head.tasks or frontier.commanded or plan.entry in frontier.due:
        return True
    if any(why != EDGE for why in (*frontier.due.values(), *frontier.deferred.values())):
        return True
    if not head.ran:
        return False
    if head.ran[0] not in plan.nodes:
        return True
    return (
        frontier.has_tasks
        if len(head.ran) > 1
        else bool(frontier.sends) and not plan.nodes[head.ran[0]].routers
    )


def _in_place(writer: Writer, routing: Routing, change: Change) -> Steps[None]:
    """Apply a change, and route again only as far as that takes nothing away that was asked for."""
    head, plan = writer.head, writer.plan
    node = plan.nodes.get(head.ran[0]) if len(head.ran) == 1 and not head.tasks else None
    if node is None or not node.routers or plan.entry in head.frontier.due:
        yield from edits.edit(writer, routing, change, "update")
        return
    frontier = _without_routed(head.frontier)
    routes = yield from _route(routing, node, plan.fields.merge(head.values, change.values))
    frontier.add(plan, [*node.edges, *routes], EDGE)
    if not change.goto:
        frontier.release_deferred()
    edits.carry_change(writer, change, frontier, "update")


def _without_routed(old: Frontier) -> Frontier:
    sent = list(old.sent().items())
    frontier = old.with_sends(sent[position] for position in old.commanded)
    frontier.due = {name: why & ~EDGE for name, why in old.due.items() if why & ~EDGE}
    return frontier


def _route(routing: Routing, node: Node, values: Values) -> Steps[list[Any]]:
    routes = []
    for router in node.routers:
        routes += yield from routing.choose(node, router, values)
    return routes


def _record_of(writer: Writer, given: StateUpdate, count: int) -> Record:
    """Return an update as the record of a node that returned it."""
    head, node = writer.head, _node_of(writer, given, count)
    keys = {head.task_id(writer.ns, key): key for key, _ in head.frontier.entries()} if given.task_id else {}
    record = Record(keys.get(given.task_id or "", ""), node.name)
    if node.to_writes is not None:
        record.writes = node.to_writes(given.values)
    else:
        record.writes, record.goto = edits.read_writes(writer, head.values, given.values)
    record.status = DONE
    return record


def _node_of(writer: Writer, given: StateUpdate, count: int) -> Node:
    plan, ran, name = writer.plan, writer.head.ran, given.as_node
    if name is None:
        if count > 1:
            raise InvalidUpdateError("as_node is required when applying multiple updates")
        if len(ran) > 1:
            raise InvalidUpdateError(f"Ambiguous update, specify as_node: {list(ran)} all ran last")
        name = ran[0] if ran else plan.entry
    if name == END:
        raise InvalidUpdateError(
            f"Node {END} does not exist, so an update as it takes None for its values. Change those first."
        )
    if name not in plan.nodes:
        raise InvalidUpdateError(f"Node {name} does not exist. {nearest(name, plan.nodes)}")
    return plan.nodes[name]


def _as_step(
    writer: Writer, routing: Routing, records: list[Record], at_head: bool, redone: Change | None = None
) -> Steps[None]:
    """End the step as if these nodes had run in it, beside the tasks that have finished."""
    head, plan, fields = writer.head, writer.plan, writer.plan.fields
    siblings = [done for done in snapshot.finished(head) if done.status == DONE and done.name in plan.nodes]
    theirs, before, changes = _fold_beside(writer, siblings, records, redone)
    for record in records:
        own = fields.fold(before, record.writes, trial=True) if len(records) > 1 else changes
        if plan.nodes[record.name].routers:
            record.routes = yield from _route(routing, plan.nodes[record.name], fields.merge(before, own))
    if siblings and redone is None and (again := (yield from _reached_again(writer, siblings, records))):
        siblings = [record for record in siblings if record.name not in again]
        theirs, before, changes = _fold_beside(writer, siblings, records, redone)
    writes = snapshot.writes_of(plan, records)
    written = {name: changes[name] for name in (*dict(writes), *(redone.values if redone else ()))}
    if head.step == -1:
        changes = fields.defaults(changes) | changes
    names = [record.name for record in records]
    frontier = _frontier_after(writer, siblings, records)
    updated = Checkpoint(
        head.step + 1, "update", fields.merge(before, changes), frontier, [*dict.fromkeys(names)]
    )
    updated.opaque = head.opaque_without({"", *theirs, *changes})
    writer.move_to(updated, theirs | changes, _stand_ins(head, records) if at_head else ())
    details = Details(
        base=head.id,
        finished=[record.key for record in siblings],
        as_node=names or [END],
        goto=[target for record in records for target in record.goto],
    )
    edits.audit(writer, "update", before, Change(written, writes, source=redone and redone.source), details)


def _fold_beside(
    writer: Writer, siblings: list[Record], records: list[Record], redone: Change | None
) -> tuple[Values, Values, Values]:
    """Return the siblings' changes, the values after those, and the changes that the updates then make."""
    fields, writes = writer.plan.fields, snapshot.writes_of(writer.plan, records)
    theirs = fields.try_fold(writer.head.values, snapshot.writes_of(writer.plan, siblings))
    before = fields.merge(writer.head.values, theirs)
    changes = fields.fold(before, writes, trial=True)
    if redone is not None:
        return theirs, before, changes | redone.values
    if writer.guard is not None:
        changes |= writer.guard.check(before, {name: changes[name] for name, _ in writes})
    return theirs, before, changes


def _reached_again(writer: Writer, siblings: list[Record], records: list[Record]) -> Steps[set[str]]:
    """Return the finished nodes that start over because an update takes the run back to before them.

    Their writes would count twice. An update as a node that is due, or that follows one, goes forward.
    """
    head, plan = writer.head, writer.plan
    due = {name for _, name in head.frontier.entries() if name in plan.nodes}
    ahead = {
        name
        for each in due
        for name in (*plan.nodes[each].edges, *(j.target for j in plan.nodes[each].joins))
    }
    forward = due | (ahead - set(head.ran))
    anew = following(plan, Frontier({}), [record for record in records if record.name not in forward])
    starts = {*anew.deferred, *(name for _, name in anew.entries())}
    starts |= {join.target for r in records if r.name not in forward for join in plan.nodes[r.name].joins}
    if not starts:
        return set()
    return plan.reachable_from(starts, (yield from _commanded_routes(writer))) & {
        done.name for done in siblings
    }


def _commanded_routes(writer: Writer) -> Steps[dict[str, set[str]]]:
    """Return, by node, where it has gone with `Command(goto=...)` in the thread's recent steps."""
    assert writer.journal is not None
    routes: dict[str, set[str]] = {}
    before = writer.head.id
    while page := (yield from writer.journal.history(writer.ns, before, _PAGE, None)):
        for record in (record for checkpoint in page for record in checkpoint.node_records()):
            routes.setdefault(record.name, set()).update(getattr(to, "node", to) for to in record.goto)
        if any(checkpoint.source == "input" for checkpoint in page):
            break
        before = page[-1].id
    return routes


def _frontier_after(writer: Writer, siblings: list[Record], records: list[Record]) -> Frontier:
    """An update replaces what is due, but for joins and deferred nodes: what they waited for is past."""
    plan, old = writer.plan, writer.head.frontier
    if not records and siblings:
        return following(plan, old, siblings)
    if not records:
        frontier = Frontier({})
        frontier.joins = unconsumed_joins(plan, old)
        return frontier
    kept = {}
    for name, why in old.due.items():
        if (node := plan.nodes.get(name)) is not None and (node.defer or why & JOIN):
            kept[name] = why if node.defer else JOIN
    for record in siblings:
        kept.pop(record.key, None)
    old = old.copy()
    old.due = {name: why for name, why in old.due.items() if name not in kept}
    frontier = following(plan, old, [*siblings, *records])
    for name in kept.keys() - frontier.deferred.keys():
        frontier.due[name] = frontier.due.get(name, 0) | kept[name]
    return frontier


def _stand_ins(head: Checkpoint, records: list[Record]) -> list[Record]:
    """Return the updates that take the place of a due task, so that the history shows them as its result."""
    due, stand_ins = head.frontier.entries(), []
    for record in records:
        for key, name in due:
            earlier = head.tasks.get(key)
            is_meant = key == record.key if record.key else name == record.name
            if is_meant and (earlier is None or earlier.status != DONE):
                due.remove((key, name))
                stand_ins.append(
                    record.copy(key=key, interrupts=(earlier or record).interrupts, by_hand=True)
                )
                break
    return stand_ins
