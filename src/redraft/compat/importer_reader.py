"""The importer's child process: it sends each of LangGraph's threads as rows of the log."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.msgpack import encode as pack

from redraft.channels import LastValue
from redraft.checkpoint.codec import encode
from redraft.checkpoint.log.history import Log
from redraft.checkpoint.log.journal import LogJournal
from redraft.checkpoint.log.recorder import LogRecorder
from redraft.checkpoint.memory.backend import MemoryBackend
from redraft.checkpoint.whole.access import summarize
from redraft.checkpoint.whole.channels import Whole
from redraft.compat.importer_source import Refusal, Source
from redraft.compat.importer_threads import translate
from redraft.compat.loading import GraphLoadError, code_of, load_graph
from redraft.constants import START
from redraft.drivers.blocking import serve
from redraft.engine.model.fields import Fields
from redraft.engine.model.plan import Plan
from redraft.errors import StorageError


def _messages(location: str, target: str | None, folder: str) -> Iterator[list[Any]]:
    source, graph = Source(location, folder), None
    if target is not None:
        graph, module = load_graph(target), code_of(target).rpartition(":")[0]
        source.script = Path(module).stem if module.lower().endswith(".py") else module
        for each in (graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))):
            each.register_types()
    threads = source.threads()
    yield [len(threads)]
    for thread_id in threads:
        try:
            yield ["thread", thread_id, *_as_log(thread_id, translate(source, thread_id, graph))]
        except Exception as error:  # One thread that cannot be read must not hold up the others.
            reason = str(error) if isinstance(error, Refusal) else f"It cannot be read: {error!r}"
            yield ["refused", thread_id, reason]
    for batch in source.items():
        yield ["items", encode(batch)]
    yield ["end"]


def _as_log(thread_id: str, lines: dict[str, list[Whole]]) -> list[Any]:
    """Record the checkpoints as a run would have, so that each is stored as a difference."""
    log = Log(MemoryBackend())
    journal = LogJournal(log, thread_id)
    try:
        for ns, line in lines.items():
            _record(journal, ns, line)
    finally:
        journal.drop()
    head, moments = lines[""][-1], [head.at for line in lines.values() for head in line]
    return [*summarize(log, head), log.backend.rows(thread_id), head.id, moments]


def _record(journal: LogJournal, ns: str, line: list[Whole]) -> None:
    names = {name: LastValue(Any, name) for head in line for name in head.values}
    plan, recorder = Plan(Fields(names, {}), {}, START, (), (), ()), None
    for head in line:
        if recorder is None or recorder.parent != head.parent:
            journal.commit(False)
            parent = serve(journal.load(ns, head.parent)) if head.parent else None
            recorder = LogRecorder(journal, ns, plan, parent)
            recorder.skipped = True  # LangGraph did not record what correcting a step needs.
        recorder.checkpoint(head, names)
    journal.commit(False)


def main() -> None:
    """Read the source that standard input names, and write its threads and items to standard output."""
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The application may print.

    def send(message: list[Any]) -> None:
        frame = pack(message)
        pipe.write(len(frame).to_bytes(8) + frame)
        pipe.flush()

    try:
        for message in _messages(*json.load(sys.stdin)):
            send(message)
    except (StorageError, GraphLoadError) as error:
        send(["failed", str(error)])
    except Exception as error:
        send(["failed", f"Cannot read the source: {type(error).__name__}: {error}"])


if __name__ == "__main__":
    main()
