"""Changing a thread from outside: replacing values, and updates that act as a step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from redraft.constants import END
from redraft.engine import opening, snapshot
from redraft.engine.effects import CALL, Steps
from redraft.engine.model.fields import Values, Writes
from redraft.engine.model.frontier import EDGE, GOTO, JOIN, Frontier, following, unconsumed_joins
from redraft.engine.model.records import DONE, EMPTY, WROTE, AuditRecord, Checkpoint, Record
from redraft.engine.opening import audit, carry, changed_pairs, fork, take_input
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.engine.writes import nearest, read_result, read_route
from redraft.errors import InvalidUpdateError
from redraft.types import StateUpdate

COPY, INPUT = "__copy__", "__input__"
_key = attrgetter("key")


def replace_values(
    run: Run, changes: Values, source: str | None = None, goto: Sequence[Any] = (), writes: Sequence[Any] = ()
) -> None:
    """Give fields new values, and leave everything else as it is, but for any tasks that `goto` adds."""
    head = run.head
    before = snapshot.overlaid(run.plan, head)
    details = {"base": head.id, "finished": [*map(_key, snapshot.finished(head))]}
    frontier = head.frontier.copy()
    frontier.add(run.plan, goto, GOTO)
    carry(run, run.plan.fields.merge(head.values, changes), changes, frontier if goto else None)
    audit(run, "edit", writes, changed_pairs(run, before, changes), details, source)


def redo(run: Run, act: AuditRecord, values: Values, *, in_place: bool) -> Steps[None]:
    """Give fields the values that an earlier act gave them. `in_place`, also route as it did."""
    details, nodes = act.details, run.plan.nodes
    goto = details.get("goto", ())
    if in_place and (names := details.get("as_node")) and all(name in nodes or name == END for name in names):
        records = [Record("", name) for name in names if name != END]
        for record in records:
            record.status, record.goto, goto = DONE, goto, ()
        yield from _as_step(run, records, True, values, act.id)
    elif in_place and details.get("amends"):
        opening.amend(run, values, goto, act.id)
    elif in_place and act.kind == "update":
        yield from _in_place(run, [], goto, values, act.id)
    else:
        replace_values(run, values, act.id)


def update(run: Run, updates: Sequence[StateUpdate], *, at_head: bool) -> Steps[None]:
    """Apply the updates that make one step. Away from the head, tasks that had begun do not count."""
    if not at_head:
        forget_tasks(run)
    first = updates[0]
    if run.guard is not None and first.as_node != COPY:
        for given in updates:
            run.guard.screen(run, run.head.values, given.values)
    special = first.as_node in (COPY, INPUT) or (first.as_node == END and first.values is None)
    if special and len(updates) > 1:
        raise InvalidUpdateError(f"Cannot apply multiple updates when one is as {first.as_node}")
    if first.as_node == COPY:
        fork(run, keep_ids=False)
        if isinstance(first.values, list) and first.values:
            yield from update(run, [StateUpdate(*given) for given in first.values], at_head=True)
    elif first.as_node == INPUT:
        _as_input(run, first.values)
    elif special:
        yield from _as_step(run, [], at_head)
    elif len(updates) == 1 and first.as_node is None and at_head and _has_more_than_edges(run):
        yield from _in_place(run, *_read(run, first.values))
    else:
        yield from _as_step(run, [_record_of(run, given, len(updates)) for given in updates], at_head)


def forget_tasks(run: Run) -> None:
    """Treat a past checkpoint as if its step had not begun, but for the tasks that an edit took in."""
    run.head.tasks = {k: r for k, r in run.head.tasks.items() if r.status in (DONE, WROTE) and r.spent}


def _as_input(run: Run, values: Any) -> None:
    if values is None:
        raise InvalidUpdateError("Received no input for an update as __input__")
    head, plan = run.head, run.plan
    writes, _ = read_result(plan, values, None, plan.input_keys)
    changes = plan.fields.fold(head.values, writes, whole_step=False, trial=True)
    if run.guard is not None:
        run.guard(run, head.values, changes)
    take_input(run, head if head.id else None, values)
    run.audit("update", changes=changed_pairs(run, head.values, changes))


def _has_more_than_edges(run: Run) -> bool:
    """Say whether following the last node's edges again would lose anything that is due or under way."""
    head = run.head
    frontier = head.frontier
    return bool(
        head.tasks
        or (len(head.ran) > 1 and frontier.entries())
        or (head.ran and head.ran[0] not in run.plan.nodes)
        or run.plan.entry in frontier.due
        or frontier.commanded
        or any(why != EDGE for why in (*frontier.due.values(), *frontier.deferred.values()))
        or (frontier.sends and len(head.ran) == 1 and not run.plan.nodes[head.ran[0]].routers)
    )


def _in_place(
    run: Run, writes: Writes, goto: Sequence[Any], given: Mapping[str, Any] = EMPTY, source: str | None = None
) -> Steps[None]:
    """Run the reducers, and route again only as far as that takes nothing away that was asked for."""
    head, plan = run.head, run.plan
    before = snapshot.overlaid(plan, head)
    changes = {**plan.fields.fold(before, writes, whole_step=False, trial=True), **given}
    if run.guard is not None and source is None:
        run.guard(run, before, changes)
    details = {"base": head.id, "finished": [*map(_key, snapshot.finished(head))], "goto": goto}
    frontier = head.frontier.copy()
    node = plan.nodes.get(head.ran[0]) if len(head.ran) == 1 and not head.tasks else None
    if node is not None and node.routers and plan.entry not in frontier.due:
        frontier = _without_routed(frontier)
        frontier.add(plan, [*node.edges, *(yield from _route(run, node.name, changes))], EDGE)
    frontier.add(plan, goto, GOTO)
    frontier.release_deferred()
    carry(run, plan.fields.merge(head.values, changes), changes, frontier)
    audit(run, "update", writes, changed_pairs(run, before, changes), details, source)


def _without_routed(old: Frontier) -> Frontier:
    frontier = Frontier({name: why & ~EDGE for name, why in old.due.items() if why & ~EDGE})
    frontier.sends = [old.sends[index] for index in old.commanded]
    frontier.commanded = list(range(len(frontier.sends)))
    frontier.joins, frontier.deferred = old.joins, old.deferred
    return frontier


def _read(run: Run, values: Any) -> tuple[Writes, list[Any]]:
    fields = run.plan.fields
    writes, goto = read_result(run.plan, values, "The update", fields.by_name)
    return fields.prepare(writes), goto


def _record_of(run: Run, given: StateUpdate, count: int) -> Record:
    plan, head, name = run.plan, run.head, given.as_node
    if name is None:
        if count > 1:
            raise InvalidUpdateError("as_node is required when applying multiple updates")
        if len(head.ran) > 1:
            raise InvalidUpdateError(f"Ambiguous update, specify as_node: {list(head.ran)} all ran last")
        name = head.ran[0] if head.ran else plan.entry
    if name == END:
        raise InvalidUpdateError(
            f"Node {END} does not exist, so an update as it takes None for its values. Change those first."
        )
    if name not in plan.nodes:
        raise InvalidUpdateError(f"Node {name} does not exist. {nearest(name, plan.nodes)}")
    by_id = {head.task_id(run.ns, key): key for key, _ in head.frontier.entries()} if given.task_id else {}
    record = Record(by_id.get(given.task_id or "", ""), name)
    to_writes = plan.nodes[name].to_writes
    record.writes, record.goto = (to_writes(given.values), []) if to_writes else _read(run, given.values)
    record.status = DONE
    return record


def _route(run: Run, name: str, changes: Values) -> Steps[list[Any]]:
    task = Task(run, name, run.plan.nodes[name])
    task.folded = changes
    routes = []
    for router in task.node.routers:
        routes += read_route(router, (yield (CALL, task, router.action, task.state_for(router.view))))
    return routes


def _as_step(
    run: Run,
    records: list[Record],
    at_head: bool,
    given: Mapping[str, Any] = EMPTY,
    source: str | None = None,
) -> Steps[None]:
    """End the step as if these nodes had run in it, beside the tasks that have finished."""
    head, plan = run.head, run.plan
    fields = plan.fields
    siblings = snapshot.finished(head)
    if siblings:
        siblings = [record for record in siblings if record.status == DONE and record.name in plan.nodes]
    writes = snapshot.writes_of(plan, records)
    theirs, before, changes, written = _fold_beside(run, siblings, writes, given, source)
    names: list[str] = []
    goto: list[Any] = []
    for record in records:
        names.append(record.name)
        goto += record.goto
        own = fields.fold(before, record.writes, trial=True) if len(records) > 1 else changes
        if plan.nodes[record.name].routers:
            record.routes = yield from _route(run, record.name, before | own)
    if siblings and source is None and (again := _started_again(run, siblings, records)):
        siblings = [record for record in siblings if record.name not in again]
        theirs, before, changes, written = _fold_beside(run, siblings, writes, given, source)
    if head.step == -1:
        changes = fields.defaults(changes) | changes
    if records:
        frontier = _frontier_after(run, siblings, records)
    elif siblings:
        frontier = following(plan, head.frontier, siblings)
    else:
        frontier = Frontier({})
        frontier.joins = unconsumed_joins(plan, head.frontier)
    changed = theirs | changes
    following_head = Checkpoint(head.step + 1, "update", fields.merge(before, changes), frontier)
    following_head.ran = list(dict.fromkeys(names))
    if head.opaque:
        following_head.opaque = {n: cls for n, cls in head.opaque.items() if n and n not in changed}
    details = {"base": head.id, "finished": [*map(_key, siblings)], "as_node": names or [END], "goto": goto}
    run.move_to(following_head, changed, _stand_ins(run, records) if at_head else ())
    audit(run, "update", writes, changed_pairs(run, before, written), details, source)


def _fold_beside(
    run: Run, siblings: list[Record], writes: Writes, given: Mapping[str, Any], source: str | None
) -> tuple[Values, Values, Values, Values]:
    """Return the siblings' changes, the values after those, all further changes, and the written ones."""
    fields, before, theirs = run.plan.fields, run.head.values, {}
    if siblings:
        theirs = fields.fold(before, snapshot.writes_of(run.plan, siblings), whole_step=False, trial=True)
        before = fields.merge(before, theirs)
    changes = {**fields.fold(before, writes, trial=True), **given}
    written = {name: changes[name] for name in (*dict(writes), *given)}
    if run.guard is not None and source is None:
        run.guard(run, before, written)
    return theirs, before, changes, written


def _started_again(run: Run, siblings: list[Record], records: list[Record]) -> set[str]:
    """Return the finished nodes that are due anew because an update repeats the step before theirs.

    Their writes would count twice.
    """
    due = {name for _, name in run.head.frontier.entries()}
    repeats = [record for record in records if record.name in run.head.ran and record.name not in due]
    anew = following(run.plan, Frontier({}), repeats)
    return {*anew.deferred, *(name for _, name in anew.entries())} & {record.name for record in siblings}


def _frontier_after(run: Run, siblings: list[Record], records: list[Record]) -> Frontier:
    """An update replaces what is due, but for joins and deferred nodes: what they waited for is past."""
    plan, old = run.plan, run.head.frontier
    kept = {}
    for name, why in old.due.items():
        if (node := plan.nodes.get(name)) is not None and (node.defer or why & JOIN):
            kept[name] = why if node.defer else JOIN
    for record in siblings:
        kept.pop(record.key, None)
    if not kept:
        return following(plan, old, [*siblings, *records])
    old = old.copy()
    old.due = {name: why for name, why in old.due.items() if name not in kept}
    frontier = following(plan, old, [*siblings, *records])
    for name in kept.keys() - frontier.deferred.keys():
        frontier.due[name] = frontier.due.get(name, 0) | kept[name]
    return frontier


def _stand_ins(run: Run, records: list[Record]) -> list[Record]:
    """Return the updates that take the place of a due task, so that the history shows them as its result."""
    head = run.head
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


def blank(run: Run) -> Checkpoint:
    """Return what an update starts from on a thread that has nothing yet. It is never stored."""
    return Checkpoint(-1, "input", run.plan.fields.adopt({}), Frontier({}))
