"""Following a task's code onto plain threads, which start without its context.

Only Redraft's own variables go along, and the task goes as `STARTER`. So such code is no part of its node to
`interrupt` or to a graph that it calls, as in LangGraph, but its calls are recorded and a replay guards it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial, wraps
from types import ModuleType
from typing import Any, Final

from redraft._context import STARTER, recording_task, when_imported
from redraft.errors import GraphInterrupt

_WITH_THE_TASK: Final[list[ContextVar[Any]]] = []
_EVERYWHERE: Final[list[ContextVar[Any]]] = []
_SHARED_WORKERS: Final = ("redraft-", "AnyIO")
"""The names of threads that serve many, and get the context with each job."""
_is_submitting: ContextVar[bool] = ContextVar("redraft_submitting", default=False)


def carry(*variables: ContextVar[Any], to_daemons: bool = False) -> None:
    """Have variables go along with the task, or `to_daemons` too, which may serve other tasks."""
    (_EVERYWHERE if to_daemons else _WITH_THE_TASK).extend(variables)


@cache
def follow() -> None:
    """From now on, follow code into the jobs of a `ThreadPoolExecutor` and the threads that it starts."""
    threading.Thread.start = _to_threads(threading.Thread.start)  # type: ignore[method-assign]
    when_imported("concurrent.futures.thread", _follow_jobs)


def _followed(work: Callable[..., Any], named_by: object, *, is_daemon: bool) -> Callable[..., Any]:
    """Return work that another thread is to do, with what goes along from here."""
    values = {variable: value for variable in _EVERYWHERE if (value := variable.get()) is not None}
    if not is_daemon and (task := recording_task()) is not None:
        work = task.hand_over(work, getattr(named_by, "__name__", type(named_by).__name__))
        values |= {STARTER: task, **{variable: variable.get() for variable in _WITH_THE_TASK}}
    return partial(_with, values, work) if values else work


def _with(
    values: Mapping[ContextVar[Any], Any], work: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    tokens = [variable.set(value) for variable, value in values.items()]
    try:
        return work(*args, **kwargs)
    finally:
        for token in tokens:
            token.var.reset(token)


def _follow_jobs(module: ModuleType) -> None:
    submit = module.ThreadPoolExecutor.submit

    @wraps(submit)
    def following(pool: Any, job: Any, /, *args: Any, **kwargs: Any) -> Any:
        pickles_jobs = type(pool).__module__ == "concurrent.futures.interpreter"
        if pickles_jobs or (followed := _followed(job, job, is_daemon=False)) is job:
            return submit(pool, job, *args, **kwargs)
        # A thread that the pool starts now will also serve others.
        return _with({_is_submitting: True}, submit, pool, followed, *args, **kwargs)

    module.ThreadPoolExecutor.submit = following


def _to_threads(start: Any) -> Any:
    @wraps(start)
    def following(thread: Any) -> Any:
        if not (_is_submitting.get() or thread.name.startswith(_SHARED_WORKERS)):
            run = thread.run
            if (followed := _followed(run, thread, is_daemon=thread.daemon)) is not run:
                thread.run = partial(_run_thread, followed)
        return start(thread)

    return following


def _run_thread(run: Callable[[], None]) -> None:
    """The task pauses for a question about an effect whether or not anyone catches it."""
    with suppress(GraphInterrupt):
        run()
