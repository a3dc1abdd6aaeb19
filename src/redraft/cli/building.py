"""Opening a factory's graph and a project's store for one command, on the event loop that will run them."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

from redraft.checkpoint.urls import open_store
from redraft.compat.factories import Factory, ServerRuntime, is_graph
from redraft.compat.loading import building
from redraft.compat.project import ProjectStore, opened_as
from redraft.constants import CONF
from redraft.pregel import Pregel
from redraft.store.base import BaseStore

if TYPE_CHECKING:
    from asyncio import Runner

T = TypeVar("T")
_RUNNER = "redraft.runner"


class Built(NamedTuple):
    """A graph that stays usable until the command ends."""

    graph: Pregel
    needs_loop: bool = False
    """It was built on the command's event loop, to which its tools may be tied."""


def runner() -> Runner:
    """Return the command's one event loop, which lasts across pauses, as async clients are tied to it."""
    from asyncio import Runner

    command = click.get_current_context()
    if _RUNNER not in command.meta:
        command.meta[_RUNNER] = command.with_resource(Runner())
    found: Runner = command.meta[_RUNNER]
    return found


def store_of(project: ProjectStore, db: str) -> Any:
    """Return the store that a server would give the project's graphs. It is closed when the command ends."""
    if project.own is not None:
        return _held(opened_as(BaseStore, project.own, "store.path"))
    store: Any = open_store(db, **project.options)
    return click.get_current_context().with_resource(store)


def build(factory: Factory, configurable: dict[str, Any], context: Any, store: BaseStore | None) -> Built:
    """Call a factory as a server would for a run. What it opens is closed when the command ends."""
    settings = {**configurable, **(context or {})}
    with building(factory.name):
        made = factory.call({CONF: settings}, ServerRuntime("threads.create_run", store, None, settings))
        return Built(factory.finished(made)) if is_graph(made) else Built(_held(factory.holding(made)), True)


def _held(manager: AbstractAsyncContextManager[T]) -> T:
    """Enter a context manager in a task that lasts, since only that task may leave an MCP client."""
    import asyncio

    loop = runner().get_loop()
    opened: asyncio.Future[T] = loop.create_future()
    released = asyncio.Event()

    async def hold() -> None:
        async with manager as entered:
            opened.set_result(entered)
            await released.wait()

    def release() -> None:
        released.set()
        loop.run_until_complete(holding)

    holding = loop.create_task(hold())
    either: list[asyncio.Future[Any]] = [opened, holding]
    loop.run_until_complete(asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED))
    if not opened.done():
        holding.result()  # It raises what entering did.
    click.get_current_context().call_on_close(release)
    return opened.result()
