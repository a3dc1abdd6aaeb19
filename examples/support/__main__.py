"""`python -m examples.support`: `redraft run`, with options that choose the request and the model."""

import json
import os
import shlex
from pathlib import Path

import click

from examples.support.shop import REQUEST
from redraft.cli import main as redraft


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--request", default=REQUEST, show_default=True, help="What the customer writes.")
@click.option("--outbox", type=click.Path(dir_okay=False, resolve_path=True), help="For refunds and mails.")
@click.option("--model", help="provider:name, a name at --base-url, or file.py:name for any chat model.")
@click.option("--base-url", help="An OpenAI-compatible server.")
@click.argument("run_options", nargs=-1, type=click.UNPROCESSED)
def main(request, run_options, **settings):
    """Answer a customer of the shop. Other options go to `redraft run`."""
    if settings["base_url"] and not settings["model"]:
        raise click.UsageError("--base-url needs --model.")
    chosen = {f"SUPPORT_{name.upper()}": value for name, value in settings.items() if value}
    os.environ.update(chosen)
    if chosen:
        exports = shlex.join(f"{name}={value}" for name, value in chosen.items())
        click.echo(f"Before other commands on this thread: export {exports}", err=True)
    target = f"{Path(__file__).with_name('graph.py')}:graph"
    redraft(["run", target, "--input", json.dumps({"messages": request}), *run_options], prog_name="redraft")


main()
