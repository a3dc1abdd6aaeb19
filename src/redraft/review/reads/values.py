"""What the analysis knows of a value: the set of things that it may be."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from types import CodeType, FunctionType
from typing import Any, Literal

Value = frozenset[object]
Site = tuple[object, ...]
"""The place in the code that made an object. All objects made there are treated as one."""


class UnclearError(Exception):
    """The code does something that the analysis cannot follow, so it may read everything."""

    where = ""


class Known:
    """A live object: a constant, a function, a module, a class, or an object that has methods."""

    __slots__ = ("it", "key")

    def __init__(self, it: Any) -> None:
        self.it = it
        self.key = (type(it), it) if type(it) in (str, int) else id(it)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Known) and self.key == other.key


@dataclass(frozen=True, slots=True)
class Box:
    """The state or a copy of it ("dict", "model"), or a dict that the node built without it ("plain")."""

    site: Site
    kind: Literal["dict", "model", "plain"]


@dataclass(frozen=True, slots=True)
class Items:
    """A tuple, or a list (which has a site), of known length."""

    values: tuple[Value, ...]
    site: Site | None = None


@dataclass(frozen=True, slots=True)
class Cell:
    """A variable shared with nested functions. A live one outlasts the call."""

    site: Site
    live: bool = False


@dataclass(frozen=True, slots=True)
class Function:
    """A function that is ready to be followed."""

    code: Known
    globals: Known
    closure: tuple[Value, ...] = ()
    defaults: tuple[Value, ...] = ()
    keyword_defaults: tuple[tuple[str, Value], ...] = ()

    @property
    def body(self) -> CodeType:
        return self.code.it  # type: ignore[no-any-return]


@dataclass(frozen=True, slots=True)
class Method:
    """`box.name`, not called yet."""

    box: Box
    name: str


@dataclass(frozen=True, slots=True)
class Holder:
    """An iterator over `inner`, a coroutine that gives it, or a Command with it as the update."""

    kind: Literal["iterator", "coroutine", "command"]
    inner: Value


def one(atom: object) -> Value:
    return frozenset((atom,))


def known(it: object) -> Value:
    return one(Known(it))


def union(values: Iterable[Value]) -> Value:
    return NOTHING.union(*values)


NOTHING: Value = frozenset()
OTHER: Value = one("other")
"""Anything at all, except that the state cannot be reached through it."""
NULL: Value = one("null")
"""The interpreter's filler beside a callable."""


def is_state(atom: object) -> bool:
    return isinstance(atom, Box) and atom.kind != "plain"


def is_data(it: object) -> bool:
    """Say whether an object could serve as a key, or as a collection of keys."""
    return issubclass(type(it), (str, int, tuple, frozenset))


def is_generated(it: object) -> bool:
    """Say whether `@dataclass` wrote a function."""
    return type(it) is FunctionType and it.__code__.co_qualname.startswith("__create_fn__")


def key_of(atom: object) -> str | None:
    """Return the string that an atom certainly is."""
    if not isinstance(atom, Known):
        return None
    if issubclass(type(atom.it), Enum) and isinstance(atom.it, str):
        return str.__str__(atom.it)
    return atom.it if type(atom.it) is str else None
