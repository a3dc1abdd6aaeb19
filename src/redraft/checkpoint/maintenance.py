"""Copying, shortening and deleting stored threads. Each thread changes in one transaction, or not at all."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from redraft.checkpoint.log import claims, tally
from redraft.checkpoint.log.journal import Log, log_of, now
from redraft.checkpoint.log.rows import Row, ThreadRow
from redraft.checkpoint.log.trimming import Contents, Kept
from redraft.checkpoint.threads import busy
from redraft.checkpoint.whole.access import summarize
from redraft.errors import ConflictError, DamagedRecordError, ThreadBusyError

if TYPE_CHECKING:
    from redraft.checkpoint.base import BaseCheckpointSaver

__all__ = ["PruneReport", "copy_thread", "delete_for_runs", "prune", "prune_database"]


@dataclass
class PruneReport:
    deleted: list[str] = field(default_factory=list)
    shortened: list[str] = field(default_factory=list)
    spared: dict[str, str] = field(default_factory=dict)
    """Threads that were due and were left, and why: "busy", "waiting", "correcting" or "damaged"."""
    checkpoints: int = 0
    """How many were taken out of the shortened threads."""
    bytes: int = 0
    """By how much the records shrank, not counting indexes."""


def copy_thread(log: Log, source: str, target: str) -> None:
    """Copy a thread with its history and audit to a new id. A source that does not exist copies nothing."""
    source, target = str(source), str(target)
    while (thread := _at_rest(log, source)) is not None:
        rows = log.backend.rows(source)
        if log.backend.thread(source) != thread:
            continue
        copy = thread._replace(thread_id=target, version=claims.new_version(), updated_at=now())
        if log.backend.thread(target) is not None or not log.backend.rewrite(None, copy, rows):
            raise ConflictError(
                f"Cannot copy to thread {target!r}: it exists. Delete it, or choose another id."
            )
        return


def prune(log: Log, thread_ids: Iterable[str], strategy: str = "keep_latest") -> None:
    """Delete threads, or their history. A thread whose correction is unfinished keeps its history."""
    if strategy not in ("keep_latest", "delete"):
        raise ValueError(f"Unknown strategy {strategy!r}. Choose 'keep_latest' or 'delete'.")
    threads = [_at_rest(log, thread_id) for thread_id in _ids(thread_ids, "thread_ids")]
    for thread in filter(None, threads):
        if strategy == "delete":
            _delete(log, thread)
        else:
            _shorten(log, thread, 1, PruneReport(), dry_run=False)
    log.backend.compact(False)


def delete_for_runs(log: Log, run_ids: Iterable[str]) -> None:
    """Delete the checkpoints whose metadata has one of these `run_id`s. This reads every thread."""
    if not (wanted := set(_ids(run_ids, "run_ids"))):
        return
    found = [
        thread.thread_id
        for thread in log.backend.threads(None, None, 0)
        if _without(_contents(log, thread), wanted) is not None
    ]
    for thread in [thread for thread_id in found if (thread := _at_rest(log, thread_id))]:
        contents = _contents(log, thread)
        if (kept := _without(contents, wanted)) is None:
            continue
        if not any(kept.values()):
            _delete(log, thread)
        elif contents.is_correcting(thread.status):
            raise ConflictError(
                f"Thread {thread.thread_id!r} has an unfinished correction, which needs its history. "
                "Finish it with invoke(None, config) first."
            )
        else:
            _rewrite(log, thread, contents, kept, contents.only(kept))
    log.backend.compact(False)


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
    if keep is not None:
        return _shorten(log, thread, keep, report, dry_run)
    size = _size(log.backend.rows(thread.thread_id))
    if not dry_run:
        _delete(log, thread)
    report.deleted.append(thread.thread_id)
    report.bytes += size


def _shorten(log: Log, thread: ThreadRow, keep: int, report: PruneReport, dry_run: bool) -> None:
    contents = _contents(log, thread)
    log.require_whole(thread, contents.lines, len(contents.audit))
    kept = contents.latest(keep)
    if not (dropped := sum(map(len, contents.lines.values())) - sum(map(len, kept.values()))):
        return
    if contents.is_correcting(thread.status):
        report.spared[thread.thread_id] = "correcting"
        return
    rows = contents.only(kept)
    if not dry_run:
        _rewrite(log, thread, contents, kept, rows)
    report.shortened.append(thread.thread_id)
    report.checkpoints += dropped
    report.bytes += sum(map(_size, (*contents.rows.values(), contents.audit))) - _size(rows)


def _rewrite(log: Log, thread: ThreadRow, contents: Contents, kept: Kept, rows: list[Row]) -> None:
    head = contents.lines[""][max(kept[""])] if kept.get("") else None
    status, summary = thread.status, thread.summary
    if head is not contents.head:
        status, summary = summarize(log, head) if head else ("idle", b"")
    due, questions, _ = log.read_summary(thread._replace(summary=summary))
    ends = tally.worth_keeping(tally.count({}, rows), status != "idle")
    summary = log.summary(due, questions, head.id if head else None, ends)
    new = thread._replace(version=claims.new_version(), status=status, summary=summary)
    if not log.backend.rewrite(thread.version, new, rows):
        raise _moved(thread)


def _without(contents: Contents, run_ids: set[str]) -> Kept | None:
    """Return the checkpoints of other runs, or None if that is all of them."""
    kept = {
        ns: {id for id, c in line.items() if str(c.notes.get("metadata", {}).get("run_id")) not in run_ids}
        for ns, line in contents.lines.items()
    }
    return None if all(len(kept[ns]) == len(line) for ns, line in contents.lines.items()) else kept


def _at_rest(log: Log, thread_id: str) -> ThreadRow | None:
    thread = log.backend.thread(thread_id)
    return log.take_over(thread) if thread is not None and thread.status == "busy" else thread


def _contents(log: Log, thread: ThreadRow) -> Contents:
    return Contents(log, thread.thread_id, log.backend.rows(thread.thread_id))


def _delete(log: Log, thread: ThreadRow) -> None:
    if not log.backend.delete(thread.thread_id, thread.version):
        raise _moved(thread)


def _moved(thread: ThreadRow) -> ThreadBusyError:
    return ThreadBusyError(f"Thread {thread.thread_id!r} is in use, and was left as it is. Try again.")


def _ids(ids: Iterable[str], name: str) -> list[str]:
    if isinstance(ids, str | bytes):
        raise TypeError(f"{name} must be a list of ids, not one string. Write [{ids!r}].")
    return list(dict.fromkeys(map(str, ids)))


def _size(rows: list[Row]) -> int:
    return sum(len(row[3]) for row in rows)
