"""Creating, finding and deleting threads."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import replace
from itertools import count
from types import MappingProxyType
from typing import Any

from redraft._time import now
from redraft.checkpoint.threads import busy
from redraft.errors import DamagedRecordError, ThreadBusyError, UnsupportedError
from redraft.server import bodies, selecting, wire
from redraft.server.auth_values import ThreadAction
from redraft.server.graphs import Wanted
from redraft.server.handlers import Scope, in_scope
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal, blaming_input
from redraft.server.running.calls import config_of, targets_of
from redraft.server.service.base import Part, no_thread
from redraft.server.storage import runs, threads
from redraft.server.storage.database import Transaction
from redraft.server.storage.threads import Query, Thread
from redraft.server.telemetry import log
from redraft.types import Command, StateSnapshot

_BATCH = 500
_NOTHING: Mapping[str, str] = MappingProxyType({})
_OF_STATE = ("values", "interrupts")
_TEMPORARY_MICROSECONDS = 600 * 10**6
"""How long the result of a run without a thread can still be fetched."""
_CLOCK_SLACK = 60 * 10**6


def _update_of(update: bodies.Update) -> tuple[Any, str | None]:
    if update.command is None:
        return update.values, update.as_node
    goto = targets_of(update.command.model_dump()["goto"])
    return Command(update=update.command.update, goto=goto), update.as_node


def _renew(tx: Transaction, seen: Thread) -> None:
    thread = threads.locked(tx, seen.thread_id)
    if thread is not None and thread.ttl is not None and thread.expires_at == seen.expires_at:
        thread.expire_in(thread.ttl)
        threads.save_ttl(tx, thread)


class Threads(Part):
    _adopted_until = _swept_until = 0

    async def adopt(self) -> None:
        """List the threads that the CLI or a program has written to the database."""
        began = now()
        if found := await self.db.read(threads.unlisted, self._adopted_until):
            rows = [replace(self.adopted(id), created_at=at, updated_at=at) for id, at in found]
            await self.db.write(lambda tx: [threads.insert(tx, row) for row in rows])
        self._adopted_until = began - _CLOCK_SLACK

    async def sweep(self) -> None:
        """Delete spent temporary threads, and the credentials of threads that ended without a run."""
        began = now()
        for thread_id in await self.db.read(threads.done_with_credentials, self._swept_until):
            await self.db.write(threads.forget_credentials, thread_id, sync=False)
        self._swept_until = began - _CLOCK_SLACK
        for thread_id in await self.db.read(threads.spent, now() - _TEMPORARY_MICROSECONDS):
            await self.db.call(self.site.saver.delete_thread, thread_id)
            await self.db.write(threads.delete, thread_id, sync=False)

    async def state(self, who: Identity, thread: Thread) -> StateSnapshot | None:
        """Return a thread's state for a list, which must not call a factory for each, nor fail with one."""
        if thread.version is None or thread.graph_id is None or thread.graph_id not in self.site.graphs:
            return None
        graph = self.site.graphs.recent(Wanted(thread.graph_id, who, thread.settings, {}))
        try:
            graph = graph or await self.graph_for(who, thread)
        except Refusal:
            return None
        return await graph.aget_state(config_of(thread.thread_id))

    async def _shown(
        self,
        who: Identity,
        thread: Thread,
        select: Collection[str] | None = None,
        extract: Mapping[str, str] = _NOTHING,
    ) -> wire.Json:
        """Show a thread. Its `context` and its `ttl` are there only for those who name them."""
        if thread.status == "busy" and not thread.has_run:  # Another program's run, which may have died.
            info = await self.db.call(self.site.saver.get_thread, thread.thread_id)
            thread.status = info.status if info else "idle"
        needed = {selecting.root_of(path) for path in (*(select or _OF_STATE), *extract.values())}
        state = None if needed.isdisjoint(_OF_STATE) else await self.state(who, thread)
        whole = wire.thread(thread, state) | wire.settings(thread.settings, is_admin=who.is_admin)
        whole["ttl"] = wire.ttl(thread)
        shown = wire.selected(whole, select or whole.keys() - {"context", "ttl"})
        if extract:
            shown["extracted"] = {name: selecting.extracted(whole, path) for name, path in extract.items()}
        return shown

    async def _insert(self, thread: Thread, if_exists: str, scope: Scope) -> Thread | None:
        """Store a new thread. Return the one that has its id already, if the caller may have that instead."""

        def insert() -> bool:
            is_stored = self.site.saver.get_thread(thread.thread_id) is not None
            return not is_stored and self.db.write_here(threads.insert, thread)

        if await self.db.call(insert):
            return None
        found = await self.find_thread(thread.thread_id)
        if if_exists == "raise" or found is None or not in_scope(found.metadata, scope):
            raise Refusal(409, f"The thread {thread.thread_id!r} exists already.")
        return found

    async def create(self, who: Identity, body: bodies.ThreadCreate) -> wire.Json:
        """Create a thread, with the state that its `supersteps` make."""
        who.require_admin("create a thread")
        thread, body, scope = await self.allow_new_thread(who, body)
        thread_id = thread.thread_id
        wanted = await self.wanted_for(who, thread) if body.supersteps else None
        if found := await self._insert(thread, body.if_exists, scope):
            return await self._shown(who, found)
        if wanted is None:
            return await self._shown(who, thread)
        steps = [[_update_of(update) for update in step.updates] for step in body.supersteps]
        try:
            async with self.site.graphs.opened(wanted, "threads.update") as graph:
                with blaming_input():
                    await graph.abulk_update_state(config_of(thread_id), steps, by=who.name, roles=who.roles)
        except Refusal:
            await self.db.write(threads.delete, thread_id)
            raise
        await self.site.note_state(thread_id)
        return await self._shown(who, await self.find_thread(thread_id) or thread)

    async def get(self, who: Identity, thread_id: str, query: bodies.ThreadQuery | None = None) -> wire.Json:
        """Return a thread, with its values and open questions."""
        thread = await self.open_thread(who, thread_id)
        return await self._shown(who, thread) | ({"ttl": wire.ttl(thread)} if query and query.include else {})

    async def update(self, who: Identity, thread_id: str, body: bodies.ThreadPatch) -> wire.Json:
        """Add to a thread's metadata, or give it a new time to live."""
        who.require_admin("change a thread's metadata")
        asked = ThreadAction(thread_id=thread_id, metadata=body.metadata, ttl=body.ttl)
        asked, scope = await self.allow(who, "threads", "update", asked)
        thread_id = asked.thread_id
        await self.find_thread(thread_id)

        def change(tx: Transaction) -> Thread:
            thread = threads.locked(tx, thread_id)
            if thread is None or thread.temporary or not in_scope(thread.metadata, scope):
                raise no_thread(thread_id)
            thread.metadata |= asked.metadata
            thread.graph_id = thread.graph_id or self.named_graph(thread.metadata)
            threads.save(tx, thread)
            if asked.ttl is not None:
                thread.expire_in(asked.ttl.model_dump())
                threads.save_ttl(tx, thread)
            return thread

        return await self._shown(who, await self.db.write(change))

    async def delete(self, who: Identity, thread_id: str) -> None:
        """Cancel a thread's runs, and delete it with them."""
        who.require_admin("delete a thread")
        await self._delete((await self.open_thread(who, thread_id, "delete")).thread_id)

    async def _delete(self, thread_id: str) -> None:
        for run in await self.stop_runs(thread_id, "interrupt"):
            await self.until_finished(run)

        def remove(tx: Transaction) -> None:
            tx.lock(f"thread:{thread_id}")
            if runs.unfinished(tx, thread_id):
                raise busy(thread_id)
            threads.delete(tx, thread_id)

        # The log goes first: without its row here, a thread would be adopted with no owner.
        await self.db.call(self.site.saver.delete_thread, thread_id)
        await self.db.write(remove)

    async def prune(self, who: Identity, body: bodies.ThreadPrune) -> wire.Json:
        """Delete threads, or all but their latest checkpoints. Those that do not exist are not counted."""
        who.require_admin("prune threads")
        found = {}
        for thread_id in body.thread_ids:
            try:
                thread = await self.open_thread(who, thread_id, "delete")
            except Refusal as refusal:
                if refusal.status != 404:
                    raise
                continue
            if thread.has_run and body.strategy == "keep_latest":
                raise busy(thread.thread_id)
            found[thread.thread_id] = thread
        for thread_id in found:
            await self._prune(thread_id, body.strategy)
        return {"pruned_count": len(found)}

    async def _prune(self, thread_id: str, strategy: str) -> None:
        if strategy == "delete":
            await self._delete(thread_id)
        else:
            await self.db.call(self.site.saver.prune, [thread_id])

    async def expire(self) -> None:
        """Prune the threads whose time is up. One that stays begins its time anew."""
        for seen in await self.db.read(threads.expired, _BATCH):
            thread = await self.db.read(threads.get, seen.thread_id)
            if thread is None or thread.ttl is None or thread.has_run or thread.expires_at != seen.expires_at:
                continue
            try:
                await self._prune(thread.thread_id, thread.ttl["strategy"])
            except ThreadBusyError:
                continue
            except (DamagedRecordError, UnsupportedError) as error:
                log("thread not pruned", logging.WARNING, thread_id=thread.thread_id, cause=str(error))
            else:
                log("thread expired", thread_id=thread.thread_id, strategy=thread.ttl["strategy"])
            await self.db.write(_renew, thread, sync=False)

    async def copy(self, who: Identity, thread_id: str) -> wire.Json:
        """Make a new thread with the same history, metadata and settings."""
        who.require_admin("copy a thread")
        source = await self.open_thread(who, thread_id)
        if source.has_run:
            raise busy(source.thread_id)
        twin, body, scope = await self.allow_new_thread(
            who, bodies.ThreadCreate.model_validate({"metadata": source.metadata, "ttl": source.ttl})
        )
        twin.graph_id, twin.settings = source.graph_id, source.settings
        if found := await self._insert(twin, body.if_exists, scope):
            return await self._shown(who, found)
        if source.version is not None:
            try:
                await self.db.call(self.site.saver.copy_thread, source.thread_id, twin.thread_id)
            except UnsupportedError:
                await self.db.write(threads.delete, twin.thread_id)
                raise
            await self.site.note_state(twin.thread_id)
        return await self._shown(who, await self.find_thread(twin.thread_id) or twin)

    async def _query(
        self, who: Identity, body: bodies.ThreadSearch
    ) -> tuple[bodies.ThreadSearch, Scope, Query]:
        body, scope = await self.allow(who, "threads", "search", body)
        await self.adopt()
        ids = body.ids
        if body.thread_id is not None:
            ids = [body.thread_id] if ids is None or body.thread_id in ids else []
        return (
            body,
            scope,
            Query(body.status, ids, (scope, body.metadata), self.site.config.own_saver is None),
        )

    async def _scan(
        self, who: Identity, query: Query, scope: Scope, body: bodies.ThreadSearch
    ) -> AsyncIterator[Thread]:
        """Yield the threads that match in what SQL cannot check: their metadata and their values."""
        opened, most = 0, self.site.limits.scanned_threads
        for offset in count(0, _BATCH):
            batch = await self.db.read(query.page, body.sort_by, body.sort_order == "desc", _BATCH, offset)
            for thread in batch:
                if not in_scope(thread.metadata, scope) or not wire.contains(thread.metadata, body.metadata):
                    continue
                if not body.values:
                    yield thread
                    continue
                opened += 1
                if opened > most:
                    message = f"A search by values opens at most {most} threads. Add metadata or a status."
                    raise Refusal(422, message)
                if wire.contains((await self._shown(who, thread))["values"], body.values):
                    yield thread
            if len(batch) < _BATCH:
                return

    async def search(self, who: Identity, body: bodies.ThreadSearch) -> wire.Page:
        """Return a page of the threads that match."""
        body, scope, query = await self._query(who, body)
        size, found = self.page_size(body.limit), []
        if scope or body.metadata or body.values:
            async for thread in self._scan(who, query, scope, body):
                found.append(thread)
                if len(found) > body.offset + size:
                    break
            del found[: body.offset]
        else:
            found = await self.db.read(
                query.page, body.sort_by, body.sort_order == "desc", size + 1, body.offset
            )
        page = wire.Page(
            [await self._shown(who, thread, body.select, body.extract) for thread in found[:size]]
        )
        page.next_offset = body.offset + size if len(found) > size else None
        return page

    async def count(self, who: Identity, body: bodies.ThreadSearch) -> int:
        """Count the threads that match."""
        body, scope, query = await self._query(who, body)
        if scope or body.metadata or body.values:
            return sum([1 async for _ in self._scan(who, query, scope, body)])
        return await self.db.read(query.count)
