"""The rows of a thread's audit. A changed field is stored as its old value, and a patch against that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from redraft.checkpoint.codec import decode, encode
from redraft.checkpoint.log.packing import diff, pack, parts_of, patched, unpack
from redraft.checkpoint.log.rows import ANY, Row, Sealer
from redraft.engine.model.records import AuditRecord


def pack_audit(act: AuditRecord, at: int) -> list[Any]:
    """Return the content of the row for a record that was made at this time."""
    patches = {}
    for name, (before, after) in act.changes.items():
        old = pack(before).packed
        patches[name] = diff(old, []), diff(pack(after).packed, parts_of(old))
    rest = encode([list(act.answers), dict(act.details)])
    return [act.kind, act.by, act.reason, act.checkpoint_id, act.ns, patches, rest, act.source, at]


class _Changes(Mapping[str, tuple[Any, Any]]):
    """Each field's value before and after, decoded when it is first used. A recompute needs few of them."""

    def __init__(self, patches: dict[str, Any]) -> None:
        self._patches = patches
        self._decoded: dict[str, tuple[Any, Any]] = {}

    def __getitem__(self, name: str) -> tuple[Any, Any]:
        if name not in self._decoded:
            before, after = self._patches[name]
            old = patched(before, None)
            self._decoded[name] = unpack(old), unpack(patched(after, old))
        return self._decoded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._patches)

    def __len__(self) -> int:
        return len(self._patches)


def read_audit(sealer: Sealer, row: Row) -> AuditRecord:
    """Return the record that a row of the audit holds."""
    _, id, _, body = row
    kind, by, reason, checkpoint_id, ns, patches, rest, source, at = sealer.open(id, body, ANY)
    answers, details = decode(rest)
    return AuditRecord(
        kind, by, reason, checkpoint_id, ns, _Changes(patches), answers, details, source, id, at
    )
