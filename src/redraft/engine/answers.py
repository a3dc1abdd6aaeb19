"""The answers that one call brings to a thread, until its tasks have taken them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from redraft.engine.model.fields import are_equal
from redraft.engine.model.records import EMPTY, GATE, Answered, Checkpoint, Record
from redraft.engine.writer import Writer
from redraft.types import Interrupt


class HeldUpdate(NamedTuple):
    """A `Command`'s update, which is stored only once the answers beside it are accepted."""

    head: Checkpoint
    """The head as the update would leave it."""
    store: Callable[[], None]


class Answers:
    """Shared by all the graphs of a call. Its tasks use it under `questions.LOCK`."""

    may_release: bool = True
    """Whether the call lets the run past a breakpoint at which it waited."""
    held: HeldUpdate | None = None
    _has_released = _minds_early = False
    _unvalidated: Mapping[str, Answered] = EMPTY
    """By id: the answers that count only once their node has asked again."""
    _awaited: Collection[str] = ()
    """The ids of those that the held update waits for."""
    _heirs: Mapping[str, str] = EMPTY
    """By the key of a Send that the update made anew: the id of the question of the one that it replaces."""
    _early: Sequence[Any] = ()
    """An answer that was given with no question open."""
    _for_fork: Sequence[tuple[Any, Any]] = ()
    """The values of a past checkpoint's questions, with the answers to give when its fork asks again."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def release_breakpoint(self) -> bool:
        """Say whether the run may pass a breakpoint at which it waited, and audit who lets it."""
        if self.may_release and not self._has_released and self._writer.actor.by is not None:
            self._has_released = True
            self._writer.audit("answer")
        return self.may_release

    def hold_breakpoints(self) -> None:
        self.may_release = False

    def give_early(self, answer: Any, *, is_warned_of: bool) -> None:
        self._early, self._minds_early = (answer,), self._writer.is_reviewed and not is_warned_of

    def give_to_fork(self, answers: Iterable[Answered]) -> None:
        self._for_fork = [(question.value, answer) for question, answer in answers]

    def give(self, taken: Mapping[str, Any], update: HeldUpdate | None, replaced: Mapping[str, str]) -> None:
        """Take in answers to the head's open questions, and store those that count at once.

        `update` came beside them, and `replaced` maps the keys of the Sends that it changes to the new.
        """
        unvalidated, awaited, heirs = {}, set(), {}
        for record in self._writer.head.node_records():
            for question in record.questions:
                if question.id not in taken:
                    continue
                if update is not None and record.key not in update.head.tasks:
                    if not (record.key in replaced and self._can_pass_on(record)):
                        _warn(
                            self._writer,
                            f"the update withdrew the question {question.id!r}, so its answer is not used",
                        )
                        continue
                    heirs[replaced[record.key]] = question.id
                    awaited.add(question.id)
                elif record.key != GATE and (
                    question.response_schema is not None or not self.covers(record, question.id)
                ):
                    awaited.add(question.id)
                unvalidated[question.id] = question, taken[question.id]
        self._unvalidated, self._awaited, self._heirs, self.held = unvalidated, awaited, heirs, update
        if update is None or not awaited:
            self.store_update()

    def _can_pass_on(self, record: Record) -> bool:
        """Say whether the answer to a Send's question may go to the first that its replacement asks."""
        return len(record.all_questions) == 1 and self.covers(record, record.interrupts[0].id)

    def covers(self, record: Record, id: str) -> bool:
        """Say whether the answer to a question holds for the edits since it was asked.

        One that the caller gives now does if they have seen or made those edits. One that is stored does only
        if the caller gave it, and made them.
        """
        actor = self._writer.actor
        made_all = all(by == actor.by for by, _ in record.unseen.get(id, ()))
        if id in record.answers:
            return made_all and record.answered_by.get(id) == actor.by
        return made_all or bool(actor.expect)

    def store_update(self) -> None:
        """Store the held update, if any, and the answers that need no more checking."""
        held, self.held = self.held, None
        if held is not None:
            held.store()
        stored = []
        for record in self._writer.head.node_records():
            ready = [
                q.id for q in record.questions if q.id in self._unvalidated and q.id not in self._awaited
            ]
            if ready:
                answered = record.copy()
                for id in ready:
                    self._note(answered, self._unvalidated[id])
                    stored.append(self._unvalidated[id])
                self._writer.keep(answered)
        if stored:
            self._writer.audit("answer", answers=stored)

    def drop_update(self) -> None:
        """Forget the held update, and every answer beside it."""
        self.held, self._unvalidated, self._awaited, self._heirs = None, EMPTY, (), EMPTY

    def waits_for(self, record: Record) -> bool:
        """Say whether a task of the outermost graph has yet to accept an answer."""
        return record.key in self._heirs or any(question.id in self._awaited for question in record.questions)

    def has_answer(self, id: str) -> bool:
        return id in self._unvalidated

    def find(self, holder: Record, question: Interrupt) -> Answered | None:
        """Return this call's answer to a question. `holder` is the task of the outermost graph around it."""
        if (old := self._heirs.get(holder.key)) is not None:
            self._heirs = {key: id for key, id in self._heirs.items() if id != old}
            self._unvalidated = {**self._unvalidated, question.id: (question, self._unvalidated[old][1])}
            self._awaited = {*self._awaited, question.id} - {old}
        return self._unvalidated.get(question.id)

    def find_unaddressed(self, question: Interrupt, *, may_be_early: bool) -> Answered | None:
        """Return, and use up, an answer that was given before the question had this id."""
        for entry in self._for_fork:
            if are_equal(entry[0], question.value):
                self._for_fork = [other for other in self._for_fork if other is not entry]
                return question, entry[1]
        if self._early and may_be_early:
            (answer,), self._early = self._early, ()
            return question, answer
        return None

    def accept(self, holder: Record, answered: Answered) -> bool:
        """Store an answer that fits. Return False if it must wait until others are known to fit too."""
        id = answered[0].id
        self._awaited = set(self._awaited) - {id}
        if self.held is not None:
            if self._awaited:
                return False
            self.store_update()
        stored = self._writer.head.tasks.get(holder.key)
        if stored is None or id not in stored.answers:
            self._writer.audit("answer", answers=[answered])
        self._note(holder, answered)
        for pair in stored.answers.values() if stored is not None else ():
            if pair[0].id in self._unvalidated:
                self._note(holder, pair)
        return True

    def _note(self, record: Record, answered: Answered) -> None:
        id, by = answered[0].id, self._writer.actor.by
        record.answers = {**record.answers, id: answered}
        if by is not None:
            record.answered_by = {**record.answered_by, id: by}
        if id in record.unseen:
            record.unseen = {other: edits for other, edits in record.unseen.items() if other != id}

    def retire(self, id: str) -> None:
        """Learn that a question has changed, so that its answer is not used."""
        if self.held is not None and id in self._awaited:
            self.drop_update()
            _warn(
                self._writer,
                "an edit changed the question, so the answer and the update beside it are not used",
            )

    def warn_of_early(self) -> None:
        """Warn if no question took an early answer. Programs without reviewers often pass `True` as one."""
        if self._early and self._minds_early:
            _warn(self._writer, "no question was open or asked, and the run went on whatever the answer said")


def _warn(writer: Writer, what: str) -> None:
    warnings.warn(f"In thread {writer.thread_id!r}, {what}. Read the thread again.", stacklevel=2)
