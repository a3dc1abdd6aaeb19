"""The saver interface's reads and writes, on the log."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from heapq import merge
from typing import Any

from redraft._time import now
from redraft.checkpoint import base
from redraft.checkpoint.log import claims
from redraft.checkpoint.log.history import Log, matches
from redraft.checkpoint.log.rows import AUDIT_NS, DIFF, LAST, SNAPSHOT, WHOLE, Row, ThreadRow, just_after
from redraft.checkpoint.threads import busy
from redraft.checkpoint.whole import rows, tasks
from redraft.checkpoint.whole.channels import Whole, config_of, tuple_of
from redraft.constants import CONF
from redraft.engine import snapshot
from redraft.engine.model.records import Checkpoint, metadata_of
from redraft.errors import StorageError


def _place(config: Mapping[str, Any]) -> tuple[str, str, str | None]:
    place = config[CONF]
    return str(place["thread_id"]), place.get("checkpoint_ns") or "", place.get("checkpoint_id")


def _shown(head: Checkpoint, thread_id: str, ns: str) -> base.CheckpointTuple:
    return head.saved if isinstance(head, Whole) else tuple_of(head, thread_id, ns)


def _find(log: Log, thread_id: str, ns: str, id: str | None) -> Checkpoint | None:
    found = log.segment(thread_id, ns, just_after(id) if id else LAST)
    return found[-1] if found and (not id or found[-1].id == id) else None


def get_tuple(log: Log, config: Mapping[str, Any]) -> base.CheckpointTuple | None:
    thread_id, ns, id = _place(config)
    if (head := _find(log, thread_id, ns, id)) is not None:
        return _shown(head, thread_id, ns)
    log.backend.thread(thread_id)  # Raises for a thread that has yet to be imported.
    return None


def search(
    log: Log, config: Mapping[str, Any] | None, filter: Mapping[str, Any] | None, before: Any
) -> Iterator[base.CheckpointTuple]:
    """Yield checkpoints thread by thread, and in each the newest first, whatever their namespace."""
    place = config.get(CONF, {}) if config else {}
    bound, only = (base.get_checkpoint_id(before) if before else None) or LAST, place.get("checkpoint_id")
    if place.get("thread_id") is None:
        threads = log.backend.threads(None, None, 0)
    else:
        threads = [thread] if (thread := log.backend.thread(str(place["thread_id"]))) else []
    for thread_id, *_ in threads:
        namespaces: list[Any] = [place.get("checkpoint_ns")]
        if namespaces == [None]:
            namespaces = sorted({row[0] for row in log.backend.rows(thread_id)} - {AUDIT_NS})
        start = min(bound, just_after(only)) if only else bound
        lines = [_line(log, thread_id, ns, start) for ns in namespaces]
        for head, ns in merge(*lines, key=lambda found: found[0].id, reverse=True):
            if only and head.id != only:
                break
            if not filter or matches(
                head.saved.metadata if isinstance(head, Whole) else metadata_of(head), filter
            ):
                yield _shown(head, thread_id, ns)


def _line(log: Log, thread_id: str, ns: str, bound: str) -> Iterator[tuple[Checkpoint, str]]:
    while found := log.segment(thread_id, ns, bound):
        bound = found[0].id
        yield from ((head, ns) for head in reversed(found))


def put(log: Log, config: Any, checkpoint: base.Checkpoint, metadata: base.CheckpointMetadata) -> Any:
    thread_id, ns, parent = _place(config)
    id = checkpoint["id"]
    metadata = base.get_checkpoint_metadata(config, metadata)
    saved = base.CheckpointTuple(config_of(thread_id, ns, id), checkpoint, metadata, config, [])
    while True:
        thread = _idle(log, thread_id)
        earlier = _replaced(log, thread_id, ns, id)
        if parent == id:  # The config came from `get_tuple`, so this replaces that checkpoint.
            saved = saved._replace(parent_config=earlier and _shown(earlier, thread_id, ns).parent_config)
        pending = _shown(earlier, thread_id, ns).pending_writes or [] if earlier else []
        new = [rows.whole_row(log, ns, saved)]
        if not isinstance(earlier, Whole):
            new += [rows.writes_row(log, ns, id, w, task, "") for task, w in tasks.by_task(pending).items()]
        head = None if ns else Whole(saved._replace(pending_writes=pending), ns)
        if _append(log, thread_id, thread, new, head):
            return saved.config


def _replaced(log: Log, thread_id: str, ns: str, id: str) -> Checkpoint | None:
    """Return the checkpoint that has this id already. Refuse to come between a difference and its base."""
    near = log.backend.segment(thread_id, ns, just_after(id))
    following = [kind for _, other, kind, _ in near if other > id and kind in (SNAPSHOT, WHOLE, DIFF)]
    if following[:1] == [DIFF]:
        raise StorageError(
            f"Cannot put checkpoint {id} into thread {thread_id!r}: later steps are stored as differences "
            "from what is there. Give it a new id from uuid6(), or use update_state."
        )
    if not any(row[1] == id for row in near):
        return None
    return next((head for head in log.read(thread_id, near) if head.id == id), None)


def put_writes(log: Log, config: Any, writes: Sequence[tuple[str, Any]], task_id: str, path: str) -> None:
    thread_id, ns, id = _place(config)
    if not id:
        raise ValueError(
            "put_writes needs the `checkpoint_id` of a checkpoint in the config's 'configurable'"
        )
    row = rows.writes_row(log, ns, id, writes, task_id, path)
    while True:
        thread, head = _idle(log, thread_id), None
        # A list of threads shows their open questions, which only a special write or an answer changes.
        if not ns and any(channel in base.WRITES_IDX_MAP for channel, _ in writes):
            near = [other for other in log.backend.segment(thread_id, ns, just_after(id)) if other[1] <= id]
            head = next((head for head in log.read(thread_id, [*near, row]) if head.id == id), None)
        if _append(log, thread_id, thread, [row], head):
            return


def _idle(log: Log, thread_id: str) -> ThreadRow | None:
    thread = log.backend.thread(thread_id)
    if thread is not None and thread.status == "busy" and log.is_alive(thread):
        raise busy(thread_id)
    return thread


def _append(
    log: Log, thread_id: str, seen: ThreadRow | None, new: list[Row], head: Checkpoint | None
) -> bool:
    """Add rows unless the thread has changed. `head` is the outermost graph's checkpoint that they affect."""
    status, summary = (seen.status, seen.summary) if seen else ("idle", b"")
    latest = log.read_summary(seen)[2] if seen else None
    if head is not None and head.id >= (latest or ""):
        status, summary = summarize(log, head)
    status = "error" if status == "busy" else status
    thread = ThreadRow(thread_id, claims.new_version(), status, now(), summary)
    return log.backend.swap(seen and seen.version, thread, new, True)


def summarize(log: Log, head: Checkpoint) -> tuple[str, bytes]:
    """Return the status and the summary of a thread whose outermost graph rests at a checkpoint."""
    due = snapshot.unfinished(None, head)
    failed = any(record.error is not None for record in head.tasks.values())
    # The summary does not pass through a serde of the user's own, so it must hold none of their values.
    questions = snapshot.open_questions(head) if log.value_serde is None else []
    return "error" if failed else "interrupted" if due else "idle", log.summary(due, questions, head.id)
