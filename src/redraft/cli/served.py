"""The settings that a server keeps for a thread, with which a command goes on as the server would."""

from __future__ import annotations

from typing import Any, NamedTuple

import click

from redraft.constants import CONF
from redraft.pregel import Pregel


class Served(NamedTuple):
    """The config, context and headers of a thread's latest run on a server."""

    settings: dict[str, Any]
    ids: dict[str, Any]

    def under(self, configurable: dict[str, Any], context: dict[str, Any] | None) -> Served:
        """Return these settings with the ones that a person gave on top."""
        from redraft.server.settings import HEADERS, combined

        merged = combined(self.settings, {"config": {CONF: configurable}, "context": context})
        given = configurable | (context or {})
        for kind in HEADERS:
            merged[kind] = {name: value for name, value in merged.get(kind, {}).items() if name not in given}
        return self._replace(settings=merged)

    def config(self) -> dict[str, Any]:
        from redraft.server.settings import config_for

        return config_for(None, self.settings, self.ids)

    def context(self, graph: Pregel) -> Any:
        from redraft.server.refusals import Refusal
        from redraft.server.settings import context_of

        try:
            return context_of(graph, self.settings)
        except Refusal as refusal:
            raise click.ClickException(refusal.message) from None


def served(saver: Any, thread_id: str) -> Served | None:
    """Return None if no server has run the thread."""
    with saver.database.transaction(write=False) as tx:
        if not tx.tables("redraft_served_threads"):
            return None
        from redraft.server import credentials
        from redraft.server.storage import assistants, threads

        graph_id, settings = threads.latest_settings(tx, thread_id)
        if not settings:
            return None
        ids: dict[str, Any] = {
            "thread_id": thread_id,
            "graph_id": graph_id,
            "assistant_id": settings.get("assistant_id", ""),
        }
        return Served(credentials.completed(settings, assistants.get(tx, ids["assistant_id"]) or {}), ids)
