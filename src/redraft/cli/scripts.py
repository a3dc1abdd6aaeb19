"""`redraft exec`."""

from __future__ import annotations

import sys

import click


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("script")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def exec_(script: str, args: tuple[str, ...]) -> None:
    """Run a LangGraph program on Redraft, unchanged.

    All that follows SCRIPT is passed to it. Its output, traceback and exit status are its own.
    """
    from redraft.compat.script import run_script

    sys.exit(run_script(script, args))
