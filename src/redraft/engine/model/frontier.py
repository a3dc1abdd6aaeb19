"""What is due to run, and how a finished step changes that."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Final, Protocol

from redraft._hints import nearest
from redraft.constants import END, START
from redraft.engine.model.addresses import send_key
from redraft.engine.model.plan import Node, Plan
from redraft.errors import MissingNodeError
from redraft.types import Send

# Why a node is due. An edit routes again, which takes back only what the edges chose.
EDGE: Final = 1
GOTO: Final = 2
JOIN: Final = 4


class Finished(Protocol):
    """What a frontier needs of a finished task's record."""

    name: str
    goto: Sequence[str | Send]
    routes: Sequence[str | Send]
    handled: bool


class Frontier:
    """The tasks of the next step, and what waits for a later one. Never changed once a checkpoint has it."""

    sends: Sequence[Send] = ()
    commanded: Sequence[int] = ()
    """The positions of the Sends that came from a `goto`, not from a router."""
    numbers: Sequence[int] = ()
    """The number in each Send's key, once an edit has made that differ from its position."""
    issued: int = 0
    """How many numbers such a step has used. None is used twice, since a task's id comes from its key."""
    joins: Mapping[str, Sequence[str]] = {}
    """Join to the sources that have finished. A full one stays until its target has run."""
    deferred: Mapping[str, int] = {}
    """Nodes that become due once nothing else is."""
    lone: Node | None = None
    """The node of the only task, where that has been worked out."""

    def __init__(self, due: dict[str, int]) -> None:
        self.due = due

    def copy(self) -> Frontier:
        frontier = Frontier(dict(self.due))
        frontier.sends = self.sends
        frontier.take_extras(self.extras())
        return frontier

    def extras(self) -> dict[str, Any]:
        """Return what is set besides `due` and `sends`, by keys that are part of the stored format."""
        found: dict[str, Any] = {}
        if self.commanded:
            found["commanded"] = list(self.commanded)
        if self.issued:
            found["numbers"], found["issued"] = list(self.numbers), self.issued
        if self.joins:
            found["joins"] = dict(self.joins)
        if self.deferred:
            found["deferred"] = dict(self.deferred)
        return found

    def take_extras(self, stored: Mapping[str, Any]) -> None:
        """Set what `extras` returned. Other keys are ignored."""
        self.commanded = stored.get("commanded", self.commanded)
        self.numbers = stored.get("numbers", self.numbers)
        self.issued = stored.get("issued", self.issued)
        self.joins = stored.get("joins", self.joins)
        self.deferred = stored.get("deferred", self.deferred)

    @property
    def has_tasks(self) -> bool:
        return bool(self.due or self.sends)

    def sent(self) -> dict[str, Send]:
        """Return the Sends in order, by their tasks' keys."""
        numbers = self.numbers or range(len(self.sends))
        return dict(zip(map(send_key, numbers), self.sends, strict=True))

    def send_for(self, key: str) -> Send:
        number = int(key[1:])
        return self.sends[self.numbers.index(number) if self.numbers else number]

    def with_sends(self, sends: Iterable[tuple[str | None, Send]]) -> Frontier:
        """Return a copy with other Sends. Each comes with the key that it keeps, or None for a new task."""
        keys = list(self.sent())
        commanded = {keys[position] for position in self.commanded}
        frontier = self.copy()
        frontier.issued = self.issued or len(self.sends)
        frontier.sends, frontier.numbers, frontier.commanded = [], [], []
        for position, (key, send) in enumerate(sends):
            frontier.sends.append(send)
            frontier.numbers.append(frontier.issued if key is None else int(key[1:]))
            frontier.issued += key is None
            if key in commanded:
                frontier.commanded.append(position)
        return frontier

    def entries(self, plan: Plan | None = None) -> list[tuple[str, str]]:
        """Return each task's key and node, as they are listed: Sends, then nodes as they were added."""
        names: Collection[str] = self.due
        if plan is not None and len(self.due) > 1:
            names = _as_added(plan, names)
        entries = [(key, send.node) for key, send in self.sent().items()] if self.sends else []
        return entries + [(name, name) for name in names]

    def write_order(self) -> list[str]:
        """Return the tasks' keys in the order in which their writes apply."""
        return [*sorted(self.due), *self.sent()]

    def require_nodes(self, plan: Plan, thread_id: str) -> None:
        for name in (*self.due, *self.deferred, *(send.node for send in self.sends)):
            if name not in plan.nodes:
                raise MissingNodeError(
                    f"Thread {thread_id!r} is due to run the node {name!r}, which this graph does not have. "
                    "Nothing was changed. Restore the node, or move on with update_state(as_node=...)."
                )

    def follow(self, plan: Plan, record: Finished) -> None:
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
            self._add_sends(sends, why)

    def _add_sends(self, sends: list[Send], why: int) -> None:
        start = len(self.sends)
        self.sends = [*self.sends, *sends]
        if why == GOTO:
            self.commanded = [*self.commanded, *range(start, len(self.sends))]
        if self.issued:
            self.numbers = [*self.numbers, *range(self.issued, self.issued + len(sends))]
            self.issued += len(sends)

    def release_deferred(self) -> None:
        if not self.due:  # As in LangGraph, Sends alone do not hold them back.
            self.due, self.deferred = dict(self.deferred), {}


def _as_added(plan: Plan, names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: plan.nodes[name].order if name in plan.nodes else -1)


def following(plan: Plan, current: Frontier, finished: Iterable[Finished]) -> Frontier:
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


def following_one(plan: Plan, current: Frontier, record: Finished, node: Node) -> Frontier:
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
