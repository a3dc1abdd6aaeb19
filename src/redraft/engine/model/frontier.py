"""What is due to run, and how a finished step changes that."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Final

from redraft.constants import END, START
from redraft.engine.model.addresses import send_key
from redraft.engine.model.plan import Node, Plan
from redraft.engine.model.records import EMPTY, Record
from redraft.engine.writes import nearest
from redraft.errors import MissingNodeError
from redraft.types import Send

# Why a node is due. An edit routes again, which takes back only what the edges chose.
EDGE: Final = 1
GOTO: Final = 2
JOIN: Final = 4

_node_of: Final = attrgetter("node")


class Frontier:
    """Treated as immutable once it belongs to a checkpoint."""

    def __init__(self, due: dict[str, int]) -> None:
        self.due = due
        self.sends: Sequence[Send] = ()
        self.commanded: Sequence[int] = ()
        """The positions of the Sends that came from a `goto`, not from a router."""
        self.joins: Mapping[str, Sequence[str]] = EMPTY
        """Join to the sources that have finished. A full one stays until its target has run."""
        self.deferred: Mapping[str, int] = EMPTY
        """Nodes that become due once nothing else is."""
        self.lone: Node | None = None
        """The node of the only task, where that has been worked out."""

    def copy(self) -> Frontier:
        frontier = Frontier(dict(self.due))
        frontier.joins, frontier.deferred = self.joins, self.deferred
        frontier.sends, frontier.commanded = list(self.sends), list(self.commanded)
        return frontier

    def extras(self) -> dict[str, Any]:
        """Return what is set besides `due` and `sends`, by keys that are part of the stored format."""
        found = {
            "commanded": list(self.commanded),
            "joins": dict(self.joins),
            "deferred": dict(self.deferred),
        }
        return {key: value for key, value in found.items() if value}

    def take_extras(self, stored: Mapping[str, Any]) -> None:
        """Set what `extras` returned. Other keys are ignored."""
        self.commanded = stored.get("commanded", self.commanded)
        self.joins = stored.get("joins", self.joins)
        self.deferred = stored.get("deferred", self.deferred)

    def entries(self, plan: Plan | None = None) -> list[tuple[str, str]]:
        """Return each task's key and node, as they are listed: Sends, then nodes as they were added."""
        names: Collection[str] = self.due
        if plan is not None and len(self.due) > 1:
            names = _as_added(plan, names)
        entries = [(send_key(i), send.node) for i, send in enumerate(self.sends)] if self.sends else []
        for name in names:
            entries.append((name, name))
        return entries

    def write_order(self) -> list[str]:
        """Return the tasks' keys in the order in which their writes apply."""
        return [*sorted(self.due), *map(send_key, range(len(self.sends)))]

    def require_nodes(self, plan: Plan, thread_id: str) -> None:
        for name in (*self.due, *self.deferred, *map(_node_of, self.sends)):
            if name not in plan.nodes:
                raise MissingNodeError(
                    f"Thread {thread_id!r} is due to run the node {name!r}, which this graph does not have. "
                    "Nothing was changed. Restore the node, or move on with update_state(as_node=...)."
                )

    def follow(self, plan: Plan, record: Record) -> None:
        """Add what a finished task leads to."""
        if record.goto:
            self.add(plan, record.goto, GOTO)
        node = plan.nodes.get(record.name)
        if record.handled or node is None:
            return
        if node.edges:
            self.add(plan, node.edges, EDGE)
        if record.routes:
            self.add(plan, record.routes, EDGE)
        for join in node.joins:
            seen = self.joins.get(join.name, ())
            if node.name not in seen:
                self.joins = {**self.joins, join.name: [*seen, node.name]}
                if len(seen) + 1 == len(join.sources):
                    self.add(plan, (join.target,), JOIN)

    def add(self, plan: Plan, targets: Iterable[Any], why: int) -> None:
        sends: list[Send] = []
        for target in targets:
            is_send = type(target) is not str and isinstance(target, Send)
            node = plan.nodes.get(target.node if is_send else target)
            if node is None:
                if target != END:
                    _warn_of_route(plan, target)
            elif is_send:
                sends.append(target)
            elif node.defer:
                self.deferred = {**self.deferred, node.name: self.deferred.get(node.name, 0) | why}
            else:
                self.due[node.name] = self.due.get(node.name, 0) | why
        if sends:
            if not self.sends:
                self.sends, self.commanded = [], []
            assert isinstance(self.sends, list) and isinstance(self.commanded, list)
            if why == GOTO:
                self.commanded += range(len(self.sends), len(self.sends) + len(sends))
            self.sends += sends

    def release_deferred(self) -> None:
        if not self.due:  # As in LangGraph, Sends alone do not hold them back.
            self.due, self.deferred = dict(self.deferred), EMPTY


def _as_added(plan: Plan, names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: plan.nodes[name].order if name in plan.nodes else -1)


def following(plan: Plan, current: Frontier, finished: Iterable[Record]) -> Frontier:
    """Return the frontier after a step in which everything due has run."""
    frontier = Frontier({})
    if current.joins:
        frontier.joins = unconsumed_joins(plan, current)
    if current.deferred:
        frontier.deferred = current.deferred
    for record in finished:
        frontier.follow(plan, record)
    if frontier.deferred:
        frontier.release_deferred()
    return frontier


def following_one(plan: Plan, current: Frontier, record: Record, node: Node) -> Frontier:
    """Like `following`, for a lone task of this node. A loop repeats a few turns, so those are kept."""
    routes = record.routes
    turn = routes[0] if routes else END
    if (
        record.goto
        or record.handled
        or current.joins
        or current.deferred
        or (routes and (len(routes) > 1 or type(turn) is not str))
    ):
        return following(plan, current, (record,))
    frontier: Frontier | None = node.turns.get(turn)
    if frontier is None:
        frontier = following(plan, current, (record,))
        if len(frontier.due) == 1 and plan.entry not in frontier.due:
            frontier.lone = plan.nodes[min(frontier.due)]
        if turn == END or turn in plan.nodes:
            node.turns[turn] = frontier
    return frontier


def unconsumed_joins(plan: Plan, current: Frontier) -> Mapping[str, Sequence[str]]:
    return {
        name: seen
        for name, seen in current.joins.items()
        if (join := plan.joins.get(name))
        and (len(seen) < len(join.sources) or join.target not in current.due)
    }


def _warn_of_route(plan: Plan, target: str | Send) -> None:
    import logging

    name = target.node if isinstance(target, Send) else target
    names = [*(other for other in plan.nodes if other != START), END]
    logging.getLogger("redraft").warning(
        "Ignoring a route to %r: the graph has no such node. %s", name, nearest(name, names)
    )
