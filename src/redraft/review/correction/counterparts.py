"""For a task that has to run: the recorded one that it is a new run of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from redraft.engine.model.addresses import is_sent
from redraft.engine.pairing import pair
from redraft.engine.task import Task
from redraft.review.branch import Entry
from redraft.review.correction import tool_calls

if TYPE_CHECKING:
    from redraft.review.correction.reuse import Reuse


def counterpart(reuse: Reuse, task: Task, here: Sequence[Entry]) -> Entry | None:
    """Return the recorded task that this one is a new run of."""
    others = reuse.of_node(task.name)
    if task.record.source:
        return next((entry for entry in others if entry.id == task.record.source), None)
    pinned = reuse.pinned(here)
    free = [entry for entry in (*pinned, *here) if entry.is_finished and reuse.is_free(entry)]
    if free and (pinned or not free[0].record.children):
        return free[0]
    if others and (free or others[0].record.children):
        # The subgraph with the most to reuse is one that was given the same input.
        alike = [entry for entry in reuse.alike(task) if reuse.is_free(entry) and entry.record.children]
        free = [*(entry for entry in free if entry in alike), *alike, *free]
    if not free and (task.node.rerun == "ask" or tool_calls.tools_of(task.node) is None):
        effects = (e for e in others if task.node.rerun == "ask" or (not e.is_plain and e.record.wrote_store))
        return next((e for e in effects if reuse.is_free(e) and not e.record.is_corrected), None)
    return free[0] if free else None


def paired_sends(reuse: Reuse, tasks: Sequence[Task]) -> dict[str, Entry | None]:
    """Pair the Sends to a node that has effects with its earlier ones, by their closest arguments."""
    paired: dict[str, Entry | None] = {}
    for name in dict.fromkeys(task.name for task in tasks if is_sent(task.key)):
        new = [task for task in tasks if task.name == name and is_sent(task.key) and not task.record.source]
        old = [entry for entry in reuse.of_node(name) if entry.is_sent and reuse.is_free(entry)]
        has_effects = any(not entry.is_plain and entry.record.wrote_store for entry in old)
        if reuse.plan.nodes[name].rerun != "ask" and not (
            has_effects and tool_calls.tools_of(reuse.plan.nodes[name]) is None
        ):
            continue
        paired |= dict.fromkeys(task.key for task in new)
        # Those of this very step come first, so that a loop's later turns keep their own.
        for is_here in (True, False):
            left = [task for task in new if paired[task.key] is None]
            free = [e for e in old if (e.position[1] == reuse.counts[name]) == is_here]
            for at, other in pair([entry.arg for entry in free], [task.arg for task in left]).items():
                paired[left[at].key] = free[other]
    reuse.claimed.update(entry.id for entry in paired.values() if entry is not None)
    return paired
