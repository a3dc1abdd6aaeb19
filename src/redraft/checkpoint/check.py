"""Verifying a database, without changing it and without the graphs that wrote it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from redraft.checkpoint.log.audit import read_audit
from redraft.checkpoint.log.history import Log, log_of
from redraft.checkpoint.log.rows import SNAPSHOT, WHOLE, ThreadRow, damaged
from redraft.checkpoint.log.trimming import Contents
from redraft.errors import DamagedRecordError

if TYPE_CHECKING:
    from redraft.checkpoint.base import BaseCheckpointSaver

__all__ = ["CheckReport", "Problem", "check"]


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong with a database."""

    thread_id: str | None
    """None for a fault of the database as a whole."""
    message: str


@dataclass
class CheckReport:
    """What `check` read, and what it found wrong."""

    threads: int = 0
    checkpoints: int = 0
    records: int = 0
    problems: list[Problem] = field(default_factory=list)
    """At most one for each thread."""

    @property
    def ok(self) -> bool:
        """Whether nothing is wrong."""
        return not self.problems


def check(saver: BaseCheckpointSaver[Any]) -> CheckReport:
    """Verify each record's checksum and place, and decode each head and audit. Runs may go on meanwhile."""
    log, report = log_of(saver, "Checking"), CheckReport()
    threads: list[ThreadRow] = []
    try:
        report.problems += [Problem(None, fault) for fault in log.backend.faults()]
        threads = log.backend.threads(None, None, 0)
    except DamagedRecordError as error:
        report.problems.append(Problem(None, str(error)))
    for thread in threads:
        report.threads += 1
        try:
            _check_thread(log, thread, report)
        except DamagedRecordError as error:
            report.problems.append(Problem(thread.thread_id, str(error)))
    return report


def _check_thread(log: Log, thread: ThreadRow, report: CheckReport) -> None:
    contents = Contents(log, thread)
    rows = contents.all_rows()
    report.records += len(rows)
    report.checkpoints += sum(map(len, contents.lines.values()))
    log.read_summary(thread)
    contents.require_whole()
    given = {id for _, id, kind, _ in rows if kind == WHOLE}  # These may name any parent.
    for ns, id, kind, _ in rows:
        if kind == SNAPSHOT and id not in given:
            parent = contents.lines[ns][id].parent
            if parent is not None and parent not in contents.lines[ns]:
                raise damaged(id, f"its parent, {parent}, is missing")
    for row in contents.audit:
        read_audit(log.sealer, row)
    if contents.head is not None:
        _ = contents.head.values, contents.head.tasks, contents.head.notes
