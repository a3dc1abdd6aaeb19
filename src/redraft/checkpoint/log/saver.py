"""What the savers on the step log have in common."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

from redraft.checkpoint._connections import Closing
from redraft.checkpoint.base import BaseCheckpointSaver
from redraft.checkpoint.log.backend import Backend
from redraft.checkpoint.log.journal import Log
from redraft.checkpoint.log.rows import ThreadRow
from redraft.engine.records import ThreadStatus
from redraft.types import Interrupt


@dataclass(frozen=True)
class ThreadInfo:
    thread_id: str
    status: ThreadStatus
    updated_at: datetime
    next: tuple[str, ...]
    interrupts: tuple[Interrupt, ...]


def moment(microseconds: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)


class LogSaver(Closing, BaseCheckpointSaver[int]):
    def __init__(self, backend: Backend, *, serde: Any = None) -> None:
        super().__init__(serde=serde)
        self._log = Log(backend, serde)

    def close(self) -> None:
        """Close the connections that the saver opened."""

    def list_threads(
        self, status: ThreadStatus | None = None, limit: int = 50, offset: int = 0
    ) -> list[ThreadInfo]:
        """Return threads, the most recently updated first. One whose run died counts as `"error"`."""
        if status is not None and status not in get_args(ThreadStatus):
            raise ValueError(f"Unknown status {status!r}. Choose from: {', '.join(get_args(ThreadStatus))}.")
        if limit < 0 or offset < 0:
            raise ValueError("limit and offset cannot be negative")
        backend = self._log.backend
        if status not in ("busy", "error"):
            return [self._info(row) for row in backend.threads(status, limit, offset)]
        rows = backend.threads("busy", None, 0)
        if status == "error":
            rows += backend.threads("error", limit + offset, 0)
        found = (self._info(row) for row in sorted(rows, key=lambda row: -row.updated_at))
        return [thread for thread in found if thread.status == status][offset : offset + limit]

    async def alist_threads(
        self, status: ThreadStatus | None = None, limit: int = 50, offset: int = 0
    ) -> list[ThreadInfo]:
        import asyncio

        return await asyncio.to_thread(self.list_threads, status, limit, offset)

    def get_thread(self, thread_id: str) -> ThreadInfo | None:
        row = self._log.backend.thread(str(thread_id))
        return None if row is None else self._info(row)

    def _info(self, row: ThreadRow) -> ThreadInfo:
        log, status = self._log, row.status
        if status == "busy":
            if not log.is_alive(row):
                latest = log.backend.thread(row.thread_id)
                if latest is not None and latest.version != row.version:
                    return self._info(latest)
                status = "error"
            return ThreadInfo(row.thread_id, status, moment(row.updated_at), (), ())  # type: ignore[arg-type]
        next, interrupts, _ = log.read_summary(row)
        return ThreadInfo(row.thread_id, status, moment(row.updated_at), next, interrupts)  # type: ignore[arg-type]

    def delete_thread(self, thread_id: str) -> None:
        self._log.backend.delete(str(thread_id))
