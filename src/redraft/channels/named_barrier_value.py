"""Fields that have a value only once each of a set of names has been written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from redraft.channels.base import MISSING, ValueChannel
from redraft.errors import EmptyChannelError, InvalidUpdateError

__all__ = ["NamedBarrierValue", "NamedBarrierValueAfterFinish"]


class NamedBarrierValue(ValueChannel):
    def __init__(self, typ: Any, names: set[Any]) -> None:
        super().__init__(typ)
        self.names = names

    @property
    def seen(self) -> set[Any]:
        return set(self.value)

    def initial(self) -> Any:
        return set()

    def fold(self, current: Any, writes: Sequence[Any]) -> Any:
        if strangers := set(writes) - self.names:
            raise InvalidUpdateError(f"At key '{self.key}': {strangers} is not among {self.names}")
        return {*current, *writes}

    def update(self, values: Sequence[Any]) -> bool:
        before = self.value
        super().update(values)
        return bool(self.value != before)

    def get(self) -> None:
        if self.value != self.names:
            raise EmptyChannelError(f"{self.key!r} still waits for {self.names - self.value}")

    def consume(self) -> bool:
        if not self.is_available():
            return False
        self.value = set()
        return True


class NamedBarrierValueAfterFinish(NamedBarrierValue):
    """A barrier that also waits for `finish()`."""

    finished = False

    def checkpoint(self) -> Any:
        return self.value, self.finished

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = super().from_checkpoint(MISSING)
        channel.value, channel.finished = (set(), False) if checkpoint is MISSING else checkpoint
        return channel

    def copy(self) -> Self:
        return self.from_checkpoint(self.checkpoint())

    def get(self) -> None:
        if not self.finished:
            raise EmptyChannelError(f"{self.key!r} is held back until the run finishes")

    def finish(self) -> bool:
        changed = not self.finished and self.value == self.names
        self.finished |= changed
        return bool(changed)

    def consume(self) -> bool:
        consumed = super().consume()
        self.finished = False
        return consumed
