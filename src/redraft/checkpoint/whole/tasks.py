"""A task's record as pending writes, and back.

A saver keeps the first of a task's ordinary writes, and the last of its special ones. So a task that
has not finished, and may be stored many times, uses special channels alone.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Final

from redraft.checkpoint.base import WRITES_IDX_MAP, PendingWrite
from redraft.checkpoint.log.tracker import storable_error
from redraft.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, SCHEDULED, TASKS
from redraft.constants import END
from redraft.engine.model.addresses import is_call
from redraft.engine.model.fields import Writes
from redraft.engine.model.plan import Node
from redraft.engine.model.records import DONE, FAILED, PAUSED, Record
from redraft.types import Interrupt, Send

PRIVATE: Final = "__redraft__"
BRANCH: Final = "branch:to:"
JOIN_PREFIX: Final = "join:"
NO_WRITES: Final = "__no_writes__"
_WHILE_UNFINISHED: Final = ("answered_by", "unseen", "retired", "tool_results", "children")
_NOT_FIELDS: Final = frozenset((*WRITES_IDX_MAP, PRIVATE, TASKS, NO_WRITES, "__error_source_node__"))


def is_field(channel: str) -> bool:
    return channel not in _NOT_FIELDS and not channel.startswith((BRANCH, JOIN_PREFIX))


def tracked(value: Any, untracked: Collection[str]) -> Any:
    """Leave the fields that are never stored out of an input or a Send."""
    if not untracked:
        return value
    if isinstance(value, Send):
        return Send(value.node, tracked(value.arg, untracked), timeout=value.timeout)
    return {k: v for k, v in value.items() if k not in untracked} if type(value) is dict else value


def writes_of(
    record: Record, *, first: bool, node: Node | None = None, untracked: Collection[str] = ()
) -> Writes:
    """Return what to give `put_writes`. `first` says that the task has no writes on this checkpoint yet."""
    writes = [(name, value) for name, value in record.writes if name not in untracked]
    goto = [tracked(target, untracked) for target in record.goto if target != END]
    private = _private(record, with_questions=first or record.status != DONE)
    if record.status != DONE:
        if record.writes or goto:
            private |= {"writes": [list(write) for write in writes], "targets": goto}
        return _unfinished(record, private, first)
    routes = [tracked(target, untracked) for target in record.routes if target != END]
    follows = node is not None and not record.handled
    for target in (*goto, *routes, *(node.edges if node and follows else ())):
        writes.append((TASKS, target) if isinstance(target, Send) else (BRANCH + target, None))
    writes += [(join.name, record.name) for join in (node.joins if node and follows else ())]
    if goto:
        private["goto"] = len(goto)
    return [*(writes or [(NO_WRITES, None)]), *([(PRIVATE, private)] if private else ())]


def _private(record: Record, *, with_questions: bool) -> dict[str, Any]:
    """Return the attributes that a run needs to go on. The rest serve correction, which needs the log."""
    private: dict[str, Any] = {"spent": list(record.spent), "handled": record.handled}
    if record.status != DONE:
        private |= {key: value for key, value in record.extras().items() if key in _WHILE_UNFINISHED}
    if is_call(record.key):
        private |= {"key": record.key, "name": record.name}
    if with_questions:
        private["answers"] = [list(pair) for pair in record.answers.values()]
        if record.status == DONE:
            private["interrupts"] = list(record.interrupts)
    return {name: value for name, value in private.items() if value}


def _unfinished(record: Record, private: dict[str, Any], first: bool) -> Writes:
    writes: Writes = []
    if record.interrupts or record.status == PAUSED:
        writes.append((INTERRUPT, list(record.interrupts)))
    if record.answers:
        writes.append((RESUME, [answer for _, answer in record.answers.values()]))
    if (error := record.error) is not None:
        writes.append((ERROR, error if isinstance(error, str) else repr(error)))
    if record.caught is not None:
        private["caught"] = storable_error(record.caught)
    if private or not first or record.status != (PAUSED if error is None else FAILED):
        private |= {"status": record.status, "failed": error is not None}
        writes.append((SCHEDULED, private | {"fingerprint": record.fingerprint.hex()}))
    return writes


def by_task(pending: Iterable[PendingWrite]) -> dict[str, Writes]:
    grouped: dict[str, Writes] = {}
    for task_id, channel, value in pending:
        grouped.setdefault(task_id, []).append((channel, value))
    return grouped


def record_of(writes: Writes, entry: tuple[str, str] | None) -> Record | None:
    """Return the record that one task's writes make. `entry` is its key and node, if it is a due task."""
    last = dict(writes)
    unfinished, finished = last.get(SCHEDULED) or {}, last.get(PRIVATE) or {}
    private: Mapping[str, Any] = {**unfinished, **finished}
    if (entry := (private["key"], private["name"]) if "key" in private else entry) is None:
        return None
    record = Record(*entry)
    asked = private.get("interrupts", last.get(INTERRUPT, ()))
    record.interrupts = (asked,) if isinstance(asked, Interrupt) else tuple(asked)
    record.answers = {question.id: (question, answer) for question, answer in private.get("answers", ())}
    record.spent = private.get("spent", ())
    record.take_extras(
        {key: unfinished[key] for key in _WHILE_UNFINISHED if key in unfinished and not finished}
    )
    if not WRITES_IDX_MAP.keys() >= last.keys():
        targets = [
            value if name == TASKS else name.removeprefix(BRANCH)
            for name, value in writes
            if name == TASKS or name.startswith(BRANCH)
        ]
        record.status, record.handled = DONE, finished.get("handled", False)
        record.writes = [(name, value) for name, value in writes if is_field(name)]
        record.goto, record.routes = targets[: finished.get("goto", 0)], targets[finished.get("goto", 0) :]
        return record
    failed = private.get("failed", ERROR in last)
    record.status, record.handled = private.get("status", FAILED if failed else PAUSED), "handled" in private
    record.error, record.caught = last[ERROR] if failed else None, private.get("caught")
    record.writes = [(name, value) for name, value in private.get("writes", ())]
    record.goto, record.fingerprint = (
        private.get("targets", ()),
        bytes.fromhex(private.get("fingerprint", "")),
    )
    return record
