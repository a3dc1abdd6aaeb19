"""What a correction has led to, in words and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from redraft.cli.text import one_line, say
from redraft.review import Step
from redraft.review.thread import Outcome, step_name


def say_outcome(outcome: Outcome, *, is_done: bool) -> None:
    """Show what a correction ran again, what it reused, and what that saved."""
    say("\nThe correction" if is_done else "\nThe correction, so far", bold=True)
    say(f"  ran:    {_counted(outcome.ran)}")
    say(f"  reused: {_counted(outcome.reused)}")
    say(f"  saved:  {outcome.seconds_saved:.3f} s and {outcome.tokens_saved:,} model tokens")


def _counted(steps: Sequence[Step]) -> str:
    counts = Counter(one_line(step_name(step)) for step in steps)
    return ", ".join(name if n == 1 else f"{name} (x{n})" for name, n in counts.items()) or "nothing"


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    """Return what `--json` prints as `reuse`."""
    return {
        "ran": [step_name(step) for step in outcome.ran],
        "reused": [step_name(step) for step in outcome.reused],
        "seconds_saved": outcome.seconds_saved,
        "tokens_saved": outcome.tokens_saved,
    }
