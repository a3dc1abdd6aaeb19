"""The `tools` stream mode: when each tool starts, what it reports on the way, and how it ends."""

from __future__ import annotations

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

from redraft._context import TaskContext, current_task
from redraft.constants import TAG_NOSTREAM
from redraft.errors import GraphBubbleUp, ParentCommand

__all__ = ["ToolStreamHandler", "emit_output_delta"]

_running: dict[UUID, tuple[TaskContext, str]] = {}
"""The task and call id of each tool run. Shared, so that the handlers of nested graphs report a run once."""


class ToolStreamHandler(BaseCallbackHandler):
    """Turns LangChain's tool callbacks into chunks of the task that called the tool."""

    is_passive = run_inline = True
    ignore_llm = ignore_chat_model = ignore_chain = ignore_retriever = ignore_custom_event = True

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        tags: list[str] | None = None,
        inputs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        task = current_task()
        if task is None or run_id in _running or TAG_NOSTREAM in (tags or ()) or not task.wants("tools"):
            return
        call_id = kwargs.get("tool_call_id") or str(run_id)
        _running[run_id] = task, call_id
        name = (serialized or {}).get("name") or kwargs.get("name") or ""
        given = {} if inputs is None else {"input": inputs}
        _emit(task, "tool-started", call_id, tool_name=name, **given, **_mark(kwargs))

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if call := _running.pop(run_id, None):
            _emit(call[0], "tool-finished", call[1], output=output, **_mark(kwargs))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        call = _running.pop(run_id, None)
        # A paused call has not failed and will start again. One that hands off to the parent will not.
        if call and (isinstance(error, ParentCommand) or not isinstance(error, GraphBubbleUp)):
            _emit(call[0], "tool-error", call[1], message=str(error))


def emit_output_delta(config: RunnableConfig, call_id: str | None, delta: Any) -> None:
    """Stream part of a running tool's output, if its start was streamed."""
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
    call = _running.get(getattr(callbacks, "parent_run_id", None))  # type: ignore[arg-type]
    if call is None:  # The tool reports from a thread or a Runnable of its own.
        wanted = (current_task(config), call_id)
        call = next((each for each in _running.copy().values() if each == wanted), None)
    if call:
        _emit(call[0], "tool-output-delta", call[1], delta=delta)


def _mark(keywords: dict[str, Any]) -> dict[str, bool]:
    return {"reused": True} if keywords.get("reused") else {}


def _emit(task: TaskContext, event: str, call_id: str, **details: Any) -> None:
    task.emit("tools", {"event": event, "tool_call_id": call_id, **details})
