"""Replaying a thread through the graph that the server has now."""

from __future__ import annotations

import re
from typing import Literal

from pydantic import Field

from redraft.constants import CONF
from redraft.engine.model.notes import plain_values
from redraft.errors import ReplayError
from redraft.server import bodies, wire
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.service.base import Part
from redraft.server.service.states import settings_of


class Replay(bodies.Body):
    """Runs a thread's inputs through today's code, and changes nothing."""

    models: Literal["recorded", "live"] = "recorded"
    max_calls: int = Field(default=100, ge=0, description="The most live requests to send.")
    ignore: list[bodies.Name] = Field(default=[], max_length=100, description="Regular expressions to mask.")
    checkpoint_id: bodies.Id | None = Field(default=None, description="The tip of another branch.")


class Replays(Part):
    async def replay(self, who: Identity, thread_id: str, body: Replay) -> wire.Json:
        """Return the report of a replay. It shows models' requests, which only an admin may see."""
        thread = await self.open_thread(who, thread_id)
        who.require_admin("replay a thread")
        try:
            patterns = [re.compile(text) for text in body.ignore]
        except (re.error, RecursionError, OverflowError) as error:
            raise Refusal(422, f"Invalid ignore: {error}.") from None
        if thread.version is None or thread.has_run:
            problem = "is running" if thread.has_run else "has no state yet"
            raise Refusal(409, f"Thread {thread.thread_id!r} {problem}, so it cannot be replayed now.")
        async with self.site.graphs.opened(await self.wanted_for(who, thread), "threads.create_run") as graph:
            latest, context = settings_of(who, graph, thread, {"checkpoint_id": body.checkpoint_id})
            stored = plain_values(latest)  # Each run gets its own of these.
            configurable = {name: value for name, value in latest[CONF].items() if name not in stored}
            work = graph.areplay(
                {"configurable": configurable, "recursion_limit": latest.get("recursion_limit")},
                models=body.models,
                max_calls=body.max_calls,
                ignore=patterns,
                context=context,
            )
            try:
                return (await self.site.loop.run(work)).as_json()
            except ReplayError as error:
                raise Refusal(422, str(error)) from None
