"""What neither the log nor the runs say alone: since when a thread has waited, and if it was cancelled."""

from __future__ import annotations

from datetime import datetime

from redraft.review.thread import ThreadView
from redraft.server.storage.queue import Ending


def waiting_since(view: ThreadView, ending: Ending | None) -> int:
    """Return when the thread last stopped running. Edits do not count. 0 if it never ran."""
    return max(_last_move(view), ending.at if ending and ending.has_begun else 0)


def is_cancelled(view: ThreadView, ending: Ending | None) -> bool:
    """Say whether the thread stands where a cancelled run left it, with work due and no question open."""
    if ending is None or ending.status != "interrupted":
        return False
    if not view.head:
        return True
    is_cut_short = ending.has_begun and bool(view.state.next) and not view.state.interrupts
    return is_cut_short and _last_move(view) <= ending.at


def is_dismissed(view: ThreadView, ending: Ending | None) -> bool:
    """Say whether a person has dismissed the failure of a run that stored no state."""
    return ending is not None and ending.dismissal is not None and not view.head


def _last_move(view: ThreadView) -> int:
    """Return the time of the last step, or of the last thing that a person did other than editing."""
    times = [entry.at for entry in view.audit if entry.kind not in ("edit", "update")]
    if (view.state.metadata or {}).get("source") == "update":
        steps = (checkpoint.at for checkpoint in view.history() if checkpoint.source != "update")
        times += filter(None, [next(steps, None)])
    elif view.state.created_at:
        times.append(datetime.fromisoformat(view.state.created_at))
    return round(max(times).timestamp() * 1e6) if times else 0
