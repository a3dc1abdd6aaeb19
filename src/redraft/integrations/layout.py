"""Arranges a graph in layers with few crossings, for the drawing in text and for the inbox's picture."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Final, NamedTuple, TypeAlias

from fast_sugiyama import from_edges

from redraft.constants import START

Link: TypeAlias = tuple[str, str]
"""The source and the target of an edge."""
_Pair: TypeAlias = tuple[int, int]

_SPACING: Final = 100
_ROOT: Final = 0
"""A hidden node above all others. It holds the graph together, so that it is laid out as one."""


class Place(NamedTuple):
    """Where a node or a bend stands."""

    x: float
    """From 0 at the left. Two nodes of one layer are at least 1 apart, and bends stand closer."""
    layer: int
    """From 0 at the top."""


class Layout(NamedTuple):
    """The places of a graph's nodes, and the way of each edge."""

    places: dict[str, Place]
    bends: dict[Link, list[Place]]
    """For each edge but a self-loop: one place in each layer that it passes, from the top down."""


def arrange(names: Sequence[str], links: Collection[Link], labelled: Iterable[Link] = ()) -> Layout:
    """Put nodes in layers, so that only an edge which closes a cycle leads upward.

    An edge that is `labelled` gets at least one bend, for its label to stand beside.
    """
    if not names:
        return Layout({}, {})
    number, roots = _number_downward(names, links)
    pairs: dict[Link, _Pair] = {}
    for source, target in links:
        if source != target:  # A self-loop would make the library abort the process.
            upper, lower = sorted((number[source], number[target]))
            pairs[source, target] = upper, lower
    long = {pairs[link] for link in labelled if link in pairs}
    edges = [(_ROOT, number[name]) for name in roots]
    spare = len(names)
    for upper, lower in dict.fromkeys(pairs.values()):
        if (upper, lower) in long:
            spare += 1
            edges += [(upper, spare), (spare, lower)]
        else:
            edges.append((upper, lower))
    points, chains = _run_library(edges, len(names))

    left = min(x for x, _ in points.values())
    layers = {y: layer for layer, y in enumerate(sorted({y for _, y in points.values()}, reverse=True))}
    places = {node: Place((x - left) / _SPACING, layers[y]) for node, (x, y) in points.items()}
    return Layout(
        {name: places[number[name]] for name in names},
        {link: [places[bend] for bend in chains[pair]] for link, pair in pairs.items()},
    )


def _number_downward(names: Sequence[str], links: Iterable[Link]) -> tuple[dict[str, int], list[str]]:
    """Number the nodes from 1, so that only the edges which close a cycle lead to a lower number.

    Also return the nodes from which the search had to begin: `START`, and those that it does not reach.
    """
    targets: dict[str, list[str]] = {name: [] for name in names}
    for source, target in links:
        targets[source].append(target)
    roots, finished, seen = [], [], set()
    for root in sorted(names, key=lambda name: name != START):
        if root in seen:
            continue
        roots.append(root)
        seen.add(root)
        stack = [(root, iter(targets[root]))]
        while stack:
            child = next((name for name in stack[-1][1] if name not in seen), None)
            if child is None:
                finished.append(stack.pop()[0])
            else:
                seen.add(child)
                stack.append((child, iter(targets[child])))
    return {name: number for number, name in enumerate(reversed(finished), 1)}, roots


def _run_library(
    edges: list[_Pair], last: int
) -> tuple[dict[int, tuple[float, float]], dict[_Pair, list[int]]]:
    """Return the point of each node and bend, and the bends of each edge. Numbers above `last` are bends."""
    ((positions, _, _, found),) = from_edges(edges, vertex_spacing=_SPACING, dummy_size=0.3)
    points = {int(node): point for node, point in positions}
    segments = [(int(upper), int(lower)) for upper, lower in found or ()]
    below, chains = dict(segments), {}
    for upper, lower in segments:
        if _ROOT < upper <= last:
            chain = []
            while lower > last:
                chain.append(lower)
                lower = below[lower]
            chains[upper, lower] = chain
    shown = [*range(1, last + 1), *(bend for chain in chains.values() for bend in chain)]
    return {node: points[node] for node in shown}, chains
