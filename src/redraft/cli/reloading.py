"""`redraft serve --reload`: serving from a child process, which is replaced when the project changes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from watchfiles import Change, DefaultFilter, run_process

from redraft.cli.text import plain
from redraft.compat import project
from redraft.compat.loading import GraphLoadError, absolute_target

_WIND_UP_SECONDS = 10


class _ProjectFilter(DefaultFilter):
    """Passes Python files and the files that the config names. The database changes with every run."""

    def __init__(self, named: list[Path]) -> None:
        super().__init__()
        self._named = {str(path) for path in named}

    def __call__(self, change: Change, path: str) -> bool:
        is_own = path in self._named or Path(path).name.startswith(".env")
        return is_own or (path.endswith(".py") and super().__call__(change, path))


def _sources(target: str) -> list[Path]:
    """Return the project's folder, its config file, and the folders and files which that names."""
    from redraft.server.config import config_file

    if (file := config_file(target)) is None:
        module = Path(absolute_target(target).rpartition(":")[0])
        return [Path.cwd(), *([module.parent] if module.is_file() else [])]
    file = file.resolve()
    with project.reading(file, []) as top:
        return [file.parent, file, *project.Environment(top).files(file.parent)]


def serve_and_reload(serve: Callable[..., None], target: str, drain_seconds: float, *arguments: Any) -> None:
    """Call `serve` in a child until SIGINT or SIGTERM. If a child fails, the next change starts one."""
    sources = _sources(target)
    folders = {path if path.is_dir() else path.parent for path in sources}

    def announce(changes: set[tuple[Change, str]]) -> None:
        click.echo(plain(f"{min(path for _, path in changes)} has changed. Restarting."), err=True)

    run_process(
        *(folder for folder in folders if folders.isdisjoint(folder.parents)),
        target=_child,
        args=(serve, *arguments),
        callback=announce,
        watch_filter=_ProjectFilter([path for path in sources if path.is_file()]),
        sigint_timeout=int(drain_seconds) + _WIND_UP_SECONDS,
    )


def _child(serve: Callable[..., None], *arguments: Any) -> None:
    # Bytecode is trusted while its source has the same size and second, which two quick saves can share.
    sys.dont_write_bytecode = True
    with suppress(KeyboardInterrupt):
        try:
            serve(*arguments)
        except (click.ClickException, GraphLoadError) as error:
            click.echo(plain(f"Error: {error}\nWaiting for a change."), err=True)
