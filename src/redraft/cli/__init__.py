"""The `redraft` command. Each subcommand is imported only when it is used."""

from __future__ import annotations

import gc
import os
from importlib import import_module
from typing import Any

import click

from redraft import __version__
from redraft.cli.failures import message_for
from redraft.cli.text import plain

__all__ = ["main"]

COMMANDS = {
    "run": "running:run",
    "resume": "running:resume",
    "reject": "changing:reject",
    "edit": "changing:edit",
    "correct": "changing:correct",
    "threads": "reports:threads",
    "show": "reports:show",
    "steps": "reports:steps",
    "calls": "calls:calls",
    "effects": "calls:effects",
    "history": "reports:history",
    "audit": "reports:audit",
    "corrections": "exporting:corrections",
    "replay": "replaying:replay",
    "export": "exporting:export",
    "draw": "drawing:draw",
    "migrate": "setting_up:migrate",
    "prune": "maintenance:prune",
    "check": "maintenance:check",
    "serve": "serving:serve",
    "worker": "working:worker",
    "token": "serving:token",
    "import": "importing:import_",
    "exec": "scripts:exec_",
}
"""Each command's module in this package and its name there, in the order of `--help`."""
_YOUNG_OBJECTS = 100_000
"""At Python's own threshold, looking for cycles takes a sixth of loading, and a third of reading a thread."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, name = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f"redraft.cli.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """Let every command fail with one message and no traceback."""
        gc.set_threshold(_YOUNG_OBJECTS)
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except click.UsageError as error:
            raise click.UsageError(plain(error.format_message()), error.ctx) from error
        except Exception as error:
            if os.environ.get("REDRAFT_TRACEBACK"):
                raise
            raise click.ClickException(plain(message_for(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="redraft")
def main() -> None:
    """Run stateful graphs, review them, and correct their steps."""
