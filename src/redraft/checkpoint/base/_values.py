"""What a saver is given and returns, and the helpers that savers share."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final, Literal, NamedTuple, NotRequired, TypeAlias, TypedDict, cast

from redraft._time import now
from redraft.channels.base import MISSING
from redraft.checkpoint.base.id import uuid6
from redraft.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, SCHEDULED, ChannelProtocol
from redraft.constants import CONF
from redraft.engine.clock import timestamp
from redraft.engine.model.notes import RESERVED, plain_values
from redraft.errors import EmptyChannelError

Config: TypeAlias = Any
"""A `RunnableConfig`. Naming that type would import LangChain."""
PendingWrite: TypeAlias = tuple[str, str, Any]
"""Task id, channel and value."""
ChannelVersions: TypeAlias = dict[str, str | int | float]

LATEST_VERSION: Final = 2
WRITES_IDX_MAP: Final = {ERROR: -1, SCHEDULED: -2, INTERRUPT: -3, RESUME: -4}
"""A task has one place for each of these channels, so a later write to one replaces the earlier."""
EXCLUDED_METADATA_KEYS: Final = set(RESERVED)


class TranscriptConflictError(Exception):
    """Kept for savers that import it. Redraft has no transcripts."""


class CheckpointMetadata(TypedDict, total=False):
    """How a checkpoint came about. It also holds plain values from the run's config."""

    source: Literal["input", "loop", "update", "fork"]
    step: int
    parents: dict[str, str]
    """The checkpoint id of each graph around this one, by namespace."""
    run_id: str
    counters_since_delta_snapshot: dict[str, tuple[int, int]]


class Checkpoint(TypedDict):
    """A thread's state after one step, in the form that LangGraph's savers store."""

    v: int
    id: str
    ts: str
    channel_values: dict[str, Any]
    channel_versions: ChannelVersions
    versions_seen: dict[str, ChannelVersions]
    updated_channels: list[str] | None


class CheckpointTuple(NamedTuple):
    """A checkpoint with its config, its parent's, and what tasks have written since."""

    config: Config
    checkpoint: Checkpoint
    metadata: CheckpointMetadata
    parent_config: Config | None = None
    pending_writes: list[PendingWrite] | None = None


class DeltaChannelHistory(TypedDict):
    """What it takes to rebuild a `DeltaChannel` at a checkpoint."""

    writes: list[PendingWrite]
    """Oldest first."""
    seed: NotRequired[Any]
    """The value that the writes apply to, if an ancestor holds one."""


def writes_sort_key(task_path: str, task_id: str = "", idx: int = 0) -> tuple[str, str, int]:
    """Return the key by which a checkpoint's pending writes are ordered."""
    return task_path, task_id, idx


def get_checkpoint_id(config: Config) -> str | None:
    """Return the id of the checkpoint that a config names, or None."""
    return cast("str | None", config[CONF].get("checkpoint_id"))


def get_checkpoint_metadata(config: Config, metadata: CheckpointMetadata) -> CheckpointMetadata:
    """Add a config's plain values to the metadata. Text loses NUL, which PostgreSQL's JSON cannot hold."""
    merged: dict[str, Any] = {**metadata, **plain_values(config), **metadata}
    clean = {k: v.replace("\0", "") if isinstance(v, str) else v for k, v in merged.items()}
    return cast(CheckpointMetadata, clean)


def get_serializable_checkpoint_metadata(config: Config, metadata: CheckpointMetadata) -> CheckpointMetadata:
    """Like `get_checkpoint_metadata`, without the key `writes`."""
    merged = get_checkpoint_metadata(config, metadata)
    return cast(CheckpointMetadata, {key: value for key, value in merged.items() if key != "writes"})


def copy_checkpoint(checkpoint: Checkpoint) -> Checkpoint:
    """Copy the dicts of a checkpoint, but not the values in them."""
    copy = {
        "pending_sends": [],
        "updated_channels": None,
        **checkpoint,
        "channel_values": dict(checkpoint["channel_values"]),
        "channel_versions": dict(checkpoint["channel_versions"]),
        "versions_seen": {node: dict(seen) for node, seen in checkpoint["versions_seen"].items()},
    }
    return cast(Checkpoint, copy)


def empty_checkpoint() -> Checkpoint:
    """Return a checkpoint with a new id and no values."""
    nothing: Any = {"channel_values": {}, "channel_versions": {}, "versions_seen": {}}
    return create_checkpoint(nothing, None, -2)


def create_checkpoint(
    checkpoint: Checkpoint,
    channels: Mapping[str, ChannelProtocol[Any, Any, Any]] | None,
    step: int,
    *,
    id: str | None = None,
) -> Checkpoint:
    """Return the checkpoint that follows another, with the values of `channels` if they are given."""
    following = copy_checkpoint(checkpoint)
    following["v"], following["updated_channels"] = LATEST_VERSION, None
    following["id"], following["ts"] = id or str(uuid6(clock_seq=step)), timestamp(now())
    if channels is not None:
        following["channel_values"] = {}
        for name, channel in channels.items():
            with suppress(EmptyChannelError):
                if name in checkpoint["channel_versions"] and (value := channel.checkpoint()) is not MISSING:
                    following["channel_values"][name] = value
    return following
