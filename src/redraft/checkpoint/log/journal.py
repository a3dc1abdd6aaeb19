"""One call's access to one thread of the log. `engine.ports.Journal` says what its methods promise."""

from __future__ import annotations

from _thread import RLock
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar, cast
from weakref import ref

from redraft._time import now
from redraft.checkpoint.log import claims
from redraft.checkpoint.log.audit import pack_audit, read_audit
from redraft.checkpoint.log.history import Log, matches
from redraft.checkpoint.log.opened import Opened, in_full
from redraft.checkpoint.log.recorder import ExitRecorder, LogRecorder
from redraft.checkpoint.log.rows import AUDIT, AUDIT_NS, LAST, Row, ThreadRow, just_after
from redraft.checkpoint.log.tail_counts import TailCounts, count_rows, missing_rows, worth_keeping
from redraft.checkpoint.whole import rows as whole
from redraft.engine.clock import clock
from redraft.engine.effects import IO, Effect, Steps
from redraft.engine.model.plan import Plan
from redraft.engine.model.records import AuditRecord, Checkpoint, ThreadStatus, metadata_of
from redraft.engine.ports import Recorder
from redraft.errors import StorageError
from redraft.types import Durability, Interrupt

T = TypeVar("T")


class _State(IntEnum):
    """Where a journal stands. It may skip states, but never goes back."""

    READING = 0
    """Each read looks at the thread's row afresh."""
    OPEN = 1
    """It keeps to the row that `open` found, which its first commit expects."""
    CLAIMED = 2
    """The row is its own, and says "busy"."""
    ENDED = 3
    """It was closed or dropped, or a commit failed. It stores nothing more."""


class LogJournal(claims.Claim):
    """Gathers the rows that a call's recorders make, and commits them under one claim on the thread."""

    is_log = True

    def __init__(self, log: Log, thread_id: str) -> None:
        self.log, self.backend, self.thread_id = log, log.backend, thread_id
        self.status: ThreadStatus | None = None
        """The thread's status when `open` returned, or None if it had no row."""
        self.lock = RLock()
        """Keeps the rows in the order in which the recorders reckon with them."""
        self.last: dict[str, str] = {}
        """By namespace: the id of the latest checkpoint, where that is known."""
        self._writing = RLock()
        """Held during a commit. It is not `lock`, so that tasks go on gathering rows meanwhile."""
        self._state = _State.READING
        self._state_lock = RLock()
        """Any thread may drop the journal, and must not have to wait for the other two."""
        self._failure: Exception | None = None
        """The error of the commit that ended it."""
        self._thread: ThreadRow | None = None
        self._rows: list[Row] = []
        """Those that are not known to be committed."""
        self._counts: TailCounts = {}
        """As they will be once all those rows are."""
        self._root: LogRecorder | None = None

    @property
    def is_claimed(self) -> bool:
        return self._state is _State.CLAIMED

    def _advance(self, state: _State) -> None:
        with self._state_lock:
            if state > self._state:
                self._state = state

    def _io(self, function: Callable[..., T], *arguments: Any) -> Steps[T]:
        if self.backend.blocking:
            return (yield (IO, function, None, arguments))  # type: ignore[no-any-return]
        return function(*arguments)

    def open(self) -> Steps[None]:
        """Read the thread's row, and take the thread from a run that died or whose stream was left."""
        self._advance(_State.OPEN)
        if (task := claims.current_task()) is not None:
            yield from self.follow_cancelled(self.backend, task)
        stream = claims.open_stream(self.thread_id)
        thread = yield from self._io(self.backend.thread, self.thread_id)
        if thread is not None and thread.status == "busy":
            owner = stream if stream and stream.version == thread.version else claims.holder(thread.version)
            if owner is not None:
                yield from claims.outwait(owner)
                yield from self._io(owner.finish_writing)
                thread = yield from self._io(self.backend.thread, self.thread_id)
        if thread is not None and thread.status == "busy":
            thread = yield from self._io(self.log.take_over, thread)
        self._thread = thread
        if thread is not None:
            self.status = cast(ThreadStatus, thread.status)
            self._counts = self.log.tail_counts(thread)

    # --- Reading ---

    def _refresh(self) -> Steps[None]:
        if self._state is _State.READING:
            self._thread = yield from self._io(self.backend.thread, self.thread_id)

    def load(self, ns: str, checkpoint_id: str | None = None, *, before: str | None = None) -> Steps[Any]:
        """Return the named checkpoint, or the latest (before another), with all its values decoded."""
        if checkpoint_id is None and before is None:
            head = yield from self._latest(ns)
        else:
            bound = just_after(checkpoint_id) if checkpoint_id else before or LAST
            head = yield from self._last_below(ns, bound)
            if head is not None and checkpoint_id not in (None, head.id):
                return None
        return in_full(head.stored) if isinstance(head, Opened) else head

    def _last_below(self, ns: str, bound: str) -> Steps[Checkpoint | None]:
        found = yield from self._io(self.log.segment, self.thread_id, ns, bound, 1)
        return found[-1] if found else None

    def _latest(self, ns: str) -> Steps[Checkpoint | None]:
        if not ns and self._state < _State.CLAIMED:
            yield from self._refresh()
            if self._thread is None:
                return None
            if (cached := self.log.cached(self._thread)) is not None:
                self.last[ns] = cached.id
                return Opened(cached)
        head = yield from self._last_below(ns, LAST)
        yield from self._check_head(ns, head)
        if head is not None:
            clock.advance(head.id)
            with self.lock:
                self.last[ns] = max(head.id, self.last.get(ns, ""))
        return head

    def _check_head(self, ns: str, head: Checkpoint | None) -> Steps[None]:
        """Raise if rows are missing after the latest checkpoint that was found. Else cache it."""
        thread = self._thread
        if thread is None:
            return
        if (missing := self.log.missing_after(thread, ns, head)) is not None:
            yield from self._io(self.log.confirm, thread, missing)
        elif not ns and isinstance(head, Opened) and thread.status != "busy":
            clock.advance(head.id)  # Whoever finds it in the cache counts on this.
            self.log.heads.put(thread, head.stored, self.log.tail_counts(thread))

    def history(
        self, ns: str, before: str | None, limit: int, metadata: Mapping[str, Any] | None
    ) -> Steps[list[Checkpoint]]:
        """Return up to `limit` matching checkpoints, newest first. A page ends at a snapshot."""
        if before is None:
            yield from self._refresh()
        page: list[Checkpoint] = []
        bound = before or LAST
        while not page:
            found = yield from self._io(
                self.log.segment, self.thread_id, ns, bound, None if metadata else max(limit, 1)
            )
            if bound == LAST:
                yield from self._check_head(ns, found[-1] if found else None)
            if not found:
                break
            bound = found[0].id
            page = [head for head in reversed(found) if not metadata or matches(metadata_of(head), metadata)]
        return page[:limit]

    def line(self, ns: str) -> Steps[dict[str, Checkpoint]]:
        """Return all the checkpoints of a namespace, by id."""
        rows = yield from self._io(self.backend.rows, self.thread_id, ns)
        return {checkpoint.id: checkpoint for checkpoint in self.log.read(self.thread_id, rows)}

    def lines(self, but: Container[str]) -> Steps[dict[str, dict[str, Checkpoint]]]:
        """Return the checkpoints of every namespace `but` some, by namespace and id."""
        rows = yield from self._io(self.backend.rows, self.thread_id)
        return {
            ns: {checkpoint.id: checkpoint for checkpoint in self.log.read(self.thread_id, list(own))}
            for ns, own in groupby(rows, itemgetter(0))
            if ns != AUDIT_NS and ns not in but
        }

    def acts(self) -> Steps[list[AuditRecord]]:
        """Return the thread's audit, oldest first."""
        yield from self._refresh()
        rows = yield from self._io(self.backend.rows, self.thread_id, AUDIT_NS)
        if self._thread is not None:
            missing = missing_rows(self.log.tail_counts(self._thread), AUDIT_NS, "", len(rows))
            if missing is not None:
                yield from self._io(self.log.confirm, self._thread, missing)
        return [read_audit(self.log.sealer, row) for row in rows]

    # --- Gathering rows ---

    def recorder(self, ns: str, plan: Plan, head: Checkpoint | None, durability: Durability) -> Recorder:
        """Return the recorder for what follows `head` in a namespace."""
        recorder = LogRecorder(self, ns, plan, head)
        if isinstance(head, whole.Put) and head.id == self.last.get(ns):
            head.restate(self, ns, recorder)
        if not ns:
            self._root = recorder
        return ExitRecorder(recorder) if durability == "exit" else recorder

    def branch_off(self, ns: str) -> None:
        """Make the namespace's next checkpoint a snapshot."""
        self.last.pop(ns, None)

    def add(self, ns: str, checkpoint_id: str, kind: int, content: Any) -> int:
        """Gather a row for the next commit, and return its size. The caller holds `lock`."""
        body = self.log.sealer.seal(checkpoint_id, content)
        row = ns, checkpoint_id, kind, body
        self._rows.append(row)
        count_rows(self._counts, (row,))
        return len(body)

    def audit(self, act: AuditRecord) -> None:
        """Gather an entry of the audit for the next commit."""
        id, at = clock.next()
        content = pack_audit(act, at)
        with self.lock:
            self.add(AUDIT_NS, id, AUDIT, content)

    # --- Committing ---

    def commit(self, sync: bool) -> Effect | None:
        """Commit what has gathered, or return the effect that does. The first commit claims the thread."""
        if not self._rows and self._state is _State.CLAIMED:
            return None
        if self.backend.blocking:
            return (IO, self._commit, None, (sync,))
        self._commit(sync)
        return None

    def _commit(self, sync: bool) -> None:
        with self._writing:
            state = self._state
            if state is _State.ENDED:
                raise self._failure or claims.lost(self.thread_id)
            try:
                with self.lock:
                    rows = self._rows.copy()
                if state is not _State.CLAIMED:
                    self._claim(rows, sync)
                elif rows and not self.backend.append(self.thread_id, self.version, rows, sync):
                    raise claims.lost(self.thread_id)
                del self._rows[: len(rows)]
            except BaseException as error:
                # Whether these rows are in is not known, so nothing may be stored on top of them.
                if isinstance(error, Exception):
                    self._failure = error
                else:
                    self._failure = StorageError("A commit was cut short")
                self._advance(_State.ENDED)
                raise

    def _claim(self, rows: list[Row], sync: bool) -> None:
        self.version = claims.new_version()
        self.backend.hold(self.version)
        claims.active[self.version] = ref(self)
        summary = self._thread.summary if self._thread else b""
        self._swap(ThreadRow(self.thread_id, self.version, "busy", now(), summary), rows, sync)
        self._advance(_State.CLAIMED)

    def _swap(self, new: ThreadRow, rows: list[Row], sync: bool) -> None:
        expected = self._thread.version if self._thread else None
        if not self.backend.swap(expected, new, rows, sync):
            raise claims.lost(self.thread_id)
        self._thread = new

    def close(self, status: ThreadStatus, next: Sequence[str], questions: Sequence[Interrupt]) -> Steps[None]:
        """Commit to disk with the thread's new status and summary, and end the claim."""
        return self._io(self._close, status, next, questions)

    def _close(self, status: ThreadStatus, next: Sequence[str], questions: Sequence[Interrupt]) -> None:
        with self._writing:
            try:
                if self._state is _State.ENDED:
                    raise self._failure or claims.lost(self.thread_id)
                with self.lock:
                    rows, head_id = self._rows.copy(), self.last.get("")
                    counts = worth_keeping(self._counts, status != "idle")
                    # A call that outlives the run may yet add to the recorder, but never to the log.
                    stored = self._root.stored if self._root else None
                    head = None if stored is None else stored.detached()
                summary = self.log.summary(next, questions, head_id, counts)
                new = ThreadRow(self.thread_id, claims.new_version(), status, now(), summary)
                self._swap(new, rows, True)
                if head is not None and head.id == head_id:
                    self.log.heads.put(new, head, counts)
            except Exception:
                self._mark_cut_short()
                raise
            finally:
                self._let_go()

    def _mark_cut_short(self) -> None:
        """Try to leave a thread that this journal still holds as failed, rather than busy."""
        thread = self._thread
        if thread is not None and claims.holder(thread.version) is self:
            with suppress(StorageError):
                self.backend.swap(thread.version, self.log.cut_short(thread), (), False)

    def finish_writing(self) -> None:
        """Wait for a commit that is under way."""
        with self._writing:
            pass

    def _let_go(self) -> None:
        self._root = None
        self._advance(_State.ENDED)
        if claims.active.pop(self.version, None) is not None:
            self.backend.release(self.version)
