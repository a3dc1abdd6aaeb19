"""Checking the correction of a step or of a call, before anything is stored."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from redraft._hints import nearest
from redraft.constants import END, TASKS
from redraft.engine.effects import Steps
from redraft.engine.model.fields import Values
from redraft.engine.model.notes import Fix
from redraft.engine.model.plan import Graph, Plan
from redraft.engine.run import Run
from redraft.engine.writer import Writer
from redraft.engine.writes import targets_of
from redraft.errors import EditDeniedError, InvalidEditError
from redraft.review.audit import require_log, require_values
from redraft.review.branch import Archive, Branch, Entry, Path
from redraft.review.calls import Call, Placed, calls_on, find_call
from redraft.review.correction import rules
from redraft.review.correction.results import replaced_result, shown_result
from redraft.review.editing import prepared
from redraft.review.fixes import corrected
from redraft.review.graphs import graphs_along
from redraft.review.policy import Policy, refusing
from redraft.review.steps import SHORTEST_ID, find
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
    calls: list[Placed]
    """Those of the whole branch."""
    start: Entry
    """The task of the outermost graph at which to fork."""
    values: Values = field(default_factory=dict)
    goto: list[Any] | None = None
    call: Call | None = None
    """The call whose `result` it replaces, if it does not replace `values` in the step's writes."""
    result: Any = None
    changes: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """Each field as the step left it, or the call's result, before and after."""
    last_run: int | None = None
    allow: list[str] = field(default_factory=list)


class Request(NamedTuple):
    """What a person asks to have corrected."""

    target: Any
    """A step or a call, or what names one."""
    value: Any
    """A step's new writes by field, or a call's new result."""
    goto: Any = None
    later_runs: LaterRuns = None
    allow: Iterable[str] = ()
    is_call: bool | None = None
    """Whether the target is a call. With None, the target tells."""


def check(graph: Graph, writer: Writer, request: Request) -> Steps[Correction]:
    """Return a correction of the writer's branch, or raise why it cannot be made. Nothing is stored."""
    assert writer.journal is not None
    require_log(writer.journal, "Correction")
    target, later_runs = request.target, request.later_runs
    if later_runs not in (None, "replay", "drop"):
        raise InvalidEditError(f"later_runs must be 'replay' or 'drop', not {later_runs!r}")
    archive = yield from Archive.open(writer.journal)
    branch = yield from archive.branch("", writer.head.id)
    if branch is None:
        raise InvalidEditError(f"Thread {writer.thread_id!r} has no steps to correct")
    paths, placed = (yield from archive.walk(branch)), (yield from calls_on(archive, branch))
    if request.is_call or (request.is_call is None and _names_a_call(target, placed)):
        call, path = find_call(placed, target, writer.thread_id)
    else:
        call, path = None, find(paths, branch, target, writer.thread_id)
    graphs = _graphs_along(graph, path, request.value if call is None else {})
    top = path[0]
    _check_later_runs(writer, branch, top, later_runs)
    correction = Correction(archive, branch, path, graphs, placed, _start(writer.plan, branch, top))
    correction.last_run = top.run if later_runs == "drop" else None
    correction.allow = _allowed(request.allow)
    policy = Policy(graphs, writer.thread_id, writer.actor.roles)
    if call is None:
        _check_writes(correction, paths, policy, request)
    else:
        _check_result(correction, call, policy, request)
    return correction


def _names_a_call(target: Any, placed: list[Placed]) -> bool:
    if not isinstance(target, str):
        return isinstance(target, Call)
    return len(target) >= SHORTEST_ID and any(
        call.id.startswith(target.strip().lower()) for call, _ in placed
    )


def _allowed(tools: Any) -> list[str]:
    names = [getattr(tool, "name", tool) for tool in ([tools] if isinstance(tools, str) else tools or ())]
    if not all(isinstance(name, str) for name in names):
        raise InvalidEditError(f"`allow` takes the names of tools, not {tools!r}")
    return names


def _check_writes(correction: Correction, paths: list[Path], policy: Policy, request: Request) -> None:
    values, plan, entry = request.value, policy.plan, correction.path[-1]
    require_values(values)
    if not values and request.goto is None:
        raise InvalidEditError("A correction must name at least one field, or a goto")
    policy.permit(values)
    given = correction.values = _as_writes(plan, values)
    if request.goto is not None:
        correction.goto = _targets(plan if plan.nodes else None, request.goto)
    beside = [p[-1] for p in paths if p[-1].step_id == entry.step_id and p[-1].is_finished]
    before, after = (_result(plan, beside if plan.nodes else [entry], entry, each) for each in ({}, given))
    policy.validate(before, {name: after.get(name) for name in given})
    correction.changes = {name: (before.get(name), after.get(name)) for name in given}


def _as_writes(plan: Plan, values: Mapping[str, Any]) -> Values:
    return {name: _typed_write(plan, name, prepared(plan, name, value)) for name, value in values.items()}


def _check_result(correction: Correction, call: Call, policy: Policy, request: Request) -> None:
    if request.goto is not None:
        raise InvalidEditError("A call has no route. To change one, correct its step with goto=")
    if call.superseded:
        raise InvalidEditError(
            f"The step did not go on with the call {call.id}, so correcting it would change nothing"
        )
    _permit_call(policy, correction.path[-1])
    correction.call, correction.result = call, replaced_result(call, request.value)
    correction.changes = {"result": (call.result, shown_result(call, correction.result))}


def _permit_call(policy: Policy, entry: Entry) -> None:
    """A new result may change all that its step wrote. One that has not finished may yet write any field."""
    fields = policy.plan.fields
    names = (
        [name for name in dict(entry.record.writes) if name in fields.by_name]
        if entry.is_finished
        else fields.names
    )
    policy.permit(names)
    for name in names:
        if any(rule.check is not None for rule in policy.rules(name) or ()):
            raise EditDeniedError(
                f"The step of this call writes {name!r}, whose `check` a new result would get past. "
                f"Correct {name!r} in the step itself.",
                field=name,
            )


def check_late(run: Run, entry: Entry, fix: Fix) -> None:
    """Put a correction to the schema and the policy of its graph, which was not at hand when it was made."""
    graphs = (
        [task.run.graph for task in reversed(run.parent.lineage()) if task.caller is None]
        if run.parent
        else []
    )
    policy = Policy([*graphs, run.graph], run.writer.thread_id, fix["roles"])
    if "result" in fix:
        _permit_call(policy, entry)
        return
    policy.permit(fix["values"])
    given = _as_writes(run.plan, fix["values"])
    before, after = (_result(run.plan, [entry], entry, each) for each in ({}, given))
    policy.validate(before, {name: after.get(name) for name in given})
    vars(entry)["record"] = corrected(entry.record, given, fix["goto"])


def _graphs_along(outermost: Graph, path: Path, written: Any) -> list[Any]:
    entry = path[-1]
    names = [*entry.fields, *dict(entry.record.writes), *(written if isinstance(written, Mapping) else ())]
    graphs = graphs_along(outermost, [each.name for each in path], [name for name in names if name != TASKS])
    if path[0].name not in outermost.plan.nodes:
        raise InvalidEditError(f"The step's node {path[0].name!r} is no longer in the graph")
    for graph, around, inner in zip(graphs, path, path[1:], strict=False):
        node = graph.plan.nodes.get(around.name)
        if node is not None and node.is_graph and inner.name not in node.action.source.plan.nodes:
            raise InvalidEditError(f"The step's node {inner.name!r} is no longer in the graph")
    for graph in graphs:
        graph.register_types()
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


def _targets(plan: Plan | None, goto: Any) -> list[Any]:
    try:
        targets = targets_of(Command(goto=goto))
    except TypeError as error:
        raise InvalidEditError(str(error)) from None
    for target in targets:
        name = target.node if isinstance(target, Send) else target
        if plan is not None and name not in plan.nodes and target != END:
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
    for entry in branch.entries if top.run in branch.mutated else ():
        node = plan.nodes.get(entry.name)
        is_earlier = entry.run == top.run and entry.checkpoint.id < top.checkpoint.id
        if (
            is_earlier
            and node is not None
            and rules.is_touched(plan, node, entry.record, branch.mutated_at(entry, plan))
        ):
            return entry
    return top
