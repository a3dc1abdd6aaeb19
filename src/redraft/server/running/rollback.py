"""Removing a cancelled run's checkpoints from the log. The audit stays."""

from __future__ import annotations

from redraft.checkpoint.log.claims import busy, new_version
from redraft.checkpoint.log.rows import AUDIT_NS, ThreadRow
from redraft.checkpoint.log.saver import LogSaver
from redraft.pregel import Pregel
from redraft.server.running.calls import config_of, head_of
from redraft.server.storage.database import now


def roll_back(saver: LogSaver, graph: Pregel, thread_id: str, first: str | None) -> None:
    """Remove the checkpoints from `first` on, in subgraphs too. After a crash it can be called again."""
    log, backend = saver._log, saver._log.backend
    if (thread := backend.thread(thread_id)) is None:
        return
    if first is not None:
        kept = [row for row in backend.rows(thread_id) if row[0] == AUDIT_NS or row[1] < first]
        if not kept:
            return saver.delete_thread(thread_id)
        emptied = ThreadRow(thread_id, new_version(), "idle", now(), b"")
        if not backend.rewrite(thread.version, emptied, kept):
            raise busy(thread_id)
        thread = emptied
    if not thread.summary:
        state = graph.get_state(config_of(thread_id))
        summary = log.summary(state.next, state.interrupts, head_of(state))
        status = "interrupted" if state.next else "idle"
        backend.swap(thread.version, ThreadRow(thread_id, new_version(), status, now(), summary), (), True)
