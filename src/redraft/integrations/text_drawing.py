"""Draws a graph as boxes and lines of ASCII, top to bottom.

`layout.py` puts the nodes in layers. An edge that spans several gets a waypoint in each, so every line
joins neighbouring layers. No two lines share a column or a stretch of a row: they cross, but never merge.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import TYPE_CHECKING, TypeAlias

from rich.cells import cell_len

from redraft.integrations.layout import Place, arrange

if TYPE_CHECKING:
    from langchain_core.runnables.graph import Edge, Graph

__all__ = ["draw_text"]

_GAP = 2
_HEIGHT = 3
_Canvas: TypeAlias = dict[int, dict[int, str]]


@dataclass(eq=False)
class _Item:
    """A node's box, or a waypoint of an edge with the edge's label."""

    text: str
    place: Place
    boxed: bool = True
    loop: Edge | None = None
    above: list[_Line] = field(default_factory=list)
    below: list[_Line] = field(default_factory=list)
    rank: int = 0
    """Its order from the left."""
    x: int = 0

    @property
    def width(self) -> int:
        ports = max(len(self.above), len(self.below))
        return max(cell_len(self.text) + 4, 2 * ports + 3) if self.boxed else 1

    @property
    def extent(self) -> int:
        """The width with whatever is drawn to the right."""
        if self.boxed:
            return self.width + (4 + cell_len(_label(self.loop)) if self.loop else 0)
        return 2 + cell_len(self.text) if self.text else 1

    def ports(self, lines: list[_Line]) -> dict[_Line, int]:
        first = self.x + self.width // 2 - len(lines) + 1
        return {line: first + 2 * index for index, line in enumerate(lines)}


@dataclass(eq=False)
class _Line:
    """The part of an edge between two layers."""

    upper: _Item
    lower: _Item
    dotted: bool
    upward: bool
    top: int = 0
    bottom: int = 0


def draw_text(graph: Graph) -> str:
    """Return the drawing. Conditional edges are dotted, and `v` or `^` marks where an edge arrives."""
    canvas: _Canvas = defaultdict(dict)
    y = 0
    for layer in _layers(graph):
        _place(layer)
        y = _draw_lines(canvas, [line for item in layer for line in item.above], y)
        height = _HEIGHT if any(item.boxed for item in layer) else 1
        for item in layer:
            (_draw_box if item.boxed else _draw_waypoint)(canvas, item, y, height)
        y += height
    left = min((min(row) for row in canvas.values()), default=0)
    rows = (canvas[row] for row in range(y))
    return "\n".join("".join(row.get(x, " ") for x in range(left, max(row) + 1)).rstrip() for row in rows)


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _label(edge: Edge) -> str:
    return "" if edge.data is None else _printable(str(edge.data))


# --- Layout ---


def _layers(graph: Graph) -> list[list[_Item]]:
    """Return the boxes and waypoints of each layer from left to right, joined by their lines."""
    links = [(edge.source, edge.target) for edge in graph.edges]
    labelled = [(edge.source, edge.target) for edge in graph.edges if _label(edge)]
    places, bends = arrange(list(graph.nodes), links, labelled)
    boxes = {name: _Item(_printable(name), place) for name, place in places.items()}
    items = list(boxes.values())
    for edge in graph.edges:
        source, target = boxes[edge.source], boxes[edge.target]
        if source is target:
            source.loop = edge
        else:
            items += _connect(source, target, bends[edge.source, edge.target], edge)
    layers: dict[int, list[_Item]] = defaultdict(list)
    # Mirrored, since the layout tends to put what was declared first on the right.
    for rank, item in enumerate(sorted(items, key=lambda item: -item.place.x)):
        item.rank = rank
        layers[item.place.layer].append(item)
    for item in items:
        item.above.sort(key=lambda line: line.upper.rank)
        item.below.sort(key=lambda line: line.lower.rank)
    return [layers[number] for number in sorted(layers)]


def _connect(source: _Item, target: _Item, bends: list[Place], edge: Edge) -> list[_Item]:
    """Join two boxes by lines, and return the waypoints between them."""
    upward = source.place.layer > target.place.layer
    upper, lower = (target, source) if upward else (source, target)
    waypoints = [_Item("", bend, boxed=False) for bend in bends]
    if waypoints:
        waypoints[0].text = _label(edge)
    for first, second in pairwise([upper, *waypoints, lower]):
        line = _Line(first, second, edge.conditional, upward)
        first.below.append(line)
        second.above.append(line)
    return waypoints


def _place(layer: list[_Item]) -> None:
    """Put each item as near as it can be under the lines that come down to it."""
    wishes = [round(fmean([n.top for n in item.above] or [0])) - item.width // 2 for item in layer]
    free = min(wishes)
    for item, wish in zip(layer, wishes, strict=True):
        item.x = max(wish, free)
        free = item.x + item.extent + _GAP
    shift = round(fmean(item.x - wish for item, wish in zip(layer, wishes, strict=True)))
    owners = {line.top: line for item in layer for line in item.above}
    free = layer[0].x - shift
    for item in layer:
        item.x = max(item.x - shift, free)
        while _touches_another_line(item, owners):
            item.x += 1
        free = item.x + item.extent + _GAP
        for line, x in item.ports(item.above).items():
            line.bottom = x
        for line, x in item.ports(item.below).items():
            line.top = x


def _touches_another_line(item: _Item, owners: dict[int, _Line]) -> bool:
    ports = item.ports(item.above).items()
    return any(owners.get(x + side, line) is not line for line, x in ports for side in (-1, 0, 1))


def _tracks(lines: list[_Line]) -> dict[_Line, int]:
    """Give each line that bends a row to cross on. The outermost of a fan turns first."""
    tracks: dict[_Line, int] = {}
    taken: dict[int, int] = {}
    bent = (line for line in lines if line.top != line.bottom)
    for line in sorted(bent, key=lambda n: (1, -n.top) if n.bottom > n.top else (0, n.top)):
        span = range(min(line.top, line.bottom), max(line.top, line.bottom) + 2)
        tracks[line] = 1 + max(taken.get(x, 0) for x in span)
        taken.update(dict.fromkeys(span, tracks[line]))
    return tracks


# --- Painting ---


def _write(canvas: _Canvas, x: int, y: int, text: str) -> None:
    """One cell holds all the text, and those that it covers hold nothing, whatever its characters' widths."""
    canvas[y].update(dict.fromkeys(range(x, x + cell_len(text)), ""))
    canvas[y][x] = text


def _draw_lines(canvas: _Canvas, lines: list[_Line], y: int) -> int:
    """Draw the lines that lead to a layer, and return the row at which the layer starts."""
    if not lines:
        return y
    tracks = _tracks(lines)
    last = y + max(tracks.values(), default=0) + 1
    for line, track in tracks.items():
        left, right = sorted((line.top, line.bottom))
        canvas[y + track].update(dict.fromkeys(range(left, right), "." if line.dotted else "-"))
        canvas[y + track].update({left: "+", right: "+"})
    for line in lines:
        turn = y + tracks.get(line, -1)
        for row in range(y, last + 1):
            if row != turn:
                canvas[row][line.top if row < turn else line.bottom] = ":" if line.dotted else "|"
        if line.upward and line.upper.boxed:
            canvas[y][line.top] = "^"
        elif not line.upward and line.lower.boxed:
            canvas[last][line.bottom] = "v"
    return last + 1


def _draw_box(canvas: _Canvas, item: _Item, y: int, height: int) -> None:
    room = item.width - 2 - cell_len(item.text)
    border = f"+{'-' * (item.width - 2)}+"
    rows = [border, f"|{' ' * (room // 2)}{item.text}{' ' * (room - room // 2)}|", border]
    if item.loop:
        across, down = ".:" if item.loop.conditional else "-|"
        loop = (f"{across * 2}+", f"  {down} {_label(item.loop)}", f"<{across}+")
        rows = [row + part for row, part in zip(rows, loop, strict=True)]
    for row in range(height):
        _write(canvas, item.x, y + row, rows[row])


def _draw_waypoint(canvas: _Canvas, item: _Item, y: int, height: int) -> None:
    for row in range(y, y + height):
        canvas[row][item.x] = ":" if item.above[0].dotted else "|"
    if item.text:
        _write(canvas, item.x + 2, y + height // 2, item.text)
