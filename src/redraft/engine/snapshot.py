"""A checkpoint as users see it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, cast

from redraft.constants import CONF, RETURN
from redraft.engine.clock import timestamp
from redraft.engine.model.addresses import inside, path_of
from redraft.engine.model.fields import Values, Writes
from redraft.engine.model.plan import Graph, Plan
from redraft.engine.model.records import DONE, GATE, RETURNED, Checkpoint, Record, metadata_of
from redraft.types import Interrupt, PregelTask, StateSnapshot


def finished(head: Checkpoint) -> list[Record]:
    """Return the tasks whose nodes have returned, in the order in which their writes apply."""
    if not any(record.status in RETURNED for record in head.tasks.values()):
        return []
    records = map(head.tasks.get, head.frontier.write_order())
    return [record for record in records if record is not None and record.status in RETURNED]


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
            values = fields.merge(values, fields.try_fold(values, own))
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
        return (GATE,) if head.gate_questions else ()
    names = [name for key, name in entries if key not in tasks or tasks[key].status != DONE]
    return tuple(names or [name for _, name in entries])


def open_questions(head: Checkpoint) -> list[Interrupt]:
    return [question for record in head.node_records() for question in record.questions]


def config_of(thread_id: str, ns: str, checkpoint_id: str, head: Checkpoint) -> Any:
    """Return the config of `head`, or of its parent."""
    place: dict[str, Any] = {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}
    if parents := head.notes.get("parents"):
        place["checkpoint_map"] = {**parents, ns: checkpoint_id}
    return {CONF: place}


class Reader:
    """Shows the checkpoints of one graph in one thread."""

    def __init__(self, graph: Graph, thread_id: str, ns: str) -> None:
        self.plan, self.thread_id, self.ns = graph.plan, thread_id, ns
        self.subgraphs = graph.subgraphs_by_node

    def snapshot(self, head: Checkpoint, *, latest: bool) -> StateSnapshot:
        """`latest` shows a step in progress as far as it has got."""
        plan, records = self.plan, head.tasks
        entries = head.frontier.entries(plan)
        if head.gate_questions:
            entries.append((GATE, GATE))
        tasks, names = [], []
        interrupts: list[Interrupt] = []
        for key, name in entries:
            tasks.append(task := self._task(head, key, name, records.get(key), latest or key == GATE))
            names.append(name)
            interrupts += task.interrupts
        return StateSnapshot(
            plan.fields.select(overlaid(plan, head) if latest else head.values, plan.stream_keys),
            unfinished(plan, head) if latest else tuple(names),
            config_of(self.thread_id, self.ns, head.stamp(), head),
            cast(Any, metadata_of(head)),
            timestamp(head.at),
            config_of(self.thread_id, self.ns, head.parent, head) if head.parent else None,
            tuple(tasks),
            tuple(interrupts),
        )

    def _task(self, head: Checkpoint, key: str, name: str, record: Record | None, latest: bool) -> PregelTask:
        id, path = head.task_id(self.ns, key), path_of(key)
        state: Any = None
        if name in self.subgraphs:
            state = {CONF: {"thread_id": self.thread_id, "checkpoint_ns": inside(self.ns, name, id)}}
        if record is None:
            return PregelTask(id, name, path, None, (), state, None)
        interrupts = record.questions if latest else tuple(record.interrupts)
        error: Any = repr(record.error) if isinstance(record.error, BaseException) else record.error
        return PregelTask(id, name, path, error, interrupts, state, self._result(record))

    def _result(self, record: Record) -> Any:
        if record.status not in RETURNED:
            return None
        keys = self.plan.stream_keys
        if not isinstance(keys, str):
            return result_of(record.writes, keys)
        for name, value in record.writes:
            if name in (keys, RETURN):
                return value
        return None
