"""Seeing that the items of a long list are still what was encoded, without encoding them again.

A value is unchanged if every mutable object in it still refers to the very same objects. The collector
lists what many objects refer to in one call, so the comparison runs in C and is exact about types.
"""

from __future__ import annotations

from functools import lru_cache
from gc import get_referents
from itertools import chain
from operator import is_
from typing import Any, Final

from redraft.checkpoint.log.packing import IMMUTABLE

SHORTEST: Final = 16
"""Fewer items are as quickly encoded."""
_CONTAINERS: Final = frozenset((list, dict, set, tuple))


class Unwatchable(Exception):
    """An item holds something other than plain data and pydantic models."""


class Watch:
    """Consecutive items of a list, and the parts that they were encoded as."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self.parts: list[bytes] = []
        self.objects: list[Any] = []
        """All in the items that could change or hold what could, each after whatever holds it."""
        self.models: list[Any] = []
        self.classes: set[type] = set()
        self._empty: list[Any] = []
        self._filled: list[Any] = []
        self._sizes: list[int] = []
        self._dicts: list[dict[Any, Any]] = []
        self._keys: list[Any] = []
        """The collector leaves out keys that are strings."""
        self._holders: list[Any] = []
        self._held: list[Any] = []

    def extend(self, items: list[Any], parts: list[bytes]) -> None:
        """Watch more items, which have no cycles. After `Unwatchable`, only `items` is of use."""
        self.items += items
        self.parts += parts
        self._take(items)

    def _take(self, values: list[Any]) -> None:
        for value in values:
            if (cls := type(value)) in IMMUTABLE or (cls is tuple and not value):
                continue
            if cls not in _CONTAINERS:
                self._take_model(value)
                continue
            self.objects.append(value)
            if not value:
                self._empty.append(value)
                continue
            self._filled.append(value)
            self._sizes.append(len(value))
            if cls is dict:
                self._dicts.append(value)
                self._keys += value
            self._holders.append(value)
            self._held += (held := get_referents(value))
            self._take(held)

    def _take_model(self, model: Any) -> None:
        if not _is_simple_model(cls := type(model)):  # type: ignore[arg-type]
            raise Unwatchable
        fields, given = model.__dict__, model.__pydantic_fields_set__
        self.classes.add(cls)
        self.models.append(model)
        self.objects += model, fields, given
        self._filled.append(given)  # Pydantic only ever adds to it.
        self._sizes.append(len(given))
        self._holders += model, fields
        self._held += get_referents(model, fields)
        self._take([*fields.values(), model.__pydantic_extra__])

    def is_unchanged(self) -> bool:
        if any(self._empty) or list(map(len, self._filled)) != self._sizes:
            return False
        held = get_referents(*self._holders)
        return (
            len(held) == len(self._held)
            and all(map(is_, held, self._held))
            and all(map(is_, chain.from_iterable(self._dicts), self._keys))
        )

    def vouches(self, items: list[Any], parts: list[bytes], start: int) -> bool:
        """Say whether a list has these items from `start` on, and they would encode as its parts there."""
        end = start + len(self.items)
        return (
            end <= len(items)
            and parts[start:end] == self.parts
            and all(map(is_, items[start:end], self.items))
            and self.is_unchanged()
        )


@lru_cache(maxsize=256)
def _is_simple_model(cls: type) -> bool:
    """Say whether it is a pydantic model that holds nothing but fields and extras."""
    return (
        getattr(cls, "__pydantic_root_model__", None) is False
        and not cls.__private_attributes__  # type: ignore[attr-defined]
        and not any(vars(base).get("__slots__") for base in cls.__mro__ if base.__module__ != "pydantic.main")
    )
