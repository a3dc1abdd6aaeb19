"""The node that runs the tools a model asked for."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, Literal

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_config_list, get_executor_for_config, run_in_executor
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool
from pydantic import ValidationError

from redraft._context import TOOL, current_task, scope
from redraft.calls.lanes import Lane, entered
from redraft.calls.ledger import lane_here
from redraft.constants import ROOT
from redraft.engine.model.fields import Writes
from redraft.engine.task import Task
from redraft.integrations.callable import RunnableCallable
from redraft.prebuilt._state import messages_of
from redraft.prebuilt._tool_errors import (
    INVALID_TOOL_NAME_ERROR_TEMPLATE,
    TOOL_CALL_ERROR_TEMPLATE,
    TOOL_EXECUTION_ERROR_TEMPLATE,
    TOOL_INVOCATION_ERROR_TEMPLATE,
    ErrorPolicy,
    ToolInvocationError,
    describe,
    handled_types,
    is_control_flow,
    report_bad_arguments,
)
from redraft.prebuilt._tool_injection import InjectedState, InjectedStore, Injection
from redraft.prebuilt._tool_request import (
    AsyncToolCallWrapper,
    ToolCallRequest,
    ToolCallWithContext,
    ToolCallWrapper,
    ToolRuntime,
)
from redraft.prebuilt._tool_results import answers_in, checked, combined, msg_content_output
from redraft.runtime import Runtime
from redraft.types import Command

__all__ = [
    "INVALID_TOOL_NAME_ERROR_TEMPLATE",
    "TOOL_CALL_ERROR_TEMPLATE",
    "TOOL_EXECUTION_ERROR_TEMPLATE",
    "TOOL_INVOCATION_ERROR_TEMPLATE",
    "AsyncToolCallWrapper",
    "InjectedState",
    "InjectedStore",
    "ToolCallRequest",
    "ToolCallWithContext",
    "ToolCallWrapper",
    "ToolInvocationError",
    "ToolNode",
    "ToolRuntime",
    "msg_content_output",
    "tools_condition",
]


class ToolNode(RunnableCallable):
    """Makes the calls of the latest `AIMessage` in parallel, and answers each with a `ToolMessage`.

    Its input is a state, a list of messages, or a list of tool calls from a `Send`.

    Args:
        tools: LangChain tools, or functions with a docstring.
        name: The node's name.
        tags: Tags for tracers.
        handle_tool_errors: Which failures go back to the model, while the rest fail the run. By default,
            arguments that do not fit. It may be a boolean, a text to send, exception classes, or a function
            that returns the text.
        messages_key: The field that holds the conversation.
        wrap_tool_call: Takes each `ToolCallRequest` and a function that executes one, and returns the result.
        awrap_tool_call: The same for async runs.
    """

    name: str = "tools"

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        name: str = "tools",
        tags: list[str] | None = None,
        handle_tool_errors: ErrorPolicy = report_bad_arguments,
        messages_key: str = "messages",
        wrap_tool_call: ToolCallWrapper | None = None,
        awrap_tool_call: AsyncToolCallWrapper | None = None,
    ) -> None:
        super().__init__(self._func, self._afunc, name=name, tags=tags, trace=False)
        made = [tool if isinstance(tool, BaseTool) else make_tool(tool) for tool in tools]
        self.tools_by_name: dict[str, BaseTool] = {tool.name: tool for tool in made}
        self._injections = {tool.name: (tool, Injection(tool)) for tool in made}
        self._handle_tool_errors, self._messages_key = handle_tool_errors, messages_key
        self._wrap_tool_call, self._awrap_tool_call = wrap_tool_call, awrap_tool_call

    @property
    def messages_key(self) -> str:
        return self._messages_key

    def planned_calls(self, input: Any) -> list[ToolCall]:
        """Return the calls that this input asks for, without making any."""
        return list(self._calls(input))

    def result_of(
        self, call: ToolCall, writes: Writes, goto: Sequence[Any] = (), *, whole: bool = False
    ) -> Any:
        """Return the answer to a call in a task's writes, or None.

        With `whole`, it is a `Command` if the task's tools did more than answer.
        """
        fields = (self._messages_key, ROOT)
        written = [value if isinstance(value, list) else [value] for name, value in writes if name in fields]
        messages = [message for part in written for message in part]
        found = (m for m in messages if isinstance(m, ToolMessage) and m.tool_call_id == call["id"])
        if (answer := next(found, None)) is None:
            return None
        answer = answer.model_copy(update={"id": None})
        others = [message for message in messages if not isinstance(message, ToolMessage)]
        updates = [write for write in writes if write[0] not in fields]
        if not whole or not (others or updates or goto):
            return answer
        field = next(name for name, _ in writes if name in fields)
        return Command(update=[(field, [answer, *others]), *updates], goto=list(goto))

    def _func(self, input: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        requests, key = self._requests(input, config, runtime), self._key(input)
        if len(requests) == 1:
            return combined([self._run(requests[0], key, nullcontext())], key)
        with get_executor_for_config(config) as pool:
            futures = [pool.submit(self._run, request, key, apart) for request, apart in _scoped(requests)]
        return _all_results(futures, key, config)

    async def _afunc(self, input: Any, config: RunnableConfig, runtime: Runtime[Any]) -> Any:
        requests, key = self._requests(input, config, runtime), self._key(input)
        if len(requests) == 1:
            return combined([await self._arun(requests[0], key, nullcontext())], key)
        runs = [asyncio.create_task(self._arun(request, key, apart)) for request, apart in _scoped(requests)]
        # No call outlives the node, and the one that fails or asks is the first in order, not in time.
        await asyncio.gather(*runs, return_exceptions=True)
        return _all_results(runs, key, config)

    def _calls(self, input: Any) -> list[ToolCall]:
        if _is_bare(input):
            return list(input)
        if _has_context(input):
            return [input["tool_call"]]
        for message in reversed(messages_of(input, self._messages_key, f"ToolNode {self.name!r}")):
            if isinstance(message, AIMessage):
                return message.tool_calls
        raise ValueError(f"No AIMessage found in input to ToolNode {self.name!r}. Run it after the model.")

    def _key(self, input: Any) -> str | None:
        """Return the field that takes the answers, or None where the state is a list of messages."""
        return None if isinstance(input, list) and not _is_bare(input) else self._messages_key

    def _state(self, input: Any, config: RunnableConfig, calls: list[ToolCall]) -> Any:
        if not _is_bare(input) and not _has_context(input):
            return input
        if "state" in input:
            return input["state"]
        task = current_task(config)
        if task is None or not self._shows_state(calls):
            return {}
        state = task.read()
        if isinstance(task, Task) and (view := task.node.view) and (view.build or _has_context(input)):
            return view.coerce({name: value for name, value in state.items() if name in view.names})
        return state.get(ROOT, state)

    def _shows_state(self, calls: list[ToolCall]) -> bool:
        """Say whether these calls can see the state. If not, the task does not depend on it."""
        tools = filter(None, (self.tools_by_name.get(call["name"]) for call in calls))
        wrapped = self._wrap_tool_call is not None or self._awrap_tool_call is not None
        return wrapped or any(each.state or each.runtime for each in map(self._injection, tools))

    def _requests(self, input: Any, config: RunnableConfig, runtime: Runtime[Any]) -> list[ToolCallRequest]:
        calls = self._calls(input)
        state = self._state(input, config, calls)
        view: Callable[..., ToolRuntime[Any, Any]] = partial(
            ToolRuntime,
            state=state,
            context=runtime.context,
            stream_writer=runtime.stream_writer,
            store=runtime.store,
            tools=list(self.tools_by_name.values()),
            execution_info=runtime.execution_info,
            server_info=runtime.server_info,
        )
        requests = []
        for call, own in zip(calls, get_config_list(config, len(calls)), strict=True):
            own["metadata"] = {**own["metadata"], "lc_tool_call_id": call["id"]}
            tool = self.tools_by_name.get(call["name"])
            requests.append(ToolCallRequest(call, tool, state, view(config=own, tool_call_id=call["id"])))
        return requests

    def _run(self, request: ToolCallRequest, key: str | None, apart: AbstractContextManager[None]) -> Any:
        with apart:
            if self._wrap_tool_call is None:
                return self._execute(request, key)
            try:
                return self._wrap_tool_call(request, partial(self._execute, key=key))
            except Exception as error:
                return self._wrapper_failure(error, request.tool_call)

    async def _arun(
        self, request: ToolCallRequest, key: str | None, apart: AbstractContextManager[None]
    ) -> Any:
        if self._awrap_tool_call is None and self._wrap_tool_call is not None:
            return await run_in_executor(None, self._run, request, key, apart)
        with apart:
            if self._awrap_tool_call is None:
                return await self._aexecute(request, key)
            try:
                return await self._awrap_tool_call(request, partial(self._aexecute, key=key))
            except Exception as error:
                return self._wrapper_failure(error, request.tool_call)

    def _execute(self, request: ToolCallRequest, key: str | None) -> Any:
        if (tool := self._tool(request)) is None:
            return self._unknown(request.tool_call)
        call = self._filled(request, tool)
        try:
            with _inside(tool):
                return checked(tool.invoke(call, request.runtime.config), request.tool_call, key)
        except Exception as error:
            return self._failure(error, request.tool_call, tool)

    async def _aexecute(self, request: ToolCallRequest, key: str | None) -> Any:
        if (tool := self._tool(request)) is None:
            return self._unknown(request.tool_call)
        call = self._filled(request, tool)
        try:
            with _inside(tool):
                return checked(await tool.ainvoke(call, request.runtime.config), request.tool_call, key)
        except Exception as error:
            return self._failure(error, request.tool_call, tool)

    def _tool(self, request: ToolCallRequest) -> BaseTool | None:
        return request.tool or self.tools_by_name.get(request.tool_call["name"])

    def _injection(self, tool: BaseTool) -> Injection:
        known = self._injections.get(tool.name)
        return known[1] if known and known[0] is tool else Injection(tool)  # A wrapper may bring its own.

    def _filled(self, request: ToolCallRequest, tool: BaseTool) -> dict[str, Any]:
        arguments = self._injection(tool).arguments(request, self._messages_key)
        return {**request.tool_call, "args": arguments, "type": "tool_call"}

    def _unknown(self, call: ToolCall) -> ToolMessage:
        names = ", ".join(self.tools_by_name)
        text = INVALID_TOOL_NAME_ERROR_TEMPLATE.format(requested_tool=call["name"], available_tools=names)
        return _error_message(text, call)

    def _failure(self, error: Exception, call: ToolCall, tool: BaseTool) -> ToolMessage:
        if is_control_flow(error):
            raise error
        if isinstance(error, ValidationError):
            hidden = self._injection(tool).hidden
            visible = [each for each in error.errors() if hidden.isdisjoint(each["loc"][:1])]
            cause, error = error, ToolInvocationError(call["name"], error, call["args"], visible)
            error.__cause__ = cause
        if not isinstance(error, handled_types(self._handle_tool_errors)):
            raise error
        return _error_message(describe(error, self._handle_tool_errors), call)

    def _wrapper_failure(self, error: Exception, call: ToolCall) -> ToolMessage:
        if is_control_flow(error) or not self._handle_tool_errors:
            raise error
        return _error_message(describe(error, self._handle_tool_errors), call)


def _all_results(calls: Sequence[Any], key: str | None, config: RunnableConfig) -> Any:
    """Combine the results of ended calls. If one paused or failed, note those that finished, and raise."""
    finished = [call.result() for call in calls if not call.cancelled() and call.exception() is None]
    if len(finished) < len(calls) and isinstance(task := current_task(config), Task):
        task.note_tool_results([message for result in finished for message in answers_in(result, key)])
    return combined([call.result() for call in calls], key)


@contextmanager
def _inside(tool: BaseTool) -> Iterator[None]:
    token = TOOL.set(tool.name)
    try:
        yield
    finally:
        TOOL.reset(token)


def _error_message(content: Any, call: ToolCall) -> ToolMessage:
    return ToolMessage(content, name=call["name"], tool_call_id=call["id"], status="error")


def _is_bare(input: Any) -> bool:
    last = input[-1] if isinstance(input, list) and input else None
    return isinstance(last, dict) and last.get("type") == "tool_call"


def _has_context(input: Any) -> bool:
    return isinstance(input, dict) and input.get("__type") == "tool_call_with_context"


def _scoped(requests: list[ToolCallRequest]) -> list[tuple[ToolCallRequest, AbstractContextManager[None]]]:
    """Give each call a scope of its own, so that an answer reaches the call that asked for it."""
    ids = [str(request.tool_call["id"]) for request in requests]
    names = [name if ids.count(name) == 1 else f"{name}#{at}" for at, name in enumerate(ids)]
    lanes: Sequence[Lane | None] = [None] * len(names)
    if (lane := lane_here()) is not None:
        lanes = lane.fan_out(names)
        lane.ledger.siblings.update(names)
    return list(zip(requests, map(_apart, names, lanes), strict=True))


@contextmanager
def _apart(name: str, lane: Lane | None) -> Iterator[None]:
    with scope(name), nullcontext() if lane is None else entered(lane):
        yield


def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """A router: to the node "tools" if the last message calls any, and otherwise to the end."""
    last = messages_of(state, messages_key, "tools_condition")[-1]
    return "tools" if getattr(last, "tool_calls", None) else "__end__"
