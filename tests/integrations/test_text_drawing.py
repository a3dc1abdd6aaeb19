import random
import re

from langchain_core.runnables.graph import Edge, Node
from rich.cells import cell_len

from redraft.integrations.drawing import Drawing

UP, DOWN, LEFT, RIGHT = (0, -1), (0, 1), (-1, 0), (1, 0)


def drawing(names, edges):
    return Drawing({name: Node(name, name, None, None) for name in names}, edges)


def read_edges(text):
    """Follow each arrowhead back along its line, as a reader would."""
    rows = text.split("\n")
    cells = {(x, y): char for y, row in enumerate(rows) for x, char in enumerate(row)}
    borders, edges = {}, []
    for y, row in enumerate(rows):
        for box in re.finditer(r"\| +(N\d+) +\|", row):
            borders.update({(x, y + side): box[1] for x in range(*box.span()) for side in (-1, 1)})
            if cells.get((box.end(), y + 1)) == "<":
                edges.append((box[1], box[1], cells[box.end() + 1, y + 1] == "."))
    for (x, y), head in cells.items():
        if head not in "v^":
            continue
        way = heading = UP if head == "v" else DOWN
        target, dotted = borders[x, y - way[1]], None
        while (x := x + heading[0], y := y + heading[1]) not in borders:
            assert cells[x, y] in ("|:+" if heading == way else "-.|:+")
            if cells[x, y] == "+":
                sideways = LEFT if cells.get((x - 1, y), " ") != " " else RIGHT
                heading = sideways if heading == way else way
            elif heading == way:
                dotted = cells[x, y] == ":"
        edges.append((borders[x, y], target, dotted))
    return sorted(edges)


def test_every_edge_of_a_random_graph_can_be_read_from_its_drawing():
    chance = random.Random(0)
    for _ in range(300):
        names = [f"N{index}" for index in range(chance.randint(1, 9))]
        pairs = sorted({(chance.choice(names), chance.choice(names)) for _ in range(chance.randint(0, 16))})
        labels = [f"L{index}L" if chance.random() < 0.3 else None for index in range(len(pairs))]
        edges = [Edge(*pair, label, chance.random() < 0.4) for pair, label in zip(pairs, labels, strict=True)]
        text = drawing(names, edges).draw_ascii()
        assert read_edges(text) == [(edge.source, edge.target, edge.conditional) for edge in edges], text
        assert all(text.count(word) == 1 for word in [*names, *filter(None, labels)]), text


def test_a_chain_is_printed_straight_down(capsys):
    drawing("ab", [Edge("a", "b")]).print_ascii()
    assert capsys.readouterr().out == "+---+\n| a |\n+---+\n  |\n  v\n+---+\n| b |\n+---+\n"


def test_wide_characters_keep_boxes_square_and_control_characters_are_shown_as_text():
    rows = drawing(["検索", "e\u0301", "a\x1b[2J\n"], []).draw_ascii().split("\n")
    assert len(rows) == 3
    assert len({cell_len(row) for row in rows}) == 1
    assert r"a\x1b[2J\n" in rows[1]


def test_a_chain_longer_than_the_recursion_limit_is_drawn():
    names = [f"N{index}" for index in range(1200)]
    assert drawing(names, list(map(Edge, names, names[1:]))).draw_ascii().count("v") == 1199
