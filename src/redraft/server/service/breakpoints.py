"""The breakpoints that lie ahead of a corrected step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from redraft.pregel import Pregel
from redraft.review import Preview
from redraft.review.thread import graphs_along
from redraft.server import wire

Names = tuple[str, ...]
"""A node, after those whose subgraphs it is in."""


def ahead(graph: Pregel, settings: Mapping[str, Any], preview: Preview, due: list[Names]) -> list[wire.Json]:
    """Return the breakpoints on the old branch's route, as far as the nodes that are `due` on it."""
    return [
        {"path": list(names[:-1]), "node": names[-1], "when": when}
        for names, when in dict.fromkeys(_passed(preview, due))
        if _is_set(graph, settings, names, when)
    ]


def _passed(preview: Preview, due: list[Names]) -> Iterator[tuple[Names, str]]:
    """Yield each place that the recompute passes, if it takes the old route."""
    own = preview.step
    yield (*own.path, own.node), "after"
    entered = {one.step.node for one in preview if not one.step.path and one.verdict != "reuse"}
    for step in (one.step for one in preview):
        if step.path and step.path[0] not in entered:
            continue
        if step.path or step.checkpoint_id != own.checkpoint_id:  # The fork is past its own breakpoint.
            yield (*step.path, step.node), "before"
        yield (*step.path, step.node), "after"
    for names in due:
        yield from ((names, "before"), (names, "after"))


def _is_set(graph: Pregel, settings: Mapping[str, Any], names: Names, when: str) -> bool:
    """Say whether a node has a breakpoint. A run's own breakpoints replace the outermost graph's."""
    graphs = graphs_along(graph, names)
    if not graphs:
        return False
    own = settings.get(f"interrupt_{when}") if len(names) == 1 else None
    chosen = own or getattr(graphs[-1], f"interrupt_{when}_nodes") or ()
    return names[-1] in graphs[-1].nodes and (chosen == "*" or names[-1] in chosen)
