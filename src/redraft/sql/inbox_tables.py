"""The server's tables for working through a queue of threads."""

from __future__ import annotations

from typing import Final

from redraft.sql.step import Step

INBOX: Final[list[Step]] = []
