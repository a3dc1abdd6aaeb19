"""The built-in transformers of version 3 streams."""

from typing import Any, Literal, TypedDict

from redraft.compat.stream._types import StreamTransformer

SubgraphStatus = Literal["started", "completed", "failed", "interrupted", "drained"]


class LifecyclePayload(TypedDict, total=False):
    event: SubgraphStatus
    namespace: list[str]
    graph_name: str
    trigger_call_id: str
    cause: Any
    error: str


class CheckpointsTransformer(StreamTransformer): ...


class CustomTransformer(StreamTransformer): ...


class DebugTransformer(StreamTransformer): ...


class MessagesTransformer(StreamTransformer): ...


class TasksTransformer(StreamTransformer): ...


class UpdatesTransformer(StreamTransformer): ...


class ValuesTransformer(StreamTransformer): ...


class _TasksLifecycleBase(StreamTransformer): ...


class LifecycleTransformer(_TasksLifecycleBase): ...


class SubgraphTransformer(_TasksLifecycleBase): ...
