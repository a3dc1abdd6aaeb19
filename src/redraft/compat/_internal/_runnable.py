"""Node functions as Runnables."""

from langchain_core.runnables.base import RunnableLike

from redraft.integrations.callable import RunnableCallable

__all__ = ["RunnableCallable", "RunnableLike"]
