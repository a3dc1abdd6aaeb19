"""Which graphs may be loaded on a database's word: those that this user has named before."""

from __future__ import annotations

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from shlex import quote
from typing import NamedTuple

import click

from redraft.cli.text import has_terminal, one_line
from redraft.compat.factories import Factory
from redraft.compat.loading import absolute_target, load_source
from redraft.pregel import Pregel


class Target(NamedTuple):
    name: str
    folder: str
    """Where it was named, since packages are looked for there."""

    @classmethod
    def named(cls, name: str) -> Target:
        return cls(absolute_target(name), str(Path.cwd()))

    @property
    def _mark(self) -> Path:
        digest = sha256(json.dumps(self).encode()).hexdigest()
        return Path(click.get_app_dir("redraft"), "graphs", digest)

    @property
    def is_known(self) -> bool:
        with suppress(OSError):
            return self._mark.exists()
        return False

    def source(self) -> Pregel | Factory:
        """Import the graph or its factory, and remember that this user has named it."""
        graph = load_source(self.name, self.folder)
        with suppress(OSError):  # Without a home to write in, the user names the graph each time.
            self._mark.parent.mkdir(parents=True, exist_ok=True)
            self._mark.touch()
        return graph

    def require_consent(self, thread_id: str, *, may_ask: bool) -> None:
        if self.is_known:
            return
        story = one_line(f"Thread {thread_id!r} was run with {self.name}, from {self.folder}.")
        if not (may_ask and has_terminal()):
            raise click.ClickException(
                f"{story} You have not named that graph before, so it was not loaded. "
                f"If you trust its code, add --graph {quote(self.name)}"
            )
        click.confirm(f"{story}\nRun that code?", abort=True)
