"""The loop of a run: which tasks are due, when to save, when to pause, and how it ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from time import monotonic
from typing import Any, Final, NamedTuple

from redraft.constants import END, START
from redraft.engine import branches, breakpoints, report, snapshot, start, step
from redraft.engine.effects import EMITTING, SLEEP, Abandoned, Steps, perform
from redraft.engine.execute import execute
from redraft.engine.model.records import DONE, RETURNED, ThreadStatus
from redraft.engine.run import Run
from redraft.engine.task import Task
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

_SECONDS_FOR_EFFECTS: Final = 60


class Outcome(NamedTuple):
    """What a run returns: its output, and the questions at which it paused."""

    value: Any
    interrupts: Sequence[Interrupt] = ()


def run_to_pause(run: Run, input: Any) -> Steps[Outcome]:
    """Take a run from its input to its end or its next pause."""
    journal, is_abandoned = run.writer.journal, False
    try:
        if not (yield from start.begin(run, input)):
            return (yield from _stay(run))
        try:
            yield from _schedule(run)
        except GraphInterrupt as pause:
            return (yield from _pause(run, pause))
        except GeneratorExit:
            raise
        except BaseException as error:
            is_abandoned = not isinstance(error, Exception)
            yield from _fail(run, error)
            raise
        return (yield from _end(run))
    finally:
        run.let_go()
        if journal is not None and run.parent is None:
            journal.drop(abandoned=is_abandoned)


def _schedule(run: Run) -> Steps[None]:
    writer, options, reuse, listeners = run.writer, run.options, run.reuse, run.listeners
    chunks = listeners.stream.chunks if listeners.stream is not None else ()
    control, parent = run.services.control, run.parent
    has_breakpoints = bool(options.before or options.after)
    is_watched = bool(listeners.modes or options.step_timeout)
    while True:
        if reuse is not None:
            yield from reuse.catch_up(run)
        head = writer.head
        if listeners.modes:
            report.checkpoint(run)
        if head.step >= run.stop:
            raise _out_of_steps(run)
        if not head.frontier.due and not head.frontier.sends:
            return
        if has_breakpoints or run.resumed is not None:
            breakpoints.stop_before_step(run)
        if parent is None and run.answers.held is not None:
            tasks = yield from step.try_answers(run)
        else:
            tasks = step.due_tasks(run, head)
        first = tasks[0]
        if writer.journal is not None and (chunks or _calls_a_node(tasks)) and (io := writer.commit()):
            yield io
        if chunks:
            yield EMITTING
        if control.drain_reason is not None and _can_drain(run):
            raise GraphDrained(control.drain_reason)
        if parent is not None and parent.over:
            raise Abandoned
        if is_watched or len(tasks) > 1 or head.tasks:
            tasks, unkept = yield from step.run_tasks(run, tasks)
        else:
            is_settled = first.node.may_ask and step.settle_before_question(run)
            tasks[0] = first = yield from execute(first)
            unkept = tasks
            if first.record.status != DONE:
                step.halt(run, tasks, unkept, is_settled)
        was_passed_over = run.resumed is not None and run.answers.note_unasked(run.waited_for)
        step.advance(run, tasks, unkept)
        if was_passed_over and writer.head.frontier.has_tasks:
            raise GraphInterrupt()  # What follows must not run on an answer that may have been "no".
        if has_breakpoints and breakpoints.pause_after_step(run):
            report.checkpoint(run)
            raise GraphInterrupt()


def _calls_a_node(tasks: Sequence[Task]) -> bool:
    """Taking in the input and reusing a step call none, so a crash there would cost nothing."""
    for task in tasks:  # noqa: SIM110 - this runs for every step
        if task.node.action is not None and task.record.status not in RETURNED:
            return True
    return False


def _can_drain(run: Run) -> bool:
    """A subgraph that keeps no checkpoints would start over, so it finishes before its thread drains."""
    starts_over = run.writer.journal is None and run.root.writer.journal is not None
    return START not in run.head.frontier.due and not starts_over


def _out_of_steps(run: Run) -> GraphRecursionError:
    message = (
        f"Recursion limit of {run.options.limit} reached without hitting a stop condition. "
        "If the graph needs more steps, raise `recursion_limit` in the config."
    )
    return GraphRecursionError(
        create_error_message(message=message, error_code=ErrorCode.GRAPH_RECURSION_LIMIT)
    )


def _end(run: Run) -> Steps[Outcome]:
    yield from _close(run, "idle")
    run.memories.leave(run.ns)
    if run.parent is None:
        run.answers.warn_of_unused()
    if run.listeners.stream is not None:
        yield EMITTING
    keys = run.options.output_keys
    output = run.plan.fields.select(run.head.values, keys)
    return Outcome(output if isinstance(keys, str) else output or None)


def _pause(run: Run, pause: GraphInterrupt) -> Steps[Outcome]:
    yield from _outwait_effects(run)
    run.answers.note_unasked(run.waited_for, pause.args[0])
    _leave_seen_head(run)  # Otherwise a second approval of the last pause would pass for one of this.
    yield from _close(run, "interrupted")
    if run.parent is None:
        run.answers.warn_of_unused()
    outcome = yield from _show_pause(run, pause.args[0])
    if run.parent is not None:
        raise pause
    return outcome


def _outwait_effects(run: Run) -> Steps[None]:
    """Let the tools that may act finish and be recorded, though their tasks have ended without them."""
    deadline = monotonic() + _SECONDS_FOR_EFFECTS
    while run.open_effects and monotonic() < deadline:
        yield (SLEEP, 0.01)


def _stay(run: Run) -> Steps[Outcome]:
    """Return the thread as it is, to a call whose answers change nothing."""
    assert run.writer.journal is not None
    run.writer.journal.drop()
    if snapshot.unfinished(run.plan, run.head):
        return (yield from _show_pause(run, snapshot.open_questions(run.head)))
    if run.listeners.stream is not None:
        yield EMITTING
    return Outcome(run.plan.fields.select(run.head.values, run.options.output_keys))


def _show_pause(run: Run, interrupts: Sequence[Interrupt]) -> Steps[Outcome]:
    head, keys = run.head, run.options.output_keys
    if run.listeners.modes:
        asking = [record for record in head.node_records() if record.questions and interrupts]
        for record in asking:
            report.paused(run, record.questions)
        if not asking and run.parent is None:
            report.paused(run, ())
        run.listeners.show_questions()
        if run.parent is None and (written := snapshot.writes_of(run.plan, snapshot.finished(head))):
            report.values(run, snapshot.overlaid(run.plan, head), dict(written))
    if run.listeners.stream is not None:
        yield EMITTING
    if run.parent is not None or keys == END:  # An entrypoint's last result is not this run's.
        return Outcome(None, interrupts)
    return Outcome(run.plan.fields.select(snapshot.overlaid(run.plan, head), keys), interrupts)


def _leave_seen_head(run: Run) -> None:
    """Give the thread a new head if it has changed under the old one, which a reviewer may `expect`."""
    if run.head.id == run.found and run.writer.is_reviewed:
        branches.renew_head(run.writer)


def _fail(run: Run, error: BaseException) -> Steps[None]:
    journal, parent = run.writer.journal, run.parent
    if isinstance(error, ParentCommand) and error.args[0].graph == Command.PARENT and parent is not None:
        error.args = (replace(error.args[0], graph=parent.ns),)
    if journal is not None and journal.is_inherited:
        return
    is_failure = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)
    if is_failure and parent is not None:
        parent.note_questions(snapshot.open_questions(run.head))
    try:
        if is_failure:
            yield from _outwait_effects(run)
        if is_failure and run.writer.has_amended:
            _leave_seen_head(run)
        yield from _close(run, "error" if is_failure and not is_invalid_resume(error) else "interrupted")
    except Exception as second:
        if type(second) is not type(error) and isinstance(error, Exception):
            error.add_note(
                f"The thread stays at its last commit, as the end of the run was not stored: {second}"
            )
    if run.listeners.stream is not None and isinstance(error, Exception):
        run.listeners.show_questions()
        yield EMITTING


def _close(run: Run, status: ThreadStatus) -> Steps[None]:
    """Store where the run has got to. The outermost graph then lets go of the thread."""
    writer, parent = run.writer, run.parent
    if writer.journal is None:
        return
    refused = None
    try:
        if (
            parent is not None
            and status == "idle"
            and writer.durability == "exit"
            and "caller" not in writer.notes
        ):
            parent.note_unstored(writer)
        else:
            writer.flush()
    except UnstorableValueError as error:
        refused, status = error, "error"
    if parent is None:
        yield from writer.close(status)
    elif status != "interrupted" or run.listeners.stream is not None:
        # A breakpoint is stored with the pause of the task around it, or a crash would pass it unseen.
        yield from perform(writer.commit())
    if refused is not None:
        raise refused
