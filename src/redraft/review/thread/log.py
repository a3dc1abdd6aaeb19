"""Reading a thread from its log. This needs no graph, and so runs nobody's code."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from redraft._time import moment
from redraft.channels.base import MISSING
from redraft.checkpoint.journals import journal_for
from redraft.drivers.blocking import serve
from redraft.engine import snapshot
from redraft.engine.clock import timestamp
from redraft.engine.edits import unreached
from redraft.engine.model.addresses import nodes_of
from redraft.engine.model.records import RETURNED, Checkpoint, ThreadStatus, metadata_of
from redraft.engine.ports import Journal
from redraft.errors import InvalidEditError, ThreadNotFoundError
from redraft.review.audit import AuditEntry, read_audit, require_log
from redraft.review.branch import Archive, Branch, Path
from redraft.review.calls import Call, Placed, calls_on, effects_of
from redraft.review.correction.old_calls import unapplied
from redraft.review.origins import find_origin
from redraft.review.steps import Step, find, step_of
from redraft.types import PregelTask, StateSnapshot

__all__ = ["CheckpointInfo", "PendingSend", "ThreadLog", "ThreadStatus", "nodes_of"]

_PAGE = 200


class CheckpointInfo:
    """One checkpoint of the outermost graph. Its values are decoded only when they are used."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self.id, self.parent_id = checkpoint.id, checkpoint.parent
        self.step, self.source = checkpoint.step, checkpoint.source

    @property
    def at(self) -> datetime:
        """When it was made."""
        return moment(self._checkpoint.at)

    @property
    def next(self) -> list[str]:
        """The node of each task that was due."""
        return [name for _, name in self._checkpoint.frontier.entries()]

    @property
    def metadata(self) -> dict[str, Any]:
        """The metadata that a snapshot of it shows."""
        return metadata_of(self._checkpoint)

    @property
    def values(self) -> Mapping[str, Any]:
        """Every field that has a value."""
        return dict(self._checkpoint.values)


class PendingSend(NamedTuple):
    """A `Send` whose task has yet to finish."""

    node: str
    arg: Any
    is_handed_over: bool
    """A node made it with `Command(goto=...)`, so no edit reaches it. A router makes the others again."""
    step: str
    """The id of its task."""


class Failure(NamedTuple):
    """The error that a node ended with."""

    path: tuple[str, ...]
    """The node, after those that it ran inside of."""
    kind: str
    """The name of the error's class. Empty where only its `repr` was stored, which is then the message."""
    message: str


class ThreadLog:
    """The stored records of one thread. Of a view's parts, only this one knows their form."""

    def __init__(self, saver: Any, thread_id: str) -> None:
        self._saver, self._id = saver, thread_id
        self._branches: dict[str, Branch | None] = {}

    @property
    def _journal(self) -> Journal:
        return journal_for(self._saver, self._id, {})

    @cached_property
    def _archive(self) -> Archive:
        return serve(Archive.open(self._journal))

    def _load(self, checkpoint_id: str | None, ns: str = "") -> Checkpoint:
        """Return a checkpoint. Once the steps have been read, it is at hand."""
        found: Checkpoint | None = None
        if self._branches and checkpoint_id is not None:
            found = serve(self._archive.checkpoint(ns, checkpoint_id))
        found = found or serve(self._journal.load(ns, checkpoint_id))
        if found is None:
            raise ThreadNotFoundError(f"Thread {self._id!r} has no checkpoint {checkpoint_id!r}.")
        return found

    def _branch(self, head: str) -> Branch | None:
        if head not in self._branches:
            require_log(self._journal, "Reading steps")
            self._branches[head] = serve(self._archive.branch("", head))
        return self._branches[head]

    def _paths(self, head: str) -> list[Path]:
        branch = self._branch(head)
        return serve(self._archive.walk(branch)) if branch else []

    def read_latest(self) -> str:
        """Read and keep the checkpoints that lead to the head, and return its id."""
        head = serve(self._archive.latest())
        return head.id if head else ""

    def history(self) -> Iterator[CheckpointInfo]:
        """Yield the checkpoints of all branches, newest first."""
        journal, before = self._journal, None
        while page := serve(journal.history("", before, _PAGE, None)):
            yield from map(CheckpointInfo, page)
            before = page[-1].id

    def checkpoints(self) -> list[CheckpointInfo]:
        """Return the checkpoints of all branches, oldest first."""
        line = serve(self._archive.line(""))
        return [CheckpointInfo(line[id]) for id in sorted(line)]

    def state(self, checkpoint_id: str | None) -> StateSnapshot:
        """Return a snapshot without what only the graph knows: subgraphs, and an unfinished step's writes."""
        config: Any = {"configurable": {"thread_id": self._id}}
        head: Checkpoint | None = serve(self._journal.load("", checkpoint_id))
        if head is None:
            return StateSnapshot({}, (), config, None, None, None, (), ())
        config["configurable"]["checkpoint_id"] = head.id
        failed = [
            PregelTask(head.task_id("", record.key), record.name, (), str(record.error))
            for record in head.tasks.values()
            if record.error is not None
        ]
        return StateSnapshot(
            values=dict(head.values),
            next=snapshot.unfinished(None, head),
            config=config,
            metadata=metadata_of(head),
            created_at=timestamp(head.at),
            parent_config=None,
            tasks=tuple(failed),
            interrupts=tuple(snapshot.open_questions(head)),
        )

    @property
    def has_audit(self) -> bool:
        """Whether the saver keeps what people did. One of whole checkpoints does not."""
        return self._journal.is_log

    def audit(self) -> list[AuditEntry]:
        """Return all that people did to the thread, oldest first."""
        return serve(read_audit(self._journal))

    def steps(self, head: str) -> list[Step]:
        """Return the finished steps of the branch that ends at `head`, oldest first."""
        return [step_of(path) for path in self._paths(head) if path[-1].is_finished]

    def latest_steps(self, head: str) -> Iterator[Step]:
        """Yield the same steps newest first, decoding each only when it is reached."""
        return (step_of(path) for path in reversed(self._paths(head)) if path[-1].is_finished)

    def nodes_run(self, head: str) -> dict[str, str]:
        """Return the origin of each outermost node's last step, in the latest run that has a step."""
        branch = self._branch(head)
        done = [entry for entry in branch.entries if entry.is_finished] if branch else []
        last = {entry.name: entry for entry in done if entry.run == done[-1].run}
        return {name: entry.record.origin for name, entry in last.items()}

    def calls(self, head: str) -> list[Placed]:
        """Return all that the branch which ends at `head` has recorded of calls."""
        branch = self._branch(head)
        return serve(calls_on(self._archive, branch)) if branch else []

    def effects(self, head: str, read_only: Collection[str]) -> list[Call]:
        """Return the effects of all branches, as they stand to the one that ends at `head`."""
        branch = self._branch(head)
        return serve(effects_of(self._archive, branch, read_only)) if branch else []

    def find_origin(self, head: str, text: str, as_written: bool) -> Call | Step | None:
        """Return what `find_origin` does, on the branch that ends at `head`."""
        branch = self._branch(head)
        return serve(find_origin(self._archive, branch, text, as_written=as_written)) if branch else None

    def failures(self, head: str) -> list[Failure]:
        """Return the errors of the innermost tasks that failed."""
        failed = [path for path in self._paths(head) if not path[-1].is_plain and path[-1].record.error]
        outer = {entry.id for path in failed for entry in path[:-1]}
        return [
            Failure(
                tuple(entry.name for entry in path),
                *(path[-1].record.failure or ("", str(path[-1].record.error))),
            )
            for path in failed
            if path[-1].id not in outer
        ]

    def unapplied(self, head: str) -> list[Call]:
        """Return the corrected calls that the correction which led to `head` has left behind."""
        return serve(unapplied(self._archive, self._load(head)))

    def inputs(self, head: str) -> list[Any]:
        """Return the input of each run of a branch. One that was not stored is None."""
        branch = self._branch(head)
        starts = (
            [branch.first, *(event.input for event in branch.events if event.act is None)] if branch else []
        )
        return [None if start is None or start.input is MISSING else start.input for start in starts]

    def find_step(self, head: str, wanted: str) -> Step:
        """Return the step that `correct_step` would take this name or id for."""
        branch = self._branch(head)
        if branch is None:
            raise InvalidEditError(f"Thread {self._id!r} has no steps to correct")
        return step_of(find(serve(self._archive.walk(branch)), branch, wanted, self._id))

    def unseen(self, head: str) -> dict[str, list[str]]:
        """Return, by question id, the checkpoints of the edits that came after it was asked."""
        checkpoint = self._load(head)
        earlier = [done.checkpoint_id for done in serve(unreached(self._journal, checkpoint))]
        found = {question.id: earlier for question in snapshot.open_questions(checkpoint)}
        for record in checkpoint.tasks.values():
            for question_id, edits in record.unseen.items():
                found[question_id] = [checkpoint_id for _, checkpoint_id in edits]
        return found

    def pending_sends(self, checkpoint_id: str, ns: str) -> list[PendingSend]:
        """Return the Sends of a checkpoint whose nodes have not returned."""
        head, found = self._load(checkpoint_id, ns), []
        for position, (key, send) in enumerate(head.frontier.sent().items()):
            if key not in head.tasks or head.tasks[key].status not in RETURNED:
                is_handed_over = position in head.frontier.commanded
                found.append(PendingSend(send.node, send.arg, is_handed_over, head.task_id(ns, key)))
        return found

    def is_correcting(self, head: str) -> bool:
        """Say whether a correction is unfinished at this checkpoint."""
        return self._load(head).is_correcting

    def follows_correction(self, head: str) -> bool:
        """Say whether a correction led to this checkpoint, with no new input since."""
        return self._load(head).correction is not None

    def earlier_runs(self, head: str, question_id: str) -> list[Step]:
        """Return what the task that asks a question did before a correction: one step, if that is known."""
        note = self._load(head).correction
        asker = self._asker(head, question_id) if note else None
        if note is None or asker is None:
            return []
        names, alike = [entry.name for entry in asker], []
        for old_head, *_ in note["layers"]:
            for path in self._paths(old_head):
                if path[-1].is_finished and path[0].run == asker[0].run and [e.name for e in path] == names:
                    if path[-1].id == asker[-1].record.source:
                        return [step_of(path)]
                    alike.append(step_of(path))
        return alike

    def _asker(self, head: str, question_id: str) -> Path | None:
        """Return the innermost task that waits for this answer."""
        for path in self._paths(head):
            if not path[-1].is_finished and any(q.id == question_id for q in path[-1].record.interrupts):
                return path
        return None
