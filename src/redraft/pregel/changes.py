"""Changing a stored thread outside a run: updates, edits, corrections and rejections."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from redraft.constants import CONF
from redraft.engine import branches, edits, snapshot, updates
from redraft.engine.effects import SLEEP, Driver, Steps
from redraft.engine.execute import RunRouting
from redraft.engine.model.notes import Gaps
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


class Scene(NamedTuple):
    """Where a change is made."""

    place: Place
    writer: Writer
    at_head: bool
    """Whether the writer is at the latest checkpoint."""
    gaps: Gaps
    """Those of the outermost graph, which say what of its subgraphs counts."""


How = Callable[[Scene], Steps[set[str] | None]]
"""Makes a change. It returns the ids of any questions that it withdrew in subgraphs further in."""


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


def routing_for(
    config: Mapping[str, Any],
    driver: Driver,
    keywords: Mapping[str, Any],
    graphs: Sequence[Pregel],
    writer: Writer,
) -> Routing:
    """Return what calls the routers of the last of some graphs, with the caller's config and context."""
    own = {key: value for key, value in config.items() if key != "callbacks"}
    services = launch.services_of(graphs[0], driver, own, keywords, None)
    options = launch.call_options(graphs[-1], own, keywords, None, services)
    return RunRouting(Run(graphs[-1], options, services, writer, None))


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
    withdrawn = yield from how(
        Scene(place, writer, head is latest, root.notes.get("gaps", ()) if root else ())
    )
    outer, withdrawn = writer, withdrawn or set()
    if place.ns and root is not None and latest is not None:
        outer = Writer(place.graphs[0].plan, place.journal, notes=root.notes)
        outer.adopt(root)
        edits.note_edit_inside(outer, writer)
        if writer.is_reviewed:  # LangGraph goes on listing them, and takes an answer to one for "go on".
            withdrawn |= edits.withdrawn_questions(latest, writer.head)
    if withdrawn:
        edits.close_questions(outer, withdrawn)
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

    def how(scene: Scene) -> Steps[None]:
        place, writer, at_head, _ = scene
        routing = routing_for(place.config, driver, keywords, place.graphs, writer)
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
