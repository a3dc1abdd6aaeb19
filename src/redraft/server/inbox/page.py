"""A thread as the pages read it. Unlike the service's JSON, this keeps the values' own types."""

from __future__ import annotations

import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from starlette.concurrency import run_in_threadpool

from redraft._secrets import without_credentials
from redraft._time import moment
from redraft.channels.base import MISSING
from redraft.checkpoint.codec import to_jsonable
from redraft.pregel import Pregel
from redraft.review import AuditEntry, Call, Step
from redraft.review.thread import GraphFields, ThreadView, fields_of, head_of, text_of
from redraft.server.identity import Identity
from redraft.server.inbox import agents, diffs, words
from redraft.server.inbox.layout import Picture, bypassing, lay_out
from redraft.server.inbox.questions import Question, question_of
from redraft.server.inbox.widgets import Widget, build, schema_of
from redraft.server.refusals import Refusal
from redraft.server.running.calls import config_of
from redraft.server.service import Service, standing
from redraft.server.service.queue import Facts
from redraft.server.service.views import view_of
from redraft.server.storage.queue import Ending
from redraft.server.storage.runs import HELD
from redraft.server.storage.threads import Thread
from redraft.types import Command, Interrupt

_PICTURES: WeakKeyDictionary[Pregel, dict[frozenset[str], Picture]] = WeakKeyDictionary()
RESULT = "result"
_TITLES = ("title", "name", "thread_name")
_SERVERS_METADATA = ("graph_id", "assistant_id", "cron_id")
_LABELS, _LABEL = 8, 60
_LEADING_FIELDS = ("title", "subject", "topic", "question", "query", "messages")


@dataclass
class FieldGroup:
    """Fields that are edited together: a graph's state, a paused subgraph's, or what a step wrote."""

    fields: GraphFields
    values: Mapping[str, Any]
    who: Identity
    name: str = ""
    ns: str = ""
    head: str = ""

    def widgets(self, names: Sequence[str] | None = None, first: Container[str] = ()) -> dict[str, Widget]:
        """Return a control for each named field, or for all. Those in `first` come first."""
        if names is None:
            known = self.values.keys() | self.fields.annotations.keys()
            names = [name for name in self.fields.names if name in known and not self._is_private(name)]
        return {name: self._widget(name) for name in sorted(names, key=lambda name: name not in first)}

    def public(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return a version of these fields without those that middleware keeps for itself."""
        return {name: value for name, value in values.items() if not self._is_private(name)}

    def stored(self, entered: Any) -> Any:
        """Return what to store for the value that a field's control gave."""
        return entered

    def _is_private(self, name: str) -> bool:
        return agents.is_private(self.fields.annotations.get(name))

    def _widget(self, name: str) -> Widget:
        value = self.values.get(name, MISSING)
        widget = build(words.label(name), value, schema_of(self.fields.annotations.get(name, Any)))
        is_several = isinstance(value, dict) and "$writes" in value
        if widget.kind == "fixed" or is_several:
            widget.lock = "Locked"
        elif not self.fields.allows(name, self.who.roles):
            needed = self.fields.missing_roles(name, self.who.roles)
            widget.lock = f"Only {' or '.join(needed)} can edit" if needed else "Locked"
        return widget


@dataclass
class CallResult(FieldGroup):
    """The result of a call, as the one field `RESULT`."""

    lock: str = ""
    as_text: bool = False

    @cached_property
    def data(self) -> Any:
        """What a tool returned, if it reached the model as JSON that can be written back exactly."""
        data = None if self.as_text else words.data_in(self.values[RESULT])
        return data if data and json.dumps(data, ensure_ascii=False) == self.values[RESULT] else None

    def stored(self, entered: Any) -> Any:
        return entered if self.data is None else json.dumps(entered, ensure_ascii=False)

    def _widget(self, name: str) -> Widget:
        value = self.data or self.values[name]
        widget = build(self.name, "" if value is None else value)
        if isinstance(value, Command):  # Where it goes next is not for a form to change.
            widget.children = [
                replace(part, label="") for part in widget.children if part.path == ("update",)
            ]
        widget.lock = self.lock or ("Locked" if widget.kind == "fixed" else "")
        widget.is_unfolded = True
        return widget


@dataclass
class ThreadPage:
    """A view of a thread with what the server knows of it. It reads the database, so use it off the loop."""

    who: Identity
    thread: Thread
    graph: Pregel | None
    """None for a thread on which nothing has run, and in a list where the graph is not at hand."""
    view: ThreadView
    facts: Facts
    is_queued: bool = False
    """Its run is due, and no worker is executing it."""
    has_worker: bool = True
    """Known only while it has a run."""

    @classmethod
    async def open(
        cls, service: Service, who: Identity, thread_id: str, at: str = "", *, with_steps: bool = False
    ) -> ThreadPage:
        """Open a thread that this person may see, at its head or at the checkpoint `at`."""
        thread = await service.review.open_thread(who, thread_id)
        is_blank = thread.graph_id is None and thread.version is None
        graph, thread_id = None if is_blank else await service.review.graph_for(who, thread), thread.thread_id
        view = view_of(service.site, graph, thread_id, at)
        if with_steps:
            await run_in_threadpool(view.prepare_steps)
        head = await run_in_threadpool(lambda: view.head)
        if at and not head:
            raise Refusal(404, f"Thread {thread_id!r} has no such version.")
        page = cls(who, thread, graph, view, await service.queue.facts(thread))
        if thread.status == "busy":
            await run_in_threadpool(page.notice_lost_run, service)
        if thread.has_run:
            activity = await service.backlog.activity()
            page.is_queued, page.has_worker = thread_id not in activity.executing, activity.has_worker
        return page

    def notice_lost_run(self, service: Service) -> None:
        """Correct the status of a thread that another program was running, if that program has died."""
        if self.thread.status == "busy" and not self.thread.has_run:
            found = service.site.saver.get_thread(self.id)
            self.thread.status = found.status if found else "idle"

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
        return f"queued-{self.has_worker}" if self.is_queued else stamp_of(self.thread, self.facts)

    @cached_property
    def standing(self) -> str:
        """Queued, running, waiting, failed, dismissed, scheduled, cancelled, empty, rejected or finished."""
        status = self.thread.status
        if status == "busy":
            return "queued" if self.is_queued else "running"
        if status == "error":
            return "dismissed" if standing.is_dismissed(self.view, self.facts.ending) else "failed"
        is_cancelled = standing.is_cancelled(self.view, self.facts.ending)
        if status == "interrupted" and not is_cancelled:
            return "waiting"
        if self.facts.next_start is not None:
            return "scheduled"
        if is_cancelled or not self.view.head:
            return "cancelled" if is_cancelled else "empty"
        return "finished" if self.view.rejection is None else "rejected"

    @property
    def starts(self) -> datetime | None:
        """When a delayed run is due. None if there is none, or if it waits for a correction."""
        start = self.facts.next_start
        return moment(start) if start and start != HELD and not self.thread.has_run else None

    @property
    def is_mine(self) -> bool:
        """Whether this person has taken it."""
        return self.facts.take is not None and self.facts.take.by == self.who.name

    @cached_property
    def errors(self) -> list[tuple[str, str]]:
        """Each node that failed, with its error. A failure outside any node has no name."""
        tasks, ending = [task for task in self.view.state.tasks if task.error], self.facts.ending
        known = (
            [(one.path[-1], one.kind, one.message) for one in self.view.errors if one.kind] if tasks else []
        )
        failed = known or [(task.name, *words.from_repr(task.error)) for task in tasks]
        if not known and len(failed) < 2 and ending and ending.error and self._stands_at(ending):
            failed = [(failed[0][0] if failed else "", ending.error["error"], ending.error["message"])]
        return [(name, words.failure(kind, message)) for name, kind, message in failed]

    def failed_call(self, node: str) -> Call | None:
        """Return the call on which a node has failed, if it was one."""
        finished = {step.id for step in self.view.steps}
        last = next((c for c in reversed(self.view.calls) if c.node == node and c.step not in finished), None)
        return last if last is not None and last.error else None

    def changes_since(self, earlier: Mapping[str, Any]) -> list[diffs.Change]:
        """Return how the state differs from an earlier one."""
        return diffs.between(*map(self.groups[0].public, (earlier, self.view.values)))

    def _stands_at(self, ending: Ending) -> bool:
        """Say whether nothing but edits has followed the end of a run."""
        return self.thread.status != "busy" and standing.waiting_since(self.view, ending) <= ending.at

    @property
    def next(self) -> list[str]:
        """The outermost graph's nodes that are due."""
        nodes = self.graph.nodes if self.graph else ()
        return [name for name in dict.fromkeys(self.view.state.next) if name in nodes]

    @property
    def labels(self) -> dict[str, str]:
        """The short values of its metadata, by which the list can be filtered."""
        found = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in without_credentials(self.thread.metadata).items()
            if isinstance(value, str | int) and name not in (*_TITLES, *_SERVERS_METADATA)
        }
        return {name: text for name, text in list(found.items())[:_LABELS] if 0 < len(text) <= _LABEL}

    @cached_property
    def title(self) -> str:
        """Its metadata's title, or else the first text that it was given."""
        named = [self.thread.metadata.get(key) for key in _TITLES]
        values, taken = self.view.values, self.view.graphs[0].fields.inputs
        inputs = [name for name in values if name in taken or self.graph is None]
        given = [values[name] for name in (*_LEADING_FIELDS, *inputs) if name in inputs]
        return next(filter(None, map(_opening_words, (*named, *given))), self.id)

    @property
    def picture(self) -> Picture | None:
        """The graph, laid out, without the hooks of middleware at which it is not waiting."""
        if self.graph is None:
            return None
        due = frozenset(filter(words.is_middleware, self.next))
        pictures = _PICTURES.setdefault(self.graph, {})
        if due not in pictures:
            drawing = self.graph.get_graph()
            edges = [(edge.source, edge.target, edge.conditional) for edge in drawing.edges]
            hooks = {name for name in drawing.nodes if words.is_middleware(name)} - due
            pictures[due] = lay_out([n for n in drawing.nodes if n not in hooks], bypassing(hooks, edges))
        return pictures[due]

    @property
    def last_written(self) -> Container[str]:
        """The fields that the last step wrote, which are most often what there is to check."""
        steps = (step for step in self.view.latest_steps() if not words.is_middleware(step.node))
        return next((step.writes for step in steps), ())

    @property
    def answer(self) -> str:
        """What the assistant said last, if the thread is a conversation that ends with that."""
        messages = self.view.values.get("messages")
        last = to_jsonable(messages[-1]) if isinstance(messages, list) and messages else None
        return text_of(last["content"]) if last and words.speaker(last) == "Assistant" else ""

    def question(self, asked: Interrupt) -> Question:
        """Return the form for one of its questions."""
        return question_of(
            asked, self.view.earlier_calls(asked.value), agents.tool_schemas(self.view, asked.id)
        )

    @cached_property
    def groups(self) -> list[FieldGroup]:
        """The thread's own state, then that of each paused subgraph."""
        return [
            FieldGroup(
                one.fields, one.values, self.who, words.place(one.path), one.ns, head_of(one.state) or ""
            )
            for one in self.view.graphs
        ]

    def group(self, ns: str, at: str = "") -> FieldGroup:
        """Return the state of the graph that is paused at a namespace, or refuse with 409.

        A subgraph has checkpoints of its own, of which `at` names one.
        """
        for group in self.groups:
            if group.ns == ns and (not ns or at in ("", group.head)):
                return group
            if group.ns == ns and self.graph is not None:
                state = self.graph.get_state(config_of(self.id, {"checkpoint_ns": ns, "checkpoint_id": at}))
                return replace(group, values=fields_of(state), head=at)
        raise Refusal(409, "That part of the thread has finished. Reload the page.")

    def step(self, step_id: str) -> tuple[Step, FieldGroup]:
        """Return a step and what it wrote, or refuse with 404."""
        for step in self.view.steps:
            if step.id == step_id:
                return step, FieldGroup(self.view.fields_at(step), step.writes, self.who)
        raise Refusal(404, "This version of the thread has no such step. It may have been corrected since.")

    def call(self, call_id: str, as_text: bool = False) -> tuple[Call, CallResult]:
        """Return a call and its result, or refuse with 404."""
        call = next((call for call in self.view.calls if call.id == call_id), None)
        if call is None:
            raise Refusal(
                404, "This version of the thread has no such call. It may have been corrected since."
            )
        step = next((step for step in self.view.steps if step.id == call.step), None)
        lock = "" if self.may_correct(step, True) else "You may not change what its step wrote"
        name = "Answer" if call.kind == "model" else "Returned"
        lock = "Its step did not use it" if call.superseded else lock
        return call, CallResult(
            GraphFields(()), {RESULT: call.result}, self.who, name, lock=lock, as_text=as_text
        )

    def may_correct(self, step: Step | None, is_call: bool) -> bool:
        """Say whether this person may change any of a step's writes or, as a call takes, all of them."""
        how_many = all if is_call else any
        if step is None:  # It has not finished, and may yet write any field.
            fields = self.view.graphs[0].fields
            return how_many(fields.allows(name, self.who.roles) for name in fields.names)
        fields = self.view.fields_at(step)
        return how_many(
            fields.allows(name, self.who.roles) for name in step.writes or () if name in fields.names
        )

    def corrected_call(self, entry: AuditEntry) -> Call | None:
        """Return the call whose result a correction replaced, if this branch has it."""
        return next((call for call in self.view.calls if entry.call in (call.id, call.ran_as)), None)

    def approved(self, entry: AuditEntry) -> Sequence[str]:
        """Return the nodes that an approval at a breakpoint let run."""
        place = {"checkpoint_ns": entry.checkpoint_ns, "checkpoint_id": entry.checkpoint_id}
        return list(dict.fromkeys(self.graph.get_state(config_of(self.id, place)).next)) if self.graph else []

    @cached_property
    def superseded(self) -> list[Call]:
        """What was done to the world for an earlier version. Not known until a correction has ended."""
        is_corrected = any(entry.kind == "correction" for entry in self.view.audit)
        if not is_corrected or self.view.is_correcting or self.thread.status == "busy":
            return []
        return [effect for effect in self.view.effects if effect.superseded and not effect.undone]


def stamp_of(thread: Thread, facts: Facts) -> str:
    """Return a text that changes whenever there is something new to show."""
    if thread.status == "busy":
        return "busy"
    return f"{thread.status}-{thread.version}-{facts.next_start}"


def _opening_words(value: Any) -> str:
    if isinstance(value, list):
        said = (message for message in map(to_jsonable, value[:4]) if words.speaker(message) == "User")
        value = next((text_of(message["content"]) for message in said), None)
    return words.line(value, 90) if isinstance(value, str) else ""
