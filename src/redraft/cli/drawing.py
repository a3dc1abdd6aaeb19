"""`redraft draw`."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout

import click

from redraft.cli.text import say, say_json
from redraft.compat.loading import load_graph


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
        drawing = load_graph(target).get_graph(xray=xray)
    if as_json or form == "json":
        say_json(drawing.to_json())
    else:
        say((drawing.draw_mermaid() if form == "mermaid" else drawing.draw_ascii()).rstrip("\n"))
