"""`redraft serve` and `redraft token`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from redraft.cli.options import db_option, json_option
from redraft.cli.text import plain

if TYPE_CHECKING:
    from socket import socket

    from redraft.server.storage.database import Transaction


class _Serving(NamedTuple):
    target: str
    db: str
    host: str
    port: int
    require_token: bool
    workers: int
    drain_seconds: float
    origins: tuple[str, ...]


@click.command()
@click.argument("target", default="langgraph.json", metavar="[CONFIG | FILE.py:GRAPH]")
@db_option
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any other than loopback needs tokens or auth."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=2024, show_default=True, help="0 takes a free one."
)
@click.option("--require-token", is_flag=True, help="On loopback too, as behind a proxy.")
@click.option(
    "--workers",
    type=click.IntRange(0),
    default=256,
    show_default=True,
    help="Runs that execute at once. 0 leaves all to `redraft worker`.",
)
@click.option(
    "--drain-seconds",
    type=click.FloatRange(0),
    default=25,
    show_default=True,
    help="How long SIGTERM waits for the steps under way.",
)
@click.option(
    "--allow-origin",
    "origins",
    multiple=True,
    metavar="URL",
    help="Let pages of this origin call the server, as http.cors.allow_origins does. May be repeated.",
)
@click.option(
    "--reload", is_flag=True, help="Restart when a Python file, the config or its env file changes."
)
def serve(reload: bool, **given: Any) -> None:
    """Serve graphs over HTTP. By default, those of ./langgraph.json."""
    options = _Serving(**given)
    if reload:
        from redraft.cli.reloading import serve_and_reload

        # The socket outlives each child, so requests wait through a restart instead of failing.
        serve_and_reload(_serve, options.target, options.drain_seconds, options, _listen(options))
    else:
        _serve(options)


def _listen(options: _Serving) -> socket:
    from redraft.server.http import process

    try:
        return process.listen(options.host, options.port)
    except OSError as error:
        message = f"Cannot listen on {options.host}:{options.port}: {error.strerror}."
        raise click.ClickException(f"{message} Choose another --port or --host.") from error


def _serve(options: _Serving, listener: socket | None = None) -> None:
    from redraft.server import create_app, load_config, telemetry
    from redraft.server.dispatching import dispatch_for
    from redraft.server.http import process
    from redraft.server.http.access import is_loopback

    config = load_config(options.target)
    if options.origins:
        origins = [*config.cors.get("allow_origins", ()), *(url.rstrip("/") for url in options.origins)]
        config.cors = {**config.cors, "allow_origins": origins}
    is_open = is_loopback(options.host) and not options.require_token and config.auth is None
    if not is_open and config.auth is None:
        _require_a_token(options)
    listener = listener or _listen(options)
    telemetry.log_as_json()
    dispatch = partial(dispatch_for, workers=options.workers, drain_seconds=options.drain_seconds)
    app = create_app(config, options.db, trust_loopback=is_open, dispatch=dispatch)
    address, port = listener.getsockname()[:2]
    url = f"http://{f'[{address}]' if ':' in address else address}:{port}{config.mount_prefix}"
    greeting = plain(f"Serving {', '.join(config.graphs)} at {url}")
    if "inbox" not in config.disabled:
        greeting += plain(f"\nReview threads at {url}/inbox")
    if not options.workers:
        greeting += (
            "\nThis server executes no runs. Start `redraft worker` with the same config and database."
        )
    process.serve(app, listener, partial(click.echo, greeting))


def _require_a_token(options: _Serving) -> None:
    from redraft.server.storage import tokens

    with _transaction(options.db) as tx:
        if not tokens.listed(tx):
            raise click.ClickException(
                f"Refusing to serve on {options.host or 'every address'} without authentication. Run "
                "`redraft token create NAME --role admin` with the same --db, or set auth.path in the config."
            )


@contextmanager
def _transaction(db: str) -> Iterator[Transaction]:
    from redraft.server.refusals import Refusal
    from redraft.server.storage.database import ServerDatabase

    try:
        with closing(ServerDatabase(db)) as database, database.transaction(write=True) as tx:
            yield tx
    except Refusal as refusal:
        raise click.ClickException(refusal.message) from refusal


@click.group()
def token() -> None:
    """Create, list and revoke the server's access tokens."""


@token.command()
@click.argument("name")
@click.option(
    "--role",
    "roles",
    multiple=True,
    default=["reviewer"],
    show_default=True,
    help="admin or reviewer, and any that `editable` names. Repeat it, or use commas.",
)
@db_option
def create(name: str, roles: tuple[str, ...], db: str) -> None:
    """Print a new token, once. The audit shows NAME for all that is done with it."""
    from redraft.server.storage import tokens

    with _transaction(db) as tx:
        secret = tokens.create(tx, name, filter(None, map(str.strip, ",".join(roles).split(","))))
    click.echo(secret)


@token.command("list")
@db_option
@json_option
def list_(db: str, as_json: bool) -> None:
    """List the tokens' names and roles."""
    from redraft.server.storage import tokens
    from redraft.server.wire import timestamp

    with _transaction(db) as tx:
        found = [{**one._asdict(), "created_at": timestamp(one.created_at)} for one in tokens.listed(tx)]
    lines = [plain(f"{one['name']}  {','.join(one['roles'])}  {one['created_at'][:10]}") for one in found]
    click.echo(json.dumps(found) if as_json else "\n".join(lines) or "There are no tokens.")


@token.command()
@click.argument("name")
@db_option
def revoke(name: str, db: str) -> None:
    """Revoke a token. Running servers refuse it from its next request, and its crons stop."""
    from redraft.server.storage import tokens

    with _transaction(db) as tx:
        stopped = tokens.revoke(tx, name)
    click.echo(plain(f"Revoked {name}."))
    for cron_id in stopped:
        click.echo(plain(f"Disabled its cron {cron_id}. An admin who enables it takes it over."))
