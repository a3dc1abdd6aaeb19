"""What people did on an old branch, where a recompute cannot do it again without asking."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Final, NamedTuple

from redraft.engine.effects import Steps
from redraft.engine.model.fields import Fields, Values
from redraft.engine.model.records import AuditRecord
from redraft.review.branch import Archive, Branch, Entry, Event
from redraft.review.fixes import writes_to

GOTO: Final = "__goto__"
"""Stands for a field where a person chose a step's route."""


def conflict(name: str, base: Any, edited: Any, current: Any) -> dict[str, Any]:
    return {"kind": "conflict", "field": name, "base": base, "edited": edited, "current": current}


def shown(writes: list[Any]) -> Any:
    """Return a task's writes to one field as people see them."""
    return None if not writes else writes[0] if len(writes) == 1 else {"$writes": writes}


def writes_of(act: AuditRecord, name: str) -> list[Any]:
    """Return what an update gave to a field's reducer. An act that replaced the value has nothing."""
    return list(act.details.get("writes", {}).get(name, ()))


def folded(fields: Fields, now: Values, name: str, writes: list[Any], otherwise: Any) -> Any:
    """Return a field's value after a person's writes, or `otherwise` if they cannot be applied to it."""
    if not writes or name not in fields.by_name:
        return otherwise
    try:
        return fields.try_fold(now, [(name, write) for write in writes])[name]
    except Exception:  # A reducer may raise anything, as for the removal of a message that is gone.
        return otherwise


class OrphanedEdit(NamedTuple):
    """A correction of a step that the new route does not reach, or an edit in such a step's subgraph."""

    node: str
    field: str
    base: Any
    values: list[Any]
    is_write: bool
    """Whether the values are writes, which go through the field's reducer."""
    adds: bool = False
    """Whether they are an update's, which come after a step's own writes and replace none."""

    def question(self, current: Any) -> dict[str, Any]:
        return {**conflict(self.field, self.base, shown(self.values), current), "node": self.node}


def corrections_of(entry: Entry) -> list[OrphanedEdit]:
    record = entry.record
    found = [
        OrphanedEdit(record.name, name, shown(base), writes_to(record, name), True)
        for name, base in record.replaced.items()
    ]
    return (
        [*found, OrphanedEdit(record.name, GOTO, None, [list(record.goto)], True)]
        if record.rerouted
        else found
    )


def edits_among(events: Iterable[Event], node: str) -> list[OrphanedEdit]:
    return [
        OrphanedEdit(node, name, base, writes, True, True)
        if (writes := writes_of(event.act, name))
        else OrphanedEdit(node, name, base, [edited], False)
        for event in events
        if event.act is not None and event.act.kind != "rejection"
        for name, (base, edited) in event.act.changes.items()
    ]


def work_in_task(archive: Archive, entry: Entry, gaps: Sequence[Sequence[str]]) -> Steps[list[OrphanedEdit]]:
    """Return all that people changed in a task, and in the graphs that it called."""
    found = []
    for inner in (yield from archive.inside(entry, gaps)):
        found += yield from work_in_branch(archive, inner, entry.name)
    return found + corrections_of(entry)


def work_in_branch(archive: Archive, branch: Branch, node: str) -> Steps[list[OrphanedEdit]]:
    found = []
    for entry in branch.entries:
        found += yield from work_in_task(archive, entry, branch.gaps)
    return found + edits_among(branch.events, node)
