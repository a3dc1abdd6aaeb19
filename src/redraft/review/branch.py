"""One branch of a thread, as the list of the tasks that made it and of what people did on the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from sys import maxsize
from typing import Any

from redraft.checkpoint.log.calls import StoredCall, once_each
from redraft.checkpoint.log.chain import Fields, Stored, StoredTask
from redraft.checkpoint.log.opened import record_of, values_of
from redraft.checkpoint.log.packing import parts_of
from redraft.checkpoint.log.rows import just_after
from redraft.constants import START, TASKS
from redraft.engine.effects import Steps
from redraft.engine.lazy import lazy
from redraft.engine.model.addresses import inside, is_sent, remembers
from redraft.engine.model.notes import Fix, Gaps
from redraft.engine.model.plan import Plan
from redraft.engine.model.records import (
    EMPTY,
    PENDING,
    RETURNED,
    AuditRecord,
    Checkpoint,
    Record,
)
from redraft.engine.ports import Journal
from redraft.review.fixes import corrected

Position = tuple[str, int, int]
"""A node, how many steps of the run it had been in before, and which of its tasks in this step."""
Place = frozenset[tuple[str, int]]
"""The nodes that are due, each with the number of steps that it has been in."""


class Entry:
    """A task on a branch. Nothing of it is decoded until it is needed."""

    def __init__(
        self, key: str, task: StoredTask | None, checkpoint: Checkpoint, ns: str, run: int, position: Position
    ) -> None:
        self.key = key
        self.name = position[0]
        self.ns = ns
        self.run = run
        self.position = position
        self.checkpoint = checkpoint
        """The one whose values it was given."""
        self.status = PENDING if task is None else task.row.status
        self.is_finished = self.status in RETURNED
        self.is_plain = task is not None and not task.row.extra
        """It ran, called no graph, and was not corrected. Most did, and their records need no look."""
        self._task = task

    @lazy
    def record(self) -> Record:
        return Record(self.key, self.name) if self._task is None else record_of(self._task)

    @lazy
    def id(self) -> str:
        return self.checkpoint.task_id(self.ns, self.key)

    @property
    def is_sent(self) -> bool:
        return is_sent(self.key)

    @property
    def fields(self) -> Fields:
        """The packed state that it was given."""
        stored = self.checkpoint.stored
        fields: Fields = stored.tasks.get(self.key, stored).fields
        return fields

    @property
    def values(self) -> dict[str, Any]:
        return values_of(self.fields)

    @property
    def arg(self) -> Any:
        return self.checkpoint.frontier.send_for(self.key).arg if self.is_sent else self.checkpoint.input

    @property
    def calls_at(self) -> Sequence[str]:
        """Where its calls are stored, for a task that takes its place."""
        if self.record.calls_at or not self.checkpoint.stored.calls:
            return self.record.calls_at
        return self.ns, self.checkpoint.id, self.id

    @property
    def step_id(self) -> str:
        """The same for all the tasks of one step, even if an edit came between them."""
        return self.checkpoint.anchor or self.checkpoint.id


Path = tuple[Entry, ...]
"""A task, after the tasks that it ran inside of."""


@dataclass(eq=False)
class Event:
    """An act, or a later run's input, and where on the branch it came."""

    run: int
    place: Place
    act: AuditRecord | None = None
    first: Sequence[Position] = ()
    """The tasks of that step which had finished."""
    input: Checkpoint | None = None
    """With no `act` either, the run was not stored."""


def positions(names: Sequence[str], counts: Counter[str]) -> list[Position]:
    if len(names) == 1:
        return [(names[0], counts.get(names[0], 0), 0)]
    seen: Counter[str] = Counter()
    found = []
    for name in names:
        found.append((name, counts[name], seen[name]))
        seen[name] += 1
    return found


def place_of(checkpoint: Checkpoint, counts: Counter[str]) -> Place:
    return frozenset((name, counts[name]) for _, name in checkpoint.frontier.entries())


@dataclass(eq=False)
class Branch:
    ns: str
    gaps: Gaps
    """The outermost graph's, which say what of its subgraphs belongs to this branch."""
    first: Checkpoint
    last: Checkpoint
    entries: list[Entry] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    mutated: dict[int, set[str]] = field(default_factory=dict)
    """By run: the fields that were changed in place."""
    run: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    """By node: the steps of the latest run that it was in."""
    unrecorded: bool = False
    """Some steps of the latest run were not stored."""
    skipping: list[Checkpoint] = field(default_factory=list)
    """The checkpoints that follow steps which were not stored."""
    is_pruned: bool = False
    """Its first checkpoints are gone."""
    is_recomputing: bool = False
    """A correction has not been continued to its end, so the later steps are not on it yet."""

    _found_changed: dict[tuple[int, str], list[Checkpoint]] = field(default_factory=dict)
    """By run and field: the checkpoints at which it was found changed in place."""
    _last_intact: dict[tuple[int, str], str] = field(default_factory=dict)
    _chain: Sequence[Checkpoint] = ()

    def before(self, checkpoint: Checkpoint) -> Checkpoint | None:
        """Return the parent of one of its checkpoints."""
        return next((other for other in reversed(self._chain) if other.id == checkpoint.parent), None)

    def mutated_at(self, entry: Entry, plan: Plan) -> Collection[str]:
        """Return the fields that a task may have changed in place, or have seen so changed."""
        if not (names := self.mutated.get(entry.run)):
            return ()
        return {name for name in names if entry.checkpoint.id > self._intact_until(entry.run, name, plan)}

    def _intact_until(self, run: int, name: str, plan: Plan) -> str:
        """Return the last checkpoint whose list was seen intact and then replaced, items and all, by a copy.

        Each fold of one of our own reducers makes a new list, and the log looks at the old one then.
        """
        own, found = plan.fields.by_name.get(name), self._found_changed[run, name]
        if own is None or not own.pure or own.overwrites:
            return ""
        if (run, name) not in self._last_intact:
            self._last_intact[run, name] = ""
            earlier = [checkpoint for checkpoint in self._chain if checkpoint.id < found[0].id]
            for after, before in pairwise(reversed(earlier)):
                packed = before.stored.fields.get(name)
                if after.source == "loop" and after.stored.fields.get(name) != packed:
                    items, ends = parts_of(packed), (parts_of(each.stored.fields.get(name)) for each in found)
                    if all(end[: len(items)] == items for end in ends):
                        self._last_intact[run, name] = before.id
                    break
        return self._last_intact[run, name]

    def trace(self, chain: list[Checkpoint], acts: Mapping[str, list[AuditRecord]]) -> None:
        """Take in the checkpoints from the first to the head."""
        ran_at: dict[str, Checkpoint] = {}  # For the tasks that an edit has carried along.
        counts, self.unrecorded = self.counts, "skipped" in chain[0].stored.row.extra
        first, head = chain[0], chain[-1]
        self.is_pruned = first.step > (0 if first.source == "update" else -1)
        self.is_recomputing, self._chain = head.is_correcting, chain
        self.skipping = [checkpoint for checkpoint in chain if "skipped" in checkpoint.stored.row.extra]
        for checkpoint, following in zip(chain, [*chain[1:], None], strict=True):
            if checkpoint.mutated:
                self.mutated.setdefault(self.run, set()).update(checkpoint.mutated)
                for name in checkpoint.mutated:
                    self._found_changed.setdefault((self.run, name), []).append(checkpoint)
            made = acts.get(following.id, ()) if following is not None else ()
            if made or checkpoint.id in acts:
                self._note_acts(checkpoint, (*acts.get(checkpoint.id, ()), *made))
            if following is None:
                self._list(checkpoint, ran_at)
            elif following.stored.row.extra.get("skipped"):
                self.unrecorded = True
                if not checkpoint.frontier.entries():
                    self._start_run(checkpoint, None)
            elif following.source == "loop":
                self._list(checkpoint, ran_at)
                for name in following.ran:
                    counts[name] = counts.get(name, 0) + 1
            elif following.source == "input":
                self._start_run(checkpoint, following)
            elif following.source == "update" and following.anchor:
                finished = (key for key, t in checkpoint.stored.tasks.items() if t.row.status in RETURNED)
                ran_at = dict.fromkeys(finished, checkpoint) | ran_at
                continue
            elif following.source == "update":
                self._list(checkpoint, ran_at, {key for a in made for key in a.details.get("finished", ())})
            if ran_at:
                ran_at = {}

    def _start_run(self, last: Checkpoint, input: Checkpoint | None) -> None:
        self.events.append(Event(self.run, place_of(last, self.counts), input=input))
        self.run, self.unrecorded = self.run + 1, input is None
        self.counts.clear()

    def _due(self, checkpoint: Checkpoint) -> Iterable[tuple[str, Position]]:
        due = checkpoint.stored.row.due
        if len(due) == 1 and TASKS not in checkpoint.stored.fields:
            (name,) = due
            return ((name, (name, self.counts.get(name, 0), 0)),)
        frontier = checkpoint.frontier
        names = [*sorted(due), *(send.node for send in frontier.sends)]
        return zip(frontier.write_order(), positions(names, self.counts), strict=True)

    def _note_acts(self, base: Checkpoint, acts: Iterable[AuditRecord]) -> None:
        for act in acts:
            if act.details.get("base") == base.id:
                first = [position for key, position in self._due(base) if key in act.details["finished"]]
                self.events.append(Event(self.run, place_of(base, self.counts), act, first))

    def _list(
        self, checkpoint: Checkpoint, ran_at: dict[str, Checkpoint], only: Collection[str] | None = None
    ) -> None:
        tasks = checkpoint.stored.tasks
        for key, position in self._due(checkpoint):
            if key != START and (only is None or key in only):
                given = ran_at.get(key, checkpoint)
                self.entries.append(Entry(key, tasks.get(key), given, self.ns, self.run, position))

    def apply(self, fixes: Mapping[str, Fix]) -> None:
        checkpoints = {fix["checkpoint"] for fix in fixes.values()}
        for entry in self.entries:
            if entry.checkpoint.id in checkpoints and (fix := fixes.get(entry.id)):
                vars(entry)["record"] = corrected(entry.record, fix["values"], fix["goto"])
                entry.is_plain = False


class Archive:
    """Reads a thread's branches, and keeps what it has read. Their steps show the given fixes."""

    def __init__(self, journal: Journal, acts: list[AuditRecord], fixes: Mapping[str, Fix]) -> None:
        self.journal, self.fixes = journal, fixes
        self._lines: dict[str, dict[str, Checkpoint]] = {}
        self._segments: dict[str, dict[str, Checkpoint]] = {}
        """What has been read of the namespaces that were not read whole."""
        self._calls: dict[Checkpoint, dict[str, list[StoredCall]]] = {}
        self._all_calls: list[StoredCall] | None = None
        self._by_parent: dict[str, list[StoredCall]] | None = None
        self._acts: dict[str, list[AuditRecord]] = {}
        writes: dict[str | None, Any] = {}
        for act in acts:
            if act.source in writes:  # It was done again, and still stands for what the person wrote.
                act = act._replace(details=act.details | {"writes": writes[act.source]})
            if "writes" in act.details:
                writes[act.id] = act.details["writes"]
            self._acts.setdefault(act.checkpoint_id, []).append(act)

    @classmethod
    def open(cls, journal: Journal, fixes: Mapping[str, Fix] = EMPTY) -> Steps[Archive]:
        return cls(journal, (yield from journal.acts()), fixes)

    def line(self, ns: str) -> Steps[dict[str, Checkpoint]]:
        if (line := self._lines.get(ns)) is None:
            line = self._lines[ns] = yield from self.journal.line(ns)
        return line

    def checkpoint(self, ns: str, id: str) -> Steps[Checkpoint | None]:
        """Return a checkpoint. It is read with those since its snapshot, and no other branch's."""
        if ns in self._lines:
            return self._lines[ns].get(id)
        known = self._segments.setdefault(ns, {})
        if id not in known:
            for checkpoint in (yield from self.journal.history(ns, just_after(id), maxsize, None)):
                known.setdefault(checkpoint.id, checkpoint)
        return known.get(id)

    def latest(self) -> Steps[Checkpoint | None]:
        """Return the head of the outermost graph."""
        found = yield from self.journal.history("", None, maxsize, None)
        known = self._segments.setdefault("", {})
        for checkpoint in found:
            known.setdefault(checkpoint.id, checkpoint)
        return known[found[0].id] if found else None

    def calls_at(self, checkpoint: Checkpoint, step: str) -> list[StoredCall]:
        """Return the rows that a checkpoint holds of one task's calls."""
        if not checkpoint.stored.calls:
            return []
        if (index := self._calls.get(checkpoint)) is None:
            index = self._calls[checkpoint] = {}
            for call in checkpoint.stored.calls:
                index.setdefault(call.row.step, []).append(call)
        return index.get(step, [])

    def all_calls(self) -> Steps[list[StoredCall]]:
        """Return the calls of every branch and subgraph, oldest first, without their notes."""
        if self._all_calls is None:
            self._lines = (yield from self.journal.lines(but=self._lines)) | self._lines
            checkpoints = (checkpoint for line in self._lines.values() for checkpoint in line.values())
            stored = (c.stored for c in checkpoints if isinstance(c.stored, Stored))
            self._all_calls = once_each(call for each in stored for call in each.calls if call.row.id)
        return self._all_calls

    def calls_by_parent(self) -> Steps[dict[str, list[StoredCall]]]:
        if self._by_parent is None:
            self._by_parent = {}
            for call in (yield from self.all_calls()):
                self._by_parent.setdefault(call.row.parent, []).append(call)
        return self._by_parent

    def forget(self, ns: str) -> None:
        self._lines.pop(ns, None)
        self._segments.pop(ns, None)

    def branch(self, ns: str, head_id: str, gaps: Gaps | None = None) -> Steps[Branch | None]:
        chain, id = [], head_id
        known = self._lines.get(ns) or self._segments.setdefault(ns, {})
        while id and (checkpoint := known.get(id) or (yield from self.checkpoint(ns, id))) is not None:
            chain.append(checkpoint)
            # A subgraph that remembers has one run for each call.
            id = "" if ns and checkpoint.source == "input" else checkpoint.parent or ""
        if not chain:
            return None
        branch = Branch(ns, chain[0].notes.get("gaps", ()) if gaps is None else gaps, chain[-1], chain[0])
        branch.trace(chain[::-1], self._acts)
        if self.fixes:
            branch.apply(self.fixes)
        return branch

    @property
    def acts(self) -> list[AuditRecord]:
        return [act for acts in self._acts.values() for act in acts]

    def acts_on(self, checkpoint: Checkpoint) -> Sequence[AuditRecord]:
        return self._acts.get(checkpoint.id, ())

    def inside(self, entry: Entry, gaps: Gaps) -> Steps[list[Branch]]:
        """Return the branch of each graph that a task called."""
        if entry.is_plain and entry.is_finished:
            return []
        namespaces = entry.record.children
        if not namespaces and not entry.is_finished:  # It was cut off, but its subgraph may have begun.
            namespaces = [inside(entry.ns, entry.name, entry.id)]
        branches = []
        for ns in dict.fromkeys(filter(None, namespaces)):
            line = yield from self.line(ns)
            # A task that was reused whole points into a branch that has been left.
            caller = entry.id if remembers(ns) else ""
            is_past = entry.is_finished or not (caller or entry.id in ns)
            heads = _heads(line, caller, gaps) or (_heads(line, caller, ()) if is_past else [])
            for head in heads:
                if (branch := (yield from self.branch(ns, head, gaps))) is not None:
                    branches.append(branch)
        # One that has only taken its input, with another after it, was reused whole as that one.
        return [each for each in branches if each.last.source != "input" or each is branches[-1]]

    def walk(self, branch: Branch, above: Path = ()) -> Steps[list[Path]]:
        """Return each task with those around it, oldest first. A task comes after those inside it."""
        found = []
        for entry in branch.entries:
            if entry.is_plain and entry.is_finished:
                found.append((*above, entry))
            else:
                found += yield from self.walk_task(branch, (*above, entry))
        return found

    def walk_task(self, branch: Branch, path: Path) -> Steps[list[Path]]:
        """Return the tasks inside one task of a branch, and then that one."""
        found = []
        for inner in (yield from self.inside(path[-1], branch.gaps)):
            found += yield from self.walk(inner, path)
        return [*found, path]


def _heads(line: Mapping[str, Checkpoint], caller: str, gaps: Gaps) -> list[str]:
    """Return a namespace's last checkpoint. For a graph that remembers, the last of each call by a task."""
    visible = [id for id in line if not any(start < id < end for start, end in gaps)]
    if not caller:
        return visible[-1:]
    calls = {line[id].notes.get("caller", ""): id for id in visible}
    return [id for call, id in calls.items() if call.startswith(caller)]
