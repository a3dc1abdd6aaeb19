"""Changing a stored thread outside a run: updates, edits, corrections and rejections."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from redraft.constants import CONF
from redraft.engine import branches, edits, snapshot, updates
from redraft.engine.effects import SLEEP, Driver, Steps
from redraft.engine.execute import RunRouting
from redraft.engine.model.records import Checkpoint
from redraft.engine.ports import Routing
from redraft.engine.run import Run
from redraft.engine.writer import Writer
from redraft.errors import ConflictError, ThreadBusyError, ThreadNotFoundError
from redraft.pregel import configs, launch
from redraft.pregel.keywords import UpdateOptions, actor_of, require_only
from redraft.pregel.threads import Place, locate
from redraft.review.policy import Policy
from redraft.types import StateUpdate

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig

    from redraft.pregel.main import Pregel

_RETRIES = 200

How = Callable[[Place, Writer, bool], Steps[None]]
"""Moves a writer on from its head. It is told whether that is the latest checkpoint."""


def change(
    graph: Pregel, config: Mapping[str, Any], keywords: Mapping[str, Any], how: How, *, creates: bool = False
) -> Steps[RunnableConfig]:
    """Make one change in one commit, and return the new head's config.

    One that loses a race starts over, unless it expects a head.
    """
    for attempt in range(_RETRIES):
        place = locate(graph, config)
        writer = writer_at(place, keywords)
        try:
            outer = yield from _apply(place, writer, how, creates)
            try:
                yield from outer.close("interrupted")
                head: RunnableConfig = snapshot.config_of(
                    writer.thread_id, place.ns, writer.head.id, writer.head
                )
                return head
            except ConflictError as error:
                if writer.actor.expect or isinstance(error, ThreadBusyError) or attempt == _RETRIES - 1:
                    raise
        finally:
            place.journal.drop()
        from random import random

        yield (SLEEP, random() * min(attempt, 20) / 1000)
    raise AssertionError("unreachable")


def writer_at(place: Place, keywords: Mapping[str, Any]) -> Writer:
    """Return a writer for the graph that a config points at, under the policy of those around it."""
    actor, journal = actor_of(keywords), place.journal
    guard = Policy(place.graphs, journal.thread_id, actor.roles)
    return Writer(place.graphs[-1].plan, journal, place.ns, actor, guard, configs.notes_of(place.config))


def routing_at(place: Place, writer: Writer, driver: Driver, keywords: Mapping[str, Any]) -> Routing:
    """Return what calls routers for a change, with the caller's config and context."""
    graph, config = (
        place.graphs[-1],
        {key: value for key, value in place.config.items() if key != "callbacks"},
    )
    services = launch.services_of(place.graphs[0], driver, config, keywords, None)
    return RunRouting(
        Run(graph, launch.call_options(graph, config, keywords, None, services), services, writer, None)
    )


def _apply(place: Place, writer: Writer, how: How, creates: bool) -> Steps[Writer]:
    """Gather a change's rows, and return the writer of the outermost graph."""
    root = yield from writer.open_thread()
    latest: Checkpoint | None = (yield from place.journal.load(place.ns)) if place.ns else root
    if latest is None and (place.ns or not creates):
        where = f" with a subgraph at {place.ns!r}" if root is not None else ""
        raise ThreadNotFoundError(f"There is no thread {writer.thread_id!r}{where}")
    wanted = place.config[CONF].get("checkpoint_id")
    head = latest and (yield from branches.checkpoint_named(writer, place.ns, wanted, latest))
    writer.adopt(head)
    writer.note(**(writer.head.notes | writer.notes))
    if head is not None and head is not latest and not place.ns:
        branches.leave_branch(writer, head)
        writer.leave_correction()
    yield from how(place, writer, head is latest)
    if not place.ns or root is None or latest is None:
        return writer
    outer = Writer(place.graphs[0].plan, place.journal, notes=root.notes)
    outer.adopt(root)
    edits.show_in_outermost(outer, writer, latest)
    return outer


def update(
    graph: Pregel,
    driver: Driver,
    config: Any,
    supersteps: Sequence[Sequence[Any]],
    keywords: Mapping[str, Any],
) -> Steps[RunnableConfig]:
    """Apply several steps of updates, all or none."""
    require_only(keywords, UpdateOptions)
    _require_steps(supersteps)

    def how(place: Place, writer: Writer, at_head: bool) -> Steps[None]:
        routing = routing_at(place, writer, driver, keywords)
        for index, step in enumerate(supersteps):
            given = [_with_node(writer.head, *each) for each in step]
            yield from updates.update(writer, routing, given, at_head=at_head or index > 0)

    return change(graph, config, keywords, how, creates=True)


def _require_steps(supersteps: Sequence[Sequence[Any]]) -> None:
    if not supersteps:
        raise ValueError("No supersteps provided")
    if not all(supersteps):
        raise ValueError("No updates provided")
    for each in (each for step in supersteps for each in step):
        if not isinstance(each, tuple | list) or not 0 < len(each) <= len(StateUpdate._fields):
            raise TypeError(
                "Expected a list of steps, each a list of updates, such as "
                f"[[StateUpdate(values, as_node)]]. In place of an update, got a {type(each).__name__}."
            )


def _with_node(head: Checkpoint, values: Any, as_node: Any = None, task_id: str | None = None) -> StateUpdate:
    if as_node and not isinstance(as_node, (str, bool)):
        raise TypeError(f"as_node must be the name of one node, not a {type(as_node).__name__}")
    if as_node is True:
        as_node = head.ran[0] if len(head.ran) == 1 else None
    return StateUpdate(values, as_node or None, task_id)
