"""Correcting what a past step wrote: checking the correction, and forking the thread at that step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from redraft.constants import END
from redraft.engine import opening
from redraft.engine.effects import Steps
from redraft.engine.fields import Values
from redraft.engine.plan import Plan
from redraft.engine.records import DONE, GATE, WROTE, Act, Checkpoint, clock
from redraft.engine.run import Run
from redraft.engine.writes import nearest, targets_of
from redraft.errors import InvalidEditError
from redraft.review import matching
from redraft.review.audit import prepared, require_log, require_values
from redraft.review.branch import Archive, Branch, Entry
from redraft.review.policy import Policy
from redraft.review.revising import corrected
from redraft.review.steps import Path, Step, find
from redraft.review.validation import typed
from redraft.types import Command, Send

LaterRuns = Literal["replay", "drop"] | None


@dataclass
class Correction:
    """A correction that has passed every check."""

    archive: Archive
    branch: Branch
    paths: list[Path]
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
    run: Run, step: str | Step, values: Mapping[str, Any], goto: Any, later_runs: LaterRuns
) -> Steps[Correction]:
    assert run.journal is not None
    require_log(run.journal, "Correction")
    require_values(values)
    if later_runs not in (None, "replay", "drop"):
        raise InvalidEditError(f"later_runs must be 'replay' or 'drop', not {later_runs!r}")
    if not values and goto is None:
        raise InvalidEditError("A correction must name at least one field, or a goto")
    archive = yield from Archive.open(run.journal)
    branch = yield from archive.branch("", run.head.id)
    if branch is None:
        raise InvalidEditError(f"Thread {run.thread_id!r} has no steps to correct")
    paths = yield from archive.walk(branch)
    path = find(paths, branch, step, run.thread_id)
    graphs = _graphs_along(run, path)
    entry, top = path[-1], path[0]
    _check_later_runs(run, branch, top, later_runs)
    inner = Run(graphs[-1], graphs[-1]._plan, run.driver, run.config)
    inner.journal, inner.actor = run.journal, run.actor
    policy = Policy(graphs)
    policy.permit(inner, values)
    given = {
        name: _typed_write(inner.plan, name, prepared(inner, name, value)) for name, value in values.items()
    }
    targets = None if goto is None else _targets(inner.plan, goto)
    beside = [p[-1] for p in paths if p[-1].is_finished and p[-1].ns == entry.ns and _same_step(p[-1], entry)]
    before = _result(inner.plan, beside, entry, {}, given)
    after = _result(inner.plan, beside, entry, given, given)
    policy.validate(inner, before, {name: after.get(name) for name in given})
    changes = {name: (before.get(name), after.get(name)) for name in given}
    last_run = top.run if later_runs == "drop" else None
    return Correction(
        archive, branch, paths, path, graphs, given, targets, changes, last_run, _start(run.plan, branch, top)
    )


def _same_step(one: Entry, other: Entry) -> bool:
    a, b = one.checkpoint, other.checkpoint
    return (a.anchor or a.id) == (b.anchor or b.id)


def _graphs_along(run: Run, path: Path) -> list[Any]:
    graphs = [run.graph]
    for entry in path:
        name, graph = entry.record.name, graphs[-1]
        if name not in graph._plan.nodes:
            raise InvalidEditError(f"The step's node {name!r} is no longer in the graph")
        if entry is not path[-1]:
            graphs.append(subgraph_of(graph, name, path[len(graphs)].record.name))
            if graphs[-1] is None:
                raise InvalidEditError(
                    f"The graph that node {name!r} calls cannot be found from its code, so its steps cannot "
                    f"be checked. Correct {name!r} itself, or let it refer to a compiled graph by name."
                )
            graphs[-1]._register_types()
    return graphs


def subgraph_of(graph: Any, name: str, inner_node: str) -> Any:
    """Return the graph in reach of a node that has the given node, or None."""
    return graph._find_subgraph(name, lambda found: inner_node in found._plan.nodes)


def _check_later_runs(run: Run, branch: Branch, top: Entry, later_runs: LaterRuns) -> None:
    later = [event for event in branch.events if event.act is None and event.run >= top.run]
    if later and later_runs is None:
        raise InvalidEditError(
            f"Thread {run.thread_id!r} has had {len(later)} more run(s) since that step. Pass "
            "later_runs='replay' to give it their inputs again, or later_runs='drop' to leave them behind."
        )
    if later_runs == "replay" and any(event.input is None for event in later):
        raise InvalidEditError("A later run used durability='exit', so its input was not stored to replay")


def _typed_write(plan: Plan, name: str, value: Any) -> Any:
    """A write need not have its field's type. If it is JSON for that type, it is converted."""
    with suppress(InvalidEditError):
        return value if hasattr(plan.schemas[0], "__pydantic_fields__") else typed(plan, name, value)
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


def _result(
    plan: Plan, beside: list[Entry], entry: Entry, values: Values, names: Mapping[str, Any]
) -> Values:
    """Return the state after the entry's step, had it written these values."""
    fields = plan.fields
    state = fields.adopt(entry.values)
    fix = {"values": values, "goto": None}
    writes = [w for e in beside for w in (corrected(e.record, fix) if e is entry else e.record).writes]
    for name in dict(writes).keys() & fields.by_name.keys():
        try:
            state = fields.merge(
                state, fields.fold(state, [w for w in writes if w[0] == name], whole_step=False, trial=True)
            )
        except Exception as error:
            if values and name in names:
                raise InvalidEditError(
                    f"The new value cannot be written to {name!r}: {error}", field=name
                ) from error
    return state


def _start(plan: Plan, branch: Branch, top: Entry) -> Entry:
    """Where a field was changed in place, no checkpoint after its first reader can be trusted."""
    mutated = branch.mutated.get(top.run, ())
    for entry in branch.entries if mutated else ():
        node = plan.nodes.get(entry.record.name)
        if entry.run == top.run and entry.checkpoint.id <= top.checkpoint.id and node is not None:
            if matching.is_touched(plan, node, entry.record, mutated):
                return entry if entry.checkpoint.id < top.checkpoint.id else top
    return top


def apply(run: Run, correction: Correction) -> None:
    """Make the fork the thread's head."""
    assert run.journal is not None
    start, path, old_head = correction.start, correction.path, run.head
    entry, base = path[-1], start.checkpoint
    base.values, base.stored = start.values, base.stored.as_given(start.record.key)
    earlier = [
        act
        for act in correction.archive.acts_on(base)
        if start.record.key not in act.details.get("finished", [start.record.key])
    ]
    fix = {"values": correction.values, "goto": correction.goto, "checkpoint": entry.checkpoint.id}
    pending = old_head.notes.get("recall") if old_head.frontier.entries() or GATE in old_head.tasks else None
    note = {
        "layers": [
            [old_head.id, base.id, correction.last_run, [act.id for act in earlier]],
            *_older(pending, correction),
        ],
        "fixes": _with_fix(pending["fixes"] if pending else {}, entry.id, fix),
        "path": [task.id for task in path],
        "before": {task.ns: task.checkpoint.id for task in path},
        "since": clock.next()[0],
    }
    own, run.notes = run.notes.get("metadata"), {}
    opening.adopt(run, base)
    run.journal.branch_off("")
    opening.leave_branch(run, base)
    run.notes = {**run.notes, "recall": note, **({"metadata": own} if own else {})}
    fork = Checkpoint(base.step + 1, "fork", base.values, base.frontier)
    fork.ran, fork.input = base.ran, base.input
    fork.tasks = _finished_before(correction, earlier)
    node, mutated = run.plan.nodes[start.record.name], correction.branch.mutated.get(start.run, ())
    if start is entry and not matching.is_touched(run.plan, node, entry.record, mutated):
        record = corrected(entry.record, fix)
        fork.note(record.copy(status=WROTE, routes=(), source=entry.id, error=None, spent=(), repeated=False))
    run.move_to(fork, ())
    actor, details = run.actor, {"step": entry.id, "goto": correction.goto}
    run.journal.audit(
        Act("correction", actor.by, actor.reason, fork.id, entry.ns, correction.changes, details=details)
    )


def _with_fix(fixes: Mapping[str, Any], id: str, fix: dict[str, Any]) -> dict[str, Any]:
    if (earlier := fixes.get(id)) is not None:
        goto = earlier["goto"] if fix["goto"] is None else fix["goto"]
        fix = {**fix, "values": earlier["values"] | fix["values"], "goto": goto}
    return {**fixes, id: fix}


def _older(pending: Mapping[str, Any] | None, correction: Correction) -> list[Sequence[Any]]:
    """Return the branches that an unfinished correction was still drawing on."""
    if pending is None:
        return []
    since = [e.record for e in correction.branch.entries if e.checkpoint.id >= pending["since"]]
    is_stale = any(record.repeated or (record.wrote_store and record.origin == "ran") for record in since)
    layers = []
    for head, start, last_run, acts, *stale in pending["layers"]:
        limits = [limit for limit in (last_run, correction.last_run) if limit is not None]
        layers.append([head, start, min(limits, default=None), acts, is_stale or any(stale)])
    return layers


def _finished_before(correction: Correction, earlier: list[Act]) -> dict[str, Any]:
    """Return the tasks of the fork's step that had finished before an edit which the fork includes."""
    start = correction.start
    keys = {key for act in earlier for key in act.details["finished"]}
    return {
        e.record.key: record.copy(
            status=DONE,
            source=e.id,
            fingerprint=b"?",
            origin="reused" if record.origin == "ran" else record.origin,
        )
        for e in correction.branch.entries
        if e is not start
        and _same_step(e, start)
        and (e.checkpoint.id < start.checkpoint.id or e.record.key in keys)
        if (record := start.checkpoint.tasks.get(e.record.key)) is not None
    }
