"""One attempt at one node, and all that the node's code can ask of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from time import monotonic
from typing import Any

from redraft._context import SCOPE, TASK_KEY, scope
from redraft.channels.base import MISSING
from redraft.constants import CONF, TASKS
from redraft.engine import questions
from redraft.engine.effects import TaskGroup
from redraft.engine.model.addresses import PUSH, inside, is_sent, path_of, task_id
from redraft.engine.model.fields import Values, View, Writes
from redraft.engine.model.plan import Node
from redraft.engine.model.records import DONE, EMPTY, Checkpoint, Record
from redraft.engine.ports import Calls, Revision
from redraft.engine.run import Run
from redraft.engine.writer import Writer
from redraft.engine.writes import read_result, warn_of_unknown
from redraft.errors import GraphBubbleUp, UnknownClassError, is_invalid_resume
from redraft.managed.base import Progress
from redraft.types import Interrupt, TimeoutPolicy

_KEPT_BY_A_RETRY = ("read_store", "wrote_store", "repeated", "tokens", "seconds")


class Task:
    """A node being run. Its `record` is what is stored of it; the rest ends with the process."""

    arg: Any = MISSING
    """Its own input, where that is not the state."""
    caller: Task | None = None
    """For a task function: the task that called it."""
    timeout: TimeoutPolicy | None = None
    revision: Revision | None = None
    """How it differs from a fresh run, during a correction."""
    attempt: int = 1
    first_attempt_at: float | None = None
    resumes: bool = False
    """Whether the graphs and task functions that it calls may have begun before."""
    was_waiting: bool = False
    """Its step had ended in a pause, so anyone could see where its subgraphs wait."""
    over: bool = False
    """Nobody waits for it any longer, though its code may still be running."""
    alive_at: float = 0.0
    cached: bool = False
    was_handed: bool = False
    """Its result is a `Command` that a subgraph addressed to it."""
    folded: Values | None = None
    """The changes that its writes make by themselves, if a router has needed them."""
    shown: Writes | None = None
    """The writes as the node gave them, where they were prepared for their reducer."""
    group: TaskGroup | None = None
    """The task functions that it has called."""
    unstored: Sequence[Writer] = ()
    """The subgraphs that ended under `durability="exit"`."""
    ledger: Calls | None = None
    """The record of its calls, from the first of them on."""
    entry: Any = None
    """For a task function: where in its caller's code it was started."""
    runner: object = None
    """The thread or asyncio task that its code began on."""
    is_aside: bool = False
    """It runs a router for an edit, outside any step."""
    callbacks: Any = None
    span: Any = None
    _id = ""
    _config: dict[str, Any] | None = None
    _runtime: Any = None

    def __init__(self, run: Run, head: Checkpoint, node: Node, record: Record) -> None:
        self.run, self.head, self.node, self.record = run, head, node, record

    @property
    def key(self) -> str:
        return self.record.key

    @property
    def name(self) -> str:
        return self.record.name

    def again(self, node: Node | None = None) -> Task:
        """Return a fresh attempt. This one's code, if still running, can no longer affect the run."""
        self.over = True
        record = self.record.restarted()
        for name in _KEPT_BY_A_RETRY:
            setattr(record, name, getattr(self.record, name))
        task = Task(self.run, self.head, node or self.node, record)
        task.arg, task.caller, task.timeout, task.revision = (
            self.arg,
            self.caller,
            self.timeout,
            self.revision,
        )
        task.entry = self.entry
        task.attempt, task.first_attempt_at, task.resumes = self.attempt + 1, self.first_attempt_at, True
        return task

    def apply(self, decision: Record | Revision) -> None:
        """Take on a correction's decision: the record that stands for this task, or how to run it."""
        if isinstance(decision, Record):
            if decision.writes is not self.record.writes:
                self.shown = None
            self.record = decision
        else:
            self.revision = decision
            self.record.source = decision.source or self.record.source

    def number(self, kind: str) -> int:
        """Count this task's questions, calls or subgraphs, from any thread."""
        counters: dict[str, Iterator[int]] = vars(self).setdefault("_counters", {})
        counter = counters.setdefault(kind, count())
        return next(counter) if self.ledger is None else self.ledger.number(kind, counter)

    def number_graph(self) -> int:
        """Count the graphs that this task calls in the present scope."""
        return self.number(f"graph{SCOPE.get()}")

    def note_in_calls(self, name: str, value: Any = True) -> None:
        if self.ledger is not None:
            self.ledger.note_in_calls(name, value)

    def note_failure(self, error: Exception, *, is_retried: bool = False) -> None:
        if self.ledger is not None and not (isinstance(error, GraphBubbleUp) or is_invalid_resume(error)):
            self.ledger.fail(error, is_retried=is_retried)

    @property
    def id(self) -> str:
        if not self._id:
            run = self.run
            if run.parent is not None and run.writer.journal is None:
                # A graph that keeps nothing starts over on resume, and must ask under the same ids.
                self._id = task_id(str(self.head.step), run.ns, self.key)
            else:
                self._id = self.head.task_id(run.ns, self.key)
        return self._id

    @property
    def ns(self) -> str:
        return inside(self.caller.ns if self.caller else self.run.ns, self.name, self.id)

    @property
    def outer(self) -> Task | None:
        return self.caller or self.run.parent

    @property
    def owner(self) -> Task:
        """The task of a node that this is, or that called this task function."""
        return self if self.caller is None else self.caller.owner

    def lineage(self) -> list[Task]:
        """Return this task and those around it, from the inside out."""
        tasks = [self]
        while (outer := tasks[-1].outer) is not None:
            tasks.append(outer)
        return tasks

    @property
    def triggers(self) -> tuple[str, ...]:
        return (PUSH,) if self.caller or is_sent(self.key) else self.node.triggers

    def input(self) -> Any:
        """Return what the node is called with."""
        head, view = self.head, self.node.view
        if self.arg is not MISSING or view is None:
            if head.opaque:
                self._require_classes(("",))
            return self.arg
        if head.opaque:
            self._require_classes(view.names)
        return view(head.values, head.step + 1, self.run.stop)

    def _require_classes(self, names: Iterable[str]) -> None:
        for name in names:
            if missing := self.head.opaque.get(name):
                where = f"field {name!r}" if name else "its input"
                raise UnknownClassError(
                    f"Node {self.name!r} of thread {self.run.writer.thread_id!r} cannot be given {where}: "
                    f"it holds a {missing}, a class that is not loaded. "
                    "Import it, or name it in the state's schema."
                )

    def take(self, result: Any) -> None:
        """Read the node's result into its record."""
        record, fields = self.record, self.run.plan.fields
        if type(result) is dict and self.node.view is not None and result and fields.keys.issuperset(result):
            writes = [*result.items()]
        else:
            writes = self._read(result)
        if record.writes:
            writes = record.writes + writes
        if fields.prepared:
            self.shown, writes = writes, fields.prepare(writes)
        record.writes = writes

    def _read(self, result: Any) -> Writes:
        plan, node, record = self.run.plan, self.node, self.record
        if node.to_writes is not None:
            return node.to_writes(result)
        # A subgraph is given its parent's whole state and returns its own, so unknown keys are no mistake.
        if node.action is None:
            who = "The input" if self.run.parent is None else None
            writes, record.goto = read_result(plan, result, who, plan.input_keys)
        else:
            who = None if record.children or node.is_graph else f"Node {self.name!r}"
            writes, record.goto = read_result(plan, result, who, plan.fields.by_name, node)
        return writes

    def state_for(self, view: View) -> Any:
        """Return what a router sees: the state after this task's own writes."""
        head, fields = self.head, self.run.plan.fields
        if self.folded is None:
            frontier = head.frontier
            is_alone = len(frontier.due) + len(frontier.sends) == 1 and not self.node.guarded
            self.folded = fields.fold(head.values, self.record.live_writes, trial=not is_alone)
        return view(fields.merge(head.values, self.folded), head.step + 1, self.run.stop)

    @property
    def metadata(self) -> dict[str, Any]:
        run = self.run
        metadata = {
            **run.options.config.get("metadata", EMPTY),
            "langgraph_step": self.head.step + 1,
            "langgraph_node": self.node.name,
            "langgraph_triggers": self.triggers,
            "langgraph_path": path_of(self.key),
            "langgraph_checkpoint_ns": self.ns,
            **(self.node.metadata or EMPTY),
        }
        if run.parent is not None:
            metadata.setdefault("checkpoint_ns", run.parent.ns)
        return metadata

    @property
    def parents(self) -> dict[str, str]:
        return {**self.run.writer.notes.get("parents", EMPTY), self.run.ns: self.head.stamp()}

    @property
    def config(self) -> dict[str, Any]:
        if self._config is None:
            self._config = self._make_config()
        return self._config

    def _make_config(self) -> dict[str, Any]:
        given, host = self.run.options.config, self.run.services.host
        configurable = {
            **given[CONF],
            **host.configurable(self),
            "checkpoint_map": self.parents,
            "checkpoint_id": None,
            "checkpoint_ns": self.ns,
            TASK_KEY: self,
        }
        config = {**given, "metadata": self.metadata, CONF: configurable}
        if (callbacks := self.callbacks or host.callbacks(self)) is not None:
            config["callbacks"] = callbacks
        if self.node.tags:
            config["tags"] = [*config.get("tags", ()), *self.node.tags]
        return config

    def report_to(self, callbacks: Any) -> None:
        """Nest what the task's code does from now on under this callback run."""
        self.callbacks, self._config = callbacks, None

    @property
    def runtime(self) -> Any:
        if self._runtime is None:
            self._runtime = self.run.services.host.runtime(self)
        return self._runtime

    def let_go(self) -> None:
        """Drop what refers back to it, or the state would outlive the run until the next collection."""
        self._config = self._runtime = None

    def heartbeat(self) -> None:
        for task in self.lineage():
            task.alive_at = monotonic()

    def progress(self) -> None:
        """Note a sign of life that the node did not give on purpose."""
        for task in self.lineage():
            if task.timeout is not None and task.timeout.refresh_on == "auto":
                task.alive_at = monotonic()

    def read(self, fresh: bool = False) -> dict[str, Any]:
        self.note_in_calls("read_state")
        return self.owner._read_state(fresh)

    def _read_state(self, fresh: bool) -> dict[str, Any]:
        fields, values, writes = self.run.plan.fields, self.head.values, self.record.writes
        self.record.read_all = True
        if fresh and writes:
            values = fields.merge(values, fields.try_fold(values, writes))
        state: dict[str, Any] = fields.select(values, fields.names)
        progress = Progress(self.head.step + 1, self.run.stop)
        return state | {name: manager.get(progress) for name, manager in fields.managed.items()}

    def write(self, writes: Iterable[tuple[str, Any]]) -> None:
        writes = list(writes)
        self.note_in_calls("writes", [list(write) for write in writes])
        self.owner._write(writes)

    def _write(self, writes: Writes) -> None:
        if self.over:
            return
        plan, record = self.run.plan, self.record
        self.progress()
        warn_of_unknown(plan, (name for name, _ in writes), f"Node {self.name!r}")
        added = plan.fields.prepare([write for write in writes if write[0] in plan.fields.by_name])
        with questions.LOCK:
            record.routes = [*record.routes, *(value for name, value in writes if name == TASKS)]
            record.writes = record.writes + added

    def ask(self, question: Any, schema: Any) -> Any:
        return questions.ask(self, question, schema)

    def ask_aside(self, topic: str, question: Any, schema: Any, holds: questions.Holds | None = None) -> Any:
        """Ask apart from the node's own questions, which keep their positions."""
        with scope(f"review {topic}"):
            return questions.ask(self, question, schema, is_own=False, holds=holds)

    def note_store_use(self, *, write: bool) -> None:
        self.note_in_calls("wrote_store" if write else "read_store")
        if write:
            self.record.wrote_store = True
        else:
            self.record.read_store = True

    def note_tokens(self, tokens: int) -> None:
        for task in self.lineage():
            task.record.tokens += tokens

    def note_repeat(self) -> None:
        """Note that a person lets this task repeat a side effect."""
        for task in self.lineage():
            task.record.repeated = True

    def note_tool_results(self, messages: Sequence[Any]) -> None:
        """Keep the results of the tool calls that finished beside one that did not."""
        record = self.owner.record
        with questions.LOCK:
            by_call = {message.tool_call_id: message for message in (*record.tool_results, *messages)}
            record.tool_results = list(by_call.values())

    def note_questions(self, asked: Sequence[Interrupt]) -> None:
        """Keep open the questions of a graph that this task called, and that failed beside them."""
        with questions.LOCK:
            record = self.owner.record
            if new := [question for question in asked if question.id not in record.all_questions]:
                record.interrupts = [*record.interrupts, *new]

    def note_unstored(self, subgraph: Writer) -> None:
        self.owner.unstored = [*self.owner.unstored, subgraph]

    def note_subgraph(self, ns: str, *, must_enter: bool) -> None:
        """Note a graph that this task calls, so that its steps can be found."""
        record = self.owner.record
        self.note_in_calls("children", [ns])
        with questions.LOCK:
            record.children = [*record.children, ns]
        if must_enter:
            for task in self.lineage():
                task.record.must_enter = True

    @property
    def has_let_go(self) -> bool:
        # A job that acts must not slip past the question at which its node has just paused.
        is_held = self.run.root.reuse is not None or (self.ledger is not None and self.ledger.has_question())
        return self.over and (self.record.status == DONE or not is_held)

    def hand_over(self, work: Callable[..., Any], name: str) -> Callable[..., Any]:
        return self.run.services.host.in_own_lane(self, work, name) if self.run.is_recorded else work

    def wants(self, mode: str) -> bool:
        return mode in self.run.listeners.modes

    def emit(self, mode: str, data: Any) -> None:
        if not self.over:
            self.progress()
            self.run.emit(mode, data)
