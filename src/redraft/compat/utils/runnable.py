"""The former home of `RunnableCallable`."""

from redraft.compat._internal._runnable import RunnableCallable, RunnableLike

__all__ = ["RunnableCallable", "RunnableLike"]
