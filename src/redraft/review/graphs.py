"""Finding the graphs that a step ran inside of, from the nodes on its path."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from redraft.channels import LastValue
from redraft.engine.fingerprint import reach
from redraft.engine.model.fields import Fields
from redraft.engine.model.plan import Graph, Plan, is_graph


class StandIn:
    """A graph that its caller's code does not show, as one that a tool builds. Only its fields are known."""

    editable = None

    def __init__(self, names: Iterable[str]) -> None:
        fields = Fields({name: LastValue(Any, name) for name in names}, {})
        self.plan = Plan(fields, {}, "", (), fields.names, fields.names)

    def register_types(self) -> None:
        """It has no schema."""


def subgraph_of(graph: Graph, name: str, inner_node: str) -> Any:
    """Return the graph in reach of a node that has the given node, or None if there is not exactly one."""
    node = graph.plan.nodes.get(name)
    if node is None or node.action is None:
        return None
    if (found := graph.find_subgraph(name, lambda inner: inner_node in inner.plan.nodes)) is not None:
        return found
    reached: list[Any] = list(filter(is_graph, reach(node.action.source).values))
    fitting = {id(each.plan): each for each in reached if inner_node in each.plan.nodes}
    return fitting.popitem()[1] if len(fitting) == 1 else None


def graphs_along(graph: Graph, names: Sequence[str], fields: Iterable[str] = ()) -> list[Any]:
    """Return the graph that each node of a path is in. One that is not found is a stand-in with `fields`."""
    graphs = [graph]
    for outer, inner in pairwise(names):
        graphs.append(subgraph_of(graphs[-1], outer, inner) or StandIn(fields))  # type: ignore[arg-type]
    return graphs
