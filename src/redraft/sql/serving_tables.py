"""The server's tables for projects and their clients."""

from __future__ import annotations

from typing import Final

from redraft.sql.step import Step

_LIFETIMES: Final = """
ALTER TABLE redraft_served_threads ADD COLUMN ttl TEXT;
ALTER TABLE redraft_served_threads ADD COLUMN expires_at BIGINT;
CREATE INDEX redraft_served_threads_expiry ON redraft_served_threads (expires_at)
    WHERE expires_at IS NOT NULL"""

_PROJECT_SAVER: Final = """
ALTER TABLE redraft_served_threads ADD COLUMN state_status TEXT;
ALTER TABLE redraft_served_threads ADD COLUMN state_version BIGINT"""
"""They stand in for the log's row, where the project's own saver has the thread."""

_VERSIONS: Final = """
CREATE TABLE redraft_assistant_versions (
    assistant_id TEXT NOT NULL, version BIGINT NOT NULL, body TEXT NOT NULL,
    PRIMARY KEY (assistant_id, version))"""

SERVING: Final[list[Step]] = [
    Step("server", _LIFETIMES),
    Step("server", _PROJECT_SAVER),
    Step("server", _VERSIONS),
    Step("server", "ALTER TABLE redraft_runs ADD COLUMN cancel_reason TEXT"),
]
