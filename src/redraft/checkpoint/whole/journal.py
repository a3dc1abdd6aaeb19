"""One call's access to one thread of a saver that keeps whole checkpoints."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, Final, NamedTuple
from weakref import WeakValueDictionary, ref

from redraft._secrets import holds_credential
from redraft.checkpoint.base import CheckpointTuple
from redraft.checkpoint.log import claims
from redraft.checkpoint.log.history import matches
from redraft.checkpoint.log.recorder import ExitRecorder
from redraft.checkpoint.threads import busy
from redraft.checkpoint.whole.channels import Whole
from redraft.checkpoint.whole.recorder import WholeRecorder
from redraft.constants import CONF, CONFIG_KEY_UNSTORED
from redraft.engine.clock import clock
from redraft.engine.effects import IO, Effect, Steps, perform
from redraft.engine.model.plan import Plan
from redraft.engine.model.records import AuditRecord, Checkpoint, ThreadStatus, metadata_of
from redraft.engine.ports import Recorder
from redraft.errors import StorageError, UnsupportedError
from redraft.types import Durability, Interrupt

Call = tuple[str, tuple[Any, ...]]
_UNLIMITED: Final = 1 << 31


class _Turn:
    """Who may write to a thread. The saver interface has no conditional write, so this is per process."""

    number = 0
    owner: Callable[[], WholeJournal | None] = staticmethod(lambda: None)


class _Batch(NamedTuple):
    done: Future[None]
    thread: int


_turns: WeakValueDictionary[tuple[int, str], _Turn] = WeakValueDictionary()
_turns_lock = threading.RLock()


class WholeJournal(claims.Claim):
    is_log = False
    status: ThreadStatus | None = None

    def __init__(self, saver: Any, thread_id: str, config: Mapping[str, Any]) -> None:
        self.saver, self.thread_id = saver, thread_id
        self.lock = threading.RLock()
        self._config = {name: config[name] for name in ("metadata", "tags") if name in config}
        left_out = ("checkpoint_id", "checkpoint_map", *config.get(CONF, {}).get(CONFIG_KEY_UNSTORED, ()))
        self._configurable = {
            name: value
            for name, value in config.get(CONF, {}).items()
            if not name.startswith("__pregel") and name not in left_out
        }
        given = (*self._configurable.items(), *config.get("metadata", {}).items())
        self.masks = dict.fromkeys(name for name, value in given if holds_credential(name, value))
        """A saver may need a credential, but adds to a checkpoint's metadata whatever that does not name."""
        self._calls: list[Call] = []
        self._batch: _Batch | None = None
        self._newest: dict[str, Any] = {}
        """By namespace: the highest channel version that was read or given."""
        self._turn, self._number = _Turn(), 0
        self._claimed = False
        self._broken: Exception | None = None

    def _at(self, ns: str, checkpoint_id: str | None = None) -> dict[str, Any]:
        place = {"thread_id": self.thread_id, "checkpoint_ns": ns}
        if checkpoint_id:
            place["checkpoint_id"] = checkpoint_id
        return {**self._config, CONF: {**self._configurable, **place}}

    def open(self) -> Steps[None]:
        if (task := claims.current_task()) is not None:
            yield from self.follow_cancelled(self.saver, task)
        with _turns_lock:
            turn = self._turn = _turns.setdefault((id(self.saver), self.thread_id), self._turn)
        if (owner := turn.owner()) is not None:
            yield from claims.outwait(owner)
        with _turns_lock:
            if turn.owner() is not None:
                raise busy(self.thread_id)
            self._number = turn.number

    def load(self, ns: str, checkpoint_id: str | None = None, *, before: str | None = None) -> Steps[Any]:
        if before is not None:
            return next(iter((yield from self.history(ns, before, 1, None))), None)
        aget_tuple = getattr(self.saver, "aget_tuple", None)
        saved = yield (IO, self.saver.get_tuple, aget_tuple, (self._at(ns, checkpoint_id),))
        return None if saved is None else self._read(ns, saved)

    def _read(self, ns: str, saved: CheckpointTuple) -> Whole:
        head = Whole(saved, ns)
        clock.advance(head.id)
        with self.lock:
            known = [self._newest[ns]] if ns in self._newest else []
            if versions := [*known, *saved.checkpoint.get("channel_versions", {}).values()]:
                self._newest[ns] = max(versions)
        return head

    def history(
        self, ns: str, before: str | None, limit: int, metadata: Mapping[str, Any] | None
    ) -> Steps[list[Checkpoint]]:
        if before is not None and before.endswith("\x01"):
            # That means "up to and including", and a saver may accept nothing but a real id.
            before = before[:-1]
            head = yield from self.load(ns, before)
            if head is not None and matches(metadata_of(head), metadata or {}):
                return [head]
        options = {
            "filter": metadata or None,
            "before": self._at(ns, before) if before else None,
            "limit": limit if limit < _UNLIMITED else None,
        }
        found = yield (IO, self._list, self._alist, (self._at(ns), options))
        heads: list[Checkpoint] = [
            self._read(ns, saved) for saved in found if saved.config[CONF].get("checkpoint_ns", "") == ns
        ]
        return [head for head in heads if before is None or head.id < before][:limit]

    def _list(self, config: Any, options: dict[str, Any]) -> list[CheckpointTuple]:
        return list(self.saver.list(config, **options))

    async def _alist(self, config: Any, options: dict[str, Any]) -> list[CheckpointTuple]:
        return [saved async for saved in self.saver.alist(config, **options)]

    def recorder(self, ns: str, plan: Plan, head: Checkpoint | None, durability: Durability) -> Recorder:
        assert head is None or isinstance(head, Whole)
        recorder = WholeRecorder(self, ns, plan, head)
        return ExitRecorder(recorder) if durability == "exit" else recorder

    def next_version(self, ns: str) -> Any:
        """Count on from the newest of all branches, since a saver may key values by a plain number."""
        version = self._newest[ns] = self.saver.get_next_version(self._newest.get(ns), None)
        return version

    def add(self, method: str, ns: str, checkpoint_id: str | None, *arguments: Any) -> None:
        """Gather a call for the next commit. The caller holds `lock`."""
        self._calls.append((method, (self._at(ns, checkpoint_id), *arguments)))

    def branch_off(self, ns: str) -> None:
        """Every checkpoint stands alone."""

    def audit(self, act: AuditRecord) -> None:
        """The interface has no place for it."""

    def acts(self) -> Steps[list[AuditRecord]]:
        raise UnsupportedError("The audit needs Redraft's step log, and this saver keeps whole checkpoints")

    def line(self, ns: str) -> Steps[dict[str, Checkpoint]]:
        raise UnsupportedError("Steps need Redraft's step log, and this saver keeps whole checkpoints")

    def lines(self, but: object) -> Steps[dict[str, dict[str, Checkpoint]]]:
        raise UnsupportedError("Calls need Redraft's step log, and this saver keeps whole checkpoints")

    def commit(self, sync: bool) -> Effect | None:
        if self._broken is not None:
            raise self._broken
        if not self._claimed:
            with _turns_lock:
                if self._turn.number != self._number:
                    raise claims.lost(self.thread_id)
                self._turn.number += 1
                self._turn.owner, self._claimed = ref(self), True
        is_idle = not self._calls and (self._batch is None or self._batch.done.done())
        return None if is_idle else (IO, self._store, self._astore, ())

    @contextmanager
    def _next_batch(self) -> Iterator[tuple[_Batch | None, Iterator[Call]]]:
        """Give the calls that have gathered, and the batch of a parallel task that must end first."""
        batch = _Batch(Future(), threading.get_ident())
        batch.done.set_running_or_notify_cancel()
        with self.lock:
            earlier, self._batch, calls, self._calls = self._batch, batch, self._calls, []
        try:
            yield earlier, self._unless_broken(calls)
        except BaseException as error:
            self._broken = error if isinstance(error, Exception) else StorageError("A commit was cut short")
            raise
        finally:
            batch.done.set_result(None)

    def _unless_broken(self, calls: list[Call]) -> Iterator[Call]:
        for call in (*calls, None):
            if self._broken is not None:
                raise self._broken
            if call is not None:
                yield call

    def _store(self) -> None:
        with self._next_batch() as (earlier, calls):
            # An unfinished batch of this very thread is a coroutine's, which waiting would block for good.
            if earlier is not None and earlier.thread != threading.get_ident():
                earlier.done.result()
            for method, arguments in calls:
                getattr(self.saver, method)(*self._accepted(method, arguments))

    async def _astore(self) -> None:
        import asyncio

        with self._next_batch() as (earlier, calls):
            if earlier is not None and not earlier.done.done():
                await asyncio.wrap_future(earlier.done)
            for method, arguments in calls:
                await getattr(self.saver, f"a{method}")(*self._accepted(f"a{method}", arguments))

    def _accepted(self, method: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """Leave out `task_path` for a saver that was written before the interface had it."""
        if not method.endswith("put_writes"):
            return arguments
        from inspect import signature

        has_path = "task_path" in signature(getattr(self.saver, method)).parameters
        return arguments if has_path else arguments[:-1]

    def close(self, status: ThreadStatus, next: Sequence[str], questions: Sequence[Interrupt]) -> Steps[None]:
        try:
            yield from perform(self.commit(True))
        finally:
            self._let_go()

    def _let_go(self) -> None:
        self._broken = self._broken or claims.lost(self.thread_id)
        with _turns_lock:
            if self._turn.owner() is self:
                del self._turn.owner
