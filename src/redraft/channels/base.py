"""The channel contract, and the base of the built-in channels."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Final, Self

from redraft.errors import EmptyChannelError, ErrorCode, InvalidUpdateError, create_error_message

__all__ = ["BaseChannel"]


class _Missing:
    def __repr__(self) -> str:
        return "MISSING"

    def __reduce__(self) -> str:
        return "MISSING"


MISSING: Final[Any] = _Missing()
"""The value of a field that has none."""


class BaseChannel(ABC):
    """Subclass this for a field whose behaviour a reducer cannot express."""

    def __init__(self, typ: Any, key: str = "") -> None:
        self.typ, self.key = typ, key

    def __class_getitem__(cls, item: Any) -> type[Self]:
        return cls

    @property
    @abstractmethod
    def ValueType(self) -> Any: ...

    @property
    @abstractmethod
    def UpdateType(self) -> Any: ...

    @abstractmethod
    def from_checkpoint(self, checkpoint: Any) -> Self:
        """Return a new channel that holds what `checkpoint()` returned, or `MISSING` for an empty one."""

    @abstractmethod
    def get(self) -> Any:
        """Return the value that nodes see, or raise `EmptyChannelError`."""

    @abstractmethod
    def update(self, values: Sequence[Any]) -> bool:
        """Take the writes of one step, which may be none, and say whether anything changed."""

    def checkpoint(self) -> Any:
        try:
            return self.get()
        except EmptyChannelError:
            return MISSING

    def copy(self) -> Self:
        return self.from_checkpoint(self.checkpoint())

    def is_available(self) -> bool:
        try:
            self.get()
        except EmptyChannelError:
            return False
        return True

    def consume(self) -> bool:
        return False

    def finish(self) -> bool:
        return False


class ValueChannel(BaseChannel):
    """A channel that is one function, `fold`. The engine calls that directly and keeps plain values."""

    transient: bool = False
    """Whether `fold` is also called, with no writes, after steps that did not write the field."""
    tracked: ClassVar[bool] = True
    """Whether the value is stored."""

    def __init__(self, typ: Any, key: str = "") -> None:
        super().__init__(typ, key)
        self.value = self.initial()

    @abstractmethod
    def fold(self, current: Any, writes: Sequence[Any]) -> Any:
        """Return the next value. Either value may be `MISSING`."""

    def initial(self) -> Any:
        return MISSING

    def only(self, writes: Sequence[Any]) -> Any:
        if len(writes) > 1:
            message = (
                f"At key '{self.key}': Can receive only one value per step, and got {len(writes)}. "
                "Give the field a reducer, such as Annotated[list, operator.add], to combine them."
            )
            code = ErrorCode.INVALID_CONCURRENT_GRAPH_UPDATE
            raise InvalidUpdateError(create_error_message(message=message, error_code=code))
        return writes[0]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    @property
    def ValueType(self) -> Any:
        return self.typ

    @property
    def UpdateType(self) -> Any:
        return self.typ

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = copy.copy(self)
        channel.value = self.initial() if checkpoint is MISSING else checkpoint
        return channel

    def get(self) -> Any:
        if self.value is MISSING:
            raise EmptyChannelError(f"Nothing has been written to {self.key!r}")
        return self.value

    def update(self, values: Sequence[Any]) -> bool:
        before = self.value
        if values or self.transient:
            self.value = self.fold(before, values)
        return bool(values) or self.value is not before

    def checkpoint(self) -> Any:
        return self.value if self.tracked else MISSING

    def copy(self) -> Self:
        return self.from_checkpoint(self.value)


class AfterFinish(ValueChannel):
    """Holds a complete value back until `finish()`, and forgets it on `consume()`."""

    finished = False

    def is_complete(self) -> bool:
        """Say whether `finish()` would release the value."""
        return self.value is not MISSING

    def checkpoint(self) -> Any:
        return MISSING if self.value is MISSING else (self.value, self.finished)

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = copy.copy(self)
        channel.value, channel.finished = (self.initial(), False) if checkpoint is MISSING else checkpoint
        return channel

    def copy(self) -> Self:
        return self.from_checkpoint(self.checkpoint())

    def get(self) -> Any:
        if not self.finished:
            raise EmptyChannelError(f"{self.key!r} is held back until the run finishes")
        return super().get()

    def finish(self) -> bool:
        changed = not self.finished and self.is_complete()
        self.finished |= changed
        return changed

    def consume(self) -> bool:
        if not self.finished:
            return False
        self.value, self.finished = self.initial(), False
        return True
