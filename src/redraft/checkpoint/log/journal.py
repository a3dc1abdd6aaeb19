"""One call's access to one thread of the log."""

from __future__ import annotations

from _thread import RLock
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from time import sleep, time_ns
from typing import Any, Final, TypeVar
from weakref import ref

from msgspec.msgpack import Decoder

from redraft.checkpoint.codec import decode, encode
from redraft.checkpoint.log import claims, tally
from redraft.checkpoint.log.backend import Backend
from redraft.checkpoint.log.chain import Stored, replay
from redraft.checkpoint.log.heads import Heads
from redraft.checkpoint.log.opened import Opened, in_full
from redraft.checkpoint.log.packing import diff, pack, parts_of, patched, unpack
from redraft.checkpoint.log.recorder import ExitRecorder, LogRecorder
from redraft.checkpoint.log.rows import (
    AUDIT,
    AUDIT_NS,
    LAST,
    WHOLE,
    WRITES,
    Row,
    Sealer,
    ThreadRow,
    just_after,
    thread_row,
)
from redraft.checkpoint.log.tally import Tally
from redraft.checkpoint.threads import busy
from redraft.checkpoint.whole import rows as whole
from redraft.engine.clock import clock
from redraft.engine.effects import IO, Effect, Steps
from redraft.engine.model.plan import Plan
from redraft.engine.model.records import AuditRecord, Checkpoint, ThreadStatus, metadata_of
from redraft.engine.ports import Recorder
from redraft.errors import DamagedRecordError, StorageError, UnsupportedError
from redraft.types import Durability, Interrupt

T = TypeVar("T")
ANY: Final = Decoder()
_FROM_PUT: Final = frozenset((WHOLE, WRITES))
_kind: Final = itemgetter(2)
_SECOND_LOOKS: Final = (0.01, 0.03, 0.06)
"""The locks of a process that was just killed take a moment to go."""


class Log:
    """A database, with the packed heads of the threads that were used last."""

    value_serde: Any = None
    """A serde of the user's own, which writes the values of whole checkpoints in place of the codec."""

    def __init__(self, backend: Backend, serde: Any = None) -> None:
        self.backend, self.sealer = backend, Sealer(serde)
        self.heads = Heads()

    def cached(self, thread: ThreadRow) -> Stored | None:
        head = self.heads.get(thread)
        return None if head is None else head.stored

    def read(self, thread_id: str, rows: list[Row], last_below: str = "") -> list[Checkpoint]:
        """Return the checkpoints in consecutive rows of one namespace, oldest first."""
        try:
            if not _FROM_PUT.isdisjoint(map(_kind, rows)):
                return whole.read(self, thread_id, rows)
            return [Opened(stored) for stored in replay(rows, self.sealer, last_below)]
        except DamagedRecordError as error:
            raise DamagedRecordError(f"Cannot read thread {thread_id!r}. {error}") from error

    def segment(self, thread_id: str, ns: str, before: str, only_last: bool = False) -> list[Checkpoint]:
        """Return the last checkpoint below `before`, and unless `only_last`, those since its snapshot."""
        found = self.read(thread_id, self.backend.segment(thread_id, ns, before), before if only_last else "")
        return [checkpoint for checkpoint in found if checkpoint.id < before]

    def is_alive(self, thread: ThreadRow) -> bool:
        return claims.holder(thread.version) is not None or self.backend.alive(thread)

    def take_over(self, seen: ThreadRow) -> ThreadRow:
        """Shut out a dead or displaced owner before reading anything, in case it still tries to write."""
        pauses = iter(_SECOND_LOOKS)
        while self.is_alive(seen):
            if claims.holder(seen.version) is not None or (pause := next(pauses, None)) is None:
                raise busy(seen.thread_id)
            sleep(pause)
        if not self.backend.swap(seen.version, new := self.cut_short(seen), (), False):
            raise busy(seen.thread_id)
        return new

    def cut_short(self, thread: ThreadRow) -> ThreadRow:
        """Return the row for a thread whose run did not end. What it waited for before is stale."""
        _, _, head, ends = self._summary(thread)
        summary = self.summary((), (), head, ends)
        return thread._replace(version=claims.new_version(), status="error", summary=summary)

    def summary(
        self, next: Sequence[str], questions: Sequence[Interrupt], head: str | None, ends: Tally | None = None
    ) -> bytes:
        asked = encode(list(questions)) if questions else None
        return self.sealer.seal("", [list(next), asked, head, ends or {}])

    def _summary(self, thread: ThreadRow) -> Any:
        if not thread.summary:
            return (), None, None, {}
        try:
            return self.sealer.open("", thread.summary, ANY)
        except DamagedRecordError as error:
            raise _unreadable(thread, "its summary is damaged") from error

    def read_summary(self, thread: ThreadRow) -> tuple[tuple[str, ...], tuple[Interrupt, ...], str | None]:
        next, questions, head, _ = self._summary(thread)
        return tuple(next), tuple(decode(questions)) if questions else (), head

    def ends(self, thread: ThreadRow | None) -> Tally:
        if thread is None:
            return {}
        if (cached := self.heads.get(thread)) is not None:
            return cached.ends.copy()
        _, _, head, ends = self._summary(thread)
        return ends if head is None or "" in ends else {**ends, "": [head, 0]}

    def shortfall(self, thread: ThreadRow, ns: str, last: Checkpoint | None) -> str | None:
        rows = last.stored.siblings + 1 if isinstance(last, Opened) else None
        return tally.shortfall(self.ends(thread), ns, last.id if last else "", rows)

    def confirm(self, thread: ThreadRow, shortfall: str | None) -> None:
        """Raise for what is missing, unless the thread was pruned or deleted while we read it."""
        if shortfall is not None and self.backend.thread(thread.thread_id) == thread:
            raise _unreadable(thread, shortfall)

    def require_whole(self, thread: ThreadRow, lines: Mapping[str, dict[str, Checkpoint]], acts: int) -> None:
        ends = self.ends(thread)
        self.confirm(thread, tally.shortfall(ends, AUDIT_NS, "", acts))
        for ns in ends.keys() - {AUDIT_NS}:
            self.confirm(thread, self.shortfall(thread, ns, next(reversed(lines.get(ns, {}).values()), None)))

    def read_act(self, id: str, body: bytes) -> AuditRecord:
        kind, by, reason, checkpoint_id, ns, patches, rest, source, at = self.sealer.open(id, body, ANY)
        changes = {}
        for name, (before, after) in patches.items():
            old = patched(before, [])
            changes[name] = unpack(old), unpack(patched(after, parts_of(old)))
        answers, details = decode(rest)
        return AuditRecord(kind, by, reason, checkpoint_id, ns, changes, answers, details, source, id, at)


def _unreadable(thread: ThreadRow, cause: str) -> DamagedRecordError:
    return DamagedRecordError(
        f"Cannot read thread {thread.thread_id!r}: {cause}. "
        "Run `redraft check` on the database, or restore a backup."
    )


def log_of(saver: Any, feature: str) -> Log:
    if not isinstance(log := getattr(saver, "_log", None), Log):
        raise UnsupportedError(
            f"{feature} needs Redraft's step log, which {type(saver).__name__} does not keep. "
            "Use InMemorySaver, SqliteSaver or PostgresSaver."
        )
    return log


def now() -> int:
    return time_ns() // 1000


class LogJournal(claims.Claim):
    is_log = True

    def __init__(self, log: Log, thread_id: str) -> None:
        self.log, self.backend, self.thread_id = log, log.backend, thread_id
        self.lock = RLock()
        """Keeps the rows in the order in which the recorders reckon with them."""
        self.last: dict[str, str] = {}
        """By namespace: the id of the latest checkpoint, where that is known."""
        self._sealer, self._blocks = log.sealer, log.backend.blocking
        self._writing = RLock() if self._blocks else self.lock
        """Tasks go on gathering rows while a commit waits for the database."""
        self._rows: list[Row] = []
        self._thread: ThreadRow | None = None
        self._opened = self._claimed = self._holds = self._is_writing = self._is_over = False
        self._broken: Exception | None = None
        self._root: LogRecorder | None = None
        self._ends: Tally = {}
        """As they will be once all that has gathered is committed."""

    def _io(self, function: Callable[..., T], *arguments: Any) -> Steps[T]:
        if self._blocks:
            return (yield (IO, function, None, arguments))  # type: ignore[no-any-return]
        return function(*arguments)

    def _read_thread(self) -> Steps[ThreadRow | None]:
        self._thread = yield from self._io(self.backend.thread, self.thread_id)
        return self._thread

    def open(self) -> Steps[None]:
        self._opened = True
        if (task := claims.current_task()) is not None:
            yield from self.follow_cancelled(self.backend, task)
        stream = claims.open_stream(self.thread_id)
        thread = yield from self._read_thread()
        if thread is not None and thread.status == "busy":
            owner = stream if stream and stream.version == thread.version else claims.holder(thread.version)
            if owner is not None:
                yield from claims.outwait(owner)
                yield from self._io(owner.finish_writing)
                thread = yield from self._read_thread()
        if thread is not None and thread.status == "busy":
            self._thread = yield from self._io(self.log.take_over, thread)
        self._ends = self.log.ends(self._thread)

    def _look(self) -> Steps[None]:
        """A writer keeps to the row that it saw first, since its commits expect that."""
        if not self._opened and not self._claimed:
            yield from self._read_thread()

    def load(self, ns: str, checkpoint_id: str | None = None, *, before: str | None = None) -> Steps[Any]:
        is_latest = checkpoint_id is None and before is None
        if is_latest and not ns and not self._claimed:
            if not self._opened:
                yield from self._read_thread()
            if self._thread is None:
                return None
            if (cached := self.log.cached(self._thread)) is not None:
                self.last[ns] = cached.id
                return in_full(cached)
        bound = just_after(checkpoint_id) if checkpoint_id else before or LAST
        found = yield from self._io(self.log.segment, self.thread_id, ns, bound, True)
        head = found[-1] if found and checkpoint_id in (None, found[-1].id) else None
        if is_latest and self._thread is not None:
            yield from self._check_head(self._thread, ns, head)
        if head is not None and is_latest:
            clock.advance(head.id)
            with self.lock:
                self.last[ns] = max(head.id, self.last.get(ns, ""))
        return in_full(head.stored) if isinstance(head, Opened) else head

    def _check_head(self, thread: ThreadRow, ns: str, head: Checkpoint | None) -> Steps[None]:
        if (shortfall := self.log.shortfall(thread, ns, head)) is not None:
            yield from self._io(self.log.confirm, thread, shortfall)
        elif not ns and isinstance(head, Opened) and thread.status != "busy":
            clock.advance(head.id)  # Whoever finds it in the cache counts on this.
            self.log.heads.put(thread, head.stored, self.log.ends(thread))

    def history(
        self, ns: str, before: str | None, limit: int, metadata: Mapping[str, Any] | None
    ) -> Steps[list[Checkpoint]]:
        if before is None:
            yield from self._look()
        page: list[Checkpoint] = []
        bound = before or LAST
        while not page:
            found = yield from self._io(self.log.segment, self.thread_id, ns, bound)
            if bound == LAST and self._thread is not None:
                yield from self._check_head(self._thread, ns, found[-1] if found else None)
            if not found:
                break
            bound = found[0].id
            page = [head for head in reversed(found) if not metadata or matches(metadata_of(head), metadata)]
        return page[:limit]

    def line(self, ns: str) -> Steps[dict[str, Checkpoint]]:
        rows = yield from self._io(self.backend.rows, self.thread_id, ns)
        return {checkpoint.id: checkpoint for checkpoint in self.log.read(self.thread_id, rows)}

    def recorder(self, ns: str, plan: Plan, head: Checkpoint | None, durability: Durability) -> Recorder:
        recorder = LogRecorder(self, ns, plan, head)
        if isinstance(head, whole.Put) and head.id == self.last.get(ns):
            head.restate(self, ns, recorder)
        if not ns:
            self._root = recorder
        return ExitRecorder(recorder) if durability == "exit" else recorder

    def branch_off(self, ns: str) -> None:
        self.last.pop(ns, None)

    def add(self, ns: str, checkpoint_id: str, kind: int, content: Any) -> int:
        """Gather a row for the next commit, and return its size."""
        row = ns, checkpoint_id, kind, self._sealer.seal(checkpoint_id, content)
        self._rows.append(row)
        tally.count(self._ends, (row,))
        return len(row[3])

    def add_latest(self, ns: str, checkpoint_id: str, kind: int, content: Any) -> int:
        """Like `add`, for the row that begins a namespace's latest checkpoint."""
        body = self._sealer.seal(checkpoint_id, content)
        self._rows.append((ns, checkpoint_id, kind, body))
        self.last[ns], self._ends[ns] = checkpoint_id, [checkpoint_id, 1]
        return len(body)

    def audit(self, act: AuditRecord) -> None:
        id, at = clock.next()
        changes = {}
        for name, (before, after) in act.changes.items():
            old = pack(before).packed
            changes[name] = diff(old, []), diff(pack(after).packed, parts_of(old))
        rest = encode([list(act.answers), dict(act.details)])
        with self.lock:
            self.add(AUDIT_NS, id, AUDIT, [*act[:5], changes, rest, act.source, at])

    def acts(self) -> Steps[list[AuditRecord]]:
        yield from self._look()
        rows = yield from self._io(self.backend.rows, self.thread_id, AUDIT_NS)
        if self._thread and (lack := tally.shortfall(self.log.ends(self._thread), AUDIT_NS, "", len(rows))):
            yield from self._io(self.log.confirm, self._thread, lack)
        return [self.log.read_act(id, body) for _, id, _, body in rows]

    def commit(self, sync: bool) -> Effect | None:
        if not self._rows and self._claimed and not (self._is_writing or self._is_over or self._broken):
            return None
        if self._blocks:
            return (IO, self._commit, None, (sync,))
        self._commit(sync)
        return None

    def _commit(self, sync: bool) -> None:
        with self._writing:
            if self._is_over or self._broken is not None:
                raise self._broken or claims.lost(self.thread_id)
            try:
                if self._blocks:
                    with self.lock:
                        self._is_writing, rows, self._rows = True, self._rows, []
                else:
                    rows, self._rows = self._rows, []
                if not self._claimed:
                    self._claim(rows, sync)
                elif rows and not self.backend.append(self.thread_id, self.version, rows, sync):
                    raise claims.lost(self.thread_id)
            except BaseException as error:
                # Whether these rows are in is not known, so nothing may be stored on top of them.
                self._broken = (
                    error if isinstance(error, Exception) else StorageError("A commit was cut short")
                )
                raise
            self._is_writing = False

    def _claim(self, rows: list[Row], sync: bool) -> None:
        seen = self._thread
        self.version = version = claims.new_version()
        self.backend.hold(version)
        claims.active[version] = ref(self)
        self._holds = True
        new = thread_row((self.thread_id, version, "busy", now(), seen.summary if seen else b""))
        if not self.backend.swap(seen and seen.version, new, rows, sync):
            raise claims.lost(self.thread_id)
        self._thread, self._claimed = new, True

    def close(self, status: ThreadStatus, next: Sequence[str], questions: Sequence[Interrupt]) -> Steps[None]:
        if self._blocks:
            yield (IO, self._close, None, (status, next, questions))
        else:
            self._close(status, next, questions)

    def _close(self, status: ThreadStatus, next: Sequence[str], questions: Sequence[Interrupt]) -> None:
        with self._writing:
            seen = self._thread
            try:
                if self._is_over or self._broken is not None:
                    raise self._broken or claims.lost(self.thread_id)
                with self.lock:
                    rows, self._rows = self._rows, []
                    ends = tally.worth_keeping(self._ends, status != "idle")
                    summary = self.log.summary(next, questions, self.last.get(""), ends)
                new = thread_row((self.thread_id, claims.new_version(), status, now(), summary))
                if not self.backend.swap(seen and seen.version, new, rows, True):
                    raise claims.lost(self.thread_id)
                if self._root is not None and (head := self._root.stored) and head.id == self.last.get(""):
                    self.log.heads.put(new, head, ends)
            except Exception:
                if self._claimed and self._holds and seen is not None:
                    with suppress(StorageError):
                        self.backend.swap(seen.version, self.log.cut_short(seen), (), False)
                raise
            finally:
                self._let_go()

    def drop(self, *, abandoned: bool = False) -> None:
        if not self.ended:
            self.abandoned, self.ended = abandoned, True
        self._root = None
        self._let_go()

    def finish_writing(self) -> None:
        with self._writing:
            pass

    def _let_go(self) -> None:
        self._is_over = True
        if self._holds:
            self._holds = False
            claims.active.pop(self.version, None)
            self.backend.release(self.version)


def matches(metadata: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(metadata.get(key) == value for key, value in wanted.items())
