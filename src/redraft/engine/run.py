"""One execution of one graph, and what it shares with the graphs around it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from redraft.engine.effects import Driver, Effect, Steps, TaskGroup
from redraft.engine.model.fields import Values
from redraft.engine.model.plan import Plan, Router
from redraft.engine.model.records import EMPTY, NOBODY, Actor, AuditRecord, Checkpoint, Record
from redraft.engine.ports import Journal, Recorder
from redraft.types import Durability, Interrupt

if TYPE_CHECKING:
    from redraft.engine.task import Task

Chunk = tuple[tuple[str, ...], str, Any]


class Stream:
    """The chunks that one caller waits for."""

    def __init__(self, modes: Iterable[str], subgraphs: bool) -> None:
        self.modes, self.subgraphs = frozenset(modes), subgraphs
        self.chunks: deque[Chunk] = deque()
        self.watcher: Watcher | None = None
        self.group: TaskGroup | None = None
        """The tasks that the run is waiting for, if any."""

    def put(self, chunk: Chunk) -> None:
        self.chunks.append(chunk)
        if (group := self.group) is not None:
            group.wake()


class Watcher(Protocol):
    """Sees nodes and routers run, as a tracer does."""

    def node(self, task: Task, argument: Any, body: Steps[Any]) -> Steps[Any]: ...

    def router(self, task: Task, router: Router, state: Any, body: Steps[Any]) -> Steps[Any]: ...


class Recall(Protocol):
    """The recorded steps that a run may reuse after a correction."""

    def enter(self, run: Run) -> Steps[None]:
        """Do again what people did at this point of the old branch, and pause at a breakpoint if need be."""

    def prepare(self, run: Run, tasks: Sequence[Task]) -> object:
        """Fill in the tasks that need not run, and give the others their `reviser`."""


class Guard(Protocol):
    @property
    def is_declared(self) -> bool:
        """Whether the graph says who may change what."""

    def __call__(self, run: Run, before: Values, after: Values) -> None:
        """Refuse a change from outside that the field policy or the schema does not allow."""

    def screen(self, run: Run, before: Values, update: Any) -> None:
        """Refuse an update, as it was given, before its unknown keys are dropped and its reducers run."""


class Run:
    """Slots hold what most runs set, or most steps read. For the rest, the class holds the defaults."""

    __slots__ = (
        *("graph", "plan", "driver", "config", "ns", "parent", "journal", "recorder", "durability"),
        *("actor", "guard", "control", "context_print", "modes", "watchers", "head", "notes", "stop"),
        *("resumed", "finished", "output_keys", "stream_keys", "shown_keys", "__dict__"),
    )

    ns: str
    parent: Task | None
    caller: str | None = None
    """For a subgraph that remembers across calls: which call this is."""
    saver: Any = None
    journal: Journal | None
    recorder: Recorder | None
    durability: Durability
    actor: Actor
    guard: Guard | None
    recall: Recall | None = None
    make_recall: Callable[[Run], Steps[Recall | None]] | None = None

    limit: int = 10007
    concurrency: int | None = None
    step_timeout: float | None = None
    before: Collection[str] = ()
    after: Collection[str] = ()

    context: Any = None
    store: Any = None
    cache: Any = None
    cache_key: Callable[[Task, Any], Any] | None = None
    control: Any
    server_info: Any = None
    run_id: Any = None
    context_print: bytes
    """A digest of the context, which is part of each task's fingerprint."""

    stream: Stream | None = None
    streams: Sequence[Stream] = ()
    """Its own, and those of the graphs around it that listen to subgraphs."""
    modes: Collection[str]
    live: bool = False
    """Whether chunks must flow while a task runs."""
    watchers: Sequence[Watcher]
    handlers: Sequence[Any] = ()
    """Our own LangChain handlers, which need no callback run for the graph or its nodes."""
    make_callbacks: Callable[[Task], Any]
    make_runtime: Callable[[Task], Any]
    on_resume: Callable[[Run], Steps[None]] | None = None

    head: Checkpoint
    notes: Mapping[str, Any]
    stop: int
    resumed: Checkpoint | None
    """The checkpoint that the run continued from, as long as no step has ended."""
    continues: bool = False
    """It is a subgraph that had begun before this call."""
    finished: Sequence[Task]
    """The tasks of the last step."""
    offered: Mapping[str, tuple[Interrupt, Any]] = EMPTY
    """Answers that count only once they fit their question's schema."""
    spare: Sequence[Any] = ()
    """An answer that was given with no question open, for the first one that this step asks."""
    minds_spare: bool = False
    """Whether to warn if no question takes that answer."""
    unasked: Sequence[tuple[Any, Any]] = ()
    """Questions of a past checkpoint, with the answers to give when its fork asks them again."""
    replay_ns: str | None = None
    found: str | None = None
    """The id of the thread's head when the call began."""
    has_amended: bool = False
    outcome: Any = None
    halt: str = "pending"
    """Why it paused."""

    def __init__(self, graph: Any, plan: Plan, driver: Driver, config: dict[str, Any]) -> None:
        self.graph, self.plan, self.driver, self.config = graph, plan, driver, config
        self.parent = self.journal = self.recorder = self.guard = self.control = self.resumed = None
        self.watchers = self.modes = self.finished = ()
        self.ns, self.durability, self.actor = "", "async", NOBODY
        self.notes, self.context_print, self.stop = EMPTY, b"", 0
        self.output_keys, self.stream_keys = plan.output_keys, plan.stream_keys
        self.shown_keys = plan.stream_keys
        """The fields in its values and updates. A graph that is invoked shows only its output."""

    @property
    def root(self) -> Run:
        return self if self.parent is None else self.parent.run.root

    @property
    def thread_id(self) -> str:
        return self.journal.thread_id if self.journal else ""

    @property
    def is_reviewed(self) -> bool:
        """Whether the call or its graph is written for reviewers. If not, its history is LangGraph's."""
        actor, guard = self.actor, self.guard
        return bool(actor.expect or actor.by is not None or (guard is not None and guard.is_declared))

    def emit(self, mode: str, data: Any) -> None:
        path = tuple(self.ns.split("|")) if self.ns else ()
        for stream in self.streams:
            if mode in stream.modes:
                stream.put((path, mode, data))

    def keep(self, record: Record) -> None:
        if self.recorder is not None:
            self.recorder.task(record)

    def commit(self) -> Effect | None:
        if self.recorder is None or self.journal is None:
            return None
        return self.journal.commit(self.durability == "sync")

    def move_to(self, head: Checkpoint, changed: Iterable[str], finished: Sequence[Record] = ()) -> None:
        """Make a checkpoint the child of the present one, and the head."""
        head.notes = self.notes
        if self.recorder is not None:
            self.recorder.checkpoint(head, changed, finished)
        self.head = head

    def audit(
        self,
        kind: Any,
        changes: Mapping[str, tuple[Any, Any]] = EMPTY,
        details: Mapping[str, Any] = EMPTY,
        source: str | None = None,
        answers: Sequence[tuple[Interrupt, Any]] = (),
    ) -> None:
        if self.journal is not None:
            actor, id = self.root.actor, self.head.stamp()
            self.journal.audit(
                AuditRecord(kind, actor.by, actor.reason, id, self.ns, changes, answers, details, source)
            )
