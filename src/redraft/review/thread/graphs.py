"""What a view of a thread needs to know of its graph: the subgraphs, the fields, and who may edit them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from redraft._hints import nearest
from redraft.engine.model import plan as plans
from redraft.errors import InvalidEditError
from redraft.review.policy import Policy

if TYPE_CHECKING:
    from redraft.types import StateSnapshot


class Graph(plans.Graph, Protocol):
    """The part of a compiled graph that reading a thread uses."""

    @property
    def checkpointer(self) -> Any: ...

    @property
    def subgraphs_by_node(self) -> Mapping[str, Graph]: ...

    def get_state(self, config: Any, *, subgraphs: bool = False) -> StateSnapshot: ...


class GraphFields:
    """The fields of the last of `graphs`, under the rules of all of them, given from the outermost in.

    With no graphs, nothing is known and nothing may be edited.
    """

    def __init__(self, graphs: Sequence[Graph]) -> None:
        self._policy = Policy(graphs)
        plan = graphs[-1].plan if graphs else None
        self.names: list[str] = list(plan.fields.names) if plan else []
        self.annotations: Mapping[str, Any] = plan.annotations if plan else {}
        """Each field's declared type."""
        self.inputs: list[str] = [] if not plan or isinstance(plan.input_keys, str) else list(plan.input_keys)
        """The fields that a run's input may hold. Empty where the input is a single value."""

    def require(self, name: str) -> None:
        """Raise `InvalidEditError` unless this is a field."""
        if name not in self.names:
            raise InvalidEditError(f"There is no field {name!r}. {nearest(name, self.names)}")

    def allows(self, name: str, roles: Collection[str]) -> bool:
        """Say whether someone with these roles may change a field."""
        return name in self.names and self._policy.allows(name, roles)

    def editable(self, roles: Collection[str], among: Collection[str] | None = None) -> list[str]:
        """Return the fields that someone with these roles may change, of all or of those given."""
        return [name for name in (self.names if among is None else among) if self.allows(name, roles)]

    def missing_roles(self, name: str, roles: Collection[str]) -> list[str]:
        """Return the roles of which this person needs one to change a field. Empty if no role would help."""
        for rule in self._policy.rules(name) or ():
            if rule.roles is not None and set(rule.roles).isdisjoint(roles):
                return sorted(rule.roles)
        return []


def undeclared_routers(graph: Graph) -> Iterator[tuple[str, str]]:
    """Yield the node and the name of each router that does not say where it may lead."""
    for node in graph.plan.nodes.values():
        for router in node.routers:
            if not router.ends:
                yield node.name, router.name


def has_async_code(graph: Graph) -> bool:
    """Say whether a node, router or tool, at any depth, can only run in an event loop."""
    for node in graph.plan.nodes.values():
        actions = [node.action, *(router.action for router in node.routers)]
        if node.handler is not None:
            actions.append(node.handler.action)
        for action in filter(None, actions):
            if action.call is None or _wraps_only_async(action.source):
                return True
    return any(map(has_async_code, graph.subgraphs_by_node.values()))


def _wraps_only_async(runnable: Any) -> bool:
    tools = getattr(runnable, "tools_by_name", None)
    if isinstance(tools, dict):
        return any(map(_wraps_only_async, tools.values()))
    has_async = getattr(runnable, "afunc", None) or getattr(runnable, "coroutine", None)
    return bool(has_async) and getattr(runnable, "func", None) is None
