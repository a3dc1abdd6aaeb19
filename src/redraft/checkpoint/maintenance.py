"""Pruning a whole database by age, or by the length of its threads."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from redraft._time import now
from redraft.checkpoint.log import admin
from redraft.checkpoint.log.history import Log, log_of
from redraft.checkpoint.log.rows import ThreadRow
from redraft.checkpoint.threads import busy
from redraft.errors import ConflictError, DamagedRecordError

if TYPE_CHECKING:
    from redraft.checkpoint.base import BaseCheckpointSaver

__all__ = ["PruneReport", "prune_database"]


@dataclass
class PruneReport:
    """What `prune_database` did, or in a dry run would do."""

    deleted: list[str] = field(default_factory=list)
    shortened: list[str] = field(default_factory=list)
    spared: dict[str, str] = field(default_factory=dict)
    """Threads that were due and were left, and why: "busy", "waiting", "correcting" or "damaged"."""
    checkpoints: int = 0
    """How many were taken out of the shortened threads."""
    bytes: int = 0
    """By how much the records shrank, not counting indexes."""


def prune_database(
    saver: BaseCheckpointSaver[Any],
    *,
    older_than: timedelta | None = None,
    keep_last: int | None = None,
    include_waiting: bool = False,
    dry_run: bool = False,
) -> PruneReport:
    """Delete the threads last changed before `older_than` ago; cut the rest to `keep_last` checkpoints."""
    if older_than is None and keep_last is None:
        raise ValueError("Say what to prune: give older_than, keep_last or both.")
    if older_than is not None and older_than < timedelta():
        raise ValueError("older_than cannot be negative")
    if keep_last is not None and keep_last < 1:
        raise ValueError("keep_last must be at least 1. To delete whole threads, use older_than.")
    log, report = log_of(saver, "Pruning"), PruneReport()
    limit = None if older_than is None else now() - older_than // timedelta(microseconds=1)
    for thread in log.backend.threads(None, None, 0):
        is_old = limit is not None and thread.updated_at < limit
        try:
            if is_old or keep_last is not None:
                _prune_one(log, thread, None if is_old else keep_last, include_waiting, dry_run, report)
        except ConflictError:
            report.spared[thread.thread_id] = "busy"
        except DamagedRecordError:
            report.spared[thread.thread_id] = "damaged"
    if not dry_run and (report.deleted or report.shortened):
        log.backend.compact(True)
    return report


def _prune_one(
    log: Log, thread: ThreadRow, keep: int | None, include_waiting: bool, dry_run: bool, report: PruneReport
) -> None:
    if thread.status == "interrupted" and not include_waiting:
        report.spared[thread.thread_id] = "waiting"
        return
    if thread.status == "busy" and not dry_run:
        thread = log.take_over(thread)
    elif thread.status == "busy" and log.is_alive(thread):
        raise busy(thread.thread_id)
    if keep is None:
        size = admin.size_of(log.backend.rows(thread.thread_id))
        if not dry_run:
            admin.delete(log, thread)
        report.deleted.append(thread.thread_id)
        report.bytes += size
        return
    saving = admin.shorten(log, thread, keep, dry_run)
    if saving is None:
        report.spared[thread.thread_id] = "correcting"
    elif saving.checkpoints:
        report.shortened.append(thread.thread_id)
        report.checkpoints += saving.checkpoints
        report.bytes += saving.bytes
