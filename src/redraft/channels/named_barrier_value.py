"""Fields that have a value only once each of a set of names has been written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from redraft.channels.base import AfterFinish, ValueChannel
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


class NamedBarrierValueAfterFinish(AfterFinish, NamedBarrierValue):
    """A barrier that also waits for `finish()`."""

    def is_complete(self) -> bool:
        return bool(self.value == self.names)
