"""A saver on PostgreSQL, which processes on many machines may share."""

from __future__ import annotations

from redraft.checkpoint.postgres.base import BasePostgresSaver, PostgresSaver
from redraft.checkpoint.postgres.shallow import ShallowPostgresSaver
from redraft.sql.postgres import Conn

__all__ = ["BasePostgresSaver", "Conn", "PostgresSaver", "ShallowPostgresSaver"]
