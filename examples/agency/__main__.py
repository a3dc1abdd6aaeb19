"""`python -m examples.agency`: `redraft run`, with options that choose the model and the documents."""

import json
import os
import shlex
from pathlib import Path

import click

from redraft.cli import main as redraft


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--topic", default="The Glimmer ferry: passengers, timetable and fares", show_default=True)
@click.option("--documents", type=click.Path(exists=True, file_okay=False, resolve_path=True))
@click.option("--model", help="provider:name, a name at --base-url, or file.py:name for any chat model.")
@click.option("--base-url", help="An OpenAI-compatible server.")
@click.argument("run_options", nargs=-1, type=click.UNPROCESSED)
def main(topic, run_options, **settings):
    """Write an article from a folder of documents. Other options go to `redraft run`."""
    if settings["base_url"] and not settings["model"]:
        raise click.UsageError("--base-url needs --model.")
    chosen = {f"AGENCY_{name.upper()}": value for name, value in settings.items() if value}
    os.environ.update(chosen)
    if chosen:
        exports = shlex.join(f"{name}={value}" for name, value in chosen.items())
        click.echo(f"Before other commands on this thread: export {exports}", err=True)
    target = f"{Path(__file__).with_name('graph.py')}:graph"
    redraft(["run", target, "--input", json.dumps({"topic": topic}), *run_options], prog_name="redraft")


main()
