"""Turning a run's checkpoints and tasks into calls of `put` and `put_writes`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from redraft.checkpoint.codec import decode, encode
from redraft.checkpoint.whole import channels, tasks
from redraft.checkpoint.whole.channels import Whole
from redraft.engine.model.addresses import is_call, path_of, task_id
from redraft.engine.model.plan import Plan
from redraft.engine.model.records import DONE, Checkpoint, Record, metadata_of
from redraft.errors import UnstorableValueError

if TYPE_CHECKING:
    from redraft.checkpoint.whole.journal import WholeJournal


class WholeRecorder:
    def __init__(self, journal: WholeJournal, ns: str, plan: Plan, head: Whole | None) -> None:
        self.journal, self.ns, self.fields, self.nodes = journal, ns, plan.fields, plan.nodes
        self.parent: str | None = None
        """The id of the checkpoint that was kept last."""
        self.anchor = ""
        self.channels: dict[str, Any] = {}
        self.versions: channels.Versions = {}
        self.seen: channels.Seen = {}
        self.amended: set[str] = set()
        """The channels whose versions no longer stand for their values."""
        self.amendments = 0
        self.kept: dict[str, int] = {}
        """The status of each task that has writes on the current checkpoint."""
        self.marks: dict[str, bytes | None] = {}
        """Each field as it was when it was kept, so that a change made in place can be found."""
        if head is not None:
            self.parent, self.anchor = head.id, head.anchor or head.id
            self.channels, self.amended = dict(head.channels), set(head.amended)
            self.versions = head.saved.checkpoint.get("channel_versions", {})
            self.seen, self.amendments = head.saved.checkpoint.get("versions_seen", {}), head.amendments
            self.kept = {key: record.status for key, record in head.tasks.items()}
            self.marks = {name: _mark(value) for name, value in head.values.items()}

    def task(self, record: Record) -> None:
        with self.journal.lock:
            key = record.key
            if self.parent is None or self.kept.get(key) == DONE:
                return
            node = None if is_call(key) else self.nodes.get(record.name)
            first, untracked = key not in self.kept, self.fields.untracked
            writes = tasks.writes_of(record, first=first, node=node, untracked=untracked)
            self.kept[key] = record.status
            id, path = task_id(self.anchor, self.ns, key), _path_text(path_of(key))
            self.journal.add("put_writes", self.ns, self.parent, writes, id, path)

    def checkpoint(self, head: Checkpoint, changed: Iterable[str], finished: Sequence[Record] = ()) -> None:
        with self.journal.lock:
            for record in finished:
                self.task(record)
            if self.versions and head.source != "input":
                self.seen = channels.having_seen(self.seen, head.ran, max(self.versions.values()))
            updated = self._take(head, changed) | self.amended | (self.channels.keys() - self.versions.keys())
            new = dict.fromkeys(sorted(updated), self.journal.next_version(self.ns))
            self.versions = {**self.versions, **new}
            whole = channels.whole_of(head, dict(self.channels), self.versions, self.seen, new)
            self.journal.add("put", self.ns, self.parent, whole, self.journal.masks | metadata_of(head), new)
            head.parent, self.parent, self.anchor = self.parent, head.id, head.anchor or head.id
            self.amended, self.amendments, self.kept = set(), 0, {}
            for record in head.tasks.values():
                self.task(record)

    def _take(self, head: Checkpoint, changed: Iterable[str]) -> set[str]:
        """Bring `channels` up to date, and return those that changed. Fields that the graph lacks stay."""
        untracked = self.fields.untracked
        updated = {*changed, *(head.values.keys() - self.channels.keys())} - untracked
        controls = channels.controls_of(head, self.seen, untracked)
        updated.update(controls, (name for name in self.channels if not channels.is_state(name)))
        lasting = {name: value for name, value in self.channels.items() if name not in updated}
        values = {name: value for name, value in head.values.items() if name not in untracked}
        self.channels = {**values, **lasting, **values, **controls}
        self.marks |= {name: _mark(values[name]) for name in updated if name in values}
        return updated

    def amend(self, head: Checkpoint, changed: Iterable[str]) -> None:
        with self.journal.lock:
            if self.parent is None:
                return
            updated = self._take(head, changed)
            self.amended |= updated
            self.amendments += 1
            present = {name: value for name, value in self.channels.items() if name in updated}
            write = channels.amendment(self.amendments, present, updated - present.keys())
            id = task_id(self.parent, self.ns, f":amendment:{self.amendments}")
            self.journal.add("put_writes", self.ns, self.parent, [write], id, "")

    def settle(self, head: Checkpoint, *, undo: bool = False) -> None:
        changed = {
            name: mark
            for name, value in head.values.items()
            if (mark := self.marks.get(name)) is not None and mark != _mark(value)
        }
        if undo:
            head.values.update({name: decode(mark) for name, mark in changed.items()})
        elif changed:
            self.amend(head, changed)

    def flush(self, head: Checkpoint) -> None:
        """Nothing is held back."""


def _mark(value: Any) -> bytes | None:
    try:
        return encode(value)
    except UnstorableValueError:  # Whether it can be stored is for the saver's serde to say.
        return None


def _path_text(part: Any) -> str:
    """Return a task's path as text that sorts in the order in which writes apply."""
    if isinstance(part, tuple):
        return "~" + ", ".join(map(_path_text, part))
    return f"{part:010d}" if isinstance(part, int) else str(part)
