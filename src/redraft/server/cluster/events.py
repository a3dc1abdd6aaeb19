"""The events of runs in a table, so that any server can stream any run.

NOTIFY takes under 8,000 bytes, so it carries only a cursor. Readers also poll, so it may be lost.
"""

from __future__ import annotations

import asyncio
import logging
import threading
from collections import Counter
from contextlib import suppress
from time import monotonic
from typing import Any, Final, cast

import psycopg
from msgspec import msgpack

from redraft._time import now
from redraft.errors import StorageError
from redraft.server.running.events import (
    BATCH_BYTES,
    BEFORE_CLOSE,
    CLOSED,
    Ending,
    Event,
    MemoryEventLog,
    Position,
    follows,
)
from redraft.server.running.waiters import Waiters, within
from redraft.server.storage.database import ServerDatabase
from redraft.server.telemetry import log
from redraft.sql.postgres import PostgresDatabase

_CHANNEL: Final = "'redraft_events_' || to_hex(hashtextextended(current_schema(), 0))"
"""Channels belong to the whole database, so each schema has its own."""
_INSERT: Final = f"""
WITH added AS (
    INSERT INTO redraft_events (run_id, attempt, last, body)
    SELECT run_id, attempt, last, body
    FROM unnest($1::text[], $2::integer[], $3::bigint[], $4::bytea[]) AS given (run_id, attempt, last, body)
    JOIN redraft_runs USING (run_id, attempt)
    ON CONFLICT DO NOTHING RETURNING run_id, attempt, last)
SELECT count(pg_notify({_CHANNEL}, concat_ws(' ', run_id, attempt, last))),
       set_config('synchronous_commit', 'off', true)
FROM added"""
CLOSE: Final = f"pg_notify({_CHANNEL}, $1)::text"
"""Wakes a run's readers in every process at the commit. It takes what `closing` returns."""
_READ: Final = f"""
SELECT status IN ('pending', 'running'), batch.attempt, batch.body FROM redraft_runs LEFT JOIN LATERAL (
    SELECT attempt, last, body, sum(length(body)) OVER (ORDER BY attempt, last) - length(body) AS earlier
    FROM redraft_events
    WHERE run_id = $1 AND (attempt, last) > ($2::integer, $3::bigint) ORDER BY attempt, last LIMIT 64
) batch ON earlier < {BATCH_BYTES} WHERE run_id = $1 ORDER BY batch.attempt, batch.last"""
_PRUNE: Final = """
DELETE FROM redraft_events WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM redraft_events e WHERE at < now() - interval '10 minutes' AND (
        at < now() - interval '1 day' OR NOT EXISTS (
            SELECT FROM redraft_runs r WHERE r.run_id = e.run_id
            AND (status IN ('pending', 'running') OR updated_at > $1::bigint - 600000000)))
    FOR UPDATE SKIP LOCKED))"""

_LINGER_SECONDS: Final = 0.02
_POOLED_SECONDS: Final = 0.1
"""How often a reader polls behind a pooler, where no notification reaches it."""
_PRUNE_SECONDS: Final = 60
_OUTAGE_SECONDS: Final = 30
"""How long a reader waits for the database to come back."""
_BUFFER_BYTES: Final = 64 << 20
"""Unwritten events past this are dropped, which readers are told of as a gap."""
_OVERHEAD: Final = 200


def closing(run_id: str) -> str:
    """Return the notification that a run has ended."""
    return f"{run_id} {CLOSED[0]} {CLOSED[1]}"


class TableEventLog:
    """The latest events of the runs that this process accepted and executes are in its memory too."""

    def __init__(self, db: ServerDatabase) -> None:
        self._db, self._sql = db, cast(PostgresDatabase, db.sql)
        self._unwritten: list[tuple[str, Event]] = []
        self._size = 0
        self._waiters = Waiters()
        self._own: set[str] = set()
        self._recent = MemoryEventLog(run_bytes=1 << 20, closed_bytes=8 << 20, seconds=10)
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._has_events, self._stopped = threading.Event(), threading.Event()
        self._is_listening = self._is_pooled = False

    def start(self) -> None:
        threading.Thread(target=self._write, name="redraft-events", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._has_events.set()

    def expect(self, run_id: str) -> None:
        """Serve the readers of a run that is about to execute here from memory, until `forget`."""
        self._own.add(run_id)

    def forget(self, run_id: str) -> None:
        """Send a run's readers back to the table, unless it has ended here."""
        self._own.discard(run_id)
        self._recent.close_now(run_id)

    def append(self, run_id: str, event: Event) -> None:
        if run_id in self._own:
            self._recent.append(run_id, event)
        with self._lock:
            if self._size < _BUFFER_BYTES:
                self._unwritten.append((run_id, event))
                self._size += len(event.data) + _OVERHEAD
        self._has_events.set()

    def flush(self) -> None:
        """Write all that was appended, as one row for each run. After a failure it is still there."""
        with self._writing:
            with self._lock:
                taken, size = self._unwritten.copy(), self._size
            if taken:
                self._sql.execute(_INSERT, _columns(taken))
                with self._lock:
                    del self._unwritten[: len(taken)]
                    self._size -= size

    def prune(self) -> None:
        self._sql.execute(_PRUNE, (now(),))

    def _write(self) -> None:
        pruned = monotonic()
        while not self._stopped.wait(_LINGER_SECONDS):
            self._has_events.clear()
            try:
                self.flush()
                if monotonic() - pruned > _PRUNE_SECONDS:
                    pruned = monotonic()
                    self.prune()
            except StorageError as error:
                log("events postponed", logging.WARNING, cause=str(error))
                self._stopped.wait(1)
            else:
                self._has_events.wait(_PRUNE_SECONDS)

    async def close(self, run_id: str, ending: Ending | None = None) -> None:
        self.close_here(run_id, ending)
        with suppress(StorageError):
            await self._db.call(self._sql.execute, f"SELECT {CLOSE}", (closing(run_id),))

    def close_here(self, run_id: str, ending: Ending | None) -> None:
        """Close a run of which other processes were told by `CLOSE`."""
        if run_id in self._own:
            self._recent.close_now(run_id, ending)

    def ending(self, run_id: str) -> Ending | None:
        return self._recent.ending(run_id)

    async def read(self, run_id: str, after: Position | None, timeout: float) -> list[Event]:
        if run_id in self._own or self.ending(run_id):
            events = await self._recent.read(run_id, after, timeout)
            if after is not None and events and follows(events[0].position, after):
                return events
            if (ending := self.ending(run_id)) and (after or CLOSED) >= tuple(ending.outcome["last_event"]):
                return []
            timeout = 0  # Memory has dropped some, or another process may have taken the run over.
        return await self._read_table(run_id, after or BEFORE_CLOSE, timeout)

    async def _read_table(self, run_id: str, after: Position, timeout: float) -> list[Event]:
        if timeout:
            self._start_listening()
        with self._waiters.watching(run_id, after) as news:
            is_open, events = await self._fetch(run_id, after)
            if events or not is_open or not timeout:
                return events
            has_news = await within(min(timeout, _POOLED_SECONDS) if self._is_pooled else timeout, news)
        if after == BEFORE_CLOSE and has_news:
            return []
        return (await self._fetch(run_id, after))[1]

    async def _fetch(self, run_id: str, after: Position) -> tuple[bool, list[Event]]:
        deadline = monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                rows = await self._db.call(self._sql.execute, _READ, (run_id, *after))
                return bool(rows and rows[0][0]), _unbroken(rows, after)
            except StorageError:
                if monotonic() > deadline or self._stopped.is_set():
                    raise
                await asyncio.sleep(0.5)

    def _start_listening(self) -> None:
        """Only at the first read, since a worker never reads."""
        with self._lock:
            if not self._is_listening:
                self._is_listening = True
                threading.Thread(target=self._listen, name="redraft-listener", daemon=True).start()

    def _listen(self) -> None:
        while not self._stopped.is_set():
            with suppress(psycopg.Error), psycopg.connect(autocommit=True, **self._sql.params()) as conn:
                [(channel, session)] = conn.execute(f"SELECT {_CHANNEL}, pg_backend_pid()")
                if session != conn.info.backend_pid:  # A pooler would leave the LISTEN to its other clients.
                    self._is_pooled = True
                    return
                conn.execute(f"LISTEN {channel}")
                while not self._stopped.is_set():
                    for note in conn.notifies(timeout=1):
                        run_id, attempt, last = note.payload.split()
                        self._waiters.wake(run_id, (int(attempt), int(last)))
            self._stopped.wait(0.5)


def _columns(events: list[tuple[str, Event]]) -> list[list[Any]]:
    """Return the columns of the rows that hold events: one for each attempt, unless that gets too large."""
    batches: dict[tuple[str, int, int], list[tuple[int, str, bytes]]] = {}
    sizes = Counter[str]()
    for run_id, (position, name, data) in events:
        assert position is not None
        part = sizes[run_id] // BATCH_BYTES
        batches.setdefault((run_id, position[0], part), []).append((position[1], name, data))
        sizes[run_id] += len(data) + _OVERHEAD
    rows = [(*key[:2], batch[-1][0], msgpack.encode(batch)) for key, batch in batches.items()]
    return [list(column) for column in zip(*rows, strict=True)]


def _unbroken(rows: list[Any], after: Position) -> list[Event]:
    """Stop before a gap, since callers look for one only at the start. Rows overlap after a retried write."""
    events: list[Event] = []
    for _, attempt, body in rows:
        for number, name, data in msgpack.decode(body) if body else ():
            if (attempt, number) <= after:
                continue
            if events and (attempt, number - 1) != after:
                return events
            after = attempt, number
            events.append(Event(after, name, data))
    return events
