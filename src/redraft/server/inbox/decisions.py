"""What an answer in the audit amounted to, in words."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from redraft.checkpoint.codec import to_jsonable
from redraft.review.thread import question_kind
from redraft.server.inbox import diffs
from redraft.server.inbox.questions import question_of
from redraft.server.inbox.widgets import Widget, build
from redraft.server.inbox.words import label, prose
from redraft.types import Interrupt

_VERBS = {
    "approve": "Approved",
    "accept": "Approved",
    "edit": "Edited and approved",
    "reject": "Rejected",
    "ignore": "Rejected",
    "respond": "Answered in place of",
    "response": "Answered in place of",
    "rerun": "Allowed a repeat of",
    "always": "Allowed every repeat of",
    "keep": "Declined a repeat of",
}


@dataclass
class Decision:
    """One thing that was decided."""

    title: str
    details: Widget | None = None
    """What it was about: for a call that was let through, the arguments that the tool got."""
    said: str = ""
    changes: list[diffs.Change] = field(default_factory=list)


def decisions_of(question: Interrupt, answer: Any) -> list[Decision]:
    """Return what a person decided by answering a question."""
    value, answer = to_jsonable(question.value), to_jsonable(answer)
    with suppress(KeyError, TypeError, AttributeError, ValueError):  # It only resembles a known format.
        match question_kind(value):
            case "tool_call":
                return [_on_call(value, answer)]
            case "tool_calls":
                return [
                    _on_call(*pair)
                    for pair in zip(value["action_requests"], answer["decisions"], strict=True)
                ]
            case "older_tool_calls":
                requests = value if isinstance(value, list) else [value]
                return [_on_older_call(*pair) for pair in zip(requests, answer, strict=True)]
            case "effect":
                details = build("", shown) if (shown := value.get("args") or value.get("items")) else None
                return [Decision(f"{_VERBS[answer]} “{label(value.get('tool') or value['node'])}”", details)]
            case "conflict":
                verb = {"keep": "Kept", "discard": "Gave up"}[answer]
                return [Decision(f"{verb} the earlier edit of “{label(value['field'])}”")]
    asked = question_of(question)
    return [Decision(asked.title, asked.details, prose(answer))]


def _on_call(request: Any, decision: Any) -> Decision:
    made = decision["edited_action"] if decision["type"] == "edit" else request
    title = f"{_VERBS[decision['type']]} “{label(made['name'])}”"
    changes = diffs.between(request["args"], made["args"])
    return Decision(title, build("", made["args"]), prose(decision.get("message")), changes)


def _on_older_call(request: Any, decision: Any) -> Decision:
    def renamed(call: Any) -> Any:
        return {"name": call["action"], "args": call["args"]}

    kind, given = decision["type"], decision.get("args")
    edited = renamed(given) if kind == "edit" else None
    message = given if kind == "response" else None
    return _on_call(
        renamed(request["action_request"]), {"type": kind, "edited_action": edited, "message": message}
    )
