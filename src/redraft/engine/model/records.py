"""What a thread consists of: checkpoints, the records of tasks, and the audit."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping, Sequence
from typing import Any, Final, Literal, NamedTuple

from redraft._secrets import without_credentials
from redraft.channels.base import MISSING
from redraft.engine.clock import clock
from redraft.engine.model.addresses import is_call, task_id
from redraft.engine.model.fields import Values, Writes
from redraft.engine.model.frontier import Frontier
from redraft.engine.model.notes import NO_NOTES, CorrectionNote, Details, Notes
from redraft.types import Interrupt, Send

EMPTY: Final[Mapping[str, Any]] = {}
"""Shared, so never to be changed. A read-only proxy would slow each of its many uses."""

PENDING: Final = 0
DONE: Final = 1
WROTE: Final = 2
"""The node has returned, but its routers have not."""
PAUSED: Final = 3
FAILED: Final = 4
RETURNED: Final = frozenset((DONE, WROTE))

Origin = Literal["ran", "reused", "corrected"]
ThreadStatus = Literal["idle", "busy", "interrupted", "error"]
AuditKind = Literal["edit", "correction", "update", "answer", "rejection", "ask_again"]
Answered = tuple[Interrupt, Any]
"""A question and its answer."""

GATE: Final = "__review__"
"""The key and name of the record that holds what a correction pauses for between two steps."""
BREAKPOINT: Final = ""
"""Stands in `Record.unseen` for the breakpoint that a failed task had passed."""


class Record:
    """What one task did. Slots hold what every task has. For the rest, the class holds the defaults."""

    __slots__ = ("key", "name", "status", "writes", "goto", "routes", "fingerprint", "seconds", "__dict__")

    status: int
    writes: Writes
    """Raw, before any reducer. Never changed in place."""
    goto: Sequence[str | Send]
    routes: Sequence[str | Send]
    """What the node's routers chose."""
    fingerprint: bytes
    seconds: float
    spent: Sequence[str] = ()
    """Fields whose writes a later edit has already taken in."""
    interrupts: Sequence[Interrupt] = ()
    answers: Mapping[str, Answered] = EMPTY
    """By question id. A task of the outermost graph also holds the answers meant for those inside it."""
    answered_by: Mapping[str, str] = EMPTY
    """By question id: who answered, if they gave a name."""
    unseen: Mapping[str, Sequence[Sequence[Any]]] = EMPTY
    """By question id: the edits that it does not show, each as who made it and its audit's checkpoint."""
    retired: Sequence[str] = ()
    """The ids of the questions that an edit has changed. No answer reaches them."""
    asked: Sequence[str] = ()
    """The ids of the answered questions that this task itself asked, in order."""
    tool_results: Sequence[Any] = ()
    """The messages of the tool calls that finished, though the task did not."""
    error: BaseException | str | None = None
    failure: Sequence[str] = ()
    """The class and the message of `error`, of which only the `repr` is stored."""
    caught: Any = None
    """The node's error, while its handler has yet to finish."""
    handled: bool = False
    """The node failed, and the writes are its error handler's."""
    origin: Origin = "ran"
    source: str | None = None
    """The id of the recorded step that this one reuses, corrects or runs again."""
    calls_at: Sequence[str] = ()
    """If it did not run: the namespace, checkpoint and id of the task that made its calls."""
    read_all: bool = False
    """It reached for the state past its argument, as a tool with injected state does."""
    read_store: bool = False
    wrote_store: bool = False
    tokens: int = 0
    children: Sequence[str] = ()
    """The namespaces of the graphs that it called; "" for one that keeps nothing."""
    replaced: Mapping[str, list[Any]] = EMPTY
    """For each field that a person corrected, what the node itself had written."""
    rerouted: bool = False
    """A person chose its `goto`."""
    repeated: bool = False
    """It, or a step inside it, repeated a side effect during a correction."""
    untracked: bool = False
    """It wrote a value that is never stored."""
    must_enter: bool = False
    """A graph that it called asked, paused, remembered or used the store, so it cannot be reused whole."""
    by_hand: bool = False
    """It never ran: an update took its place."""
    held: bool = False
    """The node has returned, and its writes wait for a person to settle a conflict."""

    def __init__(self, key: str, name: str) -> None:
        self.key, self.name, self.status = key, name, PENDING
        self.writes, self.fingerprint, self.seconds = [], b"", 0.0
        self.goto = self.routes = ()

    def copy(self, **changes: Any) -> Record:
        record = Record(self.key, self.name)
        record.assume(self)
        for name, value in changes.items():
            setattr(record, name, value)
        return record

    def assume(self, other: Record, but: Container[str] = ()) -> None:
        """Take on what another task did, `but` for some of its optional attributes."""
        self.status, self.writes, self.goto = other.status, other.writes, other.goto
        self.routes, self.fingerprint, self.seconds = other.routes, other.fingerprint, other.seconds
        for name, value in vars(other).copy().items():
            if name not in but:
                setattr(self, name, value)

    def restarted(self) -> Record:
        """Return the record with which this task starts again: its questions and answers, and no result."""
        record = Record(self.key, self.name)
        for name, value in vars(self).copy().items():
            if name in _OUTLASTS_AN_ATTEMPT:
                setattr(record, name, value)
        return record

    def extras(self) -> dict[str, Any]:
        """Return the optional attributes that are set, by their stored keys."""
        found = {}
        for name, value in vars(self).copy().items():
            if value and value != getattr(Record, name):
                found[EXTRAS[name]] = value
        return found

    def take_extras(self, stored: Mapping[str, Any]) -> None:
        """Set what `extras` returned."""
        for key, value in stored.items():
            setattr(self, _ATTRIBUTES[key], value)

    @property
    def questions(self) -> tuple[Interrupt, ...]:
        """The interrupts that still wait for an answer."""
        if self.status == DONE:
            return ()
        return tuple(question for question in self.interrupts if question.id not in self.answers)

    @property
    def all_questions(self) -> dict[str, Interrupt]:
        """The answered questions and then the open ones, by id."""
        answered = (question for question, _ in self.answers.values())
        return {question.id: question for question in (*answered, *self.interrupts)}

    @property
    def live_writes(self) -> Writes:
        return [write for write in self.writes if write[0] not in self.spent] if self.spent else self.writes

    @property
    def is_corrected(self) -> bool:
        return bool(self.replaced or self.rerouted)


EXTRAS: Final = {
    "spent": "spent",
    "interrupts": "interrupts",
    "answers": "answers",
    "answered_by": "answered_by",
    "unseen": "unseen",
    "retired": "retired",
    "asked": "asked",
    "tool_results": "tool_results",
    "error": "error",
    "failure": "failure",
    "caught": "caught",
    "handled": "handled",
    "origin": "origin",
    "source": "source",
    "calls_at": "calls_at",
    "read_all": "read_all",
    "read_store": "read_store",
    "wrote_store": "wrote_store",
    "tokens": "tokens",
    "children": "children",
    "replaced": "replaced",
    "rerouted": "rerouted",
    "repeated": "repeated",
    "untracked": "untracked",
    "must_enter": "must_enter",
    "by_hand": "by_hand",
    "held": "held",
}
"""The key under which each optional attribute of a record is stored. The keys are part of the format."""
_ATTRIBUTES: Final = {key: name for name, key in EXTRAS.items()}
_OUTLASTS_AN_ATTEMPT: Final = frozenset(
    ("interrupts", "answers", "answered_by", "unseen", "retired", "tool_results", "source", "caught")
)


class Checkpoint:
    """A graph between two steps, with the records of the tasks that have begun from it."""

    __slots__ = (
        *("step", "source", "values", "frontier", "ran", "id", "parent", "at", "notes"),
        *("anchor", "input", "tasks", "opaque", "mutated", "__dict__"),
    )

    id: str
    """Given when it is stored; otherwise only when something asks."""
    parent: str | None
    at: int
    """Microseconds since the epoch."""
    ran: Sequence[str]
    """The nodes whose writes made it."""
    notes: Notes
    anchor: str | None
    """The checkpoint whose task ids and subgraphs this one keeps, as after an edit."""
    input: Any
    tasks: dict[str, Record]
    opaque: Mapping[str, str]
    """Field to the name of a class in it that this process lacks; "" stands for a task's own input."""
    mutated: Sequence[str]
    """The fields that were found here to have been changed in place, by no known task."""
    stored: Any = None
    """The saver's own form of it."""

    def __init__(
        self, step: int, source: str, values: Values, frontier: Frontier, ran: Sequence[str] = ()
    ) -> None:
        self.step, self.source, self.values = step, source, values
        self.frontier, self.ran, self.input = frontier, ran, MISSING
        self.id, self.at = "", 0
        self.tasks, self.mutated = {}, ()
        self.parent = self.anchor = None
        self.notes, self.opaque = NO_NOTES, EMPTY

    def stamp(self) -> str:
        """Return the id, giving it one if it has none."""
        if not self.id:
            self.id, self.at = clock.next()
        return self.id

    def task_id(self, ns: str, key: str) -> str:
        return task_id(self.anchor or self.stamp(), ns, key)

    def node_records(self) -> list[Record]:
        """Return the records in `tasks` without those of task functions."""
        return [record for key, record in self.tasks.items() if not is_call(key)]

    def opaque_without(self, replaced: Container[str]) -> Mapping[str, str]:
        """Return what remains of `opaque` once some fields have new values."""
        return {name: cls for name, cls in self.opaque.items() if name not in replaced}

    @property
    def is_blank(self) -> bool:
        """Whether it only stands in for the head of a thread that has none."""
        return self.step == -1 and not self.id and self.input is MISSING

    @property
    def correction(self) -> CorrectionNote | None:
        """The note of the correction that made this branch, if one did."""
        return self.notes.get("recall")

    @property
    def is_correcting(self) -> bool:
        """Whether a correction has yet to be continued to its end."""
        return self.correction is not None and bool(self.frontier.has_tasks or self.gate_questions)

    @property
    def is_correction_fork(self) -> bool:
        """Whether this is the checkpoint that a correction made."""
        note = self.correction
        return note is not None and self.source == "fork" and (self.parent or "") < note["since"]

    @property
    def gate_questions(self) -> tuple[Interrupt, ...]:
        return self.tasks[GATE].questions if GATE in self.tasks else ()


class Actor(NamedTuple):
    """Who makes a call, why, and where they expect the thread to be."""

    by: str | None = None
    reason: str | None = None
    roles: Collection[str] = ()
    expect: str | None = None
    """The head that the caller has seen, with every edit up to it."""
    fence: str | None = None
    """The head that the thread must still have. Unlike `expect`, it says nothing of what anyone saw."""
    is_reviewer: bool | None = None
    """Overrides the rule that a call with `by` or `expect` is a reviewer's."""
    releases: Collection[str] | None = None
    """If given, the ids of the only checkpoints at which the call may release a breakpoint."""

    @property
    def reviews(self) -> bool:
        if self.is_reviewer is not None:
            return self.is_reviewer
        return self.by is not None or self.expect is not None


NOBODY: Final = Actor()


class AuditRecord(NamedTuple):
    """One thing that a person did to a thread."""

    kind: AuditKind
    by: str | None
    reason: str | None
    checkpoint_id: str
    ns: str = ""
    changes: Mapping[str, tuple[Any, Any]] = EMPTY
    answers: Sequence[Answered] = ()
    details: Details = Details()
    source: str | None = None
    """The id of the record that a correction carried over, in which case no person did this one."""
    id: str = ""
    at: int = 0


def metadata_of(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the metadata that users see and filter by. An earlier release may have stored credentials."""
    notes = checkpoint.notes
    own = {"source": checkpoint.source, "step": checkpoint.step, "parents": dict(notes.get("parents", EMPTY))}
    return {**own, **without_credentials(notes["metadata"]), **own} if "metadata" in notes else own
