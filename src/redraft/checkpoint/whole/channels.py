"""The engine's checkpoint as channels and their versions, and back."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, Final, cast

from redraft._time import microseconds
from redraft.channels.base import MISSING
from redraft.checkpoint import base
from redraft.checkpoint.codec import opaque_count
from redraft.checkpoint.log.opened import opaque_in
from redraft.checkpoint.whole import tasks
from redraft.checkpoint.whole.tasks import BRANCH, JOIN_PREFIX, PRIVATE, tracked
from redraft.constants import CONF, START, TASKS
from redraft.engine.clock import timestamp
from redraft.engine.model.addresses import task_id
from redraft.engine.model.frontier import EDGE, JOIN, Frontier
from redraft.engine.model.notes import Notes
from redraft.engine.model.records import Checkpoint, metadata_of

Versions = Mapping[str, Any]
Seen = Mapping[str, Versions]

_SHAPE: Final = 4
"""The `v` of LangGraph's checkpoints that have these channels."""
_OWN_METADATA: Final = ("source", "step", "parents")


def is_state(channel: str) -> bool:
    return channel != START and tasks.is_field(channel)


def config_of(thread_id: str, ns: str, checkpoint_id: str) -> dict[str, Any]:
    return {CONF: {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}}


def controls_of(head: Checkpoint, seen: Seen, untracked: Collection[str] = ()) -> dict[str, Any]:
    """Return the channels that are not fields. Each must get a version above all in `seen`."""
    frontier = head.frontier
    channels: dict[str, Any] = {} if head.input is MISSING else {START: tracked(head.input, untracked)}
    channels |= {BRANCH + name: None for name, why in frontier.due.items() if why != JOIN and name != START}
    channels |= {BRANCH + name: [None, False] for name in frontier.deferred}
    channels |= {name: set(sources) for name, sources in frontier.joins.items()}
    if frontier.sends:
        channels[TASKS] = [tracked(send, untracked) for send in frontier.sends]
    implied = _frontier_of(channels, {}, {})
    facts = {
        "due": (dict(frontier.due), implied.due),
        "deferred": (dict(frontier.deferred), implied.deferred),
        "commanded": (list(frontier.commanded), []),
        "numbers": (list(frontier.numbers), []),
        "issued": (frontier.issued, 0),
        "ran": (list(head.ran), _ran_last(seen, head.source)),
        "anchor": (head.anchor, None),
        "notes": ({k: v for k, v in head.notes.items() if k not in ("metadata", "parents")}, {}),
    }
    if private := {name: actual for name, (actual, read) in facts.items() if actual != read}:
        channels[PRIVATE] = private
    return channels


def having_seen(seen: Seen, ran: Iterable[str], version: Any) -> dict[str, base.ChannelVersions]:
    """Note that some nodes ran on the checkpoint whose newest version is this one."""
    now = {name: {START if name == START else BRANCH + name: version} for name in ran}
    return {**{name: dict(versions) for name, versions in seen.items()}, **now}


def whole_of(
    head: Checkpoint, channels: dict[str, Any], versions: Versions, seen: Seen, updated: Iterable[str]
) -> base.Checkpoint:
    return {
        "v": _SHAPE,
        "id": head.stamp(),
        "ts": timestamp(head.at),
        "channel_values": channels,
        "channel_versions": dict(versions),
        "versions_seen": having_seen(seen, (), None),
        "updated_channels": sorted(name for name in updated if name in channels),
    }


def amendment(number: int, channels: Mapping[str, Any], dropped: Iterable[str]) -> tuple[str, Any]:
    """Return the write that changes a stored checkpoint's channels, since not every saver can replace one."""
    return PRIVATE, {"amendment": number, "channels": dict(channels), "dropped": sorted(dropped)}


def tuple_of(head: Checkpoint, thread_id: str, ns: str) -> base.CheckpointTuple:
    """Show a checkpoint of the log, which has no versions, as if all its channels were new."""
    version = f"{head.step + 2:032}.{head.at}"
    seen = having_seen({}, head.ran, f"{head.step + 1:032}.0")
    channels = {**head.values, **controls_of(head, seen)}
    pending = [
        (head.task_id(ns, key), channel, value)
        for key, record in head.tasks.items()
        for channel, value in tasks.writes_of(record, first=True)
    ]
    metadata: Any = metadata_of(head)
    return base.CheckpointTuple(
        config_of(thread_id, ns, head.id),
        whole_of(head, channels, dict.fromkeys(channels, version), seen, channels),
        metadata,
        config_of(thread_id, ns, head.parent) if head.parent else None,
        pending,
    )


class Whole(Checkpoint):
    """A checkpoint that was read from a saver's tuple."""

    def __init__(self, saved: base.CheckpointTuple, ns: str) -> None:
        self.saved, checkpoint = saved, saved.checkpoint
        metadata: Mapping[str, Any] = saved.metadata or {}
        self.channels = channels = dict(checkpoint.get("channel_values", ()))
        self.amended: set[str] = set()
        self.amendments = 0
        self._amend(saved.pending_writes or ())
        versions = {k: v for k, v in checkpoint.get("channel_versions", {}).items() if k not in self.amended}
        seen, private = checkpoint.get("versions_seen", {}), channels.get(PRIVATE, {})
        frontier = _frontier_of(channels, versions, seen)
        frontier.due = private.get("due", frontier.due)
        frontier.take_extras(private)
        values = {name: value for name, value in channels.items() if is_state(name)}
        super().__init__(metadata.get("step", -1), metadata.get("source", "loop"), values, frontier)
        self.id, ts = checkpoint["id"], checkpoint.get("ts")
        self.at = microseconds(datetime.fromisoformat(ts)) if ts else 0
        self.parent = saved.parent_config[CONF].get("checkpoint_id") if saved.parent_config else None
        self.input, self.anchor = channels.get(START, MISSING), private.get("anchor")
        self.ran = private.get("ran", _ran_last(seen, self.source))
        users = {name: value for name, value in metadata.items() if name not in _OWN_METADATA}
        notes = {"parents": metadata.get("parents"), "metadata": users, **private.get("notes", {})}
        self.notes = cast(Notes, {name: note for name, note in notes.items() if note})
        entries = {task_id(self.anchor or self.id, ns, entry[0]): entry for entry in frontier.entries()}
        grouped = tasks.by_task(saved.pending_writes or ())
        records = (tasks.record_of(writes, entries.get(id)) for id, writes in grouped.items())
        self.tasks = {record.key: record for record in records if record is not None}
        if opaque_count():
            self.opaque = opaque_in(self)

    def _amend(self, pending: Iterable[base.PendingWrite]) -> None:
        found = [value for _, channel, value in pending if channel == PRIVATE and "amendment" in value]
        for change in sorted(found, key=lambda change: change["amendment"]):
            self.channels.update(change["channels"])
            for name in change["dropped"]:
                self.channels.pop(name, None)
            self.amended.update(change["channels"], change["dropped"])
            self.amendments = change["amendment"]


def _frontier_of(channels: Mapping[str, Any], versions: Versions, seen: Seen) -> Frontier:
    due: dict[str, int] = {}
    deferred: dict[str, int] = {}
    joins: dict[str, list[str]] = {}
    for channel, value in channels.items():
        if channel != START and not channel.startswith((BRANCH, JOIN_PREFIX)):
            continue
        node, why = channel.rpartition(":")[2], EDGE
        before = seen.get(node, {}).get(channel)
        if before is not None and channel in versions and not versions[channel] > before:
            continue
        # The trigger of a deferred node is a pair: its value, and whether all else has finished.
        is_pair = channel != START and isinstance(value, list | tuple) and len(value) == 2
        value, released = value if is_pair and isinstance(value[1], bool) else (value, True)
        if channel.startswith(JOIN_PREFIX):
            if value:
                joins[channel], why = sorted(value), JOIN
            if len(f"{JOIN_PREFIX}{'+'.join(value)}:{node}") < len(channel):
                continue
        waiting = due if released else deferred
        waiting[node] = waiting.get(node, 0) | why
    frontier = Frontier(due)
    frontier.deferred, frontier.joins, frontier.sends = deferred, joins, list(channels.get(TASKS) or ())
    return frontier


def _ran_last(seen: Seen, source: str) -> list[str]:
    newest = {
        node: max(versions.values())
        for node, versions in seen.items()
        if versions and node not in ("__input__", "__interrupt__") and source != "input"
    }
    # Past the period, a version is noise that tells branches apart.
    order = {node: v.partition(".")[0] if isinstance(v, str) else v for node, v in newest.items()}
    latest = max(order.values(), default=None)
    return sorted(node for node, version in order.items() if version == latest)
