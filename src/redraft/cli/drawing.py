"""`redraft draw`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout

import click

from redraft.cli.text import one_line, say, say_json
from redraft.compat.loading import load_graph
from redraft.pregel import Pregel
from redraft.review.thread import undeclared_routers


@click.command()
@click.argument("target")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "mermaid", "json"], case_sensitive=False),
    default="text",
    show_default=True,
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--xray", is_flag=True, help="Draw the inside of subgraphs too.")
def draw(target: str, form: str, as_json: bool, xray: bool) -> None:
    """Draw a graph as text, Mermaid or JSON."""
    with redirect_stdout(sys.stderr):
        graph = load_graph(target)
        drawing = graph.get_graph(xray=xray)
    for router in _undeclared(graph, xray):
        say(
            f"Warning: {one_line(router)} declares no targets, so the drawing lacks its edges. "
            "Give add_conditional_edges a list of them, or the router a Literal[...] return type.",
            fg="yellow",
            err=True,
        )
    if as_json or form == "json":
        say_json(drawing.to_json())
    else:
        say((drawing.draw_mermaid() if form == "mermaid" else drawing.draw_ascii()).rstrip("\n"))


def _undeclared(graph: Pregel, xray: bool) -> Iterator[str]:
    inside = [(f"{path}|", inner) for path, inner in graph.get_subgraphs(recurse=True)] if xray else []
    for above, each in (("", graph), *inside):
        for node, router in undeclared_routers(each):
            yield f"the router {router} after {above}{node}"
