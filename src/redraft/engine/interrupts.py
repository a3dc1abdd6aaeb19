"""The answer table: what a `Command(resume=...)` does to a thread. It reads, and changes nothing."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from redraft.engine.model.fields import are_equal
from redraft.engine.model.records import DONE, EMPTY, Actor, AuditRecord, Checkpoint
from redraft.engine.snapshot import open_questions
from redraft.errors import ConflictError, InvalidAnswerError
from redraft.types import Interrupt


class Standing(NamedTuple):
    """Where a thread's questions stand."""

    thread_id: str
    open: Sequence[Interrupt]
    stored: Mapping[str, Any] = EMPTY
    """By question id: the answers that were given."""
    unfinished: Sequence[Any] = ()
    """The answers after which their node failed or was cut short."""
    last: Sequence[Any] = ()
    """The last answer of all, unless something was done since or the thread now waits at a breakpoint."""
    has_ended: bool = False


class Verdict(NamedTuple):
    """What a call's answers do. With none taken, early or repeated, the call does nothing."""

    taken: Mapping[str, Any] = EMPTY
    """By id: the answers to open questions."""
    is_early: bool = False
    """No question is open, and the answer is for the first that the next step asks."""
    is_repeat: bool = False
    """It says only what is stored already."""
    warning: str | None = None


def judge(resume: Any, standing: Standing, actor: Actor) -> Verdict:
    """Return what becomes of the answers in a `resume`.

    Raises:
        RuntimeError: It names no question, and several are open.
        ConflictError: A reviewer's answer reaches no open question, or anyone's is a "no" to none.
    """
    ids = list(dict.fromkeys(question.id for question in standing.open))
    if is_addressed(resume, [*ids, *standing.stored]):
        if not resume:
            return _refuse(standing, actor, f"was given no answer. {_TWO_WAYS}")
        return _judge_by_id(resume, ids, standing, actor)
    if len(ids) > 1:
        raise RuntimeError(
            "When there are multiple pending interrupts, you must specify the interrupt id when resuming. "
            f"Pass Command(resume={{id: answer}}) with ids from {sorted(ids)}."
        )
    is_retry = _is_among(resume, standing.unfinished)
    if ids and (actor.expect or not is_retry):
        return Verdict({ids[0]: resume})
    if is_retry:
        return Verdict(is_repeat=True)
    if standing.unfinished:
        return _refuse(standing, actor, _CONTRADICTS)
    return _judge_unasked(resume, standing, actor)


def _judge_by_id(answers: Mapping[str, Any], ids: list[str], standing: Standing, actor: Actor) -> Verdict:
    taken = {id: answer for id, answer in answers.items() if id in ids}
    for id in sorted(answers.keys() - taken.keys()):
        if id not in standing.stored:
            return _refuse(standing, actor, f"has no open question with the id {id!r}")._replace(taken=taken)
        if not are_equal(answers[id], standing.stored[id]):
            return _refuse(standing, actor, _CONTRADICTS)._replace(taken=taken)
    return Verdict(taken, is_repeat=not taken)


def _judge_unasked(answer: Any, standing: Standing, actor: Actor) -> Verdict:
    """Judge an answer without an id, while no question is open."""
    is_repeat = _is_among(answer, standing.last)
    if is_repeat and not standing.has_ended:
        return Verdict(is_repeat=True)
    if actor.reviews or answer is False:
        raise ConflictError(
            f"Thread {standing.thread_id!r} has no open question for this answer. Nothing was changed. "
            f"{_TWO_WAYS}."
        )
    warning = _refuse(standing, actor, "has ended its run").warning if standing.has_ended else None
    return Verdict(is_early=not is_repeat, is_repeat=is_repeat, warning=warning)


_TWO_WAYS = "To let its run go on, call invoke(None, config). To end it, call reject(config, by=...)"
_CONTRADICTS = (
    "has no open question for this answer: someone has answered it otherwise. To go on with their answer, "
    'call invoke(None, config). To ask again, first call update_state(config, None, "__copy__")'
)


def _refuse(standing: Standing, actor: Actor, problem: str) -> Verdict:
    """Raise `ConflictError` for a reviewer; otherwise warn."""
    message = (
        f"Thread {standing.thread_id!r} {problem}. The answer reaches no question. Read the thread again."
    )
    if actor.reviews:
        raise ConflictError(message)
    return Verdict(warning=message)


def _is_among(answer: Any, others: Iterable[Any]) -> bool:
    return any(are_equal(answer, other) for other in others)


def is_addressed(resume: Any, known: Iterable[str]) -> bool:
    """Say whether a `resume` maps interrupt ids to answers, rather than being one answer."""
    if not isinstance(resume, dict):
        return False
    ids = set(known)
    return all(key in ids or (isinstance(key, str) and re.fullmatch("[0-9a-f]{32}", key)) for key in resume)


def standing_at(thread_id: str, head: Checkpoint) -> Standing:
    """Return what a head tells of its thread's questions."""
    stored: dict[str, Any] = {}
    unfinished = []
    for record in head.node_records():
        answers = {id: answer for id, (_, answer) in record.answers.items()}
        stored |= answers
        if record.status != DONE:
            # A task that was answered in advance has not paused.
            latest = [question.id for question in record.interrupts] or (answers if record.error else ())
            unfinished += [answers[id] for id in latest if id in answers]
    questions = open_questions(head)
    return Standing(
        thread_id, questions, stored, unfinished, has_ended=not (head.frontier.has_tasks or questions)
    )


def standing_in_fork(thread_id: str, past: Checkpoint, resume: Any) -> Standing:
    """Return the questions that a fork of a past checkpoint asks again, or for a bare answer, first."""
    asked = [list(record.all_questions.values()) for record in past.node_records()]
    questions = [question for each in asked for question in each]
    if not is_addressed(resume, (question.id for question in questions)):
        questions = [each[0] for each in asked if each]
    return Standing(thread_id, questions, has_ended=not past.frontier.has_tasks)


def with_audit(standing: Standing, audit: Sequence[AuditRecord], is_stopped: bool) -> Standing:
    """Add the answers of earlier steps. `is_stopped` says that the run has failed or ended."""
    earlier = {question.id: answer for record in audit for question, answer in record.answers}
    last = [answer for _, answer in audit[-1].answers] if audit and is_stopped else []
    return standing._replace(stored={**earlier, **standing.stored}, last=last)


def require_fit(question: Interrupt, answer: Any) -> None:
    """Raise `InvalidAnswerError` unless an answer fits the JSON Schema that its question has, if any."""
    if question.response_schema is None:
        return
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from pydantic_core import to_jsonable_python
    from referencing import Registry

    kind = validator_for(question.response_schema, default=Draft202012Validator)
    validator = kind(question.response_schema, registry=Registry())  # An empty one fetches no `$ref`.
    if (
        error := best_match(validator.iter_errors(to_jsonable_python(answer, serialize_unknown=True)))
    ) is not None:
        where = f" at {'.'.join(map(str, error.absolute_path))}" if error.absolute_path else ""
        problem = error.message
        if error.validator == "enum" and isinstance(choices := error.validator_value, list):
            problem = f"expected {' or '.join(map(repr, choices))}, not {error.instance!r}"
        raise InvalidAnswerError(
            f"The answer does not fit its question{where}: {problem}. The question stays open."
        )
