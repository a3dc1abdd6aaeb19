"""Which memory belongs to which graph, where one node calls several with `checkpointer=True`.

The first has the namespace `node`, the next `node|1`, and so on. Each notes its owner, so a graph finds its
own whichever others are called, and in whatever order.
"""

from __future__ import annotations

import gc
import warnings
from _thread import RLock
from collections.abc import Iterator
from itertools import count
from operator import eq, itemgetter

from redraft.engine.effects import Steps
from redraft.engine.model.notes import Owner
from redraft.engine.model.plan import LIVE_PLANS, Graph, Plan
from redraft.engine.model.records import Checkpoint
from redraft.engine.ports import Journal

_LOCK = RLock()
_CALLED = itemgetter("name", "tool", "rank")


class Memories:
    """The memories that the graphs of one call have taken."""

    def __init__(self) -> None:
        self._taken: dict[str, dict[str, Owner]] = {}
        """By the namespace of the node, then by that of the memory."""
        self._users: dict[str, str] = {}
        self._alike: dict[tuple[str, ...], list[Plan]] = {}

    def describe(self, graph: Graph, base: str, task_id: str, tool: str) -> Owner:
        """Return what tells a graph from the others that a task calls."""
        nodes = sorted(name for name, node in graph.plan.nodes.items() if node.action is not None)
        with _LOCK:
            alike = self._alike.setdefault((task_id, base, tool, graph.name, *nodes), [])
            if graph.plan not in alike:
                alike.append(graph.plan)
        rank = alike.index(graph.plan)
        return Owner(name=graph.name, nodes=nodes, code=graph.plan.fingerprint, tool=tool, rank=rank)

    def enter(self, ns: str, caller: str) -> None:
        """Note that a call uses a memory until `leave`, and warn if another still does."""
        with _LOCK:
            other, self._users[ns] = self._users.get(ns, caller), caller
        if other != caller:
            warnings.warn(
                f"The subgraph at {ns!r} has checkpointer=True, and is called again before its last call has "
                "finished. Neither call sees the other, and it remembers only the one that ends last.",
                stacklevel=2,
            )

    def leave(self, ns: str) -> None:
        self._users.pop(ns, None)

    def find(self, journal: Journal, base: str, owner: Owner, task_id: str) -> Steps[str]:
        """Return the namespace of a graph's memory, giving it a new one if it has none."""
        stored: dict[str, Checkpoint] = {}
        for ns in _namespaces(base):
            if (head := (yield from journal.load(ns))) is not None:
                stored[ns] = head
            elif ns not in self._taken.get(base, ()):
                break
        with _LOCK:
            ns = self._choose(stored, base, owner, task_id)
            self._taken.setdefault(base, {})[ns] = owner
        return ns

    def _choose(self, stored: dict[str, Checkpoint], base: str, owner: Owner, task_id: str) -> str:
        owners = {ns: head.notes["owner"] for ns, head in stored.items() if "owner" in head.notes}
        owners |= self._taken.get(base, {})
        for is_mine in (eq, _has_the_same_code, _is_an_earlier_version):
            for ns, other in owners.items():
                if is_mine(other, owner):
                    return ns
        for ns, head in stored.items():
            if ns not in owners and _is_unclaimed(head, owner, task_id):
                return ns
        return next(ns for ns in _namespaces(base) if ns not in stored and ns not in owners)


def _namespaces(base: str) -> Iterator[str]:
    return (f"{base}|{number}" if number else base for number in count())


def _live_with(owner: Owner) -> int:
    """Count the graphs of this process that have this code."""
    plans = (reference() for reference in LIVE_PLANS.valuerefs())  # Another thread may be compiling one.
    nodes = set(owner["nodes"])
    return sum(nodes <= plan.nodes.keys() and plan.fingerprint == owner["code"] for plan in plans if plan)


def _has_the_same_code(other: Owner, owner: Owner) -> bool:
    return (other["name"], other["code"]) == (owner["name"], owner["code"]) and _live_with(owner) == 1


def _is_an_earlier_version(other: Owner, owner: Owner) -> bool:
    """A graph keeps its memory when its code changes, as long as it is called as before."""
    if _CALLED(other) != _CALLED(owner) or set(other["nodes"]).isdisjoint(owner["nodes"]):
        return False
    if _live_with(other):
        gc.collect()  # A graph that is built anew for each call leaves earlier ones behind.
    return not _live_with(other)


def _is_unclaimed(head: Checkpoint, owner: Owner, task_id: str) -> bool:
    """Say whether a memory that notes no owner, as an imported one does not, may be this graph's."""
    nodes = {*head.ran, *(name for _, name in head.frontier.entries())}
    return (
        head.notes.get("caller", "").startswith(task_id) or not nodes or not nodes.isdisjoint(owner["nodes"])
    )
