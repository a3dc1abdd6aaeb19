"""Following a run that `Runs.accept` or `open_run` returned: its events, or its result."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import Any

from msgspec.json import encode

from redraft.review.thread import head_of
from redraft.server import wire
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.running.calls import config_of, graph_for
from redraft.server.running.events import START, Event, Position
from redraft.server.running.streaming import mode_of
from redraft.server.service.base import POLL_SECONDS, Part
from redraft.server.storage import runs
from redraft.server.storage.runs import Run


def _gap(reason: str) -> Event:
    return Event(None, "gap", encode({"reason": reason}))


def _follows(position: Position | None, after: Position) -> bool:
    """What an attempt emitted just before it was cut off may be lost, so a change of attempt is a gap."""
    return position == (after[0], after[1] + 1) or (after == START and position == (1, 1))


class Following(Part):
    async def events(
        self, run: Run, last_id: str | None = None, modes: Collection[str] = ()
    ) -> AsyncIterator[list[Event]]:
        """Yield the events after `last_id` in batches. Only a drain ends them without a last one."""
        after, latest = START, run
        if match := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,15})", last_id or ""):
            after = int(match[1]), int(match[2])
        if after[0] > run.attempt or (not match and last_id not in (None, "", "-1", "-", "0")):
            after = START
            yield [_gap("unknown_id")]
        while True:
            is_last = latest.is_finished or self.site.is_drained
            batch = await self.site.events.read(run.run_id, after, 0 if is_last else POLL_SECONDS)
            if batch:
                gap = [] if _follows(batch[0].position, after) else [_gap("expired")]
                after = batch[-1].position or after
                yield gap + [
                    e for e in batch if not modes or e.name == "metadata" or mode_of(e.name) in modes
                ]
            elif is_last:
                break
            elif (found := await self.db.read(runs.get, run.run_id)) is not None:
                latest = found
            else:
                latest.end("interrupted", {})
        if latest.is_finished:
            missed = latest.outcome.get("last_event", START)
            error = latest.outcome.get("error")
            last = Event(None, "error", encode(error)) if error else Event(None, "end", b"null")
            yield [_gap("expired"), last] if tuple(missed) > after else [last]

    async def result(self, run: Run) -> Any:
        """Wait for the run's end. Return the state that it left, or `__error__`."""
        ended = await self.until_finished(run)
        if ended is None:
            return {"__error__": {"error": "RunRolledBack", "message": f"Run {run.run_id} was rolled back."}}
        if "error" in ended.outcome:
            return {"__error__": ended.outcome["error"]}
        if ended.request["temporary"]:
            return ended.outcome.get("output")
        wanted, left = graph_for(ended), ended.outcome.get("checkpoint_id")
        graph = self.site.graphs.recent(wanted) or await self.site.graphs.to_read(wanted)
        state = await graph.aget_state(config_of(run.thread_id))
        if left not in (None, head_of(state)):
            state = await graph.aget_state(config_of(run.thread_id, {"checkpoint_id": left}))
        return wire.output(state, graph.output_channels)

    async def abandon(self, who: Identity, run: Run) -> None:
        """Cancel a run whose client left, if that client may cancel."""
        if not self.site.is_draining:
            with suppress(Refusal):
                await self.cancel_run(who, run.thread_id, run.run_id, "interrupt")
