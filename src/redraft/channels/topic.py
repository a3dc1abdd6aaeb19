"""A field that lists its writes."""

from collections.abc import Sequence
from typing import Any

from redraft.channels.base import MISSING, ValueChannel

__all__ = ["Topic"]


class Topic(ValueChannel):
    """Lists the writes of the last step or, with `accumulate`, of all steps. Lists are flattened."""

    def __init__(self, typ: Any, accumulate: bool = False) -> None:
        super().__init__(typ)
        self.accumulate = accumulate
        self.transient = not accumulate

    @property
    def ValueType(self) -> Any:
        return Sequence[self.typ]  # type: ignore[name-defined]

    @property
    def UpdateType(self) -> Any:
        return self.typ | list[self.typ]  # type: ignore[name-defined]

    def fold(self, current: Any, writes: Sequence[Any]) -> Any:
        items = list(current) if self.accumulate and current is not MISSING else []
        for write in writes:
            items += write if isinstance(write, list) else [write]
        return items or MISSING

    def checkpoint(self) -> Any:
        return [] if self.value is MISSING else self.value

    def from_checkpoint(self, checkpoint: Any) -> "Topic":
        return super().from_checkpoint(checkpoint or MISSING)
