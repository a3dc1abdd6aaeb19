"""How a correction changes a task's record."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from redraft.engine.model.fields import Writes
from redraft.engine.model.records import Record


def corrected(record: Record, values: Mapping[str, Any], goto: list[Any] | None = None) -> Record:
    """Return a record with some of its writes, and perhaps its `goto`, replaced."""
    result = record.copy(origin="corrected")
    for name, value in values.items():
        replace(result, name, [deepcopy(value)])  # A later node may change it in place.
    if goto is not None:
        result.goto, result.rerouted = goto, True
    return result


def replace(record: Record, name: str, values: list[Any]) -> None:
    record.replaced = {name: deepcopy(writes_to(record, name)), **record.replaced}
    at = next((i for i, write in enumerate(record.writes) if write[0] == name), len(record.writes))
    others = [write for write in record.writes if write[0] != name]
    record.writes = [*others[:at], *((name, value) for value in values), *others[at:]]


def original_writes(record: Record) -> Writes:
    """Return what the node itself wrote, before any correction."""
    if not record.replaced:
        return record.writes
    own = [write for write in record.writes if write[0] not in record.replaced]
    return own + [(name, value) for name, values in record.replaced.items() for value in values]


def writes_to(record: Record, name: str) -> list[Any]:
    return [value for other, value in record.writes if other == name]
