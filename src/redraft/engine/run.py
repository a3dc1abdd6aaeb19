"""One execution of one graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from redraft.engine import branches
from redraft.engine.answers import Answers
from redraft.engine.listeners import Listeners
from redraft.engine.memories import Memories
from redraft.engine.model.plan import Graph
from redraft.engine.model.records import Checkpoint, Record
from redraft.engine.options import CallOptions, Services
from redraft.engine.ports import Reuse
from redraft.engine.writer import Writer
from redraft.types import Interrupt

if TYPE_CHECKING:
    from redraft.engine.task import Task


class Run:
    """A graph on its way from an input to its end or its next pause.

    Its parts are given when it is made. `start` and then the scheduler own the attributes of its progress.
    """

    reuse: Reuse | None = None
    stop: int = 0
    """The step at which it has taken too many."""
    resumed: Checkpoint | None = None
    """The checkpoint that it continued from, as long as no step has ended."""
    waited_for: Sequence[Interrupt] = ()
    """The questions that were open there."""
    continues: bool = False
    """It is a subgraph that had begun before this call."""
    found: str | None = None
    """The id of the thread's head when the call began."""
    replays_from: str = ""
    """The id of the fork with which the call replays a subgraph. No task from before it counts."""
    finished: Sequence[Record] = ()
    """The tasks of the last step."""
    paused_at: str = "pending"
    """The kind of breakpoint that stopped it, if one did."""
    entry: Any = None
    """Where in a recorded task's code it was started."""

    def __init__(
        self, graph: Graph, options: CallOptions, services: Services, writer: Writer, parent: Task | None
    ) -> None:
        self.graph, self.plan, self.parent = graph, graph.plan, parent
        self.options, self.services, self.writer = options, services, writer
        self.listeners: Listeners = Listeners(parent.run.listeners if parent else None)
        self.answers: Answers = parent.run.answers if parent else Answers(writer)
        """Shared by all the graphs of a call, like `memories`."""
        self.memories: Memories = parent.run.memories if parent else Memories()
        self.is_recorded = writer.journal is not None
        """Whether the calls of its tasks may be recorded."""
        self.open_effects: set[object] = set()
        """For the outermost graph: the calls under way that may change the world."""

    @property
    def root(self) -> Run:
        return self if self.parent is None else self.parent.run.root

    @property
    def head(self) -> Checkpoint:
        return self.writer.head

    @property
    def ns(self) -> str:
        return self.writer.ns

    def restart_with(self, input: Any) -> None:
        """Go on with a later input of the thread, as a recompute does. It has a limit of its own."""
        branches.take_input(self.writer, input)
        self.stop = self.head.step + self.options.limit + 1

    def let_go(self) -> None:
        """Drop the errors of its tasks, whose tracebacks would keep the state until the next collection."""
        self.finished = ()
        if (head := getattr(self.writer, "head", None)) is not None:
            head.tasks = {}

    def emit(self, mode: str, data: Any, *, asks: bool = False) -> None:
        self.listeners.emit(self.writer.ns, mode, data, asks=asks)
