"""A field that is never stored."""

from collections.abc import Sequence
from typing import Any

from redraft.channels.base import ValueChannel

__all__ = ["UntrackedValue"]


class UntrackedValue(ValueChannel):
    """Holds what cannot be stored, such as a connection, until the run pauses or ends."""

    tracked = False

    def __init__(self, typ: Any, guard: bool = True) -> None:
        super().__init__(typ)
        self.guard = guard

    def fold(self, current: Any, writes: Sequence[Any]) -> Any:
        return self.only(writes) if self.guard else writes[-1]
