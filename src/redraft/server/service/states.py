"""Reading a thread's state and history, and updating it through the reducers."""

from __future__ import annotations

from typing import Any

from redraft.constants import CONF
from redraft.pregel import Pregel
from redraft.review.thread import head_of
from redraft.server import bodies, wire
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal, blaming_input
from redraft.server.running.calls import config_of
from redraft.server.service.base import Part, moved_on
from redraft.server.settings import config_for, context_of
from redraft.server.storage.threads import Thread
from redraft.types import StateSnapshot


async def locate(
    who: Identity, graph: Pregel, thread_id: str, place: wire.Json
) -> tuple[wire.Json, str | None]:
    """Decide what it means that a change names a checkpoint. Return where to make it, and the head if named.

    Naming the head is a promise to change nothing else. Naming a past one forks, which is for admins.
    """
    if "checkpoint_id" not in place:
        return place, None
    head = head_of(await graph.aget_state(config_of(thread_id)))
    inside = {name: value for name, value in place.items() if name == "checkpoint_ns"}
    latest = head_of(await graph.aget_state(config_of(thread_id, inside))) if inside else head
    if place["checkpoint_id"] == latest:
        return inside, head
    if not who.is_admin:
        raise moved_on(thread_id, head)
    if head_of(await graph.aget_state(config_of(thread_id, place))) is None:
        raise Refusal(404, f"Thread {thread_id!r} has no checkpoint {place['checkpoint_id']!r}.")
    return place, None


def settings_of(who: Identity, graph: Pregel, thread: Thread, place: wire.Json) -> tuple[Any, Any]:
    """Return the config and the context of the thread's latest run, for the routers that a change calls."""
    assistant_id = thread.settings.get("assistant_id")
    ids = {"thread_id": thread.thread_id, "graph_id": thread.graph_id, "assistant_id": assistant_id}
    config = config_for(who, thread.settings, place | ids)
    try:
        return config, context_of(graph, thread.settings)
    except Refusal:  # The context lacks a credential that the thread has forgotten.
        return config, None


def signed(who: Identity, body: bodies.Why, head: str | None = None) -> dict[str, Any]:
    """Return the keywords that say who makes a change and why, and which head they expect."""
    return {"by": who.name, "roles": who.roles, "reason": body.reason, "expect": body.expect or head}


def changed(config: Any) -> wire.Json:
    """Return the reply to a change: the new head, in each form that a client reads."""
    checkpoint = wire.checkpoint(config)
    return {"checkpoint": checkpoint, CONF: checkpoint, "checkpoint_id": config[CONF]["checkpoint_id"]}


def _before(given: Any) -> Any:
    """Return the config for a history's `before`, which clients send as an id, a checkpoint or a config."""
    if isinstance(given, dict):
        inner = given.get(CONF)
        given = (inner if isinstance(inner, dict) else given).get("checkpoint_id")
    if given is not None and not (isinstance(given, str) and given.isprintable()):
        raise Refusal(422, "`before` must name a checkpoint by its id.")
    return {CONF: {"checkpoint_id": given}} if given else None


class States(Part):
    async def latest(self, who: Identity, thread_id: str, query: bodies.StateQuery) -> wire.Json:
        """Return the state at the thread's head."""
        return await self.at(who, thread_id, bodies.StateAt(**dict(query)))

    async def by_id(
        self, who: Identity, thread_id: str, checkpoint_id: str, query: bodies.StateQuery
    ) -> wire.Json:
        """Return the state at a checkpoint of the outermost graph."""
        return await self.at(who, thread_id, bodies.StateAt(checkpoint_id=checkpoint_id, **dict(query)))

    async def at(self, who: Identity, thread_id: str, body: bodies.StateAt) -> wire.Json:
        """Return the state at any checkpoint, or that of a subgraph."""
        thread, place = await self.open_thread(who, thread_id), body.place()
        config = config_of(thread.thread_id, place)
        state = StateSnapshot({}, (), config, None, None, None, (), ())
        if thread.version is not None:
            graph = await self.graph_for(who, thread)
            with blaming_input():
                state = await graph.aget_state(config, subgraphs=body.subgraphs)
        if "checkpoint_id" in place and head_of(state) is None:
            raise Refusal(404, f"Thread {thread.thread_id!r} has no checkpoint {place['checkpoint_id']!r}.")
        return wire.selected(wire.state(state), body.select)

    async def history(self, who: Identity, thread_id: str, body: bodies.History) -> list[wire.Json]:
        """Return a page of past states, newest first."""
        thread, limit = await self.open_thread(who, thread_id), self.page_size(body.limit)
        if thread.version is None:
            return []
        config, graph = config_of(thread.thread_id, body.place()), await self.graph_for(who, thread)
        with blaming_input():
            states = graph.get_state_history(
                config, filter=body.metadata, before=_before(body.before), limit=limit
            )
            return await self.db.call(lambda: [wire.selected(wire.state(s), body.select) for s in states])

    async def update(self, who: Identity, thread_id: str, body: bodies.StateUpdate) -> wire.Json:
        """Apply an update through the reducers, as if a node had returned it."""
        if body.as_node is not None:
            who.require_admin("update as a node")
        elif not isinstance(body.values, dict) or not body.values:
            who.require_admin("make an update that names no field")
        async with self.changing(who, thread_id) as (thread, graph):
            if thread.version is None:
                who.require_admin("give a thread its first state")
            with blaming_input():
                place, head = await locate(who, graph, thread.thread_id, body.place())
                config, context = settings_of(who, graph, thread, place)
                how = {"context": context, **signed(who, body, head)}
                return changed(await graph.aupdate_state(config, body.values, body.as_node, **how))
