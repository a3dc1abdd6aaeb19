"""Fields with a reducer that takes all of a step's writes at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from redraft.channels.base import MISSING
from redraft.channels.binop import BinaryOperatorAggregate

__all__ = ["DeltaChannel"]


class DeltaChannel(BinaryOperatorAggregate):
    """Calls `reducer(value, writes)` once per step.

    The log stores differences for every field, so `snapshot_frequency` has no effect.
    """

    def __init__(
        self, reducer: Callable[[Any, Sequence[Any]], Any], typ: Any = None, *, snapshot_frequency: int = 100
    ) -> None:
        if snapshot_frequency <= 0:
            raise ValueError(f"snapshot_frequency must be a positive int, got {snapshot_frequency}")
        self.reducer, self.snapshot_frequency = reducer, snapshot_frequency
        super().__init__(list if typ is None else typ, reducer)

    def reduce(self, current: Any, writes: Sequence[Any]) -> Any:
        return self.reducer(None if current is MISSING else current, list(writes))

    def replay_writes(self, writes: Sequence[tuple[str, str, Any]]) -> None:
        for _task, _field, write in writes:
            self.update([write])
