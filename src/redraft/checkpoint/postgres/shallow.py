"""LangGraph's names for savers without history."""

from __future__ import annotations

from redraft.checkpoint.postgres.aio import AsyncShallowPostgresSaver
from redraft.checkpoint.postgres.base import PostgresSaver

__all__ = ["AsyncShallowPostgresSaver", "ShallowPostgresSaver"]


class ShallowPostgresSaver(PostgresSaver):
    """Keeps history like any other. To keep less, use `durability="exit"` or `prune`."""
