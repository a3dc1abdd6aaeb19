"""The data that a node's code refers to, such as a prompt in a global or the rules in a list."""

from __future__ import annotations

import builtins
import sys
from collections import deque
from collections.abc import Container, Iterator
from itertools import islice
from types import MappingProxyType
from typing import Any, Final

from redraft._secrets import is_credential
from redraft.engine.fingerprint import Walk, is_library, own_attributes, steady_form
from redraft.review.mutation import changed_names

_MAX_CONTENTS: Final = 10_000


def data_of(action: object) -> list[tuple[object, object]]:
    """Return the globals, attributes and captured values that a node's code refers to and never changes.

    Each comes with its name. An immutable one is given in a form that is the same in every process, and one
    that holds others is followed by those.
    """
    return list(_data_of(action, set(), root=True))


def _data_of(action: object, seen: set[int], *, root: bool) -> Iterator[tuple[object, object]]:
    walk = Walk(frozenset()).run(action, root)
    walk = Walk(frozenset(walk.rebound), data=[]).run(action, root)
    changed: set[object] = {name for name in walk.rebound if type(name) is str}
    changed.update(*(changed_names(function.__code__) for function in walk.functions))
    if not root:
        yield "", repr(walk.parts)
    for name, value in walk.data or ():
        yield name, value
        if name not in changed:
            yield from islice(_contents(value, changed, seen), _MAX_CONTENTS)


def _contents(value: Any, changed: Container[object], seen: set[int]) -> Iterator[tuple[object, object]]:
    """Yield what a value holds, at any depth. Functions and tools count by their code and its data."""
    if id(value) in seen:
        return
    seen.add(id(value))
    for key, item in _members(value):
        if key in changed or (key != "key" and is_credential(key)):  # A plain `key` is one half of a pair.
            continue
        yield "", repr((steady_form(key), plain := steady_form(item)))
        if plain is None or type(item) is tuple:
            yield "", item
            is_code = (callable(item) or hasattr(type(item), "invoke")) and id(item) not in seen
            yield from _contents(item, changed, seen)
            yield from _data_of(item, seen, root=False) if is_code else ()


def _members(value: Any) -> list[tuple[object, object]]:
    """Return the items of a collection, or the public attributes of a class of the user's or its object."""
    kind = type(value)
    if issubclass(kind, dict) or kind is MappingProxyType:
        return list(value.items())
    if issubclass(kind, list | tuple | deque):
        return [(None, item) for item in list(value)]
    if issubclass(kind, set):
        return [(None, frozenset(value))]
    is_class = issubclass(kind, type)
    home = sys.modules.get((value if is_class else kind).__module__)
    file = own_attributes(home).get("__file__") or ""
    if callable(value) != is_class or home is builtins or is_library(file):
        return []
    attributes = vars(value) if is_class else own_attributes(value)
    return [
        (name, item)
        for name, item in list(attributes.items())
        if not (name.startswith("_") or callable(item))
    ]
