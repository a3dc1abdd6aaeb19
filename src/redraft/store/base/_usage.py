"""Tells the running task that it used a store, whichever methods the store's class overrides."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial, wraps
from types import FunctionType
from typing import Any
from weakref import WeakSet

from redraft._context import note_store_use, outside_tasks
from redraft.store.base._recording import Recording, replayed, unrecorded
from redraft.store.base._values import Op, PutOp

_WRITES = {"get": False, "search": False, "list_namespaces": False, "put": True, "delete": True}

_watched: WeakSet[Callable[..., Any]] = WeakSet()


def watch(cls: type) -> None:
    """Wrap each reading or writing method that `cls` defines, or takes from a mixin."""
    wrappers: dict[str, Callable[[Any], Callable[..., Any]]] = {
        name: partial(_noting, write=write)
        for plain, write in _WRITES.items()
        for name in (plain, f"a{plain}")
    }
    for name, wrap in {**wrappers, "batch": _batch, "abatch": _abatch, "_run_one_op": _one_op}.items():
        method = inspect.getattr_static(cls, name)
        abstract = getattr(method, "__isabstractmethod__", False)
        if not abstract and not (isinstance(method, FunctionType) and method in _watched):
            _watched.add(wrapper := wraps(method)(wrap(method)))
            setattr(cls, name, wrapper)


def _bound(method: Any, store: Any) -> Any:
    return method.__get__(store, type(store)) if hasattr(method, "__get__") else method


def _noting(method: Any, *, write: bool) -> Callable[..., Any]:
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        note_store_use(write=write)  # First, since a write that fails may still have been made.
        return _bound(method, self)(*args, **kwargs)

    async def acall(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await call(self, *args, **kwargs)

    return acall if inspect.iscoroutinefunction(method) else call


def _batch(method: Any) -> Callable[..., Any]:
    def batch(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        run, ops = _noted(_bound(method, self), args, kwargs)
        if (results := replayed(ops)) is not None:
            return results
        if (recording := Recording.begin(ops)) is None:
            return run(ops)
        with unrecorded():
            with outside_tasks():
                replaced = run(looks) if (looks := recording.looks()) else ()
            return recording.finish(replaced, run(ops))

    return batch


def _abatch(method: Any) -> Callable[..., Any]:
    async def abatch(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await _recorded(*_noted(_bound(method, self), args, kwargs))

    return abatch


def _one_op(method: Any) -> Callable[..., Any]:
    """A store that gathers operations into batches runs those outside any task."""

    async def run_one_op(self: Any, op: Op) -> Any:
        async def run(ops: list[Op]) -> list[Any]:
            return [await _bound(method, self)(each) for each in ops]

        return (await _recorded(run, [op]))[0]

    return run_one_op


async def _recorded(run: Callable[[Any], Any], ops: list[Op]) -> Any:
    if (results := replayed(ops)) is not None:
        return results
    if (recording := Recording.begin(ops)) is None:
        return await run(ops)
    with unrecorded():
        with outside_tasks():
            replaced = await run(looks) if (looks := recording.looks()) else ()
        return recording.finish(replaced, await run(ops))


def _noted(
    batch: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Callable[[Any], Any], list[Op]]:
    """Note the operations that a batch was given. Return a way to run others in their place, and those."""
    name = "ops" if "ops" in kwargs else next(iter(kwargs), "")  # A subclass may have renamed `ops`.
    if not args and not name:
        raise TypeError("A batch needs its operations")
    ops = list(args[0] if args else kwargs[name])
    for op in ops:
        note_store_use(write=isinstance(op, PutOp))
    return (lambda own: batch(own, *args[1:], **kwargs) if args else batch(**kwargs | {name: own})), ops
