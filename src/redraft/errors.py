"""Every error that Redraft raises on purpose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from redraft.types import Command, Interrupt

__all__ = [
    "ConflictError",
    "DamagedRecordError",
    "EditDeniedError",
    "EmptyChannelError",
    "EmptyInputError",
    "ErrorCode",
    "GraphBubbleUp",
    "GraphDrained",
    "GraphInterrupt",
    "GraphRecursionError",
    "InvalidAnswerError",
    "InvalidEditError",
    "InvalidUpdateError",
    "MissingNodeError",
    "NodeCancelledError",
    "NodeError",
    "NodeInterrupt",
    "NodeTimeoutError",
    "ParentCommand",
    "ReplayError",
    "StorageError",
    "TaskNotFound",
    "ThreadAccessError",
    "ThreadBusyError",
    "ThreadNotFoundError",
    "UnfinishedCorrectionError",
    "UnknownClassError",
    "UnknownInterruptError",
    "UnstorableValueError",
    "UnsupportedError",
    "is_invalid_resume",
]


class ErrorCode(Enum):
    GRAPH_RECURSION_LIMIT = "GRAPH_RECURSION_LIMIT"
    INVALID_CONCURRENT_GRAPH_UPDATE = "INVALID_CONCURRENT_GRAPH_UPDATE"
    INVALID_GRAPH_NODE_RETURN_VALUE = "INVALID_GRAPH_NODE_RETURN_VALUE"
    MULTIPLE_SUBGRAPHS = "MULTIPLE_SUBGRAPHS"
    INVALID_CHAT_HISTORY = "INVALID_CHAT_HISTORY"


def create_error_message(*, message: str, error_code: ErrorCode) -> str:
    return f"{message} [{error_code.value}]"


class GraphBubbleUp(Exception):
    """Control flow that passes through nodes. Code that catches `Exception` must raise these again."""


class GraphInterrupt(GraphBubbleUp):
    """A pause on its way up to the outermost graph."""

    def __init__(self, interrupts: Sequence[Interrupt] = ()) -> None:
        super().__init__(interrupts)


class NodeInterrupt(GraphInterrupt):
    """The older way to pause from a node. Prefer `interrupt()`, which can be answered."""

    def __init__(self, value: Any, id: str | None = None) -> None:
        from redraft.types import Interrupt

        super().__init__([Interrupt(value) if id is None else Interrupt(value, id)])


class GraphDrained(GraphBubbleUp):
    """The run stopped between steps, as `RunControl.request_drain` asked. It can be continued."""

    def __init__(self, reason: str = "shutdown") -> None:
        self.reason = reason
        super().__init__(f"Graph drained: {reason}")


class ParentCommand(GraphBubbleUp):
    """A `Command` on its way up to the graph that it addresses."""

    args: tuple[Command[Any]]

    def __init__(self, command: Command[Any]) -> None:
        super().__init__(command)


class GraphRecursionError(RecursionError):
    """The run took more steps than `recursion_limit` allows."""


class InvalidUpdateError(Exception):
    """A write cannot be applied to the state."""


class EmptyInputError(Exception):
    """There is no input, and no stored run to continue."""


class EmptyChannelError(Exception):
    """A channel was read before anything was written to it."""


class TaskNotFound(Exception):
    """No task has the given id."""


class MissingNodeError(ValueError):
    """A stored thread is due to run a node that the graph no longer has."""


class UnknownInterruptError(Exception):
    """An answer names no open question."""

    def __init__(
        self, message: str, *, reason: str, interrupt_ids: Sequence[str] = (), pending_ids: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.interrupt_ids = tuple(interrupt_ids)
        self.pending_ids = tuple(pending_ids)


@dataclass(frozen=True, slots=True)
class NodeError:
    """What an error handler is told: which node failed, and how."""

    node: str
    error: BaseException


class NodeCancelledError(Exception):
    """A node raised `CancelledError` although nobody cancelled the run."""

    def __init__(self, node: str, message: str | None = None) -> None:
        super().__init__(message or f"Node {node!r} raised asyncio.CancelledError")
        self.node = node


class NodeTimeoutError(Exception):
    """One attempt at a node ran, or sat idle, for longer than its policy allows."""

    def __init__(
        self,
        node: str,
        elapsed: float,
        *,
        kind: Literal["idle", "run"],
        idle_timeout: float | None = None,
        run_timeout: float | None = None,
    ) -> None:
        self.node, self.elapsed, self.kind = node, elapsed, kind
        self.idle_timeout, self.run_timeout = idle_timeout, run_timeout
        self.timeout = idle_timeout if kind == "idle" else run_timeout
        super().__init__(f"Node {node!r} exceeded its {kind} timeout of {self.timeout}s after {elapsed:.3f}s")


def is_invalid_resume(error: BaseException) -> bool:
    """Say whether an error is the refusal of an answer that does not fit its `response_schema`."""
    seen: set[int] = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        if getattr(cause, "_invalid_resume", False):
            return True
        seen.add(id(cause))
        cause = cause.__cause__
    return False


class UnsupportedError(NotImplementedError):
    """Redraft does not offer this feature, or not with this saver."""


class _FieldError(Exception):
    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class EditDeniedError(_FieldError):
    """The field is not editable, or not by these roles."""


class InvalidEditError(_FieldError, ValueError):
    """The edit names an unknown field or step, has the wrong type, or failed the field's check."""


class InvalidAnswerError(InvalidEditError):
    """An answer does not fit the JSON Schema of its question, which stays open."""

    _invalid_resume = True


class ThreadAccessError(Exception):
    """A call could not get at a thread as it meant to, because of its database or of another caller."""

    node: str | None = None
    """The node that was running, if the error came out of one. It may then concern another thread."""


class ConflictError(ThreadAccessError):
    """The thread is no longer where the caller expected it. Read it again, then decide."""


class ThreadBusyError(ConflictError):
    """A run is executing on the thread."""


class UnfinishedCorrectionError(ConflictError):
    """The thread takes no new input until its correction is finished or rejected."""


class ThreadNotFoundError(LookupError):
    """No thread has this id."""


class StorageError(ThreadAccessError):
    """The database could not be read or written. The thread stays at its last commit."""


class DamagedRecordError(StorageError):
    """Stored bytes are not what was written."""


class UnstorableValueError(TypeError):
    """A value has a type, size or depth that cannot be stored."""


class UnknownClassError(TypeError):
    """A stored value is of a class that this process has not loaded."""


class ReplayError(Exception):
    """A thread or a case cannot be replayed or exported. The message says why."""
