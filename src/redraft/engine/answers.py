"""Taking in the answers that a `Command` brings to a paused thread."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable
from typing import Any

from redraft.engine.model.fields import are_equal
from redraft.engine.model.records import DONE, PAUSED, Checkpoint, Record
from redraft.engine.run import Run
from redraft.engine.snapshot import open_questions
from redraft.errors import ConflictError
from redraft.types import Interrupt


def is_addressed(resume: Any, known: Iterable[str]) -> bool:
    """Say whether a `resume` maps interrupt ids to answers, rather than being one answer."""
    if not isinstance(resume, dict):
        return False
    ids = set(known)
    return all(key in ids or (isinstance(key, str) and re.fullmatch("[0-9a-f]{32}", key)) for key in resume)


def address(resume: Any, questions: list[Interrupt]) -> dict[str, Any]:
    """Return the answers by id, given the questions that are open."""
    ids = {question.id for question in questions}
    if is_addressed(resume, ids):
        return dict(resume)
    if len(ids) > 1:
        raise RuntimeError(
            "When there are multiple pending interrupts, you must specify the interrupt id when resuming. "
            f"Pass Command(resume={{id: answer}}) with ids from {sorted(ids)}."
        )
    return dict.fromkeys(ids, resume)


def deliver(run: Run, resume: Any) -> None:
    """Give the answers in a `Command` to the paused tasks of the outermost graph."""
    questions = open_questions(run.head)
    earlier = _awaiting_their_node(run.head) if run.head.tasks else {}
    if not questions and not is_addressed(resume, ()):
        _keep_spare(run, resume, earlier)
        return
    answers = address(resume, questions)
    if earlier and not is_addressed(resume, answers):
        raise RuntimeError(
            f"A node of thread {run.thread_id!r} did not finish after its answer, so this answer may be for "
            f"it or for {min(answers)!r}: you must specify the interrupt id. "
            "To only run that node again, call invoke(None, config)."
        )
    closed = answers.keys() - {question.id for question in questions}
    if closed and not run.unasked:
        _judge_late(run, {id: answers[id] for id in closed}, earlier, is_all=len(closed) == len(answers))
    if accepted := _hand_out(run, answers):
        run.audit("answer", answers=list(accepted.values()))
    elif not run.offered and (not answers or earlier or _has_failed(run.head)):
        audit_approval(run)


def _judge_late(run: Run, late: dict[str, Any], earlier: dict[str, Any], *, is_all: bool) -> None:
    """Refuse or warn of the answers whose questions are not open. One that is merely repeated may pass."""
    given = {id: answer for record in _begun(run.head) for id, (_, answer) in record.answers.items()}
    unknown = late.keys() - given.keys()
    if run.actor.expect or (is_all and run.actor.by is not None and _has_unstarted(run.head)):
        raise ConflictError(
            f"Thread {run.thread_id!r} has no open question with the id {min(late)!r}. Someone may have "
            "answered it. Read the thread again. To go on without an answer, call invoke(None, config)."
        )
    if not all(are_equal(late[id], given[id]) for id in late.keys() - unknown):
        _contradict(run)
    elif unknown and (is_all or run.is_reviewed):  # Others may send all their answers each time.
        _warn_of_unused(run, f"none with the id {min(unknown)!r} is open")
    elif is_all and earlier.keys().isdisjoint(late):
        _warn_of_unused(run, f"the one with the id {min(late)!r} has been answered")


def _hand_out(run: Run, answers: dict[str, Any]) -> dict[str, tuple[Interrupt, Any]]:
    """Keep and return the answers that count at once. Offer those that must first fit a schema."""
    accepted: dict[str, tuple[Interrupt, Any]] = {}
    offered: dict[str, tuple[Interrupt, Any]] = {}
    for record in [record for key, record in run.head.tasks.items() if "|" not in key]:
        given = {q.id: (q, answers[q.id]) for q in record.questions if q.id in answers}
        offered |= {id: pair for id, pair in given.items() if pair[0].response_schema is not None}
        if sure := {id: pair for id, pair in given.items() if id not in offered}:
            answered = record.copy(answers={**record.answers, **sure})
            run.keep(answered)
            run.head.note(answered)
            accepted |= sure
    run.offered = offered
    return accepted


def audit_approval(run: Run) -> None:
    """Note who lets a run go on without answering an open question."""
    if run.actor.by is not None and run.parent is None and not run.unasked and run.head.frontier.entries():
        run.audit("answer")


def _keep_spare(run: Run, answer: Any, earlier: dict[str, Any]) -> None:
    """Keep an answer that finds no question open for the first that the next step asks, if it is no retry."""
    if run.actor.expect and (earlier or _has_asked(run.head)):
        raise _already_answered(run)
    if earlier:
        if not any(are_equal(answer, other) for other in earlier.values()):
            _contradict(run)
    elif run.actor.by is not None and not run.actor.expect and _has_failed(run.head):
        _warn_of_unused(run, "its run had failed, and goes on without it")  # It may be a retry of the last.
    elif run.head.frontier.entries():
        run.spare = (answer,)
        run.minds_spare = run.is_reviewed and not run.unasked  # Others often pass a breakpoint with `True`.
    elif "recall" in run.notes:
        run.spare = (answer,)
    else:
        _warn_of_unused(run, "its run has ended")
    audit_approval(run)


def warn_of_spare(run: Run) -> None:
    if run.minds_spare and run.spare:
        _warn_of_unused(run, "none was open or asked, and the run went on whatever the answer said")


def _begun(head: Checkpoint) -> list[Record]:
    return [head.tasks[key] for key, _ in head.frontier.entries() if key in head.tasks]


def _has_unstarted(head: Checkpoint) -> bool:
    """Say whether going on would start what may be waiting at a breakpoint."""
    begun = _begun(head)
    return len(begun) < len(head.frontier.entries()) or any(
        record.status == PAUSED and not record.interrupts for record in begun
    )


def _has_failed(head: Checkpoint) -> bool:
    return any(record.error for record in _begun(head))


def _has_asked(head: Checkpoint) -> bool:
    return any(record.interrupts for record in _begun(head))


def _awaiting_their_node(head: Checkpoint) -> dict[str, Any]:
    """Return, by id, the answers after which a task failed or was cut short."""
    found: dict[str, Any] = {}
    for record in _begun(head):
        if record.answers and record.status != DONE:
            # A task that was answered in advance has not paused.
            last = [q.id for q in record.interrupts] or (record.answers if record.error else ())
            found |= {id: record.answers[id][1] for id in last if id in record.answers}
    return found


def _contradict(run: Run) -> None:
    """The earlier answer stands, so a reviewer who gives another must not be the one who sets it going."""
    if run.actor.by is not None:
        raise _already_answered(run)
    message = f"Thread {run.thread_id!r} goes on with an earlier answer, not with this one."
    warnings.warn(message, stacklevel=2)


def _already_answered(run: Run) -> ConflictError:
    return ConflictError(
        f"Thread {run.thread_id!r} has no open question for this answer: someone has answered it. Read the "
        "thread again. To go on with that answer, call invoke(None, config). To ask again, first call "
        'update_state(config, None, "__copy__").'
    )


def _warn_of_unused(run: Run, cause: str) -> None:
    message = f"The answer for thread {run.thread_id!r} reaches no question: {cause}. Read the thread again."
    warnings.warn(message, stacklevel=2)
