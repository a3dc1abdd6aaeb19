"""Listing, searching and taking threads, for people who work through many."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from redraft._secrets import without_credentials
from redraft._time import now
from redraft.checkpoint.serde.jsonplus import JsonPlusSerializer
from redraft.errors import StorageError
from redraft.pregel import Pregel
from redraft.review.thread import ThreadView
from redraft.server import bodies
from redraft.server.graphs import Wanted
from redraft.server.handlers import in_scope
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal
from redraft.server.running.dispatch import Dispatch
from redraft.server.search_words import words_in, words_of
from redraft.server.service import standing
from redraft.server.service.base import Part
from redraft.server.service.runs import Runs
from redraft.server.service.threads import Threads
from redraft.server.service.views import view_of
from redraft.server.site import Site
from redraft.server.storage import queue, runs, search, threads
from redraft.server.storage.database import Transaction
from redraft.server.storage.queue import Ending, Item, Place, Query, Take
from redraft.server.storage.runs import Run
from redraft.server.storage.threads import Thread
from redraft.server.telemetry import repeat

TAKE_MINUTES: Final = 15
"""A thread frees itself when its reviewer has done nothing on it for this long."""
MOST_WORDS: Final = 32
_INDEX_SECONDS: Final = 60
_RETRY_MICROSECONDS: Final = 3600 * 10**6
"""How soon a thread that could not be read is tried again, though it has not changed."""
_CLOCK_SLACK: Final = 5 * 10**6
"""A change by a process whose clock is further behind is indexed by the next turn of `keep_indexed`."""
_AT_ONCE, _IN_A_PASS = 10, 2000
"""How many threads one transaction indexes, which is all that a request waits for, and how many are found."""
_FIRST: Final[Place] = (-(2**62), "")


@dataclass(frozen=True)
class Selection:
    """The threads that a person is working through."""

    tab: str = "waiting"
    text: str = ""
    graph_id: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)
    """Each key's value as a person types it."""


class QueuePage(NamedTuple):
    """A page of one tab."""

    items: list[Item]
    counts: dict[str, int]
    """By tab: how many threads match."""
    takes: dict[str, Take]
    unindexed: int
    """How many threads a search may not find yet."""
    lines: dict[str, str]
    """What `Queue.describe` said of those of the items that have not changed since."""


class Facts(NamedTuple):
    """What the server's tables know of a thread, beside its row."""

    ending: Ending | None
    next_start: int | None
    last_run: Run | None
    take: Take | None


class Glance(NamedTuple):
    """Enough of a thread for a line in a list."""

    thread: Thread
    graph: Pregel | None
    view: ThreadView
    facts: Facts


class Queue(Part):
    """The index follows the log and not the server's own runs, since the CLI or a program may write too."""

    def __init__(self, site: Site, dispatch: Dispatch) -> None:
        super().__init__(site, dispatch)
        self._threads = Threads(site, dispatch)
        self._is_wanted = asyncio.Event()
        self._retry_at = 0
        self._indexed_until: int | None = None
        self.describe: Callable[[Glance], str | None] = lambda glance: None
        """Words a thread's line in a list. The index keeps that wherever it keeps the state's words."""

    @property
    def indexes_state(self) -> bool:
        """Whether states are searched. A saver's own `serde` may be a cipher, which an index would undo."""
        return type(self.site.saver.serde) is JsonPlusSerializer

    async def items(self, who: Identity, selection: Selection, limit: int, offset: int) -> QueuePage:
        """Return a page of the threads that match, of those that the caller may see."""
        query = await self._query(who, selection)
        unindexed = await self._catch_up()

        def read(tx: Transaction) -> QueuePage:
            items, counts = query.page(tx, selection.tab, limit, offset)
            ids = [item.thread_id for item in items]
            return QueuePage(items, counts, queue.takes(tx, ids), unindexed, search.lines(tx, ids))

        return await self.db.read(read)

    async def next(self, who: Identity, selection: Selection, thread_id: str, at: int | None) -> Item | None:
        """Return the free thread after the one that was at this place. Without `at`, it is looked up."""
        query = await self._query(who, selection)
        await self._catch_up()

        def read(tx: Transaction) -> Item | None:
            if at is not None:
                return query.after(tx, selection.tab, (at, thread_id), who.name)
            own = query.find(tx, selection.tab, thread_id)
            return query.after(tx, selection.tab, own.place if own else _FIRST, who.name)

        return await self.db.read(read)

    async def _query(self, who: Identity, selection: Selection) -> Query:
        words = words_of(selection.text)
        if len(words) > MOST_WORDS:
            raise Refusal(422, f"A search takes at most {MOST_WORDS} words.")
        body, scope = await self.allow(who, "threads", "search", bodies.ThreadSearch())
        scope = {**{name: {"$eq": value} for name, value in body.metadata.items()}, **scope}
        typed = selection.metadata

        def accepts(metadata: Mapping[str, Any]) -> bool:
            return in_scope(metadata, scope) and all(_reads_as(metadata.get(k), typed[k]) for k in typed)

        hints = [*typed.values(), *(value for value in scope.values() if isinstance(value, str))]
        return Query(sorted(words), selection.graph_id, accepts if scope or typed else None, hints)

    async def facts(self, thread: Thread) -> Facts:
        """Return the facts of a thread that has been opened."""
        return await self.db.read(_facts, thread.thread_id)

    def glance(self, thread_ids: Iterable[str]) -> dict[str, Glance]:
        """Read threads that `items` has listed, or that are to be indexed. This blocks.

        No factory is called, since there may be thousands. A view without its graph lacks paused subgraphs.
        """
        with self.db.transaction(write=False) as tx:
            found = [(thread, _facts(tx, id)) for id in thread_ids if (thread := threads.get(tx, id))]
        glances = {}
        for thread, facts in found:
            graph = self.site.graphs.recent(Wanted(thread.graph_id or "", None, thread.settings, {}))
            view = view_of(self.site, graph, thread.thread_id)
            glances[thread.thread_id] = Glance(thread, graph, view, facts)
        return glances

    async def start(self, who: Identity, thread_id: str, body: bodies.RunCreate) -> tuple[str, bool]:
        """Start a form's run on a new thread, unless that exists. Return its id, and whether it is new."""
        accepting = Runs(self.site, self.dispatch)
        prepared = await accepting.prepare(who, thread_id, body)
        run = prepared.run
        run.request["is_typed"] = True

        def store(tx: Transaction) -> list[Run]:
            is_repeated = run.thread_id == thread_id and threads.locked(tx, thread_id) is not None
            return [] if is_repeated else accepting.store(tx, prepared)

        try:
            stored = await self.db.write(store)
        except StorageError:
            await self.dispatch.notify(run)  # The commit may have got through all the same.
            raise
        await self.announce(stored)
        return run.thread_id, bool(stored)

    async def dismiss(self, who: Identity, thread_id: str, reason: str | None) -> None:
        """Set aside a run that failed before it stored a state, and so cannot be rejected."""
        thread_id = (await self.open_thread(who, thread_id, "update")).thread_id

        def note(tx: Transaction) -> None:
            thread = threads.locked(tx, thread_id)
            if thread is None or thread.status != "error" or thread.version is not None:
                raise Refusal(409, f"Thread {thread_id!r} has changed. Read it again, then decide.")
            for run in runs.of_thread(tx, thread_id, "error", 1, 0):
                queue.dismiss(tx, run, {"by": who.name, "reason": reason})
            threads.save(tx, thread)

        await self.db.write(note)

    async def take(self, who: Identity, thread_id: str, instead_of: str = "") -> None:
        """Mark a thread as the caller's, unless someone other than `instead_of` has it."""
        thread = await self.open_thread(who, thread_id, "update")
        held = await self.db.write(queue.take, thread.thread_id, _fresh(who), instead_of, sync=False)
        if held.by != who.name:
            raise Refusal(409, f"{held.by} has just taken this thread.")

    async def extend(self, who: Identity, thread: Thread) -> None:
        """Keep an opened thread for the caller a while longer, if they have it."""
        await self.db.write(queue.extend, thread.thread_id, _fresh(who), sync=False)

    async def release(self, who: Identity, thread_id: str) -> None:
        """Free a thread, if the caller has it."""
        thread = await self.open_thread(who, thread_id)
        await self.db.write(queue.release, thread.thread_id, who.name, sync=False)

    async def keep_indexed(self) -> None:
        """Index what has changed: now, whenever a list finds the index far behind, and now and then."""

        async def turn() -> None:
            self._is_wanted.clear()
            if now() >= self._retry_at:
                await self.db.write(search.forget_unreadable, sync=False)
                self._retry_at = now() + _RETRY_MICROSECONDS
            while await self._index(None, _IN_A_PASS):
                pass
            with suppress(TimeoutError):
                async with asyncio.timeout(_INDEX_SECONDS):
                    await self._is_wanted.wait()

        if self.site.config.disabled.isdisjoint(("inbox", "threads", "runs")):
            await repeat("indexing", 0, turn)

    async def _catch_up(self) -> int:
        """Index the latest changes, and leave any others to `keep_indexed`. Return how many those are."""
        await self._threads.adopt()
        if left := await self._index(self._indexed_until, _AT_ONCE):
            self._is_wanted.set()
        return left

    async def _index(self, since: int | None, limit: int) -> int:
        """Index some of the threads that have changed since then, and return how many are left."""
        has_state, began = self.indexes_state, now()
        stamps, count = await self.db.read(search.behind, has_state, since, limit)
        for start in range(0, len(stamps), _AT_ONCE):
            entries = await self.db.call(self._entries, stamps[start : start + _AT_ONCE], has_state)
            await self.db.write(search.store, entries, has_state, sync=False)
        if count == len(stamps):
            self._indexed_until = began - _CLOCK_SLACK
        return count - len(stamps)

    def _entries(self, stamps: list[search.Stamp], has_state: bool) -> list[search.Entry]:
        glances = self.glance(stamp.thread_id for stamp in stamps)
        entries = []
        for stamp in stamps:
            if glance := glances.get(stamp.thread_id):
                line = self.describe(glance) if has_state else None
                entries.append(_entry(stamp, glance, has_state)._replace(line=line))
        return entries


def _facts(tx: Transaction, thread_id: str) -> Facts:
    last_run = next(iter(runs.of_thread(tx, thread_id, None, 1, 0)), None)
    take = queue.takes(tx, [thread_id]).get(thread_id)
    if last_run is None:
        return Facts(None, None, None, take)
    return Facts(queue.last_ending(tx, thread_id), queue.next_start(tx, thread_id), last_run, take)


def _entry(stamp: search.Stamp, glance: Glance, has_state: bool) -> search.Entry:
    thread, view, ending = glance.thread, glance.view, glance.facts.ending
    metadata = [
        value for name, value in without_credentials(thread.metadata).items() if name != "assistant_id"
    ]
    words = words_in([thread.thread_id, thread.graph_id, metadata])
    try:
        since = standing.waiting_since(view, ending) or thread.created_at
        words |= words_in(_shown(view, ending)) if has_state else set()
        is_over = standing.is_cancelled(view, ending) or standing.is_dismissed(view, ending)
        return search.Entry(stamp, since, is_over, words)
    except Exception:  # A thread that cannot be read is still listed, and its page says why.
        return search.Entry(stamp._replace(status=search.UNREADABLE), thread.updated_at, False, words)


def _shown(view: ThreadView, ending: Ending | None) -> list[Any]:
    """Return all that a thread's page shows of its present state."""
    values = [value for graph in view.graphs for value in graph.values.values()]
    errors: list[Any] = [task.error for task in view.state.tasks if task.error]
    errors += [error.message for error in view.errors] if errors else []
    rejection = view.rejection and [view.rejection.by, view.rejection.reason]
    failure = ending and ending.error and list(ending.error.values())
    return [values, [question.value for question in view.state.interrupts], errors, failure, rejection]


def _reads_as(value: Any, typed: str) -> bool:
    """Say whether a value of the metadata, or an item of it, is what a person typed."""
    if isinstance(value, list):
        return any(_reads_as(item, typed) for item in value)
    return value is not None and typed == (value if isinstance(value, str) else json.dumps(value))


def _fresh(who: Identity) -> Take:
    return Take(who.name, now() + TAKE_MINUTES * 60 * 10**6)
