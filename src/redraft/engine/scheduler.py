"""The loop of a run: which tasks are due, when to save, when to pause, and how it ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from redraft.constants import END, START
from redraft.engine import report, snapshot
from redraft.engine.answers import warn_of_spare
from redraft.engine.effects import Abandoned, Steps, perform
from redraft.engine.execute import execute
from redraft.engine.model.records import DONE, WROTE, ThreadStatus
from redraft.engine.opening import leave_seen_head
from redraft.engine.run import Run
from redraft.engine.step import EMITTING, advance, check_before_question, due_tasks, halt, run_tasks
from redraft.errors import (
    ErrorCode,
    GraphBubbleUp,
    GraphDrained,
    GraphInterrupt,
    GraphRecursionError,
    ParentCommand,
    UnstorableValueError,
    create_error_message,
    is_invalid_resume,
)
from redraft.types import Command, Interrupt


class Outcome(NamedTuple):
    value: Any
    interrupts: Sequence[Interrupt] = ()


def conduct(run: Run, opening: Steps[None]) -> Steps[Outcome]:
    """Take a run from its input to its end or its next pause."""
    owns_thread = run.parent is None and run.journal is not None
    abandoned = has_begun = False
    try:
        yield from opening
        has_begun = True
        try:
            yield from _schedule(run)
        except GraphInterrupt as pause:
            return (yield from _pause(run, pause))
        except GeneratorExit:
            raise
        except BaseException as error:
            abandoned = not isinstance(error, Exception)
            yield from _fail(run, error)
            raise
        yield from _close(run, "idle")
        warn_of_spare(run)
        if run.stream is not None:
            yield EMITTING
        output = run.plan.fields.select(run.head.values, run.output_keys)
        return Outcome(output if isinstance(run.output_keys, str) else output or None)
    finally:
        # Tasks refer to the run, and a cycle would keep the state until a collection.
        run.finished = ()
        if has_begun and run.head.tasks:
            run.head.tasks = {}
        if owns_thread and run.journal is not None:
            run.journal.drop(abandoned=abandoned)
        for name, release in run.plan.fields.releases if has_begun else ():
            release(run.head.values.get(name))


def _schedule(run: Run) -> Steps[None]:
    recall, modes, parent = run.recall, run.modes, run.parent
    journal, syncs = run.journal, run.durability == "sync"
    before, after = (run.before, run.after) if recall is None else ((), ())
    chunks = run.stream.chunks if run.stream is not None else ()
    is_watched = bool(modes or run.step_timeout)
    while True:
        if recall is not None:
            yield from recall.enter(run)
        head = run.head
        frontier = head.frontier
        if modes:
            report.checkpoint(run)
        if head.step >= run.stop:
            raise _out_of_steps(run)
        if not frontier.due and not frontier.sends:
            return
        if before and run.resumed is None and at_breakpoint(run):
            run.halt = "interrupt_before"
            raise GraphInterrupt()
        tasks = due_tasks(run)
        first = tasks[0]
        # Taking in the input and reusing a step call no node, so a crash would cost nothing.
        calls = first.node.action is not None or len(tasks) > 1
        if recall is not None:
            recall.prepare(run, tasks)
            calls = any(task.status not in (DONE, WROTE) for task in tasks)
        if journal is not None and (calls or chunks) and (io := journal.commit(syncs)):
            yield io
        if chunks:
            yield EMITTING
        if run.control is not None and run.control.drain_reason is not None and START not in frontier.due:
            raise GraphDrained(run.control.drain_reason)
        if parent is not None and parent.over:
            raise Abandoned
        if is_watched or len(tasks) > 1 or head.tasks:
            tasks, unkept = yield from run_tasks(run, tasks)
        else:
            checked = journal is not None and first.node.may_ask and check_before_question(run)
            tasks[0] = first = yield from execute(first)
            unkept = tasks
            if first.status != DONE:
                halt(run, tasks, unkept, checked)
        advance(run, tasks, unkept)
        if after and any(name in after for name in run.head.ran):
            run.halt = "interrupt_after"
            report.checkpoint(run)
            raise GraphInterrupt()


def at_breakpoint(run: Run) -> bool:
    return any(name in run.before for _, name in run.head.frontier.entries())


def _out_of_steps(run: Run) -> GraphRecursionError:
    message = (
        f"Recursion limit of {run.limit} reached without hitting a stop condition. "
        "If the graph needs more steps, raise `recursion_limit` in the config."
    )
    return GraphRecursionError(
        create_error_message(message=message, error_code=ErrorCode.GRAPH_RECURSION_LIMIT)
    )


def _pause(run: Run, pause: GraphInterrupt) -> Steps[Outcome]:
    interrupts = pause.args[0]
    leave_seen_head(run)  # Otherwise a second approval of the last pause would pass for one of this.
    yield from _close(run, "interrupted")
    warn_of_spare(run)
    head = run.head
    if run.modes:
        asking = [r for key, r in head.tasks.items() if "|" not in key and r.questions and interrupts]
        for record in asking:
            report.paused(run, record.questions)
        if not asking and run.parent is None:
            report.paused(run, ())
        if run.parent is None and (written := snapshot.writes_of(run.plan, snapshot.finished(head))):
            report.values(run, snapshot.overlaid(run.plan, head), dict(written))
    if run.stream is not None:
        yield EMITTING
    if run.parent is not None:
        raise pause
    output = run.plan.fields.select(snapshot.overlaid(run.plan, head), run.output_keys)
    return Outcome(None if run.output_keys == END else output, interrupts)  # Not an entrypoint's last result.


def _fail(run: Run, error: BaseException) -> Steps[None]:
    if isinstance(error, ParentCommand) and error.args[0].graph == Command.PARENT and run.parent is not None:
        error.args = (replace(error.args[0], graph=run.parent.ns),)
    can_go_on = (
        isinstance(error, GraphBubbleUp) or not isinstance(error, Exception) or is_invalid_resume(error)
    )
    if run.journal is not None and run.journal.is_inherited:
        return
    try:
        if run.has_amended and isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
            leave_seen_head(run)
        yield from _close(run, "interrupted" if can_go_on else "error")
    except Exception as second:
        if type(second) is not type(error) and isinstance(error, Exception):
            error.add_note(
                f"The thread stays at its last commit, as the end of the run was not stored: {second}"
            )
    if run.stream is not None and isinstance(error, Exception):
        yield EMITTING


def _close(run: Run, status: ThreadStatus) -> Steps[None]:
    head, journal = run.head, run.journal
    if run.recorder is None or journal is None:
        return
    refused = None
    try:
        if run.parent is None or status != "idle" or run.caller is not None or run.durability != "exit":
            run.recorder.settle(head)
            run.recorder.flush(head)
        else:
            run.parent.owner.unstored = [*run.parent.owner.unstored, run]
    except UnstorableValueError as error:
        refused, status = error, "error"
    if run.parent is not None:
        # A breakpoint is stored with the pause of the task around it, or a crash would pass it unseen.
        if status != "interrupted" or run.stream is not None:
            yield from perform(run.commit())
    else:
        due, questions = snapshot.unfinished(run.plan, head), snapshot.open_questions(head)
        yield from journal.close(status if due or status == "error" else "idle", due, questions)
    if refused is not None:
        raise refused
