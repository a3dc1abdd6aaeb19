"""The start of a run: finding its checkpoint, and taking in input, answers or a fork."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

from redraft._context import REPLAY, TOOL
from redraft.constants import CONF
from redraft.engine import branches, edits, interrupts, report, sends, snapshot
from redraft.engine.answers import HeldUpdate
from redraft.engine.branches import Target
from redraft.engine.effects import Steps
from redraft.engine.execute import RunRouting
from redraft.engine.interrupts import Verdict
from redraft.engine.model.addresses import remembers
from redraft.engine.model.records import EMPTY, Checkpoint
from redraft.engine.run import Run
from redraft.engine.task import Task
from redraft.errors import ConflictError, EmptyInputError, InvalidEditError
from redraft.types import Command


def begin(run: Run, input: Any) -> Steps[bool]:
    """Get a run ready for its first step. Return False if the call leaves the thread as it is."""
    _require_content(run, input)
    goes_on = True
    if run.parent is not None:
        yield from _begin_inside(run, run.parent, input)
    elif run.writer.journal is None:
        run.writer.adopt(None)
        _start_anew(run, input)
    else:
        verdict = yield from _begin_on_thread(run, input, (yield from run.writer.open_thread()))
        if verdict is not None:
            goes_on = _moves_the_run(run, verdict)
            if verdict.warning is not None:
                warnings.warn(verdict.warning, stacklevel=2)
    run.stop = run.head.step + run.options.limit + (2 if run.resumed else 1)
    if run.resumed is not None:
        run.waited_for = snapshot.open_questions(run.head)
        held = run.answers.held if run.parent is None else None
        report.values(run, (held.head if held else run.head).values)
        for observer in run.listeners.observers if goes_on else ():
            yield from observer.resumed()
    if (replay := REPLAY.get()) is not None:
        run.reuse = replay.follow(run)
    elif goes_on and run.writer.journal is not None:
        run.reuse = yield from _reuse_of(run)
    return goes_on


def check(run: Run, input: Any) -> Steps[Verdict]:
    """Raise what `begin` would, without claiming the thread. The caller must then drop the journal."""
    writer = run.writer
    assert writer.journal is not None
    _require_content(run, input)
    latest = yield from writer.journal.load("")
    writer.require_expected(latest)
    questions = snapshot.open_questions(latest) if latest is not None else []
    verdict = (yield from _begin_on_thread(run, input, latest)) or Verdict()
    for question in questions if writer.actor.reviews else ():
        if question.id in verdict.taken:
            interrupts.require_fit(question, verdict.taken[question.id])
    return verdict


def _require_content(run: Run, input: Any) -> None:
    if not isinstance(input, Command):
        return
    if input.resume is None and input.update is None and not input.goto:
        raise EmptyInputError(
            "Received an empty Command. Give it a resume, an update or a goto. "
            "To answer with None, pass resume={interrupt.id: None}."
        )
    if input.resume is not None and run.writer.journal is None:
        raise RuntimeError("Cannot use Command(resume=...) without checkpointer. Compile the graph with one.")


def _reuse_of(run: Run) -> Steps[Any]:
    if run.parent is not None:
        revision = run.parent.owner.revision
        return None if revision is None else (yield from revision.reuse_in(run))
    return None if run.head.correction is None else (yield from run.services.host.reuse(run))


def _start_anew(run: Run, input: Any) -> None:
    writer = run.writer
    if input is None:
        where = (
            f"thread {writer.thread_id!r} has no run to continue" if writer.journal else "there is no saver"
        )
        raise EmptyInputError(f"Received no input for __start__, and {where}")
    if isinstance(input, Command):
        if writer.guard is not None and input.update is not None:
            edits.read_change(writer, writer.head.values, Command(update=input.update), who=None)
        input = Command(update=input.update, goto=input.goto)
    writer.leave_correction()
    branches.take_input(writer, input)


def _begin_on_thread(run: Run, input: Any, latest: Checkpoint | None) -> Steps[Verdict | None]:
    """Begin the outermost graph. Return what became of the call's answers, if it has any."""
    writer, is_command = run.writer, isinstance(input, Command)
    if latest is None:
        return _begin_first_run(run, input)
    run.found = latest.id
    target = yield from branches.find_target(writer, latest, run.options.config[CONF])
    writer.adopt(target.head if target else latest)
    if input is not None and not is_command:
        branches.require_no_correction(writer.thread_id, latest)
        if target is not None and not target.is_latest:
            branches.leave_branch(writer, target.head)
        _start_anew(run, input)
        return None
    writer.head.frontier.require_nodes(run.plan, writer.thread_id)
    is_replay = input is None and target is not None and target.named.source not in ("update", "fork")
    past = target if target is not None and (is_replay or not target.is_latest) else None
    if past is None:
        yield from edits.apply_unreached(writer, RunRouting(run))
    run.resumed = writer.head
    verdict = (yield from _judge(run, input.resume, past)) if _has_answer(run, input) else None
    if verdict is not None and not (verdict.taken or verdict.is_early):
        run.answers.hold_breakpoints()
        return verdict
    if past is not None:
        yield from _fork(run, past)
    if is_command:
        yield from apply_command(run, input, verdict, past)
    elif writer.actor.reviews and _has_outdated_question(writer.head):
        run.answers.hold_breakpoints()
        writer.audit("ask_again")
    return verdict


def _begin_first_run(run: Run, input: Any) -> Verdict | None:
    thread_id, verdict = run.writer.thread_id, None
    if isinstance(input, Command) and input.resume is not None:
        problem = f"Thread {thread_id!r} does not exist, so this answer reaches no question"
        if run.writer.actor.reviews or input.resume is False:
            raise ConflictError(f"{problem}. Check the thread id and the database.")
        verdict = Verdict(
            is_early=True, warning=f"{problem} and a new run starts. Check the thread id and the database."
        )
    run.writer.adopt(None)
    _start_anew(run, input)
    return verdict


def _has_answer(run: Run, input: Any) -> bool:
    """As in LangGraph, `resume={}` is none and just goes on. But a reviewer may mean "no to all" by it."""
    if not isinstance(input, Command) or input.resume is None:
        return False
    return run.writer.actor.reviews or not (isinstance(input.resume, dict) and not input.resume)


def _has_outdated_question(head: Checkpoint) -> bool:
    return any(
        question.id in record.unseen for record in head.node_records() for question in record.questions
    )


def _has_failed(run: Run) -> bool:
    assert run.writer.journal is not None
    return run.writer.journal.status == "error" or any(record.error for record in run.head.node_records())


def _judge(run: Run, resume: Any, past: Target | None) -> Steps[Verdict]:
    """Put a call's answers to the table. The audit is read only for one that no open question takes."""
    writer, journal = run.writer, run.writer.journal
    assert journal is not None
    if past is not None:
        standing = interrupts.standing_in_fork(writer.thread_id, past.head, resume)
        return interrupts.judge(resume, standing, writer.actor)
    standing = interrupts.standing_at(writer.thread_id, writer.head)
    ids, is_stopped = {question.id for question in standing.open}, standing.has_ended or _has_failed(run)
    is_late = not ids.issuperset(resume) if interrupts.is_addressed(resume, ids) else is_stopped and not ids
    if is_late and journal.is_log:
        standing = interrupts.with_audit(standing, (yield from journal.acts()), is_stopped)
    verdict = interrupts.judge(resume, standing, writer.actor)
    for question in writer.head.gate_questions:
        if question.id in verdict.taken:
            interrupts.require_fit(question, verdict.taken[question.id])
    return verdict


def _moves_the_run(run: Run, verdict: Verdict) -> bool:
    """A repeated answer sets a run going only where that had failed, or was cut short after its answer."""
    if verdict.is_repeat:
        return _has_failed(run) or bool(interrupts.standing_at("", run.head).unfinished)
    return bool(verdict.taken or verdict.is_early)


def _fork(run: Run, past: Target) -> Steps[None]:
    writer, named = run.writer, past.named
    if past.ns and named.source == "update":
        yield from branches.leave_branch_around(writer, past.ns, named)
    else:
        branches.leave_branch(writer, named)
    if named.source not in ("update", "fork"):
        writer.leave_correction()
    branches.fork(writer, keep_ids=bool(past.ns))
    run.resumed = writer.head
    if past.ns and named.source != "update":
        run.replays_from = writer.head.stamp()


def apply_command(
    run: Run, command: Command[Any], verdict: Verdict | None, past: Target | None
) -> Steps[None]:
    """Apply a `Command` that was given as input to a graph that has begun."""
    writer, answers = run.writer, run.answers
    if command.graph == Command.PARENT:
        raise InvalidEditError("There is no parent graph for this Command to address")
    update, replaced = None, EMPTY
    if command.update is not None or command.goto:
        change = edits.read_change(writer, writer.head.values, command)
        if change.writes or change.goto:
            frontier, replaced = yield from sends.remake(writer, RunRouting(run), change.values)
            if not {name for _, name in frontier.entries()} <= {
                name for _, name in run.head.frontier.entries()
            }:
                answers.hold_breakpoints()  # Nobody has seen the node that a router now names.
            update = HeldUpdate(
                edits.amended(writer, change, frontier), partial(edits.amend, writer, change, frontier)
            )
    if verdict is not None and verdict.taken and past is None:
        if writer.actor.reviews:
            answers.hold_breakpoints()
        answers.give(verdict.taken, update, replaced)
        return
    if update is not None:
        update.store()
    if verdict is None:
        return
    if past is not None and interrupts.is_addressed(command.resume, verdict.taken):
        asked = {id: q for record in past.head.node_records() for id, q in record.all_questions.items()}
        answers.give_to_fork((asked[id], answer) for id, answer in verdict.taken.items())
    else:
        answers.give_early(command.resume, is_warned_of=verdict.warning is not None)


def _begin_inside(run: Run, parent: Task, input: Any) -> Steps[None]:
    """Begin a subgraph, or go on with it if its task had called it before."""
    writer, options = run.writer, run.options
    if remembers(writer.ns) and writer.journal is not None:
        yield from _find_memory(run, parent)
    must_enter = bool("caller" in writer.notes or options.before or options.after)
    parent.note_subgraph(writer.ns if writer.journal is not None else "", must_enter=must_enter)
    if writer.journal is None or not (parent.resumes or "caller" in writer.notes):
        writer.adopt(None)
    else:
        yield from _find_in_parent(run, parent)
    if writer.head.is_blank or not (run.continues or input is None or isinstance(input, Command)):
        _start_anew(run, input)
        return
    writer.head.frontier.require_nodes(run.plan, writer.thread_id)
    yield from edits.apply_unreached(writer, RunRouting(run))
    run.resumed = writer.head
    if not run.continues and input is not None:
        yield from apply_command(run, input, None, None)


def _find_memory(run: Run, parent: Task) -> Steps[None]:
    """Move a subgraph that remembers to its own namespace. One that is its node can be no other."""
    writer, around = run.writer, parent.lineage()
    assert writer.journal is not None
    if not all(task.node.is_graph for task in around):
        owner = run.memories.describe(run.graph, writer.ns, around[-1].id, TOOL.get())
        writer.settle_at((yield from run.memories.find(writer.journal, writer.ns, owner, parent.id)), owner)


def _find_in_parent(run: Run, parent: Task) -> Steps[None]:
    writer, root = run.writer, run.root
    assert writer.journal is not None
    head, is_latest = yield from branches.visible(
        writer.journal, writer.ns, root.writer.notes.get("gaps", ())
    )
    own = head
    if "caller" in writer.notes:
        run.memories.enter(writer.ns, writer.notes["caller"])
        own, head = yield from _recall(run, parent, head)
    writer.adopt(own or head)
    run.continues = own is not None
    if own is not None and own.frontier.has_tasks and (own.id < root.replays_from or not is_latest):
        branches.fork(writer, keep_ids=True)


def _recall(
    run: Run, parent: Task, head: Checkpoint | None
) -> Steps[tuple[Checkpoint | None, Checkpoint | None]]:
    """Return the last checkpoint of this call of a subgraph that remembers, or else the one to begin from.

    Other calls of the same step share its namespace. One that has not finished is no part of the memory.
    """
    writer, finished = run.writer, None
    assert writer.journal is not None
    step_began, gaps = parent.head.anchor or parent.head.stamp(), run.root.writer.notes.get("gaps", ())
    while head is not None and head.id > step_began:
        if head.notes.get("caller") == writer.notes["caller"]:
            return head, None
        if finished is None and not head.frontier.has_tasks:
            finished = head
        if finished is not None and not parent.resumes:
            break
        head, _ = yield from branches.visible(writer.journal, writer.ns, gaps, before=head.id)
    return None, finished or head
