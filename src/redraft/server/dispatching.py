"""Choosing the dispatch that suits a database."""

from __future__ import annotations

from redraft.server.config import ConfigError
from redraft.server.running.dispatch import Dispatch, LocalDispatch
from redraft.server.site import Site


def dispatch_for(site: Site, workers: int = 256, drain_seconds: float = 25) -> Dispatch:
    """On PostgreSQL even a lone server uses the queue, so that other processes can join it at any time."""
    if site.db.is_postgres:
        from redraft.server.cluster.dispatch import QueueDispatch

        return QueueDispatch(site, workers, drain_seconds)
    if not workers:
        raise ConfigError(
            "--workers 0 needs --db postgresql://... On SQLite, nothing would execute the runs."
        )
    return LocalDispatch(site, workers, drain_seconds)
