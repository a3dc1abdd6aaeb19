"""What a correction has led to, in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from redraft.cli.text import one_line, say
from redraft.cli.views import brief_call, brief_result
from redraft.review import Call, Step
from redraft.review.steps import SHORTEST_ID
from redraft.review.thread import Outcome, step_name


def say_outcome(outcome: Outcome, *, is_done: bool) -> None:
    """Show what a correction ran again and reused, what that saved, and what it has left without use."""
    say("\nThe correction" if is_done else "\nThe correction, so far", bold=True)
    say(f"  ran:    {_steps(outcome.ran)}")
    say(f"  reused: {_steps(outcome.reused)}")
    if outcome.calls:
        say(f"  calls:  {_calls(outcome.calls_made, 'made')}, {_calls(outcome.calls_reused, 'reused')}")
    say(f"  saved:  {outcome.seconds_saved:.3f} s and {outcome.tokens_saved:,} model tokens")
    _say_calls("Declined calls, which were not made, whatever the result says:", outcome.declined)
    if is_done:  # Until then, a later step may still take an earlier effect as its own.
        _say_calls("Superseded effects, which did happen and may have to be undone:", outcome.superseded)
        _say_calls("Earlier corrections of calls that the new route does not make:", outcome.dropped)


def _steps(steps: Sequence[Step]) -> str:
    counts = Counter(one_line(step_name(step)) for step in steps)
    return ", ".join(name if n == 1 else f"{name} (x{n})" for name, n in counts.items()) or "nothing"


def _calls(calls: Sequence[Call], verb: str) -> str:
    kinds = ", ".join(f"{n} {kind}" for kind, n in sorted(Counter(call.kind for call in calls).items()))
    return f"{len(calls)} {verb} ({kinds})" if calls else f"0 {verb}"


def _say_calls(title: str, calls: Sequence[Call]) -> None:
    if calls:
        say(title, bold=True, fg="yellow")
    for call in calls:
        say(f"  {call.id[:SHORTEST_ID]}  {call.kind} {brief_call(call, 90)} -> {brief_result(call)}")
