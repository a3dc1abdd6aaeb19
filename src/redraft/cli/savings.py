"""What a correction ran again and what it reused, from the recorded steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from redraft.cli.session import Session
from redraft.cli.text import one_line, say
from redraft.cli.views import step_name
from redraft.review import Step


@dataclass(frozen=True)
class Savings:
    ran: list[str]
    reused: list[str]
    seconds_saved: float
    tokens_saved: int


def savings_of(session: Session) -> Savings | None:
    """Sum up the thread's last correction, unless a new run has begun since."""
    forks = [e.checkpoint_id for e in session.graph.get_audit(session.config) if e.kind == "correction"]
    if not forks:
        return None
    steps = session.graph.get_steps(session.config)
    since = [step for step in steps if step.checkpoint_id >= forks[-1]]
    if since and not any(step.origin != "ran" and step.run == since[-1].run for step in since):
        return None
    return Savings(
        [step_name(step) for step in since if step.origin == "ran"],
        [step_name(step) for step in since if step.origin == "reused"],
        _saved(since, "seconds"),
        int(_saved(since, "tokens")),
    )


def _saved(steps: Sequence[Step], figure: str) -> float:
    """A step is listed after those inside it, and its figure includes theirs, so each counts once."""
    totals: list[tuple[int, float]] = []
    for step in steps:
        inside = 0.0
        while totals and totals[-1][0] > len(step.path):
            inside += totals.pop()[1]
        totals.append((len(step.path), max(inside, getattr(step, figure) if step.origin == "reused" else 0)))
    return sum(total for _, total in totals)


def say_savings(savings: Savings, *, is_done: bool) -> None:
    say("\nThe correction" if is_done else "\nThe correction, so far", bold=True)
    say(f"  ran:    {_counted(savings.ran)}")
    say(f"  reused: {_counted(savings.reused)}")
    say(f"  saved:  {savings.seconds_saved:.3f} s and {savings.tokens_saved:,} model tokens")


def _counted(names: list[str]) -> str:
    counts = Counter(map(one_line, names))
    return ", ".join(name if n == 1 else f"{name} (x{n})" for name, n in counts.items()) or "nothing"
