"""The command that copies LangGraph's threads and store: `import`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from redraft.cli.options import db_option, json_option
from redraft.cli.text import one_line, say, say_json
from redraft.compat.importer import import_database
from redraft.compat.loading import PROJECT_FILE, project_of
from redraft.compat.project import ProjectStore, enter_project, load_store


@click.command("import")
@click.argument("source")
@click.option(
    "--graph", metavar="FILE.py:NAME", help="The graph, for threads that hold its classes or a DeltaChannel."
)
@db_option
@json_option
def import_(source: str, graph: str | None, db: str, as_json: bool) -> None:
    """Copy the threads and store items of a LangGraph database.

    SOURCE is a SQLite file or a PostgreSQL URL. It is only read, and may be the same as --db.
    """
    project = (graph and project_of(graph)) or Path(PROJECT_FILE).resolve()
    store = ProjectStore()
    if project.is_file():
        enter_project(project)
        store = load_store(project)
    index = store.options.get("index")
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        threads = bar.add_task("Threads", total=None)
        report = import_database(
            source,
            db,
            graph=graph,
            index=index,
            progress=lambda done, total: bar.update(threads, completed=done, total=total),
        )
    if as_json:
        say_json(asdict(report))
    else:
        say(f"Threads imported: {len(report.imported):,} (checkpoints: {report.checkpoints:,})")
        say(f"Threads already there: {len(report.present):,}")
        say(f"Store items imported: {report.items:,}")
        if report.items and store.own is not None:
            say(f"They are in the store of --db, not in the one that store.path names in {project.name}.")
        elif report.items and index is None:
            say(f"They have no embeddings, since no {PROJECT_FILE} here has a store.index.")
        for thread_id, reason in report.refused.items():
            say(one_line(f"Thread {thread_id!r} was not imported. {reason}"), err=True)
    if report.refused:
        raise click.exceptions.Exit(1)
