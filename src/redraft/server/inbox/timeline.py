"""A thread as what was said and done: inputs, model and tool calls, steps, and the subagents inside them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from redraft.constants import ROOT
from redraft.review import Call, Step
from redraft.review.thread import ThreadView
from redraft.server.inbox import agents, words
from redraft.server.inbox.widgets import members
from redraft.types import Command


@dataclass
class Event:
    """One line of a timeline."""

    kind: str
    """The kind of its call, or "input", "step" or "unfinished", which is a tool with a subagent in it."""
    id: str
    name: str
    call: Call | None = None
    step: Step | None = None
    """The step itself or, of a call, the one that made it, if that has finished."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """An input, what a step wrote that no call beside it shows, or the arguments of an unfinished tool."""
    inside: list[Event] = field(default_factory=list)
    is_plumbing: bool = False
    is_summary: bool = False
    """It is a step whose calls stand beside it, and tell its time and tokens."""

    @property
    def origin(self) -> str:
        """Ran, reused or corrected."""
        return self.call.origin if self.call else self.step.origin if self.step else "ran"

    @property
    def seconds(self) -> float:
        """How long it took when it ran."""
        return self.call.seconds if self.call else self.step.seconds if self.step else 0

    @property
    def tokens(self) -> int:
        """What it cost when it ran, with all that is inside it."""
        own = self.call.tokens if self.call else self.step.tokens if self.step else 0
        return max(own, sum(event.tokens for event in self.inside if not event.is_summary))

    @property
    def text(self) -> str:
        """All that it shows, for a search. That is never a model's request."""
        if self.call is None:
            return f"{words.label(self.name)}\n{words.prose(self.values)}"
        request = None if self.kind == "model" else self.call.request
        return f"{words.label(self.name)}\n{words.prose([request, self.call.result, self.call.error])}"


class Timeline:
    """The events of a branch, as a tree."""

    def __init__(self, view: ThreadView, *, with_plumbing: bool) -> None:
        self._with_plumbing, self.hidden = with_plumbing, 0
        """How many plumbing steps are left out."""
        self._steps = {step.id: step for step in view.steps}
        self._calls: dict[str, list[Call]] = defaultdict(list)
        self._inner: dict[str | None, list[str]] = defaultdict(list)
        self._step_of = {call.id: call.step for call in view.calls}
        self._names: dict[str, str] = {}
        for call in view.calls:
            self._calls[call.step].append(call)
        for step in view.steps:
            self._inner[step.parent].append(step.id)
        self._place_unfinished()
        self._open = agents.open_tools(view) if self._names else {}
        self.made = {call.tool_call_id for call in view.calls if call.kind == "tool"} - {None}
        """The ids of the tool calls that have a line of their own."""
        self.events = list(self._with_inputs(view.inputs))

    def _place_unfinished(self) -> None:
        """Give a place to each step that has not ended, which only its calls or inner steps tell of."""
        for id, calls in self._calls.items():
            if id not in self._steps:
                outer = self._step_of.get(calls[0].parent or "")
                self._names[id] = calls[0].node
                self._inner[outer if outer != id else None].append(id)
        for parent, inner in list(self._inner.items()):
            if parent is not None and parent not in self._steps and parent not in self._names:
                self._names[parent] = self._steps[inner[0]].path[-1]
                self._inner[None].append(parent)

    def _with_inputs(self, inputs: Sequence[Any]) -> Iterator[Event]:
        shown = 0
        for id in [*self._inner[None], None]:
            reached = self._steps[id].run + 1 if id in self._steps else len(inputs)
            for run in range(shown, min(reached, len(inputs))):
                if (given := inputs[run]) is not None:
                    values = members(given)
                    yield Event(
                        "input", f"input-{run}", "", values={ROOT: given} if values is None else values
                    )
            shown = max(shown, reached)
            if id is not None:
                yield from self._events_of(id)

    def _events_of(self, id: str) -> list[Event]:
        """Return a step's calls, each with what ran inside it, and then the step if it adds to them."""
        step, calls = self._steps.get(id), self._calls.get(id, ())
        made = {call.id: Event(call.kind, call.id, call.name, call, step) for call in calls}
        events: list[Event] = []
        for call in calls:
            (made[call.parent].inside if call.parent in made else events).append(made[call.id])
        inner, loose = self._inner.get(id, ()), list[Event]()
        callers = [self._caller(each, made) for each in inner]
        caller = next(filter(None, callers), None)
        for each, own in zip(inner, callers, strict=True):
            caller = own or caller
            (caller.inside if caller else loose).extend(self._events_of(each))
        if loose and (tool := self._open.get(id)):
            self.made.add(tool.id)
            return [*events, Event("unfinished", id, tool.name, values=tool.args, inside=loose)]
        if loose:
            return [*events, Event("step", id, step.node if step else self._names[id], None, step, {}, loose)]
        if step is None:
            return events
        values = _unshown(step, calls)
        is_hook = words.is_middleware(step.node) and not any(map(are_messages, values.values()))
        is_plumbing = (is_hook or not values) and step.origin != "corrected"
        if is_plumbing and not self._with_plumbing:
            self.hidden += 1
            return events
        shown = written(step) if is_plumbing or not values else values
        return [*events, Event("step", id, step.node, None, step, shown, [], is_plumbing, bool(calls))]

    def _caller(self, id: str, made: Mapping[str, Event]) -> Event | None:
        """Return the call, of these, inside which a step ran."""
        for call in self._calls.get(id, ()):
            if call.parent is not None and call.parent in made:
                return made[call.parent]
        return next(filter(None, (self._caller(each, made) for each in self._inner.get(id, ()))), None)

    def path_to(self, id: str) -> list[Event]:
        """Return an event after those that it is inside of, or nothing if there is no such event."""
        return next((path for path in _paths(self.events, []) if path[-1].id == id), [])

    def search(self, text: str) -> list[Event]:
        """Return the events, at any depth, that show a text."""
        wanted = text.strip().casefold()
        found = (path[-1] for path in _paths(self.events, []))
        return [event for event in found if wanted in event.text.casefold()]


def _paths(events: Iterable[Event], above: list[Event]) -> Iterator[list[Event]]:
    for event in events:
        yield (path := [*above, event])
        if event.inside:
            yield from _paths(event.inside, path)


def written(step: Step) -> Mapping[str, Any]:
    """Return what a step wrote, by field."""
    return step.writes if isinstance(step.writes, dict) else {ROOT: step.writes}


def are_messages(value: Any) -> bool:
    """Say whether a value is a chat message, or a list that begins with one."""
    first = value[0] if isinstance(value, list) and value else value
    return hasattr(first, "response_metadata") or (type(first) is dict and words.speaker(first) is not None)


def _updated_by(call: Call) -> Mapping[str, Any]:
    """Return what a tool wrote to the state with a `Command`."""
    update = call.result.update if isinstance(call.result, Command) and not call.superseded else None
    return update if isinstance(update, dict) else {}


def _unshown(step: Step, calls: Sequence[Call]) -> dict[str, Any]:
    """Return a step's writes without those that are its calls' results, or that it only passed on."""
    kinds = [call.kind for call in calls if not call.superseded]
    passes_on = "model" in kinds or words.is_middleware(step.node)
    values = {}
    for name, value in written(step).items():
        if not are_messages(value):
            if not any(name in _updated_by(call) for call in calls if call.kind == "tool"):
                values[name] = value
            continue
        messages = value if isinstance(value, list) else [value]
        rest = [m for m in messages if not (passes_on and getattr(m, "type", None) == "ai")]
        if len(answers := [m for m in rest if hasattr(m, "tool_call_id")]) <= kinds.count("tool"):
            rest = [message for message in rest if not hasattr(message, "tool_call_id")]
        elif "tool" in kinds:
            made = {call.tool_call_id for call in calls}
            rest = [m for m in rest if m not in answers or m.tool_call_id not in made]
        if rest:
            values[name] = rest
    return values
