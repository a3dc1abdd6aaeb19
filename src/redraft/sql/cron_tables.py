"""The server's table for its queue of jobs."""

from __future__ import annotations

from typing import Final

from redraft.sql.step import Step

CRONS: Final[list[Step]] = [
    # Procrastinate keeps no record of which of its migrations a database has had.
    Step("server", "CREATE TABLE redraft_jobs_format (migration TEXT NOT NULL)", only="postgres"),
]
