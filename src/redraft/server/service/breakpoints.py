"""The breakpoints that lie ahead of a corrected step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from redraft.pregel import Pregel
from redraft.review.correction import subgraph_of
from redraft.review.forecast import Preview
from redraft.server import wire
from redraft.types import StateSnapshot

Names = tuple[str, ...]
"""A node, after those whose subgraphs it is in."""


def ahead(
    graph: Pregel, settings: Mapping[str, Any], preview: Preview, state: StateSnapshot
) -> list[wire.Json]:
    """Return those on the old branch's route. A run's own breakpoints replace the outermost graph's."""
    return [
        {"path": list(names[:-1]), "node": names[-1], "when": when}
        for names, when in dict.fromkeys(_passed(preview, state))
        if _is_set(graph, settings, names, when)
    ]


def _passed(preview: Preview, state: StateSnapshot) -> Iterator[tuple[Names, str]]:
    own = preview.step
    yield (*own.path, own.node), "after"
    entered = {one.step.node for one in preview if not one.step.path and one.verdict != "reuse"}
    for step in (one.step for one in preview):
        if step.path and step.path[0] not in entered:
            continue
        if step.path or step.checkpoint_id != own.checkpoint_id:  # The fork is past its own breakpoint.
            yield (*step.path, step.node), "before"
        yield (*step.path, step.node), "after"
    for names in _due(state):
        yield from ((names, "before"), (names, "after"))


def _due(state: StateSnapshot) -> Iterator[Names]:
    for task in state.tasks:
        if isinstance(task.state, StateSnapshot):
            yield from ((task.name, *names) for names in _due(task.state))
        elif task.name in state.next:
            yield (task.name,)


def _is_set(graph: Pregel, settings: Mapping[str, Any], names: Names, when: str) -> bool:
    for outer, inner in pairwise(names):
        if outer not in graph.nodes or (graph := subgraph_of(graph, outer, inner)) is None:
            return False
    own = settings.get(f"interrupt_{when}") if len(names) == 1 else None
    chosen = own or getattr(graph, f"interrupt_{when}_nodes") or ()
    return names[-1] in graph.nodes and (chosen == "*" or names[-1] in chosen)
