"""A thread as the pages read it. Unlike the service's JSON, this keeps the values' own types."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from starlette.concurrency import run_in_threadpool

from redraft._time import moment
from redraft.channels.base import MISSING
from redraft.checkpoint.codec import to_jsonable
from redraft.integrations.schemas import field_jsonschema
from redraft.pregel import Pregel
from redraft.review import Step
from redraft.review.thread import GraphFields, ThreadView, text_of
from redraft.server.identity import Identity
from redraft.server.inbox import words
from redraft.server.inbox.layout import Picture, lay_out
from redraft.server.inbox.widgets import Widget, build
from redraft.server.refusals import Refusal
from redraft.server.service import Service
from redraft.server.storage.threads import Thread

_PICTURES: WeakKeyDictionary[Pregel, Picture] = WeakKeyDictionary()
_STANDINGS = {"interrupted": "waiting", "busy": "running", "error": "failed", "idle": "finished"}
_LEADING_FIELDS = ("title", "subject", "topic", "question", "query", "messages")


@dataclass
class FieldGroup:
    """Fields that are edited together: a graph's state, a paused subgraph's, or what a step wrote."""

    fields: GraphFields
    values: Mapping[str, Any]
    who: Identity
    name: str = ""
    ns: str = ""

    def widgets(self, names: Sequence[str] | None = None, first: Container[str] = ()) -> dict[str, Widget]:
        """Return a control for each named field, or for all. Those in `first` come first."""
        if names is None:
            names = [
                name for name in self.fields.names if name in self.values or name in self.fields.annotations
            ]
        return {name: self._widget(name) for name in sorted(names, key=lambda name: name not in first)}

    def _widget(self, name: str) -> Widget:
        value = self.values.get(name, MISSING)
        widget = build(words.label(name), value, field_jsonschema(self.fields.annotations.get(name, Any)))
        is_several = isinstance(value, dict) and "$writes" in value
        if widget.kind == "fixed" or is_several:
            widget.lock = "Locked"
        elif not self.fields.allows(name, self.who.roles):
            needed = self.fields.missing_roles(name, self.who.roles)
            widget.lock = f"Only {' or '.join(needed)} can edit" if needed else "Locked"
        return widget


@dataclass
class ThreadPage:
    """A view of a thread with what the server knows of it. It reads the database, so use it off the loop."""

    who: Identity
    thread: Thread
    graph: Pregel
    view: ThreadView
    is_queued: bool = False
    """Its run is due, and no worker is executing it."""
    has_worker: bool = True
    """Known only while it has a run."""

    @classmethod
    async def open(cls, service: Service, who: Identity, thread_id: str, at: str = "") -> ThreadPage:
        """Open a thread that this person may see, at its head or at the checkpoint `at`."""
        thread = await service.review.open_thread(who, thread_id)
        graph, thread_id = service.review.graph_of(who, thread), thread.thread_id
        if thread.status == "busy" and not thread.has_run:  # Another program's run, which may have died.
            thread.status = (await service.threads.get(who, thread_id))["status"]
        view = ThreadView(graph, thread.thread_id, at)
        head = await run_in_threadpool(lambda: view.head)
        if at and not head:
            raise Refusal(404, f"Thread {thread_id!r} has no such version.")
        if not thread.has_run:
            return cls(who, thread, graph, view)
        activity = await service.backlog.activity()
        return cls(who, thread, graph, view, thread.thread_id not in activity.executing, activity.has_worker)

    @property
    def id(self) -> str:
        """The thread's id."""
        return self.thread.thread_id

    @property
    def updated(self) -> datetime:
        """When the thread last changed."""
        return moment(self.thread.updated_at)

    @property
    def stamp(self) -> str:
        """A text that changes whenever there is something new to show."""
        return f"queued-{self.has_worker}" if self.is_queued else stamp_of(self.thread)

    @property
    def standing(self) -> str:
        """One of queued, running, waiting, failed, rejected and finished."""
        if self.thread.status == "idle" and self.view.rejection is not None:
            return "rejected"
        return "queued" if self.is_queued else _STANDINGS[self.thread.status]

    @property
    def next(self) -> list[str]:
        """The outermost graph's nodes that are due."""
        return [name for name in dict.fromkeys(self.view.state.next) if name in self.graph.nodes]

    @cached_property
    def title(self) -> str:
        """Its metadata's title, or else the first text that it was given."""
        named = [self.thread.metadata.get(key) for key in ("title", "name", "thread_name")]
        values, taken = self.view.values, self.view.graphs[0].fields.inputs
        inputs = [name for name in values if name in taken]
        given = [values[name] for name in (*_LEADING_FIELDS, *inputs) if name in inputs]
        return next(filter(None, map(_opening_words, (*named, *given))), self.id)

    @property
    def picture(self) -> Picture:
        """The graph, laid out."""
        if self.graph not in _PICTURES:
            drawing = self.graph.get_graph()
            edges = [(edge.source, edge.target, edge.conditional) for edge in drawing.edges]
            _PICTURES[self.graph] = lay_out(list(drawing.nodes), edges)
        return _PICTURES[self.graph]

    @cached_property
    def groups(self) -> list[FieldGroup]:
        """The thread's own state, then that of each paused subgraph."""
        return [
            FieldGroup(each.fields, each.values, self.who, " / ".join(map(words.label, each.path)), each.ns)
            for each in self.view.graphs
        ]

    def group(self, ns: str) -> FieldGroup:
        """Return the state of the graph that is paused at a namespace, or refuse with 409."""
        for group in self.groups:
            if group.ns == ns:
                return group
        raise Refusal(409, "That part of the thread has finished. Reload the page.")

    def step(self, step_id: str) -> tuple[Step, FieldGroup]:
        """Return a step and what it wrote, or refuse with 404."""
        for step in self.view.steps:
            if step.id == step_id:
                return step, FieldGroup(self.view.fields_at(step), step.writes, self.who)
        raise Refusal(404, "This version of the thread has no such step. It may have been corrected since.")


def stamp_of(thread: Thread) -> str:
    """Return a text that changes whenever there is something new to show."""
    return "busy" if thread.status == "busy" else f"{thread.status}-{thread.version}"


def _opening_words(value: Any) -> str:
    if isinstance(value, list):
        said = (message for message in map(to_jsonable, value[:4]) if words.speaker(message) == "User")
        value = next((text_of(message["content"]) for message in said), None)
    return words.line(value, 90) if isinstance(value, str) else ""
