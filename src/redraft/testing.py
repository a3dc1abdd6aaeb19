"""Regression tests from exported threads."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from redraft.graph import StateGraph
from redraft.pregel import Pregel
from redraft.pregel.keywords import ReplayOptions, require_only
from redraft.replay import Report
from redraft.replay.batch import Job, Runner
from redraft.replay.case import Case
from redraft.replay.files import case_files, read_case
from redraft.replay.replayer import Options

__all__ = ["assert_replays"]


def assert_replays(
    graph: Pregel,
    path: str | os.PathLike[str],
    *,
    fixed: bool = False,
    config: Mapping[str, Any] | None = None,
    is_async: bool | None = None,
    **how: Unpack[ReplayOptions],
) -> list[Report]:
    """Replay a case, or all those in a folder, and return their reports. It takes no saver or network.

    Args:
        fixed: Also fail while any of people's corrections is still needed.
        config: What the threads' config had that is not stored.
        is_async: Whether to run in an event loop. By default, if a node or router is async.
        how: As for `graph.replay`.

    Raises:
        AssertionError: A case differs, or cannot be replayed. The message shows each first difference.
        ReplayError: There is no case at `path`.
    """
    __tracebackhide__ = True
    require_only(how, ReplayOptions)
    if not isinstance(graph, Pregel):
        hint = " Call compile() on it." if isinstance(graph, StateGraph) else ""
        raise TypeError(f"Expected a compiled graph, but got a {type(graph).__name__}.{hint}")
    options = Options(config=config, **how)
    jobs = [Job(str(file), partial(_load, graph, file), options) for file in case_files(path)]
    with Runner(is_async=is_async) as runner:
        reports = list(runner.run(jobs))
    failures = [f"{r.thread_id}: {why}" for r in reports if (why := r.failure(fixed=fixed)) is not None]
    if failures:
        raise AssertionError("\n\n".join([f"{len(failures)} of {len(reports)} cases failed.", *failures]))
    return reports


def _load(graph: Pregel, file: Path) -> tuple[Pregel, Case]:
    return graph, read_case(file)
