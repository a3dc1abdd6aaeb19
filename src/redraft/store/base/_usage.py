"""Tells the running task that it used a store, whichever methods the store's class overrides."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from types import FunctionType
from typing import Any
from weakref import WeakSet

from redraft._context import note_store_use
from redraft.store.base._values import Op, PutOp

_WRITES = {"get": False, "search": False, "list_namespaces": False, "put": True, "delete": True}

_watched: WeakSet[Callable[..., Any]] = WeakSet()

_Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def watch(cls: type) -> None:
    """Wrap each reading or writing method that `cls` defines, or takes from a mixin."""
    for plain in (*_WRITES, "batch"):
        for name in (plain, f"a{plain}"):
            method = inspect.getattr_static(cls, name)
            abstract = getattr(method, "__isabstractmethod__", False)
            if not abstract and not (isinstance(method, FunctionType) and method in _watched):
                setattr(cls, name, _wrap(method, _WRITES.get(plain)))


def _wrap(method: Any, write: bool | None) -> Callable[..., Any]:
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Noted first: a write that fails may still have been made.
        if write is None:
            args, kwargs = _note_batch(args, kwargs)
        else:
            note_store_use(write=write)
        bound = method.__get__(self, type(self)) if hasattr(method, "__get__") else method
        return bound(*args, **kwargs)

    async def acall(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await call(self, *args, **kwargs)

    wrapper = wraps(method)(acall if inspect.iscoroutinefunction(method) else call)
    _watched.add(wrapper)
    return wrapper


def _note_batch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Arguments:
    if args:
        return (_note(args[0]), *args[1:]), kwargs
    for name in kwargs:  # A subclass may have renamed `ops`.
        name = "ops" if "ops" in kwargs else name
        return args, {**kwargs, name: _note(kwargs[name])}
    return args, kwargs


def _note(ops: Iterable[Op]) -> list[Op]:
    listed = list(ops)
    for op in listed:
        note_store_use(write=isinstance(op, PutOp))
    return listed
