"""Looking at and changing stored threads from outside a run."""

from __future__ import annotations

from redraft.checkpoint.log import claims, tally
from redraft.checkpoint.log.journal import Log, now
from redraft.checkpoint.log.rows import AUDIT_NS, LAST, ThreadRow
from redraft.checkpoint.threads import busy
from redraft.checkpoint.whole.access import summarize


def head_id(log: Log, thread_id: str) -> str | None:
    """Return the id of a thread's latest checkpoint, without decoding any value."""
    thread = log.backend.thread(thread_id)
    if thread is None:
        return None
    if (cached := log.cached(thread)) is not None:
        return cached.id
    found = log.segment(thread_id, "", LAST, only_last=True)
    return found[-1].id if found else None


def roll_back(log: Log, thread_id: str, first: str) -> None:
    """Delete the checkpoints from `first` on, in subgraphs too. The audit stays."""
    thread = log.backend.thread(thread_id)
    if thread is None:
        return
    if thread.status == "busy":
        thread = log.take_over(thread)
    rows = [row for row in log.backend.rows(thread_id) if row[0] == AUDIT_NS or row[1] < first]
    if not rows:
        if not log.backend.delete(thread_id, thread.version):
            raise busy(thread_id)
        return
    line = log.read(thread_id, [row for row in rows if not row[0]], LAST)
    status, summary = summarize(log, line[-1]) if line else ("idle", b"")
    new = ThreadRow(thread_id, claims.new_version(), status, now(), summary)
    ends = tally.worth_keeping(tally.count({}, rows), status != "idle")
    new = new._replace(summary=log.summary(*log.read_summary(new), ends))
    if not log.backend.rewrite(thread.version, new, rows):
        raise busy(thread_id)
