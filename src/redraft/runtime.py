"""What a node is told about its own run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from redraft._context import CURRENT

if TYPE_CHECKING:
    from redraft.store.base import BaseStore
    from redraft.types import StreamWriter

__all__ = ["BaseUser", "ExecutionInfo", "RunControl", "Runtime", "ServerInfo", "get_runtime"]

ContextT = TypeVar("ContextT")


class BaseUser(Protocol):
    """Whoever a server authenticated."""

    @property
    def identity(self) -> str: ...


@dataclass(frozen=True, slots=True)
class ExecutionInfo:
    """Where this attempt stands. `task_id` is the same on every retry and resume of a task."""

    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    thread_id: str | None = None
    run_id: str | None = None
    node_attempt: int = 1
    node_first_attempt_time: float | None = None

    def patch(self, **overrides: Any) -> ExecutionInfo:
        return replace(self, **overrides)


@dataclass(frozen=True, slots=True)
class ServerInfo:
    """Whose run a server is executing."""

    assistant_id: str
    graph_id: str
    user: Any = None


class RunControl:
    """Lets any thread ask a run to stop after its current step."""

    __slots__ = ("drain_reason",)

    def __init__(self) -> None:
        self.drain_reason: str | None = None

    def request_drain(self, reason: str = "shutdown") -> None:
        """Have the run raise `GraphDrained` after its current step. It can be continued later."""
        self.drain_reason = reason

    @property
    def drain_requested(self) -> bool:
        return self.drain_reason is not None


def _ignore(*_: Any) -> None:
    """Stands in for a writer or heartbeat where there is no run."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Runtime(Generic[ContextT]):
    """A run's context and services. A node gets it by naming a parameter `runtime`.

    Attributes:
        context: What the call gave as `context`.
        store: The graph's store, if it has one.
        stream_writer: Sends its argument to the `custom` stream.
        heartbeat: Tells an `idle_timeout` that the node is alive.
        previous: What an entrypoint saved in the thread's run before.
        execution_info: The ids of this task, and which attempt this is.
        server_info: The assistant and the user, in a run that a server executes.
        control: The call's `RunControl`, if it has one.
    """

    context: ContextT = None  # type: ignore[assignment]
    store: BaseStore | None = None
    stream_writer: StreamWriter = _ignore
    heartbeat: Callable[[], None] = _ignore
    previous: Any = None
    execution_info: ExecutionInfo | None = None
    server_info: ServerInfo | None = None
    control: RunControl | None = None

    def merge(self, other: Runtime[ContextT]) -> Runtime[ContextT]:
        """Return a copy with whatever `other` sets."""
        theirs = ((name, getattr(other, name)) for name in self.__dataclass_fields__)
        return replace(self, **{name: v for name, v in theirs if v is not None and v is not _ignore})

    def override(self, **overrides: Any) -> Runtime[ContextT]:
        return replace(self, **overrides)

    def patch_execution_info(self, **overrides: Any) -> Runtime[ContextT]:
        if self.execution_info is None:
            raise RuntimeError("Cannot patch execution_info before it has been set")
        return replace(self, execution_info=self.execution_info.patch(**overrides))

    @property
    def drain_requested(self) -> bool:
        return self.control is not None and self.control.drain_requested

    @property
    def drain_reason(self) -> str | None:
        return self.control.drain_reason if self.control else None


DEFAULT_RUNTIME: Runtime[Any] = Runtime()


def get_runtime(context_schema: type[ContextT] | None = None) -> Runtime[ContextT]:
    """Return the runtime of the running node. `context_schema` only informs type checkers."""
    task = CURRENT.get()
    if task is None:
        raise RuntimeError(
            "get_runtime() was called outside a running graph. Call it in a node, tool or task."
        )
    runtime: Runtime[ContextT] = task.runtime
    return runtime
