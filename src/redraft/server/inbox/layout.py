"""Where the boxes and arrows of a graph's picture go."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from redraft.constants import END, START
from redraft.integrations.layout import Place, arrange
from redraft.server.inbox.words import label

Edge = tuple[str, str, bool]
"""Its source, its target, and whether it is conditional."""
Point = tuple[float, float]
_BETWEEN, _END_HEIGHT, _GAP, _MARGIN, _LETTER = 32, 24, 20, 8, 7.4
_ONE_LINE, _TWO_LINES, _LINE_LETTERS = 44, 60, 18
"""A box's heights, and the length of a name beyond which the page may break it."""


class Box(NamedTuple):
    """A node in the picture."""

    name: str
    text: str
    x: float
    y: float
    """Of the centre."""
    width: float
    height: float


class Arrow(NamedTuple):
    """An edge in the picture, as an SVG path."""

    path: str
    is_conditional: bool


class Picture(NamedTuple):
    """All that a template needs to draw a graph, in pixels."""

    width: float
    height: float
    boxes: list[Box]
    arrows: list[Arrow]


def bypassing(nodes: Collection[str], edges: list[Edge]) -> list[Edge]:
    """Return the edges with each way through these nodes made one edge."""
    for node in sorted(nodes):
        into = [edge for edge in edges if edge[1] == node != edge[0]]
        out_of = [edge for edge in edges if edge[0] == node != edge[1]]
        joined = [(source, target, one or other) for source, _, one in into for _, target, other in out_of]
        edges = list(dict.fromkeys([*(edge for edge in edges if node not in edge[:2]), *joined]))
    return edges


def lay_out(nodes: Sequence[str], edges: Iterable[Edge]) -> Picture:
    """Return the picture of a graph."""
    names = list(dict.fromkeys([START, *nodes]))
    drawn = {(source, target): conditional for source, target, conditional in edges}
    places, bends = arrange(names, drawn)
    texts = {name: label(name) for name in names}
    longest = max(map(len, texts.values()))
    width = max(104, min(longest, _LINE_LETTERS) * _LETTER + 24)
    height = _TWO_LINES if longest > _LINE_LETTERS else _ONE_LINE
    loop_room = 30 if any(source == target for source, target in drawn) else 0
    sizes = {name: (64, _END_HEIGHT) if name in (START, END) else (width, height) for name in names}
    top = max(sizes[name][1] for name in names if places[name].layer == 0) / 2

    def point(place: Place) -> Point:
        x = _MARGIN + width / 2 + place.x * (width + _GAP + loop_room)
        return round(x, 1), _MARGIN + top + place.layer * (height + _BETWEEN)

    boxes = {name: Box(name, texts[name], *point(places[name]), *sizes[name]) for name in names}
    arrows = []
    for (source, target), conditional in drawn.items():
        way = [point(bend) for bend in bends.get((source, target), ())]
        path = _route(boxes[source], boxes[target], way, height, (target, source) in drawn)
        arrows.append(Arrow(path, conditional))
    rightmost = max(chain(places.values(), *bends.values()))
    right = point(rightmost)[0] + width / 2 + loop_room + _MARGIN
    bottom = max(box.y + box.height / 2 for box in boxes.values()) + _MARGIN
    return Picture(right, bottom, list(boxes.values()), arrows)


def _route(source: Box, target: Box, bends: list[Point], height: float, is_two_way: bool) -> str:
    if source is target:
        return f"M{source.x + source.width / 2} {source.y - 10}c34 -14 34 34 2 20"
    way = 1 if source.y < target.y else -1
    shift = 0 if way == 1 else 16
    if is_two_way:
        shift = -12 * way
    points = [(source.x, source.y + way * source.height / 2)]
    for x, y in bends[::way]:
        points += [(x, y - way * height / 2), (x, y + way * height / 2)]
    points.append((target.x, target.y - way * (target.height / 2 + 7)))
    curves = (
        f"C{x + shift} {(y + v) / 2} {u + shift} {(y + v) / 2} {u + shift} {v}"
        for (x, y), (u, v) in pairwise(points)
    )
    return f"M{points[0][0] + shift} {points[0][1]}{''.join(curves)}v{way * 6}"
