"""One person's work on one thread, with its graph loaded."""

from __future__ import annotations

import getpass
import os
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, aclosing, closing, contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import click

from redraft.checkpoint.urls import is_postgres
from redraft.cli.building import Built, build, runner, store_of
from redraft.cli.databases import note_other_database
from redraft.cli.options import DEFAULT_DB
from redraft.cli.served import Served, served
from redraft.cli.stored import FOLDER_KEY, GRAPH_KEY, launch_of, open_db, stored_thread, target_of
from redraft.cli.targets import Target
from redraft.cli.text import has_terminal, say
from redraft.cli.values import read_object
from redraft.compat.loading import GraphLoadError, project_of
from redraft.compat.project import ProjectStore, load_store
from redraft.errors import ConflictError
from redraft.pregel import Pregel
from redraft.review.thread import ThreadView, has_async_code

_OF_CHECKPOINTS = ("source", "step", "parents")
_ASYNC_KEY, _GIVEN_KEY, _LIMIT_KEY = "redraft_async", "redraft_given", "redraft_recursion_limit"


@dataclass
class Options:
    """The options that commands share, as given."""

    db: str
    target: str | None = None
    as_json: bool = False
    by: str | None = None
    reason: str | None = None
    roles: tuple[str, ...] = ()
    expect: str | None = None
    context: str | None = None
    config: str | None = None
    recursion_limit: int | None = None
    is_async: bool | None = None
    no_prompt: bool = False

    @property
    def may_ask(self) -> bool:
        """Whether a person is there to answer."""
        return has_terminal() and not self.as_json

    def user_output(self) -> AbstractContextManager[Any]:
        """Keep what the graph's code prints out of the JSON."""
        return redirect_stdout(sys.stderr) if self.as_json else nullcontext()


class ThreadSession:
    """Holds what a command needs to change a thread: its graph, its saver, its config and who acts."""

    def __init__(self, thread_id: str, options: Options, *, starts: bool = False) -> None:
        self.id, self.options, self._starts = thread_id, options, starts
        self._context = None if options.context is None else read_object(options.context, "--context")
        self.settings = {} if options.config is None else read_object(options.config, "--config")
        self.target = self._target()
        with options.user_output():
            self.loaded, self._needs_loop = self._build()
        note_other_database(self.loaded.checkpointer, options.db)
        self._given = [name for name in ("context", "config") if getattr(options, name) is not None]
        self._missing = [name for name in self.launch.get(_GIVEN_KEY, "").split() if name not in self._given]

    @cached_property
    def launch(self) -> dict[str, Any]:
        """What the last command on this thread recorded of its options."""
        return {} if self._starts else launch_of(stored_thread(self.saver, self.id))

    @cached_property
    def _served(self) -> Served | None:
        """The settings of a thread that a server has run, under those that are given."""
        found = None if self._starts else served(self.saver, self.id)
        return found and found.under(self.settings, self._context)

    @cached_property
    def context(self) -> Any:
        """The run's context."""
        return self._context if self._served is None else self._served.context(self.loaded)

    @cached_property
    def _run_config(self) -> dict[str, Any]:
        if self._served is not None:
            return self._served.config()
        return {"configurable": {**self.settings, "thread_id": self.id}}

    @cached_property
    def saver(self) -> Any:
        """The saver of `--db`. It opens on first use, so that a wrong input leaves no empty database."""
        return open_db(self.options.db, create=self._starts)

    @cached_property
    def graph(self) -> Pregel:
        """The thread's graph, on the saver of `--db`."""
        return self.loaded.copy({"checkpointer": self.saver})

    def _build(self) -> Built:
        """Load the graph. A factory gets the thread's plain settings, under those that are given again."""
        source = self.target.source()
        if isinstance(source, Pregel):
            return Built(source)
        kept = {
            k: v for k, v in self.launch.items() if not k.startswith("redraft_") and k not in _OF_CHECKPOINTS
        }
        store = self._store if source.takes_runtime else None
        return build(source, kept | self._run_config["configurable"], self._context, store)

    @cached_property
    def _project_store(self) -> ProjectStore:
        project = project_of(*self.target)
        return ProjectStore() if project is None else load_store(project)

    @cached_property
    def _store(self) -> Any:
        return store_of(self._project_store, self.options.db)

    def _target(self) -> Target:
        if self.options.target is not None:
            return Target.named(self.options.target)
        if (target := target_of(self.launch)) is None:
            name = shlex.quote(self._served.ids["graph_id"]) if self._served else "FILE.py:NAME"
            raise click.ClickException(
                f"Thread {self.id!r} did not begin with `redraft run`. Name its graph: --graph {name}"
            )
        target.require_consent(self.id, may_ask=self.options.may_ask)
        return target

    @cached_property
    def config(self) -> Any:
        """The run's config. Its metadata records the options that later commands keep."""
        options, launch = self.options, self.launch
        chosen = {
            GRAPH_KEY: self.target.name,
            FOLDER_KEY: self.target.folder,
            _GIVEN_KEY: " ".join([*self._given, *self._missing]) or None,
            _ASYNC_KEY: launch.get(_ASYNC_KEY) if options.is_async is None else options.is_async,
            _LIMIT_KEY: options.recursion_limit or launch.get(_LIMIT_KEY),
        }
        return {
            **self._run_config,
            "metadata": self._run_config.get("metadata", {})
            | {key: value for key, value in chosen.items() if value is not None},
            "recursion_limit": chosen[_LIMIT_KEY] or self._run_config.get("recursion_limit"),
        }

    def at(self, **where: str) -> Any:
        """Return the config of a checkpoint or a subgraph."""
        return {**self.config, "configurable": self.config["configurable"] | where}

    def who(self, reason: str | None = None) -> dict[str, Any]:
        """Return the keywords that say who acts, and why."""
        options = self.options
        by = _login() if options.by is None else options.by
        return {"by": by, "reason": reason or options.reason, "roles": options.roles}

    def view(self) -> ThreadView:
        """Read the thread as it stands now."""
        return ThreadView(self.graph, self.id)

    def expected_view(self) -> ThreadView:
        """Read the thread, and raise `ConflictError` if it has left the checkpoint of `--expect`."""
        view, expect = self.view(), self.options.expect
        if expect is not None and expect != view.head:
            raise ConflictError(
                f"Thread {self.id!r} has moved on: its head is {view.head}, not {expect}. "
                f"Nothing was changed. See where it stands with: {self.command('show')}"
            )
        return view

    def status(self) -> str:
        """Return whether the thread is idle, busy, interrupted or in error."""
        return str(self.saver.get_thread(self.id).status)

    def require_settings(self) -> None:
        """Refuse to go on without the run's `--context` or `--config`, as the results would differ."""
        if self._missing:
            names = " and ".join(f"--{name}" for name in self._missing)
            raise click.ClickException(f"Thread {self.id!r} was run with {names}. Give that again to go on.")

    def stream(self, input: Any, show: Callable[..., None], **keywords: Any) -> None:
        """Run to the next pause or the end, and pass each update to `show` with its namespace."""
        self.require_settings()
        if self.graph.store is None:
            self.graph.store = self._store
            self._needs_loop |= self._project_store.own is not None
        # Without subgraphs to follow, a lone node stays on the main thread, where Ctrl-C reaches it.
        is_nested = any(self.graph.get_subgraphs())
        keywords |= {"stream_mode": "updates", "subgraphs": is_nested, "context": self.context}

        def take(chunk: Any) -> None:
            show(*(chunk if is_nested else ((), chunk)))

        async def in_loop() -> None:
            chunks: Any = self.graph.astream(input, self.config, **keywords)
            with _announcing_interrupt():
                async with aclosing(chunks):
                    async for chunk in chunks:
                        take(chunk)

        with self.options.user_output():
            if self.config["metadata"].get(_ASYNC_KEY, self._needs_loop or has_async_code(self.graph)):
                return runner().run(in_loop())
            chunks: Any = self.graph.stream(input, self.config, **keywords)
            with _announcing_interrupt(), closing(chunks):
                for chunk in chunks:
                    take(chunk)

    def command(self, name: str, *arguments: str) -> str:
        """Return a command line for this thread."""
        words, db = [], self.options.db
        if db != os.environ.get("REDRAFT_DB", DEFAULT_DB):
            words += ["--db", "DATABASE_URL" if _may_hold_password(db) else db]
        if not self.target.is_known:
            words += ["--graph", self.target.name]
        if name == "resume":
            for option in (*self._given, *self._missing):
                value = getattr(self.options, option) or ""
                words += [f"--{option}", value if value.startswith("@") else option.upper()]
        if self.id.startswith("-"):
            return shlex.join(["redraft", name, *arguments, *words, "--", self.id])
        return shlex.join(["redraft", name, self.id, *arguments, *words])


def fullest_view(stored: ThreadView, options: Options) -> ThreadView:
    """Read through the graph where that is allowed and possible, and else from the log alone."""
    if options.target is not None:
        return ThreadSession(stored.id, options).view()
    target = target_of(launch_of(stored))
    if target is not None and target.is_known:
        try:
            return ThreadSession(stored.id, options).view()
        except GraphLoadError as error:
            say(str(error), err=True)
    return stored


@contextmanager
def _announcing_interrupt() -> Iterator[None]:
    """A node on another thread cannot be interrupted, so a second Ctrl-C ends the process."""
    previous = signal.getsignal(signal.SIGINT)
    if not callable(previous):
        yield
        return

    def announce(number: int, frame: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.write(2, b"\nStopping once the running nodes return. Press Ctrl-C again to stop now.\n")
        previous(number, frame)

    signal.signal(signal.SIGINT, announce)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is announce:
            signal.signal(signal.SIGINT, previous)


def _may_hold_password(db: str) -> bool:
    return is_postgres(db) and ("password" in db or ":" in db.partition("://")[2].rpartition("@")[0])


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise click.ClickException("Your login has no name. Say who you are with --by NAME.") from None
