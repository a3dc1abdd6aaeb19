"""Reads and sets an instance's attributes without running any code of its class."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property, lru_cache
from types import MemberDescriptorType
from typing import Any

_NOT_STATE = ("__dict__", "__weakref__", "__orig_class__", "__suppress_context__")


@lru_cache(maxsize=1024)
def slots(cls: type) -> dict[str, Any]:
    """Return the descriptors of the slots that hold an instance's state, by name."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        if base.__module__ != "builtins" or issubclass(base, BaseException)
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType and name not in _NOT_STATE
        if (base, name) != (AttributeError, "obj")  # Any object at all, and no part of the error.
    }


@lru_cache(maxsize=1024)
def _transient(cls: type) -> frozenset[str]:
    """Reading a cached property fills an attribute, and must not look like a change of the value."""
    members = ((name, member) for base in cls.__mro__ for name, member in vars(base).items())
    return frozenset((*_NOT_STATE, *(name for name, m in members if isinstance(m, cached_property))))


def instance_dict(value: Any) -> dict[str, Any]:
    """Return a copy of what an instance holds in its `__dict__`."""
    cls: type = type(value)
    if not cls.__dictoffset__:
        return {}
    found: dict[str, Any] = object.__getattribute__(value, "__dict__")
    transient = _transient(cls)
    if transient.isdisjoint(found):
        return dict(found)
    return {name: item for name, item in found.items() if name not in transient}


def attributes(value: Any) -> dict[str, Any]:
    """Return what an instance holds in its `__dict__` and its slots."""
    cls: type = type(value)
    found = instance_dict(value)
    for name, member in slots(cls).items():
        try:
            found[name] = member.__get__(value)
        except AttributeError:
            continue
    return found


def by_name(found: dict[str, Any]) -> dict[str, Any]:
    """Sort attributes, since the order in which they were assigned is no part of a value."""
    return dict(sorted(found.items())) if len(found) > 1 else found


def assign(instance: Any, found: dict[str, Any]) -> Any:
    """Set attributes, leaving out any for which the class no longer has room."""
    cls: type = type(instance)
    members = slots(cls)
    namespace = object.__getattribute__(instance, "__dict__") if cls.__dictoffset__ else {}
    if not members:
        namespace.update(found)
        return instance
    for name, item in found.items():
        if name not in members:
            namespace[name] = item
            continue
        with suppress(AttributeError):  # Read-only, so __new__ has set it.
            members[name].__set__(instance, item)
    return instance
