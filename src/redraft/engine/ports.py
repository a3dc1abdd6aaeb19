"""What the engine needs from the layers above it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from redraft.engine.effects import Effect, Steps, TaskGroup
from redraft.engine.model.plan import Plan
from redraft.engine.model.records import AuditRecord, Checkpoint, Record, ThreadStatus
from redraft.types import Durability, Interrupt


class Recorder(Protocol):
    """Keeps one graph's checkpoints and tasks. Nothing is durable until its journal commits."""

    def task(self, record: Record) -> None:
        """Keep a task of the current checkpoint. Called from any thread."""

    def checkpoint(self, head: Checkpoint, changed: Iterable[str], finished: Sequence[Record] = ()) -> None:
        """Give `head` an id and keep it, with the not yet kept tasks of its parent and its own `tasks`."""

    def amend(self, head: Checkpoint, changed: Iterable[str]) -> None:
        """Keep a change to the values or frontier of the current checkpoint, made before its step ends."""

    def settle(self, head: Checkpoint, *, undo: bool = False) -> None:
        """Compare the values with what was kept. Keep any change made in place, or `undo` it."""

    def flush(self, head: Checkpoint) -> None:
        """Keep what `durability="exit"` held back."""


class Journal(Protocol):
    """One call's access to one thread."""

    thread_id: str
    is_log: bool
    """False for a saver that keeps whole checkpoints, and so offers no `acts` or `line`."""
    is_inherited: bool
    """True in a process that was forked during the run. Its parent goes on, so it must not end the run."""

    def open(self) -> Steps[None]:
        """Get ready to write. Raise `ThreadBusyError` if a run is executing."""

    def load(self, ns: str, checkpoint_id: str | None = None, *, before: str | None = None) -> Steps[Any]:
        """Return a `Checkpoint`: the named one, or the latest (before another). None if there is none.

        Once the latest has been loaded, new ids sort after it.
        """

    def history(
        self, ns: str, before: str | None, limit: int, metadata: Mapping[str, Any] | None
    ) -> Steps[list[Checkpoint]]:
        """Return up to `limit` checkpoints whose metadata matches, newest first."""

    def recorder(self, ns: str, plan: Plan, head: Checkpoint | None, durability: Durability) -> Recorder:
        """Start keeping what follows `head`, which `load` returned."""

    def branch_off(self, ns: str) -> None:
        """Make the next checkpoint stand alone, even if its parent is the latest."""

    def audit(self, act: AuditRecord) -> None: ...

    def acts(self) -> Steps[list[AuditRecord]]: ...

    def line(self, ns: str) -> Steps[dict[str, Checkpoint]]:
        """Return all the checkpoints of a namespace, by id. Their values are decoded when first used."""

    def commit(self, sync: bool) -> Effect | None:
        """Commit what has gathered. Return the effect that does so, if it needs one.

        The first commit claims the thread, or raises `ConflictError` if that has changed since `open`.
        """

    def close(self, status: ThreadStatus, next: Sequence[str], questions: Sequence[Interrupt]) -> Steps[None]:
        """Commit to disk, and end the claim. Without a claim, this fails as a first commit would."""

    def park(self, consumer: object | None, group: TaskGroup | None = None) -> None:
        """Say that the run waits for its stream's consumer, while `group` works; or, with None, goes on."""

    def drop(self, *, abandoned: bool = False) -> None:
        """End the claim without I/O. What was not committed is lost."""
