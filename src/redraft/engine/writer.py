"""One graph's place in a thread. Runs and edits both move it, and it stores each move."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack, cast

from redraft.engine import snapshot
from redraft.engine.clock import clock
from redraft.engine.effects import Effect, Steps
from redraft.engine.model.frontier import Frontier
from redraft.engine.model.notes import NO_NOTES, Details, Notes, Owner
from redraft.engine.model.plan import Plan
from redraft.engine.model.records import (
    EMPTY,
    NOBODY,
    Actor,
    Answered,
    AuditKind,
    AuditRecord,
    Checkpoint,
    Record,
    ThreadStatus,
)
from redraft.engine.ports import Guard, Journal, Recorder
from redraft.errors import ConflictError, InvalidEditError
from redraft.types import Durability


class Writer:
    """Holds the head of one graph. Without a journal, it moves the head and stores nothing."""

    __slots__ = (
        "plan",
        "journal",
        "ns",
        "actor",
        "guard",
        "durability",
        "notes",
        "recorder",
        "head",
        "has_amended",
    )

    head: Checkpoint
    """Set by `adopt`."""

    def __init__(
        self,
        plan: Plan,
        journal: Journal | None,
        ns: str = "",
        actor: Actor = NOBODY,
        guard: Guard | None = None,
        notes: Notes = NO_NOTES,
        durability: Durability = "async",
    ) -> None:
        self.plan, self.journal, self.ns, self.actor, self.guard = plan, journal, ns, actor, guard
        self.notes, self.durability = notes, durability
        self.recorder: Recorder | None = None
        self.has_amended = False

    @property
    def thread_id(self) -> str:
        return self.journal.thread_id if self.journal else ""

    @property
    def is_reviewed(self) -> bool:
        """Whether the call or its graph is written for reviewers. If not, its history is LangGraph's."""
        actor, guard = self.actor, self.guard
        return actor.by is not None or bool(actor.expect or actor.fence) or bool(guard and guard.is_declared)

    def open_thread(self) -> Steps[Checkpoint | None]:
        """Get ready to write, and return the head of the outermost graph, which must be the one expected."""
        assert self.journal is not None
        yield from self.journal.open()
        latest: Checkpoint | None = yield from self.journal.load("")
        self.require_expected(latest)
        return latest

    def require_expected(self, latest: Checkpoint | None) -> None:
        """Raise `ConflictError` unless this is the head that the caller expects."""
        found = latest.id if latest else ""
        for expected in (self.actor.expect, self.actor.fence):
            if expected is not None and expected != found:
                raise ConflictError(
                    f"Thread {self.thread_id!r} has moved on: its head is {found or 'gone'}, "
                    f"not {expected}. Nothing was changed. Read it again, then decide."
                )

    def load(self, ns: str, checkpoint_id: str) -> Steps[Checkpoint]:
        """Return the checkpoint that a caller named."""
        assert self.journal is not None
        found: Checkpoint | None = yield from self.journal.load(ns, checkpoint_id)
        if found is None:
            raise InvalidEditError(f"Thread {self.thread_id!r} has no checkpoint {checkpoint_id!r}")
        return found

    def adopt(self, head: Checkpoint | None) -> None:
        """Go on from a stored checkpoint, or with None, from a blank one that is never stored."""
        if head is None:
            self.head = Checkpoint(-1, "input", self.plan.fields.adopt({}), Frontier({}))
        else:
            self._take_over(head)
        if self.journal is not None:
            self.recorder = self.journal.recorder(self.ns, self.plan, head, self.durability)

    def _take_over(self, head: Checkpoint) -> None:
        if self.ns:  # A correction finds a subgraph's checkpoint without loading the latest.
            clock.advance(head.id)
        head.values = self.plan.fields.adopt(head.values)
        self.head = head
        if "gaps" in head.notes:
            self.note(gaps=head.notes["gaps"])
        if head.correction is not None:
            self.note(recall=head.correction)
        if self.durability == "exit" and head.is_correcting:
            self.durability = "async"  # Only its stored steps tell a recompute how far it has got.

    def go_back_to(self, past: Checkpoint) -> None:
        """Go on from a checkpoint that is not stored in this form, so that the next must stand alone."""
        assert self.journal is not None
        self.notes = cast(
            Notes, {name: note for name, note in self.notes.items() if name in ("metadata", "labels")}
        )
        self.adopt(past)
        self.journal.branch_off(self.ns)

    def settle_at(self, ns: str, owner: Owner) -> None:
        """Before `adopt`: take the namespace that holds this graph's memory."""
        self.ns = ns
        self.note(owner=owner)

    def note(self, **notes: Unpack[Notes]) -> None:
        """Add to the notes of the checkpoints to come."""
        self.notes = self.notes | notes

    def leave_correction(self) -> None:
        """Let the checkpoints to come reuse nothing."""
        if "recall" in self.notes:
            self.notes = self.notes.copy()
            del self.notes["recall"]

    def move_to(self, head: Checkpoint, changed: Iterable[str], finished: Sequence[Record] = ()) -> None:
        """Make a checkpoint the child of the present one, and the head."""
        head.notes = self.notes
        if self.recorder is not None:
            self.recorder.checkpoint(head, changed, finished)
        self.head = head

    def keep(self, record: Record) -> None:
        """Add or replace the record of one of the head's tasks, from any thread."""
        if self.recorder is not None:
            self.recorder.task(record)
        self.head.tasks[record.key] = record

    def amend(self, changed: Iterable[str]) -> None:
        """Store a change to the head itself."""
        self.has_amended = True
        if self.recorder is not None:
            self.recorder.amend(self.head, changed)

    def flush(self) -> None:
        """Store what was changed in place, and what `durability="exit"` held back."""
        if self.recorder is not None:
            self.recorder.settle(self.head)
            self.recorder.flush(self.head)

    def close(self, status: ThreadStatus) -> Steps[None]:
        """Commit, and let go of the thread. With nothing due, it is idle unless it has failed."""
        assert self.journal is not None
        due, questions = snapshot.unfinished(self.plan, self.head), snapshot.open_questions(self.head)
        yield from self.journal.close(status if due or status == "error" else "idle", due, questions)

    def commit(self) -> Effect | None:
        if self.journal is None:
            return None
        return self.journal.commit(self.durability == "sync")

    def audit(
        self,
        kind: AuditKind,
        changes: Mapping[str, tuple[Any, Any]] = EMPTY,
        details: Details | None = None,
        source: str | None = None,
        answers: Sequence[Answered] = (),
        ns: str | None = None,
    ) -> None:
        """Note what the caller did at the head. `ns` names a subgraph that it concerns."""
        if self.journal is not None:
            by, reason, at = self.actor.by, self.actor.reason, self.head.stamp()
            self.journal.audit(
                AuditRecord(kind, by, reason, at, ns or self.ns, changes, answers, details or {}, source)
            )
