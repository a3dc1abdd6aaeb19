"""Which runs on a PostgreSQL database are alive.

Each saver that runs something keeps one row in `redraft_owners`, and a daemon thread renews it. The row says
until when the saver counts as alive, and which of its numbered claims it still holds. The thread's connection
also holds an advisory lock, which the server frees the moment the process dies.

None of this keeps data safe: the thread's version does. It only decides when another run may take over.
"""

from __future__ import annotations

import os
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Final

from redraft.checkpoint.log.claims import new_version
from redraft.errors import StorageError
from redraft.sql.postgres import PostgresDatabase

_IDLE_SECONDS: Final = 60.0
"""How long the thread and its connection outlive the last run."""

_RENEW: Final = """
INSERT INTO redraft_owners (owner, lease, issued, held, locked, renewed_at, server)
SELECT $1::bigint, make_interval(secs => $2), $3::bigint, $4::bigint[],
       CASE WHEN $5 THEN pg_try_advisory_lock($1::bigint) ELSE false END, now(), pg_postmaster_start_time()
WHERE set_config('synchronous_commit', 'off', true) IS NOT NULL
ON CONFLICT (owner) DO UPDATE SET issued = excluded.issued, held = excluded.held, locked = excluded.locked,
    renewed_at = excluded.renewed_at, server = excluded.server"""
_SWEEP: Final = """DELETE FROM redraft_owners WHERE owner IN (
    SELECT owner FROM redraft_owners WHERE renewed_at + lease < now() - interval '1 day'
    FOR UPDATE SKIP LOCKED)"""

# A restart frees every lock and stops every renewal, so after one each owner gets a whole lease to come back.
_ALIVE: Final = """
SELECT (ticket > issued OR ticket = ANY (held))
   AND greatest(renewed_at, pg_postmaster_start_time()) + lease > clock_timestamp()
   AND CASE WHEN locked AND server = pg_postmaster_start_time()
            THEN NOT pg_try_advisory_xact_lock_shared(owner) ELSE true END, owner
FROM redraft_threads JOIN redraft_owners USING (owner) WHERE thread_id = $1 AND version = $2"""


@dataclass(slots=True)
class Held:
    ticket: int
    replaced: int | None = None
    """The thread's version before the claim."""
    commits: int = 0
    """How many appends the database has acknowledged."""
    ended: bool = False
    """The thread's row no longer names this claim, so nobody needs to hear of its release."""


class Lease:
    def __init__(self, db: PostgresDatabase, seconds: float) -> None:
        self._db, self._seconds = db, seconds
        self._reset()
        _leases.add(self)

    def _reset(self) -> None:
        self.owner = new_version()
        self.held: dict[int, Held] = {}
        self._issued = 0
        self._renewed = self._used = float("-inf")
        self._line: PostgresDatabase | None = None
        self._wake: SimpleQueue[None] = SimpleQueue()  # The one kind of signal that a finalizer may give.
        self._numbering, self._renewing = threading.Lock(), threading.Lock()

    def hold(self, version: int) -> None:
        with self._numbering:
            self._issued += 1
            self.held[version] = Held(self._issued)
            self._used = monotonic()
            is_fresh = self._used - self._renewed < self._seconds / 2
        if not is_fresh:
            try:
                self._start()
            except BaseException:
                del self.held[version]
                raise

    def release(self, version: int) -> None:
        if (held := self.held.pop(version, None)) is not None and not held.ended:
            self._wake.put(None)

    def alive(self, thread_id: str, version: int) -> bool:
        for alive, owner in self._db.execute(_ALIVE, (thread_id, version)):
            return version in self.held if owner == self.owner else bool(alive)
        return False

    def _start(self) -> None:
        with self._renewing:
            if self._line is None:
                self._db.execute(_SWEEP)
                self._line = self._db.apart()
                arguments = (weakref.ref(self), self._line, self._wake, min(self._seconds / 5, 1.0))
                threading.Thread(target=_keep, args=arguments, name="redraft-lease", daemon=True).start()
            if monotonic() - self._renewed >= self._seconds / 2:
                self._renew(self._line)

    def _renew(self, line: PostgresDatabase) -> None:
        with self._numbering:
            began, issued, held = monotonic(), self._issued, self.held.copy()
        tickets = [claim.ticket for claim in held.values()]
        # Behind a pooler a session's lock would outlive us, or end while we live.
        line.execute(_RENEW, (self.owner, float(self._seconds), issued, tickets, line.is_direct))
        self._renewed = began

    def _beat(self, line: PostgresDatabase) -> bool:
        """Renew the lease, or give it up if it has long been idle. Return whether to go on."""
        with self._renewing:
            if line is not self._line:
                return False
            with self._numbering:
                self._used = monotonic() if self.held else self._used
                is_idle = monotonic() - self._used > _IDLE_SECONDS
                if is_idle:
                    self._renewed = float("-inf")
            if is_idle:
                self._stop(line)
                return False
            try:
                self._renew(line)
            except StorageError:  # The runs meet the same fault, and report it.
                self._renewed = float("-inf")
            return True

    def _stop(self, line: PostgresDatabase) -> None:
        self._line, self._renewed = None, float("-inf")
        with suppress(StorageError):
            line.execute("DELETE FROM redraft_owners WHERE owner = $1", (self.owner,))
        line.close()

    def close(self) -> None:
        with self._renewing:
            if self._line is not None:
                self._stop(self._line)
                self._wake.put(None)


def _keep(ref: weakref.ref[Lease], line: PostgresDatabase, wake: SimpleQueue[None], interval: float) -> None:
    """Renew a lease for as long as its saver exists, without keeping that in memory."""
    while True:
        with suppress(Empty):
            wake.get(timeout=interval)
            while True:
                wake.get_nowait()
        if (lease := ref()) is None or not lease._beat(line):
            return line.close()
        del lease


_leases: weakref.WeakSet[Lease] = weakref.WeakSet()


def _forget() -> None:
    for lease in _leases:
        lease._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
