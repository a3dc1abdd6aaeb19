"""A compiled graph, as the scheduler sees it. Nothing here changes after compilation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, Literal, NamedTuple, Protocol
from weakref import WeakValueDictionary

from redraft.constants import START, TAG_HIDDEN
from redraft.engine.lazy import lazy
from redraft.engine.model.fields import Fields, Keys, View
from redraft.engine.signature import injected, is_async
from redraft.types import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy

Rerun = Literal["auto", "always", "ask"]


class Action:
    """A user's function, Runnable or graph, ready to be called by either driver."""

    __slots__ = ("source", "call", "acall", "extras", "is_graph")

    def __init__(self, source: Any, extras: tuple[str, ...] | None = None) -> None:
        self.source = source
        self.call: Callable[..., Any] | None
        self.acall: Callable[..., Any] | None
        self.is_graph = is_graph(source)
        if hasattr(source, "invoke") and hasattr(source, "ainvoke") and not _is_mock(source):
            # Our own graphs find their parent without a config being built for them.
            self.call, self.acall = source.invoke, source.ainvoke
            self.extras: tuple[str, ...] = () if self.is_graph else ("config",)
        elif callable(source):
            self.call, self.acall = (None, source) if is_async(source) else (source, None)
            self.extras = injected(source) if extras is None else extras
        else:
            raise TypeError(f"Expected a function, a Runnable or a compiled graph, but got {source!r}")


def is_graph(value: Any) -> bool:
    return hasattr(type(value), "_is_compiled_graph")


def _is_mock(source: Any) -> bool:
    """Say whether an object makes up any attribute that it is asked for, as proxies do."""
    return callable(source) and not hasattr(type(source), "invoke")


def as_policies(given: RetryPolicy | Sequence[RetryPolicy] | None) -> Sequence[RetryPolicy]:
    return (given,) if isinstance(given, RetryPolicy) else tuple(given or ())


@dataclass(frozen=True, slots=True)
class Router:
    name: str
    action: Action
    view: View
    ends: Mapping[Hashable, str] | None


class Join(NamedTuple):
    name: str
    sources: frozenset[str]
    target: str


@dataclass(eq=False)
class Node:
    name: str
    action: Action | None
    """None for the start node, whose output is its input."""
    view: View | None = None
    """None where the input is not the state: the start node, an entrypoint, a task function."""
    order: int = 0
    edges: tuple[str, ...] = ()
    routers: tuple[Router, ...] = ()
    joins: tuple[Join, ...] = ()
    """The joins that wait for this node."""
    triggers: tuple[str, ...] = ()
    defer: bool = False
    retry: Sequence[RetryPolicy] = ()
    timeout: TimeoutPolicy | None = None
    cache: CachePolicy | None = None
    handler: Node | None = None
    trace: TracePolicy | None = None
    metadata: Mapping[str, Any] | None = None
    tags: Sequence[str] = ()
    rerun: Rerun = "auto"
    version: Any = None
    to_writes: Callable[[Any], list[tuple[str, Any]]] | None = None
    """Replaces the usual reading of the node's result, for the functional API."""
    is_local: bool = False
    """It is a task function that was defined while a node ran."""

    def __post_init__(self) -> None:
        self.hidden = self.name == START or TAG_HIDDEN in self.tags
        self.guarded = bool(self.retry or self.handler or self.cache or self.timeout)
        self.turns: dict[Any, Any] = {}
        """By route: the frontier that follows this node, where nothing else is under way."""
        self.settings_prints: dict[bool, bytes] = {}
        """What the host's `settings_print` gave, by whether the node calls graphs."""
        self._known_inner_print: bytes | None = None
        code = getattr(self.action and self.action.source, "__code__", None)
        self.may_ask = type(code) is CodeType and "interrupt" in code.co_names
        """Whether the node's own code mentions `interrupt`."""

    @property
    def is_graph(self) -> bool:
        return self.action is not None and self.action.is_graph

    @lazy
    def fingerprint(self) -> bytes:
        if self.action is None:
            return b""
        from redraft.engine.fingerprint import fingerprint

        own = b"" if self.action.is_graph else fingerprint(self.action.source)
        if self.version is None and self.handler is None:
            return own
        from hashlib import blake2b

        parts = own + repr(self.version).encode() + (self.handler.fingerprint if self.handler else b"")
        return blake2b(parts, digest_size=8).digest()

    def code_print(self, *, calls_graphs: bool) -> bytes:
        """Return the start of the fingerprint that a task of this node has today."""
        return self.fingerprint + self._inner_print(()) if calls_graphs else self.fingerprint

    def _inner_print(self, around: tuple[int, ...]) -> bytes:
        """Return a digest of the graphs that the node is or refers to, unless it is among those `around`."""
        if id(self) in around:
            return b""
        if self._known_inner_print is None:
            self._known_inner_print = self._digest_graphs((*around, id(self)))
        return self._known_inner_print

    def _digest_graphs(self, around: tuple[int, ...]) -> bytes:
        from hashlib import blake2b

        from redraft.engine.fingerprint import fingerprint, reach

        assert self.action is not None
        source = self.action.source
        graphs: list[Any] = (
            [source] if self.action.is_graph else [v for v in reach(source).values if is_graph(v)]
        )
        parts = [
            (node.name, node.edges, node.fingerprint, node._inner_print(around), [j.name for j in node.joins])
            for graph in graphs
            for node in graph.plan.nodes.values()
            if node.action is not None
        ]
        routers = [r for graph in graphs for node in graph.plan.nodes.values() for r in node.routers]
        text = repr((parts, [(fingerprint(router.action.source), router.ends) for router in routers]))
        return blake2b(text.encode(errors="surrogatepass"), digest_size=4).digest()


@dataclass(eq=False)
class Plan:
    fields: Fields
    nodes: dict[str, Node]
    entry: str
    """The node that takes the input."""
    input_keys: Collection[str]
    output_keys: Keys
    stream_keys: Keys
    joins: dict[str, Join] = field(default_factory=dict)
    annotations: Mapping[str, Any] = field(default_factory=dict)
    """Each field's declared type."""
    schemas: Sequence[Any] = ()
    """The state schema first, then the others."""
    registered: bool = False
    """Whether the codec knows the classes that the schemas name."""
    warned: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        LIVE_PLANS[id(self)] = self

    @lazy
    def fingerprint(self) -> str:
        """Covers the names and the code of its nodes."""
        from hashlib import blake2b

        text = repr([(name, node.fingerprint) for name, node in self.nodes.items()])
        return blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()

    def reachable_from(self, names: Iterable[str], commanded: Mapping[str, Iterable[str]]) -> set[str]:
        """Return these nodes and all that may follow them, given where nodes are known to `goto`.

        A router without a path map may lead anywhere.
        """
        reached, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) in reached or name not in self.nodes:
                continue
            reached.add(name)
            node = self.nodes[name]
            waiting += [*node.edges, *(join.target for join in node.joins), *commanded.get(name, ())]
            for router in node.routers:
                waiting += self.nodes if router.ends is None else router.ends.values()
        return reached

    @lazy
    def has_pydantic_state(self) -> bool:
        return bool(self.schemas) and hasattr(self.schemas[0], "__pydantic_fields__")


LIVE_PLANS: WeakValueDictionary[int, Plan] = WeakValueDictionary()
"""The plans of this process, by which a graph whose code has changed is told from another graph."""


class Graph(Protocol):
    """A compiled graph, as the layers below `pregel` see it."""

    @property
    def plan(self) -> Plan: ...

    @property
    def name(self) -> str: ...

    @property
    def editable(self) -> Mapping[str, Any] | None: ...

    @property
    def read_only(self) -> Collection[str]: ...

    @property
    def subgraphs_by_node(self) -> Mapping[str, Graph]: ...

    def find_subgraph(self, name: str, fits: Callable[[Any], bool]) -> Any:
        """Return the nearest graph in reach of a node's code that `fits` accepts, or None."""

    def get_name(self) -> str: ...

    def register_types(self) -> None:
        """Let stored values resolve to the classes that its schemas name."""
