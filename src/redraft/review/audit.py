"""The record of all that people did to a thread."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from redraft._time import moment
from redraft.engine.effects import Steps
from redraft.engine.model.records import AuditKind, AuditRecord
from redraft.engine.ports import Journal
from redraft.errors import InvalidEditError, ThreadNotFoundError, UnsupportedError
from redraft.types import Interrupt


@dataclass(frozen=True)
class AuditEntry:
    """One thing that a person did to a thread."""

    kind: AuditKind
    by: str | None
    reason: str | None
    at: datetime
    checkpoint_id: str
    changes: dict[str, tuple[Any, Any]]
    """Each field's value before and after."""
    answers: tuple[tuple[Interrupt, Any], ...] = ()
    """The questions answered. An approval of a breakpoint has none."""
    step: str | None = None
    """The id of the step that was corrected."""
    checkpoint_ns: str = ""
    left_behind: tuple[AuditEntry, ...] = ()
    """For the rejection of an unfinished correction: the later edits that were not applied again."""
    call: str | None = None
    """The id of the call that was corrected. Its `changes` then have the one key "result"."""


def require_log(journal: Journal, feature: str) -> None:
    if not journal.is_log:
        raise UnsupportedError(
            f"{feature} needs Redraft's step log, and this saver keeps whole checkpoints. "
            "Use InMemorySaver, SqliteSaver or PostgresSaver, without overriding their methods, "
            "and with no `serde` but a cipher."
        )


def require_values(values: Any) -> None:
    if not isinstance(values, Mapping):
        raise InvalidEditError(
            f"Expected a dict of fields and their new values, but got {type(values).__name__}"
        )


def require_name(by: Any) -> None:
    if not isinstance(by, str) or not by.strip():
        raise InvalidEditError("Say who makes this change: `by` must be a name")


def read_audit(journal: Journal) -> Steps[list[AuditEntry]]:
    """Return all that people did to a thread, oldest first."""
    require_log(journal, "get_audit")
    acts = yield from journal.acts()
    if not acts and (yield from journal.load("")) is None:
        raise ThreadNotFoundError(f"There is no thread {journal.thread_id!r}")
    corrections = {act.checkpoint_id: act for act in acts if act.kind == "correction"}
    entries: dict[str, AuditEntry] = {}
    for act in acts:
        if act.source is None and not _sets_off(act, corrections.get(act.checkpoint_id)):
            entries[act.id] = _entry(act, entries)
    return list(entries.values())


def _entry(act: AuditRecord, earlier: Mapping[str, AuditEntry]) -> AuditEntry:
    return AuditEntry(
        kind=act.kind,
        by=act.by,
        reason=act.reason,
        at=moment(act.at),
        checkpoint_id=act.checkpoint_id,
        changes=dict(act.changes),
        answers=tuple((question, answer) for question, answer in act.answers),
        step=act.details.get("step"),
        call=act.details.get("call"),
        checkpoint_ns=act.ns,
        left_behind=tuple(earlier[id] for id in act.details.get("left_behind", ()) if id in earlier),
    )


def _sets_off(act: AuditRecord, correction: AuditRecord | None) -> bool:
    """Say whether a record only started its author's correction, which older threads hold as an approval."""
    return (
        correction is not None
        and (act.kind, act.by) == ("answer", correction.by)
        and act.reason in (None, correction.reason)
        and not act.answers
    )
