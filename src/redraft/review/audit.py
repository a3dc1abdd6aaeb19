"""Editing a thread's state, and the record of all that people did to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from redraft.engine import edits, snapshot
from redraft.engine.effects import Steps
from redraft.engine.model.records import AuditRecord
from redraft.engine.ports import Journal
from redraft.engine.run import Run
from redraft.errors import InvalidEditError, ThreadNotFoundError, UnsupportedError
from redraft.review.policy import Policy, refusing
from redraft.types import Interrupt


@dataclass(frozen=True)
class AuditEntry:
    kind: Literal["edit", "correction", "update", "answer"]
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


def require_log(journal: Journal, feature: str) -> None:
    if not journal.is_log:
        raise UnsupportedError(
            f"{feature} needs Redraft's step log, and this saver keeps whole checkpoints. "
            "Use InMemorySaver, SqliteSaver or PostgresSaver, without overriding their methods, "
            "and with no `serde` but a cipher."
        )


def require_values(values: Any, by: Any = "someone") -> None:
    if not isinstance(values, Mapping):
        raise InvalidEditError(
            f"Expected a dict of fields and their new values, but got {type(values).__name__}"
        )
    if not isinstance(by, str) or not by.strip():
        raise InvalidEditError("Say who makes this change: `by` must be a name")


def read_audit(journal: Journal) -> Steps[list[AuditEntry]]:
    require_log(journal, "get_audit")
    acts = yield from journal.acts()
    if not acts and (yield from journal.load("")) is None:
        raise ThreadNotFoundError(f"There is no thread {journal.thread_id!r}")
    corrections = {act.checkpoint_id: act for act in acts if act.kind == "correction"}
    epoch = datetime.fromtimestamp(0, UTC)
    return [
        AuditEntry(
            act.kind,
            act.by,
            act.reason,
            epoch + timedelta(microseconds=act.at),
            act.checkpoint_id,
            dict(act.changes),
            tuple((question, answer) for question, answer in act.answers),
            act.details.get("step"),
            act.ns,
        )
        for act in acts
        if act.source is None and not _sets_off(act, corrections.get(act.checkpoint_id))
    ]


def _sets_off(act: AuditRecord, correction: AuditRecord | None) -> bool:
    """Starting the run of one's own correction is a part of it, and no approval of its result."""
    return (
        correction is not None
        and (act.kind, act.by) == ("answer", correction.by)
        and act.reason in (None, correction.reason)
        and not act.answers
    )


def edit(run: Run, policy: Policy, values: Mapping[str, Any]) -> None:
    require_values(values, run.actor.by)
    if not values:
        raise InvalidEditError("An edit must name at least one field")
    policy.permit(run, values)
    given = {name: prepared(run, name, value) for name, value in values.items()}
    edits.replace_values(run, policy.validate(run, snapshot.overlaid(run.plan, run.head), given))


def prepared(run: Run, name: str, value: Any) -> Any:
    with refusing(name):
        return run.plan.fields.prepare([(name, value)])[0][1]
