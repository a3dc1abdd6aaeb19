"""Showing graphs, nodes and routers to LangChain's callbacks as nested runs."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from inspect import signature
from typing import Any
from uuid import UUID, uuid4

from langchain_core.callbacks import (
    AsyncCallbackManager,
    BaseCallbackHandler,
    BaseCallbackManager,
    CallbackManager,
)
from langchain_core.callbacks.manager import ahandle_event, handle_event
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import var_child_runnable_config

from redraft._context import CURRENT
from redraft.callbacks import GraphCallbackHandler, GraphInterruptEvent, GraphResumeEvent
from redraft.constants import TAG_HIDDEN
from redraft.engine import report
from redraft.engine.effects import IO, Steps
from redraft.engine.model.addresses import parts_of
from redraft.engine.model.plan import Router
from redraft.engine.model.records import WROTE
from redraft.engine.run import Run
from redraft.engine.scheduler import Outcome
from redraft.engine.task import Task
from redraft.integrations.message_stream import INTEGRATION, MessageStream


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


def untraced_callbacks(task: Task) -> CallbackManager:
    """Return the callbacks of a task that no tracer watches.

    They hold its tags and metadata, because a config that is passed to a model replaces those of the task's.
    """
    handlers = [_METER, *task.run.listeners.handlers]
    tags = [*task.run.options.config.get("tags", ()), *_tags_of(task)]
    metadata = INTEGRATION | task.metadata
    return CallbackManager(
        handlers,
        handlers.copy(),
        _UNTRACED,
        tags=tags,
        inheritable_tags=tags.copy(),
        metadata=metadata,
        inheritable_metadata=metadata.copy(),
    )


def _tags_of(task: Task) -> list[str]:
    return [TAG_HIDDEN] if task.node.action is None else list(task.node.tags)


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
    for handler in run.listeners.handlers:
        if isinstance(handler, MessageStream) and run.parent is not None:
            steps = handler.subgraph(run.parent, name, input, steps)
    if run.parent is not None and not any(map(_is_active, handlers)):
        return steps
    kind = AsyncCallbackManager if run.services.driver.is_async else CallbackManager
    manager = kind.configure(callbacks)
    if not any(map(_is_active, manager.handlers)):
        return steps
    if manager.parent_run_id == _UNTRACED:
        manager.parent_run_id = None
    elif manager.parent_run_id is not None:
        manager.parent_run_id = _run_around(handlers) or manager.parent_run_id
    manager.add_tags(run.options.config.get("tags", []))
    manager.add_metadata(INTEGRATION | run.options.config.get("metadata", {}))
    if run.parent is not None:
        manager.add_metadata({"checkpoint_ns": manager.metadata.get("checkpoint_ns", run.parent.ns)})
    for handler in (_METER, *run.listeners.handlers):
        manager.add_handler(handler, inherit=True)
    return Tracer(run).graph(manager, name, input, steps)


def _run_around(handlers: Sequence[Any]) -> UUID | None:
    """Return the run that the caller is in, if these handlers know it. A config handed down may be older."""
    around = (var_child_runnable_config.get() or {}).get("callbacks")
    if isinstance(around, BaseCallbackManager) and all(handler in around.handlers for handler in handlers):
        return None if around.parent_run_id == _UNTRACED else around.parent_run_id
    return None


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
        manager.add_tags(_tags_of(task))
        manager.add_metadata(task.metadata)
        policy, stands_in = node.trace, task.record.status == WROTE
        if stands_in:
            _mark(manager, task)
            shown, body = {}, _writes_of(task, body)
        else:
            shown = _processed(policy.process_inputs if policy else None, _call_arguments(task, argument))
        handle = task.span = yield from _call(manager.on_chain_start, None, shown, name=node.name)
        task.report_to(handle.get_child("seq:step:1"))
        output = partial(_processed, policy.process_outputs if policy else None)
        if task.revision is not None and not stands_in:
            body = _marking_replacement(task, body, output)
        return (yield from _span(handle, self._streamed(handle, body), output))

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
        # LangGraph numbers a node's function, its writes and then its routers, and programs filter by that.
        place = task.node.routers.index(router) + (2 if task.node.action is None else 3)
        manager = span.get_child(f"seq:step:{place}")
        if hasattr(source, "invoke"):
            task.report_to(manager)
            return (yield from body)
        handle = yield from _call(manager.on_chain_start, None, state, name=router.name)
        task.report_to(handle.get_child())
        return (yield from _span(handle, body, lambda choice: choice))


def _mark(manager: Any, task: Task) -> None:
    """Mark the next run as one that shows a recorded or corrected output. What it calls is not marked."""
    manager.add_tags([f"redraft:{task.record.origin}"], inherit=False)
    manager.add_metadata({"redraft_origin": task.record.origin}, inherit=False)


def _writes_of(task: Task, body: Steps[Any]) -> Steps[Any]:
    yield from body
    return report.update_of(task.record.writes, task.run.options.stream_keys)


def _marking_replacement(task: Task, body: Steps[Any], output: Callable[[Any], Any]) -> Steps[Any]:
    """Add a marked run inside that of a node whose own result turns out not to be the one that counts."""
    result = yield from body
    if task.record.origin != "ran":
        _mark(manager := task.span.get_child(), task)
        handle = yield from _call(manager.on_chain_start, None, {}, name=task.record.origin)
        update = report.update_of(task.record.writes, task.run.options.stream_keys)
        yield from _call(handle.on_chain_end, output(update))
    return result


def _call_arguments(task: Task, argument: Any) -> Any:
    """Return a node's input, or a task function's arguments by name."""
    if task.caller is None or task.node.action is None:
        return argument
    args, kwargs = argument
    try:
        return dict(signature(task.node.action.source).bind_partial(*args, **kwargs).arguments)
    except (TypeError, ValueError):  # It declares no signature, or the call is about to fail.
        return {"args": args, **kwargs}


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
