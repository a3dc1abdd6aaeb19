"""A checkpoint as users see it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import lru_cache
from time import gmtime, strftime
from typing import Any

from redraft.constants import CONF, RETURN
from redraft.engine.model.addresses import PULL, path_of, task_id
from redraft.engine.model.fields import Values, Writes
from redraft.engine.model.plan import Plan
from redraft.engine.model.records import DONE, GATE, WROTE, Checkpoint, Record, metadata_of
from redraft.types import Interrupt, PregelTask, StateSnapshot

RESERVED = frozenset(
    (
        *("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map"),
        *(f"langgraph_{name}" for name in ("step", "node", "triggers", "path", "checkpoint_ns")),
    )
)
"""Keys of a config that say where a task is, and so are not the user's metadata."""
_RETURNED = frozenset((DONE, WROTE))


@lru_cache(maxsize=16)
def _second(seconds: int) -> str:
    return strftime("%Y-%m-%dT%H:%M:%S", gmtime(seconds))


def timestamp(microseconds: int) -> str:
    return f"{_second(microseconds // 1_000_000)}.{str(microseconds % 1_000_000).zfill(6)}+00:00"


def finished(head: Checkpoint) -> list[Record]:
    """Return the tasks whose nodes have returned, in the order in which their writes apply."""
    for any_task in head.tasks.values():
        if any_task.status in _RETURNED:
            records = map(head.tasks.get, head.frontier.write_order())
            return [record for record in records if record is not None and record.status in _RETURNED]
    return []


def writes_of(plan: Plan, records: Iterable[Record]) -> Writes:
    known = plan.fields.by_name
    return [write for record in records for write in record.live_writes if write[0] in known]


def overlaid(plan: Plan, head: Checkpoint) -> Values:
    """Return the values with the writes of the tasks that have finished in a step that has not."""
    if not (records := finished(head)):
        return head.values
    values, fields, writes = head.values, plan.fields, writes_of(plan, records)
    for name in dict(writes):
        try:
            own = [write for write in writes if write[0] == name]
            values = fields.merge(values, fields.fold(values, own, whole_step=False, trial=True))
        except Exception:  # The writes that failed the run must not keep anyone from looking at it.
            continue
    return values


def result_of(writes: Writes, keys: Collection[str]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    repeated: dict[str, list[Any]] = {}
    for name, value in writes:
        if name in result:
            repeated.setdefault(name, [result[name]]).append(value)
            result[name] = {"$writes": repeated[name]}
        elif name in keys:
            result[name] = value
    return result


def unfinished(plan: Plan | None, head: Checkpoint) -> tuple[str, ...]:
    """Return the names of the nodes that have yet to run."""
    entries, tasks = head.frontier.entries(plan), head.tasks
    if not entries:
        return (GATE,) if GATE in tasks and tasks[GATE].questions else ()
    names = []
    for key, name in entries:
        if key not in tasks or tasks[key].status != DONE:
            names.append(name)
    return tuple(names or [name for _, name in entries])


def open_questions(head: Checkpoint) -> list[Any]:
    questions: list[Interrupt] = []
    for key, record in head.tasks.items():
        if "|" not in key:
            questions += record.questions
    return questions


def config_of(thread_id: str, ns: str, checkpoint_id: str, head: Checkpoint) -> Any:
    """Return the config of `head`, or of its parent."""
    place: dict[str, Any] = {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}
    if "parents" in head.notes and (parents := head.notes["parents"]):
        place["checkpoint_map"] = {**parents, ns: checkpoint_id}
    return {CONF: place}


class Reader:
    """Shows the checkpoints of one graph in one thread."""

    def __init__(self, graph: Any, plan: Plan, thread_id: str, ns: str) -> None:
        self.plan, self.thread_id, self.ns = plan, thread_id, ns
        self.subgraphs = graph.subgraphs_by_node

    def snapshot(self, head: Checkpoint, *, latest: bool) -> StateSnapshot:
        """`latest` shows a step in progress as far as it has got."""
        plan, records = self.plan, head.tasks
        entries = head.frontier.entries(plan)
        if GATE in records and records[GATE].questions:
            entries.append((GATE, GATE))
        tasks, names = [], []
        interrupts: list[Interrupt] = []
        for key, name in entries:
            tasks.append(task := self._task(head, key, name, records.get(key), latest or key == GATE))
            names.append(name)
            interrupts += task.interrupts
        fields = (
            plan.fields.select(overlaid(plan, head) if latest else head.values, plan.stream_keys),
            unfinished(plan, head) if latest else tuple(names),
            config_of(self.thread_id, self.ns, head.stamp(), head),
            metadata_of(head),
            timestamp(head.at),
            config_of(self.thread_id, self.ns, head.parent, head) if head.parent else None,
            tuple(tasks),
            tuple(interrupts),
        )
        return tuple.__new__(StateSnapshot, fields)

    def _task(self, head: Checkpoint, key: str, name: str, record: Record | None, latest: bool) -> PregelTask:
        id = head.task_id(self.ns, key) if latest else task_id(head.anchor or head.stamp(), self.ns, key)
        state: Any = None
        if name in self.subgraphs:
            ns = f"{self.ns}|{name}:{id}" if self.ns else f"{name}:{id}"
            state = {CONF: {"thread_id": self.thread_id, "checkpoint_ns": ns}}
        path = (PULL, key) if key == name else path_of(key)
        if record is None:
            return PregelTask(id, name, path, None, (), state, None)
        interrupts, error = record.questions if latest else tuple(record.interrupts), record.error
        if error is not None and not isinstance(error, str):
            error = repr(error)
        return tuple.__new__(PregelTask, (id, name, path, error, interrupts, state, self._result(record)))

    def _result(self, record: Record) -> Any:
        if record.status not in (DONE, WROTE):
            return None
        keys = self.plan.stream_keys
        if not isinstance(keys, str):
            return result_of(record.writes, keys)
        for name, value in record.writes:
            if name in (keys, RETURN):
                return value
        return None
