"""Recording and replaying the calls of LangChain's tools. `hooks` puts these functions in place."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Final
from weakref import ref

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tools.base import _format_output

from redraft._context import TOOL
from redraft.calls.keys import arguments_key, digest
from redraft.calls.ledger import lane_here
from redraft.calls.open_call import OpenCall, Replay
from redraft.calls.values import argument_parts
from redraft.drivers import aio
from redraft.drivers.blocking import serve
from redraft.engine.effects import Steps
from redraft.store.base import BaseStore
from redraft.types import Command

_AGENT_LIBRARIES: Final = ("deepagents.", "langchain.agents.middleware.")
_ONLY_READ: Final = frozenset(
    ("ls", "read_file", "glob", "grep", "glob_search", "grep_search", "check_async_task", "list_async_tasks")
)
_ONLY_STATE: Final = frozenset(("write_todos", "read_todos", "compact_conversation"))
_MAYBE_STATE: Final = frozenset(("write_file", "edit_file", "delete", "delete_file"))
"""Tools of those libraries. The last change the graph's own state or something else, by their backend."""
_VISIBLE: Final[dict[tuple[Any, ...], tuple[ref[BaseTool], tuple[str, ...]]]] = {}
_MOST_REMEMBERED: Final = 1024


def read_only_hint(tool: BaseTool) -> bool | None:
    """Return what a tool's metadata says of whether it only reads, at its top or where MCP puts it."""
    metadata: Any = tool.metadata or {}
    if "readOnlyHint" not in metadata:
        for name in ("mcp", "tool", "annotations"):
            metadata = metadata.get(name) if isinstance(metadata, Mapping) else None
    hint = (
        metadata.get("readOnlyHint", metadata.get("read_only_hint"))
        if isinstance(metadata, Mapping)
        else None
    )
    return hint if isinstance(hint, bool) else None


def _is_built_in(tool: BaseTool, names: frozenset[str]) -> bool:
    if tool.name not in names:
        return False
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    return str(getattr(function, "__module__", "")).startswith(_AGENT_LIBRARIES)


def only_reads(tool: BaseTool) -> bool:
    """Say whether a tool is known to change nothing outside the graph, before it is called."""
    if (hint := read_only_hint(tool)) is not None:
        return hint
    return "__handoff_destination" in (tool.metadata or ()) or _is_built_in(tool, _ONLY_READ | _ONLY_STATE)


class _ToolCall(OpenCall):
    tool: BaseTool
    takes_state: bool

    def finish_with(self, output: Any) -> Steps[None]:
        """Record what a tool gave. Only now can it be told whether it was a hand-off, or called a graph."""
        parts = output if isinstance(output, list) else [output]
        routes = any(isinstance(part, Command) and (part.goto or part.graph) for part in parts)
        is_handoff = routes and (self.takes_state or self.extra.get("read_state", False))
        if is_handoff and read_only_hint(self.tool) is not False:
            self.extra["runs_again"] = True
        is_in_state = "writes" in self.extra or getattr(output, "status", None) == "error"
        is_harmless = is_in_state and _is_built_in(self.tool, _MAYBE_STATE)
        only_delegates = "children" in self.extra and read_only_hint(self.tool) is not False
        acts = self.may_write and not (is_harmless or only_delegates or "runs_again" in self.extra)
        return self.finish(output, acts=acts)


def _begin(tool: BaseTool, given: Any, kwargs: Mapping[str, Any]) -> _ToolCall | None:
    lane = lane_here(kwargs.get("config"))
    if lane is None:
        return None
    options, call_id = lane.ledger.task.run.options, kwargs.get("tool_call_id")
    is_by_hand = TOOL.get() != tool.name or (lane.call is not None and lane.call.ledger is lane.ledger)
    # A correction must know which calls a `ToolNode` has repeated, and the state holds their results anyway.
    if not options.records_calls and (is_by_hand or lane.ledger.recompute is None):
        return None
    visible = _visible(tool, given) if isinstance(given, dict) else {_first_argument(tool): given}
    request = argument_parts(visible, hides=call_id is None)
    call = _ToolCall(lane, "tool", tool.name, request, arguments_key(visible))
    call.tool, call.may_write = tool, not (tool.name in options.read_only or only_reads(tool))
    call.is_by_hand = is_by_hand and call.may_write and read_only_hint(tool) is not False
    injected = {
        name: value
        for name, value in (given.items() if isinstance(given, dict) else ())
        if name not in visible and not isinstance(value, BaseStore) and not hasattr(value, "stream_writer")
    }
    call.takes_state = bool(injected)
    if injected:
        call.extra["injected"] = digest(injected)
    if call_id is not None:
        call.extra["call_id"] = call_id
    return call


def _visible(tool: BaseTool, given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that a model sees. LangChain works that out anew each time, which is slow."""
    label = id(tool), id(tool.args_schema), *given
    if (known := _VISIBLE.get(label)) is None or known[0]() is not tool:
        if len(_VISIBLE) > _MOST_REMEMBERED:
            _VISIBLE.clear()
        known = _VISIBLE[label] = ref(tool), tuple(tool._filter_injected_args(given))
    return {name: given[name] for name in known[1]}


def _first_argument(tool: BaseTool) -> str:
    return next(iter(tool.args), "input")


def _output(replay: Replay, name: str, call_id: str | None) -> Any:
    """Return a record as the answer to this call, whose id may be another."""
    value = replay.value()
    if replay.row.origin == "corrected" and not _is_answer(value):
        return _format_output(
            value, None, call_id, name, "error" if "declined" in replay.extra else "success"
        )
    return _readdressed(value, call_id)


def _is_answer(value: Any) -> bool:
    return isinstance(value, ToolMessage | Command) or (type(value) is list and any(map(_is_answer, value)))


def _readdressed(value: Any, call_id: str | None) -> Any:
    """Give the new id to the last `ToolMessage` in an output, which is the one that answers the call."""
    if call_id is None:
        return value
    if isinstance(value, ToolMessage):
        return value if value.tool_call_id == call_id else value.model_copy(update={"tool_call_id": call_id})
    if isinstance(value, Command):
        return replace(value, update=_readdressed(value.update, call_id))
    if type(value) is dict:
        if "tool_call_id" in value and "tool" in (value.get("role"), value.get("type")):
            return value | {"tool_call_id": call_id}
        return {name: _readdressed(item, call_id) for name, item in value.items()}
    if type(value) is list:
        for place in reversed(range(len(value))):
            item = value[place]
            if _is_answer(item) or (type(item) is dict and "tool_call_id" in item):
                return [*value[:place], _readdressed(item, call_id), *value[place + 1 :]]
    return value


def _replaying(tool: BaseTool, replay: Replay, call_id: str | None) -> Any:
    """Return a copy of a tool that gives a record, so that callbacks and streams see the call as ever."""

    def give() -> Any:
        return _output(replay, tool.name, call_id)

    async def agive() -> Any:
        return give()

    unhandled = {"handle_tool_error": False, "handle_validation_error": False}
    copy = tool.model_copy(update={"response_format": "content", **unhandled})
    vars(copy).update(_run=give, _arun=agive, _to_args_and_kwargs=lambda *args: ((), {}))
    return copy


def run(original: Any, tool: BaseTool, /, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    if (call := _begin(tool, tool_input, kwargs)) is None:
        return original(tool, tool_input, *args, **kwargs)
    if (replay := serve(call.replay())) is not None:
        copy = _replaying(tool, replay, kwargs.get("tool_call_id"))
        return original(copy, tool_input, *args, **kwargs, reused=True)
    with call.inside():
        output = original(tool, tool_input, *args, **kwargs)
    serve(call.finish_with(output))
    return output


async def arun(original: Any, tool: BaseTool, /, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    if (call := _begin(tool, tool_input, kwargs)) is None:
        return await original(tool, tool_input, *args, **kwargs)
    if (replay := await aio.serve(call.replay())) is not None:
        copy = _replaying(tool, replay, kwargs.get("tool_call_id"))
        return await original(copy, tool_input, *args, **kwargs, reused=True)
    with call.inside():
        output = await original(tool, tool_input, *args, **kwargs)
    await aio.serve(call.finish_with(output))
    return output
