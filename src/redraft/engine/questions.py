"""The questions that nodes ask, and finding the answer to each."""

from __future__ import annotations

from _thread import RLock
from typing import TYPE_CHECKING, Any

from redraft._context import SCOPE
from redraft.engine.model.fields import are_equal, deep_copy
from redraft.engine.model.records import PAUSED, Record
from redraft.errors import GraphInterrupt
from redraft.types import Interrupt

if TYPE_CHECKING:
    from redraft.engine.run import Run
    from redraft.engine.task import Task

LOCK = RLock()
"""Guards the little that tasks on several threads change in the task around them."""


def ask(task: Task, value: Any, schema: Any) -> Any:
    """Return the answer to a task's next question, or raise `GraphInterrupt`."""
    scope = SCOPE.get()
    position = task.number(f"ask{scope}")
    holders = task.lineage()
    top = holders[-1]
    root = top.run
    prefix = f"{task.ns}{scope}#"
    question = Interrupt.from_ns(value, f"{prefix}{position}")
    if schema is not None:
        question.response_schema = _json_schema(schema)
    with LOCK:
        if top.interrupts or top.answers or task.asked:
            question.id = _unswapped(task, top, question, prefix)
        known = top.answers.get(question.id)
        found = known or root.offered.get(question.id) or _unaddressed(task, root, question)
    if found is None:
        raise GraphInterrupt((question,))
    try:
        # The node may change its answer, and must get the same one should it start again.
        answer = _parse(found[1] if isinstance(found[1], (str, int)) else deep_copy(found[1]), schema)
    except ValueError:
        with LOCK:
            if all(other.id != question.id for other in top.interrupts):  # It was answered in advance.
                top.interrupts = (*top.interrupts, question)
        raise
    with LOCK:
        task.asked = [*task.asked, question.id]
        for holder in holders:
            holder.remember(*found)
        if known is None and not task.over:
            root.keep(_as_paused(top))
            if found[0] is not question:
                root.audit("answer", answers=[found])
    return answer


def _as_paused(task: Task) -> Record:
    """Return what must be known of a task that is under way, should it have to start again."""
    record = Record(task.key, task.name)
    record.assume(task, but=("children", "held"))
    record.status, record.writes = PAUSED, []
    return record


def _unaddressed(task: Task, root: Run, question: Interrupt) -> tuple[Interrupt, Any] | None:
    """Find an answer that was given before the question had this id."""
    before = task.prior.get(len(task.asked))
    if before is not None and are_equal(before[0], question.value):
        return question, before[1]
    if root.resumed is None:
        return None
    asked = Interrupt(question.value, question.id, response_schema=question.response_schema)
    for entry in root.unasked:
        if are_equal(entry[0], question.value):
            root.unasked = [other for other in root.unasked if other is not entry]
            return asked, entry[1]
    if root.spare and not _is_past_its_step(task, root):
        (answer,), root.spare = root.spare, ()
        return asked, answer
    return None


def _is_past_its_step(task: Task, root: Run) -> bool:
    """Where a subgraph was waiting, a reviewer's answer is for its next step, not for all that follow.

    A correction starts the subgraph anew, and what it then asks may rest on the corrected value.
    """
    moved_on = [outer.run for outer in task.lineage() if outer.run.resumed is None]
    if not moved_on:
        return False
    return "recall" in root.notes or (root.is_reviewed and any(run.continues for run in moved_on))


def _unswapped(task: Task, top: Task, question: Interrupt, prefix: str) -> str:
    """Return the id under which this very question was asked, if racing code reached it out of turn."""
    earlier = {q.id: q for q in (*top.interrupts, *(q for q, _ in top.answers.values()))}
    own = earlier.get(question.id)
    if own is None and question.id not in task.asked:
        return question.id
    if own is not None and question.id not in task.asked and are_equal(own.value, question.value):
        return question.id
    ids = [Interrupt.from_ns(None, f"{prefix}{i}").id for i in range(len(earlier) + 1)]
    free = [id for id in ids if id not in task.asked]
    same = (id for id in free if id in earlier and are_equal(earlier[id].value, question.value))
    return next(same, question.id if question.id in free else free[0])


def _json_schema(schema: Any) -> Any:
    if isinstance(schema, dict):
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
