"""Reading a database without a graph, and so without running anyone's code."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import click

from redraft.checkpoint.journals import journal_for
from redraft.checkpoint.urls import is_postgres, open_saver, sqlite_path
from redraft.cli.targets import Target
from redraft.drivers.blocking import serve
from redraft.engine import snapshot
from redraft.engine.model.records import Checkpoint, metadata_of
from redraft.engine.ports import Journal
from redraft.errors import ThreadNotFoundError
from redraft.review.audit import AuditEntry, read_audit
from redraft.review.branch import Archive, Branch, Path
from redraft.review.steps import Step, step_of
from redraft.types import PregelTask, StateSnapshot

GRAPH_KEY, FOLDER_KEY = "redraft_graph", "redraft_folder"
_PAGE = 200


def open_db(db: str, *, create: bool = False) -> Any:
    """Open a saver for as long as the command runs."""
    if not create and not is_postgres(db) and not os.path.exists(sqlite_path(db)):
        raise click.ClickException(
            f"There is no database {db}. Name one with --db, or start with `redraft run`."
        )
    return click.get_current_context().with_resource(open_saver(db))


class StoredThread:
    def __init__(self, saver: Any, thread_id: str) -> None:
        self.saver, self.id = saver, thread_id
        if saver.get_thread(thread_id) is None:
            raise ThreadNotFoundError(f"There is no thread {thread_id!r}. `redraft threads` lists them.")

    @property
    def _journal(self) -> Journal:
        return journal_for(self.saver, self.id, {})

    def checkpoint(self, checkpoint_id: str | None = None) -> Checkpoint:
        found: Checkpoint | None = serve(self._journal.load("", checkpoint_id))
        if found is None:
            raise ThreadNotFoundError(
                f"Thread {self.id!r} has no checkpoint {checkpoint_id!r}. `redraft history` lists them."
            )
        return found

    def history(self) -> Iterator[Checkpoint]:
        journal, before = self._journal, None
        while page := serve(journal.history("", before, _PAGE, None)):
            yield from page
            before = page[-1].id

    def launch(self) -> dict[str, Any]:
        """Return the metadata of the latest checkpoint that a command wrote."""
        return next((found for found in map(metadata_of, self.history()) if GRAPH_KEY in found), {})

    def state(self, checkpoint_id: str | None = None) -> StateSnapshot:
        """Lacks what only the graph knows: subgraphs, and the writes of a step that has not ended."""
        head = self.checkpoint(checkpoint_id)
        config: Any = {"configurable": {"thread_id": self.id, "checkpoint_id": head.id}}
        failed = (record for record in head.tasks.values() if record.error is not None)
        return StateSnapshot(
            dict(head.values),
            snapshot.unfinished(None, head),
            config,
            metadata_of(head),
            snapshot.timestamp(head.at),
            None,
            tuple(PregelTask(head.task_id("", r.key), r.name, (), str(r.error)) for r in failed),
            tuple(snapshot.open_questions(head)),
        )

    def audit(self) -> list[AuditEntry]:
        return serve(read_audit(self._journal))

    def branch(self) -> Branch | None:
        return serve(serve(Archive.open(self._journal)).branch("", self.checkpoint().id))

    def earlier_run(self, checkpoint_id: str, question_id: str) -> list[Step]:
        """Return what the task that asks a question did before a correction: one step, if it is known."""
        if (note := self.checkpoint(checkpoint_id).notes.get("recall")) is None:
            return []
        archive = serve(Archive.open(self._journal))

        def paths(head: str) -> list[Path]:
            branch = serve(archive.branch("", head))
            return serve(archive.walk(branch)) if branch else []

        waiting = (path for path in paths(checkpoint_id) if not path[-1].is_finished)
        asker = next((p for p in waiting if any(q.id == question_id for q in p[-1].record.interrupts)), None)
        if asker is None:
            return []
        old = [path for head, *_ in note["layers"] for path in paths(head) if path[-1].is_finished]
        alike = [
            p for p in old if p[0].run == asker[0].run and [e.name for e in p] == [e.name for e in asker]
        ]
        own = [path for path in alike if path[-1].id == asker[-1].record.source]
        return [step_of(path) for path in own[:1] or alike]

    def steps(self) -> list[Step]:
        archive = serve(Archive.open(self._journal))
        branch = serve(archive.branch("", self.checkpoint().id))
        paths = serve(archive.walk(branch)) if branch else []
        return [step_of(path) for path in paths if path[-1].is_finished]


def target_of(launch: dict[str, Any]) -> Target | None:
    return Target(str(launch[GRAPH_KEY]), str(launch.get(FOLDER_KEY))) if GRAPH_KEY in launch else None
