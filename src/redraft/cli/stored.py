"""Opening a database and its threads without a graph, and so without running anyone's code."""

from __future__ import annotations

import os
from typing import Any

import click

from redraft.checkpoint.urls import is_postgres, open_saver, sqlite_path
from redraft.cli.targets import Target
from redraft.errors import ThreadNotFoundError
from redraft.review.thread import ThreadView

GRAPH_KEY, FOLDER_KEY = "redraft_graph", "redraft_folder"


def open_db(db: str, *, create: bool = False) -> Any:
    """Open a saver for as long as the command runs."""
    if not create and not is_postgres(db) and not os.path.exists(sqlite_path(db)):
        raise click.ClickException(
            f"There is no database {db}. Name one with --db, or start with `redraft run`."
        )
    return click.get_current_context().with_resource(open_saver(db))


def stored_thread(saver: Any, thread_id: str) -> ThreadView:
    """Return a view without a graph, or raise `ThreadNotFoundError`."""
    if saver.get_thread(thread_id) is None:
        raise ThreadNotFoundError(f"There is no thread {thread_id!r}. `redraft threads` lists them.")
    return ThreadView(None, thread_id, saver=saver)


def launch_of(view: ThreadView) -> dict[str, Any]:
    """Return the metadata of the latest checkpoint that a command wrote."""
    for checkpoint in view.history():
        if GRAPH_KEY in checkpoint.metadata:
            return checkpoint.metadata
    return {}


def target_of(launch: dict[str, Any]) -> Target | None:
    """Return the graph that a command recorded in a checkpoint's metadata."""
    return Target(str(launch[GRAPH_KEY]), str(launch.get(FOLDER_KEY))) if GRAPH_KEY in launch else None
