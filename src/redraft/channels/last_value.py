"""Fields that a write overwrites."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from redraft.channels.base import MISSING, ValueChannel
from redraft.channels.binop import replacement
from redraft.errors import EmptyChannelError

__all__ = ["LastValue", "LastValueAfterFinish"]


class LastValue(ValueChannel):
    """The default: at most one write per step, which replaces the value."""

    def fold(self, current: Any, writes: Sequence[Any]) -> Any:
        write = self.only(writes)
        value = replacement(write)
        return write if value is MISSING else value


class LastValueAfterFinish(ValueChannel):
    """Holds its last write back until `finish()`, and forgets it on `consume()`."""

    finished = False

    def fold(self, current: Any, writes: Sequence[Any]) -> Any:
        self.finished = False
        return writes[-1]

    def checkpoint(self) -> Any:
        return MISSING if self.value is MISSING else (self.value, self.finished)

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = super().from_checkpoint(MISSING)
        channel.value, channel.finished = (MISSING, False) if checkpoint is MISSING else checkpoint
        return channel

    def copy(self) -> Self:
        return self.from_checkpoint(self.checkpoint())

    def get(self) -> Any:
        if not self.finished:
            raise EmptyChannelError(f"{self.key!r} is held back until the run finishes")
        return self.value

    def finish(self) -> bool:
        changed = not self.finished and self.value is not MISSING
        self.finished |= changed
        return changed

    def consume(self) -> bool:
        if not self.finished:
            return False
        self.value, self.finished = MISSING, False
        return True
