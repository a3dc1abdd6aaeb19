"""What the log needs from a database."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from redraft.checkpoint.log.rows import Row, ThreadRow


class Backend(Protocol):
    """Each method is one transaction, and may be called from any thread."""

    blocking: bool
    """Whether calls wait for I/O, and so must be kept off an event loop."""

    def thread(self, thread_id: str) -> ThreadRow | None: ...

    def threads(self, status: str | None, limit: int | None, offset: int) -> list[ThreadRow]:
        """Return the most recently updated first."""

    def swap(self, expected: int | None, new: ThreadRow, rows: Sequence[Row], sync: bool) -> bool:
        """Replace the thread's row and append rows, if its version is the one expected (None: it is new)."""

    def append(self, thread_id: str, version: int, rows: Sequence[Row], sync: bool) -> bool:
        """Append rows, if the thread still has this version."""

    def rewrite(self, expected: int | None, new: ThreadRow, rows: Sequence[Row]) -> bool:
        """Like `swap`, but the rows take the place of all that the thread had."""

    def segment(self, thread_id: str, ns: str, before: str) -> list[Row]:
        """Return what it takes to read the last checkpoint whose id is below `before`.

        That is the rows from the last SNAPSHOT or WHOLE below `before`, through those of the first
        checkpoint that is not below it. They come in order of checkpoint id, then of storing.
        """

    def rows(self, thread_id: str, ns: str | None = None) -> list[Row]:
        """Return the rows of one namespace or of all, in order of namespace, checkpoint id and storing."""

    def delete(self, thread_id: str) -> None: ...

    def hold(self, version: int) -> None:
        """Show others that the owner of this version is alive, until `release` or the process's end."""

    def release(self, version: int) -> None:
        """Never raises, and never waits for long."""

    def alive(self, version: int) -> bool:
        """Say whether another process holds this version."""
