"""A saver on PostgreSQL, which processes on many machines may share."""

from __future__ import annotations

from redraft.checkpoint._connections.postgres import Conn
from redraft.checkpoint.postgres.base import BasePostgresSaver, PostgresSaver
from redraft.checkpoint.postgres.shallow import ShallowPostgresSaver

__all__ = ["BasePostgresSaver", "Conn", "PostgresSaver", "ShallowPostgresSaver"]
