"""The store of a replay: reads get their records, and writes go nowhere that lasts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from redraft.calls.open_call import OpenCall
from redraft.store.base import GetOp, Item, ListNamespacesOp, Op, Result, SearchItem, SearchOp
from redraft.store.base._recording import Recording, unrecorded
from redraft.store.memory import InMemoryStore

if TYPE_CHECKING:
    from redraft.replay.replayer import Replayer


class ScratchStore(InMemoryStore):
    """Serves the operations on any store during a replay. A read without a record sees only the replay's."""

    supports_ttl = True

    def __init__(self, replayer: Replayer) -> None:
        super().__init__()
        self._replayer = replayer

    def serve(self, ops: Sequence[Op]) -> list[Result]:
        recording = Recording.begin(ops)
        with unrecorded():
            results = self.batch(ops)
        if recording is None:
            return results
        return [self._result(*each) for each in zip(ops, recording.calls, results, strict=True)]

    def _result(self, op: Op, call: OpenCall, own: Result) -> Result:
        records = self._replayer.records_for(call)
        record = records.take(call)
        if record is None:
            records.note_other(call)
        return own if record is None or record.result is None else _rebuilt(op, record.result.get())


def _rebuilt(op: Op, plain: Any) -> Result:
    if isinstance(op, GetOp) and plain is not None:
        return Item(**plain)
    if isinstance(op, SearchOp):
        return [SearchItem(**item) for item in plain]
    return [tuple(namespace) for namespace in plain] if isinstance(op, ListNamespacesOp) else None
