"""The compiled graph."""

from redraft.pregel.main import NodeBuilder, Pregel

__all__ = ["NodeBuilder", "Pregel"]
