"""What the engine needs from the layers above it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from redraft.engine.effects import Effect, Steps, TaskGroup
from redraft.engine.model.fields import Values
from redraft.engine.model.notes import Notes
from redraft.engine.model.plan import Node, Plan, Router
from redraft.engine.model.records import Answered, AuditRecord, Checkpoint, Record, ThreadStatus
from redraft.types import Durability, Interrupt, Send

if TYPE_CHECKING:
    from redraft.engine.options import CallOptions
    from redraft.engine.run import Run
    from redraft.engine.task import Task


class Recorder(Protocol):
    """Keeps one graph's checkpoints and tasks. Nothing is durable until its journal commits."""

    def task(self, record: Record) -> None:
        """Keep a task of the current checkpoint. Called from any thread."""

    def checkpoint(self, head: Checkpoint, changed: Iterable[str], finished: Sequence[Record] = ()) -> None:
        """Give `head` an id and keep it, with the not yet kept tasks of its parent and its own `tasks`."""

    def amend(self, head: Checkpoint, changed: Iterable[str]) -> None:
        """Keep a change to the values or frontier of the current checkpoint, made before its step ends."""

    def settle(self, head: Checkpoint, *, undo: bool = False) -> None:
        """Compare the values with what was kept. Keep any change made in place, or `undo` it."""

    def flush(self, head: Checkpoint) -> None:
        """Keep what `durability="exit"` held back."""


class Journal(Protocol):
    """One call's access to one thread."""

    thread_id: str
    is_log: bool
    """False for a saver that keeps whole checkpoints, and so offers no `acts` or `lines`."""
    is_inherited: bool
    """True in a process that was forked during the run. Its parent goes on, so it must not end the run."""

    @property
    def status(self) -> ThreadStatus | None:
        """The thread's status when it was opened, where the saver keeps one."""

    def open(self) -> Steps[None]:
        """Get ready to write. Raise `ThreadBusyError` if a run is executing."""

    def load(self, ns: str, checkpoint_id: str | None = None, *, before: str | None = None) -> Steps[Any]:
        """Return a `Checkpoint`: the named one, or the latest (before another). None if there is none.

        Once the latest has been loaded, new ids sort after it.
        """

    def history(
        self, ns: str, before: str | None, limit: int, metadata: Mapping[str, Any] | None
    ) -> Steps[list[Checkpoint]]:
        """Return up to `limit` checkpoints whose metadata matches, newest first."""

    def recorder(self, ns: str, plan: Plan, head: Checkpoint | None, durability: Durability) -> Recorder:
        """Start keeping what follows `head`, which `load` returned."""

    def branch_off(self, ns: str) -> None:
        """Make the next checkpoint stand alone, even if its parent is the latest."""

    def audit(self, act: AuditRecord) -> None: ...

    def acts(self) -> Steps[list[AuditRecord]]: ...

    def line(self, ns: str) -> Steps[dict[str, Checkpoint]]:
        """Return all the checkpoints of a namespace, by id. Their values are decoded when first used."""

    def lines(self, but: Container[str]) -> Steps[dict[str, dict[str, Checkpoint]]]:
        """Return the `line` of every namespace `but` some."""

    def commit(self, sync: bool) -> Effect | None:
        """Commit what has gathered. Return the effect that does so, if it needs one.

        The first commit claims the thread, or raises `ConflictError` if that has changed since `open`.
        """

    def close(self, status: ThreadStatus, next: Sequence[str], questions: Sequence[Interrupt]) -> Steps[None]:
        """Commit to disk, and end the claim. Without a claim, this fails as a first commit would."""

    def park(self, consumer: object | None, group: TaskGroup | None = None) -> None:
        """Say that the run waits for its stream's consumer, while `group` works; or, with None, goes on."""

    def drop(self, *, abandoned: bool = False) -> None:
        """End the claim without I/O. What was not committed is lost."""


class Guard(Protocol):
    """The field policy, for one caller on one thread."""

    @property
    def is_declared(self) -> bool:
        """Whether the graph says who may change what."""

    def screen(self, before: Values, update: Any) -> None:
        """Refuse an update, as it was given, before its unknown keys are dropped and its reducers run."""

    def check(self, before: Values, after: Values) -> Values:
        """Return the values to store for a change, unless the policy or the schema refuses it."""


class Routing(Protocol):
    """Calls routers for an edit, outside any step."""

    def choose(self, node: Node, router: Router, values: Values) -> Steps[list[str | Send]]:
        """Return where a router leads from this state."""

    def may_read(self, router: Router, names: Collection[str]) -> bool:
        """Say whether a router's choice may depend on any of these fields."""


class Observer(Protocol):
    """Sees a run's nodes and routers, as a tracer does. Each method wraps `body`."""

    def node(self, task: Task, argument: Any, body: Steps[Any]) -> Steps[Any]: ...

    def router(self, task: Task, router: Router, state: Any, body: Steps[Any]) -> Steps[Any]: ...

    def resumed(self) -> Steps[None]:
        """Learn that the run goes on from a stored checkpoint."""


class FunctionCall(Protocol):
    """The call of a task function, for the record of calls."""

    def replay(self) -> Steps[tuple[Any] | None]:
        """Return the recorded result, if there is one."""

    def keep(self, record: Record) -> bool:
        """Record how the function ended, and say whether its result can be stored."""


class Calls(Protocol):
    """The record of the model, tool and task calls of one attempt at a task."""

    def number(self, kind: str, counter: Iterator[int]) -> int:
        """Take a number from a counter of the task, so that a replayed call shifts no other's."""

    def note_in_calls(self, name: str, value: Any = True) -> None:
        """Tell the calls that are under way in this code what it has done."""

    def note_question(self) -> bool:
        """Note that a person may see what the calls so far gave. Say if a model has since written anew."""

    def require_no_question(self, error: BaseException | None) -> None:
        """Once the node has ended: pause for its calls' questions, which its code may have caught."""

    def has_question(self) -> bool:
        """Say whether one of its calls has asked a question."""

    def has_asked_in_vain(self) -> bool:
        """Once the node has paused: say whether a call has settled what one beside it asked about."""

    def finish(self) -> None:
        """Learn that the node has returned."""

    def fail(self, error: Exception, *, is_retried: bool) -> None:
        """Learn that the attempt has failed, and note which of its calls the next must make afresh."""


class Revision(Protocol):
    """The decision that a task of a recompute has to run, and what its earlier run has left it."""

    source: str | None
    """The id of the recorded step that it runs again."""
    earlier_answers: Sequence[tuple[Any, Any]]
    """The values of that step's questions, with their answers, if those still apply."""
    skips_cache: bool

    def keep(self, task: Task) -> Steps[Record | None]:
        """Before the node is called: return its earlier record, if a person wants that to stand."""

    def note_effects(self, task: Task) -> None:
        """After the node was called, however that ended."""

    def can_hold(self, task: Task) -> Steps[bool]:
        """Say whether the node's result can wait, should `settle` pause."""

    def settle(self, task: Task) -> Steps[Record]:
        """Return the task's record with the corrections that still apply. It may ask a person."""

    def reuse_in(self, run: Run) -> Steps[Reuse]:
        """Return what a graph that the task calls may reuse."""


class Reuse(Protocol):
    """The recorded steps that one run of one graph may reuse after a correction."""

    @property
    def calls(self) -> Any:
        """The recorded calls that its tasks may reuse."""

    def catch_up(self, run: Run) -> Steps[None]:
        """Between two steps: do again what people did at this point of the old branch."""

    def was_approved(self, run: Run) -> bool:
        """Say whether a person has passed a breakpoint in this very state."""

    def decide(
        self, tasks: Sequence[Task], only: Container[str] | None = None
    ) -> Mapping[str, Record | Revision]:
        """Return, by key, the record that stands for a task or how to run it.

        A step's tasks are decided together, since each recorded step may stand for just one.
        """


class Replayer(Protocol):
    """Takes a stored thread through today's code. Every graph that runs meanwhile finds it in `REPLAY`."""

    @property
    def saver(self) -> Any:
        """Takes the place of every saver."""

    def follow(self, run: Run) -> Reuse:
        """Return what leads a run along its record."""

    def answer(self, task: Task, question: Interrupt) -> Answered | None:
        """Return the recorded answer to a question."""

    def refuse(self, kind: str, name: str) -> NoReturn:
        """Stop at a call of a model or a tool that is made outside any task, and so can have no record."""


class Host(Protocol):
    """Makes what the engine hands on without knowing it, each when it is first needed."""

    def runtime(self, task: Task) -> Any: ...

    def callbacks(self, task: Task) -> Any:
        """Return LangChain's callbacks for a task that no tracer watches, or None."""

    def configurable(self, task: Task) -> Mapping[str, Any]:
        """Return further keys for the `configurable` of a task."""

    def reopen_calls(self, task: Task) -> None:
        """Give a task that starts again its `ledger`, if it has made calls before."""

    def in_own_lane(self, task: Task, work: Callable[..., Any], name: str) -> Callable[..., Any]:
        """Give work that a task hands to a plain thread its place among the task's calls."""

    def function_call(self, task: Task) -> FunctionCall | None:
        """Begin to record the call of a task function, from its caller's code."""

    def note_node_run(self, task: Task, seconds: float, error: Exception | None) -> None:
        """Record the run of a node with `rerun="ask"`, which is an effect."""

    def settings_print(self, node: Node, *, calls_graphs: bool) -> bytes:
        """Return a digest of the prompts, models and other settings that a node's code refers to."""

    def reconfigure(self, options: CallOptions, notes: Notes) -> CallOptions:
        """Return a call's options with the settings that an earlier run has stored."""

    def cache_key(self, task: Task, argument: Any) -> Any: ...

    def fields_read_by(self, router: Router) -> Collection[str] | None:
        """Return the fields that a router's choice may depend on, or None for all."""

    def reuse(self, run: Run) -> Steps[Reuse | None]:
        """Return what a run on a corrected branch may reuse."""
