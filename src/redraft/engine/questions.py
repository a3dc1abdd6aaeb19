"""The questions that nodes ask: giving each its id, and finding its answer."""

from __future__ import annotations

from _thread import RLock
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from redraft._context import REPLAY, SCOPE
from redraft.engine.interrupts import require_fit
from redraft.engine.model.fields import are_equal, deep_copy
from redraft.engine.model.records import DONE, GATE, PAUSED, Answered, Record
from redraft.errors import GraphInterrupt
from redraft.types import Interrupt

if TYPE_CHECKING:
    from redraft.engine.answers import Answers
    from redraft.engine.ports import Replayer
    from redraft.engine.run import Run
    from redraft.engine.task import Task

LOCK = RLock()
"""Guards the little that tasks on several threads change in the task around them."""
Holds: TypeAlias = Callable[[Any, Any], bool]
"""Given a question as it was shown, and its answer: says whether that holds for what is asked now."""


def ask(task: Task, value: Any, schema: Any, *, is_own: bool = True, holds: Holds | None = None) -> Any:
    """Return the answer to a task's next question, or raise `GraphInterrupt`.

    A question that is not the node's own, but a correction's, leaves no trace in what the node asked.
    """
    scope = SCOPE.get()
    prefix, position = f"{task.ns}{scope}#", task.number(f"ask{scope}")
    holders = task.lineage()
    top, answers = holders[-1], task.run.answers
    ledger = next(filter(None, (holder.ledger for holder in holders)), None)
    is_redrafted = ledger is not None and ledger.note_question() and is_own
    with LOCK:
        id = _identify(task, top.record, value, prefix, position)
        question = Interrupt(value, id, response_schema=_json_schema(schema))
        if is_redrafted or (holds is not None and _is_outdated(top.record, answers, question, holds)):
            # Nobody has seen this text, whoever made the edit that led to it.
            question = _renewed(top.record, answers, question)
        elif id in top.record.unseen:
            question = _after_edit(top.record, answers, question)
        stored = top.record.answers.get(question.id)
        carried = _carried_over(task, question) if is_own and stored is None else None
        found = stored or answers.find(top.record, question) or carried or _unaddressed(task, question)
    if found is None:
        raise GraphInterrupt((question,))
    is_new = stored is None and found is not carried
    answer = _validated(top, question, found[1], schema, is_new)
    with LOCK:
        if is_new and not task.over and not answers.accept(top.record, question, found):
            raise GraphInterrupt((question,))
        if is_own:
            task.record.asked = [*task.record.asked, question.id]
        for holder in holders:
            holder.record.answers = {**holder.record.answers, question.id: stored or (question, found[1])}
        if stored is None and not task.over:
            _keep_answers(top)
    if is_own:
        task.note_in_calls("asked", [question.id])
    return answer


def ask_between_steps(run: Run, topic: str, values: Mapping[str, Any], schema: Any) -> dict[str, Any]:
    """Return, by key, the answers to questions that no node asks. Pause for the first that has none."""
    head = run.head
    gate = head.tasks[GATE].copy() if GATE in head.tasks else Record(GATE, GATE)
    holder = run.parent.lineage()[-1].record if run.parent else gate
    answers = {}
    for key, value in values.items():
        with LOCK:
            id = _id_at(holder, f"{run.ns} {head.anchor or head.stamp()} {topic} ", key)
            question = Interrupt(value, id, response_schema=schema)
            if id in holder.unseen:
                question = _after_edit(holder, run.answers, question)
        if (answered := answer_given(run, holder, question)) is None:
            run.writer.keep(gate.copy(status=PAUSED, interrupts=(question,), answers=holder.answers))
            raise GraphInterrupt((question,))
        answers[key] = answered[1]
    if GATE in head.tasks:
        run.writer.keep(gate.copy(status=DONE, answers=holder.answers))
        del head.tasks[GATE]
    return answers


def answer_given(run: Run, holder: Record, question: Interrupt) -> Answered | None:
    """Return the answer to a question that has its id already, once it is known to fit its JSON Schema."""
    with LOCK:
        if question.id not in holder.answers and (found := run.answers.find(holder, question)) is not None:
            require_fit(question, found[1])
            run.answers.accept(holder, question, found)
        return holder.answers.get(question.id)


def _keep_answers(top: Task) -> None:
    """Store what must be known of a task that is under way, should it have to start again."""
    top.run.writer.keep(top.record.copy(status=PAUSED, writes=[], children=(), held=False))


def _identify(task: Task, holder: Record, value: Any, prefix: str, position: int) -> str:
    """Return the id of a question: that of its position, unless racing code asked it in another before."""
    own = _id_at(holder, prefix, position)
    earlier, asked = holder.all_questions, task.record.asked
    if own not in asked and (own not in earlier or are_equal(earlier[own].value, value)):
        return own
    ids = (_id_at(holder, prefix, other) for other in range(len(earlier) + 1))
    free = [id for id in ids if id not in asked]
    for id in free:
        if id in earlier and are_equal(earlier[id].value, value):
            return id
    return own if own in free else free[0]


def _id_at(holder: Record, prefix: str, position: int | str) -> str:
    id = Interrupt.from_ns(None, f"{prefix}{position}").id
    while id in holder.retired:
        id = _successor(id)
    return id


def _successor(id: str) -> str:
    return Interrupt.from_ns(None, id).id


def _after_edit(record: Record, answers: Answers, question: Interrupt) -> Interrupt:
    """Return a question that was first asked before an edit. If it has changed, it gets a new id."""
    id = question.id
    if (id in record.answers or answers.has_answer(id)) and answers.covers(record, id):
        return question
    return _renewed(record, answers, question)


def _is_outdated(record: Record, answers: Answers, question: Interrupt, holds: Holds) -> bool:
    shown = record.all_questions.get(question.id)
    answered = record.answers.get(question.id) or answers.find(record, question)
    return shown is not None and answered is not None and not holds(shown.value, answered[1])


def _renewed(record: Record, answers: Answers, question: Interrupt) -> Interrupt:
    """Return a question as it is if it was asked in the same words before, and otherwise with a new id."""
    id = question.id
    earlier = record.all_questions.get(id)
    record.unseen = {other: edits for other, edits in record.unseen.items() if other != id}
    if earlier is None or are_equal(earlier.value, question.value):
        return question
    renewed = Interrupt(question.value, _successor(id), response_schema=question.response_schema)
    record.retired = [*record.retired, id]
    record.answers = {other: pair for other, pair in record.answers.items() if other != id}
    record.interrupts = [*(other for other in record.interrupts if other.id != id), renewed]
    answers.retire(id)
    return renewed


def _carried_over(task: Task, question: Interrupt) -> Answered | None:
    """Return the answer that this very question got before a correction, or in the thread being replayed."""
    replay: Replayer | None = REPLAY.get()
    if replay is not None:
        return replay.answer(task, question)
    earlier = task.revision.earlier_answers if task.revision and task.caller is None else ()
    position = len(task.record.asked)
    if position < len(earlier) and are_equal(earlier[position][0], question.value):
        return question, earlier[position][1]
    return None


def _unaddressed(task: Task, question: Interrupt) -> Answered | None:
    """Return an answer without this question's id. It serves only the step that the thread waited at."""
    root = task.run.root
    if root.resumed is None:
        return None
    moved_on = [outer.run for outer in task.lineage() if outer.run.resumed is None]
    # A correction starts a subgraph anew, and what that then asks may rest on the corrected value.
    is_later = bool(moved_on) and (
        root.reuse is not None or (root.writer.is_reviewed and any(run.continues for run in moved_on))
    )
    return root.answers.find_unaddressed(question, may_be_early=not is_later)


def _validated(top: Task, question: Interrupt, answer: Any, schema: Any, is_new: bool) -> Any:
    """Return a copy of the answer, as its schema has it. The node may change it, and then start again."""
    try:
        if is_new and isinstance(schema, dict) and top.run.writer.actor.reviews:
            require_fit(question, answer)
        return _parse(answer if isinstance(answer, str | int) else deep_copy(answer), schema)
    except ValueError:
        with LOCK:
            if question.id not in top.record.all_questions:  # It was answered in advance.
                top.record.interrupts = (*top.record.interrupts, question)
        raise


def _json_schema(schema: Any) -> Any:
    if schema is None or isinstance(schema, dict):
        return schema
    from pydantic import TypeAdapter

    return TypeAdapter(schema).json_schema()


def _parse(answer: Any, schema: Any) -> Any:
    if schema is None or isinstance(schema, dict):
        return answer
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(schema).validate_python(answer)
    except ValidationError as error:
        error._invalid_resume = True  # type: ignore[attr-defined]
        raise
