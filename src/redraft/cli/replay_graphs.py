"""Loading today's graphs for `redraft replay`, without letting their import or their factory act."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

from redraft.cli.targets import Target
from redraft.compat.factories import Factory, ServerRuntime
from redraft.compat.loading import GraphLoadError, build_and_close, load_source
from redraft.constants import CONF
from redraft.errors import ReplayError
from redraft.pregel import Pregel
from redraft.replay.case import Case
from redraft.replay.guard import guarded_import
from redraft.replay.keys import Placeholders
from redraft.store.memory import InMemoryStore

T = TypeVar("T")


class Graphs:
    """Imports each target once. Its methods raise `ReplayError` for a graph that cannot be loaded.

    Args:
        settings: What a factory gets on top of each thread's stored config.
        keys: Stands in for missing credentials, unless requests will be sent.
    """

    def __init__(
        self, ask: Sequence[str], settings: dict[str, Any], keys: Placeholders | None, *, is_guarded: bool
    ) -> None:
        self._ask, self._settings, self._keys, self._is_guarded = ask, settings, keys, is_guarded
        self._sources: dict[Target, Pregel | Factory | str] = {}

    def source(self, target: Target) -> Pregel | Factory:
        """Return the graph or the factory at a target."""
        if target not in self._sources:
            try:
                found = self._loaded(lambda: load_source(target.name, target.folder))
                self._sources[target] = self._prepared(found) if isinstance(found, Pregel) else found
            except ReplayError as error:
                self._sources[target] = str(error)
        if isinstance(source := self._sources[target], str):
            raise ReplayError(source)
        return source

    def graph(self, source: Pregel | Factory, case: Case) -> Pregel:
        """Return the graph for a case. A factory is called as for the thread's first run."""
        if isinstance(source, Pregel):
            return source
        stored = case.first_settings.configurable.get() if case.first_settings else {}
        settings = {**stored, **self._settings, "thread_id": case.thread}
        runtime = ServerRuntime("threads.create_run", InMemoryStore(), None, settings)
        return self._prepared(self._loaded(lambda: build_and_close(source, {CONF: settings}, runtime)))

    def _loaded(self, load: Callable[[], T]) -> T:
        tried: set[str] = set()
        while True:
            refused: list[str] = []
            try:
                with guarded_import(refused) if self._is_guarded else nullcontext():
                    return load()
            except GraphLoadError as error:
                if self._keys is None or not self._keys.supply(str(error), tried):
                    hint = "\nIf its import may do that, add --unguarded-import." if refused else ""
                    raise ReplayError(f"{error}{hint}") from error

    def _prepared(self, graph: Pregel) -> Pregel:
        graph.register_types()
        try:
            return graph.with_effects(ask=self._ask)
        except ValueError as error:
            raise ReplayError(str(error)) from None
