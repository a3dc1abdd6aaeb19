"""Giving a lane to each thread and asyncio task that LangChain starts inside a recorded task."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from redraft.calls.lanes import Lane, entered
from redraft.calls.ledger import lane_here

_is_mapping: ContextVar[bool] = ContextVar("redraft_mapping", default=False)


def sighting(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Give an asyncio task its lane as its first Runnable starts, and so in the order of a `gather`."""
    lane_here()
    return original(*args, **kwargs)


async def handing_on(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Let the thread or asyncio task that a method only waits for go on in the method's lane."""
    if (lane := lane_here()) is None:
        return await original(*args, **kwargs)
    with entered(lane, hands_on=True):
        return await original(*args, **kwargs)


def _in_lane(lane: Lane, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with entered(lane):
        return function(*args, **kwargs)


def submit(original: Any, executor: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _is_mapping.get() or (lane := lane_here()) is None:
        return original(executor, function, *args, **kwargs)
    own = lane.split(lambda: bool(executor._shutdown), is_sure=True)
    return original(executor, _in_lane, own, function, *args, **kwargs)


def map(original: Any, executor: Any, function: Any, /, *iterables: Any, **kwargs: Any) -> Any:
    """Number the slots of a batch by index. By arrival, a replay would permute equal requests."""
    if (lane := lane_here()) is None:
        return original(executor, function, *iterables, **kwargs)

    def run(own: Lane, *args: Any) -> Any:
        _is_mapping.set(False)
        return _in_lane(own, function, *args)

    token = _is_mapping.set(True)
    try:
        return original(executor, run, lane.fan_out(len(iterables[0])), *iterables, **kwargs)
    finally:
        _is_mapping.reset(token)


class _Slots:
    """Stands in for a Runnable whose batch has a lane with each input."""

    def __init__(self, runnable: Any) -> None:
        self._runnable = runnable

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runnable, name)

    async def ainvoke(self, slot: tuple[Lane, Any], /, *args: Any, **kwargs: Any) -> Any:
        with entered(slot[0]):
            return await self._runnable.ainvoke(slot[1], *args, **kwargs)


def abatch(original: Any, runnable: Any, /, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    """Number the slots of an async batch by index. `as_completed` starts them in no fixed order."""
    if not inputs or (lane := lane_here()) is None:
        return original(runnable, inputs, *args, **kwargs)
    slots = list(zip(lane.fan_out(len(inputs)), inputs, strict=True))
    return original(_Slots(runnable), slots, *args, **kwargs)
