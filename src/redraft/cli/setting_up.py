"""The command that creates or migrates the tables: `migrate`."""

from __future__ import annotations

from typing import Any

import click

from redraft.checkpoint.urls import open_store
from redraft.cli.options import db_option
from redraft.cli.stored import open_db
from redraft.cli.text import say
from redraft.server.storage.database import ServerDatabase
from redraft.sql import migrations


@click.command()
@db_option
def migrate(db: str) -> None:
    """Create or upgrade the tables of the threads, the store, the server and its queue."""
    context = click.get_current_context()
    open_db(db, create=True).setup()
    server = ServerDatabase(db)
    context.call_on_close(server.close)
    if server.is_postgres:
        from redraft.server.cluster.queue import create_queue

        create_queue(server)
    store: Any = open_store(db)
    context.with_resource(store).setup()
    say(f"The tables are ready, in format {migrations.newest()}.")
