"""The contract of a managed value."""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeGuard, TypeVar

__all__ = ["ManagedValue", "ManagedValueMapping", "ManagedValueSpec", "is_managed_value"]

V = TypeVar("V")


class Progress(NamedTuple):
    """The number of the current step, and of the step at which the recursion limit ends the run."""

    step: int
    stop: int


class ManagedValue(ABC, Generic[V]):
    @staticmethod
    @abstractmethod
    def get(scratchpad: Progress) -> V: ...


ManagedValueSpec = type[ManagedValue[Any]]
ManagedValueMapping = dict[str, ManagedValueSpec]


def is_managed_value(value: Any) -> TypeGuard[ManagedValueSpec]:
    return isinstance(value, type) and issubclass(value, ManagedValue)
