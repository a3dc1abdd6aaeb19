"""What is left of a run after an attempt that was cut off or handed back.

Input, answers and updates apply once, and no attempt passes a breakpoint that an earlier one reached.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from redraft._time import moment
from redraft.checkpoint.journals import keeps_log
from redraft.engine.interrupts import is_addressed
from redraft.pregel import Pregel
from redraft.review import AuditEntry
from redraft.review.thread import ThreadView, head_of
from redraft.server.running.calls import GraphCall, whole
from redraft.server.storage.runs import Run
from redraft.types import Command


def remainder(graph: Pregel, run: Run) -> GraphCall | None:
    """Return the call that finishes a run, or None if an attempt only failed to record its end. It blocks.

    An attempt that paused has moved the head, because the engine sees to that for a named caller.
    """
    view, call = ThreadView(graph, run.thread_id), whole(run)
    is_new_branch = run.request["input"] is not None or call.checkpoint
    if not view.head:
        return call
    if view.head == run.progress["head"]:
        return call if is_new_branch else _rest_of_step(run, call, view)
    if not any(_checkpoints(graph.checkpointer, run)):  # Someone else has moved the thread since.
        if is_new_branch:
            return call
        return None if _own_entries(run, view) else call.releasing([])
    if _has_stopped(graph, view):
        return None
    is_at_own_fork = call.checkpoint and (view.state.metadata or {}).get("source") == "fork"
    return GraphCall.going_on([view.head] if is_at_own_fork else [])


def first_checkpoint(saver: Any, run: Run) -> str | None:
    """Return the oldest of the run's checkpoints. It blocks."""
    return min(_checkpoints(saver, run), default=None)


def _checkpoints(saver: Any, run: Run) -> Iterator[str]:
    """Yield the ids of the run's checkpoints, newest first."""
    for checkpoint in ThreadView(None, run.thread_id, saver=saver).history():
        if checkpoint.metadata.get("run_id") == run.run_id:
            yield checkpoint.id


def _has_stopped(graph: Pregel, view: ThreadView) -> bool:
    """Say whether the run has ended, or has paused with a question in each task that is due."""
    saver: Any = graph.checkpointer
    status, state = saver.get_thread(view.id).status, view.state
    if status != "interrupted" or not state.interrupts:
        return bool(status == "idle")
    return all(task.interrupts for task in state.tasks if task.result is None)


def _rest_of_step(run: Run, call: GraphCall, view: ThreadView) -> GraphCall:
    """Return what is left of a run that is still in the step which it continued.

    Its answers and updates are stored without a new checkpoint, so the audit tells which of them are.
    """
    waited_at = _earlier_checkpoints(run, view)
    call, own = call.releasing(waited_at), _own_entries(run, view)
    if not own:
        return call
    resume = call.input.resume if call.input is not None else None
    if resume is None:
        only_asks_again = any(entry.kind == "ask_again" for entry in own)
        return GraphCall.going_on([] if only_asks_again else waited_at)
    open_ids = {question.id for question in view.state.interrupts}
    if is_addressed(resume, open_ids):
        untaken = {id: answer for id, answer in resume.items() if id in open_ids} or None
    else:
        untaken = None if any(entry.answers for entry in own) else resume
    if untaken is not None:
        return call._replace(input=Command(resume=untaken))
    return GraphCall.going_on([] if call.actor.reviews else waited_at)


def _own_entries(run: Run, view: ThreadView) -> list[AuditEntry]:
    """Without an audit there are none, so the call is made again, and the engine knows a repeated answer."""
    if view.graph is None or not keeps_log(view.graph.checkpointer):
        return []
    began = moment(run.progress["at"])
    return [entry for entry in view.audit if entry.at >= began and entry.by == run.caller["name"]]


def _earlier_checkpoints(run: Run, view: ThreadView) -> list[str]:
    """Return where the thread's graphs stand, but for those that this run has moved."""
    states = [paused.state for paused in view.graphs]
    return [head_of(state) or "" for state in states if (state.metadata or {}).get("run_id") != run.run_id]
