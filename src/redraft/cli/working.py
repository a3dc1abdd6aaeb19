"""`redraft worker`."""

from __future__ import annotations

import asyncio
import gc
import signal
from functools import partial
from typing import TYPE_CHECKING

import click

from redraft.checkpoint.urls import is_postgres
from redraft.cli.options import db_option
from redraft.cli.text import plain

if TYPE_CHECKING:
    from redraft.server.http.app import App

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@click.command()
@click.argument("target", default="langgraph.json", metavar="[CONFIG | FILE.py:GRAPH]")
@db_option
@click.option(
    "--workers", type=click.IntRange(1), default=64, show_default=True, help="Runs that execute at once."
)
@click.option(
    "--drain-seconds",
    type=click.FloatRange(0),
    default=25,
    show_default=True,
    help="How long SIGTERM waits for the steps under way.",
)
@click.option("--metrics-port", type=click.IntRange(1, 65535), help="Serve Prometheus metrics here.")
@click.option("--metrics-host", default="127.0.0.1", show_default=True, help="The metrics need no token.")
def worker(
    target: str, db: str, workers: int, drain_seconds: float, metrics_port: int | None, metrics_host: str
) -> None:
    """Execute the runs that servers on the same PostgreSQL database accept."""
    if not is_postgres(db):
        raise click.ClickException(
            "A worker needs --db postgresql://... On SQLite, `redraft serve` executes the runs itself."
        )
    from prometheus_client import start_http_server

    from redraft.server import create_app, load_config, telemetry
    from redraft.server.dispatching import dispatch_for

    config = load_config(target)
    telemetry.log_as_json()
    # The app listens on no port. It is there for the project's lifespan, and for nodes that call the server.
    app = create_app(config, db, dispatch=partial(dispatch_for, workers=workers, drain_seconds=drain_seconds))
    if metrics_port is not None:
        try:
            start_http_server(metrics_port, metrics_host, app.service.site.metrics.registry)
        except OSError as error:
            message = f"Cannot listen on {metrics_host}:{metrics_port}: {error.strerror}."
            raise click.ClickException(f"{message} Choose another --metrics-port.") from error
    # psycopg refuses the event loop that is the default on Windows.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(_work(app, f"Executing {', '.join(config.graphs)}, up to {workers} runs at once"))


async def _work(app: App, greeting: str) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in _SIGNALS:
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    async with app.lifespan(is_worker=True):
        gc.freeze()  # What loading made stays, and collecting it takes longer than most runs.
        click.echo(plain(greeting))
        await stop.wait()
        for number in _SIGNALS:  # A second signal ends the process at once.
            signal.signal(number, signal.SIG_DFL)
