"""Fields that a write overwrites."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from redraft.channels.base import MISSING, AfterFinish, ValueChannel
from redraft.channels.binop import replacement

__all__ = ["LastValue", "LastValueAfterFinish"]


class LastValue(ValueChannel):
    """The default: at most one write per step, which replaces the value."""

    def fold(self, current: Any, writes: Sequence[Any]) -> Any:
        write = self.only(writes)
        value = replacement(write)
        return write if value is MISSING else value


class LastValueAfterFinish(AfterFinish):
    """Holds its last write back until `finish()`, and forgets it on `consume()`."""

    def fold(self, current: Any, writes: Sequence[Any]) -> Any:
        self.finished = False
        return writes[-1]
