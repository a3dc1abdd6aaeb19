"""The `messages` stream: tokens as models produce them, and the messages that nodes return."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any
from uuid import UUID, uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from redraft.constants import TAG_NOSTREAM
from redraft.engine.effects import Steps
from redraft.engine.listeners import Stream
from redraft.engine.model.addresses import parts_of
from redraft.engine.model.plan import Router
from redraft.engine.scheduler import Outcome
from redraft.engine.task import Task
from redraft.types import Command

INTEGRATION = {"ls_integration": "langgraph"}
"""The metadata by which tracing tools know the runs of a graph."""


class MessageStream(BaseCallbackHandler):
    """A callback handler for models, and an observer of nodes."""

    is_passive = run_inline = True

    def __init__(self, stream: Stream, ns: str) -> None:
        self._stream, self._path = stream, parts_of(ns)
        self._models: dict[UUID, dict[str, Any]] = {}
        self._seen: set[str | None] = set()

    def _emit(self, message: BaseMessage, metadata: dict[str, Any], *, once: bool) -> None:
        if once and message.id in self._seen:
            return
        path = _graph_path(metadata)
        if len(path) > len(self._path) and not self._stream.subgraphs:
            return  # It comes whole, if the node around that subgraph returns it.
        if message.id is None:
            message.id = str(uuid4())
        self._seen.add(message.id)
        if message.response_metadata.get("reused") is True:  # A recorded call stands in for the model.
            metadata = metadata | {"reused": True}
        self._stream.put((path, "messages", (message, metadata)))

    # Models stream only if a handler has these two methods.
    def tap_output_aiter(self, run_id: UUID, output: Any) -> Any:
        return output

    def tap_output_iter(self, run_id: UUID, output: Any) -> Any:
        return output

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **kwargs: Any) -> None:
        tags, metadata = kwargs.get("tags") or (), kwargs.get("metadata")
        if metadata and TAG_NOSTREAM not in tags:
            own = [tag for tag in tags if not tag.startswith("seq:step")]
            self._models[run_id] = {**metadata, "tags": own} if own else metadata

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **kwargs: Any) -> None:
        if (metadata := self._models.get(run_id)) is not None and hasattr(chunk, "message"):
            self._emit(chunk.message, metadata, once=False)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        metadata = self._models.pop(run_id, None)
        first = response.generations[0][0] if response.generations and response.generations[0] else None
        if metadata is not None and (message := getattr(first, "message", None)) is not None:
            self._emit(message, metadata, once=True)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._models.pop(run_id, None)

    def node(self, task: Task, argument: Any, body: Steps[Any]) -> Steps[Any]:
        if task.node.hidden:
            return (yield from body)
        self._seen.update(message.id for message in _messages_in(argument) if message.id is not None)
        result = yield from body
        if task.was_handed and not self._stream.subgraphs:
            self._seen.update(message.id for message in _messages_in(result))
        for message in _messages_in(result) if not task.over else ():
            self._emit(message, INTEGRATION | task.metadata, once=True)
        return result

    def subgraph(self, task: Task, name: str, input: Any, steps: Steps[Outcome]) -> Steps[Outcome]:
        """As in LangGraph, a graph named like its node, as a supervisor's agents are, speaks for it."""
        if name != task.node.name or task.node.hidden or self not in task.run.listeners.observers:
            return (yield from steps)
        self._seen.update(message.id for message in _messages_in(input) if message.id is not None)
        outcome = yield from steps
        for message in _messages_in(outcome.value) if not task.over else ():
            self._emit(message, INTEGRATION | {"checkpoint_ns": task.ns} | task.metadata, once=True)
        return outcome

    def router(self, task: Task, router: Router, state: Any, body: Steps[Any]) -> Steps[Any]:
        return body

    def resumed(self) -> Steps[None]:
        yield from ()


def _graph_path(metadata: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the path of the graph that a task belongs to. A task function belongs to that of its caller."""
    path, address = (
        parts_of(metadata.get("langgraph_checkpoint_ns", ""))[:-1],
        metadata.get("langgraph_path", ()),
    )
    while len(address) > 1 and isinstance(address[1], tuple):
        path, address = path[:-1], address[1]
    return path


def _messages_in(value: Any, depth: int = 0) -> Iterator[BaseMessage]:
    """Yield the messages that a state or a result is, lists, or holds in its fields."""
    if isinstance(value, BaseMessage):
        yield value
    elif isinstance(value, Command):
        yield from _messages_in(value.update, depth)
    elif isinstance(value, Sequence) and not isinstance(value, str | bytes):
        for item in value:
            if isinstance(item, BaseMessage):
                yield item
            elif isinstance(item, Command):
                yield from _messages_in(item, depth)
    elif depth == 0:
        for part in _fields_of(value):
            yield from _messages_in(part, 1)


def _fields_of(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.values())
    names = (
        [field.name for field in fields(value)]
        if is_dataclass(value)
        else getattr(type(value), "model_fields", ())
    )
    return [getattr(value, name, None) for name in names]
