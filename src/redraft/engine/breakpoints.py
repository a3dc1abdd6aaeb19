"""Pausing before and after nodes, and deciding when a run may go past such a pause."""

from __future__ import annotations

from collections.abc import Collection

from redraft.engine.model.records import BREAKPOINT, GATE, WROTE, Checkpoint, Record
from redraft.engine.run import Run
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
    if kind is None or _has_passed(head):
        return
    if run.reuse is None or _has_begun(head):
        has_waited = is_resumed
    elif not (has_waited := GATE in head.tasks and head.tasks[GATE].status == WROTE):
        if run.reuse.was_approved(run):
            return
        run.writer.keep((head.tasks.get(GATE) or Record(GATE, GATE)).copy(status=WROTE, interrupts=()))
    releases = run.root.writer.actor.releases
    was_seen = has_waited and _was_shown(run) and (releases is None or head.id in releases)
    if not (was_seen and run.answers.release_breakpoint()):
        run.paused_at = kind
        raise GraphInterrupt()


def _kind(head: Checkpoint, before: Collection[str], after: Collection[str]) -> str | None:
    if after and any(name in after for name in head.ran):
        return "interrupt_after"
    if before and any(name in before for _, name in head.frontier.entries()):
        return "interrupt_before"
    return None


def _has_begun(head: Checkpoint) -> bool:
    return any(key != GATE for key in head.tasks)


def _has_passed(head: Checkpoint) -> bool:
    """Say whether the step has begun. If it failed and someone then made an edit, it waits again."""
    return _has_begun(head) and not any(
        BREAKPOINT in record.unseen and not record.questions and not record.answers
        for record in head.tasks.values()
    )


def _was_shown(run: Run) -> bool:
    """Say whether a subgraph's pause had become the thread's. A sibling's failure or a crash may hide it."""
    if run.parent is None or run.root.head.source == "fork":
        return True
    return all(task.owner.was_waiting for task in run.parent.lineage())
