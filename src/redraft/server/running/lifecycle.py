"""The `lifecycle` stream mode: when each subgraph of a run starts and how it ends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Path = tuple[str, ...]


class Lifecycle:
    """Works the events out from a run's `tasks` chunks. A subgraph ends with the task that called it."""

    def __init__(self, emit: Callable[[Path, dict[str, Any]], None]) -> None:
        self._emit = emit
        self._calls: dict[str, str] = {}
        """By a task's part of a path: the id of the one tool call that it makes."""
        self._open: dict[Path, BaseException | None] = {}
        """The subgraphs that have started, each with the error of its latest task."""

    def enter(self, path: Path) -> None:
        """Note a chunk of any mode. The first from a subgraph tells that it has started."""
        if path and path not in self._open:
            self._open[path] = None
            self._tell(path, "started")

    def task(self, path: Path, task: dict[str, Any]) -> None:
        """Note the start or the result of a task."""
        own = f"{task['name']}:{task['id']}"
        if "result" not in task:
            if call_id := _tool_call_id(task["input"]):
                self._calls[own] = call_id
            return
        # A subgraph that remembers has no task id in its path.
        places = (*path, own), (*path, task["name"])
        for inner in [inner for inner in reversed(self._open) if inner[: len(path) + 1] in places]:
            self._end(inner, self._open[inner] or task["error"], bool(task["interrupts"]))
        if path:
            self._open[path] = task["error"]

    def close(self, error: BaseException | None) -> None:
        """End the subgraphs whose tasks gave no result, as at a breakpoint or when the run is cancelled."""
        for path in list(reversed(self._open)):
            self._end(path, error, True)

    def _end(self, path: Path, error: BaseException | None, is_paused: bool) -> None:
        del self._open[path]
        if error is None:
            self._tell(path, "interrupted" if is_paused else "completed")
        else:
            self._tell(path, "failed", error={"error": type(error).__name__, "message": str(error)})

    def _tell(self, path: Path, event: str, **details: Any) -> None:
        task = next(part for part in reversed(path) if not part.isdecimal() or part is path[0])
        cause = {"tool_call_id": self._calls[task]} if task in self._calls else {}
        self._emit(path, {"event": event, "namespace": list(path), **cause, **details})


def _tool_call_id(given: Any) -> str | None:
    """Return the id of the only tool call in a task's input, in any form that a `ToolNode` takes."""
    if isinstance(given, dict) and "tool_call" in given:
        given = [given["tool_call"]]
    elif isinstance(given, dict) and isinstance(messages := given.get("messages"), list) and messages:
        given = getattr(messages[-1], "tool_calls", None)
    call = given[0] if isinstance(given, list) and len(given) == 1 else None
    return call.get("id") if isinstance(call, dict) and call.get("type") == "tool_call" else None
