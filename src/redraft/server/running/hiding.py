"""Keeping the credentials in a run's metadata out of its events, which repeat that metadata."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from redraft._secrets import scrubbed


class Hiding:
    """Hides only what the run was given. Clients filter by the metadata that a graph's own code adds."""

    def __init__(self, metadata: Mapping[str, Any]) -> None:
        self._names = {name for name, value in metadata.items() if scrubbed({name: value}) != {name: value}}

    def chunk(self, chunk: Any) -> Any:
        """Return a chunk of a stream with several modes, as it may be shown."""
        if not self._names:
            return chunk
        *path, mode, data = chunk
        if mode == "messages":
            data = data[0], self._metadata(data[1])
        elif mode == "tasks":
            data = self.holder(data)
        elif mode == "debug":
            data = {**data, "payload": self.holder(data["payload"])}
        return *path, mode, data

    def holder(self, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return a task or an event of `astream_events`, with its `metadata` as it may be shown."""
        if not self._names or not data.get("metadata"):
            return data
        return {**data, "metadata": self._metadata(data["metadata"])}

    def _metadata(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        others = {name: value for name, value in metadata.items() if name not in self._names}
        return {**others, **scrubbed({name: metadata[name] for name in metadata if name in self._names})}
