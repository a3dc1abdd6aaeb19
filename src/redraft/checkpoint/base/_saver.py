"""The class that every saver extends."""

from __future__ import annotations

import builtins
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar, cast

from redraft.checkpoint.base._values import (
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    Config,
    DeltaChannelHistory,
)
from redraft.checkpoint.codec import register_types
from redraft.checkpoint.serde.base import SerializerProtocol, maybe_add_typed_methods
from redraft.checkpoint.serde.jsonplus import JsonPlusSerializer

V = TypeVar("V", int, float, str)


class BaseCheckpointSaver(Generic[V]):
    """A saver needs `get_tuple`, `list`, `put` and `put_writes`, and their `a` forms for async runs."""

    serde: SerializerProtocol = JsonPlusSerializer()

    def __init__(self, *, serde: SerializerProtocol | None = None) -> None:
        self.serde = maybe_add_typed_methods(serde or self.serde)

    @property
    def config_specs(self) -> builtins.list[Any]:
        """The configurable fields that the saver declares. None, by default."""
        return []

    def _lacks(self, method: str) -> NotImplementedError:
        return NotImplementedError(f"The saver {type(self).__name__} does not implement `{method}`")

    def get(self, config: Config) -> Checkpoint | None:
        """Like `get_tuple`, but return only the checkpoint."""
        found = self.get_tuple(config)
        return found.checkpoint if found else None

    async def aget(self, config: Config) -> Checkpoint | None:
        """The async form of `get`."""
        found = await self.aget_tuple(config)
        return found.checkpoint if found else None

    def get_tuple(self, config: Config) -> CheckpointTuple | None:
        """Return the checkpoint that the config names, or else the latest of its thread and namespace."""
        raise self._lacks("get_tuple")

    async def aget_tuple(self, config: Config) -> CheckpointTuple | None:
        """The async form of `get_tuple`."""
        raise self._lacks("aget_tuple")

    def list(
        self,
        config: Config | None,
        *,
        filter: dict[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Yield the checkpoints whose metadata has the values in `filter`, newest first."""
        raise self._lacks("list")

    async def alist(
        self,
        config: Config | None,
        *,
        filter: dict[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        """The async form of `list`."""
        raise self._lacks("alist")
        yield  # Makes this an async generator, like the methods that override it.

    def put(
        self,
        config: Config,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Config:
        """Store the child of the checkpoint that the config names, and return the child's config."""
        raise self._lacks("put")

    async def aput(
        self,
        config: Config,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Config:
        """The async form of `put`."""
        raise self._lacks("aput")

    def put_writes(
        self, config: Config, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """Store what a task wrote after the checkpoint that the config names."""
        raise self._lacks("put_writes")

    async def aput_writes(
        self, config: Config, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """The async form of `put_writes`."""
        raise self._lacks("aput_writes")

    def delete_thread(self, thread_id: str) -> None:
        """Delete all the checkpoints and writes of a thread."""
        raise self._lacks("delete_thread")

    async def adelete_thread(self, thread_id: str) -> None:
        """The async form of `delete_thread`."""
        raise self._lacks("adelete_thread")

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Delete the checkpoints whose metadata has one of these as its `run_id`."""
        raise self._lacks("delete_for_runs")

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        """The async form of `delete_for_runs`."""
        raise self._lacks("adelete_for_runs")

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy all the checkpoints and writes of a thread to another id."""
        raise self._lacks("copy_thread")

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """The async form of `copy_thread`."""
        raise self._lacks("acopy_thread")

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Keep only the latest checkpoint of each namespace, or with `"delete"` nothing."""
        raise self._lacks("prune")

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """The async form of `prune`."""
        raise self._lacks("aprune")

    def get_transcript(self, *, config: Config, ref: Any) -> Any:
        """Part of LangGraph's interface. Redraft has no transcripts, and never calls it."""
        raise self._lacks("get_transcript")

    async def aget_transcript(self, *, config: Config, ref: Any) -> Any:
        """The async form of `get_transcript`."""
        raise self._lacks("aget_transcript")

    def get_delta_channel_history(
        self, *, config: Config, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """Return each channel's value in the nearest ancestor that holds one, and the writes since."""
        history = _History(channels)
        found = self.get_tuple(config) if channels else None
        while parent := history.wants_parent(found):
            found = history.add(self.get_tuple(parent))
        return history.channels

    async def aget_delta_channel_history(
        self, *, config: Config, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """The async form of `get_delta_channel_history`."""
        history = _History(channels)
        found = await self.aget_tuple(config) if channels else None
        while parent := history.wants_parent(found):
            found = history.add(await self.aget_tuple(parent))
        return history.channels

    def get_next_version(self, current: V | None, channel: None) -> V:
        """Return a version above `current`. A saver whose versions are text must override this."""
        if isinstance(current, str):
            raise self._lacks("get_next_version")
        return cast(V, 1 if current is None else current + 1)  # type: ignore[redundant-cast]

    def with_allowlist(self, extra_allowlist: Collection[Any]) -> Self:
        """Register any classes listed. Stored data never imports anything, so there is nothing to allow."""
        for entry in extra_allowlist:
            register_types(entry)
        return self


class _History:
    """Gathers the writes to some channels while a caller walks up a checkpoint's ancestors."""

    def __init__(self, channels: Sequence[str]) -> None:
        self.channels: dict[str, DeltaChannelHistory] = {name: {"writes": []} for name in channels}
        self._unseeded = set(channels)

    def wants_parent(self, found: CheckpointTuple | None) -> Config | None:
        return found.parent_config if found and self._unseeded else None

    def add(self, ancestor: CheckpointTuple | None) -> CheckpointTuple | None:
        if ancestor is None:
            return None
        values = ancestor.checkpoint["channel_values"]
        for name in list(self._unseeded):
            history = self.channels[name]
            history["writes"][:0] = [write for write in ancestor.pending_writes or () if write[1] == name]
            if name in values:
                history["seed"] = values[name]
                self._unseeded.remove(name)
        return ancestor
