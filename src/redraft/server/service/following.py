"""Following a run that `Runs.accept` or `open_run` returned: its events, or its result."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec.json import encode

from redraft.review.thread import head_of
from redraft.server import wire
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.running.calls import config_of, graph_for
from redraft.server.running.events import START, Event, follows
from redraft.server.running.filters import ALL, EventFilter
from redraft.server.service.base import POLL_SECONDS, Part
from redraft.server.storage import runs
from redraft.server.storage.runs import Run

FROM_THE_START = ("-1", "-", "0")
"""What clients send as the last event's id to get all events."""


def _gap(reason: str) -> Event:
    return Event(None, "gap", encode({"reason": reason}))


class Following(Part):
    async def events(
        self, run: Run, last_id: str | None = None, wanted: EventFilter = ALL
    ) -> AsyncIterator[list[Event]]:
        """Yield the events after `last_id` in batches, which are empty while nothing happens.

        Only a drain ends them without an `end` or an `error`.
        """
        after, latest = START, run
        if match := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,15})", last_id or ""):
            after = int(match[1]), int(match[2])
        if after[0] > run.attempt or (not match and last_id not in (None, "", *FROM_THE_START)):
            after = START
            yield [_gap("unknown_id")]
        while True:
            is_last = latest.is_finished or self.site.is_drained
            batch = await self.site.events.read(run.run_id, after, 0 if is_last else POLL_SECONDS)
            if batch:
                gap = [] if follows(batch[0].position, after) else [_gap("expired")]
                after = batch[-1].position or after
                yield gap + wanted.apply(batch)
            elif is_last:
                break
            elif (found := await self.refreshed(run)) is not None:
                latest = found
                yield []
            else:
                latest = replace(latest, status="rollback")
        if latest.is_finished:
            missed = latest.outcome.get("last_event", START)
            error, ending = latest.outcome.get("error"), {"run_id": run.run_id, "status": latest.status}
            last = Event(None, "error", encode(error)) if error else Event(None, "end", encode(ending))
            yield [_gap("expired"), last] if tuple(missed) > after else [last]

    async def result(self, run: Run) -> Any:
        """Wait for the run's end. Return the state that it left, or `__error__`."""
        return await self.result_of(run, await self.until_finished(run))

    async def result_of(self, run: Run, ended: Run | None) -> Any:
        """Return the result of a run, given the last that `waiting` yielded for it."""
        if ended is None:
            return {"__error__": {"error": "RunRolledBack", "message": f"Run {run.run_id} was rolled back."}}
        if "error" in ended.outcome:
            return {"__error__": ended.outcome["error"]}
        if "output" in ended.outcome or (ended.request["temporary"] and ended.status != "success"):
            return ended.outcome.get("output")
        wanted, left = graph_for(ended), ended.outcome.get("checkpoint_id")
        graph = self.site.graphs.recent(wanted) or await self.site.graphs.to_read(wanted)
        state = await graph.aget_state(config_of(run.thread_id))
        if left not in (None, head_of(state)):
            state = await graph.aget_state(config_of(run.thread_id, {"checkpoint_id": left}))
        return wire.output(state, graph.output_channels)

    async def find(self, who: Identity, run_id: str) -> Run:
        """Return a run that the caller may read, by its id alone."""
        who.require_reviewer()
        run = await self.db.read(runs.get, run_id)
        try:
            return await self.open_run(who, run.thread_id if run else run_id, run_id)
        except Refusal as refusal:  # Its message would name the thread.
            raise Refusal(404, f"There is no run {run_id!r}.") if refusal.status == 404 else refusal from None

    async def abandon(self, who: Identity, run: Run) -> None:
        """Cancel a run whose client left, if that client may cancel."""
        if not self.site.is_draining:
            with suppress(Refusal):
                await self.cancel_run(who, run.thread_id, run.run_id, "interrupt")
