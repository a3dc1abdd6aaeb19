"""The start of a run: finding its checkpoint, and taking in input, answers or a fork."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from redraft.constants import CONF
from redraft.engine import answers, report, snapshot
from redraft.engine.clock import clock
from redraft.engine.effects import Steps
from redraft.engine.model.fields import Values
from redraft.engine.model.frontier import EDGE, GOTO, Frontier, unconsumed_joins
from redraft.engine.model.records import DONE, WROTE, Checkpoint
from redraft.engine.run import Run
from redraft.engine.writes import read_result
from redraft.errors import ConflictError, EmptyInputError, InvalidEditError, UnstorableValueError
from redraft.types import Command

Pairs = dict[str, tuple[Any, Any]]


def begin(run: Run, input: Any) -> Steps[None]:
    head = None
    is_command = isinstance(input, Command)
    if is_command and input.resume is None and input.update is None and not input.goto:
        raise EmptyInputError(
            "Received an empty Command. Give it a resume, an update or a goto. "
            "To answer with None, pass resume={interrupt.id: None}."
        )
    if run.journal is not None:
        if run.parent is None:
            head = yield from _find_in_thread(run, input)
        else:
            head, run.continues = yield from _find_in_parent(run)
            if run.continues:
                input, is_command = None, False
    elif is_command and input.resume is not None:
        raise RuntimeError("Cannot use Command(resume=...) without checkpointer. Compile the graph with one.")

    if head is not None and (input is None or is_command):
        head.frontier.require_nodes(run.plan, run.thread_id)
        run.resumed = head
    elif input is None:
        where = f"thread {run.thread_id!r} has no run to continue" if run.journal else "there is no saver"
        raise EmptyInputError(f"Received no input for __start__, and {where}")
    else:
        if head is not None and "recall" in head.notes and head.frontier.entries():
            warnings.warn(
                f"New input to thread {run.thread_id!r} leaves a correction unfinished. "
                "To finish one first, call invoke(None, config).",
                stacklevel=2,
            )
        if is_command and input.resume is not None and run.parent is None:
            warnings.warn(
                f"Thread {run.thread_id!r} does not exist, so this answer reaches no question and a new run "
                "starts. Check the thread id and the database.",
                stacklevel=2,
            )
        forget_recall(run)
        take_input(run, head, input)
    run.stop = run.head.step + run.limit + (2 if run.resumed else 1)
    if run.resumed is not None:
        if is_command:
            _obey(run, input)
        else:
            answers.audit_approval(run)
        report.values(run, run.head.values)
        if run.on_resume is not None:
            yield from run.on_resume(run)
    if run.make_recall is not None and (run.parent.recalled if run.parent else "recall" in run.notes):
        run.recall = yield from run.make_recall(run)


def forget_recall(run: Run) -> None:
    if "recall" in run.notes:
        run.notes = {name: note for name, note in run.notes.items() if name != "recall"}


def take_input(run: Run, head: Checkpoint | None, input: Any) -> None:
    """Start a new run on a thread. Whatever was under way is left behind."""
    plan = run.plan
    frontier = Frontier({plan.entry: EDGE})
    if head is None:
        started = Checkpoint(-1, "input", plan.fields.adopt({}), frontier)
    else:
        frontier.joins = unconsumed_joins(plan, head.frontier)
        frontier.deferred = {name: why for name, why in head.frontier.deferred.items() if name in plan.nodes}
        changes = plan.fields.fold(head.values, [])
        started = Checkpoint(head.step + 1, "input", plan.fields.merge(head.values, changes), frontier)
        started.opaque = {name: cls for name, cls in head.opaque.items() if name}
    if isinstance(input, Command):
        if run.guard is not None and run.parent is None and input.update is not None:
            run.guard.screen(run, started.values, input)
            writes, _ = read_result(plan, Command(update=input.update), None, plan.fields.by_name)
            run.guard(
                run, started.values, plan.fields.fold(started.values, writes, whole_step=False, trial=True)
            )
        input = Command(update=input.update, goto=input.goto)
    elif plan.fields.prepared and type(input) is dict:
        input = dict(plan.fields.prepare(list(input.items())))
    started.input = input
    run.move_to(started, started.values if head is None else changes)


def adopt(run: Run, head: Checkpoint | None) -> None:
    """Make a stored checkpoint the one that the run goes on from."""
    assert run.journal is not None
    if head is not None:
        if run.ns:  # A correction finds a subgraph's checkpoint without loading the latest.
            clock.advance(head.id)
        head.values = run.plan.fields.adopt(head.values)
        run.head = head
        for name in ("recall", "gaps") if head.notes else ():
            if name in head.notes:
                run.notes = {name: head.notes[name], **run.notes}
        if run.durability == "exit" and "recall" in head.notes and (head.frontier.entries() or head.tasks):
            run.durability = "async"  # Only its stored steps tell a recompute how far it has got.
    run.recorder = run.journal.recorder(run.ns, run.plan, head, run.durability)


def latest_of_thread(run: Run) -> Steps[Checkpoint | None]:
    """Get ready to write, and return the head of the outermost graph, which must be the one expected."""
    assert run.journal is not None
    yield from run.journal.open()
    latest: Checkpoint | None = yield from run.journal.load("")
    expected, run.found = run.actor.expect, latest.id if latest else None
    if expected is not None and (latest.id if latest else "") != expected:
        raise ConflictError(
            f"Thread {run.thread_id!r} has moved on: its head is {latest.id if latest else 'gone'}, "
            f"not {expected}. Nothing was changed. Read it again, then decide."
        )
    return latest


def named(run: Run, ns: str, checkpoint_id: str) -> Steps[Checkpoint]:
    assert run.journal is not None
    found: Checkpoint | None = yield from run.journal.load(ns, checkpoint_id)
    if found is None:
        raise InvalidEditError(f"Thread {run.thread_id!r} has no checkpoint {checkpoint_id!r}")
    return found


def _find_in_thread(run: Run, input: Any) -> Steps[Checkpoint | None]:
    latest = yield from latest_of_thread(run)
    configurable = run.config[CONF]
    wanted, ns = configurable.get("checkpoint_id"), configurable.get("checkpoint_ns") or ""
    if ns and "" not in (configurable.get("checkpoint_map") or ()):
        wanted = None
    if not wanted or latest is None:
        adopt(run, latest)
        return latest
    assert run.journal is not None
    target = latest if wanted == latest.id else (yield from named(run, ns, wanted))
    head, is_head = target, target is latest
    if ns:
        places = configurable["checkpoint_map"]
        is_head = (yield from run.journal.load(ns)).id == wanted
        for around in places.keys() - {ns}:
            is_head = is_head and (yield from _is_latest_step(run, around, places[around]))
        head = latest if is_head else (yield from named(run, "", places[""]))
    adopt(run, head)
    is_fresh = target.source in ("update", "fork")
    if input is not None and not isinstance(input, Command):
        if not is_head:
            leave_branch(run, head)
    elif not is_head or (input is None and not is_fresh):
        head.frontier.require_nodes(run.plan, run.thread_id)
        if input is not None and input.resume is not None:
            _carry_answer(run, head, input, keeps_ids=bool(ns))
        if ns and target.source == "update":
            yield from _leave_branch_around(run, ns, target)
        else:
            leave_branch(run, target)
        if not is_fresh:
            forget_recall(run)
        fork(run, keep_ids=bool(ns))
        run.replay_ns = None if is_fresh else ns
    return run.head


def _is_latest_step(run: Run, ns: str, checkpoint_id: str) -> Steps[bool]:
    """Say whether a checkpoint is the latest, or has only been carried over since."""
    assert run.journal is not None
    if (last := (yield from run.journal.load(ns))) is None:
        return False
    if checkpoint_id in (last.id, last.anchor):
        return True
    seen = (yield from run.journal.load(ns, checkpoint_id)) if last.anchor else None
    return seen is not None and seen.anchor == last.anchor


def _carry_answer(run: Run, head: Checkpoint, command: Command[Any], *, keeps_ids: bool) -> None:
    """Let the answer to a past question reach that question when the fork asks it again."""
    records = [record for key, record in head.tasks.items() if "|" not in key]
    asked = {q.id: q for r in records for q in (*(q for q, _ in r.answers.values()), *r.interrupts)}
    if answers.is_addressed(command.resume, asked):
        run.unasked = [(asked[id].value, answer) for id, answer in command.resume.items() if id in asked]
    elif not keeps_ids:
        firsts = [
            next(iter(r.answers.values()))[0] if r.answers else r.interrupts[0]
            for r in records
            if r.interrupts
        ]
        answers.address(command.resume, firsts)


def leave_branch(run: Run, since: Checkpoint) -> None:
    """Hide from subgraphs all that was stored after a checkpoint, as the thread goes back to it."""
    gap = [since.anchor or since.id, clock.next()[0]]
    run.notes = {**run.notes, "gaps": [*run.notes.get("gaps", ()), gap]}


def _leave_branch_around(run: Run, ns: str, update: Checkpoint) -> Steps[None]:
    """Keep a subgraph's update, while the graphs around it go back to where it branched off."""
    origin = update
    while origin.source == "update" and origin.parent:
        origin = yield from named(run, ns, origin.parent)
    gaps = [[origin.id, update.id], [update.id, clock.next()[0]]]
    run.notes = {**run.notes, "gaps": [*run.notes.get("gaps", ()), *gaps]}


def fork(run: Run, *, keep_ids: bool) -> None:
    """Go on from a copy of the head in which no task has begun."""
    head = run.head
    copy = Checkpoint(head.step + 1, "fork", head.values, head.frontier)
    copy.ran, copy.input, copy.opaque = head.ran, head.input, head.opaque
    if keep_ids:
        copy.anchor = head.anchor or head.id
    # An edit has taken in some of what these tasks wrote, so running them again would count that twice.
    copy.tasks = {key: r for key, r in head.tasks.items() if r.status in (DONE, WROTE) and r.spent}
    run.move_to(copy, ())


def carry(run: Run, values: Values, changed: Collection[str], frontier: Frontier | None = None) -> None:
    """Make a checkpoint with other values, in which everything that is under way stays as it is."""
    head = run.head
    carried = Checkpoint(head.step + 1, "update", values, frontier or head.frontier)
    carried.anchor, carried.ran, carried.input = head.anchor or head.stamp(), head.ran, head.input
    carried.opaque = {name: cls for name, cls in head.opaque.items() if name not in changed}
    spent = list(changed)
    carried.tasks = {
        key: record.copy(spent=[*record.spent, *spent]) if record.status in (DONE, WROTE) else record.copy()
        for key, record in head.tasks.items()
    }
    run.move_to(carried, changed)


def leave_seen_head(run: Run) -> None:
    """Give the thread a new head if it has changed under the old one, which a reviewer may `expect`."""
    if run.head.id == run.found and run.is_reviewed:
        carry(run, run.head.values, ())


def visible(run: Run, ns: str, gaps: Iterable[Sequence[str]]) -> Steps[tuple[Checkpoint | None, bool]]:
    """Return a subgraph's latest checkpoint on this branch, and whether it is the latest of all."""
    assert run.journal is not None
    head = latest = yield from run.journal.load(ns)
    for start, end in sorted(gaps, key=lambda gap: gap[1], reverse=True):
        if head is not None and start < head.id < end:
            head = yield from run.journal.load(ns, before=start + "\x01")
    return head, head is latest


def _find_in_parent(run: Run) -> Steps[tuple[Checkpoint | None, bool]]:
    assert run.parent is not None and run.journal is not None
    root = run.root
    if run.caller is None and not run.parent.resumes:
        adopt(run, None)
        return None, False
    head, is_latest = yield from visible(run, run.ns, root.notes.get("gaps", ()))
    continues = head is not None
    if run.caller is not None:
        # One node may call it several times, and each call must find its own end.
        task, earlier = run.caller.partition("|")[0], head
        while earlier is not None and (caller := earlier.notes.get("caller", "")).startswith(task):
            if caller == run.caller:
                break
            earlier = yield from run.journal.load(run.ns, before=earlier.id)
        continues = earlier is not None and earlier.notes.get("caller") == run.caller
        head = earlier if continues else head
    adopt(run, head)
    if head is not None and continues and head.frontier.entries():
        replays = root.replay_ns == run.ns
        if replays or not is_latest:
            root.replay_ns = None if replays else root.replay_ns
            fork(run, keep_ids=True)
    return (run.head if head else None), continues


def _obey(run: Run, command: Command[Any]) -> None:
    """Apply a `Command` that was given as input to a thread that has begun."""
    if command.graph == Command.PARENT:
        raise InvalidEditError("There is no parent graph for this Command to address")
    if command.update is not None or command.goto:
        _update_and_route(run, command)
    if command.resume is not None:
        answers.deliver(run, command.resume)


def _update_and_route(run: Run, command: Command[Any]) -> None:
    plan, head = run.plan, run.head
    if run.guard is not None:
        run.guard.screen(run, head.values, command)
    writes, goto = read_result(plan, command, "The update", plan.fields.by_name)
    if writes or goto:
        writes = plan.fields.prepare(writes)
        changes = plan.fields.fold(head.values, writes, whole_step=False, trial=True)
        if run.guard is not None:
            run.guard(run, head.values, changes)
        amend(run, changes, goto, writes=writes)
        run.has_amended = True


def amend(
    run: Run,
    changes: dict[str, Any],
    goto: Sequence[Any],
    source: str | None = None,
    writes: Sequence[Any] = (),
) -> None:
    """Change the values, and add tasks, without making a checkpoint."""
    head = run.head
    done = [record.key for record in snapshot.finished(head)]
    details = {"base": head.id, "finished": done, "goto": list(goto), "amends": True}
    audit(run, "update", writes, changed_pairs(run, head.values, changes), details, source)
    head.values = run.plan.fields.merge(head.values, changes)
    head.opaque = {name: cls for name, cls in head.opaque.items() if name not in changes}
    if goto:
        head.frontier = head.frontier.copy()
        head.frontier.add(run.plan, goto, GOTO)
        head.frontier.release_deferred()
    if run.recorder is not None:
        run.recorder.amend(head, changes)


def audit(
    run: Run, kind: str, writes: Sequence[Any], changes: Pairs, details: dict[str, Any], source: str | None
) -> None:
    """Note an act, with what a person gave to each field's reducer."""
    fields = run.plan.fields
    reduced: dict[str, list[Any]] = {}
    for name, value in writes:
        if name not in fields.overwritten and name not in fields.untracked:
            reduced.setdefault(name, []).append(value)
    try:
        run.audit(kind, changes, {**details, "writes": reduced} if reduced else details, source)
    except UnstorableValueError:  # A reducer may take what cannot be stored, such as a function.
        run.audit(kind, changes, details, source)


def changed_pairs(run: Run, before: dict[str, Any], changes: dict[str, Any]) -> Pairs:
    """Return each changed field's values before and after, as the audit keeps them."""
    fields = run.plan.fields
    after = fields.merge(before, changes)
    return {name: (before.get(name), after.get(name)) for name in changes if name not in fields.untracked}
