"""The server's tables for schedules."""

from __future__ import annotations

from typing import Final

from redraft.sql.step import Step

CRONS: Final[list[Step]] = []
