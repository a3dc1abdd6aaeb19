"""Where the boxes and arrows of a graph's picture go."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from fast_sugiyama import from_edges

from redraft.constants import END, START
from redraft.server.inbox.words import clip, label

Point = tuple[float, float]
Pair = tuple[int, int]
_ROW, _HEIGHT, _END_HEIGHT, _GAP, _MARGIN, _LETTER = 76, 44, 24, 20, 8, 7.4
_SPACING = 100
"""Between neighbours, in the layout's own units."""


class Box(NamedTuple):
    name: str
    text: str
    x: float
    y: float
    """Of the centre."""
    width: float
    height: float


class Arrow(NamedTuple):
    path: str
    is_conditional: bool


class Picture(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    arrows: list[Arrow]


def lay_out(nodes: Sequence[str], edges: Iterable[tuple[str, str, bool]]) -> Picture:
    names = list(dict.fromkeys([START, *nodes]))
    number = {name: index for index, name in enumerate(names)}
    drawn = {(number[source], number[target]): conditional for source, target, conditional in edges}
    places, bends = _place(len(names), list(drawn))
    texts = [clip(label(name), 17) for name in names]
    width = max(104, max(map(len, texts)) * _LETTER + 24)
    loop_room = 30 if any(source == target for source, target in drawn) else 0
    across, left = (width + _GAP + loop_room) / _SPACING, min(x for x, _ in places.values())
    top = max(y for _, y in places.values())
    at = {
        node: (
            round(_MARGIN + width / 2 + (x - left) * across, 1),
            round(_MARGIN + _END_HEIGHT / 2 + (top - y) * _ROW / _SPACING, 1),
        )
        for node, (x, y) in places.items()
    }
    boxes = [
        Box(name, texts[i], *at[i], *((64, _END_HEIGHT) if name in (START, END) else (width, _HEIGHT)))
        for i, name in enumerate(names)
    ]
    arrows = [
        Arrow(_route(pair, boxes, at, bends, pair[::-1] in drawn), conditional)
        for pair, conditional in drawn.items()
    ]
    right = max(x for x, _ in at.values()) + width / 2 + loop_room + _MARGIN
    return Picture(right, max(box.y + box.height / 2 for box in boxes) + _MARGIN, boxes, arrows)


def _place(count: int, pairs: list[Pair]) -> tuple[dict[int, Point], dict[Pair, list[int]]]:
    """Return the place of each node and bend, and the bends of each downward edge."""
    if count == 1:
        return {0: (0, 0)}, {}
    ((positions, _, _, segments),) = from_edges(
        _downward(count, pairs), vertex_spacing=_SPACING, dummy_size=0.3
    )
    parts = [(int(source), int(target)) for source, target in segments or ()]
    after, bends = dict(parts), {}
    for source, target in (part for part in parts if part[0] < count):
        chain = []
        while target >= count:
            chain.append(target)
            target = after[target]
        bends[source, target] = chain
    return {int(node): point for node, point in positions}, bends


def _downward(count: int, pairs: list[Pair]) -> list[Pair]:
    """Return one connected graph without cycles. A self-loop would abort the layout library's process."""
    targets: dict[int, list[int]] = {node: [] for node in range(count)}
    for source, target in pairs:
        targets[source].append(target)
    seen, finished, hung = set[int](), dict[int, int](), []
    for root in (node for node in range(count) if node not in seen):
        hung += [(0, root)] if root else []
        seen.add(root)
        stack = [root]
        while stack:
            if (child := next((n for n in targets[stack[-1]] if n not in seen), None)) is None:
                finished[stack.pop()] = len(finished)
            else:
                seen.add(child)
                stack.append(child)
    finished[0] = count
    turned = [(a, b) if finished[a] > finished[b] else (b, a) for a, b in pairs if a != b]
    return list(dict.fromkeys([*turned, *hung]))


def _route(
    pair: Pair, boxes: list[Box], at: dict[int, Point], bends: dict[Pair, list[int]], is_two_way: bool
) -> str:
    source, target = boxes[pair[0]], boxes[pair[1]]
    if source is target:
        return f"M{source.x + source.width / 2} {source.y - 10}c34 -14 34 34 2 20"
    way = 1 if pair in bends else -1
    shift = -12 * way if is_two_way else 0 if way == 1 else 16
    points = [(source.x, source.y + way * source.height / 2)]
    for x, y in (at[bend] for bend in bends[pair[::way][0], pair[::way][1]][::way]):
        points += [(x, y - way * _HEIGHT / 2), (x, y + way * _HEIGHT / 2)]
    points.append((target.x, target.y - way * (target.height / 2 + 7)))
    curves = (
        f"C{x + shift} {(y + v) / 2} {u + shift} {(y + v) / 2} {u + shift} {v}"
        for (x, y), (u, v) in pairwise(points)
    )
    return f"M{points[0][0] + shift} {points[0][1]}{''.join(curves)}v{way * 6}"
