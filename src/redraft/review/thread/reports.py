"""Steps, calls, changes, previews and audit entries as the command line and the server report them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from redraft.checkpoint.codec import to_jsonable

if TYPE_CHECKING:
    from redraft.review import AuditEntry, Call, Preview, Step
    from redraft.review.thread.outcome import Outcome
    from redraft.types import Interrupt


_CALL_FACTS = ("id", "kind", "name", "step", "node", "path", "parent", "origin", "at", "seconds", "tokens")


def step_name(step: Step | Call) -> str:
    """Return the name of a step, or of the one that made a call, such as `outer|inner`."""
    return "|".join((*step.path, step.node))


def call_json(call: Call, *, with_prompt: bool = False) -> dict[str, Any]:
    """Return a call as JSON. A model's `request` is null unless `with_prompt`, as only admins may see it."""
    shown = {name: getattr(call, name) for name in (*_CALL_FACTS, "may_write", "superseded")}
    shown["request"] = call.request if with_prompt or call.kind != "model" else None
    return dict(to_jsonable({**shown, "result": call.result, "error": call.error}))


def changes_json(changes: Mapping[str, tuple[Any, Any]]) -> dict[str, Any]:
    """Return each field's value `before` and `after`, as JSON."""
    return {name: to_jsonable({"before": old, "after": new}) for name, (old, new) in changes.items()}


def preview_json(preview: Preview) -> dict[str, Any]:
    """Return the corrected `step` and `call`, the `changes`, and the forecast for later `steps`."""
    return {
        "step": to_jsonable(preview.step),
        "call": preview.call and call_json(preview.call),
        "changes": changes_json(preview.changes),
        "steps": to_jsonable(list(preview)),
        "tools": preview.tools,
        "nodes": preview.nodes,
        "warnings": preview.warnings,
    }


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    """Return the steps that a correction ran and reused by name, its calls by id, and what it left unused."""
    return {
        "ran": [step_name(step) for step in outcome.ran],
        "reused": [step_name(step) for step in outcome.reused],
        "calls_made": [call.id for call in outcome.calls_made],
        "calls_reused": [call.id for call in outcome.calls_reused],
        "seconds_saved": outcome.seconds_saved,
        "tokens_saved": outcome.tokens_saved,
        "superseded": [call_json(effect) for effect in outcome.superseded],
        "dropped": [call_json(call) for call in outcome.dropped],
    }


def audit_json(entry: AuditEntry, pair: Callable[[Interrupt, Any], Any] = lambda *both: both) -> Any:
    """Return an audit entry as JSON. `pair` gives the form of a question with its answer."""
    answers = [pair(question, answer) for question, answer in entry.answers]
    left_behind = [audit_json(other, pair) for other in entry.left_behind]
    parts = {"changes": changes_json(entry.changes), "answers": answers, "left_behind": left_behind}
    return to_jsonable({**vars(entry), **parts})
