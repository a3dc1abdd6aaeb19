"""What a correction ran again and what it reused."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from redraft.review.audit import AuditEntry
from redraft.review.calls import Call
from redraft.review.steps import Step


@dataclass(frozen=True)
class Outcome:
    """What a correction has led to so far."""

    correction: AuditEntry
    before: str
    """The head that the thread had until the correction. Empty if it has been pruned."""
    steps: Sequence[Step]
    """The steps since the correction."""
    calls: Sequence[Call] = ()
    """Their calls, and those of the step under way."""
    superseded: Sequence[Call] = ()
    """The effects that the thread now has no use for. Someone may have to undo them."""
    dropped: Sequence[Call] = ()
    """The calls that people had corrected before, and that the new route does not make."""

    @property
    def calls_made(self) -> list[Call]:
        """The calls that went to a model, a tool or a task function."""
        return [call for call in self.calls if call.origin == "ran"]

    @property
    def declined(self) -> list[Call]:
        """The calls that a person kept from being made. A node may have taken the error text for success."""
        return [call for call in self.calls if call.is_declined]

    @property
    def calls_reused(self) -> list[Call]:
        """The calls whose records were taken."""
        return [call for call in self.calls if call.origin == "reused"]

    @property
    def ran(self) -> list[Step]:
        """The steps whose nodes were called."""
        return [step for step in self.steps if step.origin == "ran"]

    @property
    def reused(self) -> list[Step]:
        """The steps whose earlier results were taken."""
        return [step for step in self.steps if step.origin == "reused"]

    @property
    def seconds_saved(self) -> float:
        """How long the reused steps took when they ran."""
        return self._saved("seconds")

    @property
    def tokens_saved(self) -> int:
        """The model tokens that the reused calls took when they ran, or the steps if none is recorded."""
        return max(sum(call.tokens for call in self.calls_reused), int(self._saved("tokens")))

    def _saved(self, figure: str) -> float:
        """Add up a figure of the reused steps. A step follows those inside it, and includes their figures."""
        totals: list[tuple[int, float]] = []
        for step in self.steps:
            depth, inside = len(step.path), 0.0
            while totals and totals[-1][0] > depth:
                inside += totals.pop()[1]
            own = getattr(step, figure) if step.origin == "reused" else 0
            totals.append((depth, max(inside, own)))
        return sum(total for _, total in totals)
