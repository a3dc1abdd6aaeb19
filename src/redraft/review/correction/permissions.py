"""What people have said, during one correction, about calling a tool again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from redraft.calls.effects import tool_asked_about
from redraft.calls.keys import arguments_key
from redraft.engine.model.records import Answered

Identity = tuple[str, bytes]
"""A tool's name, and the key of its arguments."""


class Permissions:
    """`allow`, the answer "always", and the approvals that `HumanInTheLoopMiddleware` has asked for."""

    def __init__(
        self, allowed: Iterable[str], stored: Iterable[Answered], given: Mapping[str, Answered]
    ) -> None:
        self._allowed, self._given = set(allowed), given
        self._stored = {answered[0].id: answered for answered in stored}
        self.spent: Counter[Identity] = Counter()
        """The calls that were made in this correction. An approval holds for one."""

    def covers(self, name: str, key: bytes) -> bool:
        """Say whether a tool may be called with these arguments, though it was called before."""
        approvals = 0
        for question, answer in {**self._stored, **self._given}.values():
            if answer == "always" and tool_asked_about(question.value) == name:
                return True
            approvals += sum(approved == (name, key) for approved in _approved(question.value, answer))
        return name in self._allowed or (bool(key) and approvals > self.spent[name, key])


def requested_calls(question: Any) -> list[Mapping[str, Any]]:
    """Return the calls that a question of the middleware asks about, in either of its modes."""
    if not isinstance(question, Mapping):
        return []
    requests = [question] if question.get("type") == "tool_approval" else question.get("action_requests")
    is_known = isinstance(requests, list) and all(isinstance(r, Mapping) and "name" in r for r in requests)
    return list(requests or ()) if is_known else []


def _approved(question: Any, answer: Any) -> Iterator[Identity]:
    decisions = answer.get("decisions", [answer]) if isinstance(answer, Mapping) else ()
    for request, decision in zip(requested_calls(question), decisions or (), strict=False):
        kind = decision.get("type") if isinstance(decision, Mapping) else None
        action = decision.get("edited_action") if kind == "edit" else request
        if kind in ("approve", "edit") and isinstance(action, Mapping):
            yield str(action.get("name")), arguments_key(action.get("args"))
