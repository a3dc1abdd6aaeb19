"""Pausing before and after nodes, and deciding when a run may go past such a pause."""

from __future__ import annotations

from collections.abc import Collection

from redraft.engine.model.records import BREAKPOINT, GATE, WROTE, Checkpoint, Record
from redraft.engine.run import Run
from redraft.engine.snapshot import open_questions
from redraft.errors import GraphInterrupt


def pause_after_step(run: Run) -> bool:
    """Say whether the step that has just ended has a breakpoint after it. A recompute decides later."""
    if run.reuse is None and any(name in run.options.after for name in run.head.ran):
        run.paused_at = "interrupt_after"
        return True
    return False


def stop_before_step(run: Run) -> None:
    """Raise `GraphInterrupt` if the next step waits at a breakpoint that this call does not release."""
    head, is_resumed = run.head, run.resumed is not None
    before, after = run.options.before, run.options.after if is_resumed or run.reuse else ()
    kind = _kind(head, before, after)
    if kind is None and is_resumed and "breakpoints" in head.notes:
        kind = _kind(head, *head.notes["breakpoints"])
    if kind is None or _has_passed(run):
        return
    if not _has_waited(run):
        if run.reuse is not None and run.reuse.was_approved(run):
            return
    elif _may_release(run) and run.answers.release_breakpoint():
        return
    if run.reuse is not None:
        run.writer.keep((head.tasks.get(GATE) or Record(GATE, GATE)).copy(status=WROTE, interrupts=()))
    run.paused_at = kind
    raise GraphInterrupt(tuple(open_questions(head)))


def _kind(head: Checkpoint, before: Collection[str], after: Collection[str]) -> str | None:
    if after and any(name in after for name in head.ran):
        return "interrupt_after"
    if before and any(name in before for _, name in head.frontier.entries()):
        return "interrupt_before"
    return None


def _has_passed(run: Run) -> bool:
    """Say whether the step got past its breakpoint with the values that it has now.

    An edit undoes that if it follows a failure or makes a Send. So may one that a recompute applies again.
    """
    head = run.head
    if run.reuse is None and not head.frontier.issued:
        has_begun = any(key != GATE for key in head.tasks)
    else:
        has_begun = all(key in head.tasks for key, _ in head.frontier.entries())
    return has_begun and not any(map(is_edited_since_failing, head.tasks.values()))


def is_edited_since_failing(record: Record) -> bool:
    """Say whether a task failed and was then edited. One that had asked decides by its questions instead."""
    return BREAKPOINT in record.unseen and not record.all_questions


def _has_waited(run: Run) -> bool:
    """Say whether the run had stopped here before this call. A recompute has to note that."""
    head = run.head
    if run.reuse is None:
        return run.resumed is not None
    is_noted = GATE in head.tasks and head.tasks[GATE].status == WROTE
    return is_noted or (run.resumed is head and any(record.error for record in head.tasks.values()))


def _may_release(run: Run) -> bool:
    """Say whether the caller can have seen this pause. A failure or a crash may hide a subgraph's."""
    releases = run.root.writer.actor.releases
    if releases is not None and run.head.id not in releases:
        return False
    if run.parent is None or run.root.head.source == "fork" or any(key != GATE for key in run.head.tasks):
        return True
    return all(task.owner.was_waiting for task in run.parent.lineage())
