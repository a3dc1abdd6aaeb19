"""One branch of a thread, as the list of the tasks that made it and of what people did on the way."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from redraft.checkpoint.log.chain import values_of
from redraft.constants import START
from redraft.engine.effects import Steps
from redraft.engine.records import DONE, WROTE, Act, Checkpoint, Journal, Record

Position = tuple[str, int, int]
"""A node, how many steps of the run it had been in before, and which of its tasks in this step."""


class Entry:
    """A task on a branch."""

    __slots__ = ("record", "checkpoint", "ns", "run", "position", "_id")

    def __init__(self, record: Record, checkpoint: Checkpoint, ns: str, run: int, position: Position) -> None:
        self.record, self.ns, self.run, self.position, self._id = record, ns, run, position, ""
        self.checkpoint = checkpoint
        """The one whose values it was given."""

    @property
    def id(self) -> str:
        self._id = self._id or self.checkpoint.task_id(self.ns, self.record.key)
        return self._id

    @property
    def is_finished(self) -> bool:
        return self.record.status in (DONE, WROTE)

    @property
    def fields(self) -> dict[str, Any]:
        """The packed state that it was given."""
        stored = self.checkpoint.stored
        task = stored.tasks.get(self.record.key)
        return stored.fields if task is None else task.fields  # type: ignore[no-any-return]

    @property
    def values(self) -> dict[str, Any]:
        return values_of(self.fields)

    @property
    def arg(self) -> Any:
        key = self.record.key
        if key.startswith(":"):
            return self.checkpoint.frontier.sends[int(key[1:])].arg
        return self.checkpoint.input


@dataclass
class Event:
    """An act, or a later run's input, and where on the branch it came."""

    run: int
    place: frozenset[tuple[str, int]]
    """The nodes that were due, each with the number of steps that it had been in."""
    act: Act | None = None
    first: Sequence[Position] = ()
    """The tasks of that step which had finished."""
    input: Checkpoint | None = None


def positions(names: Sequence[str], counts: Counter[str]) -> list[Position]:
    if len(names) == 1:
        return [(names[0], counts[names[0]], 0)]
    seen: Counter[str] = Counter()
    found = []
    for name in names:
        found.append((name, counts[name], seen[name]))
        seen[name] += 1
    return found


@dataclass
class Branch:
    ns: str
    head: Checkpoint
    gaps: Sequence[Sequence[str]]
    """The outermost graph's, which say what of its subgraphs belongs to this branch."""
    entries: list[Entry] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    mutated: dict[int, set[str]] = field(default_factory=dict)
    """By run: the fields that were changed in place."""
    run: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    unrecorded: bool = False
    """Some steps of the latest run were not stored."""

    def trace(self, chain: list[Checkpoint], acts: dict[str, list[Act]]) -> None:
        ran_at: dict[str, Checkpoint] = {}
        for checkpoint, following in zip(chain, [*chain[1:], None], strict=True):
            if checkpoint.mutated:
                self.mutated.setdefault(self.run, set()).update(checkpoint.mutated)
            made = acts.get(following.id, ()) if following is not None else ()
            for act in (*acts.get(checkpoint.id, ()), *made) if acts else ():
                if act.details.get("base") == checkpoint.id:
                    self._note(checkpoint, act)
            if following is None:
                self._list(checkpoint, ran_at, None)
            elif following.stored.row.extra.get("skipped"):
                self.unrecorded = True
                if not checkpoint.frontier.entries():
                    self._start_run(checkpoint, None)
            elif following.source == "loop":
                self._list(checkpoint, ran_at, None)
                for name in following.ran:
                    self.counts[name] += 1
                if following.mutated:
                    self.mutated.setdefault(self.run, set()).update(following.mutated)
            elif following.source == "input":
                self._start_run(checkpoint, following)
            elif following.source == "update" and following.anchor:
                for key, record in following.tasks.items():
                    if record.status in (DONE, WROTE):
                        ran_at.setdefault(key, checkpoint)
                continue
            elif following.source == "update":
                self._list(
                    checkpoint, ran_at, {key for act in made for key in act.details.get("finished", ())}
                )
            ran_at = {}

    def _start_run(self, last: Checkpoint, input: Checkpoint | None) -> None:
        self.events.append(Event(self.run, self._place(last), input=input))
        self.run, self.counts, self.unrecorded = self.run + 1, Counter(), input is None

    def _place(self, checkpoint: Checkpoint) -> frozenset[tuple[str, int]]:
        return frozenset((name, self.counts[name]) for _, name in checkpoint.frontier.entries())

    def _due(self, checkpoint: Checkpoint) -> Iterator[tuple[str, Position]]:
        frontier = checkpoint.frontier
        names = [*sorted(frontier.due), *(send.node for send in frontier.sends)]
        return zip(
            frontier.write_order() if frontier.sends else names, positions(names, self.counts), strict=True
        )

    def _note(self, base: Checkpoint, act: Act) -> None:
        first = [position for key, position in self._due(base) if key in act.details["finished"]]
        self.events.append(Event(self.run, self._place(base), act, first))

    def _list(self, checkpoint: Checkpoint, ran_at: dict[str, Checkpoint], only: set[str] | None) -> None:
        tasks = checkpoint.tasks
        for key, position in self._due(checkpoint):
            if key != START and (only is None or key in only):
                record = tasks.get(key) or Record(key, position[0])
                self.entries.append(Entry(record, ran_at.get(key, checkpoint), self.ns, self.run, position))


def shape_of(ns: str) -> str:
    return re.sub(":[^|]*", "", ns)


class Archive:
    """Reads a thread's branches, loading each namespace once."""

    def __init__(self, journal: Journal, acts: list[Act]) -> None:
        self.journal, self.acts = journal, acts
        self._lines: dict[str, dict[str, Checkpoint]] = {}
        self._by_checkpoint: dict[str, list[Act]] = {}
        for act in acts:
            self._by_checkpoint.setdefault(act.checkpoint_id, []).append(act)

    @classmethod
    def open(cls, journal: Journal) -> Steps[Archive]:
        return cls(journal, (yield from journal.acts()))

    def line(self, ns: str) -> Steps[dict[str, Checkpoint]]:
        if ns not in self._lines:
            self._lines[ns] = yield from self.journal.line(ns)
        return self._lines[ns]

    def branch(
        self, ns: str, head_id: str, gaps: Sequence[Sequence[str]] | None = None
    ) -> Steps[Branch | None]:
        line = yield from self.line(ns)
        chain, checkpoint = [], line.get(head_id)
        while checkpoint is not None:
            chain.append(checkpoint)
            # A subgraph that remembers has one run for each call.
            checkpoint = None if ns and checkpoint.source == "input" else line.get(checkpoint.parent or "")
        if not chain:
            return None
        branch = Branch(ns, chain[0], chain[0].notes.get("gaps", ()) if gaps is None else gaps)
        branch.trace(chain[::-1], self._by_checkpoint)
        return branch

    def acts_on(self, checkpoint: Checkpoint) -> Sequence[Act]:
        return self._by_checkpoint.get(checkpoint.id, ())

    def inside(self, entry: Entry, gaps: Sequence[Sequence[str]]) -> Steps[list[Branch]]:
        """Return the branch of each graph that a task called."""
        record, branches = entry.record, []
        # A task that was cut off has no record, but its subgraph may have begun.
        own = f"{entry.ns}|{record.name}:{entry.id}".lstrip("|") if not record.status else ""
        for ns in dict.fromkeys(filter(None, record.children or [own])):
            line = yield from self.line(ns)
            is_borrowed = ":" in ns and entry.id not in ns  # It was reused whole, from a branch now left.
            heads = {
                caller: id
                for id, checkpoint in line.items()
                if not any(start < id < end for start, end in gaps if not is_borrowed)
                and (caller := checkpoint.notes.get("caller", entry.id)).startswith(entry.id)
            }
            for id in heads.values():
                if (branch := (yield from self.branch(ns, id, gaps))) is not None:
                    branches.append(branch)
        return branches

    def walk(self, branch: Branch, above: tuple[Entry, ...] = ()) -> Steps[list[tuple[Entry, ...]]]:
        """Return each task with those around it, oldest first. A task comes after those inside it."""
        found = []
        for entry in branch.entries:
            path = (*above, entry)
            if entry.record.children or not entry.record.status:
                for inner in (yield from self.inside(entry, branch.gaps)):
                    found += yield from self.walk(inner, path)
            found.append(path)
        return found


def writes_to(record: Record, name: str) -> list[Any]:
    return [value for other, value in record.writes if other == name]


def shown(writes: list[Any]) -> Any:
    """Return a task's writes to one field as people see them."""
    return None if not writes else writes[0] if len(writes) == 1 else {"$writes": writes}
