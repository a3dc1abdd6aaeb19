"""One attempt at one node, and all that the node's code can ask of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from time import monotonic
from typing import Any

from redraft._context import TASK_KEY, config_hooks
from redraft.channels.base import MISSING
from redraft.constants import CONF, TASKS
from redraft.engine import questions
from redraft.engine.effects import Steps, TaskGroup
from redraft.engine.model.addresses import PUSH, path_of, task_id
from redraft.engine.model.fields import Values, View, Writes
from redraft.engine.model.plan import Node
from redraft.engine.model.records import EMPTY, PENDING, Record
from redraft.engine.run import Run
from redraft.engine.writes import read_result, warn_of_unknown
from redraft.errors import UnknownClassError
from redraft.managed.base import Progress
from redraft.types import Interrupt, TimeoutPolicy


class Task(Record):
    __slots__ = (
        "run",
        "node",
        "head",
        "arg",
        "caller",
        "timeout",
        "over",
        "folded",
        "shown",
        "group",
        "reviser",
        "has_config",
    )

    arg: Any
    """Its own input, where that is not the state."""
    caller: Task | None
    """For a task function: the task that called it."""
    timeout: TimeoutPolicy | None
    over: bool
    """Nobody waits for it any longer, though its code may still be running."""
    folded: Values | None
    """The changes that its writes make by themselves, if a router has needed them."""
    shown: Writes | None
    """The writes as the node gave them, where they were prepared for their reducer."""
    group: TaskGroup | None
    reviser: Callable[[Task, Steps[Any]], Steps[Any]] | None
    """Wraps the node's call during a correction."""
    has_config: bool
    """Whether its `config` or its `runtime` was asked for."""
    attempt: int = 1
    first_attempt_at: float | None = None
    resumes: bool = False
    """Whether the graphs and task functions that it calls may have begun before."""
    alive_at: float = 0.0
    cached: bool = False
    callbacks: Any = None
    span: Any = None
    unstored: Sequence[Run] = ()
    """The subgraphs that ended under `durability="exit"`."""
    was_handed: bool = False
    """Its result is a `Command` that a subgraph addressed to it."""
    skips_cache: bool = False
    recalled: Any = None
    """What a correction knows of the graphs that this task calls."""
    prior: Mapping[int, tuple[Any, Any]] = {}
    """By position: the questions and answers of the step that this one runs again."""
    kept_calls: Mapping[str, Any] = EMPTY
    """By tool call id: the results that a person chose to keep."""
    _id = ""
    _config: dict[str, Any] | None = None
    _runtime: Any = None

    def __init__(self, run: Run, key: str, node: Node) -> None:
        self.key = key
        self.name = node.name
        self.run = run
        self.node = node
        self.head = run.head
        self.arg = MISSING
        self.status = PENDING
        self.writes = []
        self.seconds = 0.0
        self.fingerprint = b""
        self.over = self.has_config = False
        self.caller = self.timeout = self.reviser = self.group = self.folded = self.shown = None
        self.goto = self.routes = ()

    def again(self, node: Node | None = None) -> Task:
        """Return a fresh attempt. This one's code, if still running, can no longer affect the run."""
        self.over = True
        task = Task(self.run, self.key, node or self.node)
        lasting = (
            "caught",
            "read_store",
            "wrote_store",
            "arg",
            "caller",
            "timeout",
            "first_attempt_at",
            "interrupts",
            "answers",
            "head",
            "source",
        )
        for name in (*lasting, "reviser", "recalled", "prior", "kept_calls", "repeated", "tokens", "seconds"):
            setattr(task, name, getattr(self, name))
        task.name, task.attempt, task.resumes = self.name, self.attempt + 1, True
        return task

    def number(self, kind: str) -> int:
        """Count this task's questions, calls or subgraphs, from any thread."""
        counters: dict[str, Iterator[int]] = vars(self).setdefault("_counters", {})
        return next(counters.setdefault(kind, count()))

    @property
    def id(self) -> str:
        if not self._id:
            run = self.run
            if run.parent is not None and run.recorder is None:
                # A graph that keeps nothing starts over on resume, and must ask under the same ids.
                self._id = task_id(str(self.head.step), run.ns, self.key)
            else:
                self._id = self.head.task_id(run.ns, self.key)
        return self._id

    @property
    def ns(self) -> str:
        outer = self.caller.ns if self.caller else self.run.ns
        return f"{outer}|{self.name}:{self.id}" if outer else f"{self.name}:{self.id}"

    @property
    def outer(self) -> Task | None:
        return self.caller or self.run.parent

    @property
    def owner(self) -> Task:
        """The task of a node that this is, or that called this task function."""
        return self if self.caller is None else self.caller.owner

    def lineage(self) -> list[Task]:
        """Return this task and those around it, from the inside out."""
        tasks = [task := self]
        while (outer := task.caller or task.run.parent) is not None:
            tasks.append(task := outer)
        return tasks

    @property
    def triggers(self) -> tuple[str, ...]:
        return (PUSH,) if self.caller or self.key.startswith(":") else self.node.triggers

    def input(self) -> Any:
        head, view = self.head, self.node.view
        if head.opaque:
            self._require_classes(("",) if self.arg is not MISSING or view is None else view.names)
        if self.arg is not MISSING or view is None:
            return self.arg
        return head.values.copy() if view.copies else view(head.values, head.step + 1, self.run.stop)

    def _require_classes(self, names: Iterable[str]) -> None:
        for name in names:
            if missing := self.head.opaque.get(name):
                where = f"field {name!r}" if name else "its input"
                raise UnknownClassError(
                    f"Node {self.name!r} of thread {self.run.thread_id!r} cannot be given {where}: it holds "
                    f"a {missing}, a class that is not loaded. Import it, or name it in the state's schema."
                )

    def take(self, result: Any) -> None:
        """Read the node's result."""
        plan = self.run.plan
        fields = plan.fields
        if type(result) is dict and result and self.node.view is not None and fields.keys.issuperset(result):
            writes = [*result.items()]
        elif self.node.to_writes is not None:
            writes = self.node.to_writes(result)
        elif self.node.action is None:
            # A subgraph is given its parent's whole state.
            who = "The input" if self.run.parent is None else None
            writes, self.goto = read_result(plan, result, who, plan.input_keys)
        else:
            # A subgraph returns its whole state, private fields too.
            who = None if self.children or self.node.action.is_graph else f"Node {self.name!r}"
            writes, self.goto = read_result(plan, result, who, fields.by_name)
        if self.writes:
            writes = self.writes + writes
        if fields.prepared:
            self.shown, writes = writes, fields.prepare(writes)
        self.writes = writes

    def state_for(self, view: View) -> Any:
        """Return what a router sees: the state after this task's own writes."""
        head, fields = self.head, self.run.plan.fields
        if self.folded is None:
            frontier = head.frontier
            is_alone = len(frontier.due) + len(frontier.sends) == 1 and not self.node.guarded
            writes = self.live_writes if self.spent else self.writes
            self.folded = fields.fold(head.values, writes, trial=not is_alone)
        values = fields.merge(head.values, self.folded)
        return values if view.copies else view(values, head.step + 1, self.run.stop)

    @property
    def metadata(self) -> dict[str, Any]:
        run, ns = self.run, self.ns
        metadata = {
            **run.config.get("metadata", EMPTY),
            "langgraph_step": self.head.step + 1,
            "langgraph_node": self.node.name,
            "langgraph_triggers": self.triggers,
            "langgraph_path": path_of(self.key),
            "langgraph_checkpoint_ns": ns,
            **(self.node.metadata or EMPTY),
        }
        if run.parent is not None:
            metadata.setdefault("checkpoint_ns", run.parent.ns)
        return metadata

    @property
    def parents(self) -> dict[str, str]:
        return {**self.run.notes.get("parents", EMPTY), self.run.ns: self.head.stamp()}

    @property
    def config(self) -> dict[str, Any]:
        if (config := self._config) is None:
            run = self.run
            configurable = {
                **run.config[CONF],
                "checkpoint_map": self.parents,
                "checkpoint_id": None,
                "checkpoint_ns": self.ns,
                TASK_KEY: self,
            }
            for hook in config_hooks:
                hook(self, configurable)
            config = {**run.config, "metadata": self.metadata, CONF: configurable}
            if (callbacks := self.callbacks or run.make_callbacks(self)) is not None:
                config["callbacks"] = callbacks
            if self.node.tags:
                config["tags"] = [*config.get("tags", ()), *self.node.tags]
            self._config, self.has_config = config, True
        return config

    def report_to(self, callbacks: Any) -> None:
        """Nest what the task's code does from now on under this callback run."""
        self.callbacks, self._config = callbacks, None

    @property
    def runtime(self) -> Any:
        if (runtime := self._runtime) is None:
            runtime = self._runtime = self.run.make_runtime(self)
            self.has_config = True
        return runtime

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
        if self.caller is not None:
            return self.caller.read(fresh)
        fields, values = self.run.plan.fields, self.head.values
        self.read_all = True
        if fresh and self.writes:
            values = fields.merge(values, fields.fold(values, self.writes, whole_step=False, trial=True))
        state: dict[str, Any] = fields.select(values, fields.names)
        progress = Progress(self.head.step + 1, self.run.stop)
        return state | {name: manager.get(progress) for name, manager in fields.managed.items()}

    def write(self, writes: Iterable[tuple[str, Any]]) -> None:
        if self.caller is not None:
            return self.caller.write(writes)
        if self.over:
            return None
        plan, writes = self.run.plan, list(writes)
        self.progress()
        warn_of_unknown(plan, (name for name, _ in writes), f"Node {self.name!r}")
        self.routes = [*self.routes, *(value for name, value in writes if name == TASKS)]
        added = plan.fields.prepare([write for write in writes if write[0] in plan.fields.by_name])
        with questions.LOCK:
            self.writes = self.writes + added

    def ask(self, question: Any, schema: Any) -> Any:
        return questions.ask(self, question, schema)

    def called(self, child: Run) -> None:
        """Note a graph that this task calls, so that its steps can be found."""
        owner = self.owner
        with questions.LOCK:
            owner.children = [*owner.children, child.ns if child.journal is not None else ""]
        for task in self.lineage() if child.caller or child.before or child.after else ():
            task.must_enter = True

    def remember(self, question: Interrupt, answer: Any) -> None:
        if question.id not in self.answers:
            self.answers = {**self.answers, question.id: (question, answer)}

    def wants(self, mode: str) -> bool:
        return mode in self.run.modes

    def emit(self, mode: str, data: Any) -> None:
        if not self.over:
            self.progress()
            if mode in self.run.modes:
                self.run.emit(mode, data)
