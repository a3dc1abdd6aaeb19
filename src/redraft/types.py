"""The values that nodes and callers exchange with a graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    NotRequired,
    TypeAlias,
    TypedDict,
    TypeVar,
)

from redraft._context import CURRENT, when_imported
from redraft._hashing import hashlib
from redraft._tool_events import ToolsPayload, ToolsStreamPart

if TYPE_CHECKING:
    from datetime import timedelta
    from types import ModuleType

    from langchain_core.runnables import RunnableConfig

    from redraft.checkpoint.base import BaseCheckpointSaver

    Checkpointer: TypeAlias = BaseCheckpointSaver[Any] | bool | None
else:
    Checkpointer = Any

__all__ = [
    "All",
    "CachePolicy",
    "CheckpointPayload",
    "CheckpointStreamPart",
    "CheckpointTask",
    "Checkpointer",
    "Command",
    "CustomStreamPart",
    "DebugPayload",
    "DebugStreamPart",
    "Durability",
    "GraphOutput",
    "Interrupt",
    "MessagesStreamPart",
    "Overwrite",
    "PregelTask",
    "RetryPolicy",
    "Send",
    "StateSnapshot",
    "StateUpdate",
    "StreamMode",
    "StreamPart",
    "StreamWriter",
    "TaskPayload",
    "TaskResultPayload",
    "TasksStreamPart",
    "TimeoutPolicy",
    "ToolsPayload",
    "ToolsStreamPart",
    "TracePolicy",
    "UpdatesStreamPart",
    "ValuesStreamPart",
    "ensure_valid_checkpointer",
    "interrupt",
    "omit_payload",
]

N = TypeVar("N", bound=Hashable)
T = TypeVar("T")

All = Literal["*"]
Durability = Literal["sync", "async", "exit"]
StreamMode = Literal["values", "updates", "checkpoints", "tasks", "debug", "messages", "custom", "tools"]
StreamWriter = Callable[[Any], None]

UNNAMED_INTERRUPT = "placeholder-id"


def ensure_valid_checkpointer(checkpointer: Any) -> Checkpointer:
    is_class = isinstance(checkpointer, type)
    if (hasattr(checkpointer, "get_tuple") and not is_class) or isinstance(checkpointer, bool | None):
        return checkpointer  # type: ignore[no-any-return]
    got = f"the class {checkpointer.__name__}, not an instance" if is_class else type(checkpointer).__name__
    raise TypeError(
        f"Invalid checkpointer provided: got {got}. "
        "Pass a saver such as InMemorySaver(), or True, False or None."
    )


def default_retry_on(error: Exception) -> bool:
    """Retry what may be passing (lost connections, HTTP 5xx), but not mistakes in the program."""
    if isinstance(error, ConnectionError):
        return True
    if type(error).__name__ in ("HTTPStatusError", "HTTPError"):
        status = getattr(getattr(error, "response", None), "status_code", None)
        return status is None or 500 <= status < 600
    mistakes = (ValueError, TypeError, ArithmeticError, ImportError, LookupError, NameError, SyntaxError)
    return not isinstance(
        error, (*mistakes, RuntimeError, ReferenceError, StopIteration, StopAsyncIteration, OSError)
    )


class RetryPolicy(NamedTuple):
    """When, and how often, a failed node is tried again.

    Attributes:
        initial_interval: The seconds to wait before the first retry.
        backoff_factor: Multiplies the wait for each further retry.
        max_interval: The longest wait, in seconds.
        max_attempts: How many attempts to make, the first included.
        jitter: Add a little random time to each wait.
        retry_on: The classes of error to retry, or a function that judges an error. By default, those
            that may pass, such as a lost connection, and not mistakes such as a `ValueError`.
    """

    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool] = default_retry_on


@dataclass(frozen=True, slots=True, kw_only=True)
class TimeoutPolicy:
    """How long one attempt may take in all (`run_timeout`), and without a sign of life (`idle_timeout`)."""

    run_timeout: float | timedelta | None = None
    idle_timeout: float | timedelta | None = None
    refresh_on: Literal["auto", "heartbeat"] = "auto"

    @classmethod
    def coerce(cls, value: float | timedelta | TimeoutPolicy | None) -> TimeoutPolicy | None:
        """Return a checked policy in seconds. A bare duration is a `run_timeout`."""
        if value is None:
            return None
        policy = value if isinstance(value, TimeoutPolicy) else cls(run_timeout=value)
        if policy.refresh_on not in ("auto", "heartbeat"):
            raise ValueError("refresh_on must be 'auto' or 'heartbeat'")
        run, idle = _seconds(policy.run_timeout, "run_timeout"), _seconds(policy.idle_timeout, "idle_timeout")
        if run is None and idle is None:
            raise ValueError("A TimeoutPolicy needs a run_timeout or an idle_timeout")
        return cls(run_timeout=run, idle_timeout=idle, refresh_on=policy.refresh_on)


def _seconds(value: float | timedelta | None, name: str) -> float | None:
    if value is None:
        return None
    seconds = float(value) if isinstance(value, int | float) else value.total_seconds()
    if not seconds > 0:
        raise ValueError(f"{name} must be greater than 0")
    return seconds


def default_cache_key(*args: Any, **kwargs: Any) -> Any:
    """Key on the whole input."""
    return args, kwargs


@dataclass(frozen=True, slots=True, kw_only=True)
class CachePolicy:
    """Which calls of a node count as the same (`key_func`), and for how many seconds (`ttl`)."""

    key_func: Callable[..., Any] = default_cache_key
    ttl: int | None = None

    def __class_getitem__(cls, item: Any) -> type[CachePolicy]:
        return cls


@dataclass(frozen=True, slots=True, kw_only=True)
class TracePolicy:
    """Rewrites what callbacks and tracers see of a node's input and output."""

    process_inputs: Callable[[Any], Any] | None = None
    process_outputs: Callable[[Any], Any] | None = None


def omit_payload(_value: Any) -> dict[str, Any]:
    """Use in a `TracePolicy` to trace nothing of a payload."""
    return {}


@dataclass(slots=True, init=False)
class Interrupt:
    """An open question. Answer it with `Command(resume=answer)` or `Command(resume={id: answer})`."""

    value: Any
    id: str
    response_schema: Any = None

    def __init__(self, value: Any, id: str = UNNAMED_INTERRUPT, *, response_schema: Any = None) -> None:
        self.value, self.id, self.response_schema = value, id, response_schema

    @classmethod
    def from_ns(cls, value: Any, ns: str, *, response_schema: Any = None) -> Interrupt:
        digest = hashlib().blake2b(ns.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()
        return cls(value, digest, response_schema=response_schema)

    @property
    def interrupt_id(self) -> str:
        return self.id


def interrupt(value: Any, *, response_schema: Any = None) -> Any:
    """Pause the run with a question. Call it in a node, a tool or a task function.

    When the run continues, the node starts again from its first line, and its finished model and tool calls
    return their records.

    Args:
        value: What the person is shown. Put the values that they approve into it.
        response_schema: A type or a JSON Schema. An answer that does not fit leaves the question open.

    Returns:
        A copy of the answer that `Command(resume=...)` gave.

    Raises:
        GraphInterrupt: There is no answer yet. This is the pause, so do not swallow it.
        RuntimeError: No graph is running.
    """
    task = CURRENT.get()
    if task is None:
        raise RuntimeError("interrupt() was called outside a running graph. Call it in a node, tool or task.")
    return task.ask(value, response_schema)


class Send:
    """Asks for one task of a node in the next step. Return it from a router, or in a command's `goto`.

    Args:
        node: The node to run.
        arg: Its input, in place of the state.
        timeout: Replaces the node's own timeout for this task.
    """

    __slots__ = ("node", "arg", "timeout")

    def __init__(
        self, node: str, arg: Any, *, timeout: float | timedelta | TimeoutPolicy | None = None
    ) -> None:
        self.node, self.arg = node, arg
        self.timeout = None if timeout is None else TimeoutPolicy.coerce(timeout)

    def __hash__(self) -> int:
        return hash((self.node, self.arg, self.timeout))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Send):
            return NotImplemented
        return (self.node, self.arg, self.timeout) == (other.node, other.arg, other.timeout)

    def __repr__(self) -> str:
        timeout = f", timeout={self.timeout!r}" if self.timeout else ""
        return f"Send(node={self.node!r}, arg={self.arg!r}{timeout})"


class _CommandBase:
    """Gives `Command` a base of its own, since a class that derives from `object` alone cannot gain one."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Command(_CommandBase, Generic[N]):
    """As a node's result, updates the state and routes. As a run's input, answers a question.

    Attributes:
        graph: `Command.PARENT` addresses the graph around this one.
        update: Changes to the state, which go through the reducers.
        resume: The answer to the one open question, or a dict from the ids of questions to answers.
        goto: The nodes or Sends to run next, beside those that the node's edges lead to.
    """

    graph: str | None = None
    update: Any = None
    resume: Any = None
    goto: Send | Sequence[Send | N] | N = ()

    PARENT: ClassVar[Literal["__parent__"]] = "__parent__"

    def __repr__(self) -> str:
        given = ((field.name, getattr(self, field.name)) for field in fields(self))
        shown = (f"{name}={value!r}" for name, value in given if value is not None and value != ())
        return f"Command({', '.join(shown)})"


def _let_tools_return_commands(module: ModuleType) -> None:
    Command.__bases__ = (_CommandBase, module.ToolOutputMixin, *Command.__bases__[1:])


when_imported("langchain_core.messages.tool", _let_tools_return_commands)


@dataclass(slots=True)
class Overwrite:
    """A write that replaces the value of a field, passing its reducer by."""

    value: Any
    type: Literal["__overwrite__"] = "__overwrite__"


class StateUpdate(NamedTuple):
    """One update of `bulk_update_state`. Its members are the arguments of `update_state`."""

    values: Any
    as_node: str | None = None
    task_id: str | None = None


class PregelTask(NamedTuple):
    """A task as a `StateSnapshot` shows it."""

    id: str
    name: str
    path: tuple[Any, ...]
    error: Any = None
    interrupts: tuple[Interrupt, ...] = ()
    state: RunnableConfig | StateSnapshot | None = None
    result: Any = None


class StateSnapshot(NamedTuple):
    """A thread at one checkpoint.

    Attributes:
        values: The state.
        next: The nodes that are due. It is empty once the run has ended.
        config: Names this checkpoint. Its `checkpoint_id` is what `expect` takes.
        metadata: The `step`, the `source`, and the plain values of the call's config.
        created_at: When it was stored, as ISO text.
        parent_config: Names the checkpoint before it.
        tasks: The tasks of the next step, with their errors, questions and results so far.
        interrupts: The open questions.
    """

    values: Any
    next: tuple[str, ...]
    config: RunnableConfig
    metadata: dict[str, Any] | None
    created_at: str | None
    parent_config: RunnableConfig | None
    tasks: tuple[PregelTask, ...]
    interrupts: tuple[Interrupt, ...]


@dataclass(frozen=True)
class GraphOutput(Generic[T]):
    """What `invoke(version="v2")` returns."""

    value: T
    interrupts: tuple[Interrupt, ...] = ()

    def __getitem__(self, key: str) -> Any:
        if key == "__interrupt__":
            return self.interrupts
        if isinstance(self.value, dict):
            return self.value[key]
        try:
            return getattr(self.value, key)
        except AttributeError:
            raise KeyError(key) from None

    def __contains__(self, key: str) -> bool:
        if key == "__interrupt__":
            return bool(self.interrupts)
        return key in self.value if isinstance(self.value, dict) else hasattr(self.value, key)


class TaskPayload(TypedDict):
    id: str
    name: str
    input: Any
    triggers: Sequence[str]
    metadata: NotRequired[dict[str, Any]]


class TaskResultPayload(TypedDict):
    id: str
    name: str
    error: Any
    interrupts: list[dict[str, Any]]
    result: dict[str, Any]


class CheckpointTask(TypedDict):
    id: str
    name: str
    error: NotRequired[Any]
    result: NotRequired[Any]
    interrupts: NotRequired[Sequence[dict[str, Any]]]
    state: Any


class CheckpointPayload(TypedDict, Generic[T]):
    config: Any
    metadata: dict[str, Any]
    values: T
    next: list[str]
    parent_config: Any
    tasks: list[CheckpointTask]


DebugPayload: TypeAlias = dict[str, Any]


class ValuesStreamPart(TypedDict, Generic[T]):
    type: Literal["values"]
    ns: tuple[str, ...]
    data: T
    interrupts: tuple[Interrupt, ...]


class UpdatesStreamPart(TypedDict):
    type: Literal["updates"]
    ns: tuple[str, ...]
    data: dict[str, Any]


class MessagesStreamPart(TypedDict):
    type: Literal["messages"]
    ns: tuple[str, ...]
    data: tuple[Any, dict[str, Any]]


class CustomStreamPart(TypedDict):
    type: Literal["custom"]
    ns: tuple[str, ...]
    data: Any


class CheckpointStreamPart(TypedDict, Generic[T]):
    type: Literal["checkpoints"]
    ns: tuple[str, ...]
    data: CheckpointPayload[T]


class TasksStreamPart(TypedDict):
    type: Literal["tasks"]
    ns: tuple[str, ...]
    data: TaskPayload | TaskResultPayload


class DebugStreamPart(TypedDict, Generic[T]):
    type: Literal["debug"]
    ns: tuple[str, ...]
    data: DebugPayload


_AnyPart: TypeAlias = (
    ValuesStreamPart[T]
    | UpdatesStreamPart
    | MessagesStreamPart
    | CustomStreamPart
    | CheckpointStreamPart[T]
    | TasksStreamPart
    | DebugStreamPart[T]
    | ToolsStreamPart
)

if TYPE_CHECKING:
    StreamPart: TypeAlias = _AnyPart[T]
else:

    def __getattr__(name):
        """Make the alias on first use, since that loads typing_extensions."""
        if name != "StreamPart":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from typing_extensions import TypeAliasType

        return globals().setdefault(name, TypeAliasType(name, _AnyPart, type_params=(T,)))
