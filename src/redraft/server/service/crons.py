"""Runs on a schedule. Every server looks for those that are due, and one of them starts each."""

from __future__ import annotations

import logging
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import uuid4

from redraft._secrets import scrubbed
from redraft._time import now
from redraft.errors import DamagedRecordError, StorageError
from redraft.server import bodies, credentials, wire
from redraft.server.auth_values import CronAction, NewCron
from redraft.server.handlers import in_scope
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal, validated
from redraft.server.schedules import CronCreate, CronPatch, CronSearch, next_due
from redraft.server.service.assistants import Assistants
from redraft.server.service.base import Part
from redraft.server.service.runs import PreparedRun, Runs
from redraft.server.storage import crons, tokens
from redraft.server.storage.crons import Cron
from redraft.server.storage.database import Transaction
from redraft.server.storage.runs import Run
from redraft.server.telemetry import log

_TIMING = ("schedule", "timezone", "end_time", "enabled", "on_run_completed")
_NOT_PAYLOAD = {*_TIMING, "cron_id", "thread_id", "metadata", "expect"}


def _shown(who: Identity, cron: Cron) -> wire.Json:
    """Hide the payload from all but admins, and the credentials in it from all."""
    return {
        **{name: getattr(cron, name) for name in ("cron_id", "assistant_id", "thread_id", *_TIMING)},
        "metadata": scrubbed(cron.metadata),
        "payload": credentials.without_any(cron.payload) if who.is_admin else {},
        "user_id": cron.caller["name"],
        "next_run_date": cron.next_at and wire.timestamp(cron.next_at),
        "created_at": wire.timestamp(cron.created_at),
        "updated_at": wire.timestamp(cron.updated_at),
    }


def _run_body(cron: Cron) -> bodies.RunCreate:
    own = {
        "metadata": {**cron.metadata, "cron_id": cron.cron_id},
        "on_completion": "keep",  # Whether the thread goes depends on how the run ends.
        "if_not_exists": "reject",
    }
    return bodies.RunCreate.model_validate(cron.payload | own)


def _order(shown: wire.Json, name: str) -> tuple[Any, ...]:
    """Return a key to sort by. Missing values come last, and end times may be in any zone."""
    value = shown[name]
    if value is not None and name == "end_time":
        value = datetime.fromisoformat(value)
    return value is None, value


class Crons(Part):
    @property
    def _runs(self) -> Runs:
        return Runs(self.site, self.dispatch)

    async def _checked(self, who: Identity, cron_id: str, thread_id: str | None, body: CronCreate) -> Cron:
        """Make a cron, and refuse now what would be refused when it is due."""
        cron = Cron(
            cron_id=cron_id,
            thread_id=thread_id,
            assistant_id=self._assistant_id(body.assistant_id),
            schedule=body.schedule,
            timezone=body.timezone,
            end_time=body.end_time.isoformat() if body.end_time else None,
            enabled=body.enabled,
            on_run_completed=None if thread_id else body.on_run_completed,
            metadata=body.metadata,
            payload=body.model_dump(exclude_unset=True, exclude=_NOT_PAYLOAD),
            caller=who.stored(),
        )
        cron.next_at = next_due(cron)
        if body.input is None and body.command is None and await self._is_empty(thread_id):
            cron.payload["input"] = {}  # There is nothing to continue, so each run starts the graph.
        if cron.enabled:
            await self._runs.prepare(who, thread_id, _run_body(cron))
        elif thread_id is not None:
            await self.open_thread(who, thread_id)
        return cron

    async def _is_empty(self, thread_id: str | None) -> bool:
        thread = None if thread_id is None else await self.find_thread(thread_id)
        return thread is None or thread.version is None

    def _assistant_id(self, name: str) -> str:
        return Assistants(self.site, self.dispatch).assistant_id(name)

    async def create(self, who: Identity, body: CronCreate) -> wire.Json:
        """Schedule runs that each get a new thread."""
        return await self.create_on(who, None, body)

    async def create_on(self, who: Identity, thread_id: str | None, body: CronCreate) -> wire.Json:
        """Schedule runs on a thread."""
        who.require_admin("create a cron")
        asked = NewCron(**body.model_dump(exclude_unset=True), cron_id=str(uuid4()), thread_id=thread_id)
        asked, _ = await self.allow(who, "crons", "create", asked, user_id=who.name)
        cron = await self._checked(who, asked.cron_id, asked.thread_id, asked)
        most = self.site.limits.crons

        def store(tx: Transaction) -> None:
            tx.lock("crons")
            tokens.require_unrevoked(tx, who)
            if crons.count(tx) >= most:
                raise Refusal(429, f"The server takes at most {most} crons. Delete some.")
            if crons.get(tx, cron.cron_id) is not None:
                raise Refusal(409, f"The cron {cron.cron_id!r} exists already.")
            crons.save(tx, cron)

        await self.db.write(store)
        return _shown(who, cron)

    async def _open(self, who: Identity, action: str, asked: CronAction) -> tuple[Cron, CronAction]:
        """Return a cron that the caller may act on, and the request as the `Auth` handler left it."""
        who.require_admin(f"{action} a cron")
        asked, scope = await self.allow(who, "crons", action, asked)
        cron = await self.db.read(crons.get, asked.cron_id)
        if cron is None or not in_scope(cron.metadata, scope):
            raise Refusal(404, f"There is no cron {asked.cron_id!r}.")
        return cron, asked

    async def update(self, who: Identity, cron_id: str, patch: CronPatch) -> wire.Json:
        """Replace the keys that are given, and add to the metadata."""
        asked = CronAction.model_validate(patch.changes() | {"cron_id": cron_id})
        old, asked = await self._open(who, "update", asked)
        cron_id, changes = old.cron_id, asked.changes()
        if "checkpoint_during" in changes:  # The stored durability would come before it.
            changes.setdefault("durability", None)
        timing = {name: getattr(old, name) for name in _TIMING}
        kept = {
            "assistant_id": old.payload["assistant_id"],
            "metadata": old.metadata | (asked.metadata or {}),
        }
        body = validated(CronCreate, credentials.replaced(old.payload | timing, changes) | kept, "cron")
        cron = replace(await self._checked(who, cron_id, old.thread_id, body), created_at=old.created_at)

        def store(tx: Transaction) -> None:
            tx.lock("crons")
            tokens.require_unrevoked(tx, who)
            latest = crons.locked(tx, cron_id)
            if latest is None or latest.updated_at != old.updated_at:
                raise Refusal(409, f"Someone changed or deleted the cron {cron_id!r}. Read it again.")
            if changes.keys().isdisjoint(_TIMING):
                cron.next_at = latest.next_at
            crons.save(tx, cron)

        await self.db.write(store)
        return _shown(who, cron)

    async def delete(self, who: Identity, cron_id: str) -> None:
        """Delete a cron. Runs that it has started go on."""
        cron, _ = await self._open(who, "delete", CronAction(cron_id=cron_id))
        await self.db.write(crons.delete, cron.cron_id)

    async def _matching(self, who: Identity, body: CronSearch) -> tuple[CronSearch, list[Cron]]:
        """Return the search as the `Auth` handler left it, and all that it finds."""
        body, scope = await self.allow(who, "crons", "search", body)
        return body, [
            cron
            for cron in await self.db.read(crons.every)
            if in_scope(cron.metadata, scope)
            and (body.assistant_id is None or self._assistant_id(body.assistant_id) == cron.assistant_id)
            and body.thread_id in (None, cron.thread_id)
            and body.enabled in (None, cron.enabled)
            and wire.contains(cron.metadata, body.metadata)
        ]

    async def search(self, who: Identity, body: CronSearch) -> wire.Page:
        """Return a page of the crons that match."""
        body, matching = await self._matching(who, body)
        clock = {"now": wire.timestamp(now())} if "now" in (body.select or ()) else {}
        found = [_shown(who, cron) | clock for cron in matching]
        found.sort(
            key=lambda one: (_order(one, body.sort_by), one["cron_id"]), reverse=body.sort_order == "desc"
        )
        return self.page(found, body, lambda one: wire.selected(one, body.select))

    async def count(self, who: Identity, body: CronSearch) -> int:
        """Count the crons that match."""
        _, found = await self._matching(who, body)
        return len(found)

    async def start_due(self) -> None:
        """Start the runs that are due. A refused one is skipped, and times that were missed make one run."""
        for cron in await self.db.read(crons.due):
            try:
                prepared = await self._runs.prepare(
                    Identity.restore(cron.caller), cron.thread_id, _run_body(cron)
                )
                started = await self.db.write(self._start, cron, prepared)
                await self.announce(started)
                for run in started[-1:]:
                    log("cron started", cron_id=cron.cron_id, run_id=run.run_id, thread_id=run.thread_id)
            except Exception as error:
                is_outage = isinstance(error, StorageError) and not isinstance(error, DamagedRecordError)
                if is_outage or (isinstance(error, Refusal) and error.status == 503):
                    return
                log("cron skipped", logging.WARNING, cron_id=cron.cron_id, cause=str(error))
                await self.db.write(_advance, cron)

    def _start(self, tx: Transaction, cron: Cron, prepared: PreparedRun) -> list[Run]:
        if prepared.is_thread_new:
            prepared.thread.metadata["cron_id"] = cron.cron_id
            prepared.run.request["discard_if_done"] = cron.on_run_completed == "delete"
        return self._runs.store(tx, prepared) if _advance(tx, cron) else []


def _advance(tx: Transaction, seen: Cron) -> bool:
    """Move a cron on to its next time. Return False if another server has taken the one that is due."""
    if crons.locked(tx, seen.cron_id) != seen:
        return False
    crons.save(tx, replace(seen, next_at=next_due(seen)))
    return True
