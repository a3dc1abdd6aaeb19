"""`redraft worker`."""

from __future__ import annotations

import asyncio
import signal
from contextlib import closing
from typing import TYPE_CHECKING

import click

from redraft.checkpoint.urls import is_postgres
from redraft.cli.options import db_option
from redraft.cli.text import plain

if TYPE_CHECKING:
    from redraft.server.running.dispatch import Dispatch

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

    from redraft.server import load_config, telemetry
    from redraft.server.dispatching import dispatch_for
    from redraft.server.site import Site

    config = load_config(target)
    telemetry.log_as_json()
    with closing(Site(config, db)) as site:
        if metrics_port is not None:
            try:
                start_http_server(metrics_port, metrics_host, site.metrics.registry)
            except OSError as error:
                message = f"Cannot listen on {metrics_host}:{metrics_port}: {error.strerror}."
                raise click.ClickException(f"{message} Choose another --metrics-port.") from error
        greeting = f"Executing {', '.join(config.graphs)}, up to {workers} runs at once"
        # psycopg refuses the event loop that is the default on Windows.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(_work(dispatch_for(site, workers, drain_seconds), greeting))


async def _work(dispatch: Dispatch, greeting: str) -> None:
    from redraft.server.telemetry import log

    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in _SIGNALS:
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    await dispatch.start()
    click.echo(plain(greeting))
    await stop.wait()
    for number in _SIGNALS:  # A second signal ends the process at once.
        signal.signal(number, signal.SIG_DFL)
    log("draining")
    await dispatch.drain()
