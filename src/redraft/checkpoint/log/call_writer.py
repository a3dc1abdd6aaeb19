"""Packing the calls of one namespace against its state and its pool."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from itertools import chain
from typing import Any

from msgspec import structs

from redraft.checkpoint.log.calls import CallRow, StateParts, StoredCall, new_parts, shared, with_references
from redraft.checkpoint.log.chain import Stored
from redraft.checkpoint.log.message_parts import MessageParts
from redraft.checkpoint.log.packing import Patch, parts_of
from redraft.checkpoint.log.pool import Pool
from redraft.checkpoint.log.tracker import Tracker


class CallWriter:
    """Part of a `LogRecorder`, whose journal's lock guards it."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._pool = Pool(())
        self._index: tuple[Any, int, dict[str, dict[str, list[StoredCall]]]] = None, 0, {}
        """The calls that it was made for, how many of them it holds, and those by step."""
        self._state = StateParts({})
        self._messages = MessageParts()
        self._encoded: tuple[Any, dict[int, bytes]] = None, {}
        """The fields that it was made for, and the parts of their items by the id of each."""

    def of(self, stored: Stored, step: str) -> dict[str, list[StoredCall]]:
        """Return the calls of one task of a checkpoint, by their `within`."""
        calls, count, index = self._index
        if calls is not stored.calls:
            count, index = 0, {}
        for call in stored.calls[count:]:
            index.setdefault(call.row.step, {}).setdefault(call.row.within, []).append(call)
        self._index = stored.calls, len(stored.calls), index
        return index.get(step, {})

    def _pool_of(self, stored: Stored) -> Pool:
        if stored.pool is not self._pool.parts:  # Readers and the cache of heads share the one they made.
            self._pool = Pool(stored.pool)
            stored.pool = self._pool.parts
        return self._pool

    def add(self, stored: Stored, row: CallRow) -> CallRow:
        """Add a call, whose request is a list of parts, to a checkpoint. Return the row to store."""
        pool = self._pool_of(stored)
        if row.request:
            if self._state.fields is not stored.fields:
                self._state = StateParts(stored.fields)
            latest = range(len(pool.parts) - 1, max(len(pool.parts) - 5, -1), -1)
            row = structs.replace(row, request=shared(row.request, self._state, pool, latest))
        for part in new_parts(row, pool.parts):
            pool.add(part)
        stored.calls.append(StoredCall(row, stored.id, stored.fields, pool.parts))
        return row

    def share(
        self, stored: Stored, step: str, patches: list[tuple[str, Patch]], *, is_call: bool
    ) -> list[tuple[str, Patch]]:
        """Return the patches of a task's writes, with references to the results of its calls.

        A task function `is_call` itself, and has just been recorded as one.
        """
        pool = self._pool_of(stored)
        calls = self.of(stored, step)
        results = (call.row.result for call in (stored.calls[-1:] if is_call else chain(*calls.values())))
        sources = deque(pool.places[result] for result in results if result in pool.places)
        if not sources:
            return patches
        return [(name, with_references(patch, pool, sources)) for name, patch in patches]

    def parts(self, stored: Stored, messages: Sequence[Any]) -> list[bytes]:
        """Return the parts of a model's request."""
        if self._encoded[0] is not stored.fields:
            lives = [live for live in self._tracker.live.values() if live.items]
            known: dict[int, bytes] = {}
            for live in lives:
                known.update(zip(map(id, live.items or ()), parts_of(live.packed), strict=False))
            self._encoded = stored.fields, known
        return self._messages.of(messages, self._encoded[1])
