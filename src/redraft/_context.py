"""The running task, and a way to act on a module once someone else has imported it."""

from __future__ import annotations

import sys
from _thread import get_ident
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

TASK_KEY = "__redraft_task"
"""Carries the task in a node's config, for code that hands the config to a thread of its own."""


class TaskContext(Protocol):
    """What code inside a node may ask of its task."""

    @property
    def has_let_go(self) -> bool:
        """Whether it has ended, so that work which it left on plain threads goes on by itself."""

    @property
    def config(self) -> dict[str, Any]: ...

    @property
    def runtime(self) -> Any:
        """Its `Runtime`."""

    def read(self, fresh: bool = False) -> dict[str, Any]:
        """Return every field of the graph, managed ones too; if `fresh`, after this task's own writes."""

    def write(self, writes: Iterable[tuple[str, Any]]) -> None:
        """Add `(field, value)` writes, as if the node had returned them."""

    def ask(self, question: Any, schema: Any) -> Any:
        """Return the answer to a question, or pause the run for one."""

    def note_store_use(self, *, write: bool) -> None:
        """Record that the task used the store."""

    def hand_over(self, work: Callable[..., Any], name: str) -> Callable[..., Any]:
        """Return work for a plain thread, whose calls have the same place in every attempt at the task."""

    def wants(self, mode: str) -> bool:
        """Say whether anyone listens to a stream mode."""

    def emit(self, mode: str, data: Any) -> None:
        """Send a chunk to the listeners of a stream mode, from any thread."""


CURRENT: ContextVar[TaskContext | None] = ContextVar("redraft_task", default=None)
STARTER: ContextVar[TaskContext | None] = ContextVar("redraft_starter", default=None)
"""On a plain thread: the task whose code handed it this work."""
SCOPE: ContextVar[str] = ContextVar("redraft_scope", default="")
TOOL: ContextVar[str] = ContextVar("redraft_tool", default="")
"""The name of the tool that this code runs in, if any."""
REPLAY: ContextVar[Any] = ContextVar("redraft_replay", default=None)
"""The engine's `Replayer`, while a stored thread runs through today's code."""


def current_task(config: Mapping[str, Any] | None = None) -> TaskContext | None:
    """Return the task that this code runs in or, failing that, the one that `config` came from."""
    task = CURRENT.get()
    if task is None and config:
        task = (config.get("configurable") or {}).get(TASK_KEY)
    return task


def recording_task(config: Mapping[str, Any] | None = None) -> TaskContext | None:
    """Return the task that this code's calls belong to: the current one, or its `STARTER` until that ends."""
    task = current_task(config)
    if task is None and (starter := STARTER.get()) is not None and not starter.has_let_go:
        return starter
    return task


def runner() -> object:
    """Return what runs this code: its asyncio task, or else its thread's id."""
    asyncio = sys.modules.get("asyncio.tasks")
    loop = asyncio and asyncio.events._get_running_loop()
    return (asyncio and loop and asyncio.current_task(loop)) or get_ident()


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Number questions apart from those of concurrent code in the same task, such as other tool calls."""
    token = SCOPE.set(f"{SCOPE.get()}/{name}")
    try:
        yield
    finally:
        SCOPE.reset(token)


@contextmanager
def outside_tasks() -> Iterator[None]:
    """Run code that is Redraft's own, so that the running task is not held to have done it."""
    tokens = CURRENT.set(None), STARTER.set(None)
    try:
        yield
    finally:
        CURRENT.reset(tokens[0])
        STARTER.reset(tokens[1])


def note_store_use(*, write: bool) -> None:
    """Record on the running task, if any, that it used the store. Correction depends on this."""
    if (task := recording_task()) is not None:
        task.note_store_use(write=write)


class _ImportWatcher:
    """Runs callbacks just after a module is first imported."""

    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[ModuleType], None]]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.waiting:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            for callback in self.waiting.pop(module.__name__, ()):
                callback(module)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


_watcher = _ImportWatcher()


def when_imported(name: str, callback: Callable[[ModuleType], None]) -> None:
    """Call back with a module once someone has imported it, without importing it."""
    if name in sys.modules:
        callback(sys.modules[name])
        return
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
    _watcher.waiting.setdefault(name, []).append(callback)
