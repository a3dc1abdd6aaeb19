"""One call, from its start until it has been replayed, or made and recorded."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter, time_ns
from typing import Any, Final, NamedTuple, cast

from redraft.calls import resuming
from redraft.calls.failures import error_from, may_have_acted, stored_error
from redraft.calls.lanes import Lane, entered, position
from redraft.calls.values import Extra, extra_of, result_of, stored
from redraft.channels.base import MISSING
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.calls import CallRow, StoredCall
from redraft.engine.effects import Abandoned, Steps
from redraft.engine.model.addresses import nodes_of
from redraft.engine.model.records import DONE
from redraft.errors import GraphBubbleUp, is_invalid_resume

_OF_ITS_TASK: Final = ("writes", "asked", "children")
"""What a call did to its task, and a replay does again."""


class Replay(NamedTuple):
    """What a record gives in place of a call."""

    row: CallRow
    extra: Extra
    result: Any

    def value(self) -> Any:
        """Return the result, or raise the recorded error."""
        if "error" in self.extra:
            raise error_from(self.extra["error"])
        return self.result


class OpenCall:
    """A call that has begun. Ask `replay` first; if that gives nothing, make it `inside`, and `finish`."""

    may_write = False
    is_by_hand = False
    """It is a tool that a `RetryPolicy` repeats."""

    def __init__(
        self, lane: Lane, kind: str, name: str, request: list[bytes] | None, key: bytes, turn: str = ""
    ) -> None:
        self.ledger, self.outer = lane.ledger, lane.call
        self.kind, self.name, self.request, self.key = kind, name, request, key
        turn = turn or f"{name} {lane.count(name)}"
        self.lane = Lane(self.ledger, (*lane.path, (turn, 0)), self)
        self.position = position(self.lane.path)
        self.id = self.ledger.new_id(self.position)
        self.extra = Extra()
        self.at, self._started = time_ns() // 1000, perf_counter()

    def equals(self, call: StoredCall, *, has_same_state: bool) -> bool:
        """Say whether a record has this call's key."""
        row = call.row
        if not self.key or (row.key, row.name, row.kind) != (self.key, self.name, self.kind):
            return False
        if self.kind == "model":
            theirs = call.request()
            keys = self.ledger.home.keys
            return self.request is not None and theirs is not None and keys.are_equal(self.request, theirs)
        extra = extra_of(row)
        if ("call_id" in extra) != ("call_id" in self.extra):  # One returns a message, the other a value.
            return False
        injected = extra.get("injected")
        is_given_the_same = injected != b"" and injected == self.extra.get("injected")
        return has_same_state or (is_given_the_same and not extra.get("read_state"))

    def replay(self) -> Steps[Replay | None]:
        """Return the record that stands for this call, or None. It may pause to ask about an effect."""
        ledger = self.ledger
        if any(each.task.over and each.task.record.status != DONE for each in ledger.chain()):
            raise Abandoned  # Its task will start again, and nothing could tell it of this call.
        with ledger.lock:
            own = resuming.take_record(self)
        if own is not None:
            ledger.home.replayed.append(own.row)
            return self._use(own.row)
        is_decided, row = resuming.ask_if_missed(self)
        if not is_decided and (recompute := ledger.recompute) is not None:
            row = yield from recompute.decide(self)
        if row is not None:
            self._pass_graphs(row)
            ledger.keep(row)
            yield from ledger.commit()
            return self._use(row)
        ledger.require_no_question_before(self.lane.trail)
        resuming.note_live(self)
        self._started = perf_counter()
        return None

    def new_row(self) -> CallRow:
        """Return the row of this call, without a result."""
        row = self.ledger.new_row(self.id, self.kind, self.name, self.lane.path, self.at)
        row.key, row.request, row.parent = self.key, self.request, self.outer.id if self.outer else ""
        return row

    def reusing(self, earlier: CallRow) -> CallRow:
        """Return the row with which a call from elsewhere stands for this one."""
        row, extra = self.new_row(), extra_of(earlier)
        row.result, row.microseconds, row.tokens = earlier.result, earlier.microseconds, earlier.tokens
        row.origin = "corrected" if earlier.origin == "corrected" else "reused"
        row.source, row.acts = earlier.source or earlier.id, earlier.acts
        kept = {name: value for name, value in extra.items() if name not in ("trail", "asked")}
        row.extra = self._encoded(cast(Extra, kept | self.extra))
        return row

    def overruled(self, corrected: CallRow) -> CallRow:
        """Return the row with which a person's result for another call stands for this one, unmade."""
        row = self.new_row()
        row.result, row.origin = corrected.result, "corrected"
        row.extra = self._encoded(
            self.extra | {"base": extra_of(corrected).get("base"), "ids": [corrected.source or corrected.id]}
        )
        return row

    def began(self, seconds: float) -> None:
        """Date the call back by so many seconds."""
        self.at, self._started = self.at - int(seconds * 1e6), self._started - seconds

    def _pass_graphs(self, row: CallRow) -> None:
        """Take the numbers of the graphs that a record's call ran, so that later graphs keep theirs."""
        task = self.ledger.task
        with entered(self.lane):
            for ns in extra_of(row).get("children", ()):
                if not ns or nodes_of(ns) == nodes_of(task.ns):
                    task.number_graph()

    def _use(self, row: CallRow) -> Replay:
        """Do to the task what the call did."""
        task, extra = self.ledger.task, extra_of(row)
        self._note_used(row)
        with entered(self.lane):
            task.write(extra.get("writes", ()))
            for ns in extra.get("children", ()):
                task.note_subgraph(ns, must_enter=True)
            for name in ("read_store", "wrote_store"):
                if extra.get(name):
                    task.note_store_use(write=name == "wrote_store")
        task.record.asked = [*task.record.asked, *extra.get("asked", ())]
        task.progress()
        return Replay(row, extra, result_of(row))

    def _note_used(self, row: CallRow) -> None:
        home = self.ledger.home
        with home.lock:
            home.used[row.id] = row
            if self.is_by_hand:
                home.by_hand.add(row.id)

    @contextmanager
    def inside(self) -> Iterator[None]:
        """Make the call within this. An error is recorded, since the node may survive it."""
        lineage = [ledger.task for ledger in self.ledger.chain()]
        is_bounded = any(task.timeout or task.run.options.step_timeout for task in lineage)
        if self.may_write and not is_bounded:
            self.ledger.home.task.run.root.open_effects.add(self)
        try:
            with entered(self.lane):
                yield
        except BaseException as error:
            self.fail(error)
            raise

    def add(self, name: str, value: Any, *, is_own_task: bool) -> None:
        """Note something that happened inside it."""
        extra = cast(dict[str, Any], self.extra)
        if name not in _OF_ITS_TASK:
            extra[name] = value
        elif is_own_task:
            extra[name] = [*extra.get(name, ()), *value]

    def fail(self, error: BaseException) -> None:
        """Record an error. A pause or a cancellation leaves no record."""
        if (
            isinstance(error, Exception)
            and not isinstance(error, GraphBubbleUp)
            and not is_invalid_resume(error)
        ):
            self.extra["error"] = stored_error(error)
            has_acted = self.may_write and "children" not in self.extra and may_have_acted(error)
            self.keep_stored(None, acts=has_acted)
        self.ledger.home.task.run.root.open_effects.discard(self)

    def finish(self, result: Any, *, tokens: int = 0, acts: bool = False) -> Steps[None]:
        """Record the result, and commit it before the node goes on."""
        self.keep(result, tokens=tokens, acts=acts)
        return self.ledger.commit()

    def keep(self, result: Any, *, tokens: int = 0, acts: bool = False) -> None:
        """Record the result, for the next commit."""
        self.keep_stored(None if result is MISSING else stored(result), tokens=tokens, acts=acts)
        self.ledger.home.task.run.root.open_effects.discard(self)

    def keep_stored(self, result: bytes | None, *, tokens: int = 0, acts: bool) -> None:
        """Record the bytes of a result, or that the call was made without them."""
        row, recompute = self.new_row(), self.ledger.recompute
        row.result, row.tokens, row.acts = result, tokens, acts
        row.microseconds = int((perf_counter() - self._started) * 1e6)
        if acts and recompute is not None:
            self.extra["trail"] = self.lane.trail
        if stored(self.extra) is None:
            row.result = None
            self.extra = cast(Extra, {n: v for n, v in self.extra.items() if stored(v) is not None})
        row.extra = self._encoded(self.extra)
        self._note_used(row)
        self.ledger.keep(row)
        if recompute is not None:
            recompute.note_made(self, row)

    def _encoded(self, extra: Extra) -> bytes:
        if (recompute := self.ledger.recompute) is not None:
            extra = extra | {"correction": recompute.since}
        return encode(extra) if extra else b""
