"""Copying threads and store items out of LangGraph's SQLite or PostgreSQL tables."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

from msgspec.msgpack import decode as unpack

from redraft.checkpoint.codec import decode
from redraft.checkpoint.log import claims
from redraft.checkpoint.log.history import Log, log_of
from redraft.checkpoint.log.rows import ANY, TASK, TASKS, Sealer, ThreadRow
from redraft.checkpoint.urls import Location, is_postgres, open_saver, open_store, sqlite_path
from redraft.errors import StorageError, UnsupportedError
from redraft.store.base import Item

__all__ = ["ImportReport", "import_database"]


@dataclass
class ImportReport:
    """What `import_database` copied, and what it left."""

    imported: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    """Threads of which the target had the latest state already, or had gone on from it."""
    refused: dict[str, str] = field(default_factory=dict)
    """Threads that were not copied, and why."""
    checkpoints: int = 0
    items: int = 0


def import_database(
    source: Location,
    target: Location,
    *,
    graph: str | None = None,
    progress: Callable[[int, int], object] | None = None,
    serde: Any = None,
    index: Any = None,
) -> ImportReport:
    """Copy each thread in one transaction, then the store. The source, which may be the target, is only read.

    `graph` is `file.py:name`. `progress` is told how many threads are done, and of how many. `serde` is the
    target saver's, and `index` the target store's.
    """
    if not is_postgres(source) and not os.path.isfile(sqlite_path(source)):
        raise StorageError(f"There is no database {source}. Name LangGraph's SQLite file or PostgreSQL URL.")
    report, done = ImportReport(), 0
    with ExitStack() as stack:
        messages = stack.enter_context(closing(_read(os.fspath(source), graph)))
        (total,) = next(messages)
        log = log_of(stack.enter_context(open_saver(target, serde=serde)), "Importing")
        if log.value_serde is not None:
            raise UnsupportedError("Importing writes the step log, so the only `serde` it takes is a cipher")
        log.backend.importing = True  # type: ignore[attr-defined]
        store: Any = None
        for kind, *content in messages:
            if kind == "items":
                store = store or stack.enter_context(closing(open_store(target, index=index)))  # type: ignore[type-var]
                report.items += store.import_items(
                    (Item(**item), *rest) for item, *rest in decode(content[0])
                )
                continue
            if kind == "refused":
                report.refused[content[0]] = content[1]
            else:
                _store_thread(log, report, *content)
            done += 1
            if progress is not None:
                progress(done, total)
    return report


def _read(source: str, graph: str | None) -> Generator[list[Any], None, None]:
    """Yield what the reader sends. It has a process of its own, since this one may alias `langgraph`."""
    # -P, so that no file in the working folder can take the place of a module.
    command = [sys.executable, "-P", "-m", "redraft.compat.importer_reader"]
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors) as reader,
    ):
        assert reader.stdin is not None and reader.stdout is not None
        try:
            with reader.stdin:  # Not as arguments, where other users could read a password.
                reader.stdin.write(json.dumps([source, graph, folder]).encode())
            while size := int.from_bytes(reader.stdout.read(8)):
                if len(frame := reader.stdout.read(size)) < size:
                    break
                if (message := unpack(frame))[0] == "failed":
                    raise StorageError(message[1])
                if message[0] == "end":
                    return
                yield message
        finally:
            reader.kill()
        errors.seek(0)
        last = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise StorageError(f"The process that reads LangGraph's tables ended early. {last}")


def _store_thread(
    log: Log,
    report: ImportReport,
    thread_id: str,
    status: str,
    summary: bytes,
    rows: list[Any],
    head: str,
    moments: list[int],
) -> None:
    """A copy bears the time of its last checkpoint, so a change that was made here shows as another time."""
    plain = Sealer()
    if log.sealer.serde is not None:
        summary = log.sealer.seal("", plain.open("", summary, ANY))
        rows = [(ns, id, kind, log.sealer.seal(id, plain.open(id, body, ANY))) for ns, id, kind, body in rows]
    new = ThreadRow(thread_id, claims.new_version(), status, max(moments), summary)
    old = log.backend.thread(thread_id)
    if old is not None:
        own = log.backend.rows(thread_id)
        is_untouched = old.updated_at in moments
        is_current = old.updated_at == new.updated_at and _contents(log, own) == _contents(log, rows)
        if is_current or (not is_untouched and any(row[:2] == ("", head) for row in own)):
            return report.present.append(thread_id)
    if (old is None or old.updated_at in moments) and log.backend.rewrite(
        old and old.version, new, [tuple(row) for row in rows]
    ):
        report.imported.append(thread_id)
        report.checkpoints += len(moments)
    else:
        report.refused[thread_id] = (
            "The target has a thread with this id and other changes. To replace that, delete it first."
        )


def _contents(log: Log, rows: list[Any]) -> set[tuple[Any, ...]]:
    """Return the checkpoints, and how far their tasks have got. Equal copies can differ in their bytes."""
    tasks = ((id, log.sealer.open(id, body, TASKS)) for _, id, kind, body in rows if kind == TASK)
    return {(id, task.key, task.status, task.extra) for id, task in tasks} | {(row[1],) for row in rows}
