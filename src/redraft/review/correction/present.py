"""The state of a recompute in its stored form, to compare with what recorded steps were given."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from redraft.channels.base import MISSING
from redraft.checkpoint.log.packing import IMMUTABLE, TEXT, Packed, canonical, hint_of, pack
from redraft.engine.task import Task
from redraft.errors import UnstorableValueError
from redraft.review.correction.matching import fields_read_by

_UNSTORABLE: Any = object()


class Present:
    """The packed fields of one run of one graph.

    The log has packed each already. Only a node or a router can have changed one in place since, so a large
    value is not encoded again for each step that is reused.
    """

    def __init__(self) -> None:
        self._intact: set[str] = set()
        """The fields that were seen to be as the log has them, since code last had them."""
        self._router_reads: dict[int, Collection[str] | None] = {}
        self._compared: dict[str, tuple[Any, Any, bool]] = {}

    def note_step(self, tasks: Sequence[Task], *, has_nodes: bool) -> None:
        """Note that the routers of these tasks will run and, if the step `has_nodes`, some nodes."""
        if has_nodes or any(task.record.held for task in tasks):
            self._intact.clear()
        for router in (router for task in tasks for router in task.node.routers) if self._intact else ():
            if id(router) not in self._router_reads:
                self._router_reads[id(router)] = fields_read_by(router)
            names = self._router_reads[id(router)]
            self._intact = set() if names is None else self._intact.difference(names)

    def packed(self, task: Task, name: str) -> Packed | None:
        """Return a field as a task finds it."""
        value, writer = task.head.values.get(name, MISSING), task.run.writer
        if value is MISSING:
            return None
        stored = getattr(writer.recorder, "stored", None) if task.head is writer.head else None
        logged: Packed | None = None if stored is None else stored.fields.get(name)
        if logged is not None and (name in self._intact or type(value) in IMMUTABLE):
            return logged
        try:
            packed = pack(value).packed
        except UnstorableValueError:
            return _UNSTORABLE  # type: ignore[no-any-return]
        if packed == logged:
            self._intact.add(name)
        return packed

    def hint(self, task: Task, name: str) -> Any:
        """Return what `hint_of` gives for a field."""
        packed = self.packed(task, name)
        return object() if packed is _UNSTORABLE else hint_of(packed)

    def equals(self, task: Task, name: str, old: Packed | None) -> bool:
        """Say whether a field has the same types, contents and order as a recorded value."""
        new, last = self.packed(task, name), self._compared.get(name)
        if new is _UNSTORABLE:
            return False
        if last is None or last[0] is not new or last[1] is not old:
            is_equal = new == old or (_is_split_text(new, old) and canonical(new) == canonical(old))
            last = self._compared[name] = new, old, is_equal
        return last[2]


def _is_split_text(*values: Packed | None) -> bool:
    return any(isinstance(value, tuple) and value[0] == TEXT for value in values)
