"""Listing, copying, shortening and deleting threads. Each changes in one transaction, or not at all."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, cast

from redraft._time import moment, now
from redraft.checkpoint.log.claims import new_version
from redraft.checkpoint.log.history import Log
from redraft.checkpoint.log.rows import AUDIT_NS, LAST, WRITES, Row, ThreadRow
from redraft.checkpoint.log.tail_counts import TailCounts, count_rows, worth_keeping
from redraft.checkpoint.log.trimming import Contents, Kept
from redraft.checkpoint.threads import ThreadInfo
from redraft.checkpoint.whole.access import summarize
from redraft.engine.model.records import Checkpoint, ThreadStatus
from redraft.errors import ConflictError, DamagedRecordError, ThreadBusyError


def describe(log: Log, row: ThreadRow) -> ThreadInfo:
    """Return what a thread's row says. One whose run died has the status `"error"`."""
    status, at = cast(ThreadStatus, row.status), moment(row.updated_at)
    if status != "busy":
        next, interrupts, _ = log.read_summary(row)
        return ThreadInfo(row.thread_id, status, at, next, interrupts)
    if not log.is_alive(row):
        latest = log.backend.thread(row.thread_id)
        if latest is not None and latest.version != row.version:  # Its run has ended meanwhile.
            return describe(log, latest)
        status = "error"
    return ThreadInfo(row.thread_id, status, at, (), ())


def list_threads(log: Log, status: ThreadStatus | None, limit: int, offset: int) -> list[ThreadInfo]:
    """Return a page of threads, the most recently updated first."""
    if status not in ("busy", "error"):
        return [_listed(log, row) for row in log.backend.threads(status, limit, offset)]
    rows = log.backend.threads("busy", None, 0)  # Which of these are alive, their rows do not say.
    if status == "error":
        rows += log.backend.threads("error", limit + offset, 0)
    found = [_listed(log, row) for row in sorted(rows, key=lambda row: -row.updated_at)]
    return [thread for thread in found if thread.status == status][offset : offset + limit]


def _listed(log: Log, row: ThreadRow) -> ThreadInfo:
    """A damaged thread is listed without its next nodes and questions, so that it hides no other."""
    try:
        return describe(log, row)
    except DamagedRecordError:
        return ThreadInfo(row.thread_id, "error", moment(row.updated_at), (), ())


def head_id(log: Log, thread_id: str) -> str | None:
    """Return the id of a thread's latest checkpoint, without decoding any value."""
    thread = log.backend.thread(thread_id)
    if thread is None:
        return None
    if (cached := log.cached(thread)) is not None:
        return cached.id
    found = log.segment(thread_id, "", LAST, most=1)
    return found[-1].id if found else None


def copy_thread(log: Log, source: str, target: str) -> None:
    """Copy a thread with its history and audit to a new id. A source that does not exist copies nothing."""
    source, target = str(source), str(target)
    while (thread := _at_rest(log, source)) is not None:
        rows = log.backend.rows(source)
        if log.backend.thread(source) != thread:
            continue
        copy = thread._replace(thread_id=target, version=new_version(), updated_at=now())
        if log.backend.thread(target) is not None or not log.backend.rewrite(None, copy, rows):
            raise ConflictError(
                f"Cannot copy to thread {target!r}: it exists. Delete it, or choose another id."
            )
        return


def roll_back(log: Log, thread_id: str, first: str) -> None:
    """Delete the checkpoints from `first` on, in subgraphs too. The audit stays."""
    thread = _at_rest(log, thread_id)
    if thread is None:
        return
    rows = [row for row in log.backend.rows(thread_id) if row[0] == AUDIT_NS or row[1] < first]
    if not rows:
        return delete(log, thread)
    line = log.read(thread_id, [row for row in rows if not row[0]], most=1)
    _rewrite(log, _resting_at(log, thread._replace(updated_at=now()), line[-1] if line else None), rows)


def prune(log: Log, thread_ids: Iterable[str], strategy: str = "keep_latest") -> None:
    """Delete threads, or their history. A thread whose correction is unfinished keeps its history."""
    if strategy not in ("keep_latest", "delete"):
        raise ValueError(f"Unknown strategy {strategy!r}. Choose 'keep_latest' or 'delete'.")
    for thread in _all_at_rest(log, _ids(thread_ids, "thread_ids")):
        if strategy == "delete":
            delete(log, thread)
        else:
            shorten(log, thread, 1)
    log.backend.compact(False)


class Saving(NamedTuple):
    """What shortening a thread took out of it."""

    checkpoints: int
    bytes: int


def shorten(log: Log, thread: ThreadRow, keep: int, dry_run: bool = False) -> Saving | None:
    """Cut a thread to its last `keep` checkpoints. Return None if an unfinished correction forbids that."""
    contents = Contents(log, thread)
    contents.require_whole()
    kept = contents.latest(keep)
    dropped = sum(map(len, contents.lines.values())) - sum(map(len, kept.values()))
    if not dropped:
        return Saving(0, 0)
    if contents.is_correcting():
        return None
    rows = contents.only(kept)
    if not dry_run:
        _rewrite(log, thread, rows)
    return Saving(dropped, size_of(contents.all_rows()) - size_of(rows))


def delete_for_runs(log: Log, run_ids: Iterable[str]) -> None:
    """Delete the checkpoints whose metadata has one of these `run_id`s. This reads every thread."""
    wanted = set(_ids(run_ids, "run_ids"))
    if not wanted:
        return
    threads = log.backend.threads(None, None, 0)
    touched = [row.thread_id for row in threads if _without(Contents(log, row), wanted) is not None]
    for thread in _all_at_rest(log, touched):
        contents = Contents(log, thread)
        if (kept := _without(contents, wanted)) is not None:
            _keep_only(log, contents, kept)
    log.backend.compact(False)


def _without(contents: Contents, run_ids: set[str]) -> Kept | None:
    """Return the checkpoints of other runs, or None if that is all of them."""
    kept: Kept = {}
    for ns, line in contents.lines.items():
        kept[ns] = {id for id, checkpoint in line.items() if _run_id(checkpoint) not in run_ids}
    is_all = all(len(kept[ns]) == len(line) for ns, line in contents.lines.items())
    return None if is_all else kept


def _run_id(checkpoint: Checkpoint) -> str:
    return str(checkpoint.notes.get("metadata", {}).get("run_id"))


def _keep_only(log: Log, contents: Contents, kept: Kept) -> None:
    thread = contents.thread
    if not any(kept.values()):
        return delete(log, thread)
    if contents.is_correcting():
        raise ConflictError(
            f"Thread {thread.thread_id!r} has an unfinished correction, which needs its history. "
            "Finish it with invoke(None, config) first."
        )
    head = contents.lines[""][max(kept[""])] if kept.get("") else None
    if head is not contents.head:
        thread = _resting_at(log, thread, head)
    _rewrite(log, thread, contents.only(kept))


def delete(log: Log, thread: ThreadRow) -> None:
    """Delete this version of a thread, or raise `ThreadBusyError`."""
    if not log.backend.delete(thread.thread_id, thread.version):
        raise _moved(thread)


def size_of(rows: list[Row]) -> int:
    """Return the bytes in the bodies of these rows."""
    return sum(len(row[3]) for row in rows)


def _resting_at(log: Log, thread: ThreadRow, head: Checkpoint | None) -> ThreadRow:
    """Return a thread's row with the status and the summary that another head gives it."""
    status, summary = ("idle", b"") if head is None else summarize(log, head)
    return thread._replace(status=status, summary=summary)


def _rewrite(log: Log, thread: ThreadRow, rows: list[Row]) -> None:
    """Replace all the rows of this version of a thread, and count them anew."""
    counts: TailCounts = {}
    count_rows(counts, rows)
    due, questions, _ = log.read_summary(thread)
    head = max((id for ns, id, kind, _ in rows if not ns and kind != WRITES), default=None)
    summary = log.summary(due, questions, head, worth_keeping(counts, thread.status != "idle"))
    if not log.backend.rewrite(thread.version, thread._replace(version=new_version(), summary=summary), rows):
        raise _moved(thread)


def _at_rest(log: Log, thread_id: str) -> ThreadRow | None:
    """Return a thread's row, or raise `ThreadBusyError` if a run is executing on it."""
    thread = log.backend.thread(thread_id)
    if thread is not None and thread.status == "busy":
        return log.take_over(thread)
    return thread


def _all_at_rest(log: Log, thread_ids: list[str]) -> list[ThreadRow]:
    """Look at every thread first, so that a busy one is refused before any is changed."""
    threads = [_at_rest(log, thread_id) for thread_id in thread_ids]
    return [thread for thread in threads if thread is not None]


def _moved(thread: ThreadRow) -> ThreadBusyError:
    return ThreadBusyError(f"Thread {thread.thread_id!r} is in use, and was left as it is. Try again.")


def _ids(ids: Iterable[str], name: str) -> list[str]:
    if isinstance(ids, str | bytes):
        raise TypeError(f"{name} must be a list of ids, not one string. Write [{ids!r}].")
    return list(dict.fromkeys(map(str, ids)))
