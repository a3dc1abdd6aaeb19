"""Reading a stored thread: its state and its history."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from redraft._context import TASK_KEY
from redraft._secrets import without_credentials
from redraft.constants import CONF
from redraft.engine import snapshot
from redraft.engine.effects import Steps
from redraft.engine.model.addresses import nodes_of, without_ids
from redraft.engine.model.records import Checkpoint
from redraft.engine.ports import Journal
from redraft.pregel import configs, launch
from redraft.types import StateSnapshot

if TYPE_CHECKING:
    from redraft.pregel.main import Pregel


@dataclass(slots=True)
class Place:
    """Where a config points: a graph or one of its subgraphs, in a thread."""

    graphs: list[Pregel]
    """From the outermost to the one meant."""
    ns: str
    journal: Journal
    config: dict[str, Any]

    @property
    def reader(self) -> snapshot.Reader:
        return snapshot.Reader(self.graphs[-1], self.journal.thread_id, self.ns)


def locate(graph: Pregel, given: Mapping[str, Any], *, to_read: bool = False) -> Place:
    config = configs.merge(graph.config, given)
    configurable = config[CONF]
    ns, task = configurable.get("checkpoint_ns") or "", configurable.get(TASK_KEY)
    if (
        task is not None
        and task.run.services.saver is not None
        and graph.checkpointer in (None, True, task.run.services.saver)
    ):
        # A node's own config: it means the graph that the node is in, or the one that it calls.
        if graph.plan is task.run.plan:
            ns = task.run.ns
        graphs, saver = [graph], task.run.services.saver
    else:
        saver = launch.saver_of(graph, config) if graph.checkpointer is not True else None
        if saver is None:
            raise ValueError("No checkpointer set. Compile the graph with one to read or change its threads.")
        ns = "" if task is not None else ns
        graphs = graphs_along(graph, ns, to_read) if ns else [graph]
    if graphs[-1].checkpointer is True and (task is not None or len(graphs) > len(nodes_of(ns))):
        ns = without_ids(ns)
    return Place(graphs, ns, launch.journal_of(graphs[-1], saver, config), config)


def graphs_along(graph: Pregel, ns: str, to_read: bool) -> list[Pregel]:
    """A subgraph that its node's code does not show, as in a tool, is read with the graph around it."""
    graphs = [graph]
    for name in nodes_of(ns):
        if name not in graphs[-1].subgraphs_by_node:
            if to_read:
                break
            raise ValueError(f"Subgraph {without_ids(ns)} not found")
        graphs.append(graphs[-1].subgraphs_by_node[name])
    return graphs


def get_state(graph: Pregel, config: Mapping[str, Any], subgraphs: bool) -> Steps[StateSnapshot]:
    place = locate(graph, config, to_read=True)
    return (yield from _state_at(place, place.config[CONF].get("checkpoint_id"), subgraphs))


def _state_at(place: Place, checkpoint_id: str | None, subgraphs: bool) -> Steps[StateSnapshot]:
    head = yield from place.journal.load(place.ns, checkpoint_id)
    if head is None:
        given = without_credentials(place.config[CONF])
        own = {key: value for key, value in given.items() if not key.startswith("__")}
        own["thread_id"] = place.journal.thread_id
        return StateSnapshot({}, (), {CONF: own}, None, None, None, (), ())
    state = _shown(place.reader, head, latest=not checkpoint_id)
    if not subgraphs:
        return state
    tasks = list(state.tasks)
    for index, task in enumerate(tasks):
        if isinstance(task.state, dict):
            child, ns = place.graphs[-1].subgraphs_by_node[task.name], task.state[CONF]["checkpoint_ns"]
            child.register_types()
            stored_as = without_ids(ns) if child.checkpointer is True else ns
            inner = Place([*place.graphs, child], stored_as, place.journal, {**task.state})
            tasks[index] = task._replace(state=(yield from _state_at(inner, None, True)))
    return state._replace(tasks=tuple(tasks))


def _shown(reader: snapshot.Reader, head: Checkpoint, *, latest: bool) -> StateSnapshot:
    head.values = reader.plan.fields.adopt(head.values)
    return reader.snapshot(head, latest=latest)


class History:
    """Pages through a thread's checkpoints, newest first."""

    def __init__(
        self, graph: Pregel, config: Mapping[str, Any], filter: Any, before: Any, limit: int | None
    ) -> None:
        self.place, self.filter = locate(graph, config, to_read=True), filter
        self.reader = self.place.reader
        self.only = self.place.config[CONF].get("checkpoint_id")
        if before and not (isinstance(before, Mapping) and CONF in before):
            raise TypeError(f"`before` must be a config, such as that of a snapshot, but got {before!r}")
        self.before = before[CONF].get("checkpoint_id") if before else None
        self.left = (1 << 62) if limit is None else limit
        if self.only and (self.before is None or self.only < self.before):
            self.before, self.left = self.only + "\x01", min(self.left, 1)

    def page(self) -> Steps[list[Checkpoint]]:
        if self.left <= 0:
            return []
        found = yield from self.place.journal.history(self.place.ns, self.before, self.left, self.filter)
        if found:
            self.before, self.left = found[-1].id, self.left - len(found)
        return [head for head in found if head.id == self.only] if self.only else found

    def show(self, head: Checkpoint) -> StateSnapshot:
        return _shown(self.reader, head, latest=False)
