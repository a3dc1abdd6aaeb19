"""A field that only the next step sees."""

from collections.abc import Sequence
from typing import Any

from redraft.channels.base import MISSING, ValueChannel

__all__ = ["EphemeralValue"]


class EphemeralValue(ValueChannel):
    """With `guard`, two writes in one step are an error; without it the last one wins."""

    transient = True

    def __init__(self, typ: Any, guard: bool = True) -> None:
        super().__init__(typ)
        self.guard = guard

    def fold(self, current: Any, writes: Sequence[Any]) -> Any:
        if not writes:
            return MISSING
        return self.only(writes) if self.guard else writes[-1]
