"""Views of threads that read alike, whichever saver the server has."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from redraft.pregel import Pregel
from redraft.review.thread import ThreadView
from redraft.server.site import Site


class _StateOnlyView(ThreadView):
    """A thread in a saver of whole checkpoints. What only the step log holds is empty, and no error."""

    @cached_property
    def audit(self) -> list[Any]:
        return []

    @cached_property
    def steps(self) -> list[Any]:
        return []

    def latest_steps(self) -> Iterator[Any]:
        return iter(())

    @property
    def nodes_run(self) -> dict[str, str]:
        return {}

    @cached_property
    def errors(self) -> list[Any]:
        return []


def view_of(site: Site, graph: Pregel | None, thread_id: str, at: str = "") -> ThreadView:
    """Return a view of a thread, at its head or at a checkpoint."""
    return (ThreadView if site.has_log else _StateOnlyView)(graph, thread_id, at, saver=site.saver)
