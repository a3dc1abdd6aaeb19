"""Choosing the threads that `replay`, `export` and `corrections` work on."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile
from typing import Any, Final, NamedTuple

import click

from redraft.checkpoint.threads import ThreadInfo
from redraft.compat.loading import load_object
from redraft.errors import StorageError
from redraft.replay.batch import graph_of, was_corrected

_PAGE: Final = 500
_UNITS: Final = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _moment(ctx: click.Context, param: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if ago := re.fullmatch(r"(\d+) ?([mhdw])", text.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        return datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter("Give an age, such as 12h or 7d, or a time, such as 2026-03-01.") from None


since_option = click.option(
    "--since", callback=_moment, metavar="AGE|TIME", help="Threads that changed since: 12h, 7d or 2026-03-01."
)
status_option = click.option(
    "--status", type=click.Choice(["idle", "interrupted", "error"]), help="Threads with this status."
)
of_option = click.option("--of", metavar="GRAPH", help="Threads of this graph, as `corrections` names it.")
corrected_option = click.option("--corrected", is_flag=True, help="Threads in which someone changed a value.")


class Filter(NamedTuple):
    """Which threads of a database are wanted."""

    since: datetime | None = None
    status: str | None = None
    of: str | None = None
    corrected: bool = False

    def choose(self, saver: Any, named: Sequence[str] = ()) -> list[str]:
        """Return the ids of the wanted threads, among the named ones or else all, the oldest first."""
        if named:
            found = [id for id in dict.fromkeys(named) if not any(self) or self._fits(saver.get_thread(id))]
        else:
            found = list(dict.fromkeys(thread.thread_id for thread in self._listed(saver)))[::-1]
        return [id for id in found if not (self.of or self.corrected) or self._may_have_it(saver, id)]

    def _may_have_it(self, saver: Any, id: str) -> bool:
        """Say whether a thread has the wanted graph and corrections. One that cannot be read is kept."""
        try:
            if saver.get_thread(id) is None:
                return True
            is_of_it = self.of is None or graph_of(saver, id) == self.of
            return is_of_it and (not self.corrected or was_corrected(saver, id))
        except StorageError:
            return True

    def _fits(self, thread: ThreadInfo | None) -> bool:
        """A thread that does not exist is kept, to be reported."""
        return thread is None or (self._is_recent(thread) and self.status in (None, thread.status))

    def _is_recent(self, thread: ThreadInfo) -> bool:
        return self.since is None or thread.updated_at >= self.since

    def _listed(self, saver: Any) -> Iterator[ThreadInfo]:
        pages = takewhile(bool, (saver.list_threads(self.status, _PAGE, at) for at in count(0, _PAGE)))
        return takewhile(self._is_recent, (thread for page in pages for thread in page))


def load_function(target: str, option: str) -> Callable[..., Any]:
    """Return the function that an option names as `file.py:name`."""
    if ":" not in target:
        raise click.UsageError(f"{option} takes a function, as file.py:name.")
    found = load_object(target)
    if not callable(found):
        raise click.UsageError(f"{option} takes a function, but {target} is a {type(found).__name__}.")
    function: Callable[..., Any] = found
    return function
