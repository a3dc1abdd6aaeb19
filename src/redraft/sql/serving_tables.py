"""The server's tables for projects and their clients."""

from __future__ import annotations

from typing import Final

from redraft.sql.step import Step

SERVING: Final[list[Step]] = []
