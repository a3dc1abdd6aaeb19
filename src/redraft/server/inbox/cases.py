"""A thread as the pages read it. Unlike the service's JSON, this keeps the values' own types."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from redraft.channels.base import MISSING
from redraft.checkpoint.codec import to_jsonable
from redraft.checkpoint.threads import moment
from redraft.constants import CONF, ROOT
from redraft.drivers.blocking import serve
from redraft.integrations.schemas import field_jsonschema
from redraft.pregel import Pregel
from redraft.pregel.threads import locate
from redraft.review import AuditEntry, Step
from redraft.review.correction import subgraph_of
from redraft.review.policy import Policy
from redraft.server.identity import Identity
from redraft.server.inbox import words
from redraft.server.inbox.layout import Picture, lay_out
from redraft.server.inbox.widgets import Widget, build, members
from redraft.server.refusals import Refusal
from redraft.server.running.calls import config_of, head_of
from redraft.server.service import Service
from redraft.server.storage.threads import Thread
from redraft.types import StateSnapshot

_PICTURES: WeakKeyDictionary[Pregel, Picture] = WeakKeyDictionary()
_STANDINGS = {"interrupted": "waiting", "busy": "running", "error": "failed", "idle": "finished"}
_LEADING_FIELDS = ("title", "subject", "topic", "question", "query", "messages")


@dataclass
class Sheet:
    """Fields that are edited together: a graph's state, a paused subgraph's, or what a step wrote."""

    graphs: Sequence[Pregel]
    """From the outermost in. Empty if the graph that they belong to cannot be found."""
    values: Mapping[str, Any]
    who: Identity
    name: str = ""
    ns: str = ""

    @property
    def annotations(self) -> Mapping[str, Any]:
        return self.graphs[-1].plan.annotations if self.graphs else {}

    def widgets(self, names: Sequence[str] | None = None, first: Container[str] = ()) -> dict[str, Widget]:
        if names is None:
            declared = self.graphs[-1].plan.fields.names
            names = [name for name in declared if name in self.values or name in self.annotations]
        return {name: self._widget(name) for name in sorted(names, key=lambda name: name not in first)}

    def _widget(self, name: str) -> Widget:
        value = self.values.get(name, MISSING)
        widget = build(words.label(name), value, field_jsonschema(self.annotations.get(name, Any)))
        policy = Policy(self.graphs)
        is_several = isinstance(value, dict) and "$writes" in value
        if not self.graphs or widget.kind == "fixed" or is_several or (rules := policy.rules(name)) is None:
            widget.lock = "Locked"
        elif not policy.allows(name, self.who.roles):
            needed = next(
                r.roles for r in rules if r.roles is not None and not {*r.roles} & {*self.who.roles}
            )
            widget.lock = f"Only {' or '.join(sorted(needed))} can edit" if needed else "Locked"
        return widget


class Version(NamedTuple):
    """The end of one branch."""

    checkpoint_id: str
    at: datetime


def fields_of(state: StateSnapshot) -> Mapping[str, Any]:
    held = members(state.values)
    return held if held is not None else {} if state.values is None else {ROOT: state.values}


@dataclass
class Case:
    """Its properties and methods may read the database, so use them off the event loop."""

    who: Identity
    thread: Thread
    graph: Pregel
    state: StateSnapshot
    is_queued: bool = False
    """Its run is due, and no worker is executing it."""
    has_worker: bool = True
    """Known only while it has a run."""

    @classmethod
    async def open(cls, service: Service, who: Identity, thread_id: str, at: str = "") -> Case:
        thread = await service.review.open_thread(who, thread_id)
        graph = service.review.graph_of(who, thread)
        if thread.status == "busy" and not thread.has_run:  # Another program's run, which may have died.
            thread.status = (await service.threads.get(who, thread_id))["status"]
        state = await graph.aget_state(config_of(thread_id, {"checkpoint_id": at or None}), subgraphs=True)
        if at and head_of(state) is None:
            raise Refusal(404, f"Thread {thread_id!r} has no such version.")
        if not thread.has_run:
            return cls(who, thread, graph, state)
        activity = await service.backlog.activity()
        return cls(who, thread, graph, state, thread_id not in activity.executing, activity.has_worker)

    @property
    def id(self) -> str:
        return self.thread.thread_id

    @property
    def head(self) -> str:
        return head_of(self.state) or ""

    @property
    def values(self) -> Mapping[str, Any]:
        return fields_of(self.state)

    @property
    def updated(self) -> datetime:
        return moment(self.thread.updated_at)

    @property
    def stamp(self) -> str:
        return f"queued-{self.has_worker}" if self.is_queued else stamp_of(self.thread)

    @property
    def standing(self) -> str:
        return "queued" if self.is_queued else _STANDINGS[self.thread.status]

    @property
    def next(self) -> list[str]:
        return [name for name in dict.fromkeys(self.state.next) if name in self.graph.nodes]

    @property
    def due(self) -> list[str]:
        """Like `next`, but it looks inside paused subgraphs."""
        return list(dict.fromkeys(_due(self.state)))

    @cached_property
    def title(self) -> str:
        """Its metadata's title, or else the first text that it was given."""
        named = [self.thread.metadata.get(key) for key in ("title", "name", "thread_name")]
        inputs = [name for name in self.values if name in self.graph.plan.input_keys]
        given = [self.values[name] for name in (*_LEADING_FIELDS, *inputs) if name in inputs]
        return next(filter(None, map(_opening_words, (*named, *given))), self.id)

    @cached_property
    def audit(self) -> list[AuditEntry]:
        return self.graph.get_audit(config_of(self.id)) if self.head else []

    @cached_property
    def steps(self) -> list[Step]:
        return self.graph.get_steps(self.state.config) if self.head else []

    @cached_property
    def _parents(self) -> dict[str, Any]:
        return serve(locate(self.graph, config_of(self.id)).journal.line("")) if self.head else {}

    @cached_property
    def versions(self) -> list[Version]:
        """Oldest first, so the last is the current one."""
        line = self._parents
        tips = sorted(line.keys() - {checkpoint.parent for checkpoint in line.values()})
        return [Version(tip, moment(line[tip].at)) for tip in tips]

    def version_before(self, checkpoint_id: str) -> str:
        """Return the head that the thread had when this checkpoint was made."""
        return max((other for other in self._parents if other < checkpoint_id), default="")

    def steps_at(self, checkpoint_id: str) -> list[Step]:
        return self.graph.get_steps(config_of(self.id, {"checkpoint_id": checkpoint_id}))

    def values_at(self, checkpoint_id: str) -> Mapping[str, Any]:
        return fields_of(self.graph.get_state(config_of(self.id, {"checkpoint_id": checkpoint_id})))

    @property
    def picture(self) -> Picture:
        if self.graph not in _PICTURES:
            drawing = self.graph.get_graph()
            edges = [(edge.source, edge.target, edge.conditional) for edge in drawing.edges]
            _PICTURES[self.graph] = lay_out(list(drawing.nodes), edges)
        return _PICTURES[self.graph]

    @cached_property
    def sheets(self) -> list[Sheet]:
        """The thread's own state, then that of each paused subgraph."""
        return [Sheet([self.graph], self.values, self.who), *self._inner_sheets(self.state, "")]

    def _inner_sheets(self, state: StateSnapshot, above: str) -> Iterator[Sheet]:
        for task in state.tasks:
            if isinstance(inner := task.state, StateSnapshot) and inner.next:
                name = f"{above}{words.label(task.name)}"
                graphs = locate(self.graph, inner.config).graphs
                yield Sheet(graphs, fields_of(inner), self.who, name, inner.config[CONF]["checkpoint_ns"])
                yield from self._inner_sheets(inner, f"{name} / ")

    def sheet(self, ns: str) -> Sheet:
        if (found := next((sheet for sheet in self.sheets if sheet.ns == ns), None)) is None:
            raise Refusal(409, "That part of the thread has finished. Reload the page.")
        return found

    def step(self, step_id: str) -> tuple[Step, Sheet]:
        if (step := next((step for step in self.steps if step.id == step_id), None)) is None:
            raise Refusal(
                404, "This version of the thread has no such step. It may have been corrected since."
            )
        graphs, names = [self.graph], (*step.path, step.node)
        for outer, inner in zip(step.path, names[1:], strict=True):
            found = subgraph_of(graphs[-1], outer, inner) if graphs and outer in graphs[-1].nodes else None
            graphs = [*graphs, found] if found is not None else []
        return step, Sheet(graphs, step.writes, self.who)


def _due(state: StateSnapshot) -> Iterator[str]:
    for task in (task for task in state.tasks if task.name in state.next):
        inner = list(_due(task.state)) if isinstance(task.state, StateSnapshot) else []
        yield from inner or [task.name]


def stamp_of(thread: Thread) -> str:
    """Changes whenever there is something new to show."""
    return "busy" if thread.status == "busy" else f"{thread.status}-{thread.version}"


def _opening_words(value: Any) -> str:
    if isinstance(value, list):
        said = (message for message in map(to_jsonable, value[:4]) if words.speaker(message) == "User")
        value = next((words.spoken(message["content"]) for message in said), None)
    return words.line(value, 90) if isinstance(value, str) else ""
