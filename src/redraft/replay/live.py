"""Sending a model's request that has no record to its provider."""

from __future__ import annotations

from itertools import count
from typing import Any

from redraft._context import outside_tasks
from redraft.calls.hiding import hide_credentials_in
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.calls import CallRow
from redraft.checkpoint.log.message_parts import without_headers
from redraft.engine.effects import IO, Steps
from redraft.replay.findings import Findings
from redraft.replay.guard import guarding


class Budget:
    """How many requests may go to providers. Several replays may share one, from any thread."""

    def __init__(self, most: int | None = None) -> None:
        if most is not None and most < 0:
            raise ValueError("max_calls cannot be negative")
        self.most, self._asked = most, count()

    def take(self) -> bool:
        """Say whether one more may be sent."""
        return self.most is None or next(self._asked) < self.most


def ask(call: Any, budget: Budget, findings: Findings) -> Steps[CallRow]:
    """Make a model's call, and return its row. A provider's error says nothing of the code, so it stops."""
    if not budget.take():
        findings.report.is_over_budget = True
        findings.stop(f"It needs another live request, but the limit of {budget.most} is reached.")
    try:
        result = yield (IO, _generate, _agenerate, (call.model, *call.arguments))
    except Exception as error:
        findings.tokens.append(0)
        hide_credentials_in(error, call.model)
        findings.stop(f"The live request to {call.name} failed: {type(error).__name__}: {error}")
    first, *others = (without_headers(generation.message) for generation in result.generations)
    findings.tokens.append((getattr(first, "usage_metadata", None) or {}).get("total_tokens", 0))
    row: CallRow = call.new_row()
    row.result, row.extra = encode(first), encode({"choices": others}) if others else b""
    return row


def _generate(model: Any, messages: Any, stop: Any, keywords: Any) -> Any:
    with guarding(None), outside_tasks():
        return model._generate_with_cache(messages, stop, **keywords)


async def _agenerate(model: Any, messages: Any, stop: Any, keywords: Any) -> Any:
    with guarding(None), outside_tasks():
        return await model._agenerate_with_cache(messages, stop, **keywords)
