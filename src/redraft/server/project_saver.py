"""A saver of the project's own, as the server needs it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from redraft.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from redraft.checkpoint.threads import ThreadInfo
from redraft.errors import UnsupportedError
from redraft.review.thread import ThreadView

LACKING = (
    "The project's saver keeps whole checkpoints. Answers, edits and rejections work, but there is no audit, "
    "no list of steps or calls, no preview, no correction and no rollback."
)


class ProjectSaver(BaseCheckpointSaver[Any]):
    """Adds what the server asks of a saver to one that has only the async half of the interface.

    Create it on the loop that the saver belongs to. Its sync methods wait for that loop, from other threads.
    """

    def __init__(self, saver: BaseCheckpointSaver[Any]) -> None:
        super().__init__(serde=saver.serde)
        self._saver, self._loop = saver, asyncio.get_running_loop()
        for name in ("aget_tuple", "alist", "aput", "aput_writes", "get_next_version"):
            setattr(self, name, getattr(saver, name))

    def _wait(self, call: Any) -> Any:
        running = None
        with suppress(RuntimeError):
            running = asyncio.get_running_loop()
        if running is self._loop:
            call.close()
            raise RuntimeError("The project's saver is async. In async code, use a graph's async methods.")
        try:
            return asyncio.run_coroutine_threadsafe(call, self._loop).result()
        except NotImplementedError:
            raise UnsupportedError(f"The project's saver does not define {call.__name__}.") from None

    def get_tuple(self, config: Any) -> CheckpointTuple | None:
        found: CheckpointTuple | None = self._wait(self._saver.aget_tuple(config))
        return found

    def list(self, config: Any, **options: Any) -> Iterator[CheckpointTuple]:
        async def alist(found: AsyncIterator[CheckpointTuple]) -> Sequence[CheckpointTuple]:
            return [saved async for saved in found]

        yield from self._wait(alist(self._saver.alist(config, **options)))

    def put(self, *arguments: Any, **options: Any) -> Any:
        return self._wait(self._saver.aput(*arguments, **options))

    def put_writes(self, *arguments: Any, **options: Any) -> None:
        self._wait(self._saver.aput_writes(*arguments, **options))

    def delete_thread(self, thread_id: str) -> None:
        self._wait(self._saver.adelete_thread(thread_id))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._wait(self._saver.acopy_thread(source_thread_id, target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        self._wait(self._saver.aprune(thread_ids, strategy=strategy))

    def head_id(self, thread_id: str) -> str | None:
        """Return the id of the thread's latest checkpoint, or None."""
        return ThreadView(None, thread_id, saver=self).head or None

    def get_thread(self, thread_id: str) -> ThreadInfo | None:
        """Return where a thread stands, or None. It is never `"busy"`, since the saver cannot tell."""
        state = ThreadView(None, thread_id, saver=self).state
        if state.created_at is None:
            return None
        has_failed = any(task.error for task in state.tasks)
        status: Any = "error" if has_failed else "interrupted" if state.next else "idle"
        return ThreadInfo(
            thread_id, status, datetime.fromisoformat(state.created_at), state.next, state.interrupts
        )
