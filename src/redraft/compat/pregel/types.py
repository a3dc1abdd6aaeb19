"""The former home of some of `langgraph.types`."""

from redraft._unsupported import Unsupported
from redraft.types import (
    All,
    CachePolicy,
    PregelTask,
    RetryPolicy,
    StateSnapshot,
    StateUpdate,
    StreamMode,
    StreamWriter,
    default_retry_on,
)

__all__ = [
    "All",
    "CachePolicy",
    "PregelExecutableTask",
    "PregelTask",
    "RetryPolicy",
    "StateSnapshot",
    "StateUpdate",
    "StreamMode",
    "StreamWriter",
    "default_retry_on",
]


class PregelExecutableTask(Unsupported):
    _advice = "It is a part of LangGraph's scheduler. To see a thread's tasks, use get_state(config).tasks."
