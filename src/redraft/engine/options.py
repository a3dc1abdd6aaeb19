"""What is fixed for one run: how it was called, and what it may use."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from redraft.engine.effects import Driver
from redraft.engine.model.fields import Keys
from redraft.engine.ports import Host


class CallOptions(NamedTuple):
    """How a graph was called."""

    config: dict[str, Any]
    context: Any
    context_print: bytes
    """A digest of the context, which is part of each task's fingerprint."""
    run_id: Any
    limit: int
    """The most steps that it may take."""
    concurrency: int | None
    step_timeout: float | None
    before: Collection[str]
    """The nodes to pause before."""
    after: Collection[str]
    output_keys: Keys
    stream_keys: Keys
    shown_keys: Keys
    """The fields in its values and updates. A graph that is invoked shows only its output."""
    records_calls: bool
    read_only: Collection[str]
    """The tools that it, or a graph around it, declares to change nothing."""


class Services(NamedTuple):
    """What a run may use. A subgraph has those of the graph around it, unless it brings its own."""

    driver: Driver
    host: Host
    saver: Any
    store: Any
    cache: Any
    control: Any
    """The `RunControl` through which anyone may ask it to drain."""
    server_info: Any
