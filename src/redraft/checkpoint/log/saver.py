"""What the savers on the step log have in common."""

from __future__ import annotations

import builtins
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from itertools import islice
from typing import Any, Final, TypeVar, get_args

from redraft._closing import Closing
from redraft.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from redraft.checkpoint.log import admin
from redraft.checkpoint.log.backend import Backend
from redraft.checkpoint.log.claims import new_version
from redraft.checkpoint.log.history import Log
from redraft.checkpoint.log.rows import Sealer
from redraft.checkpoint.serde.base import SerializerProtocol
from redraft.checkpoint.serde.encrypted import EncryptedSerializer
from redraft.checkpoint.serde.jsonplus import JsonPlusSerializer
from redraft.checkpoint.threads import ThreadInfo
from redraft.checkpoint.whole import access
from redraft.engine.model.records import ThreadStatus

T = TypeVar("T")
_PAGE: Final = 64


def _uses_codec(serde: Any) -> bool:
    """Say whether a serde stores values just as the log does, with or without a cipher around them."""
    if isinstance(serde, EncryptedSerializer):
        return _uses_codec(serde.serde)
    methods = (getattr(serde, name) for name in ("dumps_typed", "loads_typed"))
    own = JsonPlusSerializer.dumps_typed, JsonPlusSerializer.loads_typed
    return tuple(getattr(method, "__func__", None) for method in methods) == own


class LogSaver(Closing, BaseCheckpointSaver[str]):
    """Graphs use its log directly. The saver interface is for other callers, and for subclasses.

    Each async method calls its sync twin, so a subclass need override only that.
    """

    def __init__(self, backend: Backend, *, serde: Any = None) -> None:
        self._log = Log(backend)
        super().__init__(serde=serde)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "serde" and "_log" in vars(self):
            self._use(value)

    def _use(self, serde: SerializerProtocol) -> None:
        """A cipher wraps the log's rows. Any other serde must see each value, so gets whole checkpoints."""
        is_ours = _uses_codec(serde)
        cipher = serde if is_ours and isinstance(serde, EncryptedSerializer) else None
        self._log.sealer = Sealer(cipher)
        self._log.value_serde = None if is_ours else serde

    async def _off_loop(self, function: Callable[..., T], *arguments: Any, **options: Any) -> T:
        if not self._log.backend.blocking:
            return function(*arguments, **options)
        import asyncio

        return await asyncio.to_thread(function, *arguments, **options)

    def close(self) -> None:
        """Close the connections that the saver opened."""

    def list_threads(
        self, status: ThreadStatus | None = None, limit: int = 50, offset: int = 0
    ) -> builtins.list[ThreadInfo]:
        """Return threads, the most recently updated first. One whose run died counts as `"error"`."""
        if status is not None and status not in get_args(ThreadStatus):
            raise ValueError(f"Unknown status {status!r}. Choose from: {', '.join(get_args(ThreadStatus))}.")
        if limit < 0 or offset < 0:
            raise ValueError("limit and offset cannot be negative")
        return admin.list_threads(self._log, status, limit, offset)

    async def alist_threads(
        self, status: ThreadStatus | None = None, limit: int = 50, offset: int = 0
    ) -> builtins.list[ThreadInfo]:
        """The async form of `list_threads`."""
        return await self._off_loop(self.list_threads, status, limit, offset)

    def get_thread(self, thread_id: str) -> ThreadInfo | None:
        """Return one thread as `list_threads` would show it, or None."""
        row = self._log.backend.thread(str(thread_id))
        return None if row is None else admin.describe(self._log, row)

    def head_id(self, thread_id: str) -> str | None:
        """Return the id of the thread's latest checkpoint, or None. It needs no graph and no user's class."""
        return admin.head_id(self._log, str(thread_id))

    def roll_back(self, thread_id: str, first: str) -> None:
        """Delete the checkpoint `first` and all later ones, in subgraphs too. The audit stays."""
        admin.roll_back(self._log, str(thread_id), first)

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread with its history and audit, even a busy one."""
        self._log.backend.delete(str(thread_id))

    async def adelete_thread(self, thread_id: str) -> None:
        await self._off_loop(self.delete_thread, thread_id)

    def get_tuple(self, config: Any) -> CheckpointTuple | None:
        return access.get_tuple(self._log, config)

    async def aget_tuple(self, config: Any) -> CheckpointTuple | None:
        return await self._off_loop(self.get_tuple, config)

    def list(
        self,
        config: Any,
        *,
        filter: dict[str, Any] | None = None,
        before: Any = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        found = access.search(self._log, config, filter, before)
        return islice(found, None if limit is None else max(limit, 0))

    async def alist(
        self,
        config: Any,
        *,
        filter: dict[str, Any] | None = None,
        before: Any = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = iter(await self._off_loop(self.list, config, filter=filter, before=before, limit=limit))
        while page := await self._off_loop(tuple, islice(found, _PAGE)):
            for saved in page:
                yield saved

    def put(
        self, config: Any, checkpoint: Checkpoint, metadata: CheckpointMetadata, new_versions: ChannelVersions
    ) -> Any:
        return access.put(self._log, config, checkpoint, metadata)

    async def aput(
        self, config: Any, checkpoint: Checkpoint, metadata: CheckpointMetadata, new_versions: ChannelVersions
    ) -> Any:
        return await self._off_loop(self.put, config, checkpoint, metadata, new_versions)

    def put_writes(
        self, config: Any, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        access.put_writes(self._log, config, writes, task_id, task_path)

    async def aput_writes(
        self, config: Any, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await self._off_loop(self.put_writes, config, writes, task_id, task_path)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy a thread with its history and audit to an id that is not in use."""
        admin.copy_thread(self._log, source_thread_id, target_thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self._off_loop(self.copy_thread, source_thread_id, target_thread_id)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Keep only the latest checkpoint of each thread or, with the strategy `"delete"`, nothing."""
        admin.prune(self._log, thread_ids, strategy)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await self._off_loop(self.prune, thread_ids, strategy=strategy)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Delete the checkpoints whose metadata has one of these `run_id`s. This reads every thread."""
        admin.delete_for_runs(self._log, run_ids)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await self._off_loop(self.delete_for_runs, run_ids)

    def get_next_version(self, current: str | float | None, channel: None = None) -> str:
        """Return a count, then noise that tells apart the branches which reach the same count."""
        count = 0 if current is None else int(str(current).partition(".")[0])
        return f"{count + 1:032}.{new_version()}"
