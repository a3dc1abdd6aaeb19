"""Names that savers written for LangGraph import."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

__all__ = ["ERROR", "INTERRUPT", "RESUME", "SCHEDULED", "TASKS", "ChannelProtocol", "SendProtocol"]

ERROR: Final = "__error__"
SCHEDULED: Final = "__scheduled__"
INTERRUPT: Final = "__interrupt__"
RESUME: Final = "__resume__"
TASKS: Final = "__pregel_tasks"

Value = TypeVar("Value", covariant=True)
Update = TypeVar("Update", contravariant=True)
Stored = TypeVar("Stored")


class _DeltaSnapshot(NamedTuple):
    """The whole value of a `DeltaChannel`. Redraft writes none, but the Redis saver tests for the class."""

    value: Any


class ChannelProtocol(Protocol[Value, Update, Stored]):
    """What a saver may assume of a channel."""

    @property
    def ValueType(self) -> Any: ...

    @property
    def UpdateType(self) -> Any: ...

    def checkpoint(self) -> Stored | None: ...

    def from_checkpoint(self, checkpoint: Stored | None) -> Self: ...

    def update(self, values: Sequence[Update]) -> bool: ...

    def get(self) -> Value: ...

    def consume(self) -> bool: ...


@runtime_checkable
class SendProtocol(Protocol):
    """What a saver may assume of a `Send`."""

    node: str
    arg: Any
