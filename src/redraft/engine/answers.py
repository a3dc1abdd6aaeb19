"""The answers that one call brings to a thread, until its tasks have taken them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from redraft.engine.model.fields import are_equal
from redraft.engine.model.records import GATE, Answered, Checkpoint, Record
from redraft.engine.snapshot import open_questions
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
    _early: Sequence[Any] = ()
    """An answer that was given with no question open."""
    _for_fork: Sequence[tuple[Any, Any]] = ()
    """The values of a past checkpoint's questions, with the answers to give when its fork asks again."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._unvalidated: dict[str, Answered] = {}
        """By question id: the call's answers. Some count only once their node has asked again."""
        self.given: dict[str, Answered] = {}
        """By question id: those that have been stored."""
        self._awaited: set[str] = set()
        """The ids of those that have yet to be accepted. A held update waits for them."""
        self._outdated: set[str] = set()
        """The ids of those among them whose question is from before an edit that the caller has not seen."""
        self._heirs: dict[str, Answered] = {}
        """By the key of a Send that the update made anew: the answer to the one that it replaces."""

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
        self.held, self._unvalidated, self._awaited, self._outdated, self._heirs = (
            update,
            {},
            set(),
            set(),
            {},
        )
        for record in self._writer.head.node_records():
            for question in record.questions:
                if question.id not in taken:
                    continue
                if update is None or record.key in update.head.tasks:
                    self._offer(record, (question, taken[question.id]))
                elif (
                    record.key in replaced
                    and len(record.all_questions) == 1
                    and self.covers(record, question.id)
                ):
                    self._heirs[replaced[record.key]] = question, taken[question.id]
                else:
                    self._warn(f"the update withdrew the question {question.id!r}, so its answer is not used")
        if update is None or not (self._awaited or self._heirs):
            self.store_update()

    def _offer(self, record: Record, answered: Answered) -> None:
        question = answered[0]
        self._unvalidated[question.id] = answered
        if not self.covers(record, question.id):
            self._outdated.add(question.id)
        if question.id in self._outdated or (question.response_schema is not None and record.key != GATE):
            self._awaited.add(question.id)

    def covers(self, record: Record, id: str) -> bool:
        """Say whether the answer to a question holds for the edits since it was asked.

        One that the caller gives now does if they have seen or made those edits. One that was stored before
        them does only as in LangGraph: for a caller who gave it, made them, and is no reviewer.
        """
        actor = self._writer.actor
        made_all = all(by == actor.by for by, _ in record.unseen.get(id, ()))
        if id in record.answers:
            return made_all and record.answered_by.get(id) == actor.by and not actor.reviews
        return made_all or bool(actor.expect)

    def store_update(self) -> None:
        """Store the held update, if any, and the answers beside it that need no more checking."""
        held, self.held = self.held, None
        if held is not None:
            held.store()
        sure, stored = self._unvalidated.keys() - self._awaited, []
        for record in self._writer.head.node_records():
            if ready := [
                self._unvalidated[question.id] for question in record.questions if question.id in sure
            ]:
                record = record.copy()
                for answered in ready:
                    self._note(record, answered)
                self._writer.keep(record)
                stored += ready
        if stored:
            self._writer.audit("answer", answers=stored)

    def drop_update(self) -> None:
        """Forget the held update, and every answer beside it."""
        self.held, self._unvalidated, self._awaited, self._outdated, self._heirs = None, {}, set(), set(), {}

    def waits_for(self, record: Record) -> bool:
        """Say whether a task of the outermost graph has yet to accept an answer."""
        return record.key in self._heirs or any(question.id in self._awaited for question in record.questions)

    def has_answer(self, id: str) -> bool:
        return id in self._unvalidated

    def find(self, holder: Record, question: Interrupt) -> Answered | None:
        """Return this call's answer to a question. `holder` is the task of the outermost graph around it."""
        return self._heirs.get(holder.key) or self._unvalidated.get(question.id)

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

    def accept(self, holder: Record, question: Interrupt, answered: Answered) -> bool:
        """Store an answer that fits. Return False if it must wait until others are known to fit too."""
        if self._heirs.pop(holder.key, None) is not None:
            self._unvalidated[question.id] = answered
        self._awaited.discard(question.id)
        self._outdated.discard(question.id)
        if self.held is not None:
            if self._awaited or self._heirs:
                return False
            self.store_update()
        stored = self._writer.head.tasks.get(holder.key, holder).answers
        if question.id not in stored:
            self._writer.audit("answer", answers=[answered])
        self._note(holder, (question, answered[1]))
        for id in stored.keys() & self._unvalidated.keys():
            self._note(holder, stored[id])
        return True

    def _note(self, record: Record, answered: Answered) -> None:
        id, by = answered[0].id, self._writer.actor.by
        record.answers = {**record.answers, id: answered}
        self.given[id] = answered
        if by is not None:
            record.answered_by = {**record.answered_by, id: by}
        if id in record.unseen:
            record.unseen = {other: edits for other, edits in record.unseen.items() if other != id}

    def retire(self, id: str) -> None:
        """Learn that a question has changed, so that its answer is not used."""
        if self.held is not None and id in self._awaited:
            self.drop_update()
            self._warn("an edit changed the question, so the answer and the update beside it are not used")
        self._awaited.discard(id)
        self._outdated.discard(id)

    def note_unasked(self, asked: Iterable[Interrupt], still_open: Iterable[Interrupt] = ()) -> bool:
        """Say whether an edit that the caller had not seen has let a node go on without asking these again.

        Their answers, which may be refusals, are then audited though they were not used.
        """
        unasked = self._outdated - {question.id for question in still_open}
        ids = [question.id for question in asked if question.id in unasked]
        if ids:
            self._awaited.difference_update(ids)
            self._outdated.difference_update(ids)
            self._writer.audit("ask_again", answers=[self._unvalidated.pop(id) for id in ids])
            self._warn("the node no longer asks after someone's edit, so the answer is not used")
        return bool(ids)

    def warn_of_unused(self) -> None:
        """Warn of the answers that no question took. Programs without reviewers often pass `True` early."""
        if self._early and self._minds_early:
            self._warn("no question was open or asked, and the run went on whatever the answer said")
        if any(question.id in self._awaited for question in open_questions(self._writer.head)):
            self._warn("the run stopped before an answer was used, so its question is still open")

    def _warn(self, what: str) -> None:
        warnings.warn(f"In thread {self._writer.thread_id!r}, {what}. Read the thread again.", stacklevel=2)
