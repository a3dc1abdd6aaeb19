"""Reading and changing a stored thread, outside a run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from redraft._context import TASK_KEY
from redraft.constants import CONF
from redraft.drivers.calls import runtime_of
from redraft.engine import edits, opening, snapshot
from redraft.engine.effects import SLEEP, Driver, Steps
from redraft.engine.model.addresses import without_ids
from redraft.engine.model.records import Checkpoint
from redraft.engine.ports import Journal
from redraft.engine.run import Run
from redraft.errors import ConflictError, ThreadBusyError, ThreadNotFoundError
from redraft.pregel import configs, launch
from redraft.review.policy import Policy
from redraft.types import StateSnapshot, StateUpdate

if TYPE_CHECKING:
    from redraft.pregel.main import Pregel

_RETRIES = 200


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
        graph = self.graphs[-1]
        return snapshot.Reader(graph, graph.plan, self.journal.thread_id, self.ns)


def locate(graph: Pregel, given: Mapping[str, Any], *, to_read: bool = False) -> Place:
    config = configs.merge(graph.config, given)
    configurable = config[CONF]
    ns, task = configurable.get("checkpoint_ns") or "", configurable.get(TASK_KEY)
    if task is not None and task.run.saver is not None and graph.checkpointer in (None, True, task.run.saver):
        # A node's own config: it means the graph that the node is in, or the one that it calls.
        if graph.plan is task.run.plan:
            ns = task.run.ns
        graphs, saver = [graph], task.run.saver
    else:
        saver = launch.saver_of(graph, config) if graph.checkpointer is not True else None
        if saver is None:
            raise ValueError("No checkpointer set. Compile the graph with one to read or change its threads.")
        ns = "" if task is not None else ns
        graphs = graphs_along(graph, ns, to_read) if ns else [graph]
    if graphs[-1].checkpointer is True and (task is not None or len(graphs) > _depth(ns)):
        ns = without_ids(ns)
    return Place(graphs, ns, launch.storing().journal_of(graphs[-1], saver, config), config)


def _depth(ns: str) -> int:
    return without_ids(ns).count("|") + 1 if ns else 0


def graphs_along(graph: Pregel, ns: str, to_read: bool) -> list[Pregel]:
    """A subgraph that its node's code does not show, as in a tool, is read with the graph around it."""
    graphs = [graph]
    for name in filter(None, without_ids(ns).split("|")):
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
        own = {key: value for key, value in place.config[CONF].items() if not key.startswith("__")}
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


Change = Callable[[Run, bool], Steps[None]]
"""Changes the head of a run. It is told whether that is the latest checkpoint."""


def change(
    graph: Pregel,
    driver: Driver,
    config: Mapping[str, Any],
    options: Mapping[str, Any],
    how: Change,
    *,
    creates: bool,
) -> Steps[Any]:
    """Make one change in one commit. One that loses a race starts over, unless it expects a head."""
    for attempt in range(_RETRIES):
        place = locate(graph, config)
        run = idle_run(place, driver, options)
        root = yield from opening.latest_of_thread(run)
        try:
            yield from _change(run, place, root, how, creates)
            return snapshot.config_of(place.journal.thread_id, place.ns, run.head.id, run.head)
        except ConflictError as error:
            if run.actor.expect or isinstance(error, ThreadBusyError) or attempt == _RETRIES - 1:
                raise
        finally:
            place.journal.drop()
        from random import random

        yield (SLEEP, random() * min(attempt, 20) / 1000)
    raise AssertionError("unreachable")


def idle_run(place: Place, driver: Driver, options: Mapping[str, Any]) -> Run:
    """Return a run that executes no node, but can call routers and store checkpoints."""
    graph = place.graphs[-1]
    config = place.config.copy()
    config.pop("callbacks", None)
    run = Run(graph, graph.plan, driver, config)
    run.ns, run.journal, run.actor = place.ns, place.journal, launch.actor_of(options)
    run.store, run.context = place.graphs[0].store, launch.context_of(graph, options.get("context"))
    run.make_runtime, run.make_callbacks = runtime_of, lambda task: None
    run.guard = Policy(place.graphs)
    if metadata := configs.stored_metadata(config):
        run.notes = {"metadata": metadata}
    return run


def _change(run: Run, place: Place, root: Checkpoint | None, how: Change, creates: bool) -> Steps[None]:
    journal, wanted = place.journal, place.config[CONF].get("checkpoint_id")
    latest = (yield from journal.load(place.ns)) if place.ns else root
    if latest is None and (place.ns or not creates):
        where = f" with a subgraph at {place.ns!r}" if root is not None else ""
        raise ThreadNotFoundError(f"There is no thread {journal.thread_id!r}{where}")
    at_head = latest is None or wanted in (None, "", latest.id)
    head = latest if at_head else (yield from opening.named(run, place.ns, wanted))
    opening.adopt(run, head)
    if head is None:
        run.head = edits.blank(run)
    else:
        run.notes = {**head.notes, **run.notes}
        if not at_head and not place.ns:
            opening.leave_branch(run, head)
            opening.forget_recall(run)
    run.stop = run.head.step + configs.DEFAULT_RECURSION_LIMIT
    yield from how(run, at_head)
    outer = place.graphs[0].plan
    if place.ns and root is not None and run.is_reviewed:
        # What a second reviewer expects is the outermost head, so that must move too.
        above = Run(place.graphs[0], outer, run.driver, run.config)
        above.journal = journal
        opening.adopt(above, root)
        above.notes = root.notes
        opening.carry(above, root.values, ())
    final = root if place.ns and root is not None else run.head
    due = snapshot.unfinished(outer, final)
    yield from journal.close("interrupted" if due else "idle", due, snapshot.open_questions(final))


def updating(supersteps: Sequence[Sequence[Any]]) -> Change:
    if not supersteps:
        raise ValueError("No supersteps provided")
    if not all(supersteps):
        raise ValueError("No updates provided")
    for updates in supersteps:
        for update in updates:
            if not isinstance(update, (tuple, list)) or not 0 < len(update) <= len(StateUpdate._fields):
                raise TypeError(
                    "Expected a list of steps, each a list of updates, such as "
                    f"[[StateUpdate(values, as_node)]]. In place of an update, got a {type(update).__name__}."
                )

    def how(run: Run, at_head: bool) -> Steps[None]:
        for index, updates in enumerate(supersteps):
            given = [_with_node(run, *update) for update in updates]
            yield from edits.update(run, given, at_head=at_head or index > 0)

    return how


def _with_node(run: Run, values: Any, as_node: Any = None, task_id: str | None = None) -> StateUpdate:
    if as_node and not isinstance(as_node, (str, bool)):
        raise TypeError(f"as_node must be the name of one node, not a {type(as_node).__name__}")
    if as_node is True:
        as_node = run.head.ran[0] if len(run.head.ran) == 1 else None
    return StateUpdate(values, as_node or None, task_id)
