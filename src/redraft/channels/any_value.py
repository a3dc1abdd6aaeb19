"""A field that takes any number of equal writes and lasts one step."""

from collections.abc import Sequence
from typing import Any

from redraft.channels.base import MISSING, ValueChannel

__all__ = ["AnyValue"]


class AnyValue(ValueChannel):
    transient = True

    def fold(self, current: Any, writes: Sequence[Any]) -> Any:
        return writes[-1] if writes else MISSING
