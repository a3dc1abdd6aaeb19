"""A database of threads: reading their checkpoints and summaries, and noticing what is missing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from time import sleep
from typing import Any, Final

from redraft.checkpoint.codec import decode, encode
from redraft.checkpoint.log import claims
from redraft.checkpoint.log.backend import Backend
from redraft.checkpoint.log.chain import Stored, replay
from redraft.checkpoint.log.heads import Heads
from redraft.checkpoint.log.opened import Opened
from redraft.checkpoint.log.rows import ANY, LAST, WHOLE, WRITES, Row, Sealer, ThreadRow
from redraft.checkpoint.log.tail_counts import TailCounts, missing_rows
from redraft.checkpoint.threads import busy
from redraft.checkpoint.whole import rows as whole
from redraft.engine.model.records import Checkpoint
from redraft.errors import DamagedRecordError, UnsupportedError
from redraft.types import Interrupt

_SECOND_LOOKS: Final = (0.01, 0.03, 0.06)
"""Seconds to wait before asking again whether an owner lives. A killed one's locks take a moment to go."""


class Log:
    """A database, with the packed heads of the threads that were used last. Its methods may block."""

    value_serde: Any = None
    """A serde of the user's own, which writes the values of whole checkpoints in place of the codec."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.sealer = Sealer()
        self.heads = Heads()

    def cached(self, thread: ThreadRow) -> Stored | None:
        """Return the latest checkpoint of this version of a thread, if it is at hand."""
        head = self.heads.get(thread)
        return None if head is None else head.stored

    def read(
        self, thread_id: str, rows: list[Row], below: str = LAST, most: int | None = None
    ) -> list[Checkpoint]:
        """Return the checkpoints in consecutive rows of one namespace, as `replay` does."""
        try:
            if {row[2] for row in rows} & {WHOLE, WRITES}:
                return [each for each in whole.read(self, thread_id, rows) if each.id < below][-(most or 0) :]
            return [Opened(stored) for stored in replay(rows, self.sealer, below, most)]
        except DamagedRecordError as error:
            raise DamagedRecordError(f"Cannot read thread {thread_id!r}. {error}") from error

    def segment(self, thread_id: str, ns: str, before: str, most: int | None = None) -> list[Checkpoint]:
        """Return the last checkpoint below `before` after those since its snapshot, or the `most` last."""
        return self.read(thread_id, self.backend.segment(thread_id, ns, before), before, most)

    def is_alive(self, thread: ThreadRow) -> bool:
        """Say whether the run that holds a busy thread is still there, in this process or another."""
        return claims.holder(thread.version) is not None or self.backend.alive(thread)

    def take_over(self, seen: ThreadRow) -> ThreadRow:
        """Mark a busy thread's run as cut short, or raise `ThreadBusyError` if it lives. Return the new row.

        This comes before any reading, since a dead or displaced owner may still try to write.
        """
        pauses = list(_SECOND_LOOKS)
        while self.is_alive(seen):
            if not pauses or claims.holder(seen.version) is not None:
                raise busy(seen.thread_id)
            sleep(pauses.pop(0))
        new = self.cut_short(seen)
        if not self.backend.swap(seen.version, new, (), False):
            raise busy(seen.thread_id)
        return new

    def cut_short(self, thread: ThreadRow) -> ThreadRow:
        """Return the row for a thread whose run did not end. What it waited for before is stale."""
        _, _, head, counts = self._open_summary(thread)
        summary = self.summary((), (), head, counts)
        return thread._replace(version=claims.new_version(), status="error", summary=summary)

    def summary(
        self,
        next: Sequence[str],
        questions: Sequence[Interrupt],
        head: str | None,
        counts: TailCounts | None = None,
    ) -> bytes:
        """Return the summary for a thread's row."""
        asked = encode(list(questions)) if questions else None
        return self.sealer.seal("", [list(next), asked, head, counts or {}])

    def _open_summary(self, thread: ThreadRow) -> Any:
        if not thread.summary:
            return (), None, None, {}
        try:
            return self.sealer.open("", thread.summary, ANY)
        except DamagedRecordError as error:
            raise _unreadable(thread, "its summary is damaged") from error

    def read_summary(self, thread: ThreadRow) -> tuple[tuple[str, ...], tuple[Interrupt, ...], str | None]:
        """Return a thread's due nodes, its open questions and its head's id."""
        next, asked, head, _ = self._open_summary(thread)
        questions = tuple(decode(asked)) if asked else ()
        return tuple(next), questions, head

    def tail_counts(self, thread: ThreadRow) -> TailCounts:
        """Return a copy of the counts in a thread's summary."""
        if (cached := self.heads.get(thread)) is not None:
            return cached.counts.copy()
        _, _, head, counts = self._open_summary(thread)
        return dict(counts) if head is None else {"": [head, 0], **counts}

    def missing_after(self, thread: ThreadRow, ns: str, last: Checkpoint | None) -> str | None:
        """Say what the summary counts beyond the last checkpoint that was found in a namespace."""
        found = last.stored.siblings + 1 if isinstance(last, Opened) else None
        return missing_rows(self.tail_counts(thread), ns, last.id if last else "", found)

    def confirm(self, thread: ThreadRow, missing: str | None) -> None:
        """Raise `DamagedRecordError` for what is missing, unless the thread changed while it was read."""
        if missing is not None and self.backend.thread(thread.thread_id) == thread:
            raise _unreadable(thread, missing)


def _unreadable(thread: ThreadRow, cause: str) -> DamagedRecordError:
    return DamagedRecordError(
        f"Cannot read thread {thread.thread_id!r}: {cause}. "
        "Run `redraft check` on the database, or restore a backup."
    )


def log_of(saver: Any, feature: str) -> Log:
    """Return a saver's log, or raise `UnsupportedError` in the name of the feature that needs one."""
    log = getattr(saver, "_log", None)
    if not isinstance(log, Log):
        raise UnsupportedError(
            f"{feature} needs Redraft's step log, which {type(saver).__name__} does not keep. "
            "Use InMemorySaver, SqliteSaver or PostgresSaver."
        )
    return log


def matches(metadata: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Say whether a checkpoint's metadata has every wanted value."""
    return all(metadata.get(key) == value for key, value in wanted.items())
