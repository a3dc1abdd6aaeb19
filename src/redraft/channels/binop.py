"""Fields with a reducer."""

from __future__ import annotations

import operator as operators
from collections import abc
from collections.abc import Callable, Sequence
from typing import Any, get_origin

from redraft.channels.base import MISSING, ValueChannel
from redraft.errors import ErrorCode, InvalidUpdateError, create_error_message
from redraft.types import Overwrite

__all__ = ["BinaryOperatorAggregate"]

_CONCRETE: dict[Any, type] = {
    abc.Sequence: list,
    abc.MutableSequence: list,
    abc.Set: set,
    abc.MutableSet: set,
    abc.Mapping: dict,
    abc.MutableMapping: dict,
}
_PURE = (operators.add, operators.or_, operators.concat, max, min)


def replacement(write: Any) -> Any:
    """Return the value of an `Overwrite`, or of the dicts that it becomes in JSON; otherwise `MISSING`."""
    if type(write) is dict:
        if len(write) == 1:
            return write.get("__overwrite__", MISSING)
        if len(write) == 2 and type(kind := write.get("type")) is str and kind == "__overwrite__":
            return write.get("value", MISSING)
    elif type(write) is Overwrite:
        return write.value
    return MISSING


class BinaryOperatorAggregate(ValueChannel):
    """Combines each write with the value so far, starting from an empty `typ` where there is one."""

    def __init__(self, typ: Any, operator: Callable[[Any, Any], Any]) -> None:
        self.operator = operator
        self.pure = operator in _PURE or getattr(operator, "pure", False) is True
        """Whether the reducer is known to leave its arguments as they are."""
        super().__init__(typ)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return False
        names = {getattr(channel.operator, "__name__", "") for channel in (self, other)}
        # The same lambda, written in two schemas, is two objects.
        return self.operator == other.operator or "<lambda>" in names

    def initial(self) -> Any:
        kind = get_origin(self.typ) or self.typ
        try:
            return _CONCRETE.get(kind, kind)()
        except Exception:
            return MISSING

    def fold(self, current: Any, writes: Sequence[Any]) -> Any:
        replacements = []
        for write in writes:
            if type(write) is not list and (value := replacement(write)) is not MISSING:
                replacements.append(value)
        if len(replacements) > 1:
            message = f"At key '{self.key}': Can receive only one Overwrite value per super-step."
            code = ErrorCode.INVALID_CONCURRENT_GRAPH_UPDATE
            raise InvalidUpdateError(create_error_message(message=message, error_code=code))
        if replacements:
            return replacements[0]
        if not self.pure and type(current) in (list, dict, set):
            current = current.copy()  # Reducers that work in place must not change what was handed out.
        return self.reduce(current, writes)

    def reduce(self, current: Any, writes: Sequence[Any]) -> Any:
        reducer = self.operator
        if reducer is operators.add and type(current) is list and all(type(w) is list for w in writes):
            current, reducer = current.copy(), operators.iadd  # One copy for a fan-out, not one per write.
        for write in writes:
            current = write if current is MISSING else reducer(current, write)
        return current
