"""Showing graphs, nodes and routers to LangChain's callbacks as nested runs."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.callbacks import (
    AsyncCallbackManager,
    BaseCallbackHandler,
    BaseCallbackManager,
    CallbackManager,
)
from langchain_core.callbacks.manager import ahandle_event, handle_event
from langchain_core.outputs import LLMResult

from redraft._context import CURRENT
from redraft.callbacks import GraphCallbackHandler, GraphInterruptEvent, GraphResumeEvent
from redraft.constants import TAG_HIDDEN
from redraft.engine.effects import IO, Steps
from redraft.engine.model.addresses import parts_of
from redraft.engine.model.plan import Router
from redraft.engine.run import Run
from redraft.engine.scheduler import Outcome
from redraft.engine.task import Task


class Meter(BaseCallbackHandler):
    """Counts the model tokens that a task spends, and takes model and tool activity as a sign of life."""

    is_passive = run_inline = True

    def _progress(self, *args: Any, **kwargs: Any) -> None:
        if isinstance(task := CURRENT.get(), Task):
            task.progress()

    on_chat_model_start = on_llm_start = on_llm_new_token = on_tool_start = on_tool_end = _progress
    on_chain_start = on_chain_end = on_retriever_start = on_retriever_end = on_custom_event = _progress

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        if not isinstance(current := CURRENT.get(), Task):
            return
        current.progress()
        messages = (getattr(choices[0], "message", None) for choices in response.generations if choices)
        tokens = sum((getattr(m, "usage_metadata", None) or {}).get("total_tokens", 0) for m in messages)
        current.note_tokens(tokens)


_METER = Meter()
_UNTRACED = uuid4()
"""The parent of what runs in a node that nobody traces. Custom events refuse to be sent without one."""


def passive_manager(handlers: Sequence[Any]) -> CallbackManager:
    return CallbackManager([_METER, *handlers], [_METER, *handlers], _UNTRACED)


def _is_active(handler: Any) -> bool:
    return not getattr(handler, "is_passive", False)


def combine(first: Any, second: Any) -> Any:
    """Return the callbacks of two configs together. Each may be a list or a manager."""
    if isinstance(first, list) and isinstance(second, list):
        return [*first, *(handler for handler in second if handler not in first)]
    manager, other = (second, first) if isinstance(second, BaseCallbackManager) else (first, second)
    manager = manager.copy()
    for handler in other if isinstance(other, list) else other.inheritable_handlers:
        manager.add_handler(handler, inherit=True)
    return manager


def traced(run: Run, callbacks: Any, name: str, input: Any, steps: Steps[Outcome]) -> Steps[Outcome]:
    """Wrap a run in a callback run, if any handler but our own is there."""
    handlers = callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks or ()
    for handler in handlers:
        if not _is_active(handler) and handler is not _METER:
            run.listeners.add_handler(handler)
    if run.parent is not None and not any(map(_is_active, handlers)):
        return steps
    kind = AsyncCallbackManager if run.services.driver.is_async else CallbackManager
    manager = kind.configure(callbacks)
    if not any(map(_is_active, manager.handlers)):
        return steps
    if manager.parent_run_id == _UNTRACED:
        manager.parent_run_id = None
    manager.add_tags(run.options.config.get("tags", []))
    manager.add_metadata({"ls_integration": "langgraph", **run.options.config.get("metadata", {})})
    for handler in (_METER, *run.listeners.handlers):
        manager.add_handler(handler, inherit=True)
    return Tracer(run).graph(manager, name, input, steps)


def _call(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Steps[Any]:
    """The managers' methods are async exactly where the driver is."""
    bound = partial(method, *args, **kwargs)
    return (yield (IO, bound, bound, ()))


def _span(handle: Any, body: Steps[Any], output: Callable[[Any], Any]) -> Steps[Any]:
    try:
        result = yield from body
    except GeneratorExit:
        raise
    except BaseException as error:
        yield from _call(handle.on_chain_error, error)
        raise
    yield from _call(handle.on_chain_end, output(result))
    return result


class Tracer:
    def __init__(self, run: Run) -> None:
        self.run = run

    def graph(self, manager: Any, name: str, input: Any, steps: Steps[Outcome]) -> Steps[Outcome]:
        run = self.run
        self.handle = yield from _call(
            manager.on_chain_start, None, input, name=name, run_id=run.options.run_id
        )
        self.listeners = [h for h in manager.handlers if isinstance(h, GraphCallbackHandler)]
        run.listeners.observe(self)
        outcome: Outcome = yield from _span(
            self.handle, self._noting_pause(steps), lambda outcome: outcome.value
        )
        return outcome

    def _noting_pause(self, steps: Steps[Outcome]) -> Steps[Outcome]:
        outcome = yield from steps
        if self.listeners and (outcome.interrupts or self.run.paused_at != "pending"):
            yield from self._tell("on_interrupt", GraphInterruptEvent, tuple(outcome.interrupts))
        return outcome

    def resumed(self) -> Steps[None]:
        if self.listeners:
            yield from self._tell("on_resume", GraphResumeEvent)

    def _tell(self, method: str, kind: Any, *rest: Any) -> Steps[None]:
        run = self.run
        event = kind(self.handle.run_id, run.paused_at, run.head.stamp(), parts_of(run.ns), *rest)
        yield (IO, handle_event, ahandle_event, (self.listeners, method, None, event))

    def node(self, task: Task, argument: Any, body: Steps[Any]) -> Steps[Any]:
        node = task.node
        if node.action is None and not node.routers:
            return (yield from body)
        outer = task.caller.callbacks if task.caller and task.caller.callbacks else None
        manager = outer.copy() if outer else self.handle.get_child(f"graph:step:{task.head.step + 1}")
        manager.add_tags([TAG_HIDDEN] if node.action is None else list(node.tags))
        manager.add_metadata(task.metadata)
        shown = _processed(node.trace.process_inputs if node.trace else None, _call_arguments(task, argument))
        handle = task.span = yield from _call(manager.on_chain_start, None, shown, name=node.name)
        is_runnable = node.action is not None and hasattr(node.action.source, "invoke")
        task.report_to(handle.get_child("seq:step:1") if is_runnable else handle.get_child())
        process = node.trace.process_outputs if node.trace else None
        return (yield from _span(handle, self._streamed(handle, body), partial(_processed, process)))

    def _streamed(self, handle: Any, body: Steps[Any]) -> Steps[Any]:
        """Give `astream_events` a node's result as its one chunk."""
        result = yield from body
        for handler in handle.handlers if self.run.services.driver.is_async else ():
            if _is_active(handler) and hasattr(handler, "tap_output_aiter"):
                yield (IO, None, _tap, (handler, handle.run_id, result))
        return result

    def router(self, task: Task, router: Router, state: Any, body: Steps[Any]) -> Steps[Any]:
        source = router.action.source
        span = task.span or self.handle
        manager = span.get_child("seq:step:3")
        if hasattr(source, "invoke"):
            task.report_to(manager)
            return (yield from body)
        handle = yield from _call(manager.on_chain_start, None, state, name=router.name)
        task.report_to(handle.get_child())
        return (yield from _span(handle, body, lambda choice: choice))


def _call_arguments(task: Task, argument: Any) -> Any:
    if task.caller is None:
        return argument
    args, kwargs = argument
    return args[0] if len(args) == 1 and not kwargs else {"args": args, **kwargs}


def _processed(process: Callable[[Any], Any] | None, payload: Any) -> Any:
    try:
        return payload if process is None else process(payload)
    except Exception:
        import logging

        # The policy may be there to hide secrets, so its failure must not reveal them.
        logging.getLogger("redraft").exception(
            "A trace policy failed, so the payload is left out of the trace"
        )
        return {}


async def _tap(handler: Any, run_id: Any, result: Any) -> None:
    async def one() -> AsyncIterator[Any]:
        yield result

    async for _ in handler.tap_output_aiter(run_id, one()):
        pass
