"""How near the run is to its recursion limit."""

from typing import Annotated

from redraft.managed.base import ManagedValue, Progress

__all__ = ["IsLastStep", "RemainingSteps"]


class IsLastStepManager(ManagedValue[bool]):
    @staticmethod
    def get(scratchpad: Progress) -> bool:
        return scratchpad.step == scratchpad.stop - 1


class RemainingStepsManager(ManagedValue[int]):
    @staticmethod
    def get(scratchpad: Progress) -> int:
        return scratchpad.stop - scratchpad.step


IsLastStep = Annotated[bool, IsLastStepManager]
RemainingSteps = Annotated[int, RemainingStepsManager]
