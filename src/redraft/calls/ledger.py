"""The calls of one attempt at one task: which records it may use, and where new ones go."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from threading import RLock, get_ident
from time import time_ns
from typing import TYPE_CHECKING, Any, Final, NamedTuple, Protocol, cast

from redraft._context import STARTER, recording_task, runner
from redraft.calls import earlier as notes
from redraft.calls.earlier import Earlier
from redraft.calls.failures import is_transient
from redraft.calls.finding import Finder
from redraft.calls.keys import MessageKeys, digest
from redraft.calls.lanes import ROUTER, Lane, Path, are_parallel, current_lane, races
from redraft.calls.numbers import Numbers, holder_of
from redraft.calls.values import Extra, extra_of
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.calls import CallRow, StoredCall
from redraft.checkpoint.log.journal import LogJournal
from redraft.checkpoint.log.recorder import ExitRecorder, LogRecorder
from redraft.engine.effects import Steps
from redraft.engine.model.records import DONE, WROTE
from redraft.engine.task import Task
from redraft.errors import GraphInterrupt
from redraft.types import Interrupt

if TYPE_CHECKING:
    from redraft.calls.open_call import OpenCall

_MOST_NAMED: Final = 10


class Recompute(Protocol):
    """The calls of the branches that a correction has left."""

    since: str

    def decide(self, call: OpenCall) -> Steps[CallRow | None]:
        """Return the row to store in place of a call, or None if the call is to be made. It may ask."""

    def note_made(self, call: OpenCall, row: CallRow) -> None: ...


class Entry(NamedTuple):
    """Where a task's code started a graph or a task function."""

    lane: Lane
    label: str
    """Tells it from the others that the task starts, in every attempt."""


def ledger_of(task: Any) -> Ledger | None:
    """Return the ledger of a running task, or None where its calls are not recorded."""
    if not isinstance(task, Task) or task.is_aside or (task.over and task.record.status == DONE):
        return None
    if (entry := task.entry or task.run.entry) is not None and _has_left(entry.lane.ledger.home.task):
        return None
    if task.ledger is None and (ledger := _open(task)) is not None:
        vars(task).setdefault("ledger", ledger)  # Its threads may race. With a lock, all tasks would queue.
    return cast("Ledger | None", task.ledger)


def _has_left(home: Task) -> bool:
    """Say whether a task has ended without a graph or a function that it started, which goes on by itself."""
    return home.has_let_go and (home.record.status == DONE or STARTER.get() is not None)


def trail_of(task: Task) -> Path:
    """Return the path from the outermost graph to a task, which an edit of the state does not change."""
    entry: Entry | None = task.entry or task.run.entry
    trail = entry.lane.trail if entry else ()
    if task.caller is not None:
        return trail
    head = task.head
    step = head.step if task.run.writer.journal is None else head.anchor or head.stamp()
    return (*trail, (f"{entry and entry.label} {step}", 0), (task.key, 1))


def reopen(task: Task) -> None:
    """Open the ledger of a task that starts again. What its earlier calls cost counts as its own."""
    if (ledger := ledger_of(task)) is not None and task.attempt == 1 and not task.record.handled:
        rows = (call.row for own in ledger._rows().values() for call in own)
        task.note_tokens(sum(row.tokens for row in rows if row.origin == "ran"))


def lane_here(config: Any = None) -> Lane | None:
    """Return the lane of the code that calls this, or None where calls are not recorded."""
    ledger = ledger_of(recording_task(config))
    return None if ledger is None else current_lane(ledger)


def in_own_lane(task: Task, work: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Give work for a plain thread its own lane, except in an event loop, whose jobs come in any order."""
    ledger = ledger_of(task) if runner() == get_ident() else None
    return work if ledger is None else current_lane(ledger).for_job(work, name)


def _open(task: Task) -> Ledger | None:
    run, journal = task.run, task.run.writer.journal
    entry: Entry | None = task.entry or run.entry
    if task.caller is None and journal is not None and journal.is_log:
        return Ledger(task, entry, is_stored=True) if run.options.records_calls or run.reuse else None
    return None if entry is None else Ledger(task, entry, is_stored=False)


class Ledger:
    """The engine's `Calls`.

    A task function, or a task of a graph that keeps no checkpoints, records into its `home`: the ledger of
    the stored task around it.
    """

    def __init__(self, task: Task, entry: Entry | None, *, is_stored: bool) -> None:
        self.task, self.outer = task, entry.lane.ledger if entry else None
        self.home: Ledger = self if is_stored or self.outer is None else self.outer.home
        self.trail = trail_of(task)
        self.node: str = f"{self.outer.node}|{task.name}" if self.outer else task.name
        """The path of nodes that leads to it."""
        self.within = "handler" if task.record.handled else ""
        if task.caller is not None and self.outer is not None:
            self.node = self.outer.node
        if self.home is self:
            self.lock = RLock()
            self.used: dict[str, CallRow] = {}
            """The calls that this attempt has made or replayed, with those of the ledgers at home here."""
            self.made: list[OpenCall] = []
            """The calls that it has made anew, where it is not the first attempt."""
            self.replayed: list[CallRow] = []
            self.seen: set[str] = set()
            self.by_hand: set[str] = set()
            """The tools among them that a retry makes again."""
            self.disputes: list[Callable[[], bool]] = []
            """For each corrected call that it has asked about: says whether another has since taken it."""
            self.is_redrafted = self.has_run_a_model = False
            self.keys = MessageKeys()
        elif entry is not None and self.outer is not None:
            place = [self.outer.within, entry.label, task.head.step, task.key, self.within]
            self.within, self.lock = digest(place)[:6].hex(), self.home.lock
        self.code = task.node.fingerprint + task.run.options.context_print
        self.earlier = Earlier(self._rows().get(self.within, ()))
        self.unused = {call.row.id: call for call in self.earlier.standing()}
        self.finder = Finder(self.earlier, self.unused, self.home.keys)
        self.home.seen |= self.earlier.seen
        self.numbers = Numbers(self.earlier)
        self.awaited: set[Path] = self.outer.awaited if self.outer else set()
        """The trails of the lanes that are not sure, but whose parent only waited for them."""
        self.siblings: set[str] = set()
        """The names of the lanes that a `ToolNode` has opened."""
        self._questions: list[tuple[Path, Interrupt]] = []
        self._last_seen: tuple[int, bool] | None = None
        call = entry.lane.call if entry else None
        self._lanes = Lane(self, (), call), Lane(self, (ROUTER,), call)

    # --- Where it stands ---

    def first_lane(self) -> tuple[Lane, Any]:
        """Return the lane in which the node or its router begins, and who runs that."""
        return self._lanes[self.task.record.status == WROTE], self.task.runner

    def chain(self) -> Iterator[Ledger]:
        """Yield this ledger, and those of the tasks around it."""
        ledger: Ledger | None = self
        while ledger is not None:
            yield ledger
            ledger = ledger.outer

    @property
    def recompute(self) -> Recompute | None:
        reuse = self.home.task.run.root.reuse
        return None if reuse is None else cast(Recompute, reuse.calls)

    @property
    def recorder(self) -> LogRecorder | ExitRecorder:
        return cast("LogRecorder | ExitRecorder", self.home.task.run.writer.recorder)

    @property
    def _outermost(self) -> LogRecorder | ExitRecorder:
        return cast("LogRecorder | ExitRecorder", self.home.task.run.root.writer.recorder)

    @property
    def is_on_trial(self) -> bool:
        """Whether it runs on an update that is stored only if its answer is accepted."""
        held = self.home.task.run.answers.held
        return held is not None and self.home.task.head is held.head

    def is_unchanged_since(self, call: StoredCall) -> bool:
        """Say whether the task has the input and the code that it had when one of its calls was made."""
        is_same_code = bool(call.row.code) and call.row.code.startswith(self.task.node.fingerprint)
        return is_same_code and not self.is_on_trial and self.recorder.is_unchanged_since(call)

    # --- Rows ---

    def _rows(self) -> dict[str, list[StoredCall]]:
        step, own, outermost = self.home.task.id, self.recorder, self._outermost
        rows = own.calls(step)
        if outermost is not own and (late := outermost.calls(step)):
            return {within: [*rows.get(within, ()), *late.get(within, ())] for within in {*rows, *late}}
        return rows

    def new_row(self, id: str, kind: str, name: str, lane: Path, at: int) -> CallRow:
        code = b"" if self.is_on_trial else self.code
        return CallRow(id, kind, name, self.home.task.id, self.node, lane, at, code=code, within=self.within)

    def new_id(self, name: Any) -> str:
        """Return the id for a call in a position. An unfinished one has the same in the next attempt."""
        task, rows = self.home.task, self.earlier.calls
        first = next(iter(self._rows().values()), None)
        began = first[0].checkpoint_id if first and first[0].checkpoint_id else task.head.stamp()
        id = digest([task.id, began, self.within, name])[:8].hex()
        while id in rows or id in self.home.used:
            id = digest(id)[:8].hex()
        return id

    def keep(self, row: CallRow) -> None:
        """Gather a row. The outermost graph takes it where a subgraph may not store it any more."""
        recorder = self.recorder
        if self.home.task.over or (row.acts and isinstance(recorder, ExitRecorder)):
            recorder = self._outermost
        recorder.call(row)

    def commit(self) -> Steps[None]:
        """Commit what has gathered, unless the run has ended meanwhile."""
        writer = self.home.task.run.writer
        has_ended = isinstance(writer.journal, LogJournal) and not writer.journal.is_claimed
        if not (has_ended and (self.task.over or self.home.task.over)) and (effect := writer.commit()):
            yield effect

    def note(self, name: str, extra: Extra, lane: Path = (), **more: Any) -> None:
        row = self.new_row("", notes.NOTE, name, lane, time_ns() // 1000)
        row.extra, row.node = encode(extra), ""
        for attribute, value in more.items():
            setattr(row, attribute, value)
        self.keep(row)

    def _note_on(self, name: str, rows: Iterable[CallRow], **extra: Any) -> None:
        ids: dict[str, list[str]] = {}
        for row in rows:
            ids.setdefault(row.within, []).append(row.id)
        for within, own in ids.items():
            self.note(name, cast(Extra, {"ids": own, **extra}), within=within)

    # --- Questions about effects ---

    def hold(self, trail: Path, asked: Sequence[Interrupt]) -> None:
        """Make the tasks around a call pause for its question, even if their code catches that."""
        for ledger in self.chain():
            ledger._questions += [(trail, question) for question in asked]

    def require_no_question_before(self, trail: Path) -> None:
        for ledger in self.chain():
            if asked := [question for at, question in ledger._questions if not are_parallel(at, trail)]:
                raise GraphInterrupt(tuple(asked))

    # --- What the engine tells it ---

    def number(self, kind: str, counter: Iterator[int]) -> int:
        holder = holder_of(current_lane(self), kind)
        with self.lock:
            number = self.numbers.take(kind, counter, holder)
        if holder is not None:
            lane = tuple((name, 0) for name in holder.position)
            self.note(notes.NUMBER, {"numbers": [kind, number]}, lane, parent=holder.id, key=holder.key)
        return number

    def note_in_calls(self, name: str, value: Any = True) -> None:
        call = current_lane(self).call
        while call is not None:
            call.add(name, value, is_own_task=call.ledger.task.owner is self.task.owner)
            call = call.outer

    def note_question(self) -> bool:
        is_redrafted = False
        trail = current_lane(self).trail
        for home in dict.fromkeys(ledger.home for ledger in self.chain()):
            with home.lock:
                home._note_seen(is_settled=not races(trail, len(home.trail), self.awaited))
            is_redrafted |= home.is_redrafted
        return is_redrafted

    def _note_seen(self, *, is_settled: bool) -> None:
        if (self.used or self.has_run_a_model) and self._last_seen != (len(self.used), is_settled):
            self._last_seen, last = (len(self.used), is_settled), self.earlier.last_seen
            known = self.earlier.settled if is_settled else self.seen
            new = [row for id, row in self.used.items() if id not in known]
            self._note_on(notes.SEEN, new, is_settled=is_settled)
            if not any(row.within == self.within for row in new) and not (
                last and self.is_unchanged_since(last)
            ):
                self.note(notes.SEEN, {"ids": []})
            self.seen.update(self.used)
            self.earlier.settled.update(self.used if is_settled else ())

    def require_no_question(self, error: BaseException | None) -> None:
        if self._questions and (error is None or isinstance(error, Exception)):
            if error is not None and not isinstance(error, GraphInterrupt):  # It has not survived its errors.
                with self.lock:
                    unseen = [row for id, row in self.home.used.items() if id not in self.home.seen]
                self._note_on(notes.VOID, (row for row in unseen if "error" in extra_of(row)))
            raised = error.args[0] if isinstance(error, GraphInterrupt) else ()
            asked = (*raised, *(question for _, question in self._questions))
            raise GraphInterrupt(tuple({question.id: question for question in asked}.values())) from None

    def has_question(self) -> bool:
        return bool(self._questions)

    def has_asked_in_vain(self) -> bool:
        return self.home is self and any(is_taken() for is_taken in self.disputes)

    def finish(self) -> None:
        if self.home is not self or not self.task.resumes:
            return
        unused = []
        for within, rows in self._rows().items():
            standing = Earlier(rows).standing() if bool(self.within) == (within == "handler") else ()
            unused += [call.row for call in standing if call.row.lane[:1] != (ROUTER,)]
        kept = {row.id for row in self.replayed}
        for row in sorted(unused, key=lambda row: row.at):
            if row.parent in kept:
                kept.add(row.id)
        self._note_on(notes.VOID, (row for row in unused if row.id not in kept and row.id not in self.used))

    def fail(self, error: Exception, *, is_retried: bool) -> None:
        home, is_passing = self.home, is_transient(error)
        is_routing = self.task.record.status == WROTE
        with self.lock:
            own = [
                row
                for row in home.used.values()
                if (home is self or row.within == self.within) and (row.lane[:1] == (ROUTER,)) == is_routing
            ]
        afresh = [
            row
            for row in own
            if row.id not in home.seen
            and row.origin != "corrected"
            and (
                "error" in extra_of(row)
                or (is_retried and row.id in home.by_hand)
                or (row.kind in ("model", "tool") and not (row.acts or is_passing))
            )
        ]
        self._note_on(notes.VOID, afresh)
        if home is self and self.replayed:
            error.add_note(_naming(self.replayed))


def _naming(rows: list[CallRow]) -> str:
    names = ", ".join(f"{row.kind} {row.name} ({row.id[:8]})" for row in rows[:_MOST_NAMED])
    more = f" and {len(rows) - _MOST_NAMED} more" if len(rows) > _MOST_NAMED else ""
    return (
        f"These calls had finished before, so their records were used: {names}{more}. "
        "If one of them returned something wrong, correct it with correct_call."
    )
