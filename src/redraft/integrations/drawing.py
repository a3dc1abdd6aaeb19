"""A compiled graph as nodes and edges, for Mermaid, JSON and text drawings.

Users keep LangGraph's Mermaid text in snapshots, so the edges and their order are the ones that it
draws, and it draws what a run could reach, not what the builder was told. `_Rehearsal` works that out.
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

from langchain_core.runnables import Runnable, RunnableLambda, RunnableParallel
from langchain_core.runnables.graph import Edge, Graph, Node

from redraft.constants import END, START
from redraft.errors import UnsupportedError
from redraft.integrations.text_drawing import draw_text

__all__ = ["Drawing", "draw_graph"]

# Where a rehearsal leaves a cycle that has no way out. It decides which node is drawn leading to END.
_STEPS = 250

# What a node waits for: its name, and the starts of one join, or none for its ordinary edges.
_Gate = tuple[str, tuple[str, ...]]

# The classes that LangGraph keeps under another path.
_LANGGRAPH_PATHS = {
    **dict.fromkeys(("_Function", "RunnableCallable"), ("_internal", "_runnable", "RunnableCallable")),
    "Workflow": ("pregel", "main", "Pregel"),
}


class _Function(RunnableLambda[Any, Any]):
    """A node that was given as a plain function."""


class Drawing(Graph):
    """LangChain's drawable graph, with a text renderer of our own and no calls to a web service."""

    def draw_ascii(self) -> str:
        """The graph as text for a terminal."""
        return draw_text(self)

    def to_json(self, *, with_schemas: bool = False) -> dict[str, list[dict[str, Any]]]:
        """The graph as JSON. Our classes go by their LangGraph names, which snapshots and clients hold."""
        described = super().to_json(with_schemas=with_schemas)
        for node, entry in zip(self.nodes.values(), described["nodes"], strict=True):
            cls = type(node.data)
            package, *module = cls.__module__.split(".")
            if package == "redraft":
                path = _LANGGRAPH_PATHS.get(cls.__name__, (*module, cls.__name__))
                entry["data"]["id"] = ["langgraph", *path]
        return described

    def draw_mermaid_png(self, **options: Any) -> NoReturn:
        """Unsupported: it would send the graph to a web service."""
        raise UnsupportedError(
            "draw_mermaid_png() is unsupported, because it sends the graph to a web service. Save "
            "draw_mermaid() to a file and render that with Mermaid's own tool "
            "(mmdc -i graph.mmd -o graph.png), or call print_ascii()."
        )


def draw_graph(graph: Any, *, xray: bool | int = False) -> Drawing:
    """Draw a compiled graph. `xray` opens its subgraphs: all of them if True, else that many levels."""
    drawing = _draw_builder(graph) if graph.builder else _draw_entrypoint(graph)
    if xray:
        deeper = xray if xray is True or xray < 0 else xray - 1
        for name, subgraph in graph.get_subgraphs():
            _open(drawing, name, draw_graph(subgraph, xray=deeper))
    return drawing


# --- Nodes ---


def _draw_entrypoint(graph: Any) -> Drawing:
    name = graph.function.__name__
    drawing = Drawing()
    start, body, end = (
        Node(START, START, None, None),
        Node(name, name, _runnable(name, graph.function), None),
        Node(END, END, None, None),
    )
    drawing.nodes = {node.id: node for node in (body, start, end)}
    drawing.edges = [Edge(START, name), Edge(name, END, conditional=True)]
    return drawing


def _draw_builder(graph: Any) -> Drawing:
    drawing = Drawing(edges=_Rehearsal(graph.builder).edges())
    for name, action, metadata in _nodes(graph):
        runnable = _runnable(name, action)
        if isinstance(tools := getattr(runnable, "tools_by_name", None), Mapping) and tools:
            metadata["__tools"] = list(tools)
        drawing.nodes[name] = Node(name, name, runnable, metadata or None)
    if any(edge.target == END for edge in drawing.edges):
        drawing.nodes[END] = Node(END, END, None, None)
    return drawing


def _nodes(graph: Any) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    yield START, _identity, {}
    for name, spec in graph.builder.nodes.items():
        if spec.error_handler is not None:
            yield f"__error_handler__{name}", spec.error_handler, {}
        metadata = dict(spec.metadata or {})
        if spec.defer:
            metadata["defer"] = True
        breakpoints = {"before": graph.interrupt_before_nodes, "after": graph.interrupt_after_nodes}
        if stops := [when for when, names in breakpoints.items() if names != "*" and name in names]:
            metadata["__interrupt"] = ",".join(stops)
        yield name, spec.runnable, metadata
    if graph.builder.error_handler is not None:
        yield "__default_error_handler__", graph.builder.error_handler, {}


def _identity(value: Any) -> Any:
    return value


def _runnable(name: str, action: Any) -> Runnable[Any, Any]:
    if isinstance(action, Runnable):
        return action
    if isinstance(action, dict):
        return RunnableParallel(action)
    yields = inspect.isgeneratorfunction(action) or inspect.isasyncgenfunction(action)
    return (RunnableLambda if yields else _Function)(action, name=name)


def _open(drawing: Drawing, name: str, inside: Drawing) -> None:
    """Put a subgraph's drawing in place of its node, if it has one way in and one way out."""
    inside.trim_first_node()
    inside.trim_last_node()
    first, last = inside.first_node(), inside.last_node()
    if first is None or last is None:
        return
    del drawing.nodes[name]
    drawing.edges = [
        edge._replace(
            source=f"{name}:{last.id}" if edge.source == name else edge.source,
            target=f"{name}:{first.id}" if edge.target == name else edge.target,
        )
        for edge in drawing.edges
    ]
    drawing.extend(inside, prefix=name)


# --- Edges ---


class _Link(NamedTuple):
    """Of two links between the same nodes, the one that sorts first is drawn."""

    source: str
    target: str
    conditional: bool = False
    label: str = ""


class _Rehearsal:
    """Steps through a graph without running it. A node takes all its routes at once, on its first visit."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder
        self.deferred = {name for name, spec in builder.nodes.items() if spec.defer}
        self.gates: dict[str, list[_Gate]] = defaultdict(list)
        for source, target in builder.edges:
            self.gates[source].append((target, ()))
        for sources, target in builder.waiting_edges:
            for source in sources:
                self.gates[source].append((target, tuple(sources)))
        self.visited: set[str] = set()
        self.arrived: dict[_Gate, set[str]] = defaultdict(set)
        self.incoming: dict[str, set[_Link]] = defaultdict(set)
        self.drawn: set[_Link] = set()

    def edges(self) -> list[Edge]:
        last = {START}
        for step in range(_STEPS + 1):
            due = self._step(last)
            if not due or step == _STEPS:
                break
            last = due
        edges: dict[tuple[str, str], Edge] = {}
        for source, target, conditional, label in sorted(self.drawn | self.incoming[END]):
            shown = None if label in ("", target) else label
            edges.setdefault((source, target), Edge(source, target, shown, conditional))
        return [*edges.values(), *_endings(edges, last)]

    def _step(self, running: set[str]) -> set[str]:
        """Visit some nodes, draw the links to those that are then due, and return these."""
        for name in running:
            self._visit(name)
        ready = [gate for gate, sources in self.arrived.items() if sources.issuperset(gate[1])]
        ready = [gate for gate in ready if gate[0] not in self.deferred] or ready
        for gate in ready:
            del self.arrived[gate]
        due = {name for name, _ in ready}
        for name in due:
            self.drawn |= self.incoming[name]
            if running.isdisjoint(link.source for link in self.incoming[name]):
                # A deferred node is also drawn after the nodes that it waited for.
                self.drawn.update(_Link(source, name, conditional=True) for source in running)
        return due

    def _visit(self, name: str) -> None:
        routed: set[_Gate] = set()
        gate: _Gate
        for target, label in () if name in self.visited else self._routes(name):
            routed.add(gate := (target, ()))
            self.incoming[target].add(_Link(name, target, True, label))
            if target != END:
                self.arrived[gate].add(name)
        self.visited.add(name)
        for gate in self.gates[name]:
            if gate[0] != END and gate not in routed:
                self.incoming[gate[0]].add(_Link(name, gate[0]))
                self.arrived[gate].add(name)

    def _routes(self, name: str) -> Iterator[tuple[str, str]]:
        """Each target that a node's routers and commands declare, with its label."""
        for branch in self.builder.branches.get(name, {}).values():
            yield from ((target, str(key)) for key, target in (branch.ends or {}).items())
        ends = (name != START and self.builder.nodes[name].ends) or ()
        yield from ((target, ends[target] if isinstance(ends, dict) else "") for target in ends)


def _endings(links: Collection[tuple[str, str]], last: set[str]) -> list[Edge]:
    """Edges to END: from each node that leads nowhere, or else from where the rehearsal stopped."""
    targets = {target for _, target in links}
    if dead_ends := targets - {source for source, _ in links} - {END}:
        return [Edge(name, END) for name in sorted(dead_ends)]
    return (
        [Edge(name, END, conditional=True) for name in last] if len(last) == 1 and END not in targets else []
    )
