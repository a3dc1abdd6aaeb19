"""The builder of graphs whose nodes share a state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self

from redraft._hints import nearest
from redraft.channels import BaseChannel, LastValue
from redraft.constants import END, START
from redraft.engine.model.plan import Rerun
from redraft.graph import schemas
from redraft.graph.planning import handler_name, make_plan
from redraft.managed.base import ManagedValueMapping
from redraft.pregel.main import Pregel
from redraft.review.policy import Editable, declared_policy
from redraft.types import (
    All,
    CachePolicy,
    Checkpointer,
    RetryPolicy,
    TimeoutPolicy,
    TracePolicy,
    ensure_valid_checkpointer,
)

if TYPE_CHECKING:
    from datetime import timedelta

    from typing_extensions import TypeVar

    from redraft.cache.base import BaseCache
    from redraft.store.base import BaseStore

    StateT = TypeVar("StateT", default=Any)
    ContextT = TypeVar("ContextT", default=Any)
    InputT = TypeVar("InputT", default=Any)
    OutputT = TypeVar("OutputT", default=Any)

    class _Typed(Generic[StateT, ContextT, InputT, OutputT]): ...

else:
    StateT = ContextT = InputT = OutputT = Any

    class _Typed:
        """Takes any number of type arguments. Defaults for them would cost importing typing_extensions."""

        def __class_getitem__(cls, item):
            return cls


__all__ = ["END", "START", "CompiledStateGraph", "StateGraph"]

Retries = RetryPolicy | Sequence[RetryPolicy] | None


@dataclass(slots=True)
class StateNodeSpec:
    """A node, as `add_node` was given it."""

    runnable: Any
    input_schema: Any
    metadata: dict[str, Any] | None = None
    retry_policy: Retries = None
    cache_policy: CachePolicy | None = None
    error_handler: Any = None
    ends: tuple[str, ...] | dict[str, str] = ()
    defer: bool = False
    timeout: TimeoutPolicy | None = None
    trace_policy: TracePolicy | None = None
    rerun: Rerun = "auto"
    version: Any = None


class BranchSpec(NamedTuple):
    """A conditional edge: its router, the node for each answer, and the schema that the router reads."""

    path: Any
    ends: dict[Hashable, str] | None
    input_schema: Any = None


class StateGraph(_Typed[StateT, ContextT, InputT, OutputT]):
    """Builds a graph whose nodes share a state. Add nodes and edges, and then call `compile`.

    Args:
        state_schema: A `TypedDict`, a dataclass or a pydantic model. A write replaces a field's value,
            unless the field is `Annotated` with a reducer.
        context_schema: The class of the `context` that a run is given. A context is never stored.
        input_schema: The fields that a run takes. By default, those of the state.
        output_schema: The fields that a run returns. By default, those of the state.

    Raises:
        ValueError: Two schemas give one field different reducers.
    """

    def __init__(
        self,
        state_schema: Any,
        context_schema: Any = None,
        *,
        input_schema: Any = None,
        output_schema: Any = None,
        **older: Any,
    ) -> None:
        self.nodes: dict[str, StateNodeSpec] = {}
        self.edges: set[tuple[str, str]] = set()
        self.waiting_edges: set[tuple[tuple[str, ...], str]] = set()
        self.branches: defaultdict[str, dict[str, BranchSpec]] = defaultdict(dict)
        self.channels: dict[str, BaseChannel] = {}
        self.managed: ManagedValueMapping = {}
        self.schemas: dict[Any, schemas.Channels] = {}
        self.annotations: dict[str, Any] = {}
        self.compiled = False
        self.retry_policy: Retries = None
        self.cache_policy: CachePolicy | None = None
        self.timeout: TimeoutPolicy | None = None
        self.error_handler: Any = None
        self.state_schema = state_schema
        self.context_schema = context_schema or _renamed(older, "config_schema", "context_schema")
        self.input_schema = input_schema or _renamed(older, "input", "input_schema") or state_schema
        self.output_schema = output_schema or _renamed(older, "output", "output_schema") or state_schema
        self._add_schema(state_schema)
        for schema in (self.input_schema, self.output_schema):
            self._add_schema(schema, may_be_managed=False)

    def _add_schema(self, schema: Any, *, may_be_managed: bool = True) -> None:
        if schema in self.schemas:
            return
        annotations = schemas.annotations_of(schema)
        channels = {name: schemas.channel_of(name, hint) for name, hint in annotations.items()}
        managed = {name: spec for name, spec in channels.items() if isinstance(spec, type)}
        if managed and not may_be_managed:
            raise ValueError(
                f"Invalid managed channels detected in {getattr(schema, '__name__', schema)}: "
                f"{', '.join(managed)}. Managed channels are not permitted in Input/Output schema."
            )
        self.schemas[schema] = channels
        self.managed |= managed
        for name, channel in channels.items():
            if isinstance(channel, BaseChannel):
                known = self.channels.setdefault(name, channel)
                self.annotations.setdefault(name, annotations[name])
                if known != channel and type(channel) is not LastValue:
                    raise ValueError(
                        f"Channel '{name}' already exists with a different type, in another schema"
                    )

    def set_node_defaults(
        self,
        *,
        retry_policy: Retries = None,
        cache_policy: CachePolicy | None = None,
        error_handler: Any = None,
        timeout: float | timedelta | TimeoutPolicy | None = None,
    ) -> Self:
        """Set the policies of the nodes that have none of their own. The keywords are those of `add_node`.

        Returns:
            The builder, for chaining.
        """
        self.retry_policy = retry_policy or self.retry_policy
        self.cache_policy = cache_policy or self.cache_policy
        self.error_handler = error_handler or self.error_handler
        self.timeout = TimeoutPolicy.coerce(timeout) or self.timeout
        return self

    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        defer: bool = False,
        metadata: dict[str, Any] | None = None,
        input_schema: Any = None,
        retry_policy: Retries = None,
        cache_policy: CachePolicy | None = None,
        error_handler: Any = None,
        destinations: dict[str, str] | tuple[str, ...] | None = None,
        timeout: float | timedelta | TimeoutPolicy | None = None,
        trace_policy: TracePolicy | None = None,
        rerun: Rerun = "auto",
        version: Any = None,
        **older: Any,
    ) -> Self:
        """Add a node, which takes the state and returns changes to it or a `redraft.types.Command`.

        Args:
            node: The node's name. Or else the action, whose own name is then used.
            action: A function, a LangChain Runnable or a compiled graph. A function may also name the
                parameters `config`, `runtime`, `store` and `writer`.
            defer: Run the node only when no other is due.
            metadata: Added to the metadata of the node's config, which tracers see.
            input_schema: The fields that the node is given. By default, the annotation of its first
                parameter, or else the state.
            retry_policy: When to try a failed node again. Of several, the first that fits the error counts.
            cache_policy: Reuse the node's writes for an equal input, given `compile(cache=...)`.
            error_handler: A function that runs in the node's place once its retries are spent.
            destinations: The nodes that its commands may go to. Only drawings use them.
            timeout: How long one attempt may take, in seconds or as a policy.
            trace_policy: Rewrites what tracers see of the node's input and output.
            rerun: What a correction does with the node. `"auto"` reuses its writes if nothing that it
                reads has changed. `"always"` runs it again. `"ask"` pauses before running it again, which
                suits a node that acts without a tool.
            version: Change it to keep a correction from reusing the node's earlier steps, where something
                that Redraft cannot see has changed, such as a prompt in a file.

        Returns:
            The builder, for chaining.

        Raises:
            ValueError: The name is taken, reserved or empty, or holds `|` or `:`; or `rerun` is unknown.
            TypeError: The action cannot be called.
            RuntimeError: A name came without an action.
        """
        name, action = (node, action) if isinstance(node, str) else (_name_of(node), node)
        self._check_name(name)
        if action is None:
            raise RuntimeError(f"Node `{name}` needs an action: add_node({name!r}, function)")
        if not callable(action) and not hasattr(action, "invoke") and not isinstance(action, dict):
            raise TypeError(f"Node `{name}` must be a function, a Runnable or a graph, but is {type(action)}")
        if rerun not in ("auto", "always", "ask"):
            raise ValueError(f"rerun must be 'auto', 'always' or 'ask', not {rerun!r}")
        first, result = schemas.hints_of(action)
        input_schema = input_schema or _renamed(older, "input", "input_schema") or self._schema_in(first)
        self._add_schema(input_schema or self.state_schema)
        self.nodes[name] = StateNodeSpec(
            action,
            input_schema or self.state_schema,
            metadata,
            retry_policy or _renamed(older, "retry", "retry_policy"),
            cache_policy,
            error_handler,
            destinations or schemas.command_targets(result),
            defer,
            TimeoutPolicy.coerce(timeout),
            trace_policy,
            rerun,
            version,
        )
        return self

    def _schema_in(self, hint: Any) -> Any:
        return hint if isinstance(hint, type) and (hint in self.schemas or schemas.is_schema(hint)) else None

    def _check_name(self, name: str) -> None:
        if name in self.nodes:
            raise ValueError(f"Node `{name}` already present.")
        if name in (START, END, "__review__"):
            raise ValueError(f"Node `{name}` is reserved.")
        if not name:
            raise ValueError("A node's name cannot be empty.")
        for character in "|:":
            if character in name:
                raise ValueError(
                    f"'{character}' is a reserved character and is not allowed in the node names."
                )

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run one node after another.

        Args:
            start_key: A node or `START`. Given a list of nodes, the edge waits for all of them.
            end_key: A node or `END`.

        Returns:
            The builder, for chaining.

        Raises:
            ValueError: The edge leaves `END` or enters `START`, or a list names a node not yet added.
        """
        starts = (start_key,) if isinstance(start_key, str) else tuple(start_key)
        if END in starts:
            raise ValueError("END cannot be a start node")
        if end_key == START:
            raise ValueError("START cannot be an end node")
        if isinstance(start_key, str):
            self.edges.add((start_key, end_key))
            return self
        for name in (*starts, end_key):
            if name not in self.nodes and name != END:
                raise ValueError(f"Need to add_node `{name}` first")
        self.waiting_edges.add((starts, end_key))
        return self

    def add_conditional_edges(
        self, source: str, path: Any, path_map: Mapping[Any, str] | Sequence[str] | None = None
    ) -> Self:
        """Let a router choose what runs after a node.

        Args:
            source: A node or `START`.
            path: The router. It takes the state, with the writes of `source`, and returns a node's name,
                `END`, a key of `path_map`, a `redraft.types.Send`, or a list of those.
            path_map: The node for each answer of the router, or a list of the nodes that it may name. By
                default, a `Literal` return type says which those are.

        Returns:
            The builder, for chaining.

        Raises:
            ValueError: `source` already has a router of the same name.
        """
        name = getattr(path, "name", None) or getattr(getattr(path, "func", path), "__name__", None)
        name = name if isinstance(name, str) and name != "<lambda>" else "condition"
        if name in self.branches[source]:
            raise ValueError(f"Branch with name `{name}` already exists for node `{source}`")
        first, result = schemas.hints_of(path)
        ends: dict[Hashable, str] | None
        if isinstance(path_map, Mapping):
            ends = dict(path_map)
        else:
            ends = {
                target: target
                for target in (path_map if isinstance(path_map, list) else schemas.literals(result))
            }
            ends = ends or None
        if (schema := self._schema_in(first)) is not None:
            self._add_schema(schema)
        self.branches[source][name] = BranchSpec(path, ends, schema)
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add nodes, each with an edge to the next.

        Args:
            nodes: Actions, or `(name, action)` pairs. The first still needs an edge that leads to it.

        Returns:
            The builder, for chaining.

        Raises:
            ValueError: The list is empty, or a name is taken.
        """
        if not nodes:
            raise ValueError("Sequence requires at least one node.")
        previous = None
        for node in nodes:
            name, action = node if isinstance(node, tuple) else (_name_of(node), node)
            if name in self.nodes:
                raise ValueError(
                    f"Node names must be unique, but '{name}' is taken. Pass (name, node) pairs."
                )
            self.add_node(name, action)
            if previous is not None:
                self.add_edge(previous, name)
            previous = name
        return self

    def set_entry_point(self, key: str) -> Self:
        """Add an edge from `START` to a node."""
        return self.add_edge(START, key)

    def set_conditional_entry_point(
        self, path: Any, path_map: Mapping[Any, str] | Sequence[str] | None = None
    ) -> Self:
        """Let a router choose the first nodes, like `add_conditional_edges(START, ...)`."""
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        """Add an edge from a node to `END`."""
        return self.add_edge(key, END)

    def validate(self, interrupt: Iterable[str] | None = None) -> Self:
        """Raise `ValueError` if the graph has no entry, or an edge or a breakpoint names an unknown node."""
        edges = [*self.edges, *((start, end) for starts, end in self.waiting_edges for start in starts)]
        sources = {start for start, _ in edges} | {
            source for source, routers in self.branches.items() if routers
        }
        self._require(sources - {START}, "Found edge starting at unknown node '{}'.".format)
        if START not in sources:
            raise ValueError(
                "Graph must have an entrypoint: add at least one edge from START to another node"
            )
        for source, routers in self.branches.items():
            for name, router in routers.items():
                message = f"At '{source}' node, '{name}' branch found unknown target "
                self._require(set((router.ends or {}).values()) - {END}, lambda n, m=message: f"{m}'{n}'.")  # type: ignore[misc]
        targets = {end for _, end in edges}.union(*(spec.ends for spec in self.nodes.values()))
        self._require(targets - {END}, "Found edge ending at unknown node `{}`.".format)
        handlers = {
            handler_name(name, spec)
            for name, spec in self.nodes.items()
            if spec.error_handler or self.error_handler
        }
        for name in handlers & self.nodes.keys():
            raise ValueError(f"Node `{name}` has the name of an error handler. Rename it.")
        self._require(set(interrupt or ()) - handlers, "Interrupt node `{}` not found.".format)
        self.compiled = True
        return self

    def _require(self, names: set[str], message: Callable[[str], str]) -> None:
        for name in sorted(names - self.nodes.keys(), key=str):
            raise ValueError(f"{message(name)} {nearest(name, self.nodes)}")

    def compile(
        self,
        checkpointer: Checkpointer = None,
        *,
        cache: BaseCache[Any] | None = None,
        store: BaseStore | None = None,
        interrupt_before: All | Sequence[str] | None = None,
        interrupt_after: All | Sequence[str] | None = None,
        debug: bool = False,
        name: str | None = None,
        transformers: Sequence[Any] | None = None,
        editable: Iterable[str] | Mapping[str, Editable] | None = None,
        record_calls: bool = True,
        read_only: Iterable[str] = (),
    ) -> CompiledStateGraph:
        """Check the graph and make it runnable.

        Args:
            checkpointer: The saver that keeps its threads. Pausing, review and correction need one. For a
                subgraph, None starts fresh on each call, True remembers from call to call, and False stores
                nothing.
            cache: Holds the results of the nodes that have a `cache_policy`.
            store: The memory that all threads share.
            interrupt_before: The nodes to pause before, or `"*"` for all.
            interrupt_after: The nodes to pause after, or `"*"` for all.
            debug: Print the progress of each run.
            name: The graph's name in traces, and as a node of another graph.
            transformers: Accepted for the libraries that pass it. It has no effect.
            editable: The field policy: the fields that people may change, or a `redraft.review.Editable`
                for each. By default, any field may change.
            record_calls: Record model, tool and task calls, if the saver is one of Redraft's.
            read_only: The tools that change nothing, or their names. They may be called again unasked.

        Returns:
            The graph. `redraft.pregel.Pregel` describes its methods.

        Raises:
            ValueError: No edge leaves `START`, or an edge, a breakpoint or `editable` has an unknown name.
            TypeError: `checkpointer` is no saver, or `editable` or `read_only` holds the wrong type.
        """
        before, after = (_names(names) for names in (interrupt_before, interrupt_after))
        self.validate([name for names in (before, after) if names != "*" for name in names])
        graph = CompiledStateGraph(self)
        graph.checkpointer, graph.cache, graph.store = ensure_valid_checkpointer(checkpointer), cache, store
        graph.interrupt_before_nodes, graph.interrupt_after_nodes = before, after
        graph.debug, graph.name = debug, name or graph.name
        graph.record_calls, graph.read_only = record_calls, tool_names(read_only)
        graph.editable = declared_policy(editable, graph.plan)
        return graph


class CompiledStateGraph(Pregel, _Typed[StateT, ContextT, InputT, OutputT]):
    """A graph that can be run, as `StateGraph.compile` returns it."""

    builder: StateGraph

    def __init__(self, builder: StateGraph) -> None:
        self.builder, self.context_schema = builder, builder.context_schema
        plan, self._state_view, self._output_view = make_plan(builder)
        self._take(plan)


def _names(names: All | Sequence[str] | None) -> All | list[str]:
    if isinstance(names, str):
        return "*" if names == "*" else [names]
    return list(names or ())


def tool_names(tools: Iterable[Any]) -> frozenset[str]:
    """Return the names in `read_only`, which may be one name, or hold the tools themselves."""
    names = [getattr(tool, "name", tool) for tool in ([tools] if isinstance(tools, str) else tools)]
    if wrong := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"`read_only` takes the names of tools, not {wrong[0]!r}")
    return frozenset(names)


def _name_of(action: Any) -> str:
    if hasattr(type(action), "get_name"):
        return str(action.get_name())
    return getattr(action, "__name__", type(action).__name__)


def _renamed(older: Mapping[str, Any], old: str, new: str) -> Any:
    if older.get(old) is None:
        return None
    import warnings

    from redraft.warnings import LangGraphDeprecatedSinceV05, LangGraphDeprecatedSinceV10

    kind = LangGraphDeprecatedSinceV10 if old == "config_schema" else LangGraphDeprecatedSinceV05
    warnings.warn(
        f"`{old}` is deprecated and will be removed. Please use `{new}` instead.", kind, stacklevel=3
    )
    return older[old]
